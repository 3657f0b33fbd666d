"""Cuts a message into its numbers, each with the name that goes with it."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from mpdiag.parsing.fields import NUMBER, N
from mpdiag.parsing.names import counter_of, kind_of, meaning_of

_UNIT = (
    r"(?:[A-Za-z]+(?:/| per )s(?:ec(?:ond)?)?(?:/\w+)?|[muµ]?s(?:ec(?:onds?|s)?)?(?:/[a-z]+)?"
    r"|[KMGT]i?B|[KMGkmhxz]|min(?:ute)?s?|hours?|dB|fps)"
)
_VALUE = re.compile(
    rf"(?<![@_])(?P<value>{NUMBER})(?P<percent> ?%)?"
    rf"(?:[ \t]?(?:/|of )[ \t]?(?P<second>{NUMBER}) ?%?)?"
    rf"(?:[ \t]?\([ \t]?(?:(?i:mean|avg|average|ema)[:= ]+)?"
    rf"(?P<average>{NUMBER})(?P<share> ?%)?\))?"
    rf"(?: ?(?P<unit>{_UNIT})(?![\w/]| ?[:=]))?"
)
_WORD = (
    r"[^\W\d](?:[\w@./%#\x01-]*[\w%\x01])?(?:'s|:0?\.\d\d)?"
    r"(?: ?\([^()\x01]{1,14}\)|\[\d?\]\w*)?(?: \d\d?\b)?"
)
_WRAPPER = r"""(?:[\w.]*(?i:tensor|array|float\d*|scalar)\(|<tf.Tensor.*numpy=|["'\[(#+ \t])*"""
_NAME_BEFORE = re.compile(
    rf"""(?:(?P<quote>["'])(?P<key>[^"']+)(?P=quote)"""
    rf"|(?<![\w.])(?P<name>{_WORD}(?: {_WORD}){{0,5}}?))"
    rf"(?:\]|\.(?=[:=]))?(?P<link>[ \t]?(?:[:=：]+>?|-+>?|\||>>)?)(?P<wrapper>{_WRAPPER})$"
)
_NAME_AFTER = re.compile(
    rf" ?(?P<name>[^\W\d][\w/@]*(?: (?!{NUMBER})[^\W\d][\w/@]*)?)"
    r"(?=[ \t]*(?:$|[,，|;)\]])|\t|:(?:train|val))"
)
_CONNECTIVE = re.compile(r"\b(?i:with|and|at|after|for|in|of|the|from|done|completed?|finished) ")
_VERB = re.compile(r" (?:is|was|of|equals)$")

# Same-length stand-ins, which keep offsets true.
_GLUED_COUNT = re.compile(
    r"(?i)(?<![a-z_=])(?:global_)?(?:epoch|ep|step|iter(?:ation)?|it|batch) ?[_#-]?(\d+)\b"
)
_NO_VALUES = re.compile(
    r"\x01[-/]\x01[-/]\x01[ T_]|(?<![\w\x01])(?:\x01 days?, )?\x01(?::\x01)+(?:,\x01)?"
    r"|\x01- ?(?=\x01)|(?<![\w\x01/])\.{0,2}/[\w\x01.-]+/[^\s,'\"|]*"
    r"|(?<![\w\x01./-])[\w\x01./-]+\.(?:py|pth?|ckpt)\b"
    r"|(?<![\w\x01])(?=[a-f]*[\d\x01])[a-f\d\x01-]{9,}(?<!-)(?![\w\x01])"  # a hash
    r"|(?:±|\+/-) ?\x01%?|device='?\w+:\x01"
)
_LONGEST_NAME, _LONGEST_GAP = 100, 1000


class Name(NamedTuple):
    text: str = ""
    linked: bool = False  # joined to its value by `:`, `=`, "is" or the like
    signed: bool = False  # by a sign, that is, and not by a verb
    before: str = ""  # the words between the last value and this name
    bracketed: bool = False  # the value stands in brackets


class Pair(NamedTuple):
    name: Name
    match: re.Match[str]


def _blank(match: re.Match[str]) -> str:
    return "\t" * len(match[0])


def _unglue(match: re.Match[str]) -> str:
    word = match[0][: match.start(1) - match.start()].rstrip("_#-")
    return (word.ljust(match.start(1) - match.start()) + N).ljust(len(match[0]))


def _is_known(name: str) -> bool:
    return bool(kind_of(name) or counter_of(name))


@lru_cache(maxsize=1 << 14)
def _name_before(gap: str) -> Name:
    gap = re.sub(r"\t[ \t]+| \t+", "\t", gap)
    match = _NAME_BEFORE.search(gap, max(0, len(gap) - _LONGEST_NAME))
    if not match:
        return Name(before=gap, bracketed=gap.rstrip().endswith(("[", "(")))
    name, before = match["key"] or match["name"], gap[: match.start()]
    linked = signed = match["link"].strip() not in ("", "-", "|")
    if match["link"].strip() == "|" and (before.strip("|│ \t") or not _is_known(name)):
        return Name(before=gap)  # a separator, unless the line is one row of `| name | value |`
    if "(" in match["wrapper"] and not linked and not re.search(r"\w\(", match["wrapper"]):
        return Name(before=gap)  # an aside, as in "Created layer loss (63)"
    if not match["key"]:
        name, verbs = _VERB.subn("", name)
        linked |= bool(verbs)
        for word in reversed(list(_CONNECTIVE.finditer(name))):
            rest = name[word.end() :]
            if _is_known(rest) and "number of" not in name:
                name, before = rest, before + name[: word.end()]
                break
    return Name(name.replace(N, "#"), linked, signed, before, "[" in match["wrapper"])


def _is_split(name: Name) -> bool:
    return not meaning_of(name.text).stem


def _is_prose(name: Name, rest: str) -> bool:
    """Whether a NaN is spoken of ("the loss of each batch is NaN"), and not printed."""
    is_sentence = bool(re.match(r"[!?]| (?:in|after|when|during|on|for|at|or|and)\b", rest))
    return not name.signed and (is_sentence or len(name.text.split()) > 4)


def pairs(text: str, start: int) -> Iterator[Pair]:
    """Each number of `text[start:]`, in order. Its name is empty where it has none."""
    text = text[:start] + _GLUED_COUNT.sub(_unglue, _NO_VALUES.sub(_blank, text[start:]))
    at, is_counted = start, False  # after a step, a NaN is no longer just a word
    for match in _VALUE.finditer(text, start):
        gap = text[max(at, match.start() - _LONGEST_GAP) : match.start()]
        name, is_number = _name_before(gap), N in match["value"]
        is_weak = not (name.linked or _is_known(name.text))
        may_lead = (is_number or is_counted) and not match["unit"]
        after = _NAME_AFTER.match(text, match.end()) if may_lead else None
        if after and is_weak and (not name.text or (is_number and _is_known(after["name"]))):
            name, at = Name(after["name"], before=gap), after.end()
        elif not (is_number or is_counted) and _is_prose(
            name, text[match.end() : match.end() + 10]
        ):
            continue
        elif name.text and is_weak and not (gap[-1] in " \t[" and (is_number or _is_split(name))):
            continue  # a word, as in "number of nan iterations" or "resnet152"
        else:
            at = match.end()
        is_counted |= bool(counter_of(name.text))
        yield Pair(name, match)
