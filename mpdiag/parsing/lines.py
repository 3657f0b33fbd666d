"""Cuts a chunk into lines, and groups them by layout: the line with every digit a 0."""

from __future__ import annotations

import numpy as np
import pyarrow as pa

from mpdiag import arrow
from mpdiag.parsing.arrays import Bytes, Ints, Mask

ZERO = ord("0")


class Lines:
    """A bare carriage return ends a line here, so that each redraw of a bar stands alone."""

    def __init__(self, chunk: bytes) -> None:
        self.data, self.redraws = np.frombuffer(chunk, np.uint8), b"\r" in chunk
        self.bounds = line_bounds(self.data, self.redraws)
        self.layouts, self.layout = arrow.grouped(arrow.binary(zeroed(self.data), self.bounds))

    def blank(self, lines: Mask) -> None:
        """Give these the layout of an empty line, and drop the layouts that none has left."""
        empty = arrow.binary(b"\n", np.arange(2))
        self.layout[lines] = len(self.layouts)
        used, self.layout = arrow.grouped(arrow.from_numpy(self.layout))
        self.layouts = pa.concat_arrays([self.layouts, empty]).take(used)


def zeroed(data: Bytes) -> Bytes:
    digit = data - np.uint8(ZERO)
    digit *= (digit < 10).view(np.uint8)
    np.subtract(data, digit, out=digit)
    return digit


def line_bounds(data: Bytes, redraws: bool) -> Ints:
    """Where each line begins, and last where the text ends."""
    return np.append(0, np.flatnonzero((data == 10) | (data == 13) if redraws else data == 10) + 1)
