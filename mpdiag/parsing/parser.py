"""Reads a whole log: runs the engine over its chunks, then applies the formats that it shows."""

from __future__ import annotations

import importlib
import time
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from mpdiag.cores import CORES
from mpdiag.errors import one_of
from mpdiag.options import Options
from mpdiag.parsing import engine, formats
from mpdiag.parsing.collector import Collector
from mpdiag.parsing.formats import Format, Role
from mpdiag.parsing.last_line import whole_numbers
from mpdiag.parsing.plans import Planner
from mpdiag.parsing.positions import LINE_SHIFT, START, advance
from mpdiag.parsing.records import Block, Column, Records, joined
from mpdiag.parsing.samples import REACH
from mpdiag.parsing.structured import read_structured
from mpdiag.parsing.tables import name_rows
from mpdiag.source.log import Log
from mpdiag.source.secrets import mask

# NumPy and Arrow work outside the interpreter's lock. Longer calls queue for it less often.
_CHUNKS_AT_ONCE = 3
_RELEASE_EVERY = 1.0  # seconds


class Place(NamedTuple):
    """How far a text has been matched."""

    position: int = START
    before: bytes = b""  # its end, as far back as a sample reaches

    def after(self, text: bytes) -> Place:
        return Place(advance(self.position, text), (self.before + text[-REACH:])[-REACH:])


class Parser:
    """The formats in use. It remembers the line shapes it has met, so keep it for many logs."""

    def __init__(self, options: Options) -> None:
        self._named = [_format(name) for name in options.parsers]
        self.formats = [
            *self._named,
            *(f for f in formats.built_in().values() if f not in self._named),
        ]
        self._roles = {
            name.lower(): formats.parse_role(role, f"--metric {name}")
            for name, role in options.metrics.items()
        }
        meant = {k: role for f in self._named for k, role in f.metrics.items()} | self._roles
        self._planner = Planner(self.formats, {name: role.kind for name, role in meant.items()})

    def read(self, log: Log) -> Records:
        records = read_structured(log, self.match_all) or self.match_all(log.chunks())
        records.left_out = list(dict.fromkeys(log.left_out + records.left_out))
        return self.finish(records)

    def match_all(self, chunks: Iterable[bytes], workers: int = CORES) -> Records:
        collector, released = Collector(), time.monotonic()
        for records, _ in self.matched(whole_numbers(chunks), Place(), workers):
            collector.add(records)
            if time.monotonic() - released > _RELEASE_EVERY:
                _release_memory()
                released = time.monotonic()
        _release_memory()
        return collector.whole()

    def matched(
        self, chunks: Iterable[bytes], place: Place, workers: int = CORES
    ) -> Iterator[tuple[Records, Place]]:
        """The raw records of a few chunks at a time, and the place that follows them."""
        _keep_scratch_memory()
        rest, waiting = iter(chunks), deque[tuple[Future[Records], Place]]()
        with ThreadPoolExecutor(workers) as pool:
            while text := b"".join(islice(rest, _CHUNKS_AT_ONCE)):
                after = place.after(text)
                waiting.append((pool.submit(self._match, text, place, after.position), after))
                place = after
                if len(waiting) > workers:
                    future, after = waiting.popleft()
                    yield future.result(), after
            yield from ((future.result(), after) for future, after in waiting)

    @np.errstate(all="ignore")  # NaN and infinity are ordinary values here
    def _match(self, text: bytes, start: Place, end: int) -> Records:
        # A table's rows and a notebook's code come as blank lines, perhaps by the million.
        blank = min(len(text) - len(text.lstrip(b"\n")), len(text) - 1)
        last = len(text.rstrip(b"\n")) if text.endswith(b"\n\n") else len(text)  # it copies
        lines = text[blank : max(last, blank) + 1]
        first, before = start.after(text[:blank])
        records = engine.match(lines, first, self._planner, before)
        records.lines = (end - 1) >> LINE_SHIFT
        return records

    @np.errstate(all="ignore")
    def finish(self, raw: Records) -> Records:
        """Records with their tables named and their formats' quirks applied."""
        raw.blocks = joined(raw.blocks)
        records = name_rows(raw)
        recognised = self._recognised(records.markers)
        active = recognised + [f for f in self.formats if not f.markers and f not in recognised]
        names = {None, *(format.name for format in active)}
        records.notes = [note for note in records.notes if note.parser in names]
        records.formats = tuple(dict.fromkeys([*(f.name for f in recognised), *records.markers]))

        roles: dict[str, Role] = {}
        for format in reversed(active):  # so that the main format overrides the others
            records.facts |= format.facts
            roles |= format.metrics
        for format in recognised:
            _refine(records, format)
        records.blocks = joined([_with_roles(b, roles | self._roles) for b in records.blocks])
        records.notes.sort(key=lambda note: note.position)
        return records

    def _recognised(self, markers: dict[str, int]) -> list[Format]:
        """The formats that the user named or the log shows, the main one first."""
        shown = [f for f in self.formats if f.name in markers and f not in self._named]
        # A scaler's or a launcher's lines may outnumber the trainer's; those name no framework.
        shown.sort(key=lambda f: ("framework" not in f.facts, -markers[f.name]))
        return self._named + shown


def _keep_scratch_memory() -> None:
    """Freeing one large array makes the C allocator keep each chunk's scratch memory for the next.

    Otherwise it goes back to the system every time, which costs a third of the speed.
    """
    np.empty(12 << 20, np.uint8)


def _release_memory() -> None:
    """An automaton's new states split the scratch memory into pieces too small to use again."""
    for pool in (pa.default_memory_pool(), pa.system_memory_pool()):  # the second is NumPy's
        pool.release_unused()


def _format(name: str) -> Format:
    if name.endswith(".toml") or Path(name).is_file():
        from mpdiag.parsing.check import require_sound

        require_sound(own := formats.load(Path(name), name))
        return own
    return formats.built_in()[one_of(name, formats.built_in(), "--parser")]


def _refine(records: Records, format: Format) -> None:
    """Run the module beside a built-in format's file, where it has one."""
    is_built_in = format is formats.built_in().get(format.name)
    if is_built_in and (formats.BUILT_IN / f"{format.name}.py").exists():
        importlib.import_module(f"mpdiag.parsers.{format.name}").refine(records)


def _with_roles(block: Block, roles: dict[str, Role]) -> Block:
    """A block whose columns have the roles given to their names, and no secret in a name."""

    def cast(column: Column) -> Column:
        role, column = roles.get(column.name.lower()), column._replace(name=mask(column.name))
        if not role:
            return column
        split, percent = role.split or column.split, role.percent or column.percent
        return column._replace(kind=role.kind, split=split, percent=percent, chosen=True)

    return block.with_columns(map(cast, block.form.columns))
