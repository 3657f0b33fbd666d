"""Finds the text of samples that take several lines: a prompt, or a model's answer.

"Step 2: add the 12 apples" and "Total cost = 6 * 5 = 30" would read as a count and a loss, and each
is a new shape. A sample begins at its label, and ends at the first line that is plainly the log's
own. To lose a line of the log is worse than to read a sample's, so only what looks like text goes.
The patterns run on layouts, in RE2 and in any case; 0 is a digit.
"""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from mpdiag import arrow
from mpdiag.parsing.arrays import Mask, lengths
from mpdiag.parsing.automaton import any_of, escaped, holding
from mpdiag.parsing.gate import HEADING, Needed, Sieve
from mpdiag.parsing.identifiers import capitals
from mpdiag.parsing.lines import Lines

REACH = 1 << 16  # bytes from the start of its label's line; no sample goes further

_LABEL = any_of(
    "question|prompt|response|completion|answer|reasoning|solution|assistant|generation|generated",
    r"(?:(?:generated|decoded|model|sampled?|example)[ _])?"
    r"(?:text|sample|output|response|answer|prediction|hypothesis|reference)s?",
)
_NUMBERED = rf"{_LABEL}(?: (?:at [a-z]+ |[#\[])?0+\]?)?"
_OPENS = any_of(
    rf"(?:^|[^\w .,]|info|debug|0z?) *{_NUMBERED}\**:(?:[\s*]*$|.*[a-z] [a-z])",
    rf"\[{_NUMBERED}\]|[-=*#]{{3}} *{_NUMBERED}[^a-z]*$",
    r"<(?:think|reasoning|\|im_start\||\|start_header_id\||start_of_turn)>",
    r"generating with seed|prompt\W+\xe2\x94\x83 completion",  # the last heads a table
)

_WORD = r"(?:^|[^a-z])"
_NOT_FINITE = rf"{_WORD}(?:nan|inf(?:inity)?)(?:xxx)?(?:[^a-z]|$)"
_RESULT = rf"(?:loss|accuracy|reward|perplexity|learning.rate|{_WORD}(?:acc|ppl|lr|g?norm)\b)"
_CLOSES = any_of(
    rf"{_RESULT}[^0$]*0+(?:\.0+(?:[^ 0]| [^-*]| - [a-z])|e[-+]?0)",  # "Loss = 9.5 - 2" is a sum
    rf"(?:epoch|global.step)\w*\W+0|{_WORD}step\W+000",
    r"0%\s*(?:\||\xe2)|0[a-z]* \[0+:0|0/0+ (?:\[|\xe2)",  # a bar
)

_SMALL_WORD = any_of(
    "the|an?|and|or|to|of|for|from|by|with|that|each|so|then|in|per",
    "is|are|was|has|have|we|i|you|he|she|they",
)
_NO_FRACTION = r"(?:[^0]|0+(?:[^0.e]|\.[^0]|e[^-+0]))*"
_WORDS = any_of(
    rf"{_WORD}{_SMALL_WORD} (?:0+%? )?[a-z]|[a-z] {_SMALL_WORD} ",
    r"\bstep 00?[:.)*]+ (?:[a-z0]+ )*[a-z]+(?: [a-z]|\.\s)|(?:## |\*\*)step 0",
)
_TEXT = any_of(
    rf"^{_NO_FRACTION}(?:0+ )?{_WORDS}{_NO_FRACTION}$",
    r"0 (?:[-+*/x]|\\[a-z]+|\xc3[\x97\xb7]) \$?[0.,]+ = |\$0",  # a sum, or a price
)
# This much is text even with no label, where it begins with a capital.
_PLAIN = r"""(?:[a-z .,;!?'"()\r\n\x80-\xff-]|0+[ ,]|0+\.\s)*"""
_SENTENCE = rf"^{_PLAIN}(?:[a-z']+,? ){{8}}{_PLAIN}$"
# These are read however they look, but a sample may hold them too, and goes on after them.
_MAY_BE_OWN = any_of(
    _NOT_FINITE,
    HEADING,
    rf"""{_RESULT}\w*(?:["']?[:= ]+| is )-?0+(?:/0+)?(?:\s*(?:$|[,|;\]}}(])| [a-z]+:)""",
    rf"{_WORD}(?:acc|correct|err|score|precision|recall|top|[wc]er\b).*0 ?(?:%|/ ?0)",
    rf"{_WORD}(?:(?:iter|episode)\w*\W+0|evaluat(?:ing|ion)|validat(?:ing|ion)|eval\b)",
)


class Samples:
    def __init__(self, needs: list[Needed], names: Iterable[str]) -> None:
        """What the formats need, and the user's own names, are read within a sample too."""
        self._closes = any_of(_CLOSES, *map(escaped, names))
        self._read = Sieve(needs, f"(?i){any_of(self._closes, _MAY_BE_OWN)}")

    def hide(self, lines: Lines, before: bytes) -> None:
        """`before` is the last `REACH` bytes above the lines."""
        limit = self._within(Lines(before), 0)[1] - len(before) if before else 0
        is_within, _ = self._within(lines, limit)
        layouts, (text, bounds) = lines.layouts, arrow.bytes_of(lines.layouts)
        is_sentence = _narrowed(capitals(text[bounds[:-1]]), layouts, _SENTENCE)
        is_doubted = np.bincount(lines.layout[is_within], minlength=len(layouts)) > 0
        if (is_text := _narrowed(is_doubted, layouts, _TEXT) | is_sentence).any():
            is_text[np.flatnonzero(is_text)[list(self._read(arrow.kept(layouts, is_text)))]] = False
            lines.blank(is_text[lines.layout] & (is_within | is_sentence[lines.layout]))

    def _within(self, lines: Lines, limit: int) -> tuple[Mask, int]:
        """Which lines are in a sample; and like `limit`, the offset up to which one is open."""
        opens = holding(lines.layouts, _OPENS)
        if limit <= 0 and not opens.any():
            return np.zeros(len(lines.layout), np.bool_), 0
        opens, closes = opens[lines.layout], holding(lines.layouts, self._closes)[lines.layout]
        turns = np.flatnonzero(opens | closes)
        limits = np.append(limit, np.where(opens[turns], lines.bounds[turns] + REACH, 0))
        is_open = lines.bounds[:-1] < limits.repeat(lengths(turns, len(opens)))
        return is_open & ~closes, int(limits[-1])


def _narrowed(chosen: Mask, layouts: pa.Array, pattern: str) -> Mask:
    """Those of the chosen layouts that hold a match."""
    if chosen.any():
        chosen[chosen] = holding(arrow.kept(layouts, chosen), pattern)
    return chosen
