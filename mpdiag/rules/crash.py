"""The process died.

It sees an uncaught exception, a failed check, a lack of memory, a signal or a scheduler's kill,
even after the training has finished. When one rank dies, the others time out or lose their
connections and the launcher adds a traceback of its own; of such a pile-up it reports the first
real error and its rank, once. A crash that a later launch got past is a warning.

An exception after which the training goes on with no restart was caught, and is no crash. Nor is a
warning that quotes a traceback, Ctrl-C, or a job that its owner cancelled. A log that just stops
is not taken for a crash either: it may be an excerpt, or still being written.
"""

# Details:
#   title, error   the kind of death, and its words
#   rank, frame    who died, and the last of the user's own lines
#   numerical, memory, whole_job   as its signature in knowledge/crashes.toml says
#   in_set_up, after_end           it came before, or after, the training
#   recovered      a later launch took the training up again

from __future__ import annotations

import re
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import PureWindowsPath
from typing import Annotated

import numpy as np

from mpdiag.knowledge.crashes import UNKNOWN, Signature, identify
from mpdiag.parsing.records import Fact
from mpdiag.rules.finding import Finding
from mpdiag.rules.shared.stats import median
from mpdiag.runs.model import Event, Run, is_top_level
from mpdiag.source.secrets import mask

_KINDS = ("traceback", "error", "crash", "ignored", "interrupt")
_EXCUSE_REACH = 3  # lines between "Exception ignored in" and the traceback that it excuses
_AFTER_CANCELLING = 3  # the echo of a signature that the owner's own cancelling also causes
_CARRIED_ON = 60  # lines; an error this far above an uncaught one was survived
_OPENING, _OFTEN = 40, 5  # with no frame, an error is known by so many characters, seen so often
_MOST = 20  # of a job that keeps dying, the first and the last deaths tell it all
_LONGEST_QUOTE = 110  # characters
# A paste that lost its line breaks runs on into the stack trace.
_TRAILER = re.compile(r" (?:\*\*\* |Check failure stack|@ 0x|at [\w.$]+\(\w+\.\w+:\d).*")
_FOLDERS = re.compile(r"""(?<=['" ])(?:\w:)?(?:[/\\]+[^/\\'" ]+){2,}(?=[/\\])""")
# A worker's error is raised again under this heading, and its own words come after.
_RELAYED = re.compile(r"Caught \w+ in (?:DataLoader worker|replica)")


@dataclass(slots=True)
class _Fault:
    """An error, with what its traceback tells."""

    event: Event
    header: Event | None = None
    frame: Event | None = None  # the innermost of the user's own
    outermost: bool = False  # it rose to the script's top level
    handled: bool = False  # another exception was raised while handling it

    @property
    def signature(self) -> Signature:
        return identify(self.event.text)[0]

    @property
    def is_owners(self) -> bool:
        return self.event.kind == "interrupt" or self.signature.harmless


class _Progress:
    """Where the training printed a value, and where it was launched."""

    def __init__(self, run: Run) -> None:
        clocks = [attempt.spine for attempt in run.versions if attempt.spine]
        lines = [clock.line for clock in clocks] or [np.empty(0, np.int64)]
        ordered = np.sort(lines[0]) if len(lines) == 1 else np.unique(np.concatenate(lines))
        self._view = ordered.data  # quicker to search for one line at a time
        self._launches = [event.line for event in run.happened("start", "resume")]
        self.begins = self._view[0] if len(self._view) else np.inf
        self.ends = [event.line for event in run.happened("end")]

    def values(self, after: float, before: float = np.inf) -> int:
        first = bisect_right(self._view, after)
        return (
            len(self._view) if before == np.inf else bisect_left(self._view, before, first)
        ) - first

    def goes_straight_on(self, line: int) -> bool:
        """Whether the training was under way, and its next value comes as soon as ever."""
        after = bisect_left(self._view, line)
        if not 0 < after < len(self._view):
            return False
        if (wait := self._view[after] - line - _EXCUSE_REACH) <= 0:
            return True
        gaps = np.diff(self._view[max(0, after - 20) : after])
        return bool(wait <= 2 * (median(gaps.astype(float)) if len(gaps) else 1))

    def next_launch(self, line: int) -> float:
        index = bisect_right(self._launches, line)
        return self._launches[index] if index < len(self._launches) else np.inf


def lacks(run: Run) -> str | None:
    return None


def check(
    run: Run,
    *,
    stragglers: Annotated[float, "other ranks may print this many values after one has died"] = 3,
) -> Iterable[Finding]:
    events = run.happened(*_KINDS)
    if not events:
        return
    progress = _Progress(run)
    faults = list(_uncaught(_faults(_unexcused(events)), progress, stragglers))
    piles = _pile_ups(faults, progress, stragglers)
    del piles[_MOST // 2 : -_MOST // 2]
    for pile in piles:
        if first := _first_real(pile):
            yield _finding(run, first, progress, _got_past(first, pile, progress, stragglers))


def _unexcused(events: list[Event]) -> Iterator[Event]:
    """The events, less each traceback that the log itself calls ignored or a warning."""
    excuses = [event.line for event in events if event.kind == "ignored"]
    if not excuses:
        yield from events
        return
    excused: Counter[int | None] = Counter()  # by rank: tracebacks still to reach their error
    was_excused: dict[int | None, bool] = {}
    is_chained: set[int | None] = set()
    for event in events:
        rank, before = event.rank, bisect_right(excuses, event.line)
        distance = event.line - excuses[before - 1] if before else np.inf
        if event.kind == "ignored":
            continue
        if event.kind == "traceback" and not event.details:
            if distance <= _EXCUSE_REACH or (rank in is_chained and was_excused.get(rank)):
                excused[rank] += 1
            else:
                excused[rank] = 0
            is_chained.discard(rank)
        elif "chained" in event.details:
            is_chained.add(rank)
        skip = distance == 0 or (excused[rank] > 0 and event.kind in ("traceback", "error"))
        if event.kind == "error":
            was_excused[rank] = skip
            excused[rank] = max(0, excused[rank] - 1)
        if not skip or event.kind == "interrupt":
            yield event


def _faults(events: Iterable[Event]) -> list[_Fault]:
    """Each error joined to its traceback. A traceback that is cut short stands for its error."""
    faults: list[_Fault] = []
    unfinished: dict[int | None, _Fault] = {}
    last: dict[int | None, _Fault] = {}
    for event in events:
        rank, details = event.rank, event.details
        if "chained" in details:
            if rank in last and event.line - last[rank].event.line <= 2 * _EXCUSE_REACH:
                last[rank].handled = True
        elif "outermost" in details:
            unfinished.setdefault(rank, _Fault(event)).outermost = True
        elif "function" in details:
            fault = unfinished[rank] = unfinished.get(rank) or _Fault(event)
            fault.outermost |= fault.frame is None and is_top_level(details)
            fault.frame = event
        elif event.kind == "traceback":
            if rank in unfinished and unfinished[rank].header:
                faults.append(unfinished[rank])
            unfinished[rank] = _Fault(event, header=event)
        elif event.kind == "crash":
            faults.append(_Fault(event))
        else:
            fault = last[rank] = unfinished.pop(rank) if rank in unfinished else _Fault(event)
            fault.event = event
            faults.append(fault)
    faults += (fault for fault in unfinished.values() if fault.header)
    return sorted(faults, key=lambda fault: fault.event.line)


def _uncaught(faults: list[_Fault], progress: _Progress, stragglers: float) -> Iterator[_Fault]:
    survived: Counter[object] = Counter()  # a log may end on an error that it has outlived before
    for fault in faults:
        place = fault.frame.text if fault.frame else fault.event.text[:_OPENING]
        kind = (fault.event.details.get("exception"), place, fault.outermost)
        if _was_caught(fault, progress, stragglers):
            survived[kind] += 1
        elif fault.outermost or survived[kind] < (1 if fault.frame else _OFTEN):
            yield fault


def _was_caught(fault: _Fault, progress: _Progress, stragglers: float) -> bool:
    line = fault.event.line
    if fault.event.kind == "crash":
        return False
    # A launch announces itself several times during set-up, and may survive an import's error.
    is_under_way = fault.outermost or progress.begins < line
    relaunch = progress.next_launch(line) if is_under_way else np.inf
    went_on = progress.values(line, relaunch)
    if not fault.outermost:
        finished = bisect_right(progress.ends, line) < bisect_left(progress.ends, relaunch)
        # Other ranks print a little more, and so does a logger that is flushed on the way out.
        may_trail = fault.event.rank is not None or relaunch < np.inf
        return finished or went_on > (stragglers if may_trail else 0)
    # Values that come only after a new set-up are another launch's, whether or not it says so.
    return went_on > stragglers and progress.goes_straight_on(line)


def _pile_ups(faults: list[_Fault], progress: _Progress, stragglers: float) -> list[list[_Fault]]:
    piles: list[list[_Fault]] = []
    last, was_stopped = 0, False
    for fault in faults:
        line = fault.event.line
        went_on = progress.values(last, line) > stragglers and fault.signature.echo < 2
        # What Ctrl-C sets off comes at once, so a much later error is another launch's.
        went_on |= was_stopped and line - last > _CARRIED_ON
        if not piles or went_on or progress.next_launch(last) <= line:
            piles.append([])
            was_stopped = False
        piles[-1].append(fault)
        last, was_stopped = line, was_stopped or fault.is_owners
    return piles


def _first_real(pile: list[_Fault]) -> _Fault | None:
    """The error that the rest follow from; none where the owner stopped the run."""
    stop = next((index for index, fault in enumerate(pile) if fault.is_owners), None)
    if stop is not None:
        pile = [
            fault
            for fault in pile[:stop]
            if fault.event.kind != "traceback"
            and not fault.handled
            and fault.signature.echo < _AFTER_CANCELLING
        ] + [fault for fault in pile[stop:] if fault.signature.whole_job]

    uncaught = (f.event.line for f in pile if f.outermost and not f.signature.echo)
    survived = next(uncaught, 0) - _CARRIED_ON

    def doubt(fault: _Fault) -> tuple[int, bool]:
        is_fatal = fault.event.kind == "crash" or (fault.outermost and not fault.handled)
        if fault.signature is UNKNOWN or (fault.event.line < survived and not fault.handled):
            return int(fault.handled), not is_fatal or fault.handled
        return fault.signature.echo, bool(_RELAYED.search(fault.event.text))

    return min(pile, key=doubt, default=None)


def _got_past(fault: _Fault, pile: list[_Fault], progress: _Progress, stragglers: float) -> bool:
    """Whether another launch took the training up again."""
    relaunch = progress.next_launch(fault.event.line)
    if relaunch < np.inf:
        return progress.values(relaunch - 1) > 0
    went_on = progress.values(pile[-1].event.line)
    # A scheduler's notice comes up to a minute before its kill.
    return went_on > (progress.values(0) / 2 if fault.signature.whole_job else stragglers)


def _finding(run: Run, fault: _Fault, progress: _Progress, recovered: bool) -> Finding:
    event, (signature, captured) = fault.event, identify(fault.event.text)
    exception = str(event.details.get("exception", "")).rpartition(".")[2]
    was_launched = any(start.line <= event.line for start in run.happened("start"))
    ends = [end for end in progress.ends if end < event.line]
    trained = progress.values(0, event.line + 1) > 0
    details: dict[str, Fact] = {
        "title": signature.title or exception or "fatal error",
        "error": mask(event.text),
        "numerical": signature.numerical,
        "memory": signature.memory,
        "whole_job": signature.whole_job,
        "in_set_up": not trained and (was_launched or recovered or "setting_up" in run.facts),
        "after_end": trained and bool(ends) and not progress.values(ends[-1], event.line),
        "recovered": recovered,
    }
    died = signature.died.format(error=_readable(event.text), **captured)
    who = "the run"
    if (rank := event.details.get("rank", event.rank)) is not None and not signature.whole_job:
        details["rank"], who = rank, f"rank {rank}"
    message = f"{'the process' if who == 'the run' else who} {died}"
    if size := captured.get("size"):
        message += f", asking for {size} more"
    frame = fault.frame.details if fault.frame else {}
    path = PureWindowsPath(str(frame.get("path", "")))
    if frame and path.parent.name != "bin":  # an installed command is none of the user's code
        details["frame"] = mask(f"{path.name}:{frame['at']}")
        message += f", in {details['frame']}"
    return Finding(
        "crash",
        "error",
        event.line,
        event.step if run.of_kind("loss") else None,
        message,
        _dated(f"{who} {died}", _when(run, event, details)),
        evidence=[part.line for part in (fault.frame, event) if part],
        details=details,
    )


def _when(run: Run, event: Event, details: dict[str, Fact]) -> str:
    if details["in_set_up"] and (layer := run.facts.get("setting_up")):
        types = [f"{run.facts[key]} {key}" for key in ("storage", "math") if key in run.facts]
        return f" in set-up, at {layer}" + (f", with {' and '.join(types)}" if types else "")
    if details["in_set_up"]:
        return " before its first logged step"
    if details["after_end"]:
        return " after the training had ended"
    # A bar with no loss beside it may only be loading data, and an entry is no place to its owner.
    where = run.where(event.step) if event.step is not None and run.of_kind("loss") else "entry"
    return "" if where.startswith("entry") else f" after {where}"


def _dated(clause: str, when: str) -> str:
    """The time goes first where it would seem part of a quotation, or of a clause before it."""
    goes_first = when and (re.search(" (?:with “|when )", clause) or "ended" in when)
    return f"{when.strip()}, {clause}" if goes_first else clause + when


def _readable(text: str) -> str:
    text = _TRAILER.sub("", mask(text)).rstrip(" .:")
    text = re.sub(r"^(?:\w+\.)+(?=\w+:)", "", text)  # an exception's package
    if len(text) > _LONGEST_QUOTE:
        text = _FOLDERS.sub("…", text)
    if len(text) <= _LONGEST_QUOTE:
        return text
    sentence = text.find(". ", _LONGEST_QUOTE // 3, _LONGEST_QUOTE)
    if sentence > 0:
        return text[:sentence]
    words = text[:_LONGEST_QUOTE].rsplit(" ", 1)[0]
    return re.sub(r"(?<=.{30}) [(\[][^)\]]*$", "", words) + "…"  # no bracket is left open
