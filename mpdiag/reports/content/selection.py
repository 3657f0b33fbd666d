"""Which of a run's series are worth showing, and under what names."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from mpdiag.diagnosis.model import Diagnosis
from mpdiag.runs.model import Run, Series

TITLES = {
    "loss": "loss",
    "perplexity": "perplexity",
    "accuracy": "accuracy",
    "score": "score",
    "error_rate": "error rate",
    "grad_norm": "gradient norm",
    "loss_scale": "loss scale",
    "lr": "learning rate",
    "throughput": "throughput",
    "step_time": "step time",
    "data_time": "data time",
    "memory": "memory",
    "skipped": "skipped steps",
    "overflow": "skipped steps",
    "other": "other values",
}
# Of each of these, the first kind that the run has tells how the training went.
_RESULTS = (("loss", "perplexity"), ("accuracy", "score", "error_rate"))
CONTROLS = ("grad_norm", "loss_scale", "lr")
_PER_KIND = 4


def shown_series(diagnosis: Diagnosis) -> dict[str, list[Series]]:
    """By kind, in reading order: the results, the controls, and whatever a finding is about."""
    cited = {finding.metric for finding in diagnosis.findings}
    present: dict[str, list[Series]] = {}
    for series in sorted(diagnosis.run.series, key=lambda series: series.split != "train"):
        # A number of no known kind that hardly changes is a setting, not a curve.
        if len(series) and (series.kind != "other" or varies(series) or series.label in cited):
            present.setdefault(series.kind if series.kind in TITLES else "other", []).append(series)
    kinds = [kind for kind in TITLES if kind in present]
    results = [next((kind for kind in group if kind in present), None) for group in _RESULTS]
    wanted = {*results, *CONTROLS} & present.keys() or set(kinds[:2])

    shown = {}
    for kind in kinds:
        main = _main(present[kind]) if kind in wanted else []
        labels = [series.label for series in present[kind] if series.label in cited]
        labels = list(dict.fromkeys([series.label for series in main] + labels))[:_PER_KIND]
        if labels:
            shown[kind] = [series for series in present[kind] if series.label in labels]
    return shown


def _main(of_one_kind: list[Series]) -> list[Series]:
    """For each split, the series that plays the role, or failing that its first two."""
    main = []
    for split in ("train", "eval"):
        own = [series for series in of_one_kind if series.split == split]
        main += [series for series in own if series.metric == series.kind] or own[:2]
    return main


def varies(series: Series) -> bool:
    value = series.value
    halves = np.array([value[0], value.min(), value.max()]) / 2  # or a difference may overflow
    return not np.isclose(halves, halves[0], rtol=0.1, atol=0).all()


def series_title(series: Series) -> str:
    """As in "train loss", "learning rate" or "eval mAP"."""
    name = TITLES.get(series.kind, series.name) if series.metric == series.kind else series.name
    needs_no_split = series.kind in CONTROLS and series.split == "train"
    return name if needs_no_split or series.split in name.lower() else f"{series.split} {name}"


def step_range(series: Iterable[Series]) -> tuple[float, float] | None:
    ends = [float(step) for one in series if len(one) for step in (one.step[0], one.step[-1])]
    return (min(ends), max(ends)) if ends else None


def last_step(run: Run) -> float | None:
    return float(run.spine.step[-1]) if run.spine else None
