"""The history in a JSON document: lists of records, or a list of values for each metric."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mpdiag.parsing.arrays import Floats, Ints, T
from mpdiag.parsing.names import kind_of, meaning_of
from mpdiag.parsing.records import Block, Column, Records
from mpdiag.parsing.structured import trainer_state
from mpdiag.parsing.structured.columns import as_clock, check_series, counter_names, to_blocks
from mpdiag.parsing.structured.json_document import Document, load
from mpdiag.parsing.structured.json_numbered import NUMBERED
from mpdiag.parsing.structured.json_rows import Cells, Indices, Rows
from mpdiag.parsing.structured.json_skeleton import PHASE_KEYS
from mpdiag.source.log import Log

Path = tuple[str, ...]
Columns = dict[str, Cells]

_DEEPEST = 4
_EXPORTED = ("Wall time", "Step", "Value")
# With no known name, a shorter list is taken for a setting, such as Adam's betas.
_SHORTEST_UNKNOWN = 10


def read_json(log: Log) -> Records | None:
    if (document := load(log)) is None:
        return None
    records = Records(markers={"json": 1}, lines=document.lines)
    root = document.root
    if trainer_state.is_state(root):
        records.markers = {"huggingface": 1}
        root, records.notes = trainer_state.read(document)
    lists = dict(_lists(root, ()))
    tables = [_table(rows, path) for path, rows in lists.items() if isinstance(rows.kinds[0], dict)]
    history = _history({path: rows for path, rows in lists.items() if _is_numbers(rows)})
    check_series(len(history) + sum(map(len, tables)))
    for table in _worth_reading(tables):
        records.blocks += _blocks(document, table, None)
    if not records.blocks:
        records.blocks += _history_blocks(document, history)
    return records if records.blocks or records.notes else None


def _lists(node: Any, path: Path) -> Iterator[tuple[Path, Rows]]:
    if isinstance(node, dict) and _is_numbered(node):
        node = Rows.of(list(node.values()))
    if isinstance(node, dict) and len(path) < _DEEPEST:
        for key, child in node.items():
            yield from _lists(child, (*path, key))
    elif isinstance(node, Rows) and len(node):
        if all(type(row) is list and len(row) == 3 for row in node.kinds):  # TensorBoard's export
            node = node.changed(lambda row: dict(zip(_EXPORTED, row, strict=True)))
        yield path, node.changed(_unwrapped) if type(node.kinds[0]) is list else node


def _unwrapped(cell: Any) -> Any:
    """A scheduler gives its rate, and an array's `tolist` its value, as a list of one."""
    if type(cell) is Rows and len(cell) == 1:
        return next(iter(_numbers(cell).indices.tolist()), None)
    return cell[0] if type(cell) is list and len(cell) == 1 else cell


def _numbers(rows: Rows) -> Cells:
    return rows.cells(lambda item: item)


def _is_numbered(node: dict[str, Any]) -> bool:
    return len(node) > 1 and all(
        NUMBERED.fullmatch(key) and type(row) is not Rows for key, row in node.items()
    )


def _is_numbers(rows: Rows) -> bool:
    return set(map(type, rows.kinds)) - {type(None)} == {int}


def _name(path: Path) -> str:
    """A path less the containers at its start, such as "history", that tell nothing."""
    telling = (at for at, key in enumerate(path) if kind_of(key) or meaning_of(key).split)
    return "/".join(path[next(telling, len(path) - 1) :])


def _table(rows: Rows, path: Path) -> Columns:
    found: defaultdict[str, list[int]] = defaultdict(list)  # kind, index, kind, index...

    # The step is the same column whichever phase a record is of.
    plain = set(counter_names(rows.kinds[0]).values())

    outer = "".join(f"{key}/" for key in path if meaning_of(key).split or kind_of(key))
    for kind, record in enumerate(rows.kinds):
        if type(record) is dict:
            phase = next(filter(None, map(record.get, PHASE_KEYS)), None)
            _add(found, plain, kind, record, f"{phase}/" if type(phase) is str else outer)
            check_series(len(found))
    return {name: rows.at(numbers) for name, numbers in found.items()}


def _add(
    found: defaultdict[str, list[int]],
    plain: set[str],
    kind: int,
    record: dict[str, Any],
    prefix: str,
    depth: int = 0,
) -> None:
    for key, cell in record.items():
        if type(cell) is int or type(cell := _unwrapped(cell)) is int:
            found[key if key in plain else prefix + key] += (kind, cell)
        elif type(cell) is dict and depth < _DEEPEST:
            _add(found, plain, kind, cell, f"{prefix}{key}/", depth + 1)


def _worth_reading(tables: list[Columns]) -> list[Columns]:
    known = [table for table in tables if any(map(kind_of, table))]
    return known or [table for table in tables if _length(table) >= _SHORTEST_UNKNOWN]


def _length(table: Columns) -> int:
    return max((int(cells.rows[-1]) + 1 for cells in table.values()), default=0)


def _history(lists: dict[Path, Rows]) -> dict[str, Rows]:
    return {
        _name(path) or "Value": rows
        for path, rows in lists.items()
        if len(rows) >= _SHORTEST_UNKNOWN or (len(rows) > 1 and _is_telling(path))
    }


def _is_telling(path: Path) -> bool:
    return bool(kind_of(_name(path)) or counter_names(path[-1:]))


def _history_blocks(document: Document, history: dict[str, Rows]) -> Iterator[Block]:
    """The lists stand one after another, so all are given the lines of the longest loss's."""
    if not history:
        return
    clock = history[max(history, key=lambda name: (len(history[name]), _is_train_loss(name)))]
    places = _places(document, clock)
    for length in {len(rows) for rows in history.values()}:
        table = {name: _numbers(rows) for name, rows in history.items() if len(rows) == length}
        if length == len(places):
            yield from _blocks(document, table, places)
        else:
            ends = (np.arange(1, length + 1) * len(places) - 1) // length
            yield from _blocks(document, table, places[ends])


def _places(document: Document, numbers: Rows) -> Ints:
    """A null stands where the number before it does."""
    indices, known = np.zeros(len(numbers), np.int32), _numbers(numbers)
    indices[known.rows] = known.indices
    return _gathered(document.position, np.maximum.accumulate(indices))


def _is_train_loss(name: str) -> bool:
    return kind_of(name) == "loss" and meaning_of(name).split != "eval"


def _blocks(document: Document, table: Columns, places: Ints | None) -> Iterator[Block]:
    """A block for each name: in an indented file, each value of a record has its own line."""
    counters: dict[str, Floats] = {}
    measured, length = dict(table), _length(table)
    for counter, name in counter_names(table).items():
        column = _gathered(document.value, table[name].indices)
        if len(column) < length:
            column, known = np.full(length, np.nan), column
            column[table[name].rows] = known
        if (read := as_clock(column) if counter == "time" else column) is not None:
            counters[counter] = read
            del measured[name]
    for name, (rows, indices) in measured.items():
        position = (
            _gathered(document.position, indices) if places is None else _gathered(places, rows)
        )
        own = {counter: _gathered(column, rows) for counter, column in counters.items()}
        yield from to_blocks(position, own, {Column(name): _gathered(document.value, indices)})


def _gathered(column: NDArray[T], at: Indices) -> NDArray[T]:
    """Evenly spaced rows, as most are, take no memory of their own."""
    stride = at[-1] - at[-2] if len(at) > 1 else 0
    is_even = stride > 0 and (np.diff(at) == stride).all()
    return column[at[0] : at[-1] + 1 : stride] if is_even else column[at]
