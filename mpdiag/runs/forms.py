"""What a form of record amounts to, once its names are understood."""

from __future__ import annotations

from enum import IntEnum

import numpy as np

from mpdiag.parsing.arrays import Floats
from mpdiag.parsing.names import RESULTS, meaning_of
from mpdiag.parsing.records import LARGEST_COUNT, Block, Column, Form


def column_kind(column: Column) -> str:
    return column.kind or meaning_of(column.name).kind or "other"


def has_result(form: Form) -> bool:
    return any(column_kind(column) in RESULTS for column in form.columns)


class Grain(IntEnum):
    """The finest thing that a record counts."""

    NOTHING = 0
    EPOCHS = 1
    STEPS = 2


def grain(form: Form) -> Grain:
    if "step" in form.counters or "batch" in form.counters:
        return Grain.STEPS
    return Grain.EPOCHS if "epoch" in form.counters else Grain.NOTHING


def settled(block: Block) -> Block:
    """A block with only the counters that its values bear out."""
    counters = dict(block.counters)
    for name, column in block.counters.items():
        counters[name] = _in_range(column)
        sample = counters[name][:: 1 + len(column) // 100]
        fits = sample % 1 == 0 if name in ("step", "batch") else ~np.isnan(sample)
        if fits.mean() <= 0.5:  # a wrong step would merge values that differ
            del counters[name]
    for count, total in (("step", "steps"), ("batch", "batches")):
        if count not in counters:
            counters.pop(total, None)
    if (stride := counters.pop("stride", None)) is not None and "step" in counters:
        counters["step"] = spread(counters["step"], stride[0]).round()
    if "label" in counters:
        # `3: loss 0.5` is step 3 where such numbers keep rising, and otherwise rank 3.
        label = counters.pop("label")
        rises = not grain(block.form) and len(label) > 1 and (label[1:] > label[:-1]).mean() > 0.5
        is_step = rises and len(np.unique(label)) > len(label) / 2
        counters.setdefault("step" if is_step else "rank", label)
    return block.with_counters(counters)


def _in_range(column: Floats) -> Floats:
    if column.min() >= -1 and column.max() < LARGEST_COUNT:
        return column
    return np.where((column >= -1) & (column < LARGEST_COUNT), column, np.nan)


def spread(step: Floats, last_stride: float) -> Floats:
    """Values that share a step, laid evenly between it and the next."""
    starts = np.flatnonzero(np.append(True, step[1:] != step[:-1]))
    if len(starts) == len(step) or (step[1:] < step[:-1]).any():
        return step
    ticks = np.append(step[starts], step[-1] + last_stride)
    evenly: Floats = np.interp(np.arange(float(len(step))), np.append(starts, len(step)), ticks)
    return evenly.round(6, out=evenly)
