"""One training run, as rules and reports see it."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np

from mpdiag.parsing.arrays import Choice, Floats, Mask, as_slice
from mpdiag.parsing.names import RESULTS
from mpdiag.parsing.positions import Lines
from mpdiag.parsing.records import Fact, Split


class Printed(NamedTuple):
    rows: Series
    is_new: Mask  # False where a rank says the same again at the same step


@dataclass(slots=True)
class Series:
    """One quantity over a run, one value per step, in order of step.

    `kind` says what sort of quantity it is. It is one of `names.ROLES`, or:
    `score` (higher is better: mAP, F1, top-5), `error_rate`, `perplexity`, `step_time` and
    `data_time` (seconds, where a unit is printed), `memory`, `skipped` (a count of skipped
    steps), `overflow` (a 1 for each message of a skipped step), `other`.
    Of the series of one kind and split, the one that plays the role has the role as its `metric`;
    the rest (loss components, an epoch's mean) have names of their own.
    """

    name: str
    split: Split
    metric: str
    kind: str
    line: Lines
    step: Floats
    value: Floats
    epoch: Floats | None = None
    time: Floats | None = None
    rank: Floats | None = None
    # Where several ranks print each step: all their rows, as printed. `value` is then the mean over
    # ranks, and where one rank is not finite, that rank's value, line and rank.
    printed: Printed | None = None
    zero_below: float = 0.0  # a printed 0 may be anything below this; 0 where it is exact

    def __len__(self) -> int:
        return len(self.value)

    @property
    def label(self) -> str:
        return f"{self.split}/{self.metric}"

    @property
    def by_rank(self) -> Series | None:
        """The rows as printed, less those that only say the same again. It makes a copy."""
        return self.printed and self.printed.rows.take(as_slice(self.printed.is_new))

    def take(self, rows: Choice) -> Series:
        columns = (self.line, self.step, self.value, self.epoch, self.time, self.rank)
        taken: list[Any] = [None if column is None else column[rows] for column in columns]
        taken += self.printed, self.zero_below
        return Series(self.name, self.split, self.metric, self.kind, *taken)


@dataclass(slots=True)
class Event:
    """Something that happened. `kind` is the `event` of a parser file's pattern."""

    kind: str
    line: int
    text: str = ""  # the line from where the match begins; none for a routine event
    step: float | None = None  # the last step printed before it
    time: float | None = None
    rank: int | None = None
    details: dict[str, Fact] = field(default_factory=dict)  # the pattern's named groups


def is_top_level(frame: Mapping[str, Fact]) -> bool:
    """Whether a traceback's frame is the script's own. A `main` that logs an error is leaving."""
    return "outermost" in frame or frame.get("function") in ("<module>", "main")


@dataclass
class Run:
    """One training, with all its resumes."""

    number: int = 1
    parser: str = "general"  # the main format's name
    formats: tuple[str, ...] = ()  # every format recognised in the log, the main one first
    lines: tuple[int, int] = (1, 1)
    # What `Series.step` counts: steps, epochs, or only the entries of a log that numbers neither.
    unit: Literal["step", "epoch", "entry"] = "step"
    # Where steps were made of an epoch and a batch: the first epoch's number, and its length.
    epochs: tuple[float, float] | None = None
    series: list[Series] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)
    facts: dict[str, Fact] = field(default_factory=dict)
    fact_lines: dict[str, int] = field(default_factory=dict)
    # The run as it stood just before each resume that went back and replaced some of its values.
    # Of a very long run, each holds only the replaced values and what led up to them.
    abandoned: list[Run] = field(default_factory=list)
    # Merged files are numbered as if joined end to end: each path, with the lines before it.
    parts: tuple[tuple[str, int], ...] = (("-", 0),)
    # What several rules ask of it, for as long as it is judged.
    answers: dict[object, Any] = field(default_factory=dict, init=False, repr=False, compare=False)

    @property
    def versions(self) -> list[Run]:
        """The run itself, and its abandoned attempts."""
        return [self, *self.abandoned]

    @property
    def spine(self) -> Series | None:
        """The series that tells how far the training got."""
        if loss := self.get("train", "loss"):
            return loss
        results = [series for series in self.series if series.kind in RESULTS]
        return max(results or self.series, key=len, default=None)

    def get(self, split: Split, metric: str) -> Series | None:
        for series in self.series:
            if series.metric == metric and series.split == split:
                return series
        return None

    def of_kind(self, kind: str, split: Split | None = None) -> list[Series]:
        return [s for s in self.series if s.kind == kind and split in (None, s.split)]

    def happened(self, *kinds: str) -> list[Event]:
        return [event for event in self.events if event.kind in kinds]

    def locate(self, line: int) -> tuple[str, int]:
        """The file, and the line in that file, of one of this run's line numbers."""
        path, before = next((p for p in reversed(self.parts) if p[1] < line), self.parts[0])
        return path, line - before

    def cite(self, line: int) -> str:
        """A line number as a sentence gives it: "line 32", or "rank1.log:32" after a merge."""
        path, number = self.locate(line)
        return f"{path}:{number}" if len(self.parts) > 1 else f"line {number}"

    def where(self, step: float) -> str:
        """A step as the log's owner knows it: "step 4,000", "epoch 12", "epoch 3, step 40"."""
        clock = self.get("train", "loss")
        if self.unit != "epoch" and clock and clock.epoch is not None:
            epoch = clock.epoch[max(0, int(clock.step.searchsorted(step, side="right")) - 1)]
            if self.epochs and clock.epoch[-1] > self.epochs[0]:
                first, length = self.epochs
                return f"epoch {epoch:.0f}, step {step - (epoch - first) * length:,.0f}"
            if self.unit == "entry" and not math.isnan(epoch) and np.ptp(clock.epoch) > 0:
                return f"epoch {epoch:.4g}"
        # A message between two printed steps is placed between them, but steps are whole.
        return f"{self.unit} {np.floor(step) if self.unit == 'step' else step:,.12g}"
