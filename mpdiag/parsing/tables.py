"""Tables in a text log. Rows are read with no names, and get them later from the header above."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from mpdiag.parsing.arrays import as_slice, lengths
from mpdiag.parsing.bars import find_bar
from mpdiag.parsing.fields import NON_FINITE, NUMBER, Draft, N, Shape
from mpdiag.parsing.names import RESULTS, counter_of, kind_of, meaning_of
from mpdiag.parsing.records import Block, Column, Form, Records, Split

HEADER = "header"  # the event that carries a header's cells
_CELL = "cell"  # the kind of a column that is named only by its place
_WIDEST = 200
_NUMERIC = re.compile(rf"{NUMBER}(?:/\x01)?(?:%|[KMG]i?B?|m?s)?[*:]?")
_BLANK = re.compile(r"(?i)-+|n/?a|none|null|no_log|\*|all|\(?\x01(?::\x01)+\)?")
_NO_HEADER = re.compile(rf"(?<![@_:.-])\x01|=|: |[^\W\d]:\x01|{NON_FINITE}")
_SENTENCE = re.compile(r" (?:the|is|was|are|that|you|have) ")
_HEADER_CELL = re.compile(r"[^\W\d][\w@./%()\[\]#\x01 :-]*|#|%")


def read_row(shape: Shape, start: int) -> Draft | None:
    if shape.text.count(N) > 4 * _WIDEST:
        return None
    bar = find_bar(shape, start)
    text = shape.text[: bar and bar.start].replace("No log", "no_log")
    spaced = re.search(r"[ \t|│]", text[start:].strip())
    cells = list(
        re.compile(r"[^ \t|│]+?(?=,?(?:[ \t|│]|$))" if spaced else "[^,]+").finditer(text, start)
    )
    cells = [cell for cell in cells if cell[0] != ","]
    while cells and f"{N}:{N}" in cells[-1][0]:
        cells.pop()  # a closing duration, which the header may or may not name
    draft = Draft(counters=dict(bar.counters), bar=True) if bar else Draft()
    for place, cell in enumerate(cells):
        if _NUMERIC.fullmatch(cell[0]) and (field := shape.field(cell.span())):
            name = f"{place}/{len(cells)}"
            draft.columns[Column(name, kind=_CELL, percent="%" in cell[0])] = field
        elif not _BLANK.fullmatch(cell[0]):
            return None
    return draft if 2 <= len(draft.columns) <= _WIDEST else None


def read_header(shape: Shape, start: int, kinds: Mapping[str, str]) -> list[str]:
    """The ways in which a line reads as a header, each as its names joined by tabs."""
    bar = find_bar(shape, start)
    text = shape.text[start : bar and bar.start].strip(" \t:|│#")
    if _NO_HEADER.search(text) or len(text) > 20 * _WIDEST or _SENTENCE.search(text):
        return []
    ways = []
    for separator in (r" ?[\t|│,]+[ \t]?", r"[ \t|│,]+"):
        cells = [cell.strip() for cell in re.split(separator, text) if cell.strip()]
        if len(cells) < 2 or not all(map(_HEADER_CELL.fullmatch, cells)):
            continue
        found = {kinds.get(cell.lower()) or kind_of(cell) for cell in cells}
        counted = counter_of(cells[0]) in ("epoch", "step", "batch")
        telling = "loss" in found or any(cell.startswith("mAP") for cell in cells)
        telling |= counted and bool(found & RESULTS or len(cells) > 3)
        if telling:
            ways.append("\t".join(cells).replace(N, "#"))
    return list(dict.fromkeys(ways))


def name_rows(records: Records) -> Records:
    """Records in which each row has the names of the nearest header above that fits it."""
    headers: dict[str, list[int]] = defaultdict(list)
    for note in records.notes:
        if note.event == HEADER:
            headers[str(note.details["cells"])].append(note.position)
    blocks = []
    for block in records.blocks:
        is_row = block.form.columns and block.form.columns[0].kind == _CELL
        blocks += _named(block, headers) if is_row else [block]
    notes = [note for note in records.notes if note.event != HEADER] if headers else records.notes
    return Records(blocks, notes, records.markers, records.lines, records.left_out)


def _named(block: Block, headers: Mapping[str, list[int]]) -> list[Block]:
    width = int(block.form.columns[0].name.partition("/")[2])
    fitting = [cells for header in headers if _fits(cells := header.split("\t"), width)]
    if not fitting:
        return []
    fitting.sort(key=len)  # on one line, the closest fit wins
    places = {at: i for i, c in reversed(list(enumerate(fitting))) for at in headers["\t".join(c)]}
    at, which = np.array(sorted(places.items())).T
    counts = lengths(block.position.searchsorted(np.asarray(at), side="right"), len(block.position))
    chosen = np.repeat(np.append(-1, which).astype(np.int32), counts)
    return [
        _with_names(block.take(as_slice(chosen == index)), fitting[index])
        for index in np.unique(which[counts[1:] > 0]).tolist()
    ]


def _fits(cells: list[str], width: int) -> bool:
    # A row may lack its last cells, as where there was no evaluation in that epoch.
    return len(cells) == width or (width < len(cells) < 2 * width and bool(counter_of(cells[0])))


def _with_names(rows: Block, cells: list[str]) -> Block:
    columns: list[Column] = []
    counters, values, zero_below = dict(rows.counters), [], {}
    # A table of scores with no loss and no count of its own is an evaluation's.
    scores_only = not any(counter_of(cell) or kind_of(cell) == "loss" for cell in cells)
    split: Split | None = "eval" if scores_only else None
    for index, (column, value) in enumerate(zip(rows.form.columns, rows.values, strict=True)):
        name = cells[int(column.name.partition("/")[0])]
        if counter := counter_of(name):
            counters.setdefault(counter, value)
            continue
        if index in rows.zero_below:
            zero_below[len(columns)] = rows.zero_below[index]
        split = meaning_of(name).split or split  # "valid_loss  accuracy"
        columns.append(Column(name, split, None, column.percent))
        values.append(value)
    form = Form(tuple(counters), tuple(columns), bar=rows.form.bar)
    return Block(form, rows.position, counters, values, zero_below)
