"""Brings each stream, which has its step among its counters, to one value for each step."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from mpdiag.parsing.arrays import Floats, Ints, Mask, as_before, as_slice, picked
from mpdiag.runs.stream import Picker, Stream, per_records


class _Order(NamedTuple):
    """The rows by step, and for each but the first, what it shares with the one before."""

    rows: Ints | slice  # a slice of all, where they were printed in that order
    same_step: Mask
    same_source: Mask  # the step, and the rank too

    def of(self, chosen: Mask) -> Mask | Ints:
        """Some of the rows, by step. A mask takes an eighth of the memory of their numbers."""
        return chosen if isinstance(self.rows, slice) else self.rows[chosen]

    def as_printed(self, chosen: Mask) -> Mask:
        """A mask over the rows by step, as one over the rows of the stream."""
        printed = np.empty_like(chosen)
        printed[self.rows] = chosen
        return printed


def by_step(streams: Iterable[Stream]) -> Iterator[tuple[Stream, Mask | None]]:
    """One value for each step; and where ranks or batches share a step, the rows that are new."""
    order_of, pick = per_records(_order), Picker()
    for stream in streams:
        if stream.kind == "overflow" or (order := order_of(stream)) is None:
            yield stream, None
        elif stream.bar or stream.average:  # the last redraw stands, and the mean over every batch
            yield pick(stream, order.of(np.append(~order.same_step, True))), None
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


def _merged(stream: Stream, order: _Order, pick: Picker) -> tuple[Stream, Mask | None]:
    value, begins = picked(stream.value, order.rows, len(stream)), np.append(True, ~order.same_step)
    repeats = as_before(value)
    is_new = np.append(True, ~(order.same_source & repeats))
    # Of evaluations, the whole result comes first, then one for each class or task. A class that
    # is absent from the data has a NaN score, but a NaN loss is never to be passed over.
    first_stands = (
        not stream.counters.keys() & {"step_printed", "batch", "rank"} and stream.split == "eval"
    )
    printed = None if first_stands or (is_new == begins).all() else order.as_printed(is_new)
    if (begins[1:] | repeats).all() or (first_stands and stream.kind != "loss"):
        del value  # to make room
        return pick(stream, order.of(begins)), printed
    # Only the steps that have several rows take any work, and they may be a few among millions.
    shares = is_new & ~(begins & np.append(begins[1:], True))
    value, opens, standing = value[as_slice(shares)], begins[shares], begins.copy()
    standing[shares] = telling = _telling(value, opens)
    if first_stands:
        return pick(stream, order.of(standing)), None
    means, is_broken = _means(value, opens), telling & ~np.isfinite(value)
    means[is_broken[telling]] = value[is_broken]
    del value, repeats, is_new, opens, telling, is_broken  # to make room
    merged = pick(stream, order.of(standing))
    merged.value[shares[begins]] = means
    return merged, printed


def _telling(value: Floats, begins: Mask) -> Mask:
    """Of each group of rows, the first that is not finite, or else the first."""
    if not len(broken := np.flatnonzero(~np.isfinite(value))):
        return begins
    starts, telling = np.flatnonzero(begins), np.zeros(len(value), np.bool_)
    following = broken.take(broken.searchsorted(starts), mode="clip")
    is_within = (starts <= following) & (following < np.append(starts[1:], len(value)))
    telling[np.where(is_within, following, starts)] = True
    return telling


def _means(value: Floats, begins: Mask) -> Floats:
    """Of each group of rows. That of equal values is exactly their value."""
    starts = np.flatnonzero(begins)
    agreed = np.logical_and.reduceat(begins | np.append(True, as_before(value)), starts)
    means = np.add.reduceat(value, starts)
    means[:-1] /= np.diff(starts)
    means[-1] /= len(value) - starts[-1]
    means[agreed] = value[starts[agreed]]
    return means
