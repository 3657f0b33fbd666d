"""Runs the chosen rules on a run, and tells their findings as one story."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from mpdiag.cores import shared
from mpdiag.diagnosis.attempts import left_behind
from mpdiag.diagnosis.best import best_result
from mpdiag.diagnosis.chains import Chain, chains_of, is_past
from mpdiag.diagnosis.ending import ending
from mpdiag.diagnosis.explain import MOST, explain
from mpdiag.diagnosis.model import Diagnosis, NotChecked
from mpdiag.diagnosis.remarks import remarks_on, to_log_next_time
from mpdiag.diagnosis.restart import restart_of
from mpdiag.diagnosis.scene import Scene
from mpdiag.diagnosis.summary import sentence, tell
from mpdiag.errors import UsageError, one_of
from mpdiag.options import Options
from mpdiag.parsing.names import RESULTS
from mpdiag.parsing.records import Fact
from mpdiag.rules import Rule, all_rules
from mpdiag.rules.finding import Finding
from mpdiag.runs.model import Run
from mpdiag.wording import counted, number

_HANDFUL = 4  # so few values show a disaster, but not its absence
_ABSURD_LOSS = 1e20  # even squared errors on unscaled targets stay far below this
# These say nothing of whether the model is learning soundly.
_OUTSIDE_TRAINING = ("crash", "slowdown", "data-wait", "memory-growth")


class Judge:
    def __init__(self, options: Options) -> None:
        rules = all_rules()
        selected = [one_of(name, rules, "--select") for name in options.select] or list(rules)
        ignored = [one_of(name, rules, "--ignore") for name in options.ignore]
        self._rules = [rules[name] for name in dict.fromkeys(selected) if name not in ignored]
        self._is_partial = len(self._rules) < len(rules)
        self._parameters = _parameters(options.parameters, rules)
        self._facts: dict[str, Fact] = {f"target_{m}": v for m, v in options.targets.items()}
        if options.classes is not None:
            self._facts["classes"] = options.classes
        self._names_roles = bool(options.metrics)

    def diagnose_all(self, runs: Sequence[Run], read_whole: bool, cores: int) -> list[Diagnosis]:
        def told(run: Run) -> dict[str, Any]:  # the run itself is too large to send back
            return {k: v for k, v in vars(self.diagnose(run, read_whole)).items() if k != "run"}

        stories = zip(runs, shared(told, runs, cores), strict=True)
        return [Diagnosis(self._informed(run), **story) for run, story in stories]

    @np.errstate(all="ignore")  # NaN and infinity are ordinary values here
    def diagnose(self, run: Run, read_whole: bool = True) -> Diagnosis:
        run = self._informed(run)
        findings, not_checked = self._check(run)
        found_in = {id(finding): run for finding in findings}
        for attempt in map(self._informed, run.abandoned):
            # The run keeps every event, so its crashes are all known already.
            found, _ = self._check(attempt, skip=("crash",))
            for finding in left_behind(run, attempt, found, findings):
                findings.append(finding)
                found_in[id(finding)] = attempt
        for finding in findings:
            if finding.severity == "error" and is_past(finding):
                finding.severity = "warning"

        chains = chains_of(findings)
        for chain in chains:
            _explain(Scene(found_in[id(chain[0])], chain, findings))
        diagnosis = Diagnosis(run, "healthy", "", [f for chain in chains for f in chain])
        diagnosis.not_checked = not_checked
        diagnosis.best = best_result(run, findings)
        crashed = any(f.rule == "crash" and not is_past(f) for f in findings)
        diagnosis.ended, stop = ending(run, crashed)
        faults = [chain for chain in chains if chain[0].severity != "info"]
        diagnosis.remarks = list(remarks_on(run, faults, self._names_roles))
        if faults:
            _tell_faults(diagnosis, faults)
        else:
            self._tell_calm(diagnosis, read_whole)
        diagnosis.summary = f"{diagnosis.summary} {stop}".rstrip()
        for version in run.versions:
            version.answers.clear()
        return diagnosis

    def _informed(self, run: Run) -> Run:
        """The run with what the user has said of it."""
        if not self._facts:
            return run
        lines = {name: line for name, line in run.fact_lines.items() if name not in self._facts}
        return replace(run, facts=run.facts | self._facts, fact_lines=lines)

    def _check(
        self, run: Run, skip: Collection[str] = ()
    ) -> tuple[list[Finding], list[NotChecked]]:
        findings: list[Finding] = []
        not_checked = []
        for rule in self._rules:
            if why := rule.lacks(run):
                not_checked.append(NotChecked(rule.name, why))
            elif rule.name not in skip:
                findings += rule.check(run, **self._parameters.get(rule.name, {}))
        return findings, not_checked

    def _tell_calm(self, diagnosis: Diagnosis, read_whole: bool) -> None:
        """A run with no fault is healthy only if there was enough to judge it by."""
        values = max((len(s) for s in diagnosis.run.series if s.kind in RESULTS), default=0)
        loss = diagnosis.run.get("train", "loss")
        unable = {*_OUTSIDE_TRAINING, *(rule for rule, _ in diagnosis.not_checked)}
        if not values:
            doubt = "the log holds no loss or accuracy to judge the training by"
            diagnosis.log_next_time = (
                "The train loss at each step or epoch. If it is here under another name,"
                " pass `--metric NAME=loss`."
            )
        elif all(rule.name in unable for rule in self._rules):
            doubt = "none of the chosen rules could judge the training"
        elif loss and abs(last := float(loss.value[-1])) > _ABSURD_LOSS:
            doubt = f"no rule holds, but a loss of {number(last)} is no sign of health"
        elif not read_whole:
            doubt = "nothing is wrong in what could be read, but a part of the log was left out"
        elif values <= _HANDFUL:
            doubt = (
                f"nothing is wrong in {counted(values, 'value')}, but that is too little to judge"
            )
            diagnosis.log_next_time = "The train loss more often, or for longer."
        else:
            by = " by the chosen rules" if self._is_partial else ""
            finished = ", and the run finished" if diagnosis.ended == "finished" else ""
            diagnosis.summary = f"No fault found{by}{finished}."
            return
        diagnosis.verdict, diagnosis.summary = "inconclusive", sentence(doubt)


def _parameters(
    given: Mapping[str, float], rules: Mapping[str, Rule]
) -> dict[str, dict[str, float]]:
    chosen: dict[str, dict[str, float]] = {}
    for key, value in given.items():
        name, _, parameter = key.partition(".")
        rule = rules[one_of(name, rules, "--set")]
        known = [f"{name}.{parameter.name}" for parameter in rule.parameters]
        if not known:
            raise UsageError(f"--set: {name} has no parameters")
        one_of(key, known, "--set")
        if not 0 < value < math.inf:
            raise UsageError(f"--set {key}: must be a finite number above 0")
        chosen.setdefault(name, {})[parameter] = value
    return chosen


def _explain(scene: Scene) -> None:
    """What follows from a fault has that fault as its cause, and the same cure."""
    root, *consequences = scene.chain
    root.causes, root.advice = explain(scene)
    for finding in consequences:
        cause = next(other for other in scene.chain if other.rule == finding.follows)
        place = scene.run.cite(cause.line)
        finding.causes = [f"It follows from the {cause.rule} on {place}.", *root.causes[:1]]
        finding.advice = list(root.advice)


def _tell_faults(diagnosis: Diagnosis, chains: list[Chain]) -> None:
    run, root = diagnosis.run, chains[0][0]
    has_failed = any(finding.severity == "error" for finding in diagnosis.findings)
    diagnosis.verdict = "failed" if has_failed else "suspect"
    diagnosis.summary = tell(run, chains)
    diagnosis.causes, diagnosis.advice = list(root.causes), list(root.advice)
    # A crash that has nothing to do with the first fault would end the next run too.
    for other, *_ in chains[1:]:
        seen = other.details
        if other.rule != "crash" or other.severity != "error" or root.rule == "crash":
            continue
        if not (seen["after_end"] or seen["whole_job"] or seen["title"] == "terminated"):
            steps = [step for step in other.advice if not step.startswith("Resume")][:1]
            kept = diagnosis.advice[: MOST - len(steps)]
            diagnosis.advice = kept + [f"For the crash, {s[0].lower()}{s[1:]}" for s in steps]
            break
    restart = restart_of(run, chains)
    diagnosis.restart, diagnosis.restart_note, diagnosis.last_good_checkpoint = restart
    diagnosis.log_next_time = to_log_next_time(run, root)
