"""Joins the files of one job: the logs of its ranks, or the launches of a requeue chain."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mpdiag.parsing.positions import LINE_SHIFT, START
from mpdiag.parsing.records import Block, Note, Records, joined
from mpdiag.runs.assemble import assemble


class Part(NamedTuple):
    file: int  # its index among those given
    lines_before: int


class _Span(NamedTuple):
    """How far one file's training reaches."""

    step: float = math.inf
    begins: float = math.nan
    ends: float = math.nan
    loss: str = ""

    def runs_beside(self, other: _Span) -> bool:
        same_start = bool(self.loss) and (self.step, self.loss) == (other.step, other.loss)
        return same_start and not (self.begins > other.ends or other.begins > self.ends)


def _span(records: Records) -> _Span:
    for run in assemble(records.lent()):
        if series := run.spine:
            begins, ends = (math.nan,) * 2 if series.time is None else series.time[[0, -1]]
            # Where no step is printed, each file counts from 1, and only the epoch tells.
            count = (
                series.epoch if run.unit == "entry" and series.epoch is not None else series.step
            )
            return _Span(count[0], begins, ends, series.name)
    return _Span()


def merge(files: Sequence[tuple[str, Records]]) -> tuple[Records, list[Part]]:
    """The files' records as one log, in the order of the training, and where each file begins."""
    spans = [_span(records) for _, records in files]
    numbers = [_number(path) for path, _ in files]
    whole, parts = Records(), list[Part]()
    for index in _in_order(spans, numbers):
        path, records = files[index]
        peers = [i for i, span in enumerate(spans) if i == index or span.runs_beside(spans[index])]
        notes = records.notes
        if any(part.file in peers for part in parts):  # another rank has told of the launch
            notes = [note for note in notes if note.event not in ("start", "resume")]
        elif parts and spans[index].loss and not any(note.event == "resume" for note in notes):
            notes = [Note(START, "resume", {}), *notes]
        parts.append(Part(index, whole.lines))
        _append(whole, replace(records, notes=notes), _rank(index, peers, numbers))
        whole.left_out += (f"{path}: {sentence}" for sentence in records.left_out)
    whole.blocks = joined(whole.blocks)
    return whole, parts


def _in_order(spans: list[_Span], numbers: list[int]) -> list[int]:
    """The files by their first step, then by their time if all tell it, then by their number."""
    timed = all(span.begins > 0 for span in spans if span.loss)
    keys = [
        (span.step, span.begins if timed and span.loss else 0, number)
        for span, number in zip(spans, numbers, strict=True)
    ]
    return sorted(range(len(keys)), key=keys.__getitem__)


def _number(path: str) -> int:
    """The last number in a path, as in `rank3.log` or `slurm-1042.out`; 0 where it has none."""
    numbers = re.findall(r"[0-9]{1,18}", path.removesuffix(".bz2"))
    return int(numbers[-1]) if numbers else 0


def _rank(index: int, peers: list[int], numbers: list[int]) -> int | None:
    """The number in a file's name where its peers' count up from 0, or else its place."""
    if len(peers) == 1:
        return None
    are_ranks = sorted(numbers[peer] for peer in peers) == list(range(len(peers)))
    return numbers[index] if are_ranks else peers.index(index)


def _append(whole: Records, later: Records, rank: int | None) -> None:
    shift = whole.lines << LINE_SHIFT
    whole.blocks += (_moved(block, shift, rank) for block in later.blocks)
    for note in later.notes:
        own = rank if note.rank is None else note.rank
        whole.notes.append(note._replace(position=note.position + shift, rank=own))
    whole.formats = tuple(dict.fromkeys(whole.formats + later.formats))
    whole.facts = later.facts | whole.facts
    whole.lines += later.lines


def _moved(block: Block, shift: int, rank: int | None) -> Block:
    counters = block.counters
    if rank is not None and "rank" not in counters:
        counters = counters | {"rank": np.full(len(block.position), float(rank))}
    return replace(block.with_counters(counters), position=block.position + shift)
