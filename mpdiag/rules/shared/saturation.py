"""Finds where a loss sits on a value that is no real loss."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mpdiag.knowledge.clamps import CLIPPED_ZERO, Clamp, all_clamps
from mpdiag.parsing.arrays import Floats, Mask
from mpdiag.rules.shared.curve import chases_moving_target
from mpdiag.rules.shared.memo import per_run
from mpdiag.rules.shared.stats import PIECE, median, near, stretches, trailing
from mpdiag.runs.model import Run, Series
from mpdiag.wording import number, percent

MIN_VALUES = 3

# Six printed digits, and the rounding of a sum in fp32.
_EXACT = 1.2e-5
# A running mean leaves a residue of about 1e-19 where all its terms are 0.
_RESIDUE = 1e-15
# The weights that people give a loss, the sums of several heads, and shares of 2 to 8 devices.
_WEIGHTS = (0.1, 0.125, 0.2, 0.25, 0.3, 0.4, 0.5, 1.3, 1.4, 1.5, 1.6, *range(2, 21), 50, 100)
# Between them, these are multiples of the usual batch sizes and class counts.
_BATCHES = np.array([256.0, 200.0, 120.0, 96.0])


class Saturation(NamedTuple):
    series: Series
    start: int
    stop: int
    clamp: Clamp | None = None  # None for a loss of 0
    times: str = ""  # what multiplies the clamp, in words
    by_error_rate: bool = False

    @property
    def lasts(self) -> bool:
        """Whether no real loss follows."""
        return not np.isfinite(self.series.value[self.stop :]).any()


@per_run
def find_saturations(run: Run, min_values: int = MIN_VALUES) -> list[Saturation]:
    """At most one for each loss series, the earliest first."""
    found = []
    for loss in run.of_kind("loss"):
        saturation = (
            _on_zero(run, loss, min_values)
            or _on_clamp(run, loss, min_values)
            or _on_error_rate(run, loss, min_values)
            or _on_fractions(loss, min_values)
        )
        if saturation:
            found.append(saturation)
    return sorted(found, key=lambda s: (s.series.step[s.start], s.series.line[s.start]))


def _on_zero(run: Run, loss: Series, min_values: int) -> Saturation | None:
    # Components, and evaluation losses that nobody computes, are 0 in health.
    if loss.label != "train/loss" or loss.value.min() > 2 * CLIPPED_ZERO:
        return None
    zero = near(loss.value, 0, _RESIDUE) | near(loss.value, CLIPPED_ZERO, 1e-4 * CLIPPED_ZERO)
    if not zero.any():
        return None
    starts, stops = stretches(zero)
    longest = int((stops - starts).argmax())
    start, stop = int(starts[longest]), int(stops[longest])
    norms = values_during(run.get("train", "grad_norm"), loss.step[start], loss.step[stop - 1])
    if (np.isfinite(norms) & (norms > 0)).sum() > len(norms) / 2:
        return None
    if stop == len(loss) and len(norms) and not np.isfinite(norms[-1]) and (start or stop > 1):
        return Saturation(loss, start, stop)
    if chases_moving_target(run):
        return None
    # Where easy batches give 0 now and then, some come in a row by chance.
    others = int(zero.sum()) - (stop - start)
    if stop - start < (min_values if stop == len(loss) else 4 * min_values) + 3 * others:
        return None
    if start == 0:
        warming_up = stop < len(loss)
        return None if warming_up or np.ptp(loss.value) else Saturation(loss, start, stop)
    converged = abs(median(loss.value[max(start - 3, 0) : start])) < max(
        1e-3, min(20 * loss.zero_below, 0.1)
    )
    return None if converged else Saturation(loss, start, stop)


def _on_clamp(run: Run, loss: Series, min_values: int) -> Saturation | None:
    for start, stop in _frozen_stretches(loss):
        value, count = float(loss.value[stop - 1]), stop - start
        lasts = stop == len(loss)
        if count < min_values and not lasts:
            continue
        if loss.split == "eval" and stop == 1:
            continue  # an evaluation before the first update proves nothing
        # A slow curve passes through every value; only a jump lands on a clamp.
        if start and abs(loss.value[max(start - 3, 0)] / value - 1) < 0.01:
            continue
        # Among its usual values, a loss that is printed twice may meet some multiple by chance.
        is_telling = count >= min_values or (count > 1 and not (loss.value[:start] > value).any())
        is_rounded = count >= min_values and value == round(value, 3)
        for clamp in all_clamps():
            if count == 1 and not clamp.hides_nan:
                continue
            printed = is_rounded and value in (round(clamp.value, d) for d in (2, 3))
            if printed or abs(value / clamp.value - 1) < _EXACT:
                return Saturation(loss, start, stop, clamp)
            times = _factor(run, clamp, value / clamp.value) if is_telling else None
            if times:
                return Saturation(loss, start, stop, clamp, times)
    return None


def _frozen_stretches(loss: Series) -> Iterator[tuple[int, int]]:
    """The stretch of equal values at the end, then the longest, if large enough for a clamp."""
    value = loss.value
    if not (value > 1).any():
        return
    pieces = (value[at : at + PIECE + 1] for at in range(0, len(value), PIECE))
    same = np.concatenate([np.abs(part[1:] - part[:-1]) <= _EXACT * part[1:] for part in pieces])
    if 1 < value[-1] < np.inf:
        yield len(value) - 1 - trailing(same), len(value)
    if same.any():
        starts, stops = stretches(same & (value[1:] > 1) & (value[1:] < np.inf))
        if len(starts):
            longest = (stops - starts).argmax()
            yield int(starts[longest]), int(stops[longest]) + 1


def _factor(run: Run, clamp: Clamp, ratio: float) -> str | None:
    weight, devices = run.facts.get("loss_weight"), run.facts.get("devices")
    known = {}
    if isinstance(weight, int | float):
        known[weight] = f"times the loss weight of {number(weight)}"
    if isinstance(devices, int | float) and devices > 1:
        known[1 / devices] = f"divided by {devices:g} devices"
    for factor, words in known.items():
        if abs(ratio - factor) < _EXACT * factor:
            return words
    # Any round number is a round multiple of a round clamp.
    if clamp.hides_nan and not clamp.value.is_integer():
        for factor in _WEIGHTS:
            if abs(ratio - factor) < _EXACT * factor:
                return f"times {factor:g}"
    return None


def _on_error_rate(run: Run, loss: Series, min_values: int) -> Saturation | None:
    """A model that is certain of every answer pays the clamp for each wrong one."""
    accuracy = run.get(loss.split, "accuracy")
    if accuracy is None or loss.metric != "loss" or len(loss) < min_values:
        return None
    error = 1 - accuracy.value[-1]
    if not (0 < error < 0.995 and loss.value[-1] > 0):
        return None
    cost = loss.value[-1] / error
    clamp = min((c for c in all_clamps() if c.per_sample), key=lambda c: abs(cost - c.value))
    if not abs(cost / clamp.value - 1) < 0.03:
        return None
    errors = 1 - np.interp(loss.step, accuracy.step, accuracy.value)
    miss = np.abs(loss.value / (clamp.value * errors) - 1)
    # A moving loss must follow the error rate closely. A frozen one leaves room for rounding.
    frozen = trailing(np.abs(loss.value / loss.value[-1] - 1) < 1e-4)
    near = trailing(miss < 0.03)
    moved = near and np.ptp(errors[-near:]) > 0.01 * error
    if min(frozen, near) < min_values and not (moved and trailing(miss < 0.003) >= min_values + 2):
        return None
    # A good model's converged loss can be any multiple of its small error rate, but it fell there.
    earlier = loss.value[: len(loss) - frozen]
    fell_there = len(earlier) > 2 and loss.value[-1] < 1.25 * earlier.min()
    if error < 0.2 and (fell_there or loss.value[-1] < 0.01):
        return None
    times = f"times the error rate of {percent(error)}"
    return Saturation(loss, len(loss) - near, len(loss), clamp, times, by_error_rate=True)


def _on_fractions(loss: Series, min_values: int) -> Saturation | None:
    """With no accuracy to compare, such a loss still moves in steps of clamp / batch size."""
    recent = loss.value[-2 * min_values :]
    if len(recent) < min_values or not 4 < recent.min() <= recent.max() < 100:
        return None
    # Chance for 100 or 1,000 classes is a plain fraction of -ln 1e-8 or -ln 1e-12.
    if abs(math.remainder(recent[-1], math.log(10))) < 1e-3:
        return None
    for clamp in all_clamps():
        if not clamp.per_sample or clamp.value.is_integer() or recent[-1] > 1.001 * clamp.value:
            continue
        fits = _is_fraction(recent / clamp.value, _BATCHES[:, None]).all(axis=1)
        if fits.any():
            count = trailing(_is_fraction(loss.value / clamp.value, _BATCHES[fits][:1]))
            times = "times the share of wrong answers"
            return Saturation(loss, len(loss) - count, len(loss), clamp, times, by_error_rate=True)
    return None


def _is_fraction(share: Floats, batch: Floats) -> Mask:
    wrong = share * batch
    return (abs((wrong + 0.5) % 1 - 0.5) < _EXACT * batch / 2) & (share > 0.25) & (share < 1.001)


def values_during(series: Series | None, since: float, until: float) -> Floats:
    """A series' values from one step to another, both included."""
    if series is None:
        return np.empty(0)
    return series.value[series.step.searchsorted(since) : series.step.searchsorted(until, "right")]
