"""Parses a JSON document so that each number's place in the file is known."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain, count
from typing import Any, NamedTuple

import numpy as np

from mpdiag import arrow
from mpdiag.errors import UnreadableLogError
from mpdiag.parsing.arrays import Floats, Ints
from mpdiag.parsing.positions import LINE_SHIFT
from mpdiag.parsing.structured.json_numbered import NoListError, NumberedObjects
from mpdiag.parsing.structured.json_rows import Rows
from mpdiag.parsing.structured.json_skeleton import Skeleton, in_parts, mended
from mpdiag.source.clean import decode
from mpdiag.source.log import Log

# A document whose items all differ is held whole, in about six times its size.
LARGEST_DOCUMENT = 256 << 20
# Each then takes up to 70 bytes, however short its text.
MOST_ITEMS = 16_000_000

_OPENING = re.compile(rb'\s*(?:\{\s*"|\[\s*[\[{])')
_TOO_DEEP = "the JSON is nested too deeply to be a training history"


class Document(NamedTuple):
    """In `root`, each number is its index in the two arrays, and each outermost list is `Rows`."""

    root: Any
    value: Floats
    position: Ints
    lines: int


def is_document(head: bytes) -> bool:
    """Whether a file begins like one JSON document, and not like JSON lines or a log."""
    if not _OPENING.match(head):
        return False
    text = head.decode()
    try:
        json.loads(text, parse_int=bool, strict=False)
    except json.JSONDecodeError as error:
        unfinished = error.msg.startswith("Unterminated") or len(text) - error.pos < 16
        return unfinished and error.msg != "Extra data"
    except RecursionError as error:
        raise UnreadableLogError(_TOO_DEEP) from error
    return True


def load(log: Log) -> Document | None:
    """None where the file turns out to be no JSON after all."""
    try:
        try:
            return _document(log, NumberedObjects())
        except NoListError:
            return _document(log, None)
    except ValueError:
        return None
    except RecursionError as error:
        raise UnreadableLogError(_TOO_DEEP) from error


def _document(log: Log, numbered: NumberedObjects | None) -> Document:
    skeleton = _skeleton(_pieces(log), numbered)
    if is_cut_off := skeleton.depth > 0:
        skeleton.close_list()
        log.leave_out("The JSON is cut off; only the part before the cut was read.")
    if numbered:
        numbered.end()
    numbers = np.frombuffer(skeleton.values), np.frombuffer(skeleton.positions, np.int64)
    return Document(_root(skeleton, is_cut_off), *numbers, (skeleton.end - 1) >> LINE_SHIFT)


def _pieces(log: Log) -> Iterator[bytes]:
    size = items = 0
    for piece in decode(log.pieces()):
        data = np.frombuffer(piece, np.uint8)
        size += len(piece)
        items += sum(int(np.count_nonzero(data == mark)) for mark in b",[{")
        if size > LARGEST_DOCUMENT or items > MOST_ITEMS:
            raise UnreadableLogError(
                f"the JSON document is over {LARGEST_DOCUMENT >> 20} MB or {MOST_ITEMS:,} items; "
                "write its records as JSON lines, which have no limit"
            )
        yield piece


def _skeleton(pieces: Iterable[bytes], numbered: NumberedObjects | None) -> Skeleton:
    skeleton = Skeleton(numbered)
    for part in in_parts(pieces):
        try:
            skeleton.add(part)
        except ValueError:
            if part.endswith(b",") or skeleton.depth <= 0:  # or else it was cut in a number
                raise
    return skeleton


def _root(skeleton: Skeleton, is_cut_off: bool) -> Any:
    texts = list(skeleton.texts)
    text_of, firsts = np.frombuffer(skeleton.text_of, np.int32), skeleton.firsts
    indices = count()
    parse_item = _parser(indices, iter(()))
    items: dict[int, tuple[Any, int]] = {}  # each as parsed, and the index of its first number

    def rows(opening: int, closing: int) -> Rows:
        pieces = slice(opening + 1, closing + bool(texts[text_of[closing]]))
        used, kind = arrow.grouped(arrow.from_numpy(text_of[pieces]))
        for text in (used := used.to_pylist()):
            if text not in items:
                first = next(indices) + 1
                items[text] = parse_item(texts[text]), first
        shift = np.frombuffer(firsts, np.int32)[pieces]
        shift -= np.array([items[text][1] for text in used], np.int32)[kind]
        return Rows(
            [items[text][0] for text in used], kind.astype(np.min_scalar_type(len(used))), shift
        )

    frame = [range(firsts[piece], firsts[piece + 1]) for piece in skeleton.openings]
    frame.append(range(firsts[-1], len(skeleton.values)))
    lists = [rows(*ends) for ends in zip(skeleton.openings, skeleton.closings, strict=True)]
    around = [*(texts[text_of[piece]] for piece in skeleton.openings), skeleton.rest]
    text = b"NaN".join(around)
    text = mended(text, len(text) - len(skeleton.rest)) if is_cut_off else text
    return _parser(chain.from_iterable(frame), iter(lists))(text)


def _parser(numbers: Iterator[int], lists: Iterator[Rows]) -> Callable[[bytes], Any]:
    """In a skeleton a 0 stands for a number, and a NaN for a list."""
    # `next` ignores the text that it is given, and is no Python call.
    hooks = {"parse_int": partial(next, numbers), "parse_constant": partial(next, lists)}
    decoder = json.JSONDecoder(strict=False, **hooks)
    return lambda text: decoder.decode(text.decode())
