"""A run's main curves as rows of characters, on one common axis of steps."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mpdiag.diagnosis.model import Diagnosis
from mpdiag.parsing.arrays import Floats
from mpdiag.reports.charts.scale import Scale, fit_scale
from mpdiag.reports.content.selection import (
    CONTROLS,
    series_title,
    shown_series,
    step_range,
    varies,
)
from mpdiag.reports.content.words import brief, clean, shorten
from mpdiag.runs.model import Series
from mpdiag.wording import percent

LEVELS = "▁▂▃▄▅▆▇█"
NOT_FINITE = "×"
_MOST_ROWS = 7
_LEAST_SPAN = 0.25  # eight levels would blow the noise of a flat curve up into mountains
_SUMMABLE = 1e290


class Sparkline(NamedTuple):
    title: str
    cells: str
    change: str  # "7.384 → nan"
    split: str


def sparklines(diagnosis: Diagnosis, width: int = 32) -> list[Sparkline]:
    cited = {finding.metric for finding in diagnosis.findings}
    chosen = [
        series
        for kind, group in shown_series(diagnosis).items()
        for series in group
        if kind != "overflow" and (series.label in cited or kind not in CONTROLS or varies(series))
    ]
    spare = [series.label for series in chosen if series.label not in cited]
    dropped = spare[::-1][: max(len(chosen) - _MOST_ROWS, 0)]
    chosen = [series for series in chosen if series.label not in dropped]
    steps = step_range(chosen)
    if steps is None:
        return []
    width = min(width, max(map(len, chosen)))
    return [
        Sparkline(
            shorten(clean(series_title(series)), 24),
            _cells(series, steps, width, series.kind == "loss" or series.label in cited),
            " → ".join(_value(series, value) for value in series.value[[0, -1]][: len(series)]),
            series.split,
        )
        for series in chosen
    ]


def alike(curves: Sequence[Series], width: int) -> list[str]:
    """Rows for curves of one kind, on the same steps and the same scale."""
    steps, width = step_range(curves) or (0.0, 0.0), min(width, max(map(len, curves)))
    # The highest of many values is above the highest of few, so these cells are means.
    rows = [_reduced(series, steps, width, every_nan=True, peaks=False) for series in curves]
    scale = fit_scale(curves[0].kind, [values for _, values in rows], _LEAST_SPAN)
    return [_drawn(cell, values, scale).ljust(width) for cell, values in rows]


def _value(series: Series, value: float) -> str:
    return percent(value) if series.metric == "accuracy" and 0 <= value <= 1 else brief(value)


def _cells(series: Series, steps: tuple[float, float], width: int, every_nan: bool) -> str:
    peaks = series.kind in ("loss", "grad_norm")  # where a spike is the news
    cell, values = _reduced(series, steps, width, every_nan, peaks)
    return _drawn(cell, values, fit_scale(series.kind, [values], _LEAST_SPAN)).ljust(width)


def _reduced(
    series: Series, steps: tuple[float, float], width: int, every_nan: bool, peaks: bool
) -> tuple[Floats, Floats]:
    """The cells that the series reaches, and its value in each: NaN where it is crossed out."""
    borders = steps[0] + np.arange(1, width) * (steps[1] - steps[0] or 1) / width
    bounds = np.array([0, *series.step.searchsorted(borders), len(series)])
    cell = np.flatnonzero(np.diff(bounds) > 0)
    starts = bounds[cell]
    sizes = np.diff(starts, append=len(series))
    finite = np.isfinite(series.value)
    good, values = sizes, series.value
    if not finite.all():
        good, values = (
            np.add.reduceat(finite, starts, dtype=np.int64),
            np.where(finite, values, np.nan),
        )
    if peaks:
        values = np.fmax.reduceat(values, starts)
    else:
        if not -_SUMMABLE <= values.min() <= values.max() <= _SUMMABLE:
            values = np.where(finite, values.clip(-_SUMMABLE, _SUMMABLE), 0)
        values = np.add.reduceat(values, starts) / np.maximum(good, 1)
    # A scaler's occasional infinite gradient norm is normal, and would cross out every cell.
    crossed = good < (sizes if every_nan else sizes / 2)
    # The cell in which a lasting NaN begins shows what led up to it; the next shows the NaN.
    crossed[:-1] &= ~(finite[starts[:-1]] & (good[1:] == 0))
    values[crossed] = np.nan
    return cell.astype(np.float64), values


def _drawn(cell: Floats, values: Floats, scale: Scale) -> str:
    """A cell with no value of its own repeats the one before. Outside the series it is blank."""
    heights = scale(values)
    if np.fmax.reduce(heights) - np.fmin.reduce(heights) < 1 / len(LEVELS):
        heights[~np.isnan(values)] = np.fmin.reduce(heights)  # too flat to be shown as a step
    levels = np.nan_to_num(np.clip(heights * len(LEVELS), 0, len(LEVELS) - 1), nan=len(LEVELS))
    signs = np.array(list(LEVELS + NOT_FINITE))[levels.astype(int)]
    held = np.diff(cell, append=cell[-1] + 1).astype(int)
    return " " * int(cell[0]) + "".join(np.repeat(signs, held))
