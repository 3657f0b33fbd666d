"""The general reader: finds the messages in a line that no format describes."""

from __future__ import annotations

import re
from collections.abc import Mapping

from mpdiag.parsing.bars import Bar, find_bar
from mpdiag.parsing.fields import Draft, N, Shape
from mpdiag.parsing.message import Message, section_of
from mpdiag.parsing.names import (
    HEADING_WORDS,
    split_of,
    words_of,
)
from mpdiag.parsing.records import Split

_CODE = re.compile(
    r"^(?:#|def |class |if |elif |for \w+ in |while |return |assert |import |from \w+ import |\$ )"
    r"|\bself\.|\bargs\.| [-+*/=!<>]= |\b(?:print|float|range|Namespace|add_argument|dict)\("
    r"| --\w.* --\w|\x01\*\*\w|^\w+=[^(]*\):$"
    r"|\b(?!np\.|numpy\.|tf\.|jnp\.)[a-z_]+\.[a-z_]+\([\w\x01-]"
)
_OPENS_WITH_COUNT = re.compile(r"(?i)[#\s\[]*(?:epoch|step|iter|iteration)[:#\s\[]+\x01")
_SMALL_WORD = re.compile(
    r"\b(?:i|my|we|you|the|but|when|that|which|it|its|to|was|are|not|so|a|an|have"
    r"|has|get|got|and|is|be|about|around|always|from|why|or|can|will|should)\b(?![:=/])"
)
_PROSE = 4  # different small words; "the loss is 0.3 and the accuracy is 0.9" has three


def _heading(text: str) -> Split | None:
    words = words_of(text)
    plain = all(word in HEADING_WORDS or split_of(word) for word in words)
    return section_of(text) if plain and N not in text else None


def _is_code_or_prose(text: str) -> bool:
    if _OPENS_WITH_COUNT.match(text):
        return False
    return bool(_CODE.search(text)) or len(set(_SMALL_WORD.findall(text.lower()))) >= _PROSE


def read_message(
    shape: Shape, text: str, start: int, kinds: Mapping[str, str], begun: Draft | None = None
) -> list[Draft]:
    """The records in `text[start:]`. Where a pattern has `begun` one, the text is what it left."""
    drafts: list[Draft] = []
    while begun or text[start:].strip():
        bar = find_bar(shape, start)
        end = bar.close if bar else len(text)
        drafts += _read_part(shape, text[:end], start, kinds, begun, bar)
        start, begun = end, None
    return drafts


def _read_part(
    shape: Shape,
    text: str,
    start: int,
    kinds: Mapping[str, str],
    begun: Draft | None,
    bar: Bar | None,
) -> list[Draft]:
    """A bar with its postfix, or a message."""
    body = text[start:]
    if not begun and (split := _heading(body)):
        return [Draft(split=split)]
    if not bar and _is_code_or_prose(body):
        return [begun] if begun else []
    apart = [begun] if begun and bar else []  # a message printed across a bar
    draft = begun if begun and not bar else Draft(shape.slots_before(start))
    if bar:
        text = text[: bar.start] + "\t" * (bar.end - bar.start) + text[bar.end :]
    is_record = Message(shape, kinds, draft).read(text, start, bar)
    return [draft, *apart] if is_record or draft is begun else apart
