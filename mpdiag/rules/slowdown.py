"""Throughput drops by half or more, and stays down.

The speed is the log's own throughput; failing that, its time per step, or its time stamps. The
usual causes lie outside the model: the input pipeline, a throttled or shared device, a slow
rank, or memory running out.

It is only `info` where there is room for doubt: the speed comes from time stamps, which also
count evaluations and pauses; a step takes under three times as long, as it may when a schedule
enlarges the input or unfreezes layers; or only the run's first fifth was fast.

Not to be confused with the slow steps around an evaluation or a checkpoint, a batch that grows
by plan, or the inflated rate that a progress bar shows after a resume. Only the steps since the
last resume are compared, as the hardware may have changed.
"""

from __future__ import annotations

import math
import re
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import replace
from typing import Annotated

import numpy as np

from mpdiag.rules.finding import Finding
from mpdiag.rules.shared.extent import shows_start
from mpdiag.rules.shared.stats import median, sample
from mpdiag.rules.shared.trend import between, change, onset
from mpdiag.runs.model import Run, Series
from mpdiag.wording import counted, number

# Details: `gradual` where the speed sank and did not drop.

_PER_STEP = re.compile(r"(?i)step|it(?!em)|batch")
_BATCH_SIZE = re.compile(r"(?i)batch.?size|\bbsz\b|seq.?len")
# A schedule that enlarges the input or unfreezes layers seldom makes a step this much longer.
_MORE_WORK = 3


def lacks(run: Run) -> str | None:
    return None if _source(run) else "no throughput, step time or time stamps"


def check(
    run: Run,
    *,
    drop: Annotated[float, "the speed of a shared machine wanders, but seldom by half"] = 0.5,
    lasting: Annotated[
        float, "evaluations and checkpoints slow a smaller share of the steps than this"
    ] = 0.05,
) -> Iterator[Finding]:
    if not (source := _source(run)):
        return
    resumed = max((event.line for event in run.happened("resume")), default=0)
    speed = _speed(source.take(slice(bisect_left(source.line, resumed), None)))
    if len(speed) < 8:
        return
    length = speed.step[-1] - speed.step[0]
    tail = min(int(speed.step.searchsorted(speed.step[-1] - lasting * length)), len(speed) - 4)
    after = median(speed.value[tail:])
    before = median(speed.value[: onset(speed.value < 1.5 * after)])
    if not after <= (1 - drop) * before:
        return
    border = math.sqrt(before * after)
    start = onset(speed.value < border)
    fast, slow = speed.take(slice(start)), speed.take(slice(start, None))
    if min(len(fast), len(slow)) < 4 or not _is_sustained(fast, slow, border, lasting * length):
        return
    trend = change(fast.value)
    gradual = trend.falls_by(0.2)
    before, after = (trend.before, after) if gradual else (median(fast.value), median(slow.value))
    least = _least_factor(source, before, after)
    if (
        least * (1 - drop) < 1
        # A bar that counts the steps before a resume as its own starts high, and sinks.
        or (gradual and not shows_start(run, speed))
        or _does_more_per_step(run, float(slow.step[0]))
    ):
        return
    is_per_step = source.kind == "step_time" or _PER_STEP.search(source.name)
    is_doubtful = (
        source.kind == "loss"
        or (is_per_step and least < _MORE_WORK)
        or (not gradual and fast.step[-1] - fast.step[0] < length / 5)
    )

    step, factor = float(slow.step[0]), f"{before / after:.1f}".removesuffix(".0")
    said = f"{source.name} falls from {number(before, 3)} to {number(after, 3)}"
    if source.kind != "throughput":
        name = source.name if source.kind == "step_time" else f"seconds per {run.unit}"
        scale = 1000 if name.startswith("ms") and source.kind == "step_time" else 1
        said = f"{name} rises from {number(scale / before, 3)} to {number(scale / after, 3)}"
    span = counted(round(slow.step[-1] - step), run.unit)
    message = f"{said}, and stays so for the last {span}"
    headline = f"training is {factor} times slower from {run.where(step)} on"
    if gradual:
        message = f"{said}, little by little, and does not recover"
        headline = f"training grows steadily slower, and ends {factor} times slower than it began"
    yield Finding(
        "slowdown",
        "info" if is_doubtful else "warning",
        int(slow.line[0]),
        step,
        message,
        headline,
        source.label if source.kind != "loss" else None,
        evidence=[int(fast.line[-1]), int(slow.line[0]), int(slow.line[-1])],
        count=len(slow),
        details={"gradual": gradual},
    )


def _source(run: Run) -> Series | None:
    """The series that tells the speed best."""
    if throughput := run.get("train", "throughput"):
        return throughput
    for series in run.of_kind("step_time", "train"):
        # A step's time falls about as often as it rises; the time since the start hardly ever.
        moves = np.diff(series.value[:1000])
        if _PER_STEP.search(series.name) or (moves > 0).sum() < 4 * (moves < 0).sum() + 4:
            return series
    loss = run.get("train", "loss")
    return loss if loss and loss.time is not None and run.unit != "entry" else None


def _speed(source: Series) -> Series:
    if source.kind == "step_time":
        source = replace(source, value=1 / source.value)
    elif source.kind == "loss" and source.time is not None and len(source) > 1:
        # Stamps may be in whole seconds, so each interval must span several.
        pace = (source.time[-1] - source.time[0]) / len(source)
        stride = max(math.ceil(5 / pace), 1) if pace > 0 else len(source)
        rate = np.diff(source.step[::stride]) / np.diff(source.time[::stride])
        source = source.take(slice(stride, None, stride))
        source.value = rate
    valid = (source.value > 0) & (source.value < math.inf)
    return source if valid.all() else source.take(valid)


def _least_factor(source: Series, before: float, after: float) -> float:
    """How many times slower it is at least, as times are printed in whole (milli)seconds."""
    if source.kind != "step_time":
        return before / after
    digit = 0.001 if (sample(source.value) % 1).any() else 1
    return (1 / after - digit / 2) / (1 / before + digit / 2)


def _is_sustained(fast: Series, slow: Series, border: float, steps: float) -> bool:
    """Whether there are two long stretches, and the first was hardly ever as slow as the second."""
    if fast.step[-1] - fast.step[0] < steps or slow.step[-1] - slow.step[0] < steps:
        return False
    later = sample(fast.value[len(fast) // 3 :])
    return bool((sample(slow.value) < border).mean() >= 0.8 and (later > border).mean() >= 0.8)


def _does_more_per_step(run: Run, step: float) -> bool:
    """Whether the batch grew, or another measure of speed held."""
    for series in run.series:
        is_size = bool(_BATCH_SIZE.search(series.name)) and series.kind == "other"
        if series.split == "train" and (is_size or series.kind == "throughput"):
            before = median(between(series, -math.inf, step).value)
            after = median(between(series, step).value)
            if after > (1.5 if is_size else 0.95) * before:
                return True
    return False
