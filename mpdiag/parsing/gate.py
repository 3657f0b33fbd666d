"""Tells cheaply which line shapes cannot hold anything, since most of a log may be chatter."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any

from mpdiag.parsing.automaton import automaton
from mpdiag.parsing.names import HEADING_WORDS, SPLIT_WORDS, TELLING_WORDS

_MANY = 500  # shapes
# These run on the bytes of a shape, in RE2. Bytes past ASCII are words of
# other scripts, the strokes of a bar, or (0xff) a number.
_NUMBER = r"(?:[\xff0-9]|nan|inf)"
_FOREIGN = r"[\xe4-\xe9]"
# Short words need both edges, or every hash would hold one.
_GAP = r"(?:^|[^a-z0-9\xff])"
_WORD_END = r"(?:[^a-z0-9\xff]|[0-9]+[^a-z0-9\xff]|(?-i:[A-Z]))"


def _escaped(text: str) -> str:
    def byte(value: int) -> str:
        return chr(value) if chr(value).isalnum() and value < 128 else rf"\x{value:02x}"

    return "".join(map(byte, text.encode()))


def _literal(text: str, any_case: bool) -> str:
    """A marker or a pattern's literal, in which a space is any gap and a 0 any number."""
    pieces = (r"\s+" if c == " " else r"[0\xff]" if c == "0" else _escaped(c) for c in text)
    return f"(?{'i' if any_case else '-i'}:{''.join(pieces)})"


def _general(names: Iterable[str]) -> str:
    """What every line that the general reader can use has in it."""
    words = [*TELLING_WORDS, *SPLIT_WORDS]
    long = "|".join(map(_escaped, [*(w for w in words if len(w) > 3), *names, "/s", " l_"]))
    short = "|".join(_escaped(word) for word in words if len(word) <= 3)
    name = rf"(?:{long}|{_FOREIGN}|(?:{_GAP}(?:{short})|(?-i:Acc|L[Rr]|AP|Io[Uu])){_WORD_END})"
    split = "|".join(word for word in SPLIT_WORDS if len(word) > 2)
    filler = "|".join([*HEADING_WORDS, split])
    return "|".join(
        (
            rf"{name}(?:[^\xff]*[^_\xff])?{_NUMBER}(?:[^.0-9]|\.[^a-z])",
            rf"{_GAP}(?:ep|e|it)(?:[0-9]+|\xff)[^a-z0-9\xff]",
            r"(?:epoch|step|iter|batch)[ _#-]?[0-9\xff]+(?:[^.0-9]|\.[^a-z])",
            rf"\xff ?(?:{long}|{_FOREIGN}|[a-z]+/s|fps|acc\b)",  # a value, then its name
            r"loss|epoch|map[0-9@]|iter|step(?:\s\s|\t|\s*[|,])",  # a table's header
            r"(?:\xff|nan)[^a-z]*[\s|,](?:-|\xff|nan)[^a-z]*$",  # its rows
            r"\xff[|,\s]+\xff[|,\s]+\xff",
            r"\xff[a-z]* \[|\xff\s*/\s*\xff",  # a bar
            rf"(?:^|[^a-z ]|info|debug) *(?:(?:{filler})[^a-z]+)*"  # a heading
            rf"(?:{split})(?:[^a-z]+(?:{filler}))*[^a-z]*$",
        )
    )


class Sieve:
    """Finds, among many texts, the few that hold a literal or match a pattern."""

    def __init__(self, literals: Iterable[tuple[str, bool]], *patterns: str) -> None:
        self._literals, self._patterns = set(literals), patterns

    def __call__(self, texts: list[bytes]) -> Iterator[int]:
        text = b"\xfe".join([*texts, b""]).replace(b"\n", b"\r").replace(b"\xfe", b"\n")
        index = start = 0
        while start < len(text) and (found := self._automaton.search(text, start)):
            index += text.count(b"\n", start, found.start())
            yield index
            index, start = index + 1, text.index(b"\n", found.start()) + 1

    @cached_property
    def _automaton(self) -> Any:
        literals = (_literal(*literal) for literal in sorted(self._literals))
        return automaton("|".join((*self._patterns, *literals)), by_line=True)


class Gate:
    def __init__(self, literals: Iterable[tuple[str, bool]], names: Iterable[str]) -> None:
        """`literals` are the formats', with whether any case will do; `names` are the user's."""
        self._wording = f"(?i){_general(names)}"
        self._general = automaton(self._wording)
        self._anything = Sieve(literals, self._wording)

    def passed(self, shapes: list[bytes]) -> Iterator[tuple[int, bool]]:
        """The index of each shape that may be of use, and whether to the general reader."""
        # For a few, it is quicker to let the formats look.
        for index in range(len(shapes)) if len(shapes) < _MANY else self._anything(shapes):
            yield index, bool(self._general.search(shapes[index]))
