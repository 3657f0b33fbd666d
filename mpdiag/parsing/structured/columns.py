"""What the readers of tables share: which columns count, and how columns become blocks."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from mpdiag.errors import UnreadableLogError
from mpdiag.parsing.arrays import Floats, Ints
from mpdiag.parsing.names import counter_of, kind_of
from mpdiag.parsing.records import LARGEST_COUNT, MOST_SERIES, Block, Column, Form

# Longer than any float that is printed in full.
LONGEST_NUMBER = 400

# Lightning numbers the batches of its evaluations apart, and logs that count as their step.
_OWN_STEP = re.compile(r"(?:val|valid|validation|test)[_/].*_step(?:/.*)?")
# As seconds these are the years 2001 and 5138, so a smaller time is no date and a larger is in ms.
_FIRST_DATE, _LAST_DATE = 1e9, 1e11
_MAY_BE_CLOCKS = ("time", "date", "datetime", "elapsed", "elapsed_time", "cumulative_time_spent")


def check_series(count: int) -> None:
    if count > MOST_SERIES:
        raise UnreadableLogError(
            f"the file holds more than {MOST_SERIES:,} series; export only those that matter"
        )


def is_known(name: str) -> bool:
    return bool(counter_of(name) or kind_of(name))


def has_own_step(name: str) -> bool:
    return _OWN_STEP.fullmatch(name) is not None


def counter_names(names: Iterable[str]) -> dict[str, str]:
    """The name that gives each counter: a global one before all, then the plainest."""
    found: dict[str, str] = {}
    clocks: dict[str, str] = {}
    for name in sorted(names, key=lambda name: ("global" not in name.lower(), len(name))):
        if name.lower() in _MAY_BE_CLOCKS:
            clocks.setdefault("time", name)
        elif (counter := counter_of(name)) and not kind_of(name):
            found.setdefault(counter, name)
    return clocks | found


def as_clock(time: Floats) -> Floats | None:
    """Dates or elapsed times, in seconds. None for durations, which do not add up."""
    known = time[np.isfinite(time)]
    if len(known) and known.min() > _FIRST_DATE:
        return time / 1000 if known.min() > _LAST_DATE else time
    steps = np.diff(known)
    rising = np.count_nonzero(steps > 0) > 9 * np.count_nonzero(steps < 0)
    return time if rising and np.median(steps) > known.min() / 10 else None


def to_blocks(
    position: Ints,
    counters: Mapping[str, Floats],
    columns: Mapping[Column, Floats],
    zero_below: Mapping[Column, float] | None = None,
) -> Iterator[Block]:
    """Full columns as blocks, cut by which counters the rows have. An absent counter is NaN."""
    form_of_row = np.zeros(len(position), np.uint16)
    for bit, counter in enumerate(counters.values()):
        form_of_row[np.abs(counter) < LARGEST_COUNT] += 1 << bit
    limits = {
        index: limit
        for index, column in enumerate(columns)
        if zero_below and (limit := zero_below.get(column))
    }
    forms = np.flatnonzero(np.bincount(form_of_row))
    for form in forms:
        had = {name: counters[name] for bit, name in enumerate(counters) if form >> bit & 1}
        values = list(columns.values())
        block = Block(Form(tuple(had), tuple(columns)), position, had, values, limits)
        yield block if len(forms) == 1 else block.take(form_of_row == form)
