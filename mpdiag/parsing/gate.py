"""Tells cheaply which line shapes cannot hold anything, since most of a log may be chatter."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import cache, cached_property
from operator import itemgetter
from typing import NamedTuple

import pyarrow as pa

from mpdiag.parsing.automaton import any_of, automaton, escaped, search
from mpdiag.parsing.names import (
    FOREIGN_WORDS,
    HEADING_WORDS,
    INDEX_WORDS,
    SPLIT_WORDS,
    TELLING_WORDS,
)
from mpdiag.parsing.needs import UNKNOWN, Needs

Needed = tuple[str | Needs, bool]  # and whether any case will do

_MANY = 500  # shapes
# These run on the bytes of a shape, in RE2, where 0xff is a number.
_NOT_FINITE = r"(?:nan|inf(?:inity)?)(?:xxx)?(?:[^a-z_]|$)"
_COMMON = ("it", "e", "pass", "round")  # in any sentence; they count only right before a number
# Short words need both edges, or every hash would hold one.
_GAP = r"(?:^|[^a-z0-9\xff])"
_LINK = r"[^a-z0-9\xff]*[^a-z0-9_\xff]"
_WORD_END = r"(?:[^a-z0-9\xff]|[0-9]+[^a-z0-9\xff]|(?-i:[A-Z]))"
_SPLIT = any_of(*(word for word in SPLIT_WORDS if len(word) > 2))
_FILLER = any_of(*HEADING_WORDS, _SPLIT)
HEADING = rf"(?:^|[^a-z ]|info|debug) *(?:{_FILLER}[^a-z]+)*{_SPLIT}(?:[^a-z]+{_FILLER})*[^a-z]*$"


class _Phrase(NamedTuple):
    pattern: str
    length: int  # of the shortest text that it matches


@cache
def _piece(character: str) -> str:
    """A space is any gap, and a digit any number. RE2 knows the case only of ASCII here."""
    if character in " 0123456789":
        return r"\s+" if character == " " else r"[0-9\xff]+"
    return (
        escaped(character)
        if character.isascii()
        else any_of(*map(escaped, (character, character.upper())))
    )


def _phrase(text: str) -> _Phrase:
    return _Phrase("".join(map(_piece, text)), len(text))


def _either(phrases: list[_Phrase]) -> _Phrase:
    patterns, lengths = zip(*phrases, strict=True)
    return _Phrase(f"(?:{'|'.join(dict.fromkeys(patterns))})", min(lengths))


def _longest(phrases: list[_Phrase]) -> _Phrase:
    return max(phrases, key=lambda phrase: phrase.length)


def _phrases(needs: str | Needs) -> list[_Phrase]:
    """Stretches that every match holds. It begins with the first, and ends with the last."""
    if isinstance(needs, str):
        return [_phrase(needs)] * (2 if needs == UNKNOWN else 1)
    branches = []
    for parts in needs:
        branches.append(found := [_phrase("")])
        for first, *rest in map(_phrases, parts):
            last = found.pop()
            found += _Phrase(last.pattern + first.pattern, last.length + first.length), *rest
    picks = (itemgetter(0), _longest, itemgetter(-1))
    is_one = all(len(found) == 1 for found in branches)
    return [_either(list(map(pick, branches))) for pick in picks[: 1 if is_one else 3]]


def _general(names: Iterable[str]) -> str:
    """What every line that the general reader can use has in it."""
    words = [word for word in (*TELLING_WORDS, *SPLIT_WORDS) if word not in _COMMON]
    long = "|".join(
        map(escaped, [*(w for w in words if len(w) > 3), *names, *FOREIGN_WORDS, "/s", " l_"])
    )
    short = "|".join(escaped(word) for word in words if len(word) <= 3)
    name = rf"(?:{long}|(?:{_GAP}(?:{short})|(?-i:Acc|L[Rr]|AP|Io[Uu])){_WORD_END})"
    common, index = "|".join(_COMMON), "|".join(f"[ _-]?{word}" for word in sorted(INDEX_WORDS))
    return "|".join(
        (
            rf"{name}(?:[^\xff]*[^_\xff])?[\xff0-9](?:[^.0-9]|\.[^a-z])",
            rf"{name}(?:[^\xff]*[^a-z_\xff])?{_NOT_FINITE}",
            rf"(?:{_GAP}(?:{common})|(?-i:[a-z](?:{common.title()})))(?:{index})?{_LINK}[\xff0-9]",
            rf"{_GAP}(?:ep|e|it)(?:[0-9]+|\xff)[^a-z0-9\xff]",
            r"(?:epoch|step|iter|batch|round|pass)[ _#-]?[0-9\xff]+(?:[^.0-9]|\.[^a-z])",
            rf"\xff ?(?:{long}|[a-z]+/s|fps|acc\b)",  # a value, then its name
            r"loss|epoch|map[0-9@]|(?:^|[^a-z])iter|(?-i:Iter)"  # a table's header
            r"|step(?:\s\s|\t|\s*[|,])",
            r"(?:\xff|nan)[^a-z]*[\s|,](?:-|\xff|nan)[^a-z]*$",  # its rows
            r"\xff[|,\s]+\xff[|,\s]+\xff",
            r"\xff[a-z]* \[\xff:|\xff\s*/\s*(?:\xff|\?)",  # a bar
            HEADING,
        )
    )


class Sieve:
    """Finds, among many texts, the few that may meet some needs, or match a pattern."""

    def __init__(self, needs: list[Needed], *patterns: str) -> None:
        self._needs, self._patterns = needs, patterns

    def __call__(self, texts: pa.Array) -> Iterator[int]:
        return search(texts, self._pattern) if len(texts) else iter(())

    @cached_property
    def _pattern(self) -> str:
        phrases = (
            f"(?{'i' if any_case else '-i'}:{_longest(_phrases(needs)).pattern})"
            for needs, any_case in self._needs
        )
        return any_of(*self._patterns, *phrases)


class Gate:
    def __init__(self, needs: list[Needed], names: Iterable[str]) -> None:
        """`needs` are those of the formats, and `names` are the user's."""
        self._wording = f"(?i){_general(names)}"
        self._general = automaton(self._wording)
        self._anything = Sieve(needs, self._wording)

    def passed(self, shapes: pa.Array) -> Iterator[tuple[int, bool]]:
        """The index of each shape that may be of use, and whether to the general reader."""
        # For a few, it is quicker to let the formats look.
        for index in range(len(shapes)) if len(shapes) < _MANY else self._anything(shapes):
            yield index, bool(self._general.search(shapes[index].as_py()))
