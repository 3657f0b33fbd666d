"""What counts as free text. The patterns run on layouts, in RE2 and in any case; 0 is a digit."""

from __future__ import annotations

from typing import NamedTuple

from mpdiag.parsing.automaton import any_of
from mpdiag.parsing.identifiers import OTHER_DATA
from mpdiag.parsing.names import SPLIT_WORDS, TELLING_WORDS

RESULTS = (b"oss", b"acc", b"rew", b"ppl")


class Kind(NamedTuple):
    pattern: str
    unless: str  # a stretch with this in it stays
    is_sure: bool = True  # if not, it may be the log's own words, and stays where it has an event
    signs: tuple[bytes, ...] = RESULTS  # only lines with three such letters are searched


def _named(names: str) -> str:
    return rf"""\b(?:\w*_)?(?:{names})s?["']?(?:=|: ?)"""


def _quoted(words: int = 0) -> str:
    """A text in either kind of quotes, with at least so many words in a row."""

    def within(quote: str) -> str:
        text = rf"(?:[^{quote}\\\r\n]|\\.)*"
        return quote + text + (_sentence(words, quote) + text if words else "") + quote

    return any_of(*map(within, "\"'"))


def _sentence(words: int, quote: str = "") -> str:
    """So many words in a row, or six characters of a script that has no spaces."""
    word = rf"[a-z\x80-\xfd][^\s0=|\\{quote}\xff]*"
    escaped = [rf"(?:\\u{_HEX}{{4}}){{6}}"] if quote else []
    return any_of(
        rf"{word}(?: {word}){{{words - 1}}}", r"(?:[\xe3-\xed][\x80-\xbf]{2}){6}", *escaped
    )


_HEX = "[0a-f]"
_ITEM = r"u{0,2}id|file(?:name)?|path|ur[il]|shard|utt"
_TEXT = (
    "text|prompt|completion|response|generat(?:ed|ion)|sample|caption|sentence|query|question"
    "|answer|pred(?:icted|iction)?|hyp(?:othesis)?|ref(?:erence)?|transcript|translation|source"
    "|target|src|tgt|input|output"
)
_ANY_NAME = _named("[a-z]+0*")
_SPLIT = any_of(*SPLIT_WORDS)
# What may stand before a sentence. A fraction at its start would be a value.
_OPENING = r"(?:(?:[^=:|\r\n0 .-]|0+[., ]+[^=:|\r\n0])[^=:|\r\n]*)?"
_NO_FRACTION = r"(?:[^=:|\r\n0]|0+\.?[^=:|\r\n0.])*"

_NOT_FINITE = r"(?:^|[^a-z])(?:nan|inf(?:inity)?)(?:$|[^a-z])"
_TELLS = any_of(
    _NOT_FINITE,
    r"""^\w+["']?[=:] ?["'][-+]?[0.][0.e+-]*[^ "']{0,8}["']$""",  # a value with its unit
    # A split's name, or its file.
    rf"^(?:\w+\W+)?(?:\S*[^a-z ])?{_SPLIT}(?:\Wset)?[^a-z]*(?:\.{any_of(*OTHER_DATA)})?\W*$",
)
_LONG_NAME, _SHORT_NAME = (
    any_of(*(word for word in (*TELLING_WORDS, "rank", "time") if (len(word) > 3) is is_long))
    for is_long in (True, False)
)
_NAME = rf"(?:{_LONG_NAME}\w*|(?:^|[^a-z]){_SHORT_NAME})"
# After any other name, a bare whole number is a part of the sentence: "it 3", "the top 10".
_TAKES_WHOLE = (
    r"(?:^|[^a-z])(?:step|epoch|iter|iteration|batch|rank"
    r"|loss|acc|accuracy|reward|ppl|perplexity|lr|scale|norm)"
)
_SPEAKS_OF_THE_TRAINING = any_of(
    _TELLS,
    r"^\W*(?:msg|message|event|log|desc|description|phase|stage|status|mode)\b",
    rf"^\W*(?:[a-z]+[^a-z]+){{0,3}}{_SPLIT}\b",
    rf"{_TAKES_WHOLE}[^\w.,]{{1,3}}0",
    rf"{_NAME}(?:[^\w.,]{{1,3}}0+(?:\.0|[e/%])|[^\w.,]?[:=][^\w.,]{{0,2}}0)",
    # A value of no known kind, after a text that no quotes close.
    r"""[a-z]["']?(?:[=:] ?-?0+\W*$|[=:\s]+-?0+\.0(?:.*[^"'\]])?$)""",
)

# "val.txt: loss 0.3" is an evaluation, and "loss/wiki.txt 0.3" a value.
TELLING_FILE = any_of(_NOT_FINITE, rf"(?:^|[^a-z]){_SPLIT}[^a-z]*\.{any_of(*OTHER_DATA)}$")
TELLING_TOKEN = any_of(_LONG_NAME, "exception")  # "OutOfMemoryError", "TopKAccuracy"
VALUE_FOLLOWS = r"""^["']?[=: ]+(?:-?0|nan|-?inf\b)"""
KINDS = (
    Kind(
        any_of(
            rf"""{_named(_ITEM)}["']?(?:\.*/|[a-z])(?:[\w./-]|://)*["']?""",
            _named(_TEXT) + _quoted(),
            rf"""{_named(f"{_ITEM}|{_TEXT}")}\[["'][a-z/][^\]]*\]""",
            # With no quotes, only words, up to the end of the line or of its cell.
            rf"(?:{_named(_TEXT)}[^0:=|]+ [^0:=|]*)+[|\r\n]",
        ),
        _TELLS,
    ),
    Kind(
        any_of(
            _ANY_NAME + _quoted(words=3),
            rf"""{_ANY_NAME}\[(?:{_quoted()}, ?)*(?:["'][a-z]+["'], ?){{2}}[^\]\r\n]*\]""",
            rf"{_ANY_NAME}{_OPENING}{_sentence(4)}[^|\r\n]*[|\r\n]",
            rf"\| {_OPENING}{_sentence(4)}[^|\r\n]*[\r\n]",
            rf" [^ 0|-]{_NO_FRACTION}{_sentence(6)}[^|\r\n]*[\r\n]",
            rf" (?-i:[A-Z][a-z']*),? {_NO_FRACTION}{_sentence(3)}{_NO_FRACTION}[a-z][.!?][\r\n]",
            rf"""{_ANY_NAME}["']?\.*/[\w.-]+/[\w./-]+["']?""",
        ),
        _SPEAKS_OF_THE_TRAINING,
        is_sure=False,
    ),
    # A server that generates for the training logs each request.
    Kind(_named("prompt") + _quoted(words=3), _SPEAKS_OF_THE_TRAINING, False, (b"mpt",)),
)
# Where a sentence has no name, only its line tells a sample from a table's header, or from the
# remark of a person who pasted the log.
OF_A_STEP = r"(?:^|[^a-z ]|info|debug) *(?:epoch|step|iter|iteration)[:=#\s\[]+0"
