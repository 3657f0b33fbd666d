"""What launchers and loggers put before a message: ranks, time stamps, levels and file names."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from mpdiag.parsing.arrays import Floats
from mpdiag.parsing.fields import Field, Shape, Slot
from mpdiag.parsing.shapes import Rows

_ZONE = r"(?:Z|[-+]\d+:?\d*| UTC)?"
_CLOCK = rf"(?P<clock>\d+:\d+:\d+)(?P<milli>,\d+)?(?:\.\d+)?(?: ?(?P<half>[AP]M))?{_ZONE}"
_MONTH = r"(?:[A-Z][a-z]{2},? )?(?:\d+ )?(?:Jan|Feb|Ma[ry]|Apr|Ju[nl]|Aug|Sep|Oct|Nov|Dec)[ \d]+"
_LEVEL = r"(?:INFO|DEBUG|WARN(?:ING)?|ERROR|CRITICAL|FATAL)\b"
_HOST = r"(?:[\w.-]|(?<=\.)/)*"  # a hash in it shows as a path
_PIECES = (
    r"[>|\]):-] ",
    r"\[(?:rank|default|RANK|Rank)[ :=]?(?P<rank>\d+)(?:/\d+)?\]:?",
    r"\[\d+,(?P<rank>\d+)\]<std(?:out|err)>:",  # mpirun
    r"\(\S+ pid=\d+(?:, ip=[\d.]+)?\)",  # Ray
    r"\[pod/[^\]]+\]",  # kubectl
    rf"[a-z]{_HOST}[-_]\d+ \| ",  # docker compose
    rf"(?:[\d.]+\.\d+|(?:node|worker|host|gpu|localhost){_HOST}): ",  # pdsh
    # srun's task number, or else a step that has no name: only the whole log can tell.
    r"(?P<label>\d+): ",
    rf"\[?[IWEF]?(?P<packed>\d+) {_CLOCK} (?:(?P<process>\d+) )?\S+:\d+\]",  # glog and absl
    rf"[\[(]?(?:(?P<date>\d+[-/.]\d+(?:[-/.]\d+)?)[ T_,-]+|{_MONTH}|\d+[| ])?"
    rf"{_CLOCK}[\])]?[:-]?",
    # All up to a level's name, as long as nothing in it could be a measurement.
    rf"(?:[^=]{{0,120}}?[ \[:|-])??(?<!\w){_LEVEL}\]?(?::[\w.]+:)?",
    r"[\[(]?[\w./-]+\.(?:py|cc|cpp|cu|kt|java)[ :]+(?:line:)?\d+(?::\w+)?[\])]?:?",
)
_MEASUREMENT = re.compile(
    r"(?i)(?:loss|acc\w*|epoch|step|iter)\W{1,3}\d|%\||(?-i:\wError|Exception)"
)
_PREFIXES = tuple(re.compile(rf" *(?:{piece}) *") for piece in _PIECES)
_RANK = re.compile(r"\[(?i:rank)[ :=]?(?P<rank>\d+)\]")
_DATED = re.compile(rf"(?P<date>\d+[-/]\d+[-/]\d+)[ T_]{_CLOCK}")
_ZEROED = bytes.maketrans(b"123456789", b"0" * 9)


@dataclass(frozen=True)
class Stamp:
    """A date and a time of day, as seconds since 1970."""

    date: range  # its slots: none; one, packed as [yyyy]mmdd; month and day; or all three
    hour: int  # its slot; minutes and seconds follow
    half: str | None
    milli: bool  # and then milliseconds, after a comma

    def slots(self) -> range:
        return range(self.date.start, self.hour + 3 + self.milli)

    def read(self, rows: Rows) -> Floats:
        hour, minute, second = (rows.numbers(self.hour + i) for i in range(3))
        if self.milli:
            second += rows.numbers(self.hour + 3) / 1000
        if self.half:
            hour = hour % 12 + (12 if self.half == "PM" else 0)
        days = _days([rows.numbers(slot) for slot in self.date]) if self.date else 0.0
        return days * 86400 + hour * 3600 + minute * 60 + second


def _days(date: list[Floats]) -> Floats:
    """The date seldom changes from one line to the next, so each is worked out once."""
    changes = np.flatnonzero(np.logical_or.reduce([part[1:] != part[:-1] for part in date])) + 1
    starts = [0, *changes.tolist()]
    days = [_day(*parts) for parts in zip(*(part[starts].tolist() for part in date), strict=True)]
    return np.repeat(days, np.subtract([*starts[1:], len(date[0])], starts))


@lru_cache(4096)
def _day(*date: float) -> float:
    parts = [int(min(max(part, 0), 99991231)) for part in date]
    if len(parts) == 1:
        year, month, day = parts[0] // 10000, parts[0] // 100 % 100, parts[0] % 100
    elif len(parts) == 2:
        year, month, day = 0, *parts
    else:
        year, month, day = (parts[2], *parts[:2]) if parts[2] > 31 else parts
        month, day = (day, month) if month > 12 else (month, day)
    year = 1970 if year == 0 else year + 2000 if year < 100 else year
    months = np.datetime64((year - 1970) * 12 + month - 1, "M")
    return float(months.astype("datetime64[D]").astype(np.int64) + day - 1)


class Prefix(NamedTuple):
    end: int  # where the message begins
    counters: dict[str, Field]


def _pieces(line: str) -> list[re.Match[str]]:
    """The prefixes that a line starts with. They stack, in any order."""
    found: list[re.Match[str]] = []
    while len(found) < 12:
        end = found[-1].end() if found else 0
        matches = (prefix.match(line, end) for prefix in _PREFIXES)
        piece = next((m for m in matches if m and not _MEASUREMENT.search(m[0])), None)
        if not piece:
            break
        found.append(piece)
    return found


def message_start(line: str) -> int:
    return _message_start(line.encode().translate(_ZEROED))  # no prefix tells digits apart


@lru_cache(4096)
def _message_start(layout: bytes) -> int:
    line = layout.decode()
    return _end(line, _pieces(line))


def _end(line: str, pieces: list[re.Match[str]]) -> int:
    return pieces[-1].end() if pieces else len(line) - len(line.lstrip(" "))


def read_prefix(shape: Shape) -> Prefix:
    pieces = _pieces(shape.plain)
    end = _end(shape.plain, pieces)
    # A stamp or a rank may also follow a tag that is nobody's standard.
    strays = [pattern.search(shape.plain, 0, end + 40) for pattern in (_DATED, _RANK)]
    counters: dict[str, Field] = {}
    for piece in [*pieces, *filter(None, strays)]:
        groups = piece.groupdict()
        for name in ("rank", "label", "process"):
            if groups.get(name):
                counters.setdefault(name, Slot(shape.slots_before(piece.start(name))))
        if groups.get("clock"):
            hour = shape.slots_before(piece.start("clock"))
            dated = next((name for name in ("date", "packed") if groups.get(name)), "clock")
            first = shape.slots_before(piece.start(dated))
            counters.setdefault(
                "time", Stamp(range(first, hour), hour, groups["half"], bool(groups["milli"]))
            )
    return Prefix(end, counters)
