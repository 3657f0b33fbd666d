"""A parser file's line pattern: compiled when first needed, and tried only where it can match."""

from __future__ import annotations

import re
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import regex

from mpdiag.errors import UsageError
from mpdiag.parsing.needs import Needs, holds, needs_of, telling
from mpdiag.parsing.records import Fact, Split

# What `{name}` stands for. Patterns of values never meet the words, which read as zeros there.
_NUMBER = r"(?:[-+]?(?:\d+(?:,\d+)*(?:\.\d+)?(?:[eE][-+]?\d+)?|(?i:nan|inf(?:inity)?)\b))"
_PLACEHOLDER = re.compile(r"(?<!\\[pPN])(?<!\\)\{([A-Za-z_]\w*)?\}")
_PLAIN = re.compile(
    r"(?:\\[^\w]|\\[bs]|\{\w*\}|\.[*+]\??(?= ?[A-Za-z]|$)|\[[ :=,|]+\]|\(\?(?::|i\))"
    r"| \(\?P<path>\\S\+\)$|[^\\\[{(.])*+"
)
PATIENCE = 1.0  # seconds for one pattern on one line
_SLOW, _BUDGET = 0.005, 3.0  # seconds: a slow line, and all such lines of one pattern together


@dataclass(frozen=True, eq=False)
class Pattern:
    parser: str  # the format's name
    where: str  # "my.toml: line[2]", for messages
    source: str
    split: Split | None = None
    event: str | None = None
    fact: Mapping[str, Fact] | None = None
    sample: str = ""
    expect: Mapping[str, Fact] = field(default_factory=dict)
    is_users: bool = True
    _slow_calls: list[float] = field(default_factory=list)

    @property
    def is_note(self) -> bool:
        """Whether it tells of an event or a fact. Overflows come by the thousand, as values."""
        return self.fact is not None or self.event not in (None, "overflow")

    @cached_property
    def is_anchored(self) -> bool:
        return "^" in self.source.replace("[^", "") or r"\A" in self.source

    @cached_property
    def may_skip(self) -> bool:
        """Whether a search is sure to find the same if it begins where the match does."""
        return not (self.is_users or r"\K" in self.source)

    @cached_property
    def tells_digits_apart(self) -> bool:
        """If not, it matches at the same places in all the lines of a layout."""
        return self.is_users or bool(
            re.search(r"\d|\(\?P=", re.sub(r"\{[\d,]*\}", "", self.source))
        )

    @cached_property
    def is_plain(self) -> bool:
        """Whether it matches a line just as well with a path in place of an id or a sample."""
        return _PLAIN.fullmatch(self.source) is not None

    @cached_property
    def words(self) -> list[str]:
        return re.findall("[a-z]+", re.sub(r"\\\w|\{\w*\}|\(\?[\w<]*", " ", self.source).lower())

    @cached_property
    def any_case(self) -> bool:
        return bool(re.search(r"\(\?[a-z]*i[a-z]*[:)]", self.source))

    @cached_property
    def needs(self) -> Needs:
        return needs_of(self.source, self.any_case)

    @cached_property
    def literals(self) -> tuple[str, ...]:
        """Texts, one of which every matching line holds. With `any_case`, in lower case."""
        return telling(self.needs)

    def may_match(self, line: str) -> bool:
        """A test that needs no compiling: whether a line holds all the plain text of a branch."""
        return holds(self.needs, line.lower() if self.any_case else line)

    @cached_property
    def compiled(self) -> regex.Pattern[str]:
        def expand(match: re.Match[str]) -> str:
            return f"(?P<{match[1]}>{_NUMBER})" if match[1] else _NUMBER

        try:
            return regex.compile(_PLACEHOLDER.sub(expand, self.source))
        except regex.error as error:
            raise UsageError(f"{self.where}.pattern: {error}") from None

    def matches(
        self, line: str, message_start: int, skip: int = 0
    ) -> list[tuple[int, regex.Match[str]]]:
        """Each match from `skip` on, with the offset that its spans count from.

        `^` is the message's start. A built-in pattern raises `TimeoutError` on too long a line.
        """
        offset = message_start if self.is_anchored else 0
        began = time.thread_time() if self.is_users else 0.0
        try:
            found = self.compiled.finditer(line[offset:], skip, concurrent=False, timeout=PATIENCE)
            matches = [(offset, match) for match in found if match[0]]
            if self.is_users and (took := time.thread_time() - began) > _SLOW:
                self._slow_calls.append(took)
                if sum(self._slow_calls) > _BUDGET:
                    raise TimeoutError
        except TimeoutError:
            if not self.is_users:
                raise
            cause = "too slow; look for a repeat inside a repeat, as in (a+)+"
            raise UsageError(f"{self.where}.pattern: {cause}") from None
        return matches
