"""Finds a climb of the training loss that lasts to its last finite value."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mpdiag.parsing.arrays import Floats
from mpdiag.rules.shared import trend
from mpdiag.rules.shared.curve import Curve, chases_moving_target, loss_curve, rate_rose
from mpdiag.rules.shared.memo import per_run
from mpdiag.rules.shared.stats import Blocks, block_medians, median, noise, sample, trailing, unrest
from mpdiag.runs.model import Run

FACTOR = 1.5
SIGMAS = 8.0

_TENFOLD = math.log(10)
# Two levels that differ by less are the same to the eye.
_CLEARLY = math.log(1.25)
# Up to this many high values at the end may be a few hard batches.
_FEW = 3
# Fewer values than this tell little of their own noise.
_SHORT = 16
# A first loss well below ln 2 may be a trained model's, on a lucky batch.
_LEAST_UNTRAINED = 0.6


class Climb(NamedTuple):
    """Rows and heights are those of the `Curve`."""

    onset: int
    start: float  # the height at which the run began
    before: float  # the height just before the onset
    height: float  # the height at the end
    window: int  # how many values make a level
    abrupt: bool  # it took much less time than the training before it


@per_run
def find_climb(run: Run, factor: float = FACTOR, sigmas: float = SIGMAS) -> Climb | None:
    curve = loss_curve(run)
    if curve is None:
        return None
    size = len(curve.height)
    blocks = block_medians(curve.height, 40, min_size=min(max(size // 8, 1), 5))
    window = size // len(blocks.level)
    spread = _setbacks(curve.height) if size < _SHORT else noise(curve.height[-4096:])
    margin = min(max(2 * spread, _CLEARLY), math.log(4))
    # It may rise from its best level, from a recent one after a harmless drift, or from the outset.
    recent = max(len(blocks.level) - 3, 0)
    lows = blocks.level.argmin(), recent + blocks.level[recent:].argmin()
    bases = [(blocks.level[low], blocks.start[low]) for low in lows] + [(curve.height[0], 0)]

    def climbs() -> Iterator[Climb]:
        for level, row in dict.fromkeys(bases):
            climb = _last_stretch_above(curve, level + margin, row, window)
            if climb and _is_beyond_noise(curve, climb, factor, sigmas):
                yield climb
        if climb := _thrown_off_at_once(curve, window, factor):
            yield climb

    for climb in climbs():
        if _undoes_training(run, curve, climb, blocks) and not _evaluation_holds(run, curve, climb):
            return climb
    return None


def _thrown_off_at_once(curve: Curve, window: int, factor: float) -> Climb | None:
    """However wildly it swings, a loss that seldom gets back to its untrained value has left it."""
    untrained, rest = float(curve.height[0]), sample(curve.height[1:])
    if curve.series.step[0] > 1 or curve.series.value[0] < _LEAST_UNTRAINED:
        return None
    if len(rest) < 2 * _SHORT or (rest > untrained).mean() < 0.9:
        return None
    height = median(rest[-len(rest) // 4 :])
    is_far = height - untrained >= 2 * math.log(factor)
    return Climb(1, untrained, untrained, height, window, abrupt=True) if is_far else None


def _last_stretch_above(curve: Curve, level: float, after: int, window: int) -> Climb | None:
    """The end of the curve in which values above the level most outnumber those below it."""
    if curve.height[-3:].max() <= level:
        return None
    onset = int(after) + 1 + trend.onset(curve.height[after + 1 :] > level)
    count = len(curve.height) - onset
    if not count:
        return None
    before = median(curve.height[max(onset - max(window, 3), 0) : onset])
    height = median(curve.height[-min(window, (count + 1) // 2) :])
    risen = curve.height[onset:]
    halfway = int((risen >= before + min((height - before) / 2, _TENFOLD)).argmax())
    # Noise may have lifted the values just before a large climb.
    onset += int(
        (risen[: halfway + 1] >= before + min((height - before) / 8, math.log(2))).argmax()
    )
    start = median(curve.height[:onset]) if onset < 5 else curve.start
    return Climb(onset, start, before, height, window, abrupt=halfway <= max(onset / 5, 1))


def _is_beyond_noise(curve: Curve, climb: Climb, factor: float, sigmas: float) -> bool:
    history, risen = curve.height[: climb.onset], curve.height[climb.onset :]
    rise, count = climb.height - climb.before, len(risen)
    # A few values say little of the noise, so the rise must make up for them.
    if rise < math.log(factor) * max(1, _SHORT / len(curve.height), 1 + 2 / count):
        return False
    if median(risen[-3:]) < climb.before + rise / 3:
        return False
    if count <= _FEW and climb.height < history[len(history) // 10 :].max() + math.log(1.5):
        return False
    recent = np.sort(history[-min(max(len(history) // 2, 3), 200) :])
    if climb.height < recent[len(recent) * 9 // 10] + _CLEARLY:
        return False
    spread = unrest(history[-200:])
    if len(history) < _SHORT:
        # However wildly it swings, it is no noise if it keeps far above all that came before.
        gap = np.quantile(sample(risen), 0.25) - history.max()
        if count >= _FEW and gap >= 3 * _TENFOLD / len(history):
            return True
        spread = max(spread, _setbacks(risen[:200]))
    scatter = sigmas * spread / math.sqrt(min(count, len(history), max(2 * climb.window, 4), 64))
    return climb.height - median(recent) >= min(scatter, 4 * _TENFOLD)


def _setbacks(heights: Floats) -> float:
    """The noise within a climb, where only the steps down are noise."""
    changes = heights[1:] - heights[:-1]
    return median(np.append(-changes[changes < 0], 0))


def _undoes_training(run: Run, curve: Curve, climb: Climb, blocks: Blocks) -> bool:
    """Restarts, curricula and self-distillation lift a healthy loss too, but not this far."""
    above_start = climb.height - max(climb.start, climb.before)
    if chases_moving_target(run):
        # A discriminator that wins at first has a loss near 0, from which any rise is vast.
        is_worse = climb.height >= curve.height[0] + _TENFOLD
        return bool(is_worse and above_start >= (3 if climb.abrupt else 6) * _TENFOLD)
    if climb.onset == 1 and _was_filling_up(curve):
        return False
    if above_start >= _TENFOLD:
        return True
    if curve.signed:
        return False
    steps = curve.series.step
    if rate_rose(run, steps[max(climb.onset - 3, 0)], steps[climb.onset]):
        return above_start >= _CLEARLY
    if above_start >= -_CLEARLY:
        return True
    # Below its start, it must be back where it has not been since the first moments.
    earlier = blocks.level[blocks.stop <= climb.onset]
    settled = earlier[max(len(earlier) // 20, 1) :]
    return len(settled) > 0 and climb.height > settled.max() + _CLEARLY


def _was_filling_up(curve: Curve) -> bool:
    """Whether the first value is low only because a sum, an average or a queue began empty."""
    steps, values = curve.series.step, curve.series.value
    third = (len(values) - 1) // 3
    if not third:
        return False
    added = np.diff(values[:20], prepend=0)
    if added.max() < 3 * added.min():
        return True  # a running total
    falls = median(values[-third:]) < 0.95 * median(values[1 : third + 1])
    # One batch divided by a whole interval is low by that much, and no more.
    return bool(falls and (len(values) > 100 or values[1] <= 2 * (steps[1] - steps[0]) * values[0]))


def _evaluation_holds(run: Run, curve: Curve, climb: Climb) -> bool:
    """Whether the model is as good as ever, so that the objective changed and not the model."""
    if climb.height - max(climb.start, climb.before) >= 3 * _TENFOLD:
        return False
    steps = curve.series.step
    risen = steps[climb.onset + int((curve.height[climb.onset :] >= climb.height).argmax())]
    for metric, sign in (("loss", -1), ("accuracy", 1)):
        series = run.get("eval", metric)
        if series is None or series.step[-1] <= risen:
            continue
        earlier = sign * series.value[: max(series.step.searchsorted(steps[climb.onset]), 1)]
        last = sign * series.value[-1]
        # Only a model that had something to lose shows anything by keeping it.
        return bool(last > earlier[0] + 0.1 * abs(earlier[0]) and last >= median(earlier[-3:]))
    return False


def is_runaway(run: Run) -> bool:
    """Whether the loss is thousands of times its untrained value, for long, and not coming down."""
    curve, climb = loss_curve(run), find_climb(run)
    if curve is None or climb is None:
        return False
    far = curve.height[climb.onset :] > max(climb.start, climb.before) + 4 * _TENFOLD
    count = trailing(far)
    if count < 10:
        return False
    heights = curve.height[-count:]
    return median(heights[-3:]) >= median(heights[: count // 2])
