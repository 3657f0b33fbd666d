"""The outputs of a Jupyter notebook's cells, each on the line where the file has it."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterable, Iterator
from html.parser import HTMLParser
from itertools import chain
from typing import Any, NamedTuple

from mpdiag.errors import UnreadableLogError
from mpdiag.source.clean import CHUNK_SIZE, decode

# Some text, and its line in the file. A notebook that is saved on one line has only zeros.
# The text is None where it is a printed stretch, which is still to be read.
Placed = tuple[int, Any]

_OPENING = re.compile(rb'\s*\{\s*"(?:cells|metadata|nbformat|nbformat_minor)"\s*:')
_OWN_KEY = re.compile(rb'"(?:cell_type|nbformat|kernelspec)"\s*:')
_LONE_STRING = re.compile(r'\s*+("(?:[^"\\]++|\\.)*+")(,?)\s*')
# What a cell printed may be most of the file. It is left out of the parse, and read afterwards.
_PRINTED_BEGINS = re.compile(rb'"text": \[\r?\n')
_PRINTED_ENDS = re.compile(rb'\n[ \t]*+[^"]')
_PICTURE = re.compile(rb'"image/\w+": "[^"]{100,}+"(?<!\\")')


class _Stretch(NamedTuple):
    line: int
    text: bytes  # whole lines of the file
    is_printed: bool


def is_notebook(head: bytes) -> bool:
    return bool(_OPENING.match(head) and _OWN_KEY.search(head))


def outputs(read: Callable[[], Iterable[bytes]]) -> Iterator[bytes]:
    """A text in which all else is blank lines: source code quotes values that were never seen."""
    is_blank = True
    try:
        cells = json.loads("".join(map(_numbered, _stretches(read()))))["cells"]
        parts = [part for cell in cells for out in cell.get("outputs", ()) for part in _shown(out)]
        for text in _gathered(_laid_out(parts, _stretches(read()))):
            is_blank = is_blank and not text.strip()
            yield text.encode(errors="replace")
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise UnreadableLogError(
            "the notebook is cut off, damaged or older than format 4; save it again"
        ) from error
    if is_blank:
        raise UnreadableLogError("the notebook holds no output; run it, and save it with outputs")


def _stretches(pieces: Iterable[bytes]) -> Iterator[_Stretch]:
    line, is_printed = 1, False
    held: list[bytes] = []
    for piece in chain(decode(pieces), [b"\n"]):
        lines, feed, rest = piece.rpartition(b"\n")
        if feed:
            # The feed before the first line lets its end be found like any other's.
            text, held, start = b"".join([b"\n", *held, lines, feed]), [], 1
            while start < len(text):
                turn = (_PRINTED_ENDS if is_printed else _PRINTED_BEGINS).search(text, start - 1)
                end = len(text) if not turn else turn.start() + 1 if is_printed else turn.end()
                if end > start:
                    yield _Stretch(line, text[start:end], is_printed)
                line += text.count(b"\n", start, end)
                start, is_printed = end, is_printed != bool(turn)
        held.append(rest)


def _numbered(stretch: _Stretch) -> str:
    """Jupyter saves a text as a list with a string on each line. Pair each with its number."""
    if stretch.is_printed:
        return f"[{stretch.line},null]" + "," * stretch.text.rstrip().endswith(b",")
    lines = _PICTURE.sub(b'"":0', stretch.text).decode().split("\n")
    for index, line in enumerate(lines):
        if lone := _LONE_STRING.fullmatch(line):
            lines[index] = f"[{stretch.line + index},{lone[1]}]{lone[2]}"
    return "".join(lines)


def _placed(text: str | list[Any]) -> list[Placed]:
    parts = [text] if isinstance(text, str) else text
    return [(0, part) if isinstance(part, str) else (part[0], part[1]) for part in parts]


def _shown(output: dict[str, Any]) -> list[Placed]:
    if traceback := output.get("traceback"):
        return [(line, text + "\n") for line, text in _placed(traceback)]
    if "ename" in output:
        return [(0, f"{output['ename']}: {output.get('evalue', '')}\n")]
    if "text" in output:
        return _placed(output["text"])
    data = output.get("data", {})
    plain = _placed(data.get("text/plain", []))
    if "text/html" in data and all(text.startswith("<") for _, text in plain):
        return _Tables(_placed(data["text/html"])).rows
    return [*plain, (0, "\n")]


def _laid_out(parts: list[Placed], stretches: Iterator[_Stretch]) -> Iterator[str]:
    if not any(line for line, _ in parts):
        yield from (text for _, text in parts)
        return
    current = 1
    for line, text in parts:
        texts = [text] if text is not None else _printed(stretches, line)
        if line > current:
            yield "\n" * (line - current)
            current = line
        elif texts[0].strip():
            yield "\r"
        yield "\n".join([text.removesuffix("\n").replace("\n", "\r") for text in texts])
        current += len(texts) - 1
    yield "\n"


def _printed(stretches: Iterator[_Stretch], line: int) -> list[str]:
    stretch = next(stretch for stretch in stretches if stretch.line == line)
    texts: list[str] = json.loads(b"[%s]" % stretch.text.rstrip().removesuffix(b","))
    return texts


def _gathered(texts: Iterable[str]) -> Iterator[str]:
    held, size = [], 0
    for text in texts:
        held.append(text)
        if (size := size + len(text)) >= CHUNK_SIZE:
            yield "".join(held)
            held, size = [], 0
    yield "".join(held)


class _Tables(HTMLParser):
    """The rows of the tables in which trainers show their progress, with tabs between cells."""

    def __init__(self, html: list[Placed]) -> None:
        super().__init__()
        self.rows: list[Placed] = []
        self._cells: list[str] = []
        self._in_cell = False
        self._line = self._row_line = 0
        for line, text in html:
            self._line = line
            self.feed(text)

    def handle_starttag(self, tag: str, attrs: object) -> None:
        if tag in ("td", "th"):
            if not self._cells:
                self._row_line = self._line
            self._cells.append("")
            self._in_cell = True

    def handle_data(self, data: str) -> None:
        if self._in_cell:
            self._cells[-1] += data

    def handle_endtag(self, tag: str) -> None:
        if tag in ("td", "th", "tr"):
            self._in_cell = False
        if tag == "tr":
            row = "\t".join(" ".join(cell.split()) for cell in self._cells)
            self.rows.append((self._row_line, row + "\n"))
            self._cells = []
