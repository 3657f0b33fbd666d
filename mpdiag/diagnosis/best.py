"""The best result that a run reached."""

from __future__ import annotations

import math

import numpy as np

from mpdiag.diagnosis.chains import never_learned
from mpdiag.parsing.names import meaning_of
from mpdiag.parsing.records import Split
from mpdiag.rules.finding import Finding
from mpdiag.rules.shared.stats import median
from mpdiag.rules.shared.trend import HIGHER_IS_BETTER
from mpdiag.runs.model import Run, Series
from mpdiag.wording import measured

# The result to report: held-out before training, and what the owner cares for before the loss.
_BEST: tuple[tuple[Split, str], ...] = (
    *(("eval", kind) for kind in ("accuracy", "score", "error_rate", "loss", "perplexity")),
    *(("train", kind) for kind in ("loss", "perplexity", "accuracy")),
)
_BATCHES = 200  # a train series longer than this is of single batches, whose best is only luck


def best_result(run: Run, findings: list[Finding]) -> str:
    """The best result from before the run broke: "eval accuracy 98.1% at epoch 12"."""
    if any(never_learned(finding) and finding.until is None for finding in findings):
        return ""
    broken = [
        finding.step
        for finding in findings
        if finding.rule in ("nan-onset", "saturated-loss", "false-accuracy")
        and finding.step is not None
        and finding.severity != "info"
        and finding.until is None
        and "resumed_at" not in finding.details
    ]
    for split, kind in _BEST:
        of_kind = run.of_kind(kind, split)
        series = next((s for s in of_kind if s.metric == kind), next(iter(of_kind), None))
        if series and (words := _best_of(run, series, min(broken, default=math.inf))):
            return words
    return ""


def _best_of(run: Run, series: Series, stop: float) -> str:
    # An evaluation before the first update proves nothing.
    start = int(series.step[0] == 0 and series.split == "eval" and run.unit == "step")
    values = series.value[start : series.step.searchsorted(stop)]
    is_role = series.metric == series.kind
    name = series.metric if is_role else series.name
    if not meaning_of(name).split:
        name = f"{series.split} {name}"
    if series.split == "train" and len(values) > _BATCHES:
        level = median(values[-len(values) // 20 :])
        words = f"{name} about {measured(level, series.metric)} at the end"
        return words if math.isfinite(level) else ""
    finite = np.isfinite(values)
    if not (finite.any() and values.any()):
        return ""
    best, worst = (np.max, -np.inf) if series.kind in HIGHER_IS_BETTER else (np.min, np.inf)
    row = int((values == best(values, where=finite, initial=worst)).argmax())
    where = run.where(series.step[start + row])
    return f"{name} {measured(values[row], series.metric)} at {where}"
