"""Counters and events, which stand on other lines than the values they belong to."""

from __future__ import annotations

from array import array
from bisect import bisect_left, bisect_right
from collections import defaultdict

import numpy as np

from mpdiag.parsing.arrays import Choice, Floats, Ints, in_order, is_whole, latest
from mpdiag.parsing.records import Block, Form, Note
from mpdiag.runs.forms import column_kind, has_result
from mpdiag.runs.model import is_top_level
from mpdiag.runs.stream import Stream

FATAL = "fatal"  # the events that no process survives; any other error may have been caught
_LONG = 1 << 20  # records; a longer block is not copied to be merged with the others
_FAR_MORE = 100  # times as many records as are asked for; then only those are picked


class Events:
    """The positions of a log's events, by kind."""

    def __init__(self, notes: list[Note]) -> None:
        self._at: dict[str | None, array[int]] = defaultdict(lambda: array("q"))
        for position, event, details, _, _, _, _ in notes:
            self._at[event].append(position)
            if event == "crash" or (event == "traceback" and details and is_top_level(details)):
                self._at[FATAL].append(position)

    def between(self, start: int, end: int, *kinds: str) -> list[int]:
        found: list[int] = []
        for at in filter(None, map(self._at.get, kinds)):
            found += at[bisect_right(at, start) : bisect_left(at, end)]
        return sorted(found)


class Context:
    def __init__(self, blocks: list[Block], notes: list[Note]) -> None:
        self.events = Events(notes)
        self._blocks = blocks
        self._columns: dict[tuple[str, bool], list[tuple[Ints, Floats]]] = {}

    def at(self, name: str, positions: Ints, since: int = 0, with_eval: bool = False) -> Floats:
        """The counter as last printed before each position, and not before `since`."""
        parts = []
        for position, value in self._parts(name, with_eval):
            low, high = position.searchsorted((since, positions.item(-1) + 1)).tolist()
            rows: Choice = slice(low, high)
            if high - low > _FAR_MORE * len(positions):
                rows = (position.searchsorted(positions, side="right") - 1).clip(min=low)
            parts.append((position[rows], value[rows]))
        return latest(*in_order(parts), positions)

    def following(self, name: str, positions: Ints) -> Floats:
        """The counter as next printed after each position; where it never is, as last printed."""
        places = np.full(len(positions), np.iinfo(np.int64).max - 1)
        for position, _ in self._parts(name, with_eval=False):
            following = position.take(position.searchsorted(positions), mode="clip")
            np.minimum(places, following, out=places, where=following >= positions)
        return self.at(name, places, positions.item(0))

    def across(self, name: str, after: int, until: int) -> tuple[Ints, Floats]:
        """The counter as last printed up to one position, and each time from there to another."""
        parts = []
        for position, value in self._parts(name, with_eval=True):
            low, high = position.searchsorted((after, until), side="right").tolist()
            parts.append((position[max(low - 1, 0) : high], value[max(low - 1, 0) : high]))
        position, value = in_order(parts)
        before = int(position.searchsorted(after, side="right"))
        rows = slice(before - 1, None) if before else slice(0)
        return position[rows], value[rows]

    def _parts(self, name: str, with_eval: bool) -> list[tuple[Ints, Floats]]:
        """Every value of one counter, with its position. The longest block's are not copied."""
        if (name, with_eval) not in self._columns:
            blocks = [b for b in self._blocks if name in b.counters]
            blocks = [b for b in blocks if self._tells(b.form, name, with_eval)]
            parts = [(block.position, block.counters[name]) for block in blocks]
            parts.sort(key=lambda part: len(part[0]))
            is_long = parts and len(parts[-1][0]) > _LONG
            parts = [in_order(parts[:-1]), parts[-1]] if is_long else [in_order(parts)]
            self._columns[name, with_eval] = [part for part in parts if len(part[0])]
        return self._columns[name, with_eval]

    @staticmethod
    def _tells(form: Form, name: str, with_eval: bool) -> bool:
        if form.bar and not has_result(form) and name in ("batch", "batches"):
            return False  # it may be loading data, or writing a checkpoint
        results = [column for column in form.columns if column_kind(column) in ("loss", "accuracy")]
        is_eval = form.split == "eval" or (results and all(c.split == "eval" for c in results))
        return not is_eval or (with_eval and name in ("step", "epoch", "process"))


def adopt_bar(blocks: list[Block], spine: Stream) -> list[Block]:
    """Keep, of the bars that show no result, only the training's: the one drawn before each loss.

    Where the loss has no count of its own and that bar runs through the whole training, its count
    is the step.
    """
    bare = [b for b in blocks if b.form.bar and not has_result(b.form) and "batches" in b.counters]
    bare = [b for b in bare if b.form.split != "eval"]
    if not bare:
        return blocks
    count, total = (
        latest(*in_order((b.position, b.counters[name]) for b in bare), spine.position)
        for name in ("batch", "batches")
    )
    totals, times = np.unique(total[~np.isnan(total)], return_counts=True)
    totals = totals[times >= min(3, times.max(initial=0))]
    epoch = spine.counters.get("epoch")
    counted = spine.counters.keys() & {"step", "batch"} or (epoch is not None and is_whole(epoch))
    is_step = not counted and (np.diff(count, prepend=-1) > 0).mean() >= 0.9

    kept = [block for block in blocks if not any(block is other for other in bare)]
    for block in bare:
        block = block.take(np.isin(block.counters["batches"], totals))
        if is_step:
            block.counters["step"] = block.counters.pop("batch")
            block.counters["steps"] = block.counters.pop("batches")
        if len(block.position):
            kept.append(block.with_counters(block.counters))
    return kept
