"""The training loss on a scale where a rise is a ratio, whatever its size and sign."""

from __future__ import annotations

import math
import re
from typing import NamedTuple

import numpy as np

from mpdiag.parsing.arrays import Floats, as_slice
from mpdiag.rules.shared.memo import per_run
from mpdiag.rules.shared.scaler import place
from mpdiag.rules.shared.stats import median, sample
from mpdiag.runs.model import Run, Series
from mpdiag.wording import counted

_CONTESTED_LOSS = re.compile(
    r"(?<![a-z])(?:actor|critic|policy|value|td|gan|adv(?:ersarial)?|gen(?:erator)?"
    r"|disc?(?:riminator)?|(?:loss|err)[ _/]?[dg]|[dgq][ _/]?loss)(?![a-z])"
)
# Preference tuning reports rewards too, but its loss is an ordinary one.
_REWARD = re.compile(r"(?<![a-z])(?:rew|rewards?|returns?|episodes?)(?![a-z]|.(?:cho|rej|acc|mar))")
# Steps this few are said in words: "within two steps".
_FEW_STEPS = 10


class Curve(NamedTuple):
    series: Series  # the rows that hold a real loss
    height: Floats  # their logarithm
    start: float  # the height at which the run began
    signed: bool  # a loss that takes either sign is measured from its usual size


@per_run
def loss_curve(run: Run) -> Curve | None:
    loss = run.get("train", "loss")
    if loss is None:
        return None
    # An exact 0 is a placeholder, a hidden NaN or an easy batch, and no level to rise from.
    real = np.isfinite(loss.value) & (loss.value != 0)
    loss = loss if real.all() else loss.take(as_slice(real))
    if len(loss) < 2:
        return None
    signed = bool(loss.value.min() < 0)
    if signed:
        ordinary = loss.value[: np.flatnonzero(loss.value < 0)[-1] + 1]
        sizes = np.sort(np.abs(sample(ordinary)))
        height = np.log(np.maximum(loss.value, sizes[(len(sizes) - 1) * 9 // 10]))
    else:
        height = np.log(loss.value)
    return Curve(loss, height, median(height[: min(max(len(loss) // 8, 1), 5)]), signed)


@per_run
def chases_moving_target(run: Run) -> bool:
    """Whether this is adversarial or reinforcement learning, where a healthy loss may climb."""
    return any(
        (_CONTESTED_LOSS if series.kind == "loss" else _REWARD).search(series.name.lower())
        for series in run.series
    )


def rate_rose(run: Run, since: float, until: float) -> bool:
    """Whether the learning rate came back up between two steps, as at a warm restart."""
    rate = run.get("train", "lr")
    if rate is None:
        return False
    first, last = rate.step.searchsorted([since, until], side="right")
    rates = rate.value[max(first - 1, 0) : last + 1]
    if len(rates) < 2:
        return False
    lowest = rates.min()
    return bool(rates[-1] > 2 * lowest and rate.value[:first].max(initial=0) > 2 * lowest)


def span(run: Run, since: float, until: float) -> str:
    """How long a change took: "within two steps", "between step 400 and step 900"."""
    steps = until - since
    if run.unit != "entry" and 0 < steps <= _FEW_STEPS and steps == math.floor(steps):
        return f"within {counted(steps, run.unit)}"
    began, ended = place(run, since), place(run, until)
    return f"at {began}" if began == ended else f"between {began} and {ended}"


def lines_of(series: Series, *rows: int) -> list[int]:
    """The lines of these rows, each once, leaving out rows that the series does not have."""
    return list(dict.fromkeys(int(series.line[row]) for row in rows if 0 <= row < len(series)))
