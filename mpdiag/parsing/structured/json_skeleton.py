"""Takes the numbers out of JSON text, and cuts what is left at the items of its outermost lists.

What is left of an item, its skeleton, is the same for most items, and so is parsed only once.
"""

from __future__ import annotations

import string
from array import array
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow.compute as pc

from mpdiag import arrow
from mpdiag.errors import UnreadableLogError
from mpdiag.parsing.arrays import Bytes, Ints, Mask, turns, within
from mpdiag.parsing.positions import START, advance, of_pieces
from mpdiag.parsing.structured.columns import LONGEST_NUMBER
from mpdiag.parsing.structured.json_numbered import NumberedObjects
from mpdiag.source.clean import masked_escapes

PHASE_KEYS = ("phase", "split", "mode")  # within a list, only these keep their text
# Strict JSON has no NaN, so writers quote it, and some quote every number.
_QUOTED_NUMBER = r"(?i)-?(?:(?:0|[1-9]\d*)(?:\.\d+)?(?:e[-+]?\d+)?|nan|inf(?:inity)?)"
_RECORDS = (b"{", b"[")  # how an item begins that is more than one value
_CUT = 0xFF  # no UTF-8 text holds this byte

_OTHER, _MARK, _BLANK, _WORD = range(4)  # of a byte; a skeleton keeps the first two
_MEMBERS = {
    _BLANK: b" \t\r\n",
    _WORD: f"+-.{string.digits}{string.ascii_letters}".encode(),
    _MARK: b"[]{},:",
}
_CLASSES = bytes(next((k for k, v in _MEMBERS.items() if b in v), _OTHER) for b in range(256))
_NESTING = np.array([(b in b"[{") - (b in b"]}") for b in range(256)], np.int64)


class Skeleton:
    """A piece is an item of an outermost list, or a stretch of the frame around such lists."""

    def __init__(self, numbered: NumberedObjects | None) -> None:
        self.values, self.positions = array("d"), array("q")  # of each number
        self.texts: dict[bytes, int] = {}  # the different pieces, with each number a 0
        self.text_of = array("i")  # which of them each piece is
        self.firsts = array("i", [0])  # the index of each piece's first number
        self.openings: list[int] = []  # the pieces that a list follows
        self.closings: list[int] = []  # and those that end one
        self.rest = bytearray()  # what follows the last piece
        self.end = START
        self.depth = 0  # of all brackets
        self._lists = self._braces = 0  # that are open; braces count only within a list
        self._numbered = numbered

    def add(self, text: bytes) -> None:
        """Take a text that begins outside a string. Raises `ValueError` where it is no JSON."""
        data = np.frombuffer(bytearray(text), np.uint8)
        classes = np.frombuffer(bytearray(text).translate(_CLASSES), np.uint8)
        quotes = _quotes(text)
        classes *= ~within(quotes, len(data))
        marks = np.flatnonzero(classes == _MARK)
        depth = self.depth + _NESTING.take(data[marks]).cumsum()
        self.depth = int(depth[-1]) if len(marks) else self.depth
        if self._numbered and len(keys := self._numbered.as_lists(data, marks, depth)):
            classes[within(keys, len(data))] = _BLANK
        is_cut, in_list = self._follow(data[marks])
        if len(marks):
            _settle_strings(data, classes, quotes[: len(quotes) & ~1], marks, in_list)

        cuts, pieces, numbers = marks[is_cut], len(self.text_of), len(self.values)
        starts = self._take_numbers(data, classes)
        self.firsts.frombytes((numbers + starts.searchsorted(cuts)).astype(np.int32).tobytes())
        self.openings += (pieces + np.flatnonzero(data[cuts] == ord("["))).tolist()
        self.closings += (pieces + np.flatnonzero(data[cuts] == ord("]"))).tolist()
        data[starts], classes[starts], data[cuts] = ord("0"), _OTHER, _CUT
        self._take_pieces(data[classes <= _MARK])
        self.end = advance(self.end, text)

    def close_list(self) -> None:
        """End the list in which the text was cut off, after its last whole item."""
        if len(self.openings) == len(self.closings):
            return
        texts, last = list(self.texts), len(self.text_of) - 1
        if self._lists == 1 and not self._braces and self.rest.startswith(_RECORDS):
            self.add(b"]")
        # A part of a list of numbers would be taken to span the same steps as the whole ones.
        elif last > self.openings[-1] and (
            texts[self.text_of[last]].startswith(_RECORDS) or not self.closings
        ):
            self.closings.append(last)
            self.rest.clear()
        else:
            self.rest = bytearray(texts[self.text_of[opening := self.openings.pop()]])
            del self.firsts[opening + 1 :]

    def _follow(self, marks: Bytes) -> tuple[Mask, Mask]:
        """Whether each mark ends a piece, and whether a list is open just before it."""
        square, curly = (
            (marks == opens).view(np.int8) - (marks == closes) for opens, closes in (b"[]", b"{}")
        )
        lists = self._lists + np.cumsum(square)
        braces = self._braces + np.cumsum(curly * (lists > 0))
        if len(marks):
            self._lists, self._braces = lists[-1], braces[-1]
        in_list = lists > square
        parts_items = (marks == ord(",")) & (lists == 1) & (braces == 0)
        return parts_items | (in_list != (lists > 0)), in_list

    def _take_numbers(self, data: Bytes, classes: Bytes) -> Ints:
        """Where each begins."""
        spans = turns(classes == _WORD).reshape(-1, 2)
        first, second = data[spans[:, 0]], data.take(spans[:, 0] + 1, mode="clip")
        is_literal = (first == ord("t")) | (first == ord("f")) | (second == ord("u"))
        if is_literal.any():
            classes *= ~within(spans[is_literal].ravel(), len(data))
            spans = spans[~is_literal]
        if (longest := np.diff(spans).max(initial=0)) > LONGEST_NUMBER:
            raise UnreadableLogError(
                f"the JSON holds a number of {longest:,} digits; it is no training history"
            )
        self.values.frombytes(arrow.numbers(arrow.alternate(data, spans.ravel())).tobytes())
        starts, lines = spans[:, 0], np.append(0, np.flatnonzero(data == ord("\n")) + 1)
        line = lines.searchsorted(starts, side="right") - 1
        of_lines = of_pieces(self.end, lines, np.ones(len(lines), bool))
        self.positions.frombytes(((of_lines - lines)[line] + starts).tobytes())
        return starts

    def _take_pieces(self, skeleton: Bytes) -> None:
        ends = np.flatnonzero(skeleton == _CUT) + 1
        if len(ends):
            distinct, which = arrow.grouped(arrow.binary(skeleton, ends))
            texts = [bytes(self.rest) + skeleton[: ends[0]].tobytes(), *distinct.to_pylist()]
            known = [self.texts.setdefault(text[:-1], len(self.texts)) for text in texts]
            self.text_of.frombytes(np.array(known, np.int32)[np.append(0, which + 1)].tobytes())
            self.rest, skeleton = bytearray(), skeleton[ends[-1] :]
        self.rest += skeleton.data


def in_parts(pieces: Iterable[bytes]) -> Iterator[bytes]:
    """The same text, cut after commas that stand outside strings."""
    held, tried = b"", 0
    for piece in pieces:
        held += piece
        if len(held) > 2 * tried:
            if end := _last_comma(held) + 1:
                yield held[:end]
                held = held[end:]
            tried = len(held)
    yield held


def _last_comma(text: bytes) -> int:
    quotes, end = _quotes(text), len(text)
    while (at := text.rfind(b",", 0, end)) >= 0 and (before := quotes.searchsorted(at)) % 2:
        end = quotes[before - 1]
    return at


def mended(text: bytes, whole: int) -> bytes:
    """A frame that is cut off, up to its last whole record and with the open braces closed.

    Its first bytes, up to `whole`, end in a list.
    """
    data = np.frombuffer(text, np.uint8)
    is_outside = ~within(_quotes(text), len(data))
    opens, closes, commas = (np.flatnonzero((data == mark) & is_outside) for mark in b"{},")
    end = int(max(whole, closes.max(initial=-1) + 1) or commas.max(initial=0))
    return text[:end] + b"}" * (int(opens.searchsorted(end)) - len(closes))


def _quotes(text: bytes) -> Ints:
    return np.flatnonzero(np.frombuffer(masked_escapes(text), np.uint8) == ord('"'))


def _settle_strings(data: Bytes, classes: Bytes, quotes: Ints, marks: Ints, in_list: Mask) -> None:
    """Unquote the numbers among the values, and empty the other values that stand in a list."""
    opens, closes = quotes[::2], quotes[1::2]
    values = np.flatnonzero(data.take(closes + 1, mode="clip") != ord(":"))
    following = marks.searchsorted(closes[values]).clip(max=len(marks) - 1)
    is_value = data[marks[following]] != ord(":")
    if not is_value.any():
        return
    values, is_listed = values[is_value], in_list[following[is_value]]
    strings = arrow.binary(data, quotes)  # each with its opening quote

    def match(rows: Ints, pattern: str) -> Mask:
        chosen = strings.take(arrow.from_numpy(2 * rows))
        return arrow.to_mask(pc.match_substring_regex(chosen, f'^"(?:{pattern})$'))

    is_number = match(values, _QUOTED_NUMBER)
    is_emptied = is_listed & ~is_number & ~match((values - 1).clip(min=0), "|".join(PHASE_KEYS))
    for chosen, inside in ((values[is_number], _WORD), (values[is_emptied], _BLANK)):
        spans = np.column_stack((opens[chosen] + 1, closes[chosen]))
        classes[within(spans.ravel(), len(data))] = inside
    classes[opens[values[is_number]]] = classes[closes[values[is_number]]] = _BLANK
