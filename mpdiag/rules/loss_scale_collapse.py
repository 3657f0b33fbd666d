"""A dynamic loss scale fell to about 1 or below, or nearly every step is skipped.

A loss scaler skips a step whose gradients overflow, and halves its scale. If they overflow at a
scale of 1, the scale was never the cause: the model or the data gives infinities by itself. The
weights then stand still, though the printed loss may look ordinary.

A scaler starts high on purpose, so up to some 25 skips at the start are normal, and so is a skip
now and then. A scale that is always 1 means that there is no scaling, and some models train well at
a steady 2.
"""

# Details: `skipped`, how many, where nearly every step is.

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterable
from dataclasses import replace
from typing import Annotated

import numpy as np

from mpdiag.knowledge.crashes import is_of
from mpdiag.parsing.arrays import Floats
from mpdiag.rules.finding import Finding
from mpdiag.rules.shared.broken import ends_broken
from mpdiag.rules.shared.curve import lines_of, span
from mpdiag.rules.shared.scaler import FIRST_SKIPS, has_scaler, place
from mpdiag.rules.shared.stats import first, stretches, trailing
from mpdiag.runs.model import Event, Run, Series
from mpdiag.wording import counted, number

RULE = "loss-scale-collapse"

_GAVE_UP = "loss scale at its minimum"
# Six halvings with no doubling between them are a fall, and no longer a scaler's wandering.
_FALL = 64
# Below this scale ordinary gradients vanish in fp16.
_DEAD = 1e-3
# After so many losses a scaler has found its scale, even where every step is printed.
_UNDER_WAY = 3


def lacks(run: Run) -> str | None:
    needs_none = run.facts.get("precision") in ("fp32", "bf16")
    return None if has_scaler(run) or needs_none or _last_words(run) else "no loss scale"


def check(
    run: Run,
    *,
    floor: Annotated[float, "a scale this low protects nothing, so the overflow is real"] = 1.0,
    skips: Annotated[float, "halving a scale of 2^32 down to 1 takes 32 steps"] = FIRST_SKIPS,
) -> Iterable[Finding]:
    scale, gave_up = _scale(run), _last_words(run)
    finding = (_sunk(run, scale, floor) or _plunged(run, scale, floor)) if scale else None
    finding = finding or _skipping(run, scale, skips)
    if gave_up and finding:
        finding.severity = "error"
    elif gave_up:
        finding = _given_up(run, gave_up)
    finding = finding or _routine(run, scale)
    return [finding] if finding else []


def _scale(run: Run) -> Series | None:
    scale = run.get("train", "loss_scale")
    # A trainer with no scaler may print -1.
    return (scale.take(scale.value >= 0) or None) if scale else None


def _last_words(run: Run) -> Event | None:
    errors = run.happened("error", "crash")
    return next((event for event in errors if is_of(_GAVE_UP, event.text)), None)


def _sunk(run: Run, scale: Series, floor: float) -> Finding | None:
    values = scale.value
    low = values <= floor
    if not low.any():
        return None
    starts, stops = stretches(low)
    pick = len(starts) - 1 if low[-1] else int(np.minimum.reduceat(values, starts).argmin())
    reached, stop = int(starts[pick]), int(stops[pick])
    lowest, broken = float(values[reached:stop].min()), ends_broken(run)
    start = _fall_began(scale, reached, floor)
    before = float(values[max(start - 1, 0)])
    if reached == 0:
        # A constant 1 or 0 may only say that there is no scaler, and a constant half is a setting.
        sank = lowest < floor and (broken or 0 < lowest < _DEAD or values[:stop].max() > lowest)
        if not (sank or _keeps_overflowing(run, stop)):
            return None
    elif lowest >= floor and values[:reached].max() < 8 * floor:
        return None
    lasts = stop == len(values)
    # Some trainers sink slowly to a fraction, and learn on.
    is_dead = broken or lowest < _DEAD or (lasts and _fell_at_once(scale, start, stop, before))
    if before > lowest:
        bottom = reached + int(values[reached:stop].argmin())
        took = span(run, scale.step[max(start - 1, 0)], scale.step[bottom])
        message = f"loss scale fell from {number(before)} to {number(lowest)} {took}"
    else:
        bottom, message = reached, f"loss scale is {number(lowest)} from its first value"
    if not lasts:
        message += f", and was above {number(floor)} again by {place(run, scale.step[stop])}"
    where = place(run, scale.step[start])
    return Finding(
        RULE,
        "error" if lasts and is_dead else "warning",
        int(scale.line[start]),
        float(scale.step[start]),
        message,
        f"the loss scale collapsed to {number(lowest)}, beginning at {where}"
        if before > max(lowest, floor)
        else f"the loss scale had collapsed to {number(before)} by {where}",
        scale.label,
        lines_of(scale, start - 1, start, bottom),
        until=None if lasts else float(scale.step[stop]),
        count=stop - start,
    )


def _plunged(run: Run, scale: Series, floor: float) -> Finding | None:
    """The log ends one halving above the floor, in a fall that is not the scaler's first search."""
    start = len(scale) - 1 - trailing(np.diff(scale.value) < 0)
    is_under_way = any(
        bisect_left(loss.line, scale.line[start]) >= _UNDER_WAY for loss in run.of_kind("loss")
    )
    if not is_under_way or scale.value[start] < _FALL * scale.value[-1]:
        return None
    finding = _sunk(run, scale, 2 * floor)
    return finding and replace(finding, severity="warning")


def _fall_began(scale: Series, reached: int, floor: float) -> int:
    """The first row of the fall that led to this one."""
    values = scale.value[: reached + 1]
    changes = np.flatnonzero(values[1:] != values[:-1]) + 1
    if not len(changes):
        return 0
    # Hysteresis, or one good step, pauses a fall only briefly.
    reports = np.cumsum(np.diff(scale.step[: reached + 1]) > 0)[changes - 1]
    brief = (np.diff(reports) <= 1) | (np.diff(scale.step[changes]) <= 4)
    fell = values[changes] < values[changes - 1]
    quick = int(changes[-1 - trailing(brief & fell[:-1])])
    # A slow sinking is dated from where it left the scales that are usual.
    slow = len(values) - trailing(values < min(_FALL * floor, values.max()))
    return min(quick, slow)


def _keeps_overflowing(run: Run, reports: int) -> bool:
    overflows = run.get("train", "overflow")
    if overflows and len(overflows) >= max(reports / 2, 3):
        return True
    return any(len(s) >= 3 and s.value[-3:].all() for s in run.of_kind("skipped"))


def _fell_at_once(scale: Series, start: int, stop: int, before: float) -> bool:
    """Whether it fell far with next to no good steps between the skips."""
    bottom = start + int(scale.value[start:stop].argmin())
    halvings = np.log2(before / scale.value[bottom])
    steps = scale.step[bottom] - scale.step[start]
    return bool(before >= _FALL * scale.value[bottom] and steps <= 4 * halvings)


def _skipping(run: Run, scale: Series | None, skips: float) -> Finding | None:
    """Nearly every step is skipped up to the end, and no rise of the scale says otherwise."""
    for series in run.series:
        if series.kind not in ("overflow", "skipped") or len(series) < 2 or run.unit != "step":
            continue
        steps, skipped = np.diff(series.step), _skips_between(series)
        count = trailing(skipped >= 0.8 * steps)
        start = len(series) - count - (series.kind == "overflow")
        total = int(np.minimum(skipped, steps)[len(steps) - count :].sum())
        clock = run.get("train", "loss")
        if total < skips or (clock and clock.step[-1] > series.step[-1] + skips):
            continue
        if scale and (np.diff(scale.value[scale.step >= series.step[start]]) > 0).any():
            continue
        where = place(run, series.step[start])
        return Finding(
            RULE,
            "error",
            int(series.line[start]),
            float(series.step[start]),
            f"nearly every step since {where} was skipped for overflow, {total:,} in all",
            f"nearly every step has been skipped since {where}",
            series.label,
            lines_of(series, start, len(series) - 1),
            count=total,
            details={"skipped": total},
        )
    return None


def _skips_between(series: Series) -> Floats:
    """Messages count one each. A counter that never falls is a running total."""
    added = np.diff(series.value)
    return added if series.kind == "skipped" and (added >= 0).all() else series.value[1:]


def _given_up(run: Run, event: Event) -> Finding:
    message = "the scaler reached its minimum scale, and the gradients still overflowed"
    headline = "the loss scale collapsed to its minimum"
    return Finding(RULE, "error", event.line, event.step, message, headline, evidence=[event.line])


def _routine(run: Run, scale: Series | None) -> Finding | None:
    """What alarms people, and is only a scaler at work."""
    overflows = run.get("train", "overflow")
    series = overflows or scale
    if series is None or ends_broken(run) or (scale and scale.value[-1] <= 1):
        return None
    start = 0 if overflows else first(series.value < series.value[0])
    if start is None:
        return None
    seen = [f"{counted(len(overflows), 'overflow')} reported"] if overflows else []
    if scale:
        seen.append(f"the loss scale ends at {number(scale.value[-1])}")
    return Finding(
        RULE,
        "info",
        int(series.line[start]),
        float(series.step[start]),
        f"{' and '.join(seen)}: a scaler finds its scale by skipping steps, which is normal",
        metric=(scale or series).label,
        evidence=lines_of(series, start),
        until=float(series.step[-1]),
    )
