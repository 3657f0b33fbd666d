"""One watch from beginning to end: read what is new, judge it on a timer, and act."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any

from mpdiag.analyzer import Analyzer
from mpdiag.diagnosis.model import LogReport
from mpdiag.errors import FAULTS, UnreadableLogError, own_fault
from mpdiag.live.follow import Growing
from mpdiag.live.guard import Alert, Guard
from mpdiag.live.hook import Hook
from mpdiag.live.policy import STALL, Policy
from mpdiag.live.stall import StallClock
from mpdiag.live.voice import StatusLine, Voice
from mpdiag.parsing.records import Records
from mpdiag.parsing.structured import read_structured
from mpdiag.reports.json import finding_dict
from mpdiag.runs.model import Run
from mpdiag.source.log import HEAD_SIZE, open_log
from mpdiag.source.secrets import mask

_TICK = 0.25  # seconds between two looks at the file
_QUIET = 1.0  # seconds of silence that end a traceback
_REST = 9  # a judgment is followed by a rest this many times as long...
_LONGEST_REST = 1.0  # ...but of at most these seconds, unless the whole file had to be read
_PACKED = (b"\x1f\x8b", b"\xff\xfe", b"\xfe\xff")  # gzip and UTF-16 cannot be read by the line


@dataclass
class Setting:
    """What differs between a followed file, a pipe and a job of our own."""

    name: str
    remark: Callable[[str], None]
    make_room: Callable[[], None]
    wait: Callable[[float], bool]  # sleeps, and says whether to go on
    status_line: StatusLine | None = None
    has_past: bool = False  # what the log holds at first may be long over
    stop: Callable[[], None] | None = None


class Watch:
    def __init__(self, analyzer: Analyzer, policy: Policy, log: Growing, setting: Setting) -> None:
        self._analyzer, self._policy, self._log, self._setting = analyzer, policy, log, setting
        self._guard = Guard(analyzer, policy.patience)
        self._voice = Voice(policy.as_json, setting.make_room)
        self._hook = Hook(policy.command, setting.remark) if policy.command else None
        self._stall = StallClock(policy.stall) if policy.stall else None
        self._head = b""
        self._is_table = False
        self._changed_at = 0.0
        self._is_catching_up = setting.has_past
        self._has_faltered = False

    def follow(self) -> None:
        judged_at, rested_at, was_quiet = 0.0, 0.0, True
        while True:
            with self._undaunted():
                self._read()
            now = time.monotonic()
            is_quiet = now - self._changed_at > _QUIET
            is_stale = self._changed_at > judged_at
            if not self._setting.wait(0):
                return
            if (is_stale or (is_quiet and not was_quiet)) and now >= rested_at:
                judged_at, was_quiet, is_stale = now, is_quiet, False
                with self._undaunted():
                    self._look(is_quiet)
                rest = _REST * (time.monotonic() - now)
                rested_at = now + (rest if self._is_table else min(rest, _LONGEST_REST))
            elif not self._changed_at:
                self._show_status()
            self._is_catching_up = False
            if self._stall and not is_stale and (stall := self._stall.tick(self._guard.latest)):
                assert self._guard.latest
                self._act([Alert(stall, self._guard.latest.run, True, False, True)])
            if not self._setting.wait(_TICK):
                return

    def conclude(self, left_out: str | None = None) -> LogReport:
        """The ordinary diagnosis of all that was seen. Raises `UnreadableLogError`."""
        self._setting.stop, self._setting.status_line = None, None
        self._guard.ledger.clear()
        self._setting.make_room()
        report = self._analyzer.report([self._log.whole()], left_out=[left_out] if left_out else [])
        report.path = self._setting.name
        for diagnosis in report.runs:
            self._name(diagnosis.run)
        self._act(self._guard.review(report.runs, is_over=True))
        return report

    def wait_for_commands(self) -> None:
        if self._hook:
            self._hook.wait()

    def _read(self) -> None:
        def pieces() -> Iterator[bytes]:
            for piece in self._log.news():
                self._changed_at = time.monotonic()
                if is_unsure := len(self._head) < HEAD_SIZE:  # a few lines may look like either
                    self._head += piece[:HEAD_SIZE]
                    self._is_table = self._proves_table()
                if is_unsure or not self._is_table:
                    yield piece
                if not self._setting.wait(0):
                    return

        self._guard.ledger.add(pieces())

    def _proves_table(self) -> bool:
        with suppress(UnreadableLogError), open_log(self._log.path) as log:
            return self._head.startswith(_PACKED) or read_structured(log) is not None
        return False

    def _look(self, is_quiet: bool) -> None:
        guard = self._guard
        alerts = guard.judge(self._table(), is_quiet) if self._is_table else guard.look(is_quiet)
        if self._stall:
            self._stall.feel(guard.records)
        self._act(alerts)

    @contextmanager
    def _undaunted(self) -> Iterator[None]:
        """A fault of our own does not end the watch: the next lines may make sense again."""
        try:
            yield
        except FAULTS as error:
            if not self._has_faltered:
                self._setting.remark(own_fault(error))
            self._has_faltered = True

    def _table(self) -> Records:
        """A table, a document or an event file can only be read whole."""
        self._log.forget_the_past()
        with suppress(UnreadableLogError), open_log(self._log.path) as log:
            return self._analyzer.parser.read(log)
        return Records()

    def _act(self, alerts: list[Alert]) -> None:
        policy = self._policy
        alerts = [
            a._replace(finding=replace(a.finding, message=mask(a.finding.message))) for a in alerts
        ]
        quotes = self._quotes(alerts) if policy.as_json or self._hook else {}
        for alert in alerts:
            data = self._data(alert, quotes)
            if self._hook and self._calls_for_command(alert):
                self._hook.start(data)
            if alert.is_new:
                self._voice.announce(alert, data)
        for alert in alerts:
            if alert.is_lasting:
                self._stop(alert)
        self._show_status()

    def _calls_for_command(self, alert: Alert) -> bool:
        finding, wanted = alert.finding, set(self._policy.command_on)
        if alert.is_lasting or finding.rule == STALL:
            return True
        is_wanted = bool(wanted & {finding.rule, finding.severity, "warning"})
        return is_wanted and (alert.is_current or not self._is_catching_up)

    def _stop(self, alert: Alert) -> None:
        stop, latest = self._setting.stop, self._guard.latest
        if not stop or not latest or latest.ended == "finished":
            return
        why = f"{alert.finding.rule} has lasted {self._policy.patience} values or more"
        if self._guard.trainings > 1:
            self._setting.remark(f"{why}; not stopping a job that runs one training after another")
            return
        self._setting.stop = None
        with suppress(OSError):
            self._setting.remark(f"{why}; stopping the job")
        stop()

    def _quotes(self, alerts: list[Alert]) -> Mapping[int, str]:
        if lines := {n for alert in alerts for n in (alert.finding.line, *alert.finding.evidence)}:
            with suppress(UnreadableLogError), open_log(self._log.whole()) as log:
                return log.quote(lines)
        return {}

    def _data(self, alert: Alert, quotes: Mapping[int, str]) -> dict[str, Any]:
        self._name(alert.run)
        about = {"path": self._setting.name, "run": alert.run.number, "lasting": alert.is_lasting}
        return about | finding_dict(alert.finding, alert.run, quotes)

    def _name(self, run: Run) -> None:
        """Lines are numbered within each file that has borne the name."""
        name, starts = self._setting.name, [0, *self._log.breaks]
        names = [f"{name} (earlier, {n})" for n in range(1, len(starts))] + [name]
        for version in run.versions:
            version.parts = tuple(zip(names, starts, strict=True))

    def _show_status(self) -> None:
        if line := self._setting.status_line:
            line.show(self._guard.latest, self._guard.verdict, self._guard.ledger.whole_since > 0)
