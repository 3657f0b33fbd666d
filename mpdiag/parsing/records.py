"""What every reader yields: blocks of numbers and notes, each with its place in the log."""

from __future__ import annotations

from collections.abc import Iterable, Sized
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

import numpy as np

from mpdiag.errors import UnreadableLogError
from mpdiag.parsing.arrays import Choice, Floats, Ints, taken

Split = Literal["train", "eval"]
Fact = str | int | float | bool

MOST_SERIES = 5000
LARGEST_COUNT = 1e15  # past it, a count or a time is garbage
ROUTINE = ("start", "resume", "checkpoint", "end")  # events whose text is not worth its memory

# The columns that say where in the training a record stands.
#   step     a count that is global unless it is seen to begin again with each epoch
#   batch    a count within the epoch
#   steps, epochs, batches    the totals printed beside them
#   label    a bare number that leads the line: a launcher's rank, or else a step
#   stride   what the step was rounded to, as in `step 12K`
#   lane     which of several runs, in a table that shows them side by side
#   time     seconds since 1970; a stamp with no year or date counts from 1970-01-01
COUNTERS = ("step", "steps", "epoch", "epochs", "batch", "batches", "rank", "process", "time")


class Column(NamedTuple):
    """One measured quantity of a form. What is left unset is guessed later from the name."""

    name: str
    split: Split | None = None
    kind: str | None = None
    percent: bool = False  # printed with a % sign
    average: bool = False  # the running mean in "current (average)"
    chosen: bool = False  # the user or the format says that it plays its role


class Form(NamedTuple):
    """What a kind of record holds. All the records of a block share one."""

    counters: tuple[str, ...] = ()
    columns: tuple[Column, ...] = ()
    split: Split | None = None  # what the line itself says; with no columns, a section heading
    bar: bool = False  # one redraw of a progress bar


@dataclass
class Block:
    """Records of one form, in order. No cell is absent: a NaN is a NaN that the log printed."""

    form: Form
    position: Ints
    counters: dict[str, Floats] = field(default_factory=dict)
    values: list[Floats] = field(default_factory=list)  # one array per column of the form
    # By column index: a printed 0 may be anything below this, as in "lr 0.0000".
    zero_below: dict[int, float] = field(default_factory=dict)

    def take(self, rows: Choice) -> Block:
        position, counters = taken(self.position, self.counters, rows)
        return Block(self.form, position, counters, [v[rows] for v in self.values], self.zero_below)

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.form.columns]

    def with_columns(self, columns: Iterable[Column]) -> Block:
        """The same values, described anew."""
        return replace(self, form=self.form._replace(columns=tuple(columns)))

    def with_counters(self, counters: dict[str, Floats]) -> Block:
        form = self.form._replace(counters=tuple(sorted(counters)))
        return replace(self, form=form, counters=counters)


class Note(NamedTuple):
    """An event, or else some facts, told by one line."""

    position: int
    event: str | None
    details: dict[str, Fact]  # an event's named groups, or the facts
    text: str = ""  # the line from where the match begins, for events but the `ROUTINE` ones
    rank: int | None = None
    time: float | None = None
    parser: str | None = None  # the format that must be recognised for this note to count


@dataclass
class Records:
    """Everything read from one log, or from a stretch of it."""

    blocks: list[Block] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)
    markers: dict[str, int] = field(default_factory=dict)  # format name: lines that show it
    lines: int = 0  # the number of the last line
    left_out: list[str] = field(default_factory=list)  # one sentence for each part not read
    # Known once the whole log is read: its formats, the main one first, and their constant facts.
    formats: tuple[str, ...] = ()
    facts: dict[str, Fact] = field(default_factory=dict)

    def lent(self) -> Records:
        """The same, with lists of notes and of values that may be used up."""
        blocks = [replace(block, values=list(block.values)) for block in self.blocks]
        return replace(self, blocks=blocks, notes=list(self.notes))

    def extend(self, later: Records) -> None:
        self.blocks += later.blocks
        self.notes += later.notes
        for name, count in later.markers.items():
            self.markers[name] = self.markers.get(name, 0) + count
        self.lines = max(self.lines, later.lines)
        self.left_out += later.left_out


def require_few(forms: Sized) -> None:
    if len(forms) > MOST_SERIES:
        raise UnreadableLogError(
            f"its lines name over {MOST_SERIES:,} series, or sets of them; "
            "keep those that matter with grep"
        )


def joined(blocks: list[Block]) -> list[Block]:
    """One block for each form, by first appearance. It empties `blocks`, to save memory."""
    by_form: dict[Form, list[Block]] = {}
    for block in blocks:
        if len(block.position):
            by_form.setdefault(block.form, []).append(block)
    blocks.clear()
    return sorted((_join(by_form.pop(form)) for form in list(by_form)), key=lambda b: b.position[0])


def _join(parts: list[Block]) -> Block:
    first = parts[0]
    if len(parts) == 1:
        return first
    whole = Block(first.form, np.concatenate([part.position for part in parts]))
    for name in first.counters:
        whole.counters[name] = np.concatenate([part.counters[name] for part in parts])
    whole.values = [np.concatenate(c) for c in zip(*(p.values for p in parts), strict=True)]
    for part in parts:
        for index, bound in part.zero_below.items():
            whole.zero_below[index] = max(bound, whole.zero_below.get(index, 0.0))
    if (whole.position[1:] < whole.position[:-1]).any():
        return whole.take(np.argsort(whole.position, kind="stable"))
    return whole
