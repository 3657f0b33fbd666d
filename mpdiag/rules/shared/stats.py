"""Robust statistics that cost the same on five values and on five million."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from mpdiag.parsing.arrays import Floats, Ints, Mask, turns

# This many values fix a median to within a few hundredths of the noise.
_SAMPLE = 4096
PIECE = 1 << 16  # values at a time, where whole copies would set the peak of memory
# The median absolute difference of two standard normal values.
_NORMAL_STEP = 0.9539
# Their mean difference, with a step down counted as 0.
_NORMAL_STEP_UP = 0.5642


class Blocks(NamedTuple):
    """A series cut into consecutive blocks: block i is `values[start[i]:stop[i]]`."""

    level: Floats  # each block's median
    start: Ints
    stop: Ints


def median(values: Floats) -> float:
    """The median of finite values, NaN of none. Ten times quicker than NumPy's on a short array."""
    if not len(values):
        return math.nan
    ordered = (values if len(values) <= _SAMPLE else sample(values)).copy()
    ordered.sort()
    size = len(ordered)
    return ordered.item((size - 1) // 2) / 2 + ordered.item(size // 2) / 2


def sample(values: Floats, at_most: int = _SAMPLE) -> Floats:
    """Evenly spaced values. The stride is odd, so that it cannot lock on to a zigzag."""
    return values[:: -(-len(values) // at_most) | 1]


def noise(values: Floats) -> float:
    """The standard deviation of finite values about their trend, from neighbours' differences.

    Spikes and a change of level do not move it. Repeats are left out, so that coarse rounding or
    a value printed several times does not make it 0; it is 0 only where nothing ever changes.
    """
    steps = np.abs(values[1:] - values[:-1])
    steps = steps[steps > 0]
    return median(steps) / _NORMAL_STEP if len(steps) else 0.0


def unrest(values: Floats) -> float:
    """The `noise` of values that should fall. Among a few, a step down may be progress."""
    if not 1 < len(values) < 16:
        return noise(values)
    up = float(np.maximum(values[1:] - values[:-1], 0).mean())
    return max(up / _NORMAL_STEP_UP, noise(values) / 2)


def block_medians(values: Floats, at_most: int = 256, min_size: int = 1) -> Blocks:
    """Finite values reduced to the medians of at most `at_most` blocks of nearly equal size."""
    count = min(at_most, max(len(values) // min_size, 1), len(values))
    edges = np.arange(count + 1) * len(values) // max(count, 1)
    if count == len(values):
        return Blocks(values, edges[:-1], edges[1:])
    size = len(values) // count
    offsets = np.arange(0, size, -(-size // 255) | 1)
    rows = values.take(edges[:-1, None] + offsets)
    rows.sort()
    level = rows[:, (len(offsets) - 1) // 2] / 2 + rows[:, len(offsets) // 2] / 2
    return Blocks(level, edges[:-1], edges[1:])


def stretches(mask: Mask) -> tuple[Ints, Ints]:
    """Where each run of True starts, and where it stops (one past its last)."""
    edges = turns(mask)
    return edges[::2], edges[1::2]


def near(values: Floats, level: float, reach: float) -> Mask:
    """It makes no copy of the values, which in a long run would set the peak of memory."""
    return (level - reach <= values) & (values <= level + reach)


def first(mask: Mask) -> int | None:
    """The index of the first True."""
    if not len(mask):
        return None
    index = int(mask.argmax())
    return index if mask[index] else None


def trailing(mask: Mask) -> int:
    """How many values at the end are True."""
    other = first(~mask[::-1])
    return len(mask) if other is None else other
