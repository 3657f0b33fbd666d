"""The outputs of a Jupyter notebook's cells, each on the line where the file has it."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterable, Iterator
from html.parser import HTMLParser
from typing import Any

from mpdiag.errors import UnreadableLogError
from mpdiag.source.clean import CHUNK_SIZE, decode
from mpdiag.source.notebook_lines import Stretch, stretches, unfolded

# Some text, and its line in the file, or 0 where it has none to itself.
# The text is None where it is a printed stretch, which is still to be read.
Placed = tuple[int, Any]

_OPENING = re.compile(rb'\s*\{\s*"(?:cells|metadata|nbformat|nbformat_minor)"\s*:')
_OWN_KEY = re.compile(rb'"(?:cell_type|nbformat|kernelspec)"\s*:')
_LONE_STRING = re.compile(r'\s*+("(?:[^"\\]++|\\.)*+")(,?)\s*')
_PICTURE = re.compile(rb'"image/\w+": "[^"]{100,}+"(?<!\\")')


def is_notebook(head: bytes) -> bool:
    return bool(_OPENING.match(head) and _OWN_KEY.search(head))


def outputs(read: Callable[[], Iterable[bytes]], head: bytes) -> Iterator[bytes]:
    """A text in which all else is blank lines: source code quotes values that were never seen."""
    is_blank, is_folded = True, b"\n" not in head.strip()

    def stretched() -> Iterator[Stretch]:
        return stretches(unfolded(decode(read())) if is_folded else decode(read()))

    try:
        cells = json.loads("".join(map(_numbered, stretched())))["cells"]
        parts = [part for cell in cells for out in cell.get("outputs", ()) for part in _shown(out)]
        for text in _gathered(_laid_out(parts, stretched(), is_folded)):
            is_blank = is_blank and not text.strip()
            yield text.encode(errors="replace")
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise UnreadableLogError(
            "the notebook is cut off, damaged or older than format 4; save it again"
        ) from error
    if is_blank:
        raise UnreadableLogError("the notebook holds no output; run it, and save it with outputs")


def _numbered(stretch: Stretch) -> str:
    """Pair each string that has a line to itself with its number. What was printed is left out."""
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


def _laid_out(parts: list[Placed], again: Iterator[Stretch], is_folded: bool) -> Iterator[str]:
    def strings(line: int, text: str | None) -> list[str]:
        return [text] if text is not None else next(s for s in again if s.line == line).printed()

    if is_folded or not any(line for line, _ in parts):
        yield from ("".join(strings(*part)) for part in parts)
        return
    current = 1
    for line, text in parts:
        texts = strings(line, text)
        if line > current:
            yield "\n" * (line - current)
            current = line
        elif texts[0].strip():
            yield "\r"
        yield "\n".join([t and t.removesuffix("\n").replace("\n", "\r") for t in texts])
        current += len(texts) - 1
    yield "\n"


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
