"""Where a series is heading, judged against its own noise."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mpdiag.parsing.arrays import Floats, Mask, as_slice
from mpdiag.parsing.records import Split
from mpdiag.rules.shared.stats import PIECE, median, noise, sample
from mpdiag.runs.model import Run, Series

LOWER_IS_BETTER = ("loss", "error_rate", "perplexity")
HIGHER_IS_BETTER = ("accuracy", "score")
# The standard error of a median, in standard errors of a mean.
_MEDIAN_ERROR = 1.2533


class Change(NamedTuple):
    """The levels of a stretch's first and last quarter."""

    before: float
    after: float
    doubt: float  # how far noise alone can set them apart: 2.5 standard errors

    @property
    def fall(self) -> float:
        return self.before - self.after

    def falls_by(self, share: float) -> bool:
        """Whether it falls by this share of its level, beyond doubt."""
        return self.fall - self.doubt > share * abs(self.before)

    def rises_by(self, amount: float) -> bool:
        return -self.fall - self.doubt > amount


def change(values: Floats) -> Change:
    size = max(1, len(values) // 4)
    early, late = sample(values[:size]), sample(values[-size:])
    error = scatter(values) * _MEDIAN_ERROR * math.sqrt(2 / len(early))
    return Change(median(early), median(late), 2.5 * error)


def scatter(values: Floats) -> float:
    """The noise that is left once a steady slope is taken out, which matters in a short series."""
    if len(values) > 1000:
        values = values[len(values) // 2 :][:20_000]
    steps = values[1:] - values[:-1]
    # A jump or two in a constant series is a change of level.
    if len(steps) < 2 or np.count_nonzero(steps) < min(5, len(steps) / 2):
        return 0.0
    return noise(steps) / math.sqrt(3)


def final_level(values: Floats, at_least: int = 3) -> float:
    """The median of the last tenth."""
    return median(values[-max(at_least, len(values) // 10) :])


def onset(mask: Mask) -> int:
    """The index that best parts mostly False from mostly True; the length where nothing does."""
    found, best, lead = len(mask), 0, 0
    for end in range(len(mask), 0, -PIECE):
        leads = np.where(mask[max(end - PIECE, 0) : end][::-1], 1, -1).cumsum()
        top = int(leads.argmax())
        if lead + leads.item(top) > best:
            found, best = end - 1 - top, lead + leads.item(top)
        lead += leads.item(-1)
    return found


def finite(series: Series) -> Series:
    keep = np.isfinite(series.value)
    return series if keep.all() else series.take(as_slice(keep))


def between(series: Series, start: float, stop: float = math.inf) -> Series:
    """The values from one step up to, but not including, another."""
    begin, end = series.step.searchsorted((start, stop))
    return series if end - begin == len(series) else series.take(slice(begin, end))


def accuracy_of(run: Run, split: Split) -> Series | None:
    """A split's accuracy, made from its error rate where it prints only that."""
    if accuracy := run.get(split, "accuracy"):
        return finite(accuracy) or None
    errors = filter(None, map(finite, run.of_kind("error_rate", split)))
    error = max(errors, key=lambda series: series.value[-1], default=None)  # top-1, not top-5
    if not error:
        return None
    whole = 100 if error.value.max() > 1 else 1
    return replace(error, metric="accuracy", value=1 - error.value / whole)
