"""The records of a growing text: all of them, and a view of them that stays small."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from mpdiag.parsing.parser import Parser, Place
from mpdiag.parsing.positions import LINE_SHIFT
from mpdiag.parsing.records import Block, Records, joined
from mpdiag.source.clean import LONGEST_LINE, clean_chunks

# Of each form of line, and of the notes, the view keeps this many.
HEAD, MIDDLE, TAIL = 500, 1500, 2000
_LOOSE_BLOCKS = 256  # a block of a few rows weighs far more than its numbers


class Ledger:
    def __init__(self, parser: Parser) -> None:
        self._parser = parser
        self._place, self._unfinished = Place(), b""
        self._all, self._view = Records(), Records()
        self._packed = 0  # how many blocks of `_all` need no more joining
        self.size = 0  # bytes of whole lines
        self.whole_since = 0  # the line from which the view lacks nothing; 0 where it is all

    def add(self, pieces: Iterable[bytes]) -> None:
        chunks = filter(None, (b"".join(clean_chunks([t])) for t in self._whole_lines(pieces)))
        for records, after in self._parser.matched(chunks, self._place):
            self._all.extend(records)
            self._view.extend(records)
            self._place = after
        if len(self._all.blocks) > self._packed + _LOOSE_BLOCKS:
            self._all.blocks[self._packed :] = joined(self._all.blocks[self._packed :])
            self._packed = len(self._all.blocks)

    def clear(self) -> None:
        self._all, self._view, self._packed = Records(), Records(), 0

    def everything(self) -> Records:
        records = self._finished(self._all)
        self._packed = len(self._all.blocks)
        return records

    def view(self) -> Records:
        """The head, a sample of the middle, the tail, and all that is new since `thin`."""
        return self._finished(self._view)

    def thin(self) -> None:
        view = self._view
        view.blocks = [self._thinned(block) for block in joined(view.blocks)]
        if len(view.notes) > HEAD + MIDDLE + TAIL:
            del view.notes[HEAD + MIDDLE : -TAIL]
            self._whole_from(view.notes[-TAIL].position)

    def _thinned(self, block: Block) -> Block:
        position = block.position
        if len(position) <= 1.25 * (HEAD + MIDDLE + TAIL):
            return block
        self._whole_from(int(position[-TAIL]))
        kept = np.ones(len(position), bool)
        kept[HEAD:-TAIL] = False
        kept[position.searchsorted(np.linspace(position[HEAD], position[-TAIL], MIDDLE))] = True
        return block.take(kept)

    def _whole_from(self, position: int) -> None:
        self.whole_since = max(self.whole_since, position >> LINE_SHIFT)

    def _finished(self, raw: Records) -> Records:
        raw.blocks = joined(raw.blocks)
        blocks = [replace(b, counters=dict(b.counters), values=list(b.values)) for b in raw.blocks]
        return self._parser.finish(Records(blocks, list(raw.notes), dict(raw.markers), raw.lines))

    def _whole_lines(self, pieces: Iterable[bytes]) -> Iterator[bytes]:
        """A half-written line waits for its end: `loss 0.` is not a loss of 0."""
        for piece in pieces:
            end = max(piece.rfind(b"\n"), piece.rfind(b"\r")) + 1
            if end:
                lines, self._unfinished = self._unfinished + piece[:end], b""
                self.size += len(lines)
                yield lines
            if len(self._unfinished) <= LONGEST_LINE:  # past that, the line is skipped anyway
                self._unfinished += piece[end:]
