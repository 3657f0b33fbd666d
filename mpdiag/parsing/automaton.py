"""Regular expressions for searching megabytes of shapes."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import re2

from mpdiag import arrow
from mpdiag.parsing.arrays import Ints, Mask

_LARGEST = 64 << 20  # bytes
_MARK = 0xFE  # no UTF-8 text holds this byte
_END = 1 << 40  # past that of any text
# Python pays for each match, and Arrow for each call, in which it builds its automaton anew.
_MANY = 200  # matches


@lru_cache(32)
def automaton(pattern: str, by_line: bool = False) -> Any:
    """RE2 builds its states as it goes, and keeps them: a byte then costs one look-up.

    It searches bytes. With `by_line`, no match reaches across a line feed.
    """
    return re2.compile(f"(?m){pattern}".encode(), _options(by_line))


def finder(texts: Iterable[str]) -> Callable[[bytes], list[int] | None]:
    """Tells in one pass which of some plain texts stand in another, by their index."""
    known = re2.Set.SearchSet(_options())
    for text in texts:
        known.Add(re2.escape(text.encode()))
    known.Compile()
    return known.Match  # type: ignore[no-any-return]


def search(texts: pa.Array, pattern: str) -> Iterator[int]:
    """The index of each text that holds a match, for where those are few."""
    text, starts = _as_lines(texts)
    find, index = automaton(pattern, by_line=True).search, 0
    while index < len(texts) and (found := find(text, starts[index], len(text) - 1)):
        index = bisect_right(starts.data, found.start())
        yield index - 1


def holding(texts: pa.Array, pattern: str) -> Mask:
    """Which texts hold a match, in any case."""
    rows = list(islice(search(texts, f"(?i){pattern}"), _MANY))
    if len(rows) == _MANY:
        return arrow.to_mask(pc.match_substring_regex(texts, f"(?i){pattern}"))
    return np.bincount(np.array(rows, np.int64), minlength=len(texts)) > 0


def matches(texts: pa.Array, pattern: str) -> tuple[Ints, Ints]:
    """The start and the end of each match in turn, in any case, each with the row of its text."""
    text, starts = _as_lines(texts)
    found = islice(automaton(f"(?i){pattern}", by_line=True).finditer(text), _MANY)
    edges = np.array([edge for match in found for edge in match.span()], np.int64)
    if len(edges) == 2 * _MANY:
        marking = b"%c\\0%c" % (_MARK, _MARK)
        marked = pc.replace_substring_regex(texts, f"(?i){pattern}", marking)
        edges = np.flatnonzero(arrow.bytes_of(marked)[0] == _MARK)
        edges -= np.arange(len(edges))
        starts = arrow.bytes_of(texts)[1]
    row = (starts.searchsorted(edges[::2], side="right") - 1).repeat(2)
    return edges - starts[row], row


def any_of(*patterns: str) -> str:
    return f"(?:{'|'.join(patterns)})"


def escaped(text: str) -> str:
    def byte(value: int) -> str:
        return chr(value) if chr(value).isalnum() and value < 128 else rf"\x{value:02x}"

    return "".join(map(byte, text.encode()))


def _as_lines(texts: pa.Array) -> tuple[memoryview, Ints]:
    """The texts as lines, and where each starts. A line feed of their own becomes a return."""
    data, starts = arrow.bytes_of(pc.binary_replace_slice(texts, _END, _END, b"\n"))
    data = data.copy()
    data[np.flatnonzero(data == ord("\n"))] = ord("\r")
    data[starts[1:] - 1] = ord("\n")
    return data.data, starts


def _options(by_line: bool = False) -> Any:
    options = re2.Options()
    options.encoding, options.max_mem = re2.Options.Encoding.LATIN1, _LARGEST
    options.never_nl = by_line
    return options
