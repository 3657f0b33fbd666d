"""Reduces a chunk to its few line shapes, and its numbers to slots.

The shape of `step 20 loss 1.5e-3` is `step # loss #`. A shape is understood once; every line that
has it is then read by slot, a column at a time.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from mpdiag import arrow
from mpdiag.parsing.arrays import Floats, Ints
from mpdiag.parsing.free_text import FreeText
from mpdiag.parsing.layouts import Layouts
from mpdiag.parsing.lines import ZERO, Lines
from mpdiag.parsing.positions import of_pieces


class Shapes:
    """One chunk, as lines that each have a shape and a run of numbers."""

    def __init__(
        self, chunk: bytes, free_text: FreeText | None = None, before: bytes = b""
    ) -> None:
        """`before` is the text above the chunk, in which a sample may have begun."""
        lines = Lines(chunk)
        if free_text:
            free_text.samples.hide(lines, before)
        self._text, self._data, self._bounds = chunk, lines.data, lines.bounds
        self.layout_of_line = lines.layout
        self._layouts = layouts = Layouts(lines.layouts, lines.redraws, free_text)
        # What turns an offset in a line's layout into one in the chunk.
        self._shift = self._bounds[:-1] - layouts.bounds[self.layout_of_line]
        self.distinct, shape = arrow.grouped(layouts.shapes)
        self.shape_of_line = shape[self.layout_of_line]
        if len(layouts.name_digits):
            self._restore_names()

    def _restore_names(self) -> None:
        """Part the shapes by the digits in their names, as `top1` from `top5`."""
        digits = self._layouts.name_digits
        first = digits.searchsorted(self._layouts.bounds)
        counts = np.diff(first)[self.layout_of_line]
        bounds = np.append(0, np.cumsum(counts))
        line = np.repeat(np.arange(len(counts)), counts)
        at = digits[np.arange(len(line)) + (first[self.layout_of_line] - bounds[:-1])[line]]
        spellings, spelling = arrow.grouped(
            arrow.binary(self._data[at + self._shift[line]], bounds)
        )
        pairs = arrow.from_numpy(self.shape_of_line * len(spellings) + spelling)
        pairs, self.shape_of_line = arrow.grouped(pairs)
        shape, spelling = map(
            arrow.from_numpy, np.divmod(arrow.to_numpy(pairs, np.int64), len(spellings))
        )
        text, bounds = arrow.bytes_of(self.distinct.take(shape))
        text = text.copy()
        text[text == ZERO] = arrow.bytes_of(spellings.take(spelling))[0]
        self.distinct = arrow.binary(text, bounds)

    def positions(self, first: int) -> Ints:
        """The position of each line, given that of the chunk's first byte."""
        starts = self._bounds[:-1]
        return of_pieces(first, starts, np.append(True, self._data[starts[1:] - 1] == 10))

    def longer_than(self, length: int) -> list[tuple[int, int]]:
        """Where each such line starts and ends."""
        return list(self._spans(np.flatnonzero(np.diff(self._bounds) > length)))

    def texts(self, lines: Ints) -> list[str]:
        return [self._text[start : end - 1].decode() for start, end in self._spans(lines)]

    def _spans(self, lines: Ints) -> Iterator[tuple[int, int]]:
        return zip(self._bounds[lines].tolist(), self._bounds[lines + 1].tolist(), strict=True)

    def rows(self, lines: Ints, slots: Sequence[int]) -> Rows:
        """These slots of lines that all have them. Slots and lines are in rising order."""
        wanted = np.array([2 * slot + end for slot in slots for end in (0, 1)], np.int64)
        layout = self.layout_of_line.take(lines)
        used = np.flatnonzero(np.bincount(layout))
        of_layout = np.empty((used[-1] + 1, len(wanted)), np.int64)
        of_layout[used] = self._layouts.edges.take(self._layouts.first_edge[used, None] + wanted)
        edges = of_layout.take(layout, axis=0).ravel()
        edges += self._shift.take(lines).repeat(len(wanted))
        return Rows(arrow.alternate(self._text, edges), slots, len(lines))


class Rows:
    """The numbers of some lines, by slot."""

    def __init__(self, spelled: pa.Array, slots: Sequence[int], count: int) -> None:
        """`spelled` has them line after line, with a null between each and the next."""
        self._spelled, self._count = spelled, count
        self._places = {slot: place for place, slot in enumerate(slots)}
        self._values = arrow.numbers(spelled)

    def __len__(self) -> int:
        return self._count

    def spelled(self, slot: int) -> pa.Array:
        places = np.arange(2 * self._places[slot], len(self._spelled), 2 * len(self._places))
        return self._spelled.take(arrow.from_numpy(places))

    def spelling(self, slot: int, row: int) -> str:
        return str(self._spelled[2 * (row * len(self._places) + self._places[slot])].as_py())

    def numbers(self, slot: int) -> Floats:
        return self._values[self._places[slot] :: len(self._places)].copy()
