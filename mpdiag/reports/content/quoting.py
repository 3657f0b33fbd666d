"""The telling part of a quoted line, which may be a whole epoch of a progress bar."""

from __future__ import annotations

import re
from collections.abc import Mapping

from mpdiag.reports.content.words import clean, shorten
from mpdiag.rules.finding import Finding
from mpdiag.runs.model import Run

_REDRAW = re.compile(r"[\r\x08]+")
_BAR = re.compile(r"(?<=%\|)[^|]{11,}(?=\|)|[━█]{11,}")
_BARE_BAR = re.compile(r"\d/\d+ \[[^\]=]{0,60}\]\s*$")
# What a line can best do without: its time stamp, and a native stack that a paste ran on into.
_STAMP = re.compile(r"^\[?(?:[IWEF]\d{4}|[\d/-]{5,10})?[ T]?\d\d:\d\d:\d\d(?:[.,]\d+)?\]? +(?=\S)")
_STACK = re.compile(r"(?<=[^* ]) (?:\*\*\* )?Check failure stack trace.*")
_ROOM_FOR_VALUE = 24


def evidence(
    finding: Finding, run: Run, quotes: Mapping[int, str], width: int
) -> list[tuple[int, str]]:
    """A finding's quoted lines in order, each in at most `width` characters."""
    lines = sorted({line for line in finding.evidence or [finding.line] if line in quotes})
    return [(n, excerpt(quotes[n], width, _clues(finding, run, n))) for n in lines]


def excerpt(line: str, width: int, clues: tuple[str, ...] = ()) -> str:
    """The last redraw that holds a clue or else says something, cut so that the clue shows."""
    redraws = [redraw for redraw in reversed(_REDRAW.split(line)) if redraw.strip()]
    for clue in clues:
        if found := next((redraw for redraw in redraws if clue in redraw), None):
            return _window(_tidy(found), _tidy(clue), width)
    shown = [text for text in map(_tidy, redraws[:200]) if text] or [""]
    return _window(
        next((text for text in shown if not _BARE_BAR.search(text)), shown[0]), "", width
    )


def _clues(finding: Finding, run: Run, line: int) -> tuple[str, ...]:
    """What to look for on the line, best first.

    An event's text only finds the place. What is shown comes from the quote, whose secrets are
    masked; where a mask breaks the match, the event's first words still find it.
    """
    events = [e for e in run.events if e.line == line and e.text]
    events.sort(key=lambda event: event.kind != finding.rule)
    texts = [_REDRAW.split(event.text)[0].strip() for event in events[:3]]
    names = [series.name for series in run.series if series.label == finding.metric]
    return tuple(filter(None, [text[:size] for text in texts for size in (200, 40, 12)] + names))


def _tidy(text: str) -> str:
    text = _BAR.sub(lambda bar: bar[0][:: -(-len(bar[0]) // 10)], clean(text.replace("\0", "")))
    return re.sub(r"(?<=\S) {3,}", "  ", text).rstrip()


def _window(text: str, clue: str, width: int) -> str:
    if len(text) <= width:
        return text
    text, clue = _STAMP.sub("…", _STACK.sub("", text.lstrip())), _STACK.sub("", clue)
    start = max(text.find(clue), 0)
    if start <= 1:
        return _keep_ends(text, width)
    if start + len(clue) + _ROOM_FOR_VALUE <= width or len(text) <= width:
        return shorten(text, width)
    if len(text) - start < width:  # there is room for the words that lead up to the clue
        start = text.find(" ", len(text) - width, start) + 1 or start
    is_message = len(clue) > _ROOM_FOR_VALUE and text.endswith(clue)
    return (_keep_ends if is_message else shorten)("…" + text[start:].lstrip(), width)


def _keep_ends(text: str, width: int) -> str:
    """A message often ends in its number or its file. A far longer line ends in something else."""
    if not width < len(text) <= 2 * width:
        return shorten(text, width)
    tail = width // 2
    return shorten(text, width - tail) + text[len(text) - tail :]
