"""A list of a JSON document, held as its few kinds of item."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mpdiag.parsing.arrays import Ints

Indices = NDArray[np.int32]


class Cells(NamedTuple):
    """The rows that have a number under one name, and each number's index in the document."""

    rows: Indices
    indices: Indices


class Rows:
    """Items that differ only in their numbers are of one kind.

    A number in a kind, plus a row's shift, is the index in the document of that row's number.
    """

    def __init__(self, kinds: list[Any], kind: NDArray[np.integer], shift: Indices) -> None:
        self.kinds, self._kind, self._shift = kinds, kind, shift
        self._rows_of: dict[tuple[int, ...], Indices] = {}

    @classmethod
    def of(cls, items: list[Any]) -> Rows:
        zeros = np.zeros(len(items), np.int32)
        if set(map(type, items)) == {int}:
            return cls([0], zeros, np.array(items, np.int32))
        return cls(items, np.arange(len(items), dtype=np.int32), zeros)

    def __len__(self) -> int:
        return len(self._kind)

    def changed(self, change: Callable[[Any], Any]) -> Rows:
        return Rows(list(map(change, self.kinds)), self._kind, self._shift)

    def cells(self, pick: Callable[[Any], object]) -> Cells:
        """The number that `pick` finds in each row that has it."""
        found = ((kind, pick(item)) for kind, item in enumerate(self.kinds))
        return self.at([n for pair in found if type(pair[1]) is int for n in pair])

    def at(self, numbers: Sequence[Any]) -> Cells:
        """`numbers` holds a kind and its number in turn, by rising kind."""
        kinds, indices = np.array(numbers, np.int32).reshape(-1, 2).T
        if (key := tuple(kinds.tolist())) not in self._rows_of:
            self._rows_of[key] = self._rows(np.unique(kinds))
        rows = self._rows_of[key]
        of_kind = np.empty(len(self.kinds), np.int32)
        of_kind[kinds] = indices
        return Cells(rows, of_kind[self._kind[rows]] + self._shift[rows])

    def _rows(self, kinds: Indices) -> Indices:
        if len(kinds) == len(self.kinds):
            return np.arange(len(self), dtype=np.int32)
        order, bounds = self._by_kind
        counts = bounds[kinds + 1] - bounds[kinds]
        places = np.repeat(bounds[kinds + 1] - np.cumsum(counts), counts) + np.arange(counts.sum())
        return np.sort(order[places], kind="stable")

    @cached_property
    def _by_kind(self) -> tuple[Indices, Ints]:
        order = np.argsort(self._kind, kind="stable").astype(np.int32)
        return order, np.append(0, np.cumsum(np.bincount(self._kind)))
