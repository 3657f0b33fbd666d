"""Tries a parser file on its own samples, and on a log."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np
import regex

from mpdiag.errors import UsageError
from mpdiag.parsing import engine
from mpdiag.parsing.fields import Shape
from mpdiag.parsing.formats import Format
from mpdiag.parsing.notes import as_noted
from mpdiag.parsing.patterns import Pattern
from mpdiag.parsing.plans import Planner, shape_of
from mpdiag.parsing.positions import LINE_SHIFT, START, advance
from mpdiag.parsing.prefixes import message_start, read_prefix
from mpdiag.parsing.records import Fact
from mpdiag.parsing.shapes import Shapes
from mpdiag.source.log import Log

_NON_FINITE_WORD = regex.compile(r"(?i)(?<![a-z_])(?:nan|inf|infinity)(?![a-z_])")


@dataclass(frozen=True)
class SampleResult:
    pattern: Pattern
    gave: Mapping[str, Fact]  # counters and metrics by name, or an event's details and facts
    problem: str | None = None  # one sentence, with the file, the key and the cause


@dataclass
class Matches:
    """Where one pattern matches in a log. The redraws of a progress bar are one line."""

    pattern: Pattern
    lines: int = 0
    first_line: int | None = None
    first_text: str = ""  # with secrets masked


def check_samples(format: Format) -> list[SampleResult]:
    """What the sample of each `[[line]]` gives, in the file's order."""
    return [_result(format, pattern) for pattern in format.patterns]


def require_sound(format: Format) -> None:
    for result in check_samples(format):
        if result.problem:
            raise UsageError(result.problem)


def count_matches(format: Format, log: Log) -> list[Matches]:
    """The lines that each pattern matches by itself, in the file's order."""
    counts = [Matches(pattern) for pattern in format.patterns]
    last_counted = [0] * len(counts)
    first, free_text = START, Planner([format], {}).free_text
    for chunk in log.chunks():
        shapes = Shapes(chunk, free_text)
        line = shapes.positions(first) >> LINE_SHIFT
        distinct = [shape_of(shape) for shape in shapes.distinct.to_pylist()]
        for index, count in enumerate(counts):
            hits = np.array([bool(_on_shape(count.pattern, shape)) for shape in distinct])
            rows = np.flatnonzero(hits[shapes.shape_of_line])
            if count.pattern.is_note:  # these must match the line itself too
                texts = map(as_noted, shapes.texts(rows))
                rows = rows[[bool(_on_text(count.pattern, text)) for text in texts]]
            if len(found := np.unique(line[rows][line[rows] > last_counted[index]])):
                count.lines += len(found)
                count.first_line = count.first_line or int(found[0])
                last_counted[index] = int(found[-1])
        first = advance(first, chunk)
    quotes = log.quote({count.first_line for count in counts if count.first_line})
    return [replace(count, first_text=quotes.get(count.first_line or 0, "")) for count in counts]


def _result(format: Format, pattern: Pattern) -> SampleResult:
    try:
        if cause := _why_no_match(format, pattern):
            return SampleResult(pattern, {}, f"{pattern.where}.{cause}")
        gave = _read_sample(format, pattern)
    except UsageError as error:
        return SampleResult(pattern, {}, str(error))
    return SampleResult(pattern, gave, next(_surprises(pattern, gave), None))


def _why_no_match(format: Format, pattern: Pattern) -> str | None:
    sample = pattern.sample.rstrip()
    if "\n" in sample or "\r" in sample:
        return "sample: holds several lines; a pattern sees one line at a time"
    shapes = Shapes(sample.encode() + b"\n", Planner([format], {}).free_text)
    as_typed = _on_text(pattern, sample)
    as_spaced = _on_text(pattern, as_noted(sample))
    as_shape = _on_shape(pattern, shape_of(shapes.distinct[0].as_py()))
    if as_shape and _groups(as_shape) >= _groups(as_spaced) and (as_spaced or not pattern.is_note):
        return None
    if not as_spaced and pattern.compiled.search(as_noted(sample)):
        return "pattern: with a ^ it sees only what follows the time stamp and other prefixes"
    if as_typed and not as_spaced:
        return "pattern: a tab or a run of blanks reads as one space; write one space"
    if not as_spaced:
        return f"pattern: does not match its sample, {sample!r}"
    if not pattern.is_note and _NON_FINITE_WORD.search(pattern.source):
        return "pattern: NaN and Inf read as numbers here; write {name} or {} in the word's place"
    return (
        "pattern: matches its sample only because of how a number is spelled there;"
        " write {name} for a number to keep, and {} for any other"
    )


def _read_sample(format: Format, pattern: Pattern) -> dict[str, Fact]:
    # Patterns of values share a line, and the first to match has it. The others each see it all.
    rivals = (pattern,) if pattern.is_note else tuple(p for p in format.patterns if not p.is_note)
    kinds = {name: role.kind for name, role in format.metrics.items()}
    planner = Planner([replace(format, patterns=tuple(filter(_compiles, rivals)))], kinds)
    records = engine.match(pattern.sample.rstrip().encode() + b"\n", START, planner)
    gave: dict[str, Fact] = {}
    if pattern.is_note:
        for note in (note for note in reversed(records.notes) if note.parser == pattern.parser):
            gave = note.details | {k: v for k, v in gave.items() if k not in note.details}
        return gave
    for block in records.blocks:
        names = [*block.counters, *(column.name for column in block.form.columns)]
        for name, values in zip(names, [*block.counters.values(), *block.values], strict=True):
            gave.setdefault(name, float(values[0]))
    return gave


def _compiles(pattern: Pattern) -> bool:
    """A pattern that does not is reported under its own number, and not under its neighbours'."""
    try:
        return bool(pattern.compiled)
    except UsageError:
        return False


def _surprises(pattern: Pattern, gave: Mapping[str, Fact]) -> Iterator[str]:
    for name, expected in pattern.expect.items():
        where = f"{pattern.where}.expect.{name}"
        if name not in gave:
            yield f"{where}: the sample gives no {name}; it gives {', '.join(gave) or 'nothing'}"
        elif not _agree(gave[name], expected):
            yield f"{where}: the sample gives {_shown(gave[name])}, not {_shown(expected)}"


def _agree(one: Fact, other: Fact) -> bool:
    if isinstance(one, str) or isinstance(other, str):
        return one == other
    return math.isclose(one, other) or (math.isnan(one) and math.isnan(other))


def _shown(value: Fact) -> str:
    return f"{value:.12g}" if isinstance(value, float) else repr(value)


def _on_shape(pattern: Pattern, shape: Shape) -> list[regex.Match[str]]:
    if not pattern.may_match(shape.plain):
        return []
    text = shape.plain if pattern.is_note else shape.finite
    return [match for _, match in pattern.matches(text, read_prefix(shape).end)]


def _on_text(pattern: Pattern, text: str) -> list[regex.Match[str]]:
    return [match for _, match in pattern.matches(text, message_start(text))]


def _groups(matches: list[regex.Match[str]]) -> set[str]:
    return {name for match in matches for name, text in match.groupdict().items() if text}
