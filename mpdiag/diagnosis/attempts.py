"""Faults of the attempts that a resume went back on."""

from __future__ import annotations

import math
from collections.abc import Iterator

from mpdiag.rules.finding import Finding
from mpdiag.rules.shared.stats import first
from mpdiag.runs.model import Run


def left_behind(
    run: Run, attempt: Run, found: list[Finding], known: list[Finding]
) -> Iterator[Finding]:
    """Of an attempt's findings, those in the steps that were done again, as warnings."""
    series, lost = run.spine, attempt.spine
    if not series or not lost:
        return
    again = first(series.line > lost.line.max())
    resumed_at = math.inf if again is None else float(series.step[again])
    seen = {(finding.rule, finding.line) for finding in known}
    for finding in found:
        step = finding.step
        is_new = finding.severity != "info" and (finding.rule, finding.line) not in seen
        if is_new and step is not None and step >= resumed_at:
            came_back = any(f.rule == finding.rule and f.severity == "error" for f in known)
            finding.severity = "warning"
            finding.details["resumed_at"] = int(lost.line.max())
            finding.details["recovered"] = bool(series.step[-1] > step) and not came_back
            finding.message += f"; the run was resumed from {run.where(resumed_at)}"
            yield finding
