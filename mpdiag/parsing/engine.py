"""Matching: one chunk of text in, its records out. It keeps no state from chunk to chunk."""

from __future__ import annotations

import re
from itertools import pairwise

import numpy as np

from mpdiag.parsing.arrays import Ints
from mpdiag.parsing.fields import Reading, Slot
from mpdiag.parsing.notes import read_notes
from mpdiag.parsing.plans import Planner
from mpdiag.parsing.positions import LINE_SHIFT
from mpdiag.parsing.records import Block, Note, Records, joined
from mpdiag.parsing.shapes import Rows, Shapes
from mpdiag.parsing.tables import HEADER

_TOO_LONG = "Line {:,} is too long, and was not read."
# A paste may lose the carriage returns between a bar's redraws, which makes one long line of them.
_LONG_LINE = 2000
_GLUED_BAR = re.compile(rb"\](?=[^\]]{0,80}?\d%\|)")


def match(chunk: bytes, first: int, planner: Planner, before: bytes = b"") -> Records:
    """The records of a chunk whose first byte has the position `first`, and follows `before`."""
    shapes = Shapes(chunk, planner.free_text, before)
    long = shapes.longer_than(_LONG_LINE) if b"%" in chunk else []
    if glued := [(start, end) for start, end in long if chunk.find(b"%|", start, end) >= 0]:
        text = bytearray(chunk)
        for start, end in glued:
            text[start:end] = _GLUED_BAR.sub(b"\r", chunk[start:end])
        shapes = shapes if text == chunk else Shapes(bytes(text), planner.free_text, before)
    plans, of_shape = planner.plans(shapes.distinct)
    of_line = of_shape.astype(np.min_scalar_type(len(plans)))[shapes.shape_of_line]
    order, ends = np.argsort(of_line, kind="stable"), np.cumsum(np.bincount(of_line)).tolist()
    positions = shapes.positions(first)

    records = Records()
    for plan, span in zip(plans, pairwise([0, *ends]), strict=True):
        lines = order[slice(*span)]
        for name in plan.markers:
            records.markers[name] = records.markers.get(name, 0) + len(lines)
        if not (plan.readings or plan.notes or plan.headers or plan.too_long):
            continue
        at, rows = positions[lines], shapes.rows(lines, plan.slots())
        records.blocks += (_block(reading, rows, at) for reading in plan.readings)
        if plan.notes:
            try:
                records.notes += read_notes(plan, shapes, lines, rows, at)
            except TimeoutError:
                records.left_out.append(_TOO_LONG.format(at[0] >> LINE_SHIFT))
        if plan.too_long:
            records.left_out += (_TOO_LONG.format(line) for line in (at >> LINE_SHIFT).tolist())
        for cells in plan.headers:
            records.notes += (Note(p, HEADER, {"cells": cells}) for p in at.tolist())
    records.blocks = joined(records.blocks)
    records.notes.sort(key=lambda note: note.position)
    return records


def _block(reading: Reading, rows: Rows, at: Ints) -> Block:
    block = Block(reading.form, at + reading.order)
    for name, field in zip(reading.form.counters, reading.counters, strict=True):
        block.counters[name] = field.read(rows)
    for index, field in enumerate(reading.values):
        block.values.append(values := field.read(rows))
        if isinstance(field, Slot) and not values.all():
            block.zero_below[index] = field.zero_below(rows, int((values == 0).argmax()))
    return block
