"""Finds the numbers in layouts, which are lines with every digit a 0: `step 00 loss 0.0e-0`.

All the lines of a layout have their numbers at the same offsets, so only one needs a close look.
"""

from __future__ import annotations

import re

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from mpdiag import arrow
from mpdiag.parsing.arrays import Bytes, Ints, Mask, within
from mpdiag.parsing.free_text import HIDDEN, FreeText
from mpdiag.parsing.lines import ZERO, line_bounds, zeroed

SLOT = 0xFF  # stands for a number in a shape; no UTF-8 text holds this byte
_MARGIN = b"\n" * 3  # laid around a text, so that every byte has neighbours to look at


def _table(characters: bytes) -> NDArray[np.bool_]:
    table = np.zeros(256, bool)
    table[list(characters)] = True
    return table


_LETTERS = bytes(range(65, 91)) + bytes(range(97, 123))
_LETTER = _table(_LETTERS)
_JOINS_NAME = _table(_LETTERS + b"@#_")
_NO_SIGN_AFTER = _table(_LETTERS + b"0123456789-_)]%" + bytes([HIDDEN]))
_OPENS_FRACTION = _table(b" \t=:(-")
_THRESHOLD = re.compile(rb"@(?<=[PRUu]@)0?\.00?(?::\.00|[:-]0\.00(?=[:=]| +0))?(?!0)")


def _in_number(data: Bytes) -> NDArray[np.bool_]:
    """Which bytes belong to a number, with its sign, point and exponent."""
    digit: NDArray[np.bool_] = data == ZERO
    number = digit.copy()
    point = data == ord(".")
    number[1:-1] |= point[1:-1] & digit[:-2] & digit[2:]
    minus = data == ord("-")

    # The rest is rare, and so is looked at by index.
    bare = np.flatnonzero(point[1:-1] & digit[2:] & ~digit[:-2]) + 1
    number[bare[_OPENS_FRACTION[data[bare - 1]]]] = True

    signs = np.flatnonzero(minus[1:-1] & number[2:] & ~digit[:-2]) + 1
    number[signs[~_NO_SIGN_AFTER[data[signs - 1]]]] = True

    e = np.flatnonzero(((data[1:] | np.uint8(32)) == ord("e")) & (digit | point)[:-1]) + 1
    signed = (minus[e + 1] | (data[e + 1] == ord("+"))) & digit[e + 2]
    is_exponent = (signed & (digit[e - 1] | digit[e - 2])) | (digit[e + 1] & digit[e - 1])
    for offset in (-1, 0, 1):
        number[e[is_exponent] + offset] = True
    return number


def _in_thresholds(data: Bytes) -> Mask | None:
    """Those of `mAP@0.75` and `mAP@.5:.95`. Each run of their digits counts as part of the name."""
    if ord("@") not in data:  # far quicker than the search, which also stops the other threads
        return None
    spans = [match.span() for match in _THRESHOLD.finditer(data.data)]
    return within(np.ravel(spans), len(data)) if spans else None


def _in_names(data: Bytes, starts: Ints, ends: Ints) -> Ints:
    """The numbers that are part of a name (`top1`, `Acc@5`, `top-1`, `top 5`), by index.

    They stay in the shape, since they change what a line means. Only those of one or two digits
    count, so that `step1234` cannot make a new shape of every line.
    """
    short = np.flatnonzero(ends - starts <= 2)
    last, before = data[starts[short] - 1], data[starts[short] - 2]
    joined = _JOINS_NAME[last] | ((last == ord("-")) & _LETTER[before])
    after_top = (last == ord(" ")) & (before == ord("p")) & (data[starts[short] - 3] == ord("o"))
    named: Ints = short[joined | after_top]
    return named


def _cut_versions(data: Bytes, number: NDArray[np.bool_], edges: Ints) -> None:
    """End each number before a second point or exponent: the address 10.0.0.1 counts as 10.0."""
    marks = np.flatnonzero(number & ((data == ord(".")) | (data > ord("9"))))
    owners, is_point = edges.searchsorted(marks, side="right"), data[marks] == ord(".")
    extra = np.flatnonzero((owners[1:] == owners[:-1]) & (is_point[1:] | ~is_point[:-1])) + 1
    np.minimum.at(edges, owners[extra], marks[extra])


def by_layout(texts: pa.Array) -> tuple[list[bytes], Ints]:
    """The first text of each layout, and which layout each text has."""
    data, bounds = arrow.bytes_of(texts)
    _, layout = arrow.grouped(arrow.binary(zeroed(data), bounds))
    return texts.take(arrow.from_numpy(arrow.firsts(layout))).to_pylist(), layout


class Layouts:
    """Offsets count from the start of the first layout, with the others laid after it."""

    def __init__(self, layouts: pa.Array, redraws: bool, free_text: FreeText | None) -> None:
        text, self.bounds = arrow.bytes_of(layouts)
        data = np.frombuffer(bytearray().join((_MARGIN, text.data, _MARGIN)), np.uint8)
        inner = slice(len(_MARGIN), -len(_MARGIN))
        if free_text:
            free_text.hide(data[inner], self.bounds)
        number = _in_number(data)
        threshold = None if free_text and free_text.may_read_thresholds else _in_thresholds(data)
        if threshold is not None:
            number &= ~threshold | (data == ZERO)
        edges = np.flatnonzero(number[1:] != number[:-1]) + 1
        starts, ends = edges[::2], edges[1::2]

        marked, kept = data.copy(), ~number & (data != HIDDEN)
        marked[starts], kept[starts] = SLOT, True
        named = _in_names(data, starts, ends)
        if threshold is not None:
            named = np.append(named, np.flatnonzero(threshold[starts]))
        marked[starts[named]], kept[ends[named] - 1] = data[starts[named]], True
        self.name_digits = np.flatnonzero(((marked == ZERO) & kept)[inner])
        shapes = marked[inner][kept[inner]]
        self.shapes = arrow.binary(shapes, line_bounds(shapes, redraws))  # with zeros in names

        _cut_versions(data, number, edges)
        self.edges = edges - inner.start  # the start and the end of each number
        self.first_edge = self.edges.searchsorted(self.bounds[:-1])
