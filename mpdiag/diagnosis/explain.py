"""Ranks the causes of a chain of findings by the evidence in its log, and chooses the advice."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from itertools import zip_longest
from typing import NamedTuple

from mpdiag.diagnosis.clues import holds
from mpdiag.diagnosis.scene import Scene
from mpdiag.knowledge.causes import Cause, all_causes, spell, without_fp16
from mpdiag.knowledge.crashes import identify
from mpdiag.rules.finding import Finding
from mpdiag.runs.model import Run

MOST = 3  # causes, and steps of advice
_CITED = 2  # clues for each cause
_SIGNATURE_SCORE = 3
# Beside a cause this many times likelier, another would only distract.
_OUTWEIGHED = 2.5
_IF_FP16 = "If this run is in fp16, "


class Explanation(NamedTuple):
    causes: list[str]
    advice: list[str]


class _Ranked(NamedTuple):
    score: float
    text: str
    seen: list[str]
    advice: list[str]


def dialects(run: Run) -> tuple[str, ...]:
    """Whose option names the run's owner uses, the most particular first."""
    return (*run.formats, str(run.facts.get("library", "")))


def explain(scene: Scene) -> Explanation:
    ranked = sorted(_weighed(scene), key=lambda cause: -cause.score)
    told = [c for c in ranked[:MOST] if c.score >= max(1, ranked[0].score / _OUTWEIGHED)]
    # One step for each cause comes before a second step for any.
    rounds = zip_longest(*(cause.advice for cause in told))
    chosen = list(dict.fromkeys(step for steps in rounds for step in steps if step))[:MOST]
    in_order = dict.fromkeys(step for cause in told for step in cause.advice if step in chosen)
    return Explanation(list(_cited(told)), list(in_order))


def _cited(causes: list[_Ranked]) -> Iterator[str]:
    """Each cause, then apart from it what the log shows. No clue is cited twice."""
    used: set[str] = set()
    for cause in (cause for cause in causes if cause.text):
        cited = [words for words in cause.seen if words not in used][:_CITED]
        used.update(cited)
        yield f"{cause.text}." + (f" In the log: {'; '.join(cited)}." if cited else "")


def _candidates(root: Finding) -> Iterator[Cause]:
    rule = root.rule
    if root.rule == "crash":
        signature, _ = identify(str(root.details["error"]))
        if signature.numerical and not signature.causes:
            rule = "loss-scale-collapse" if "scale" in signature.title else "nan-onset"
        advice = signature.advice
        if not (signature.title or advice) and "frame" in root.details:
            advice = [
                f"Start at `{root.details['frame']}`, the last of your own lines in the traceback."
            ]
        for index, text in enumerate(signature.causes or [""] * bool(advice)):
            yield Cause(text.removesuffix("."), _SIGNATURE_SCORE - index, advice)
    yield from (cause for cause in all_causes() if rule in cause.rules)


def _weighed(scene: Scene) -> Iterator[_Ranked]:
    precision, spoken = scene.precision, dialects(scene.run)
    test = partial(holds, scene)
    for cause in _candidates(scene.root):
        if cause.fp16 and not _may_be_fp16(scene):
            continue
        if not all(map(test, cause.needs)) or any(map(test, cause.unless)):
            continue
        weights = {name: weight for name, weight in cause.weights.items() if test(name)}
        in_favour = sorted((n for n in weights if weights[n] > 0), key=lambda n: -weights[n])
        seen = (test(name) for name in (*cause.needs, *in_favour))
        text, cited = cause.text, [words for words in seen if isinstance(words, str)]
        apt = [name for name in cause.advice if not (name in cause.skip and test(cause.skip[name]))]
        advice = [step for name in apt if (step := spell(name, spoken))]
        score = cause.prior + sum(weights.values())
        if cause.fp16 and precision is None:
            text, advice, score = _hedged(text), [_hedged(step) for step in advice[:1]], score - 0.5
        yield _Ranked(score, text, cited, advice)


def _may_be_fp16(scene: Scene) -> bool:
    if scene.precision:
        return scene.precision.name == "fp16"
    facts = scene.run.facts
    return facts.get("device") != "cpu" and facts.get("framework") not in without_fp16()


def _hedged(sentence: str) -> str:
    return _IF_FP16 + sentence[0].lower() + sentence[1:]
