"""Decides what is news in a growing log.

The rules run on a small view of the log. Thinning may bend what they see, so the view only ever
raises a suspicion: what is announced or acted on comes from one pass over all the values.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from mpdiag.analyzer import Analyzer
from mpdiag.diagnosis.model import Diagnosis
from mpdiag.live.lasting import holds, lasting_fault, may_last
from mpdiag.live.ledger import Ledger
from mpdiag.live.settled import is_settled
from mpdiag.parsing.records import Records
from mpdiag.rules.finding import Finding
from mpdiag.runs.assemble import assemble
from mpdiag.runs.model import Run

# A full pass each time the log grows by this factor finds what the view is too coarse for, and
# adds only a constant to the work per line.
_GROWTH = 1.5

Place = tuple[int, float]  # a line and a step: a progress bar has many steps on one line


class Alert(NamedTuple):
    finding: Finding
    run: Run
    is_new: bool  # not announced before
    is_lasting: bool  # it has just proved that it will not heal
    is_current: bool  # it still holds, in the latest run


class Guard:
    def __init__(self, analyzer: Analyzer, patience: int) -> None:
        self._analyzer, self._patience = analyzer, patience
        self.ledger = Ledger(analyzer.parser)
        self.records = Records()  # as last judged
        self.latest: Diagnosis | None = None
        self.verdict = "inconclusive"
        self.trainings = 0
        self._told: dict[tuple[str, str | None], Place] = {}  # how far each has been announced
        self._is_lost = False
        self._judged_size = 0
        self._finished_runs = 0  # the line before which no run is judged again
        self._doubts: dict[object, tuple[int, int]] = {}  # looks to skip, and the next number

    def look(self, is_quiet: bool = False) -> list[Alert]:
        """What is new in the ledger. `is_quiet` says that the log has paused."""
        ledger, alerts = self.ledger, []
        is_due = not ledger.whole_since or ledger.size > _GROWTH * self._judged_size
        if is_due or self._suspects(self._diagnose(ledger.view()), is_quiet):
            self._judged_size = ledger.size
            alerts = self.judge(ledger.everything(), is_quiet)
        ledger.thin()
        return alerts

    def judge(self, records: Records, is_quiet: bool = False) -> list[Alert]:
        """What is new in all the records of the log."""
        diagnoses = self._diagnose(records, whole=True)
        if len(diagnoses) > 1:
            self._finished_runs = diagnoses[-2].run.lines[0]
        return self.review(diagnoses, is_quiet)

    def review(
        self, diagnoses: list[Diagnosis], is_quiet: bool = True, is_over: bool = False
    ) -> list[Alert]:
        if not diagnoses:
            return []
        latest, alerts = diagnoses[-1], []
        lasting = self._newly_lasting(latest)
        self._is_lost |= lasting is not None
        for diagnosis in diagnoses:
            run, is_latest = diagnosis.run, diagnosis is latest
            news = list(self._news(diagnosis, is_quiet, is_over or not is_latest, lasting))
            for finding in diagnosis.findings:
                is_new = any(finding is other for other in news)
                if is_new or finding is lasting:
                    is_current = is_latest and holds(finding)
                    alerts.append(Alert(finding, run, is_new, finding is lasting, is_current))
                if is_new:
                    self._told[finding.rule, finding.metric] = _end(run)
        told = {f.severity for f in latest.findings if not self._is_untold(f)}
        calm = "inconclusive" if latest.verdict == "inconclusive" else "healthy"
        self.verdict = "failed" if "error" in told else "suspect" if "warning" in told else calm
        if alerts:
            self._doubts.clear()
        return alerts

    def _diagnose(self, records: Records, whole: bool = False) -> list[Diagnosis]:
        runs = assemble(records.lent())
        if whole:
            self.trainings = sum(run.get("train", "loss") is not None for run in runs)
        runs = [run for run in runs[:-1] if run.lines[1] >= self._finished_runs] + runs[-1:]
        diagnoses = [self._analyzer.judge.diagnose(run) for run in runs]
        self.records, self.latest = records, diagnoses[-1] if diagnoses else None
        return diagnoses

    def _suspects(self, diagnoses: list[Diagnosis], is_quiet: bool) -> bool:
        since, suspicions = self.ledger.whole_since, list[object]()
        for diagnosis in diagnoses:
            is_latest = diagnosis is diagnoses[-1]
            suspicions += (
                (finding.rule, finding.metric, finding.line * (finding.line >= since))
                for finding in self._news(diagnosis, is_quiet, not is_latest)
                if finding.line >= since or (is_latest and holds(finding))
            )
        if diagnoses and (lasting := self._newly_lasting(diagnoses[-1])):
            suspicions.append(lasting.rule)
        # One that the whole log does not bear out is looked into ever more rarely.
        doubts = {key: self._doubts.get(key, (0, 1)) for key in suspicions}
        self._doubts = {k: (s - 1, n) if s else (n, 2 * n) for k, (s, n) in doubts.items()}
        return any(not skips for skips, _ in doubts.values())

    def _newly_lasting(self, latest: Diagnosis) -> Finding | None:
        self._is_lost &= may_last(latest)
        return None if self._is_lost else lasting_fault(latest, self._patience)

    def _news(
        self, diagnosis: Diagnosis, is_quiet: bool, is_over: bool, lasting: Finding | None = None
    ) -> Iterator[Finding]:
        for finding in diagnosis.findings:
            key = finding.rule, finding.metric
            if finding.severity == "info":
                continue
            if self._is_untold(finding):
                if is_over or finding is lasting or is_settled(diagnosis.run, finding, is_quiet):
                    yield finding
            elif holds(finding) and finding.rule != "crash":
                # Later values may move its beginning, which does not make it another finding.
                self._told[key] = max(self._told[key], _end(diagnosis.run))

    def _is_untold(self, finding: Finding) -> bool:
        told = self._told.get((finding.rule, finding.metric))
        return told is None or (finding.line, finding.step or 0) > told


def _end(run: Run) -> Place:
    return run.lines[1], max((float(s.step[-1]) for s in run.series if len(s)), default=0)
