"""Finds the objects of a JSON text that are lists in all but their spelling.

pandas writes a column as {"0": ..., "1": ...}, and people an epoch as "epoch_3": {...}. Made into
lists before the parse, millions of such members take no Python object each.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

import numpy as np

from mpdiag import arrow
from mpdiag.parsing.arrays import Bytes, Ints
from mpdiag.parsing.layouts import by_layout

NUMBERED = re.compile(r"(?:(?:epoch|step|iter|iteration|round)[ _-]?)?\d+", re.IGNORECASE)
_KEY = re.compile(rb'\s*"%s"\s*' % NUMBERED.pattern.encode(), re.IGNORECASE)
# A list under each number is a series of its own.
_OPENING = re.compile(_KEY.pattern + rb":\s*+(?!\[)", re.IGNORECASE)


class NoListError(Exception):
    """An object that began with a numbered key has another kind of key too, or no more."""


class NumberedObjects:
    """Follows a text part by part. Only objects that stand in no list count."""

    def __init__(self) -> None:
        self._level = 0  # the depth inside the object that is open, if one is
        self._members = 0  # of that object
        self._lists = 0  # that are open

    def as_lists(self, data: Bytes, marks: Ints, depth: Ints) -> Ints:
        """Square their braces. Gives the start and the end of each key, with its colon."""
        at = np.concatenate([marks[:0], *self._colons(data, marks, depth)])
        spans = np.column_stack((np.where(at, marks[at - 1] + 1, 0), marks[at]))
        keys = by_layout(arrow.picked(data, spans.ravel()))[0] if len(at) else []
        if not all(map(_KEY.fullmatch, keys)):
            raise NoListError
        spans[:, 1] += 1
        return spans.ravel()

    def end(self) -> None:
        """The open object goes no further."""
        if self._members == 1:
            raise NoListError
        self._level = self._members = 0

    def _colons(self, data: Bytes, marks: Ints, depth: Ints) -> Iterator[Ints]:
        """For each object, the marks that end its keys."""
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
            inside = slice(at, None if end < 0 else end)
            colons = np.flatnonzero((kinds[inside] == ord(":")) & (depth[inside] == self._level))
            self._members += len(colons)
            yield at + colons
            if end < 0:
                return
            data[marks[end]], at = ord("]"), end + 1
            self.end()
