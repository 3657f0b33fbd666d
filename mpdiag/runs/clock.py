"""Turns whatever counters a log prints into one step that rises through a training."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

import numpy as np

from mpdiag.parsing.arrays import Floats, Ints, is_whole, latest
from mpdiag.runs.context import Context
from mpdiag.runs.stream import Stream

# A count keeps pace if it moves between this share of the values. Ranks repeat it, and so may a
# loop that prints more often than it counts.
_LEAST_PACE = 0.3
_MOST_REPEATS = 0.3  # the share of values that may share their epoch, where epochs keep the time
_MOST_SETBACKS = 3  # in one epoch; a count that falls more often is of passes that go unannounced
_LEARNED, _UNDONE = 0.9, 1.1  # a loss has moved, and is not just noisy, once it changes by a tenth


@dataclass
class Clock:
    """The step at each record of the spine, the stream by which a run keeps time."""

    position: Ints
    step: Floats
    epoch: Floats | None
    unit: Literal["step", "epoch", "entry"] = "step"
    counter: str | None = None  # the one that the step is, where the log prints it
    # Where the step is made of an epoch and a batch: the first epoch's number, and its length.
    epochs: tuple[float, float] | None = None

    def steps(self, stream: Stream, context: Context, since: int) -> Floats:
        """The step of each value of a stream."""
        if len(stream) == len(self.step) and (stream.position == self.position).all():
            return self.step
        own = stream.counters.get(self.counter or "")
        if own is None and self.counter == "step":
            own = context.at("step", stream.position, since, with_eval=stream.split == "eval")
        elif own is not None and not self._shares_count(own, stream):
            own = None
        if own is None:
            step = latest(self.position, self.step, stream.position)
        elif (unknown := np.isnan(own)).any():
            step = own.copy()
            step[unknown] = latest(self.position, self.step, stream.position[unknown])
        else:
            return own
        step[np.isnan(step)] = np.fmin.reduce(step, initial=self.step[0])
        return step

    def retold(self, stream: Stream, context: Context, since: int) -> dict[str, Floats] | None:
        """The counters of a stream that goes through the same epochs below the spine's last line.

        Standard output is often saved below all the bars of standard error.
        """
        if self.epoch is None or stream.position[0] <= self.position[-1]:
            return None
        epoch = stream.counters.get("epoch")
        if epoch is None:
            epoch = context.at("epoch", stream.position, since, with_eval=True)
        if not self.epoch[0] <= epoch.min() < epoch[-1] == self.epoch[-1]:
            return None
        last_rows = np.maximum.accumulate(self.epoch).searchsorted(epoch, side="right") - 1
        return {"step": self.step[last_rows], "epoch": epoch}

    def _shares_count(self, own: Floats, stream: Stream) -> bool:
        """An evaluation's count may be of its own batches; a true step is not far behind ours."""
        if stream.split == "train" and self.counter != "batch":
            return True
        behind = latest(self.position[1:], self.step[:-1], stream.position) > own
        if np.count_nonzero(behind) < len(behind) / 2:
            return True
        return bool((own[1:] >= own[:-1]).all() and own[-1] >= self.step[-1] / 2)


def _filled(column: Floats) -> Floats:
    """Gaps take the value before them, and leading ones the first there is."""
    known = ~np.isnan(column)
    if known.all():
        return column
    return column[np.maximum.accumulate(np.where(known, np.arange(len(column)), known.argmax()))]


def _counter(spine: Stream, context: Context, name: str, since: int) -> Floats | None:
    """A counter at each record of the spine: from its own lines, or else from those above."""
    own = spine.counters.get(name)
    if own is not None and not np.isnan(own).any():
        return own
    if own is not None and len(known := np.flatnonzero(~np.isnan(own))):
        if name == "step":  # a line without it lies between two with it
            rows = np.arange(len(own))
            between: Floats = np.interp(rows, known, own[known]).round()
            between += (rows - known[-1]).clip(min=0)
            return between
        return _filled(own)
    column = context.at(name, spine.position, since)
    if np.isnan(column).all():
        return None
    if name == "epoch":
        # An epoch that is announced only at its end leaves the first one without a number.
        first = column[~np.isnan(column)][0]
        epoch: Floats = np.where(np.isnan(column), first - 1, column)
        return epoch + 1 if epoch[0] < 0 else epoch
    if name == "step" and np.isnan(column[0]) and not np.isnan(column[1]):
        column = _begun_by_a_value(column, context.following(name, spine.position))
    # A count on other lines is ours only if it keeps pace with our values.
    column = _filled(column)
    return column if name == "batches" or _keeps_pace(column, spine) else None


def _begun_by_a_value(above: Floats, below: Floats) -> Floats:
    """The steps of values whose first has no count above it, from the counts around each."""
    strides = np.diff(below)
    if (below[:-1] == above[1:]).all() and (strides > 0).all() and below[0] <= strides[0]:
        return below  # from the training's start, a single count follows each value
    stride = above[2] - above[1] if len(above) > 2 else above[1]
    return np.append(max(above[1] - max(stride, 0), 0), above[1:])


def _keeps_pace(count: Floats, spine: Stream) -> bool:
    ranks = len(np.unique(spine.counters["rank"])) if "rank" in spine.counters else 1
    return len(count) < 3 or bool(
        np.count_nonzero(count[1:] != count[:-1]) >= _LEAST_PACE * len(count) / ranks
    )


def clock_of(spine: Stream, context: Context, since: int = 0) -> Clock:
    """The step falls where training starts again, or goes back to a checkpoint."""
    epoch, step = (_counter(spine, context, name, since) for name in ("epoch", "step"))
    batch = spine.counters.get("batch")
    if batch is not None and "step" not in spine.counters:
        step = None
    if step is not None and _is_step(step, epoch):
        if not _begins_again(step, epoch, spine, context):
            return Clock(spine.position, step, epoch, counter="step")
        batch, total = step, spine.counters.get("steps")
    else:
        batch, total = (_counter(spine, context, name, since) for name in ("batch", "batches"))

    if batch is not None and (len(batch) == 1 or _counts(batch, epoch)):
        return _by_batch(spine, batch, total, epoch)
    if (
        epoch is not None
        and is_whole(epoch)
        and _keeps_pace(epoch, spine)
        and _one_each(epoch, spine)
    ):
        return Clock(spine.position, epoch, epoch, "epoch", "epoch")
    return Clock(spine.position, _entries(spine), epoch, "entry")


def _is_step(step: Floats, epoch: Floats | None) -> bool:
    """A count that stands still is none, though two lines may be two ranks on one step."""
    if np.ptp(step) > 0:
        return True
    return len(step) < 3 and (epoch is None or np.ptp(epoch) == 0)


def _by_batch(spine: Stream, batch: Floats, total: Floats | None, epoch: Floats | None) -> Clock:
    """Lay the epochs end to end. Where none is printed, each fall of the count begins one."""
    if epoch is None or not is_whole(epoch) or _wraps_unnoticed(batch, epoch):
        wraps = np.append(False, batch[1:] < batch[:-1])
        if not wraps.any() or _starts_afresh(spine, np.flatnonzero(wraps) - 1):
            return Clock(spine.position, batch, epoch, counter="batch")
        epoch = np.cumsum(wraps, dtype=np.float64) + 1
    first = min(1.0, epoch.min())
    length = max(batch.max() + (batch.min() == 0), 0 if total is None else np.nanmax(total))
    step = (epoch - first) * length + batch
    return Clock(spine.position, step, epoch, epochs=(float(first), float(length)))


def _entries(spine: Stream) -> Floats:
    """1, 2, 3... for each rank."""
    entries = np.arange(1.0, len(spine) + 1)
    for rank in np.unique(spine.counters["rank"]) if "rank" in spine.counters else ():
        rows = spine.counters["rank"] == rank
        entries[rows] = np.arange(1.0, np.count_nonzero(rows) + 1)
    return entries


def _counts(batch: Floats, epoch: Floats | None) -> bool:
    """`50/50` at the end of every epoch counts nothing."""
    moves = batch[1:] != batch[:-1]
    return bool((moves if epoch is None else moves & (epoch[1:] == epoch[:-1])).any())


def _one_each(epoch: Floats, spine: Stream) -> bool:
    repeats = (
        (epoch[1:] == epoch[:-1])
        & (spine.value[1:] != spine.value[:-1])
        & np.isfinite(spine.value[1:])
    )
    return "rank" in spine.counters or len(epoch) < 2 or repeats.mean() < _MOST_REPEATS


def _wraps_unnoticed(batch: Floats, epoch: Floats) -> bool:
    return bool(np.ptp(epoch) == 0 and np.count_nonzero(batch[1:] < batch[:-1]) > _MOST_SETBACKS)


def _begins_again(step: Floats, epoch: Floats | None, spine: Stream, context: Context) -> bool:
    """Whether a count called "step" is in truth the batch of an epoch."""
    falls = np.flatnonzero(step[1:] < step[:-1])
    if not len(falls):
        return False
    if epoch is not None and np.ptp(epoch) > 0:
        turns = epoch[1:] > epoch[:-1]
        return bool(np.count_nonzero(turns & (step[1:] <= step[:-1])) > turns.sum() / 2)
    if spine.kind != "loss" or (step[falls + 1] > step[:2].max()).any():
        return False
    if context.events.between(*spine.position[[0, -1]], "start"):
        return False
    has_learned = np.median(spine.value[falls]) < _LEARNED * spine.value[0]
    return bool(np.ptp(step[falls]) == 0 and has_learned and not _starts_afresh(spine, falls))


def _starts_afresh(spine: Stream, ends: Ints) -> bool:
    """With no epoch printed, the loss tells: a new training starts as badly as the first did.

    `ends` are the rows after which the count begins again.
    """
    total = spine.counters.get("batches")
    if total is not None and (total[ends] != total[ends + 1]).mean() > 0.5:
        return True
    first, before, after = spine.value[0], spine.value[ends], spine.value[ends + 1]
    undone = (np.maximum(first, after) > _UNDONE * before) & (after > before + (first - before) / 2)
    undone &= np.isfinite(after)
    return spine.kind == "loss" and bool(undone.mean() > 0.5)
