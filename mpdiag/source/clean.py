"""Turns a log's bytes into chunks of plain UTF-8 that end where a line or a redraw ends."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator

import numpy as np
import webencodings

from mpdiag.source.binary import without_binary

CHUNK_SIZE = 1 << 20
# Between two line feeds or carriage returns. No record is this long; a dumped tensor may be.
LONGEST_LINE = 1 << 20

_BREAKS = b"\n\r\x08\x00"
_ERASERS = b"\x08\x00"
_ERASURE = re.compile(rb"\x08[\x08\x00]*")
# No escape sequence reaches across a break, so where a chunk ends makes no difference.
_OTHER_ESCAPE = re.compile(
    rb"\x1b(?:\][^\x07\n\r\x1b]*+\x07?|[ -/]*+[0-~]?)"
)  # OSC, or a short one
_LONGEST_CSI = 64


def decode(pieces: Iterable[bytes]) -> Iterator[bytes]:
    """The same text as valid UTF-8, in pieces that hold whole characters."""
    texts, _ = webencodings.iter_decode(pieces, "utf-8")
    for text in texts:
        yield text.encode()


def masked_escapes(text: bytes) -> bytes:
    """JSON of the same length, in which each quote that is left opens or closes a string."""
    return text.replace(b"\\\\", b"__").replace(b'\\"', b"__") if b"\\" in text else text


def clean(text: bytes) -> bytes:
    """Remove escape sequences, and turn each run of backspaces or NULs into a carriage return."""
    if b"\x00" in text or b"\x08" in text:
        text = _ERASURE.sub(b"\r", text.replace(b"\x00", b"\x08"))
    if b"\xc2" in text:  # a paste from a web page has no-break spaces
        text = text.replace("\xa0".encode(), b" ")
    if b"\x88" in text:  # and perhaps typographic minus signs
        text = text.replace("\u2212".encode(), b"-")
    if b"\x1b" in text:
        text = _without_csi(text)
    return _OTHER_ESCAPE.sub(b"", text) if b"\x1b" in text else text


def _without_csi(text: bytes) -> bytes:
    """Zero all colours and cursor moves abreast, a byte at a time: five times a regex's speed."""
    marked = bytearray(text + b"\0")
    codes = np.frombuffer(marked, np.uint8)
    at = np.flatnonzero(codes == 0x1B)
    at = at[codes[at + 1] == ord("[")] + 1
    codes[at - 1] = codes[at] = 0
    for _ in range(_LONGEST_CSI):
        if not len(at):
            break
        at += 1
        code = codes[at]
        codes[at[(code >= ord("0")) & (code <= ord("~"))]] = 0
        at = at[(code >= ord("0")) & (code <= ord("?"))]
    return bytes(marked).translate(None, b"\0")


def clean_chunks(
    pieces: Iterable[bytes], leave_out: Callable[[str], object] = lambda sentence: None
) -> Iterator[bytes]:
    """Clean text, given as soon as a piece completes a line. Only the last may lack its end."""
    erasing = False
    for chunk in _whole_lines(decode(pieces), leave_out):
        text = without_binary(chunk)
        if len(text) < len(chunk):
            leave_out("Skipped binary data amid the text.")
        text = clean(text.lstrip(_ERASERS) if erasing else text)
        erasing = chunk[-1] in _ERASERS
        if text:
            yield text


def _whole_lines(pieces: Iterable[bytes], leave_out: Callable[[str], object]) -> Iterator[bytes]:
    held: list[bytes] = []
    length = 0  # of the unfinished line, which is no longer held once it is too long
    dropped = 0
    for piece in _at_most(LONGEST_LINE, pieces):
        end = _last_break(piece) + 1
        if length + len(piece) > LONGEST_LINE:
            first = _first_break(piece)
            if length + first > LONGEST_LINE:
                dropped += length <= LONGEST_LINE
                held, length = [], length + first
                piece, end = piece[first:], max(end - first, 0)
        if end:
            yield b"".join([*held, memoryview(piece)[:end]])
            held, length = [], 0
        if end < len(piece):
            held.append(piece[end:])
            length += len(piece) - end
    if held:
        yield b"".join(held)
    if dropped:
        lines = "1 line" if dropped == 1 else f"{dropped:,} lines"
        leave_out(f"Skipped {lines} longer than {LONGEST_LINE >> 20} MB.")


def _at_most(size: int, pieces: Iterable[bytes]) -> Iterator[bytes]:
    """Cut pieces so that a line that is too long cannot hide inside one."""
    for piece in pieces:
        for start in range(0, len(piece), size):
            yield piece[start : start + size]


def _first_break(piece: bytes) -> int:
    first = len(piece)
    for mark in _BREAKS:
        if (found := piece.find(mark, 0, first)) >= 0:
            first = found
    return first


def _last_break(piece: bytes) -> int:
    last = -1
    for mark in _BREAKS:
        last = max(last, piece.rfind(mark, last + 1))
    return last
