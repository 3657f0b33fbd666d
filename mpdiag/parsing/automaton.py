"""Regular expressions for searching megabytes of shapes."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import re2

from mpdiag import arrow
from mpdiag.parsing.arrays import Mask

_LARGEST = 64 << 20  # bytes


@lru_cache(16)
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


def holding(texts: pa.Array, pattern: str) -> Mask:
    """Which texts hold a match, in any case. For small patterns: each call compiles its own."""
    return arrow.to_mask(pc.match_substring_regex(texts, pattern, ignore_case=True))


def any_of(*patterns: str) -> str:
    return f"(?:{'|'.join(patterns)})"


def escaped(text: str) -> str:
    def byte(value: int) -> str:
        return chr(value) if chr(value).isalnum() and value < 128 else rf"\x{value:02x}"

    return "".join(map(byte, text.encode()))


def _options(by_line: bool = False) -> Any:
    options = re2.Options()
    options.encoding, options.max_mem = re2.Options.Encoding.LATIN1, _LARGEST
    options.never_nl = by_line
    return options
