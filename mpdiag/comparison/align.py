"""Puts two runs on one axis, and their losses in one unit."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from mpdiag.comparison.model import Pair, Side
from mpdiag.runs.model import Run, Series
from mpdiag.wording import counted

# Epoch lengths are estimated from sparse lines. Another batch size changes them by more.
_SAME_EPOCH = 1.15
_COUNTS = {"step": "counts only steps", "epoch": "counts only epochs", "entry": "numbers no steps"}


class Axis(NamedTuple):
    """Maps a run's own steps to the shared ones."""

    length: float = 1.0  # own steps in a shared one
    shift: float = 0.0

    def place(self, step: float) -> float:
        return step / self.length + self.shift

    def move(self, series: Series) -> Series:
        if self == Axis():
            return series
        return replace(series, step=series.step / self.length + self.shift, printed=None)


@dataclass
class Alignment:
    baseline: Run
    other: Run
    unit: str
    axes: tuple[Axis, Axis] = (Axis(), Axis())
    remark: str = ""
    obstacle: str = ""  # why the runs have no axis in common

    @property
    def loss_factor(self) -> float:
        """What turns the other run's loss into the baseline's unit."""
        ours, theirs = self.baseline, self.other
        factor = _nats(theirs) / _nats(ours)
        shares = _shares(ours), _shares(theirs)
        return factor * shares[1] / shares[0] if shares[0] and shares[1] else factor

    @property
    def losses_compare(self) -> bool:
        """False where only one loss is known to be a whole, the other being an unknown share."""
        shared = [run.facts.get("loss_divided_by_devices") for run in (self.baseline, self.other)]
        return all(shared) or bool(_shares(self.baseline) and _shares(self.other))

    def pairs(self, *kinds: str) -> list[Pair]:
        """For each split, the first of these kinds that both runs print."""
        if self.obstacle:
            return []
        found = [
            next((pair for kind in kinds for pair in self._of_kind(kind, split)), None)
            for split in ("eval", "train")
        ]
        return [self._aligned(pair) for pair in found if pair]

    def _of_kind(self, kind: str, split: str) -> list[Pair]:
        """The series that plays the role comes before those that merely share a name."""
        pairs = [
            Pair(ours, theirs)
            for ours in self.baseline.of_kind(kind)
            if ours.split == split and (theirs := self.other.get(ours.split, ours.metric))
            if len(ours) and theirs.kind == kind
        ]
        return sorted(pairs, key=lambda pair: pair.baseline.metric != kind)

    def _aligned(self, pair: Pair) -> Pair:
        other = self.axes[1].move(pair.other)
        if other.kind == "loss" and self.loss_factor != 1:
            other = replace(other, value=other.value * self.loss_factor, printed=None)
        return Pair(self.axes[0].move(pair.baseline), other)


def align(baseline: Side, other: Side, by: str | None = None) -> Alignment:
    """By step, or by epoch where the runs' steps are not alike. `by` overrules the choice."""
    ours, theirs = baseline.run, other.run
    first, second = _epoch_axis(ours), _epoch_axis(theirs)
    plain = Alignment(ours, theirs, ours.unit)
    if first and second:
        ratio = max(first.length / second.length, second.length / first.length)
        by_epoch = Alignment(ours, theirs, "epoch", (first, second))
        if ours.unit == theirs.unit == "epoch":
            if by != "step":
                return plain if first == second else by_epoch
        elif by == "epoch" or (not by and {ours.unit, theirs.unit} != {"step"}):
            return by_epoch
        elif not by and ratio > _SAME_EPOCH:
            lengths = f"{counted(round(first.length), 'step')} in {baseline.name}"
            remark = f"Aligned by epoch, which is {lengths} and {second.length:,.0f} in "
            return replace(by_epoch, remark=f"{remark}{other.name}; `--by step` overrules it.")
    if by == "epoch":
        without = other if first else baseline
        return replace(plain, obstacle=f"{without.name} does not count epochs; leave out --by")
    if by and (without_steps := [s.name for s in (baseline, other) if s.run.unit != "step"]):
        return replace(plain, obstacle=f"{without_steps[0]} does not count steps; leave out --by")
    if ours.unit != theirs.unit:
        why = f"{baseline.name} {_COUNTS[ours.unit]} and {other.name} {_COUNTS[theirs.unit]}"
        return replace(plain, obstacle=f"{why}; print the step, or the epoch, in both logs")
    if ours.unit == "entry":
        plain.remark = "Neither log numbers its steps, so their entries are matched in order."
    return plain


def _epoch_axis(run: Run) -> Axis | None:
    """Maps steps to the number of epochs done, where the log tells."""
    if run.epochs:
        return Axis(run.epochs[1])
    clock = run.spine
    if not clock:
        return None
    if run.unit == "epoch":
        return Axis(shift=float(clock.step[0] == 0))
    if clock.epoch is None:
        return None
    turns = np.flatnonzero(np.diff(clock.epoch) > 0) + 1
    if not len(turns):
        return None
    step, epoch = clock.step[turns[[0, -1]]], clock.epoch[turns[[0, -1]]]
    if epoch[1] > epoch[0]:
        length = (step[1] - step[0]) / (epoch[1] - epoch[0])
    else:
        length = clock.step[turns[0] - 1] / max(epoch[0] - 1, 1)
    if not length > 0:
        return None
    shift = 0.0
    if run.unit == "entry":  # they count from the top of the log, which may begin in any epoch
        is_exact = (clock.epoch % 1 > 0).any()
        shift = epoch[1] - step[1] / length if is_exact else max(np.nanmin(clock.epoch) - 1, 0)
    return Axis(float(length), float(shift))


def _nats(run: Run) -> float:
    base = run.facts.get("loss_base")
    return math.log(base) if isinstance(base, int | float) and base > 1 else 1.0


def _shares(run: Run) -> float | None:
    """What the printed loss was divided by; None where it was, by a number that is not stated."""
    if not run.facts.get("loss_divided_by_devices"):
        return 1.0
    devices = run.facts.get("devices")
    return float(devices) if isinstance(devices, int | float) and devices > 0 else None
