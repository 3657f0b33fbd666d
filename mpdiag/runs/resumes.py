"""Where a training went back to a checkpoint, and which values that leaves standing.

The streams here have their step among their counters.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mpdiag.parsing.arrays import Floats, Ints, Mask
from mpdiag.runs.cutting import END, falls, one_rank
from mpdiag.runs.stream import Stream, between, selection
from mpdiag.runs.tidy import copies

_MOST_ATTEMPTS = 10  # each is judged as a run of its own


class Setbacks(NamedTuple):
    position: Ints
    step: Floats  # the first that is done again


def setbacks(spine: Stream, launches: Ints) -> Setbacks:
    """The places from which the step goes on at a lower number."""
    spine = one_rank(spine)
    step = spine.counters["step"]
    rows = np.flatnonzero(step[1:] < step[:-1]) + 1
    if not len(rows):
        return Setbacks(rows, step[rows])
    # Each is placed at the launch that led to it, where one was announced.
    launch = np.append(launches, END)[launches.searchsorted(spine.position[rows - 1])]
    is_announced = launch < spine.position[rows]
    # One late line, as from another rank or a buffer, is followed by the steps as they were.
    stays_back = (rows + 1 < len(step)) & (step.take(rows + 1, mode="clip") <= step[rows - 1])
    kept = (stays_back & np.isin(rows, falls(step))) | is_announced
    return Setbacks(np.minimum(launch, spine.position[rows])[kept], step[rows][kept])


def without_replays(streams: list[Stream], spine: Stream) -> list[Stream]:
    """Steps done again with the very same result are printed twice, and count once."""
    spine = one_rank(spine)
    again = copies(spine.counters["step"], spine.value)
    again = np.concatenate(([False], again, again[-1:]))

    def first_time(stream: Stream) -> Mask:
        sides = (spine.position.searchsorted(stream.position, side) for side in ("left", "right"))
        following, preceding = sides
        rows: Mask = ~(again[following + 1] & again[preceding])
        return rows

    return _each(streams, first_time)


def standing(streams: list[Stream], later: Setbacks, end: int) -> list[Stream]:
    """The values before `end` that no setback before `end` has replaced."""
    count = int(later.position.searchsorted(end))
    lowest = np.append(np.minimum.accumulate(later.step[:count][::-1])[::-1], np.inf)

    def kept(stream: Stream) -> Mask:
        ahead = later.position[:count].searchsorted(stream.position, side="right")
        return stream.counters["step"] < lowest[ahead]

    return _each(between(streams, 0, end), kept)


def worth_judging(spine: Stream, found: Setbacks) -> list[int]:
    """The ends of the attempts to judge by themselves: those with a NaN, and then the longest."""
    ends = np.append(0, spine.position.searchsorted(found.position))
    broken = np.diff(np.flatnonzero(~np.isfinite(spine.value)).searchsorted(ends)) > 0
    chosen = np.lexsort((-np.diff(ends), ~broken))[:_MOST_ATTEMPTS]
    return sorted(found.position[chosen].tolist())


def _each(streams: list[Stream], rows_of: Callable[[Stream], Mask]) -> list[Stream]:
    take = selection(rows_of)
    changed = (stream if stream.kind == "overflow" else take(stream) for stream in streams)
    return [stream for stream in changed if len(stream)]
