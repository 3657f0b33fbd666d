"""A parser file's line pattern: compiled when first needed, and tried only where it can match."""

from __future__ import annotations

import re
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import regex

from mpdiag.errors import UsageError
from mpdiag.parsing.records import Fact, Split

# What `{name}` stands for. Patterns of values never meet the words, which read as zeros there.
_NUMBER = r"(?:[-+]?(?:\d+(?:,\d+)*(?:\.\d+)?(?:[eE][-+]?\d+)?|(?i:nan|inf(?:inity)?)\b))"
_PLACEHOLDER = re.compile(r"(?<!\\[pPN])(?<!\\)\{([A-Za-z_]\w*)?\}")
_TOKEN = re.compile(
    r"\\[pPN]\{.*?\}|\\x..|\\u....|\\.|\[\^?\]?(?:\\.|[^\]\\])*\]|\{[\w,]*\}"
    r"|\(\?[a-z]+\)|\((?:\?(?:P?<\w+>|<?[=!]|[a-z-]*:|>))?|[^\\\[{()|?*+.^$]+|.",
    re.DOTALL,
)
# The plain text that a match needs: any of these branches, and of a branch all the parts.
Needs = list[list["str | Needs"]]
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
    def any_case(self) -> bool:
        return bool(re.search(r"\(\?[a-z]*i[a-z]*[:)]", self.source))

    @cached_property
    def _needs(self) -> Needs:
        return _needs(iter(_TOKEN.findall(self.source)), self.any_case)

    @cached_property
    def literals(self) -> tuple[str, ...]:
        """Texts, one of which every matching line holds. With `any_case`, in lower case."""
        return _telling(self._needs)

    def may_match(self, line: str) -> bool:
        """A test that needs no compiling: whether a line holds all the plain text of a branch."""
        return _holds(self._needs, line.lower() if self.any_case else line)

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


def _needs(tokens: Iterator[str], lower: bool) -> Needs:
    """Read a group up to its closing bracket."""
    branches: Needs = [[]]
    joins = False  # whether the last part is plain text that the next token may lengthen
    for token in tokens:
        parts, is_text = branches[-1], False
        if token == ")":
            break
        if token == "|":
            branches.append([])
        elif token[0] == "(" and token[-1] != ")":
            inner = _needs(tokens, lower)
            parts.append("" if token[-1] == "!" else inner)
        elif token in "?*" or re.fullmatch(r"\{(0|0?,\d*)\}", token):
            parts[-1:] = [parts[-1][:-1] if joins else ""]
        elif token[0] not in "\\[{(+.^$" or (token[0] == "\\" and not token[1:2].isalnum()):
            text, is_text = (token.lower() if lower else token).removeprefix("\\"), True
            parts.append(f"{parts.pop()}{text}" if joins else text)
        elif token != "+":
            parts.append("")
        joins = is_text
    return branches


def _telling(needs: Needs) -> tuple[str, ...]:
    """For each branch, the longest text, or choice of texts, that it cannot match without."""
    found: list[str] = []
    for parts in needs:
        choices = [(part,) if isinstance(part, str) else _telling(part) for part in parts]
        found += max(choices, key=lambda texts: min(map(len, texts)), default=("",))
    return tuple(found)


def _holds(needs: Needs, line: str) -> bool:
    return any(
        all(part in line if isinstance(part, str) else _holds(part, line) for part in parts)
        for parts in needs
    )
