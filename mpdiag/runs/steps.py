"""Brings each stream, which has its step among its counters, to one value for each step."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from mpdiag.parsing.arrays import Floats, Ints, Mask, as_before, picked
from mpdiag.runs.stream import Picker, Stream, per_records


class _Order(NamedTuple):
    """The rows by step, and for each but the first, what it shares with the one before."""

    rows: Ints | slice  # a slice of all, where they were printed in that order
    same_step: Mask
    same_source: Mask  # the step, and the rank too

    def numbers(self) -> Ints:
        return np.arange(len(self.same_step) + 1) if isinstance(self.rows, slice) else self.rows


def by_step(streams: Iterable[Stream]) -> Iterator[tuple[Stream, Stream | None]]:
    """One value for each step; and all the rows as printed, where ranks or batches share a step."""
    order_of, pick = per_records(_order), Picker()
    for stream in streams:
        if stream.kind == "overflow" or (order := order_of(stream)) is None:
            yield stream, None
        elif stream.bar or stream.average:  # the last redraw stands, and the mean over every batch
            yield pick(stream, order.numbers()[np.append(~order.same_step, True)]), None
        else:
            yield _merged(stream, order, pick)


def _order(stream: Stream) -> _Order | None:
    """None where the step rises throughout."""
    step = stream.counters["step"]
    if (step[1:] > step[:-1]).all():
        return None
    rows = slice(None) if (step[1:] >= step[:-1]).all() else step.argsort(kind="stable")
    same_step, rank = as_before(step[rows]), stream.counters.get("rank")
    same_source = same_step if rank is None else same_step & as_before(rank[rows])
    return _Order(rows, same_step, same_source)


def _merged(stream: Stream, order: _Order, pick: Picker) -> tuple[Stream, Stream | None]:
    rows, begins = order.numbers(), np.append(True, ~order.same_step)
    value = picked(stream.value, order.rows, len(rows))
    if not (is_new := np.append(True, ~(order.same_source & as_before(value)))).all():
        rows, begins, value = rows[is_new], begins[is_new], value[is_new]
    if begins.all():
        return pick(stream, rows), None
    starts = np.flatnonzero(begins)
    if not stream.counters.keys() & {"step_printed", "batch", "rank"} and stream.split == "eval":
        # The whole result comes first, then one for each class or task. A class that is absent
        # from the data has a NaN score, but a NaN loss is never to be passed over.
        chosen = _telling(value, starts) if stream.kind == "loss" else starts
        return pick(stream, rows[chosen]), None
    telling, means = rows[_telling(value, starts)], _means(value, begins, starts)
    del value, starts  # to make room
    merged = pick(stream, telling)
    if means is not None:
        np.copyto(means, merged.value, where=~np.isfinite(merged.value))
        merged.value = means
    return merged, stream if len(rows) == len(stream) else pick(stream, np.sort(rows))


def _telling(value: Floats, starts: Ints) -> Ints:
    """Of each group of rows, the first that is not finite, or else the first."""
    if not len(broken := np.flatnonzero(~np.isfinite(value))):
        return starts
    following = broken.take(broken.searchsorted(starts), mode="clip")
    is_within = (starts <= following) & (following < np.append(starts[1:], len(value)))
    return np.where(is_within, following, starts)


def _means(value: Floats, begins: Mask, starts: Ints) -> Floats | None:
    """That of equal values is exactly their value. None where that is so for every step."""
    agreed = np.logical_and.reduceat(begins | np.append(True, as_before(value)), starts)
    if agreed.all():
        return None
    means = np.add.reduceat(value, starts)
    means[:-1] /= np.diff(starts)
    means[-1] /= len(value) - starts[-1]
    np.copyto(means, value[starts], where=agreed)
    return means
