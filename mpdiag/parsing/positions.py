"""Where in a log a record stands, as one integer: `line << LINE_SHIFT | offset in the line`.

The offset keeps in order the redraws of a progress bar, and the records of a paste that lost its
line breaks.
"""

from __future__ import annotations

import sys

import numpy as np
from numpy.typing import NDArray

Lines = NDArray[np.int32]

LINE_SHIFT = 32
START = 1 << LINE_SHIFT  # the position of a log's first byte


def lines_at(position: NDArray[np.int64]) -> Lines:
    """The upper half of each position, as a view that takes no memory."""
    return position[:, None].view(np.int32)[:, int(sys.byteorder == "little")]


def advance(position: int, chunk: bytes) -> int:
    """The position of the byte after a chunk that begins at `position`."""
    feeds = int(np.count_nonzero(np.frombuffer(chunk, np.uint8) == ord("\n")))
    if not feeds:
        return position + len(chunk)
    return (((position >> LINE_SHIFT) + feeds) << LINE_SHIFT) + len(chunk) - chunk.rfind(b"\n") - 1


def of_pieces(
    first: int, starts: NDArray[np.int64], begins_line: NDArray[np.bool_]
) -> NDArray[np.int64]:
    """The position of each line or redraw of a chunk, from the offsets at which they start.

    The first piece stands at `first`, and counts as beginning a line.
    """
    if begins_line.all():
        whole = (np.arange(len(starts), dtype=np.int64) + (first >> LINE_SHIFT)) << LINE_SHIFT
        whole[:1] = first
        return whole
    line = np.cumsum(begins_line) - 1
    position: NDArray[np.int64] = np.where(
        line, ((first >> LINE_SHIFT) + line) << LINE_SHIFT, first
    )
    position += starts - starts[begins_line][line]
    return position
