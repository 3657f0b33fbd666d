"""Training has stopped gaining.

Every converged run ends flat, so this is a warning in two cases only:

- the run gained nothing after its first moments: no loss falls and no score rises;
- it levels off short of `--target`, or of the published result of a recipe that the log itself
  identifies and runs in full. The message says which recipe was assumed, and why.

A run that learned, and then spent most of its steps without further gain, gets an `info`.

Not to be confused with an excerpt or a resumed run, which may be flat because it is late; with a
loss that is NaN, saturated or diverged; or with adversarial, reinforcement and diffusion losses,
which need not fall.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Annotated

from mpdiag.parsing.arrays import Floats
from mpdiag.parsing.names import RESULTS
from mpdiag.rules.finding import Finding, Guide, Severity
from mpdiag.rules.shared.broken import broken_from
from mpdiag.rules.shared.chance import at_chance
from mpdiag.rules.shared.curve import chases_moving_target, lines_of
from mpdiag.rules.shared.extent import long_enough, shows_start, warming_up
from mpdiag.rules.shared.goals import Goal, goals
from mpdiag.rules.shared.stats import block_medians, first, median, near
from mpdiag.rules.shared.trend import (
    LOWER_IS_BETTER,
    accuracy_of,
    between,
    change,
    final_level,
    finite,
    scatter,
)
from mpdiag.runs.model import Run, Series
from mpdiag.wording import counted, measured, number, percent

# Details:
#   frozen     the values repeat exactly
#   short_of   there is a target, and the run levels off short of it
#   recipe     the key in knowledge/recipes.toml, where the target is a recipe's


def lacks(run: Run) -> str | None:
    return None if any(s.kind in RESULTS for s in run.series) else "no loss or accuracy"


def check(
    run: Run,
    *,
    gain: Annotated[
        float, "a loss that falls by less than this share is flat; slow sound runs gain 2% or more"
    ] = 0.01,
    first_moments: Annotated[
        float, "the share of a run in which even a dead network learns the classes' frequencies"
    ] = 0.1,
) -> Iterator[Finding]:
    broken = broken_from(run)
    stop = math.inf if broken is None else broken
    found = [_short_of(run, goal, stop) for goal in goals(run)]
    loss = run.get("train", "loss") or run.get("eval", "loss")
    loss = finite(between(loss, -math.inf, stop)) if loss else None
    if loss and long_enough(run, loss) and not chases_moving_target(run):
        settled = loss.take(slice(max(1, int(first_moments * len(loss))), None))
        if settled and _gained_nothing(run, loss, settled, gain, stop):
            found = [_flat_from_start(run, loss, settled)]
        elif not any(found) and broken is None:
            found = [_converged(run, loss, gain)]
    for finding in filter(None, found):
        finding.until = broken
        yield finding


def _gained_nothing(run: Run, loss: Series, settled: Series, gain: float, stop: float) -> bool:
    trend = change(settled.value)
    size = abs(trend.before)
    if not abs(trend.fall) < 5 * gain * size + min(trend.doubt, size / 10) or warming_up(run):
        return False
    if trend.before - loss.value[0] > abs(loss.value[0]) + trend.doubt:  # it blew up at once
        return False
    chance = at_chance(run)
    if chance and chance.best is None and chance.stretch.split in (loss.split, "eval"):
        return not trend.falls_by(3 * gain)
    # A loss that scatters by a fifth tells of the batch or the noise level drawn.
    spread = scatter(settled.value)
    if spread > size / 5 or not shows_start(run, loss):
        return False
    # One that creeps down may be leaving a slow start.
    if trend.falls_by(gain / 5) and not long_enough(run, loss, patience=3):
        return False
    # One that halved may have converged at once; after a smaller drop it must stop dead.
    dropped = loss.value[0] - trend.after - 3 * spread
    leftover = median(settled.value[: max(1, len(loss) // 20)]) - trend.after
    if dropped > size or (dropped > size / 5 and (len(loss) < 20 or leftover > gain * size)):
        return False
    results = [between(s, settled.step[0], stop) for s in run.series if s.kind in RESULTS]
    accuracies = filter(None, (accuracy_of(run, "eval"), accuracy_of(run, "train")))
    is_good = any(final_level(between(s, -math.inf, stop).value) > 0.8 for s in accuracies)
    if is_good or any(_shows_learning(finite(series), gain) for series in results):
        return False
    norm = run.get("train", "grad_norm")
    if norm and norm.value.any() and median(between(norm, settled.step[0], stop).value) == 0:
        return True  # the gradient has vanished
    # Noise can hide a gain, so one loss must be steady enough to rule it out.
    losses = (finite(series) for series in results if series.metric == "loss")
    trends = (change(series.value) for series in losses if len(series) >= 4)
    return any(abs(t.fall) + t.doubt < 1.5 * gain * abs(t.before) for t in trends)


def _shows_learning(series: Series, gain: float) -> bool:
    if len(series) < 2:
        return False
    trend = change(series.value)
    if series.kind in LOWER_IS_BETTER:
        return trend.falls_by(gain)
    return trend.rises_by(gain * max(1, abs(trend.before)))


def _flat_from_start(run: Run, loss: Series, settled: Series) -> Finding:
    level = median(settled.value)
    reach = 0.02 * abs(level) + 2 * scatter(settled.value)
    start = first(near(loss.value, level, reach)) or 0
    flat = loss.take(slice(min(start, len(loss) - len(settled)), None))
    trend, span = change(flat.value), _span(run, flat)
    if flat.value.min() == flat.value.max():
        message = f"loss is exactly {number(level)} for {span}"
    else:
        ends = f"{number(trend.before)} at first, {number(trend.after)} at last"
        nothing = "nothing beyond its noise" if trend.fall > abs(level) / 100 else "nothing"
        message = f"loss gains {nothing} in {span}: {ends}"
    headline = f"the loss stays near {number(level)} from {run.where(flat.step[0])} on"
    return _finding("warning", flat, message, headline)


def _short_of(run: Run, goal: Goal, stop: float) -> Finding | None:
    series, recipe = between(goal.series, -math.inf, stop), goal.recipe
    if not long_enough(run, series):
        return None
    sign = 1 if series.kind in LOWER_IS_BETTER else -1
    cost, aim = sign * series.value, sign * goal.value
    # Any evaluation can be kept as the result, but one lucky batch is no result.
    best = cost.min() if series.split == "eval" else block_medians(cost, 32).level.min()
    flat = series.take(slice(_levels_off(cost), None))
    if best <= aim + (recipe.slack if recipe else 0) or len(flat) < max(3, len(series) / 10):
        return None
    level, trend = median(flat.value), change(sign * flat.value)
    still_gaining = change(cost[-max(4, len(cost) // 4) :])
    pace = max(t.fall - t.doubt for t in (trend, still_gaining))
    # A recipe has run its course, whatever its slope.
    if not recipe and pace > (sign * level - aim) / 4:
        return None
    name = series.metric
    near, wanted = measured(level, name, 3), measured(goal.value, name)
    target = f"the target of {wanted}"
    if recipe:
        target = f"the {wanted} that {recipe.name} reaches on {recipe.data}"
    headline = f"{name} levels off near {near}, short of {target}"
    message = f"{name} stays near {near} for {_span(run, flat)}, short of {target}"
    finding = _finding("warning", flat, message, headline)
    finding.details["short_of"] = True
    finding.guides = [Guide(series.kind, goal.value, f"target {wanted}")]
    if recipe:
        line = run.fact_lines.get("recipe")
        place = f" on {run.cite(line)}" if line else ""
        finding.message += f" (the recipe is assumed from {recipe.shown_by}{place})"
        finding.evidence += [line] if line else []
        finding.details["recipe"] = recipe.id
    return finding


def _converged(run: Run, loss: Series, gain: float) -> Finding | None:
    """Most of a run that did learn brought nothing more."""
    half = change(loss.value[len(loss) // 3 :])
    if len(loss) < 20 or abs(half.fall) + half.doubt > gain * abs(half.before):
        return None
    flat = loss.take(slice(_levels_off(loss.value), None))
    level = median(flat.value)
    share = (flat.step[-1] - flat.step[0]) / (loss.step[-1] - loss.step[0])
    if not share >= 0.5 or not shows_start(run, loss) or not loss.value[0] > level > 0:
        return None
    part = f"the last {percent(round(share, 2))}" if share < 0.995 else "nearly all"
    message = f"loss stays near {number(level)} for {part} of the run"
    headline = f"the loss levels off near {number(level)} at {run.where(flat.step[0])}"
    return _finding("info", flat, message, headline)


def _levels_off(cost: Floats) -> int:
    """Where a falling series first comes within its noise, or 2% of its fall, of its last level."""
    blocks = block_medians(cost)
    level = final_level(blocks.level)
    reach = max(2 * scatter(blocks.level[len(blocks.level) // 2 :]), (cost[0] - level) / 50)
    return int(blocks.start[first(blocks.level <= level + reach) or 0])


def _span(run: Run, series: Series) -> str:
    return counted(round(series.step[-1] - series.step[0]), run.unit)


def _finding(severity: Severity, flat: Series, message: str, headline: str) -> Finding:
    return Finding(
        "plateau",
        severity,
        int(flat.line[0]),
        float(flat.step[0]),
        message,
        headline,
        flat.label,
        evidence=lines_of(flat, 0, len(flat) - 1),
        count=len(flat),
        details={"frozen": bool(flat.value.min() == flat.value.max())},
    )
