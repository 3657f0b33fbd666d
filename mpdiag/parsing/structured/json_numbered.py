"""Finds the objects of a JSON text that are lists in all but their spelling.

pandas writes a column as {"0": ..., "1": ...}, and people an epoch as "epoch_3": {...}.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

import numpy as np

from mpdiag import arrow
from mpdiag.parsing.arrays import Bytes, Ints
from mpdiag.parsing.layouts import by_layout

_KEY = re.compile(rb'(?i)\s*"(?:(?:epoch|step|iter|iteration|round)[ _-]?)?\d+"\s*')
# A list under each number is a series of its own.
_OPENING = re.compile(_KEY.pattern + rb":\s*+(?!\[)")


class NumberedObjects:
    """Follows a text part by part. Only objects that stand in no list count."""

    def __init__(self) -> None:
        self._level = 0  # the depth inside the object that is open, if one is
        self._lists = 0  # that are open

    def as_lists(self, data: Bytes, marks: Ints, depth: Ints) -> Ints:
        """Square their braces. Gives the start and the end of each number's key, with its colon."""
        kinds, colons = data[marks], []
        for start, end, level in self._objects(data, marks, depth):
            is_own = (kinds[start:end] == ord(":")) & (depth[start:end] == level)
            colons.append(start + np.flatnonzero(is_own))
        if not colons or not len(at := np.concatenate(colons)):
            return marks[:0]
        spans = np.column_stack((np.append(-1, marks)[at] + 1, marks[at]))
        keys, layout = by_layout(arrow.picked(data, spans.ravel()))
        is_numbered = np.array([bool(_KEY.fullmatch(key)) for key in keys])
        edges: Ints = (spans[is_numbered[layout]] + (0, 1)).ravel()
        return edges

    def _objects(self, data: Bytes, marks: Ints, depth: Ints) -> Iterator[tuple[int, int, int]]:
        """Which marks stand in each, and the depth of its members."""
        kinds, levels, at = data[marks], depth.astype(np.uint8).tobytes(), 0
        lists = self._lists + np.cumsum((kinds == ord("[")).view(np.int8) - (kinds == ord("]")))
        self._lists = int(lists[-1]) if len(lists) else self._lists
        braces = np.flatnonzero((kinds == ord("{")) & (lists == 0))
        while True:
            if not self._level:
                later = braces[braces.searchsorted(at) :].data
                at = next((i for i in later if _OPENING.match(data.data, marks[i] + 1)), -1)
                if at < 0:
                    return
                data[marks[at]], self._level = ord("["), int(depth[at])
            end = levels.find((self._level - 1) % 256, at)
            yield at, len(marks) if end < 0 else end, self._level
            if end < 0:
                return
            data[marks[end]], self._level, at = ord("]"), 0, end + 1
