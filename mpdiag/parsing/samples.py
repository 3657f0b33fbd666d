"""Finds the samples that take several lines: a prompt, or a model's answer.

"Step 2: add the 12 apples" and "Total cost = 30" would read as a count and a loss, and each is a
new shape. A sample begins at its label, and ends at the first line that is plainly the log's own.
The patterns run on layouts, in RE2 and in any case; 0 is a digit.
"""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from mpdiag import arrow
from mpdiag.parsing.arrays import Ints, lengths
from mpdiag.parsing.automaton import any_of, escaped, holding
from mpdiag.parsing.gate import Needed, Sieve
from mpdiag.parsing.lines import Lines
from mpdiag.parsing.names import FOREIGN_WORDS, SPLIT_WORDS, TELLING_WORDS

REACH = 1 << 16  # bytes from the start of its label's line; no sample goes further

_LABEL = any_of(
    "question|prompt|response|completion|answer|reasoning|solution|assistant|generation|sample",
    r"generated(?:[ _](?:text|output|sample))?",
    r"(?:model|sampled?)[ _](?:text|output|response|answer)",
)
_NUMBERED = rf"{_LABEL}(?: [#\[]?0+\]?)?"
_PROSE = r"(?:[a-z .,;!?'\"()\r\n\x80-\xff-]|0+[ ,]|0+\.\s)*"
_OPENS = any_of(
    rf"(?:^|[^\w .,]|info|debug|0z?) *{_NUMBERED}\**:\s*(?:$|[^\s0.-])",
    rf"\[{_NUMBERED}\]|[-=*#]{{3}} *{_NUMBERED}[^a-z]*$",
    r"<(?:think|reasoning|\|im_start\||\|start_header_id\||start_of_turn)>",
    r"generating with seed|prompt\W+\xe2\x94\x83 completion",  # the last heads a table
    rf"^(?-i:[A-Z]){_PROSE}(?:[a-z']+,? ){{8}}{_PROSE}$",  # a long sentence needs no label
)

_WORD = r"(?:^|[^a-z])"
_MEASURED = r"(?:0\.0|0e[-+]?0|0 ?%|\W(?:nan|inf))"  # as no count of things is
_RESULT = rf"(?:loss|accuracy|reward|perplexity|learning.rate|{_WORD}(?:acc|ppl|lr|g?norm)[^a-z])"
_ENDS_THERE = r"\s*(?:$|[,|;\]}])"
_CLOSES = any_of(
    rf"{_RESULT}.*{_MEASURED}|0\.0+ ?{_RESULT}",
    rf"""{_RESULT}\w*["']?[:= ]+-?0+(?:/0+)?{_ENDS_THERE}""",
    rf"(?:epoch|{_WORD}iter|global.step)\w*\W+0|{_WORD}(?:ep?|it)0",
    rf"{_WORD}(?:step|batch)\w*(?:\W*[:=\[]\W*0|[ #]*(?:000|0+ ?/ ?0|0+ ?[|,\]]))",
    r"(?:^|[^#* ]) *\bstep 0+:?\s*$",  # "### Step 2" is a heading in Markdown
    r"0%\s*(?:\||\xe2)|0[a-z]* \[0+:0|0/0+ (?:\[|\xe2)",  # a bar
    rf"{_WORD}(?:evaluat(?:ing|ion)|validat(?:ing|ion)|eval[^a-z])",
    *map(escaped, FOREIGN_WORDS),
)
# These are read, but a sample may hold them too, and goes on after them.
_NAME = any_of(*map(escaped, (*TELLING_WORDS, *SPLIT_WORDS)))
_SPLIT = any_of(*(word for word in SPLIT_WORDS if len(word) > 2))
_VALUE = r"""["']?[:=|\s]+(?:\w+\()?["'\[]?-?(?:0*\.0+(?:e[-+]?0+)?%?|0+%|0+e[-+]?0+|nan|inf)"""
_MAY_BE_OWN = any_of(
    rf"{_WORD}{_NAME}(?:[^a-z\s]\S*| score)?{_VALUE}(?:{_ENDS_THERE}|\s+[a-z(])",
    rf"{_WORD}(?:step|batch|update|episode)\W+0.*[a-z]{_VALUE}{_ENDS_THERE}",
    r"(?:0\.0+|nan)[\s|,]+-?(?:0|nan)|0[\s|,]+-?(?:0+\.0|nan)",  # a table's row
    r"_loss|loss\w*(?:\s\s|\t|\s*[|,]|\s*$)",  # its header
    r"\b(?:step|epoch)(?:\s\s|\t|\s*\|)|map[0@]",
    r"[a-z]/s(?:ec)?\b",
    rf"{_WORD}{_SPLIT} (?:batch|step) 0",
    rf"(?:^|[^a-z ]|info|debug) *(?:\w+ )?{_SPLIT}(?: \w+)?[^a-z]*$",  # a heading
)


class Samples:
    def __init__(self, needs: list[Needed], names: Iterable[str]) -> None:
        """What the formats need, and the user's own names, are read within a sample too."""
        self._closes = any_of(_CLOSES, *map(escaped, names))
        self._read = Sieve(needs, f"(?i){_MAY_BE_OWN}")

    def hide(self, lines: Lines, before: bytes) -> None:
        """`before` is the last `REACH` bytes above the lines."""
        above = self._limits(Lines(before), 0) if before else None
        limits = self._limits(lines, 0 if above is None else above[-1] - len(before))
        if limits is None:
            return
        is_within = lines.bounds[:-1] < limits[:-1]
        doubtful = np.flatnonzero(np.bincount(lines.layout[is_within]))
        is_read = np.zeros(len(lines.layouts), np.bool_)
        is_read[doubtful[list(self._read(lines.layouts.take(arrow.from_numpy(doubtful))))]] = True
        lines.blank(is_within & ~is_read[lines.layout])

    def _limits(self, lines: Lines, first: int) -> Ints | None:
        """For each line and for what follows, the offset up to which it would be in a sample."""
        opens = holding(lines.layouts, _OPENS)
        if first <= 0 and not opens.any():
            return None
        opens, closes = opens[lines.layout], holding(lines.layouts, self._closes)[lines.layout]
        turns = np.flatnonzero(opens | closes)
        limits = np.append(first, np.where(opens[turns], lines.bounds[turns] + REACH, 0))
        limits = limits.repeat(lengths(turns, len(opens) + 1))
        limits[:-1][closes] = 0
        return limits
