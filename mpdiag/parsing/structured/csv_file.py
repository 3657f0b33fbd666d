"""Cuts a CSV file into rows, each with its line, and sets apart the lines that are no rows."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
import pyarrow.csv

from mpdiag.parsing.arrays import Ints
from mpdiag.parsing.collector import Collector
from mpdiag.parsing.lines import line_bounds
from mpdiag.parsing.positions import LINE_SHIFT, START, of_pieces
from mpdiag.parsing.records import Records, joined
from mpdiag.parsing.structured.cells import ABSENT, looks_cut
from mpdiag.parsing.structured.columns import check_series, is_known
from mpdiag.parsing.structured.csv_layout import (
    Layout,
    header_names,
    is_header,
    split,
)
from mpdiag.parsing.structured.csv_ragged import RaggedRows
from mpdiag.parsing.structured.csv_table import Table
from mpdiag.source.clean import clean_chunks
from mpdiag.source.log import Log

# Bytes read at a time, for each column, so that the work per column stays small beside its cells.
BATCH_PER_COLUMN = 1 << 16
LARGEST_BATCH = 1 << 24


@dataclass
class OtherLines:
    """The lines that are neither header nor row."""

    lines: list[tuple[int, bytes]] = field(default_factory=list)
    first_below_header: int | None = None

    def chunks(self) -> Iterator[bytes]:
        return clean_chunks([b"".join(self._in_place())])

    def _in_place(self) -> Iterator[bytes]:
        current = 1
        for line, text in sorted(self.lines, key=lambda pair: pair[0]):
            yield b"\n" * (line - current) + text + b"\r"
            current = line
        yield b"\n"


def read_csv(log: Log, layout: Layout) -> tuple[Records, OtherLines]:
    reader = _Reader(layout)
    width = len(header_names(layout.header, layout.separator))
    for text in _batches(log.chunks(), min(BATCH_PER_COLUMN * width, LARGEST_BATCH)):
        reader.read(text)
    return reader.finish(), reader.other


def _batches(chunks: Iterable[bytes], size: int) -> Iterator[bytes]:
    """Whole rows. The last chunk, which may be a row cut short, stays with the rows above it."""
    text = b""
    for chunk in chunks:
        is_ready = len(text) >= size and chunk.endswith((b"\n", b"\r"))
        # An odd number of quotes: the text ends inside a cell of several lines.
        if is_ready and (b'"' not in text or text.count(b'"') % 2 == 0 or len(text) > 8 * size):
            yield text
            text = b""
        text += chunk
    yield text


class _Reader:
    def __init__(self, layout: Layout) -> None:
        self.other = OtherLines()
        self._layout = layout
        self._records = Records()  # of the batch in hand
        self._collector = Collector()
        self._table: Table | None = None
        self._tables: dict[tuple[str, ...], Table] = {}
        self._next = START  # the position at which the next text begins
        self._misfits: list[int] = []

    def read(self, text: bytes) -> None:
        if b"\r" in text:
            text = text.replace(b"\r\n", b"\n")
        if not text.endswith((b"\n", b"\r")):
            text = _without_cut_cell(text, self._layout.separator) + b"\r"
        edges, position = self._place(text)
        if self._table is None:
            first = self._find_header(text, edges, position)
            text, edges, position = text[edges[first] :], edges[first:], position[first:]
            edges = edges - edges[0]
        if len(position) and not self._read_regular(text, edges, position):
            self._read_irregular(text, edges, position)
        self._collector.add(replace(self._records, blocks=joined(self._records.blocks)))
        self._records = Records()

    def finish(self) -> Records:
        self._records = self._collector.whole()
        for table in self._tables.values():
            self._records.left_out += table.left_out()
            self._records.markers = {table.writer: 1}
        if self._misfits:
            self._records.left_out.append(
                f"Rows that do not fit the header were not read: {len(self._misfits):,}, "
                f"the first on line {min(self._misfits)}."
            )
        return self._records

    def _place(self, text: bytes) -> tuple[Ints, Ints]:
        """Where each row begins: in the text, with the text's end last, and in the file."""
        codes = np.frombuffer(text, np.uint8)
        edges = line_bounds(codes, redraws=True)
        position = of_pieces(self._next, edges, np.append(True, codes[edges[1:] - 1] == ord("\n")))
        self._next = int(position[-1])
        self._records.lines = int(position[-2]) >> LINE_SHIFT
        return edges, position[:-1]

    def _find_header(self, text: bytes, edges: Ints, position: Ints) -> int:
        """Set the title apart, and give the index of the first row."""
        for index in range(len(position)):
            line = text[edges[index] : edges[index + 1] - 1]
            if line.decode() == self._layout.header:
                self._begin(header_names(self._layout.header, self._layout.separator))
                return index + 1
            self._set_apart(line, int(position[index]))
        return len(position)

    def _begin(self, names: list[str]) -> None:
        if (key := tuple(names)) not in self._tables:
            check_series(len(names) + sum(map(len, self._tables)))
            self._tables[key] = Table(names, self._layout.decimal_comma)
        self._table = self._tables[key]

    def _new_header(self, line: bytes) -> list[str] | None:
        """The names in a header that another job appended, with columns of its own."""
        assert self._table
        names = header_names(line.decode(), self._layout.separator)
        shared = set(names) & set(self._table.names)
        return names if shared and is_header(names) and any(map(is_known, shared)) else None

    def _read_regular(self, text: bytes, edges: Ints, position: Ints) -> bool:
        """Read a text in which each line is one row of the current table, if this is such a one."""
        assert self._table
        width, separator = len(self._table.names), self._layout.separator
        # A resume prints the header again. As text among numbers, it would slow every column.
        header = f"\n{separator.join(self._table.names)}\n".encode()
        plain = text.replace(b"\r", b"\n").replace(
            header, f"\n{separator * (width - 1)}\n".encode()
        )
        try:
            cells = _parse(plain, width, separator)
        except pa.ArrowInvalid:
            return False
        if cells.num_rows != len(position):
            return False
        rows = self._table.convert(cells, position)
        odd = np.flatnonzero(~rows.valid & (np.diff(edges) > width))
        lines = [text[edges[row] : edges[row + 1] - 1] for row in odd]
        if any(self._new_header(line) not in (None, self._table.names) for line in set(lines)):
            return False
        self._records.extend(self._table.records(rows))
        for row, line in zip(odd, lines, strict=True):
            self._set_apart(line, int(position[row]))
        return True

    def _read_irregular(self, text: bytes, edges: Ints, position: Ints) -> None:
        """Bring each row to its header's width, and read the rows under each header together."""
        ragged = RaggedRows(text, edges, self._layout.separator)
        position = position[ragged.line]

        def line(row: int) -> bytes:
            return text[edges[ragged.line[row]] : edges[ragged.line[row] + 1] - 1]

        others: list[int] = []
        for table, rows in self._under_headers(ragged, line).items():
            width = len(table.names)
            fits = ragged.fit(rows, width, position[rows] % (1 << LINE_SHIFT) == 0)
            misfits, rows = rows[~fits], rows[fits]
            self._misfits += (position[misfits[ragged.is_numeric[misfits]]] >> LINE_SHIFT).tolist()
            others += misfits[~ragged.is_numeric[misfits]].tolist()
            if len(rows):
                cells = _parse(ragged.padded(rows, width), width, self._layout.separator)
                converted = table.convert(cells, position[rows])
                self._records.extend(table.records(converted))
                others += rows[~converted.valid].tolist()
        for row in sorted(others):
            self._set_apart(line(row), int(position[row]))

    def _under_headers(self, ragged: RaggedRows, line: Callable[[int], bytes]) -> dict[Table, Ints]:
        assert self._table
        begins = [(-1, self._table)]
        for row in np.flatnonzero(ragged.may_be_header).tolist():
            if names := self._new_header(line(row)):
                self._begin(names)
                begins.append((row, self._table))
        under: dict[Table, list[Ints]] = {}
        ends = [*(row for row, _ in begins[1:]), len(ragged.line)]
        for (header, table), end in zip(begins, ends, strict=True):
            rows = np.flatnonzero(~ragged.is_blank[header + 1 : end]) + header + 1
            under.setdefault(table, []).append(rows)
        return {table: np.concatenate(rows) for table, rows in under.items()}

    def _set_apart(self, line: bytes, position: int) -> None:
        cells = header_names(line.decode(), self._layout.separator)
        if all(cell in ABSENT for cell in cells) or (self._table and cells == self._table.names):
            return
        self.other.lines.append((position >> LINE_SHIFT, line))
        if self._table and not self.other.first_below_header:
            self.other.first_below_header = position >> LINE_SHIFT


def _without_cut_cell(text: bytes, separator: str) -> bytes:
    """A job that is killed stops in mid-row, and what is left of 3.2e-05 is not the value."""
    *before, last = text.replace(b"\r", b"\n").rsplit(b"\n", 200)[-200:]
    cells = split(last.decode(), separator)
    column = (split(line.decode(), separator)[len(cells) - 1 :] for line in reversed(before))
    above = next((rest[0] for rest in column if rest and rest[0] not in ABSENT), "")
    if last.endswith(b'"') or not looks_cut(cells[-1], above):
        return text
    opening = b'"' if last.count(b'"') % 2 else separator.encode()
    kept = last.rfind(opening) + (opening != b'"')
    return text[: len(text) - len(last) + kept]


def _parse(text: bytes, width: int, separator: str) -> pa.Table:
    names = [str(index) for index in range(width)]
    return pyarrow.csv.read_csv(
        pa.BufferReader(text),
        pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(text) + 1),
        pyarrow.csv.ParseOptions(
            delimiter=separator, ignore_empty_lines=False, newlines_in_values=True
        ),
        pyarrow.csv.ConvertOptions(
            check_utf8=False,
            column_types=dict.fromkeys(names, pa.string()),
            null_values=ABSENT,
            strings_can_be_null=True,
        ),
    )
