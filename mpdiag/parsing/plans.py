"""Understands a line shape, once: which records, events and formats a line of that shape shows."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import repeat
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import regex

from mpdiag import arrow
from mpdiag.parsing.arrays import Ints, Mask
from mpdiag.parsing.automaton import finder
from mpdiag.parsing.bars import undrawn
from mpdiag.parsing.fields import Constant, Draft, Field, N, Reading, Shape
from mpdiag.parsing.formats import Format
from mpdiag.parsing.free_text import FreeText
from mpdiag.parsing.gate import Gate, Needed, Sieve
from mpdiag.parsing.general import read_message
from mpdiag.parsing.layouts import SLOT
from mpdiag.parsing.names import KINDS, meaning_of
from mpdiag.parsing.patterns import Pattern
from mpdiag.parsing.prefixes import read_prefix
from mpdiag.parsing.records import COUNTERS, Column, Form, require_few
from mpdiag.parsing.samples import Samples
from mpdiag.parsing.tables import read_header, read_row

_WIDE_GAP = re.compile(r"\s{2,}|[^\S ]")
# `mpdiag run --format json` may write into the job's own log, quoting its lines.
_OWN_JSON = re.compile(r'\{"schema": 0, "logs": |, "lasting": \w+, "rule": ')
# `1_024_000`, as Python's `{:_}` prints it.
_UNDERSCORED = re.compile(r"(?<![\w\x01./-])\x01(?:_\x01)+(?![\w\x01.-])")
LONGEST_SHAPE = 250_000  # characters
_REMEMBERED = 50_000  # shapes


class Noted(NamedTuple):
    """A pattern to run on the line itself."""

    pattern: Pattern
    orders: tuple[int, ...]  # of its matches, among the line's records
    skip: int  # so many characters hold no match


class Plan(NamedTuple):
    readings: tuple[Reading, ...] = ()
    notes: tuple[Noted, ...] = ()
    note_counters: tuple[tuple[str, Field], ...] = ()
    headers: tuple[str, ...] = ()
    markers: tuple[str, ...] = ()
    too_long: bool = False

    def slots(self) -> list[int]:
        fields = [field for _, field in self.note_counters]
        fields += (
            field for reading in self.readings for field in reading.counters + reading.values
        )
        return sorted({slot for field in fields for slot in field.slots()})


NOTHING = Plan()
_UNKNOWN = Plan()  # until the gate has passed a shape; it too reads nothing


def shape_of(marked: bytes) -> Shape:
    text = marked.replace(N.encode(), b" ").replace(bytes([SLOT]), N.encode()).decode()
    if f"{N}_{N}" in text:
        text = _UNDERSCORED.sub(lambda number: number[0].replace("_", ","), text)
    return Shape(_WIDE_GAP.sub("\t", undrawn(text.rstrip())))


class Planner:
    def __init__(self, formats: Sequence[Format], kinds: Mapping[str, str]) -> None:
        """`kinds` holds the names that the user has given a meaning, in lower case."""
        self._kinds = kinds
        self._patterns = [pattern for format in formats for pattern in format.patterns]
        self._event_words = Sieve([(p.needs, p.any_case) for p in self._patterns if p.event])
        markers = [(marker, format.name) for format in formats for marker in format.markers]
        self._hints: list[tuple[str, Pattern | str]] = [
            *((text, pattern) for pattern in self._patterns for text in pattern.literals),
            *markers,
        ]
        self._find = finder(text.lower() for text, _ in self._hints)
        self._plans: dict[bytes | tuple[str, bool] | Plan, Plan] = {}
        needs: list[Needed] = [(pattern.needs, pattern.any_case) for pattern in self._patterns]
        needs += ((marker, False) for marker, _ in markers)
        self._gate = Gate(needs, kinds)
        self.free_text = FreeText(self._patterns, self._has_event, Samples(needs, kinds))

    def plans(self, shapes: pa.Array) -> tuple[list[Plan], Ints]:
        """The different plans that these shapes have, and which of them each has."""
        texts = shapes.to_pylist()
        plans = list(map(self._plans.get, texts, repeat(_UNKNOWN)))
        identity = np.fromiter(map(id, plans), np.int64, len(plans))
        if len(new := np.flatnonzero(identity == id(_UNKNOWN))):
            if len(self._plans) > _REMEMBERED:
                self._plans = {}
            forms: set[Form] = set()
            for place, is_general in self._gate.passed(shapes.take(arrow.from_numpy(new))):
                index = new[place]
                plans[index] = self._plans[texts[index]] = self._plan(texts[index], is_general)
                identity[index] = id(plans[index])
                forms.update(reading.form for reading in plans[index].readings)
                require_few(forms)
        _, which = arrow.grouped(arrow.from_numpy(identity))
        return [plans[index] for index in arrow.firsts(which).tolist()], which

    def _plan(self, marked: bytes, is_general: bool) -> Plan:
        if len(marked) > LONGEST_SHAPE:
            return Plan(too_long=True)
        shape = shape_of(marked)  # many differ only in their padding, or in the length of a bar
        plan = self._plans.get((shape.text, is_general))
        if plan is None:
            try:
                plan = self._understand(shape, is_general)
            except TimeoutError:
                plan = Plan(too_long=True)
            # Equal plans become one, so that `plans` can tell them apart by identity.
            plan = self._plans[shape.text, is_general] = self._plans.setdefault(plan, plan)
        return plan

    def _has_event(self, stretches: pa.Array) -> Mask:
        found = np.zeros(len(stretches), bool)
        for index in self._event_words(stretches):
            patterns, _ = self._hinted(stretches[index].as_py().decode(errors="ignore"))
            found[index] = any(pattern.event for pattern in patterns)
        return found

    def _hinted(self, plain: str) -> tuple[list[Pattern], tuple[str, ...]]:
        """The patterns that may match a text, and the formats whose markers it holds."""
        hints = [self._hints[index] for index in sorted(self._find(plain.lower().encode()) or ())]
        patterns = dict.fromkeys(owner for _, owner in hints if isinstance(owner, Pattern))
        names = {owner for text, owner in hints if isinstance(owner, str) and text in plain}
        return [pattern for pattern in patterns if pattern.may_match(plain)], tuple(names)

    def _understand(self, shape: Shape, is_general: bool) -> Plan:
        plain = shape.plain
        if _OWN_JSON.search(plain):
            return NOTHING
        patterns, markers = self._hinted(plain)
        if not (patterns or is_general):
            return Plan(markers=markers)
        prefix = read_prefix(shape)
        notes = tuple(_notes(shape, [p for p in patterns if p.is_note], prefix.end))
        drafts, unread = _read_patterns(shape, [p for p in patterns if not p.is_note], prefix.end)
        headers: list[str] = []
        is_unread = is_general and unread == shape.text
        if is_unread and (row := read_row(shape, prefix.end)):
            drafts = [row]
        elif is_unread and (headers := read_header(shape, prefix.end, self._kinds)):
            drafts = []
        elif is_general and len(drafts) <= 1:
            drafts = read_message(shape, unread, prefix.end, self._kinds, *drafts)
        if any(note.pattern.event in ("nan", "error") for note in notes):
            drafts = [draft for draft in drafts if draft.counters]  # "diverged with loss = NaN"
        for draft in drafts:
            draft.counters = prefix.counters | draft.counters
            if (label := draft.counters.get("label")) and label == draft.counters.get("step"):
                del draft.counters["label"]  # a pattern has taken that very number as the step
        return Plan(
            tuple(draft.reading() for draft in drafts),
            notes,
            tuple(prefix.counters.items()) if any(note.pattern.event for note in notes) else (),
            tuple(headers),
            markers,
        )


def _notes(shape: Shape, patterns: list[Pattern], start: int) -> Iterator[Noted]:
    for pattern in patterns:
        if matches := pattern.matches(shape.plain, start):
            orders = tuple(shape.slots_before(at + match.start()) for at, match in matches)
            # Nothing takes more room in a shape than in its line.
            yield Noted(pattern, orders, matches[0][1].start() if pattern.may_skip else 0)


def _read_patterns(shape: Shape, patterns: list[Pattern], start: int) -> tuple[list[Draft], str]:
    """The records that patterns find, and the text that is left. The first to match has it."""
    drafts, text, finite = [], shape.text, shape.finite
    for pattern in patterns:
        for at, match in pattern.matches(finite, start):
            draft = _draft(shape, pattern, match, at)
            if draft.counters or draft.columns or draft.split:
                drafts.append(draft)
            begin, end = at + match.start(), at + match.end()
            text, finite = (s[:begin] + "\t" * (end - begin) + s[end:] for s in (text, finite))
    return drafts, text


def _draft(shape: Shape, pattern: Pattern, match: regex.Match[str], at: int) -> Draft:
    spans = {
        group: (at + match.start(group), at + match.end(group))
        for group, text in match.groupdict().items()
        if text
    }
    name, split = (
        shape.text[slice(*spans.pop(group))].replace(N, "#") if group in spans else ""
        for group in ("name", "split")
    )
    draft = Draft(shape.slots_before(at + match.start()))
    draft.split = pattern.split or meaning_of(split).split
    # A `name` group names the first value after it.
    for group, span in sorted(spans.items(), key=lambda item: item[1]):
        if not (field := shape.field(span)):
            continue
        if group in COUNTERS:
            draft.counters[group] = field
            continue
        is_named = name and span[0] >= at + match.end("name")
        label, name = (name, "") if is_named else (group, name)
        percent = shape.text[span[1] :].lstrip(" ").startswith("%")
        kind = group if group in KINDS else None
        draft.columns[Column(label, meaning_of(label).split or draft.split, kind, percent)] = field
    if pattern.event == "overflow":
        draft.columns[Column("overflow", "train", "overflow")] = Constant("1")
    return draft
