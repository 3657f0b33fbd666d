"""The plain text that a pattern cannot match without, read from its source with no compiling."""

from __future__ import annotations

import re
from collections.abc import Iterator

_TOKEN = re.compile(
    r"\\[pPN]\{.*?\}|\\x..|\\u....|\\.|\[\^?\]?(?:\\.|[^\]\\])*\]|\{[\w,]*\}"
    r"|\(\?[a-z]+\)|\((?:\?(?:P?<\w+>|<?[=!]|[a-z-]*:|>))?|[^\\\[{()|?*+.^$]+|.",
    re.DOTALL,
)
_REPEAT = re.compile(r"[?*+]|\{(?!\})(\d*)(?:,\d*)?\}")
_FEW_CHARACTERS = re.compile(r"\[(?!\^)(-?[^\\\[\]0-9-]{1,6})\]")
# Any of these branches, and of a branch all the parts, one right after the other.
Needs = list[list["str | Needs"]]
UNKNOWN = ""  # a part that may be any text


def needs_of(source: str, any_case: bool) -> Needs:
    """With `any_case`, in lower case."""
    return _group(iter(_TOKEN.findall(source)), any_case)


def _group(tokens: Iterator[str], lower: bool) -> Needs:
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
            inner = _group(tokens, lower)
            around: Needs = [[UNKNOWN, inner] if token == "(?<=" else [inner, UNKNOWN]]
            parts.append(UNKNOWN if token[-1] == "!" else around if token[-1] == "=" else inner)
        elif repeat := _REPEAT.fullmatch(token):
            last = parts.pop() if parts else UNKNOWN
            if joins and isinstance(last, str) and len(last) > 1:
                parts.append(last[:-1])
                last = last[-1]
            is_needed = token == "+" or int(repeat[1] or 0) > 0
            parts += [[[last], []]] if token == "?" else [last, UNKNOWN] if is_needed else [UNKNOWN]
        elif few := _FEW_CHARACTERS.fullmatch(token):
            parts.append([[mark] for mark in (few[1].lower() if lower else few[1])])
        elif token[0] not in "\\[{(.^$" or (token[0] == "\\" and not token[1:2].isalnum()):
            text, is_text = (token.lower() if lower else token).removeprefix("\\"), True
            parts.append(f"{parts.pop()}{text}" if joins else text)
        else:
            parts.append(UNKNOWN)
        joins = is_text
    return branches


def telling(needs: Needs) -> tuple[str, ...]:
    """For each branch, the longest text, or choice of texts, that it cannot match without."""
    found: list[str] = []
    for parts in needs:
        choices = [(part,) if isinstance(part, str) else telling(part) for part in parts]
        found += max(choices, key=lambda texts: min(map(len, texts)), default=("",))
    return tuple(found)


def holds(needs: Needs, line: str) -> bool:
    for parts in needs:
        for part in parts:
            if not (part in line if isinstance(part, str) else holds(part, line)):
                break
        else:
            return True
    return False
