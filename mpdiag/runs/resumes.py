"""Where a training went back to a checkpoint, and which values that leaves standing.

The streams here have their step among their counters.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from mpdiag.parsing.arrays import Floats, Ints, Mask, as_slice, lengths, turns, within
from mpdiag.runs.cutting import END, falls, one_rank
from mpdiag.runs.stream import Stream, between, selection
from mpdiag.runs.tidy import copies

_MOST_ATTEMPTS = 10  # each is judged as a run of its own
_LEAD_IN = 20_000  # values before those that an attempt lost; the run has all the earlier ones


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
    if len(far := falls(step)) < len(rows):
        stays_back &= np.isin(rows, far)
    kept = stays_back | is_announced
    return Setbacks(np.minimum(launch, spine.position[rows])[kept], step[rows][kept])


class Resumes:
    """Of a run that went back. A long run's values are copied once, and its attempts' not whole."""

    def __init__(self, spine: Stream, launches: Ints) -> None:
        own = one_rank(spine)
        # Steps done again with the very same result are printed twice, and count once.
        again = copies(own.counters["step"], own.value)
        edges = turns(again)
        is_end = np.arange(len(edges)) % 2
        self._replays = np.where(edges < len(again), own.position[edges - is_end] + is_end, END)
        spine = spine.counted_by({k: v for k, v in spine.counters.items() if k in ("step", "rank")})
        spine = spine.take(as_slice(self._is_first_time(spine)))
        self._later = setbacks(spine, launches)
        self.attempts = [(self._lead_in(spine, end), end) for end in self._worth_judging(spine)]

    def standing(self, streams: list[Stream], start: int = 0, end: int = END) -> list[Stream]:
        """The values from `start` to `end` that no setback before `end` has replaced."""
        count = int(self._later.position.searchsorted(end))
        lowest = np.append(np.minimum.accumulate(self._later.step[:count][::-1])[::-1], np.inf)

        def kept(stream: Stream) -> Mask:
            ends = stream.position.searchsorted(self._later.position[:count])
            limit = lowest.repeat(lengths(ends, len(stream)))
            return (stream.counters["step"] < limit) & self._is_first_time(stream)

        take = selection(kept)
        parts = (s if s.kind == "overflow" else take(s) for s in between(streams, start, end))
        return [stream for stream in parts if len(stream)]

    def _is_first_time(self, stream: Stream) -> Mask:
        return ~within(stream.position.searchsorted(self._replays), len(stream))

    def _worth_judging(self, spine: Stream) -> list[int]:
        """The ends of the attempts to judge by themselves: those with a NaN, then the longest."""
        ends = np.append(0, spine.position.searchsorted(self._later.position))
        broken = np.diff(np.flatnonzero(~np.isfinite(spine.value)).searchsorted(ends)) > 0
        chosen = np.lexsort((-np.diff(ends), ~broken))[:_MOST_ATTEMPTS]
        return sorted(self._later.position[chosen].tolist())

    def _lead_in(self, spine: Stream, end: int) -> int:
        """A position well before the first value up to `end` that was later replaced."""
        lowest = self._later.step[self._later.position.searchsorted(end) :].min()
        row = int((spine.counters["step"] >= lowest).argmax()) - _LEAD_IN
        return int(spine.position[row]) if row > 0 else 0
