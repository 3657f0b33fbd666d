"""A stream is all the values of one name in one split, with the counters on their lines."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import TypeVar

from mpdiag.parsing.arrays import (
    Choice,
    Floats,
    Interleaving,
    Ints,
    Mask,
    as_slice,
    nans,
    picked,
    taken,
)
from mpdiag.parsing.records import Split

T = TypeVar("T")

CHOSEN = -1  # the tier of a series whose role the user or the format gave


@dataclass(slots=True)
class Stream:
    """Streams that stand on the same records share their `position` and their `counters`."""

    name: str
    split: Split
    kind: str
    tier: int  # see `Meaning.tier` and `CHOSEN`
    position: Ints
    value: Floats
    counters: dict[str, Floats] = field(default_factory=dict)  # those on its own lines
    average: bool = False
    bar: bool = False
    alone: bool = False  # its lines hold no result and no count, so they may be settings
    was_percent: bool = False
    zero_below: float = 0.0

    def __len__(self) -> int:
        return len(self.position)

    @property
    def is_counted(self) -> bool:
        return not self.counters.keys().isdisjoint(("step", "epoch", "batch"))

    def take(self, rows: Choice) -> Stream:
        return self.at(rows, *taken(self.position, self.counters, rows))

    def at(self, rows: Choice, position: Ints, counters: dict[str, Floats]) -> Stream:
        """`take`, where the records of these rows are at hand."""
        return self.having(position, picked(self.value, rows, len(position)), counters)

    def counted_by(self, counters: dict[str, Floats]) -> Stream:
        return (
            self if counters is self.counters else self.having(self.position, self.value, counters)
        )

    def having(self, position: Ints, value: Floats, counters: dict[str, Floats]) -> Stream:
        """As `dataclasses.replace`, at a tenth of its cost."""
        name, split, kind, tier = self.name, self.split, self.kind, self.tier
        rest = self.average, self.bar, self.alone, self.was_percent, self.zero_below
        return Stream(name, split, kind, tier, position, value, counters, *rest)


def per_records(
    work: Callable[[Stream], T], trait: Callable[[Stream], Hashable] | None = None
) -> Callable[[Stream], T]:
    """Do some work once for all the streams that share their records, and perhaps a trait.

    One line may hold hundreds of series, and what concerns its counters is the same for all.
    """
    known: dict[Hashable, tuple[T, object]] = {}

    def once(stream: Stream) -> T:
        key = (id(stream.counters), trait(stream)) if trait else id(stream.counters)
        if key not in known:
            known[key] = work(stream), stream.counters  # held, so that their id is not used again
        return known[key][0]

    return once


def selection(rows_of: Callable[[Stream], Mask | slice | None]) -> Callable[[Stream], Stream]:
    """Takes rows that are chosen by a stream's records, not by its values. None stands for all."""

    def choose(stream: Stream) -> tuple[Choice, Ints, dict[str, Floats]] | None:
        rows = rows_of(stream)
        if rows is None:
            return None
        rows = rows if isinstance(rows, slice) else as_slice(rows)
        return rows, *taken(stream.position, stream.counters, rows)

    chosen = per_records(choose)

    def take(stream: Stream) -> Stream:
        return stream if (choice := chosen(stream)) is None else stream.at(*choice)

    return take


class Picker:
    """Takes rows that values have a say in. Streams that agree on them go on sharing records."""

    def __init__(self) -> None:
        self._known: Callable[[Stream], dict[bytes, tuple[Ints, dict[str, Floats]]]]
        self._known = per_records(lambda _: {})

    def __call__(self, stream: Stream, rows: Mask | Ints) -> Stream:
        from hashlib import sha256  # it loads OpenSSL, and most logs never come here

        known = self._known(stream)
        if (key := sha256(rows.data).digest()) not in known:
            known[key] = taken(stream.position, stream.counters, rows)
        return stream.at(rows, *known[key])


def between(streams: list[Stream], start: int, end: int) -> list[Stream]:
    """What there is of each stream from one position up to another."""
    within = selection(lambda s: slice(*s.position.searchsorted((start, end)).tolist()))
    return [part for part in map(within, streams) if len(part.position)]


def unions(series: Iterable[list[Stream]]) -> Iterator[Stream]:
    """Each series, from its parts. Those whose parts share their records go on sharing them."""
    known: dict[tuple[int, ...], tuple[Interleaving, dict[str, Floats]]] = {}
    for parts in series:
        if len(parts) == 1:
            yield parts[0]
            continue
        if (key := tuple(id(part.counters) for part in parts)) not in known:
            lay = Interleaving([part.position for part in parts])
            names = dict.fromkeys(name for part in parts for name in part.counters)
            counters = {n: lay([p.counters.get(n, nans(len(p))) for p in parts]) for n in names}
            known[key] = lay, counters
        lay, counters = known[key]
        whole = max(parts, key=len).having(lay.position, lay([p.value for p in parts]), counters)
        whole.zero_below = max(part.zero_below for part in parts)
        yield whole


def union(parts: list[Stream]) -> Stream:
    return next(unions([parts]))
