"""The training loss jumped far outside its noise, and then recovered.

Bad batches, or a learning rate at the edge of stability, throw the model off for a while. It often
heals, but the progress between is lost, and spikes tend to come before a divergence. All the spikes
of a run are one finding.

Near convergence a hard batch can cost a hundred times the usual loss, so a jump counts only where
it stands well clear of the run's other jumps. The bumps of warm-up, of a warm restart, of a resume
and of an epoch's first batches are no spikes. Among the first values, or far below the untrained
loss, a jump must be tenfold. A rise that does not come back is `divergence`.
"""

# Details: `spikes`, how many there were.

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Annotated, NamedTuple

import numpy as np

from mpdiag.parsing.arrays import Floats
from mpdiag.rules.finding import Finding
from mpdiag.rules.shared.climb import find_climb
from mpdiag.rules.shared.curve import Curve, chases_moving_target, lines_of, loss_curve, rate_rose
from mpdiag.rules.shared.stats import (
    Blocks,
    block_medians,
    first,
    median,
    stretches,
    trailing,
    unrest,
)
from mpdiag.runs.model import Run
from mpdiag.wording import number

# The values before a spike that give its level and its noise.
_CONTEXT = 64
_MIN_CONTEXT = 5
# The factor that a jump needs among the first values, or where it costs little of what was learned.
_UNMISTAKABLE = 10
_AS_LARGE = 0.9  # of the least spike's rise


class _Spike(NamedTuple):
    start: int
    top: int
    stop: int  # the first row that is back down
    rise: float  # the logarithm of peak / level
    width: int  # how many values are in its upper two thirds


def lacks(run: Run) -> str | None:
    return None if run.get("train", "loss") else "no train loss"


def check(
    run: Run,
    *,
    factor: Annotated[float, "a language model's real spikes can be as low as +29%"] = 1.25,
    lone_factor: Annotated[float, "one value alone is often just a hard batch"] = 3.0,
    sigmas: Annotated[float, "batch losses have heavy tails; wide spikes need fewer"] = 10.0,
) -> Iterable[Finding]:
    curve = loss_curve(run)
    if curve is None:
        return []
    climb = find_climb(run)
    heights = curve.height[: climb.onset if climb else None]
    if len(heights) < _MIN_CONTEXT:
        return []
    blocks = block_medians(heights, 512, min_size=min(len(heights) // 12 + 1, 5))
    tops = np.maximum.reduceat(heights, blocks.start)
    # The level two blocks back still holds where a spike has begun in the last one.
    jumps = tops[1:] - np.minimum(blocks.level[:-1], np.append(np.inf, blocks.level[:-2]))
    is_jump = jumps >= math.log(factor)
    if not is_jump.any():
        return []
    rare, usual = _ranked(jumps, 5), _ranked(jumps, max(len(jumps) // 12, 5))
    # Noise goes both ways, and a spike only up.
    around = np.minimum(blocks.level[:-2], blocks.level[2:])
    dip = _ranked(around - np.minimum.reduceat(heights, blocks.start)[1:-1], 2)
    # Far above the untrained loss, a jump is a spike however often it happens.
    is_wild = tops[1:] > curve.start + math.log(10)
    spikes: list[_Spike] = []
    for block in 1 + np.flatnonzero(is_jump & ((jumps >= 2 * usual) | is_wild)):
        top = int(blocks.start[block] + heights[blocks.start[block] : blocks.stop[block]].argmax())
        if spikes and top < spikes[-1].stop:
            continue
        spike = _around(curve, len(heights), top, sigmas, factor, lone_factor)
        if spike is None:
            continue
        slight = spike.rise < math.log(2)
        others = max(2 * dip, 3 * rare * (spike.width == 1), 4 * usual * slight)
        if (spike.rise >= others or is_wild[block - 1]) and not _is_expected(run, curve, spike):
            spikes.append(spike)
    return [_finding(run, curve, spikes, _times(heights, blocks, spikes))] if spikes else []


def _times(heights: Floats, blocks: Blocks, spikes: list[_Spike]) -> int:
    """In a long run, most jumps hide behind their block's highest. Those as large count too."""
    if blocks.stop[0] <= _MIN_CONTEXT:
        return len(spikes)
    least = _AS_LARGE * min(spike.rise for spike in spikes)
    is_other = heights >= np.repeat(blocks.level + least, blocks.stop - blocks.start)
    is_other[: spikes[0].start] = is_other[len(heights) - trailing(is_other) :] = False
    for spike in spikes:
        is_other[spike.start : spike.stop] = False
    return len(spikes) + len(stretches(is_other)[0])


def _ranked(values: Floats, rank: int) -> float:
    """The value of this rank from the top, or the lowest."""
    return float(np.sort(values)[-min(rank, len(values))])


def _around(
    curve: Curve, end: int, top: int, sigmas: float, factor: float, lone_factor: float
) -> _Spike | None:
    """The spike that holds this row, if it stands clear of the noise and comes down again."""
    heights = curve.height[:end]
    level = median(heights[max(top - _CONTEXT, top // 2) : top])
    if heights[top] <= level:
        return None
    low = level + min((heights[top] - level) / 4, math.log(2))
    start = top - (first(heights[max(top - 4 * _CONTEXT, 0) : top][::-1] <= low) or 0)
    if start < 2:
        return None
    # The nearer level is the true one where the loss is still falling fast.
    level = min(median(heights[max(start - size, 0) : start]) for size in (_MIN_CONTEXT, 16))
    width = _first_at_or_below(heights[top:], max(low, level + (low - level) / 2))
    if not width:
        return None
    stop = top + width
    top = start + int(heights[start:stop].argmax())
    rise = float(heights[top] - level)
    start += int((heights[start:stop] >= level + min(rise / 4, math.log(2))).argmax())
    wide = int((heights[start:stop] > level + rise / 3).sum())
    calm, least = heights[max(start - _CONTEXT, 0) : start], factor if wide > 1 else lone_factor
    if start < 16:
        calm = np.append(calm, heights[stop : stop + 16])
    if start < _MIN_CONTEXT or heights[top] < curve.start - math.log(10):
        least = _UNMISTAKABLE
    if rise < max(unrest(calm) * sigmas / math.sqrt(min(wide, 3) or 1), math.log(least)):
        return None
    return _Spike(start, top, stop, rise, wide)


def _first_at_or_below(heights: Floats, level: float) -> int | None:
    """Most spikes are short, so the near rows are searched before the rest."""
    near = first(heights[: 4 * _CONTEXT] <= level)
    return first(heights <= level) if near is None else near


def _is_expected(run: Run, curve: Curve, spike: _Spike) -> bool:
    loss, above_start = curve.series, curve.height[spike.top] - curve.start
    if curve.signed or chases_moving_target(run):
        return min(spike.rise, above_start) < math.log(100)
    if above_start > math.log(2):
        return False
    since, until = loss.step[max(spike.start - 3, 0)], loss.step[spike.top]
    lines = loss.line[spike.start - 1], loss.line[spike.start]
    if rate_rose(run, since, until) or any(
        lines[0] <= event.line <= lines[1] for event in run.happened("resume", "start")
    ):
        return True
    # An epoch's running mean begins anew from a single batch.
    epochs = (
        None
        if loss.epoch is None
        else np.floor(loss.epoch[max(spike.start - 8, 0) : spike.start + 1])
    )
    if epochs is not None and len(epochs) > 3 and epochs[0] == epochs[-3] < epochs[-1]:
        return True
    # What stays high for much of the training so far is a restart, or a bump of warm-up.
    return spike.width > max(spike.start / 8, 4)


def _finding(run: Run, curve: Curve, spikes: list[_Spike], count: int) -> Finding:
    loss, largest = curve.series, max(spikes, key=lambda spike: spike.rise)
    shown = next(spike for spike in spikes if spike.rise >= largest.rise / 2)
    peak = float(loss.value[largest.top])
    before = median(loss.value[max(largest.start - _MIN_CONTEXT, 0) : largest.start])
    where, back = run.where(loss.step[largest.top]), run.where(loss.step[largest.stop])
    jump = f"from {number(before)} to {number(peak)}"
    if count == 1:
        message = f"loss jumped {jump} at {where}, and was back down by {back}"
        headline = f"the loss spiked to {number(peak)} at {where} and recovered"
    else:
        times = "twice" if count == 2 else f"{count:,} times"
        message = f"loss spiked {times}; the largest went {jump} at {where}"
        headline = f"the loss spiked {times}, up to {number(peak)}, and recovered"
    return Finding(
        "loss-spike",
        "warning",
        int(loss.line[shown.start]),
        float(loss.step[shown.start]),
        message,
        headline,
        loss.label,
        lines_of(loss, largest.start - 1, largest.top, largest.stop),
        until=float(loss.step[spikes[-1].stop]),
        count=largest.stop - largest.start,
        details={"spikes": count},
    )
