"""From a log's records to its runs."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice, pairwise
from operator import attrgetter

import numpy as np

from mpdiag.parsing.names import RESULTS
from mpdiag.parsing.positions import LINE_SHIFT
from mpdiag.parsing.records import Note, Records, joined
from mpdiag.runs import cutting, tidy
from mpdiag.runs.context import Context, adopt_bar
from mpdiag.runs.forms import settled
from mpdiag.runs.model import Run
from mpdiag.runs.regroup import streams_of
from mpdiag.runs.roles import spine_of, whole_spine
from mpdiag.runs.stream import Stream, between, selection
from mpdiag.runs.stretch import Stretch

# Without one of these there is nothing to judge: a progress bar alone may be a download.
_SIGNS_OF_TRAINING = RESULTS | {"lr", "grad_norm", "loss_scale", "overflow"}
_SET_UP = 50  # lines; a first evaluation stands closer than this to the first step
_KEEPS_COMING = 4  # places among the spine's values; a setting may be repeated at a few
_FEW_RUNS, _SHORT = 50, 30_000  # attempts count as runs; values
_OF_THE_LAUNCH = ("library", "precision", "device", "devices")


def assemble(records: Records) -> list[Run]:
    """The runs of a log; none where it holds nothing recognisable. It uses the records up."""
    with np.errstate(all="ignore"):  # NaN and infinity are ordinary values here
        runs = [run for lane in _lanes(records) for run in _runs(lane)]
    for number, run in enumerate(runs, start=1):
        run.number = number
    for earlier, run in pairwise(runs):
        if not run.happened("start"):  # the same launch, as of the next fold
            run.facts = {k: v for k, v in earlier.facts.items() if k in _OF_THE_LAUNCH} | run.facts
    _detach_short_series(runs)
    return runs


def _detach_short_series(runs: list[Run]) -> None:
    """A resumed run has its own copy. A few values must not keep the log's columns alive too."""
    versions = [version for run in runs for version in run.versions]
    if len(runs) < len(versions) <= _FEW_RUNS:
        for one in versions:
            one.series = [s.take(np.arange(len(s))) if len(s) < _SHORT else s for s in one.series]


def _lanes(records: Records) -> Iterator[Records]:
    shared = [block for block in records.blocks if "lane" not in block.counters]
    laned = [block for block in records.blocks if "lane" in block.counters]
    if not laned:
        yield records
    for lane in sorted({n for block in laned for n in np.unique(block.counters["lane"]).tolist()}):
        own = joined([block.take(block.counters["lane"] == lane) for block in laned])
        yield replace(records, blocks=shared + own).lent()


def _runs(records: Records) -> Iterator[Run]:
    streams, context = _streams(records)
    cuts = cutting.boundaries(whole_spine(streams), streams, context)
    for start, end in pairwise(cuts):
        inside = between(streams, start, end)
        low, high = (
            bisect_left(records.notes, at, key=attrgetter("position")) for at in (start, end)
        )
        notes = records.notes if high - low == len(records.notes) else records.notes[low:high]
        inside = _without_settings(inside)
        if _worth_judging(inside, notes):
            outline = _outline(notes)
            run = Stretch(inside, notes, context, start).run()
            _describe(run, records, inside, outline)
            yield run


def _streams(records: Records) -> tuple[list[Stream], Context]:
    blocks = [tidy.without_resets(settled(block)) for block in records.blocks]
    blocks = tidy.without_lagging_epochs([block for block in blocks if len(block.position)])
    streams = streams_of(blocks)
    spine = whole_spine(streams)
    if spine and (adopted := adopt_bar(blocks, spine)) is not blocks:
        del spine, streams  # or both sets would be in memory at once
        blocks, streams = adopted, streams_of(adopted)
    for block in (*records.blocks, *blocks):
        block.values.clear()  # a stream that is made of several blocks has its own copy
    context = Context(blocks, records.notes)
    epoch_results = selection(lambda stream: tidy.epoch_results(stream, context))

    def tidied(stream: Stream) -> Stream:
        if stream.kind == "overflow":
            return stream
        if records.facts.get("prints_twice"):
            stream = tidy.without_echoes(stream, context)
        if records.facts.get("running_mean"):
            stream = epoch_results(stream)
        elif stream.bar and stream.split == "eval" and "epoch" in stream.counters:
            stream = tidy.without_stale(stream)
        if stream.kind == "loss":
            stream = tidy.without_placeholders(stream)
        return stream

    return tidy.without_doubles([tidied(stream) for stream in streams]), context


def _without_settings(streams: list[Stream]) -> list[Stream]:
    """Drop what came from a configuration dump or from quoted source, not from the training."""
    spine = spine_of(streams)
    if spine is None:
        return [stream for stream in streams if not stream.alone]
    begins = min(
        s.position[0] for s in streams if s is spine or (s.kind in RESULTS and s.is_counted)
    )

    def is_measured(stream: Stream) -> bool:
        if stream.alone:  # a setting comes once for each launch; a measurement keeps coming
            places = np.count_nonzero(np.diff(spine.position.searchsorted(stream.position))) + 1
            return bool(places >= min(_KEEPS_COMING, max(2, len(spine) - 1)))
        if stream.kind == "overflow" or stream.position[-1] >= begins:
            return True
        if stream.is_counted:
            return len(stream) > 2 or stream.kind in RESULTS
        initial = (stream.value == 0) | ~np.isfinite(stream.value)  # `loss = 0`, `val_loss = inf`
        far = (begins - stream.position[-1]) >> LINE_SHIFT > _SET_UP
        return len(stream) > 3 or not (far or initial.any())

    return [stream for stream in streams if is_measured(stream)]


def _worth_judging(streams: list[Stream], notes: list[Note]) -> bool:
    told = any(note.event in ("nan", "interrupt", *cutting.DEATHS) for note in notes)
    return told or any(stream.kind in _SIGNS_OF_TRAINING for stream in streams)


def _outline(notes: list[Note]) -> list[Note]:
    """The facts, and the first and the last event."""
    outline = [note for note in notes if note.event is None]
    for order in (notes, reversed(notes)):
        outline += islice((note for note in order if note.event), 1)
    return outline


def _describe(run: Run, records: Records, streams: list[Stream], notes: list[Note]) -> None:
    positions = {id(stream.position): stream.position for stream in streams}.values()
    ends = [position.item(i) for position in positions for i in (0, -1)]
    ends += (note.position for note in notes if note.event)
    facts = dict(records.facts)
    fact_lines: dict[str, int] = {}
    for note in reversed(notes):  # the first mention stands
        if note.event is None:
            told = {name: fact for name, fact in note.details.items() if fact or fact is False}
            facts |= told  # a count of 0 is a setting that was left unset
            fact_lines |= dict.fromkeys(told, note.position >> LINE_SHIFT)
    for version in run.versions:
        version.lines = (min(ends) >> LINE_SHIFT, max(ends) >> LINE_SHIFT)
        if version.unit == "entry" and facts.get("prints_every_step"):
            version.unit = "step"
        version.formats, version.parser = records.formats, (*records.formats, "general")[0]
        version.facts, version.fact_lines = version.facts | facts, fact_lines
