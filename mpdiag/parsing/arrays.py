"""Columns of numbers, each beside the positions in the log at which they stand.

A column that holds one value throughout, as most totals do, is a view that takes no memory.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]
Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]
Choice = Mask | Ints | slice  # of rows
T = TypeVar("T", bound=np.generic)

_NANS = np.broadcast_to(np.nan, 1 << 40)


def nans(count: int) -> Floats:
    return _NANS[:count]


def is_whole(column: Floats) -> bool:
    return bool((np.floor(column) == column).all())


def are_same(one: Floats, other: Floats) -> Mask:
    """A NaN is the same as a NaN."""
    same: Mask = (one == other) | (np.isnan(one) & np.isnan(other))
    return same


def as_before(values: Floats) -> Mask:
    """Whether each value but the first equals the one before it."""
    return are_same(values[1:], values[:-1])


def turns(mask: Mask) -> Ints:
    """Where each run of True starts, and where it stops, in turn."""
    padded = np.zeros(len(mask) + 2, np.bool_)
    padded[1:-1] = mask
    edges: Ints = (padded[1:] != padded[:-1]).nonzero()[0]
    return edges


def lengths(edges: Ints, length: int) -> Ints:
    """Of the stretches into which these edges cut a column."""
    bounds = np.concatenate(([0], edges, [length]))
    return bounds[1:] - bounds[:-1]


def within(edges: Ints, length: int) -> Mask:
    """Whether each place lies from an even edge up to the next. The reverse of `turns`."""
    is_inside = np.zeros(len(edges) + 1, np.bool_)
    is_inside[1::2] = True
    return is_inside.repeat(lengths(edges, length))


def _is_constant(column: Floats) -> bool:
    return column.strides == (0,)


def as_slice(rows: Mask) -> Mask | slice:
    """The same rows. Where they stand together, taking them then copies nothing."""
    first, count = int(rows.argmax()), int(np.count_nonzero(rows))
    return slice(first, first + count) if rows[first : first + count].all() else rows


def picked(column: Floats, rows: Choice, count: int) -> Floats:
    """So many rows, none of them twice."""
    return column[:count] if _is_constant(column) else column[rows]


def taken(
    position: Ints, columns: dict[str, Floats], rows: Choice
) -> tuple[Ints, dict[str, Floats]]:
    position = position[rows]
    return position, {k: picked(column, rows, len(position)) for k, column in columns.items()}


class Interleaving:
    """Lays several columns into one, in the order of their positions."""

    def __init__(self, positions: Sequence[Ints]) -> None:
        # The longest is mostly far longer than the rest, and is spared the sort and its memory.
        self._longest = max(range(len(positions)), key=lambda part: len(positions[part]))
        rest = np.concatenate(self._others(positions))
        self._order = rest.argsort(kind="stable")
        places = positions[self._longest].searchsorted(rest[self._order], side="right")
        self._is_longest = np.ones(len(rest) + len(positions[self._longest]), np.bool_)
        self._is_longest[places + np.arange(len(rest))] = False
        self.position = self._laid(positions)

    def __call__(self, columns: Sequence[Floats]) -> Floats:
        if all(_is_constant(c) and len(c) and c[0] == columns[0][0] for c in columns):
            return np.broadcast_to(columns[0][0], len(self.position))
        return self._laid(columns)

    def _others(self, columns: Sequence[NDArray[T]]) -> list[NDArray[T]]:
        return [column for part, column in enumerate(columns) if part != self._longest]

    def _laid(self, columns: Sequence[NDArray[T]]) -> NDArray[T]:
        whole = np.empty(len(self._is_longest), columns[0].dtype)
        whole[self._is_longest] = columns[self._longest]
        whole[~self._is_longest] = np.concatenate(self._others(columns))[self._order]
        return whole


def in_order(parts: Iterable[tuple[Ints, Floats]]) -> tuple[Ints, Floats]:
    """Several columns, each with its positions, as one."""
    filled = [part for part in parts if len(part[0])]
    if len(filled) < 2:
        return filled[0] if filled else (np.empty(0, np.int64), np.empty(0))
    positions, columns = zip(*filled, strict=True)
    lay = Interleaving(positions)
    return lay.position, lay(columns)


def latest(position: Ints, value: Floats, at: Ints) -> Floats:
    """For each place in `at`, the last value at or before it; NaN before the first."""
    if not len(position):
        return nans(len(at))
    rows = position.searchsorted(at, side="right")
    rows -= 1
    found = value[rows]
    found[rows < 0] = np.nan
    return found
