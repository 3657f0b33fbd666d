"""A run as it stood around the beginning of a fault."""

from __future__ import annotations

import math
from functools import cached_property

import numpy as np

from mpdiag.diagnosis.chains import Chain
from mpdiag.diagnosis.precision import Precision, precision_of
from mpdiag.parsing.arrays import Floats
from mpdiag.parsing.records import Fact
from mpdiag.rules.finding import Finding
from mpdiag.runs.model import Run, Series
from mpdiag.wording import counted

Seen = str | bool | None


class Scene:
    """One chain of findings, in the run that it was found in."""

    def __init__(self, run: Run, chain: Chain, findings: list[Finding]) -> None:
        self.run, self.chain, self.findings, self.root = run, chain, findings, chain[0]
        self.step = math.inf if self.root.step is None else self.root.step
        self.loss = run.get("train", "loss")
        self.seen: dict[str, Seen] = {}  # by condition

    @cached_property
    def row(self) -> int:
        """How many train losses came before the fault."""
        if not self.loss:
            return 0
        row = int(self.loss.step.searchsorted(self.step))
        # A message takes the step of the last value before it, which was still sound.
        is_message = self.root.rule == "crash" or self.root.details.get("order") == "message"
        return min(row + is_message, len(self.loss))

    @cached_property
    def precision(self) -> Precision | None:
        has_scaler = self.found("loss-scale-collapse") is not None
        return precision_of(self.run, has_scaler)

    @cached_property
    def shows_start(self) -> bool:
        if not self.loss:
            return False
        steps = self.loss.step
        return bool(steps[0] <= max(1, 1.5 * (steps[:2][-1] - steps[0])))

    def until_now(self, metric: str) -> Series | None:
        """A train series up to and with the fault's first step."""
        series = self.run.get("train", metric)
        return series and series.take(slice(int(series.step.searchsorted(self.step, "right"))))

    def since(self, series: Series | None) -> Floats:
        return series.value[series.step.searchsorted(self.step) :] if series else np.empty(0)

    def detail(self, name: str) -> Fact | None:
        """What any finding of the chain, crashes apart, saw under this name."""
        seen = (f.details.get(name) for f in self.chain if f.rule != "crash")
        return next((value for value in seen if value is not None), None)

    def found(self, rule: str) -> Finding | None:
        return next((finding for finding in self.findings if finding.rule == rule), None)

    def ago(self, step: float) -> str:
        gap = self.step - step
        return f"{counted(gap, self.run.unit)} earlier" if gap % 1 == 0 and gap else "just before"
