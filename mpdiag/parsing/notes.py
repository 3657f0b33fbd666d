"""Reads events and facts. They hold text, so each line that has one is read by itself."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator
from functools import lru_cache, partial
from itertools import repeat
from typing import Any, NamedTuple

from mpdiag.parsing.arrays import Floats, Ints
from mpdiag.parsing.patterns import Pattern
from mpdiag.parsing.plans import Plan
from mpdiag.parsing.prefixes import message_start
from mpdiag.parsing.records import LARGEST_COUNT, ROUTINE, Fact, Note
from mpdiag.parsing.shapes import Rows, Shapes

_LONGEST_NOTE = 1000  # characters
_Told = tuple[int, str | None, dict[str, Fact], str, str]  # order, event, details, text, format
_NO_DETAILS: dict[str, Fact] = {}  # notes share their details, and nothing changes them
_note = partial(tuple.__new__, Note)  # a third of the time of `Note(...)`


class _Match(NamedTuple):
    pattern: Pattern
    order: int
    text: slice
    groups: list[tuple[str, slice]]


class _Wording(NamedTuple):
    """What the lines of one layout share. A traceback may come at every step."""

    matches: list[_Match]
    start: int  # nothing before it is kept, so a time stamp makes no difference
    known: dict[str, list[_Told]]  # by the rest of the line


def as_noted(line: str) -> str:
    """A line as the patterns of notes see it: each gap one space, and none at the end."""
    return " ".join(f"x{line}".split())[1:]


def read_notes(plan: Plan, shapes: Shapes, lines: Ints, rows: Rows, at: Ints) -> Iterator[Note]:
    counters = {name: field.read(rows) for name, field in plan.note_counters}
    ranks = _known(counters.get("rank", counters.get("label")), int)
    times = _known(counters.get("time"), float)
    is_each_its_own = any(noted.pattern.tells_digits_apart for noted in plan.notes)
    texts = shapes.texts(lines)
    layouts = texts if is_each_its_own else shapes.layout_of_line[lines].tolist()
    wordings: dict[object, _Wording] = {}
    for line, layout, position, rank, time in zip(
        texts, layouts, at.tolist(), ranks, times, strict=False
    ):
        if (wording := wordings.get(layout)) is None:
            wording = wordings[layout] = _wording(plan, as_noted(line))
        matches, start, known = wording
        if (told := known.get(rest := line[start:])) is None:
            told = known[rest] = _told(matches, as_noted(line))
        for order, event, details, text, parser in told:
            yield _note((position + order, event, details, text, rank, time, parser))


def _wording(plan: Plan, line: str) -> _Wording:
    matches = list(_matches(plan, line))
    spans = [span for match in matches for span in (match.text, *(s for _, s in match.groups))]
    return _Wording(matches, min((s.start for s in spans if line[s]), default=sys.maxsize), {})


def _known(column: Floats | None, kind: type[Any]) -> Iterable[Any]:
    if column is None:
        return repeat(None)
    return [kind(value) if abs(value) < LARGEST_COUNT else None for value in column.tolist()]


def _matches(plan: Plan, line: str) -> Iterator[_Match]:
    for pattern, orders, skip in plan.notes:
        start = message_start(line) if pattern.is_anchored else 0
        for order, (at, found) in zip(orders, pattern.matches(line, start, skip), strict=False):
            spans = ((name, found.span(name)) for name, text in found.groupdict().items() if text)
            groups = [(name, slice(at + begin, at + end)) for name, (begin, end) in spans]
            begin = at + found.start()
            length = 0 if pattern.event in ROUTINE else _LONGEST_NOTE
            yield _Match(pattern, order, slice(begin, begin + length), groups)


def _told(matches: list[_Match], line: str) -> list[_Told]:
    told: list[_Told] = []
    for pattern, order, text, groups in matches:
        details = _details(groups, line) if groups else _NO_DETAILS
        if pattern.event:
            told.append((order, pattern.event, details, line[text], pattern.parser))
        if pattern.fact is not None:
            told.append((order, None, {**pattern.fact, **details}, "", pattern.parser))
    return told


def _details(groups: list[tuple[str, slice]], line: str) -> dict[str, Fact]:
    return {name: fact for name, span in groups if (fact := _typed(name, line[span])) is not None}


@lru_cache(4096)
def _typed(name: str, text: str) -> Fact | None:
    if name.endswith(("version", "path")):  # 2.10 is not 2.1
        return text
    plain = text.replace(",", "")
    try:
        number = float(plain)
    except ValueError:
        return text
    if not abs(number) < LARGEST_COUNT:
        return None
    return number if "." in plain or "e" in plain.lower() else int(number)
