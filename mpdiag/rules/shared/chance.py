"""Finds the stretch at a run's end in which the model does no better than a guess."""

from __future__ import annotations

import math
from collections.abc import Iterator
from fractions import Fraction
from typing import Literal, NamedTuple

import numpy as np

from mpdiag.parsing.arrays import Floats
from mpdiag.parsing.names import is_distance
from mpdiag.rules.shared.broken import broken_from
from mpdiag.rules.shared.curve import chases_moving_target
from mpdiag.rules.shared.extent import long_enough, shows_start, warming_up
from mpdiag.rules.shared.memo import per_run
from mpdiag.rules.shared.stats import block_medians, median, near, sample, trailing
from mpdiag.rules.shared.trend import (
    accuracy_of,
    between,
    change,
    final_level,
    finite,
    onset,
    scatter,
)
from mpdiag.runs.model import Run, Series

# Any level is near 1/K or ln K for some K, so only the counts that data sets have are guessed.
_USUAL_CLASSES = (2, 3, 4, 5, 10, 20, 100, 200, 1000)
# Class shares in a finite sample, and a model that hops between classes, move accuracy this far.
MARGIN = 0.05
_SMALL_SET = 32  # examples
_LARGEST_UNIFORM = 20  # a million classes, in bits


class Chance(NamedTuple):
    stretch: Series  # the accuracy, or else the loss, from where it is at chance
    level: float
    classes: int | None  # None where the level is one class's share
    source: Literal["given", "loss", "accuracy"]  # what told the number of classes
    best: float | None = None  # the level that it fell back from


@per_run
def at_chance(run: Run, margin: float = MARGIN) -> Chance | None:
    if chases_moving_target(run):  # a discriminator at chance is the aim
        return None
    shown = (accuracy_of(run, "eval"), accuracy_of(run, "train"))
    # An accuracy that is always 0 was never computed, or belongs to a regression.
    accuracies = [series for series in shown if series and series.value.any()]
    found = [
        chance
        for chance in _candidates(run, accuracies, margin)
        if chance
        and (
            _is_dead(run, chance)
            or (_is_lasting(run, chance) and not _is_belied(chance, accuracies, margin))
        )
    ]
    return min(found, key=_weakness, default=None)


def uniform_loss(run: Run, classes: int) -> float:
    """The loss of an even guess, as this log would print it."""
    loss = math.log(classes, float(run.facts.get("loss_base", math.e)))
    divided = run.facts.get("loss_divided_by_devices")
    return loss / float(run.facts.get("devices") or 1) if divided else loss


def _weakness(chance: Chance) -> tuple[bool, bool]:
    """Few values say little, and the classes of an eval set are less often even."""
    is_guessed = chance.source == "accuracy" and chance.best is None
    return len(chance.stretch) < 5, is_guessed and chance.stretch.split == "eval"


def _candidates(run: Run, accuracies: list[Series], margin: float) -> Iterator[Chance | None]:
    given = int(run.facts.get("classes", 0))
    uniform = _on_uniform_loss(run, given, accuracies)
    classes = given if given > 1 else uniform.classes if uniform else None
    for series in accuracies:
        chance = _on_one_in(series, classes, margin) if classes else _on_round_share(run, series)
        if chance and classes:
            chance = chance._replace(source="given" if given > 1 else "loss")
        yield chance or _on_one_class(run, series)
    if uniform:
        yield uniform._replace(source="given" if given > 1 else "loss")


def _is_dead(run: Run, chance: Chance) -> bool:
    """A slow start wavers. Only a dead network gives ln K to four digits, batch after batch."""
    last = chance.stretch.value[-15:]
    if chance.stretch.kind != "loss" or not chance.classes or len(last) < 15 or warming_up(run):
        return False
    return bool(np.abs(last - uniform_loss(run, chance.classes)).max() < 1e-4)


def _is_belied(chance: Chance, accuracies: list[Series], margin: float) -> bool:
    """Whether some accuracy meanwhile beats the guess. Fitting the training set alone does not."""
    stretch = chance.stretch
    guess = 1 / chance.classes if chance.classes else chance.level
    others = (
        between(series, stretch.step[0]).value
        for series in accuracies
        if stretch.kind == "loss" or (series.split, stretch.split) == ("eval", "train")
    )
    return any(final_level(values) > guess + 2 * margin for values in others)


def _on_uniform_loss(run: Run, given: int, accuracies: list[Series]) -> Chance | None:
    """The loss sits on ln K."""
    loss = run.get("train", "loss") or run.get("eval", "loss")
    if not loss or run.facts.get("loss_function", "cross-entropy") != "cross-entropy":
        return None
    if is_distance(loss.name):
        return None
    late = loss.value[-max(3, len(loss) // 3) :]
    level = median(late)
    if not 0 < level < _LARGEST_UNIFORM or not np.isfinite(sample(late)).all():
        return None
    counts = [given] if given > 1 else _likely_counts(level, scatter(late), accuracies)
    classes = min(counts, key=lambda count: abs(uniform_loss(run, count) - level))
    uniform = uniform_loss(run, classes)
    if not abs(level - uniform) <= min(0.012 * uniform, 0.025):
        return None
    loss = finite(loss)
    spread = 0.0 if late.min() == late.max() else scatter(loss.value)  # wild, and then dead
    start = onset(near(loss.value, uniform, 0.015 * uniform + 2 * spread))
    stretch = loss.take(slice(start, None))
    if len(stretch) < 4 or spread > 0.05 * uniform or change(stretch.value).falls_by(0.005):
        return None
    best = float(block_medians(loss.value, 32, 3).level.min())
    # A loss can pass or end on any value, so it takes more to show that this one is no accident.
    miss = abs(level - uniform) + spread
    is_pinned = miss < uniform / 1000
    if best < (0.95 if is_pinned else 0.8) * uniform:
        return Chance(stretch, level, classes, "loss", best) if is_pinned else None
    began_there = shows_start(run, loss) and (loss.value[0] < 1.15 * uniform or start <= 1)
    is_close = miss < (uniform / 100 if given > 1 else 0.005) and _losses_near(run, uniform)
    is_meant = began_there or is_close or _agrees(accuracies, classes)
    is_most = start <= len(loss) / (2 if is_pinned else 5)
    return Chance(stretch, level, classes, "loss") if is_meant and is_most else None


def _losses_near(run: Run, level: float) -> bool:
    losses = [finite(series) for series in run.series if series.metric == "loss"]
    return bool(losses) and all(abs(final_level(s.value) / level - 1) < 0.05 for s in losses)


def _likely_counts(level: float, spread: float, accuracies: list[Series]) -> list[int]:
    """The usual class counts, and any other that a loss matches too well for an accident."""
    nearest, power = max(2, round(math.exp(level))), 2 ** max(1, round(level / math.log(2)))
    counts = list(_USUAL_CLASSES)
    for count, gap in ((nearest, 1 / nearest), (power, math.log(2))):
        if abs(level - math.log(count)) + spread < gap / 200:
            counts.append(count)
    if nearest < 100 and _agrees(accuracies, nearest):
        counts.append(nearest)
    # A usual count that fits is likelier than its neighbour, which may fit a little better.
    return [count for count in counts if abs(level - math.log(count)) < 0.025][:1] or counts


def _agrees(accuracies: list[Series], classes: int) -> bool:
    return any(abs(_last_mean(series) * classes - 1) < 0.15 for series in accuracies)


def _on_one_in(series: Series, classes: int, margin: float) -> Chance | None:
    """The accuracy is no better than 1/K."""
    ceiling = 1 / classes + min(margin, 1 / classes)
    if not _last_mean(series) <= ceiling:
        return None
    spread = float(sample(series.value[-max(3, len(series) // 5) :]).std())
    stretch = series.take(slice(onset(series.value <= ceiling + spread), None))
    if not stretch or change(stretch.value).rises_by(min(margin, 1 / classes) / 2):
        return None
    return Chance(stretch, _mean(stretch.value), classes, "accuracy", _fallen_from(series, ceiling))


def _on_round_share(run: Run, series: Series) -> Chance | None:
    """The accuracy is so close to 1/K that it tells K."""
    level = _last_mean(series)
    classes = min(_USUAL_CLASSES, key=lambda count: abs(level * count - 1))
    miss = abs(level * classes - 1)
    if miss > 0.15 or not (chance := _on_one_in(series, classes, 0.15 / classes)):
        return None
    if chance.best is not None:
        return chance
    miss = abs(chance.level * classes - 1)
    is_exact = miss + scatter(chance.stretch.value) * classes < 0.004
    if is_exact and not change(series.value).rises_by(0.01 / classes):
        return chance
    is_meant = _cannot_have_converged(run, series) or _losses_near(run, uniform_loss(run, classes))
    is_whole = is_meant and len(chance.stretch) >= 0.8 * len(series)
    is_level = not change(series.value).rises_by(0.02 / classes)
    return chance if miss < 0.04 and is_whole and is_level and not _learns(run, series) else None


def _on_one_class(run: Run, series: Series) -> Chance | None:
    """The accuracy repeats exactly, as it does when every answer is the same."""
    level = float(series.value[-1])
    stretch = series.take(slice(-trailing(series.value == level), None))
    if len(stretch) < 4 or not 0 < level < 1:
        return None
    # One answer for all cannot cost less than the entropy of being right or wrong.
    floor = -level * math.log(level) - (1 - level) * math.log(1 - level)
    losses = list(filter(None, (run.get(series.split, "loss"), run.get("train", "loss"))))
    if any(0 < final_level(loss.value) < 0.95 * floor for loss in losses):
        return None
    if not losses and level > 0.9:  # far more often a good model than a rare class
        return None
    if (best := _fallen_from(series, level)) is not None:
        is_clear = best > level + MARGIN or broken_from(run) is not None
        return Chance(stretch, level, None, "accuracy", best) if is_clear else None
    if len(stretch) < 0.75 * len(series) or _learns(run, stretch) or _is_frozen(run, stretch):
        return None
    # A sound model's score on a small set can repeat too, once it has risen.
    is_coarse = abs(Fraction(level).limit_denominator(_SMALL_SET) - level) < 1e-4
    if is_coarse and (series.value[0] < level or _learns(run, series, first_moments=0)):
        return None
    train = accuracy_of(run, "train")
    if train and series.split == "eval" and final_level(train.value) > level + MARGIN:
        return None
    # Even a converged model's training accuracy wavers, with dropout and augmentation.
    is_telling = (series.split == "train" and level < 0.9) or _cannot_have_converged(run, series)
    return Chance(stretch, level, None, "accuracy") if is_telling else None


def _cannot_have_converged(run: Run, series: Series) -> bool:
    return shows_start(run, series) or broken_from(run) is not None


def _last_mean(series: Series) -> float:
    return _mean(series.value[-max(3, len(series) // 5) :])


def _mean(values: Floats) -> float:
    # The median of small batches' accuracies is a multiple of one over the batch size.
    some = sample(values)
    return float(some.sum() / len(some))


def _fallen_from(series: Series, level: float) -> float | None:
    """The best level held earlier, where that was a third of the way from here to perfect."""
    levels = block_medians(series.value, 32, 3 if len(series) > 30 else 1).level
    best = float(levels.max())
    return best if best > level + (1 - level) / 3 and best > level + 4 * scatter(levels) else None


def _learns(run: Run, series: Series, first_moments: float = 0.1) -> bool:
    """Whether the train loss clearly falls over a stretch, its first moments aside."""
    loss = run.get("train", "loss")
    loss = finite(between(loss, series.step[int(first_moments * len(series))])) if loss else None
    return loss is not None and len(loss) > 1 and change(loss.value).falls_by(0.03)


def _is_frozen(run: Run, stretch: Series) -> bool:
    rate = run.get("train", "lr")
    return rate is not None and median(between(rate, stretch.step[0]).value) == 0


def _is_lasting(run: Run, chance: Chance) -> bool:
    stretch = chance.stretch
    if chance.best is not None:
        return len(stretch) >= 4
    # A few evaluations can span a long training, and the more classes, the slower the start.
    loss = run.get("train", "loss")
    clock = stretch
    if loss and len(loss) > len(stretch) >= 3:
        # The value before the stretch is where the time at chance began to run.
        clock = loss.take(slice(max(0, int(loss.step.searchsorted(stretch.step[0])) - 1), None))
    patience = max(1, (chance.classes or 1) / 50)
    # A loss on ln K in a late excerpt has had all the earlier steps in which to leave it.
    aged = chance.source != "accuracy"
    return long_enough(run, clock, patience, aged=aged) and not warming_up(run)
