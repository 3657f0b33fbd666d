"""Scales a real log up, into one long training or into many.

python benchmarks/real.py lengthened train.log 200000000 > long.log
"""

from __future__ import annotations

import io
import itertools
import re
import sys
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from xopen import xopen

import mpdiag

_LINE = re.compile(rb"[^\r\n]*[\r\n]")
_NUMBER = re.compile(rb"\d[\d.]*(?:e[-+]?\d+)?|\bnan\b| ", re.IGNORECASE)
_EPOCH = re.compile(rb"epoch\W*\d", re.IGNORECASE)
# A whole number that is no part of a date, a time, a fraction or a name; and the word before it.
# An epoch or a step may have a fraction.
_COUNT = re.compile(
    rb"""(?:((?i:epoch|step))(?:\(\w+\))?|([A-Za-z]+))?["':=#\[( \t]*(?<![\w.+-])(?<!\d:)"""
    rb"""(\d{1,9})(?(1)(?![\w%-])|(?![\w.%-]|:\d))"""
)


class _Count(NamedTuple):
    start: int
    end: int
    value: int
    name: bytes  # the word before it, or else its column


def repeated(text: bytes, size: int) -> Iterator[bytes]:
    """The whole log again and again. Each copy is mostly another run."""
    return itertools.repeat(text, -(-size // len(text)))


def lengthened(text: bytes, size: int) -> Iterator[bytes]:
    """The start and the end once, and between them the training again and again, counting on.

    It gives nothing for a log that holds no such training.
    """
    start, end = _training(text)
    counts = sorted(_rising(text, start, end))
    if not counts:
        return
    laps = dict(sorted((count.name, count.value + 1) for count in counts))
    cuts = [start, *(at for count in counts for at in count[:2]), end]
    between = (text[a:b].replace(b"%", b"%%") for a, b in zip(cuts[::2], cuts[1::2], strict=True))
    template = re.sub(rb"(?<!%)%d/\d+", b"%d/900000000", b"%d".join(between))  # and its total
    values, lap = np.array([(count.value, laps[count.name]) for count in counts]).T

    yield text[:start]
    written = len(text) - (end - start)
    while written < size:
        yield (again := template % tuple(values.tolist()))
        values, written = values + lap, written + len(again)
    yield text[end:]


def _training(text: bytes) -> tuple[int, int]:
    """Where the most values that follow one another with no resume begin and end."""
    attempts = [np.empty(0, np.int64)]
    for run in (diagnosis.run for diagnosis in mpdiag.analyze(io.BytesIO(text)).runs):
        lines = np.sort(run.spine.line) if run.spine else attempts[0]
        attempts += np.split(lines, lines.searchsorted([e.line for e in run.happened("resume")]))
    if not len(lines := max(attempts, key=len)):
        return 0, 0
    starts = [0, 0, *(feed.end() for feed in re.finditer(b"\n", text))]
    above = range(lines[0], max(lines[0] - 4, 0), -1)
    first = next((n for n in above if _EPOCH.search(text, starts[n], starts[n + 1])), lines[0])
    return starts[first], starts[lines[-1] + 1]


def _rising(text: bytes, start: int, end: int) -> Iterator[_Count]:
    """The counts of each name that only rises in the lines of some shape. Epochs always count."""
    columns: dict[tuple[bytes, int], list[_Count]] = {}
    for line in _LINE.finditer(text, start, end):
        shape = _NUMBER.sub(b"", line[0])
        for index, found in enumerate(_COUNT.finditer(text, *line.span())):
            # In a CSV row, which has no spaces, empty cells leave only the commas to go by.
            commas = text.count(b",", line.start(), found.start(3))
            column = 100 * commas + (index if b" " in line[0] else 0)
            name = (found[1] or found[2] or b"%d" % column).lower()
            columns.setdefault((shape, column), []).append(
                _Count(*found.span(3), int(found[3]), name)
            )
    rising, falling, ordered = set(), set(), []
    for counts in columns.values():
        values = [count.value for count in counts]
        if values != sorted(values):
            falling.add(counts[0].name)
            continue
        ordered.append(counts)
        if values[0] < values[-1]:
            rising.add(counts[0].name)
    names = (rising - falling) | {b"epoch"}
    return (count for counts in ordered if counts[0].name in names for count in counts)


if __name__ == "__main__":
    way, path, size = sys.argv[1:]
    with xopen(path, "rb") as file:
        log = file.read().rstrip(b"\n") + b"\n"
    scaled = {"lengthened": lengthened, "repeated": repeated}[way]
    sys.stdout.buffer.writelines(scaled(log, int(size)))
