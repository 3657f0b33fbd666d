"""Makes one run of the streams and notes between two cuts."""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import groupby

import numpy as np

from mpdiag.parsing.arrays import Floats, latest, nans
from mpdiag.parsing.names import ROLES
from mpdiag.parsing.positions import LINE_SHIFT, Lines, lines_at
from mpdiag.parsing.records import Fact, Note
from mpdiag.runs.clock import Clock, clock_of
from mpdiag.runs.context import Context
from mpdiag.runs.cutting import END
from mpdiag.runs.forms import spread
from mpdiag.runs.model import Event, Printed, Run, Series
from mpdiag.runs.resumes import Resumes, Setbacks, setbacks
from mpdiag.runs.roles import cast_roles, repeats_another, spine_of
from mpdiag.runs.steps import by_step
from mpdiag.runs.stream import Stream, per_records
from mpdiag.runs.times import continuous

_OWN_EPOCHS = 0.7  # the share of evaluations that must each have a new epoch, to count as finer


class Stretch:
    def __init__(
        self, streams: list[Stream], notes: list[Note], context: Context, start: int
    ) -> None:
        """It empties `notes`, so that a million events are not held twice."""
        self._context, self._start = context, start
        spine = spine_of(streams)
        nothing = Clock(np.array([start]), np.zeros(1), None, "entry")
        self._clock = clock_of(spine, context, start) if spine else nothing
        ticks = self._clock.position
        timed = per_records(self._timed, lambda s: s.position is ticks or s.split)
        self._streams = [stream.counted_by(timed(stream)) for stream in streams]
        self._spine = spine.counted_by(timed(spine)) if spine else None
        notes[:] = [note for note in notes if note.event]
        self._places = np.fromiter((note.position for note in notes), np.int64)
        self._launches = self._places[[note.event in ("start", "resume") for note in notes]]
        self._events = list(self._last_first(notes))[::-1]

    def run(self) -> Run:
        streams, spine, launches = self._streams, self._spine, self._launches
        if not spine or not len((seen := setbacks(spine, launches)).position):
            return self._run(streams, END)
        resumes = Resumes(spine, launches)
        run = self._run(resumes.standing(streams), END)
        for start, end in resumes.attempts:
            run.abandoned.append(self._run(resumes.standing(streams, start, end), end))
        run.events = _with_resumes(run, seen)
        return run

    def _timed(self, stream: Stream) -> dict[str, Floats]:
        """A stream's counters, with the step and the epoch of the run's clock."""
        counters, clock = dict(stream.counters), self._clock
        counters.pop("process", None)  # it has served to cut the log
        if "step" not in counters and (retold := clock.retold(stream, self._context, self._start)):
            return counters | retold
        if "step" in counters:
            counters["step_printed"] = nans(len(stream))  # only a mark
        counters["step"] = clock.steps(stream, self._context, self._start)
        if "epoch" not in counters and clock.epoch is not None:
            on_spine = counters["step"] is clock.step
            counters["epoch"] = (
                clock.epoch if on_spine else latest(clock.position, clock.epoch, stream.position)
            )
        return counters

    def _run(self, streams: list[Stream], end: int) -> Run:
        clock = self._clock
        # Off the spine, streams that share counters are of one split, and all `alone` or none.
        finer = per_records(self._spread, lambda s: (s.kind == "overflow", s.kind == "loss_scale"))
        streams = [stream.counted_by(finer(stream)) for stream in streams]
        pairs = list(by_step(streams))
        metrics = cast_roles([stream for stream, _ in pairs])
        players = {(s.split, m): s for (s, _), m in zip(pairs, metrics, strict=True) if m in ROLES}
        places = per_records(_places)
        run = Run(unit=clock.unit, epochs=clock.epochs, facts=self._plan())
        for (stream, is_new), rows, metric in zip(pairs, streams, metrics, strict=True):
            player = players.get((stream.split, stream.kind))
            if player is None or player is stream or not repeats_another(stream, player):
                series = _series(stream, metric, *places(stream))
                if is_new is not None:
                    series.printed = Printed(_series(rows, metric, *places(rows)), is_new)
                run.series.append(series)
        run.events = self._events[: self._places.searchsorted(end)]
        return run

    def _last_first(self, notes: list[Note]) -> Iterator[Event]:
        for step, same in groupby(self._steps_of_events()[::-1].data):  # many may share one number
            known = None if self._spine is None or math.isnan(step) else step
            for _ in same:
                position, kind, details, text, rank, time, _parser = notes.pop()
                yield Event(str(kind), position >> LINE_SHIFT, text, known, time, rank, details)

    def _steps_of_events(self) -> Floats:
        places = self._places
        steps = latest(self._clock.position, self._clock.step, places)
        if len(places) and self._clock.counter == "step":  # a bar may have gone on since a value
            np.maximum(steps, self._context.at("step", places, self._start), out=steps)
        return steps

    def _spread(self, stream: Stream) -> dict[str, Floats]:
        """New counters for a series finer than the clock, to fill the time between its ticks."""
        step, ticks = stream.counters["step"], self._clock.step
        if step is ticks or len(step) < 2 or stream.kind == "overflow":
            return stream.counters
        if (step[1:] > step[:-1]).all() or not self._is_finer(stream):
            return stream.counters
        stride = max(ticks[-1] - ticks[-2], 1) if len(ticks) > 1 else 1
        return stream.counters | {"step": spread(step, stride)}

    def _is_finer(self, stream: Stream) -> bool:
        """Whether values that share a step follow one another, and are not ranks or repeats."""
        counters = stream.counters
        if counters.keys() & {"rank", "step_printed"} or (
            self._clock.epochs and "batch" in counters
        ):
            return stream.kind == "loss_scale" and "step_printed" not in counters
        if stream.split == "eval":
            return "epoch" in counters and bool(
                (np.diff(counters["epoch"]) > 0).mean() >= _OWN_EPOCHS
            )
        return self._clock.counter != "step" or stream.alone or stream.kind == "loss_scale"

    def _plan(self) -> dict[str, Fact]:
        """The planned length, from totals such as `step 10/5000` and `Epoch 2/90`."""
        if not self._spine:
            return {}
        last = self._spine.position[-1:]
        totals = {"planned_epochs": "epochs"}
        if self._clock.counter in ("step", "batch"):
            totals["planned_steps"] = "steps" if self._clock.counter == "step" else "batches"
        found = {
            fact: self._context.at(name, last, self._start)[0] for fact, name in totals.items()
        }
        return {fact: int(total) for fact, total in found.items() if total > 0}


def _series(stream: Stream, metric: str, line: Lines, time: Floats | None) -> Series:
    counters = stream.counters
    what = stream.name, stream.split, metric, stream.kind, line
    more = counters.get("epoch"), time, counters.get("rank")
    return Series(*what, counters["step"], stream.value, *more, None, stream.zero_below)


def _places(stream: Stream) -> tuple[Lines, Floats | None]:
    time = stream.counters.get("time")
    return lines_at(stream.position), None if time is None else continuous(time)


def _with_resumes(run: Run, seen: Setbacks) -> list[Event]:
    """The run's events, with a resume wherever the steps went back and no line said so."""
    printed = run.spine.line if run.spine else np.empty(0, np.int32)
    resumed = np.array([event.line for event in run.happened("resume")], printed.dtype)
    told, lines = printed.searchsorted(resumed), lines_at(seen.position)
    silent = ~np.isin(printed.searchsorted(lines), told)
    pairs = zip(lines[silent].tolist(), seen.step[silent].tolist(), strict=True)
    events = run.events + [Event("resume", line, step=step) for line, step in pairs]
    return sorted(events, key=lambda event: event.line)
