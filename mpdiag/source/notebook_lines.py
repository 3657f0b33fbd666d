"""Parts a notebook's JSON into what its cells printed, which may be most of it, and the rest."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import NamedTuple

from mpdiag.source.clean import masked_escapes

# What stands between the texts of two outputs. Under papermill, each redraw of a bar is one.
_SEAM = rb'\s*+\},\s*+\{(?:\s*+"(?:name|output_type)": ?"st(?:dout|derr|ream)",){2}\s*+"text": ?'
_ANY_SEAM = re.compile(rb'"(?=[\s\]}])\s*+\]?%s\[?\s*+"' % _SEAM)
_BEGINS = re.compile(rb'"text": \[\r?\n')
_LINES = re.compile(rb'(?:[ \t]*+".*+\n(?:[ \t]*+\]%s\[\r?\n(?=[ \t]*+"))?)*+' % _SEAM)

_BULKY = re.compile(rb'"(?:text|image/\w+)": ?(\[?)"')
# From within one string to the end of the last. Escaped quotes are masked.
_IN_STRING = re.compile(rb'[^"]*+(?:"%s"[^"]*+)*+' % _SEAM)
_IN_LIST = re.compile(rb'[^"]*+(?:"(?:, ?|\]%s\[)"[^"]*+)*+' % _SEAM)
_LAST_ESCAPE = re.compile(rb"(?:\\u[dD][89abAB]..)?(?:\\.{0,5})?\Z")
_AHEAD = 32  # bytes that show whether a bulky value begins, or a list of strings goes on


class Stretch(NamedTuple):
    line: int
    text: bytes  # whole lines of the file
    is_printed: bool

    def printed(self) -> list[str]:
        """The string on each line."""
        text = self.text
        while b"}" in text and (seam := _ANY_SEAM.search(text)):
            text = text.replace(seam[0], b'",' + b'"",' * (seam[0].count(b"\n") - 1) + b'"')
        strings: list[str] = json.loads(b"[%s]" % text.rstrip().removesuffix(b","))
        return strings


def stretches(pieces: Iterable[bytes]) -> Iterator[Stretch]:
    """Jupyter saves a text as a list with a string on each line."""
    line, is_printed = 1, False
    held: list[bytes] = []
    for piece in chain(pieces, [b"\n"]):
        lines, feed, rest = piece.rpartition(b"\n")
        if feed:
            text, held, start = b"".join([*held, lines, feed]), [], 0
            while start < len(text):
                found = _LINES.match(text, start) if is_printed else _BEGINS.search(text, start)
                end = found.end() if found else len(text)
                if end > start:
                    yield Stretch(line, text[start:end], is_printed)
                line += text.count(b"\n", start, end)
                start, is_printed = end, end == len(text) if is_printed else bool(found)
        held.append(rest)


def unfolded(pieces: Iterable[bytes]) -> Iterator[bytes]:
    """A notebook that is saved on one line, with its texts and pictures on lines of their own."""
    held, within = b"", None
    for piece in chain(pieces, [b" " * _AHEAD]):
        text, at, parts = held + piece, 0, list[bytes]()
        masked = masked_escapes(text)
        while found := within.match(masked, at) if within else _BULKY.search(text, at):
            if not within:
                parts += text[at : found.start()], b'"text": [\n"'
                at, within = found.end(), _IN_LIST if found[1] else _IN_STRING
            elif (end := found.end() + 1) + _AHEAD <= len(text):
                parts += text[at:end], b"\n]" if within is _IN_STRING else b"\n"
                at, within = end, None
            else:
                escape = _LAST_ESCAPE.search(masked, max(at, found.end() - 12), found.end())
                cut = escape.start() if escape else at
                parts += text[at:cut], b'",\n"'
                break
        else:
            cut = max(at, len(text) - _AHEAD)
            parts.append(text[at:cut])
        held = text[cut:]
        yield b"".join(parts)
    yield held
