"""A log that can be read more than once, wherever it came from and however it is packed."""

from __future__ import annotations

import io
import os
import stat
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import islice
from pathlib import Path
from typing import IO, Any, BinaryIO

from mpdiag.errors import EmptyLogError, UnreadableLogError
from mpdiag.source import notebook
from mpdiag.source.binary import why_not_text
from mpdiag.source.clean import CHUNK_SIZE, clean_chunks, decode
from mpdiag.source.packed import PackedFile, Progress
from mpdiag.source.quote import Quotes, quote

Source = str | os.PathLike[str] | IO[bytes] | IO[str]

HEAD_SIZE = 1 << 16

_ADVICE: dict[type[OSError], str] = {
    FileNotFoundError: "no such file; check the path",
    IsADirectoryError: "this is a directory; name a log inside it",
    PermissionError: "no permission to read the file; ask its owner, or use a copy",
}


class Log:
    """One log, as it was when it was opened. `open_log` makes it."""

    def __init__(self, path: str, file: IO[bytes], progress: Progress | None = None) -> None:
        self.path = path
        self.size = os.fstat(file.fileno()).st_size
        self.left_out: list[str] = []
        self.progress = progress  # told how many bytes on disk have been read
        self._packed = PackedFile(file, self.size)
        self.head = self._read_head()
        self.text_head = b"".join(decode([self.head]))  # the same, as UTF-8
        self.is_notebook = notebook.is_notebook(self.text_head)
        self._refusal = why_not_text(self.head, self.text_head)

    def open(self) -> BinaryIO:
        """The unpacked bytes, as a file."""
        return self._packed.open()

    def pieces(self, size: int = CHUNK_SIZE) -> Iterator[bytes]:
        """The unpacked bytes, as far as they can be read."""
        return self._packed.pieces(size, self.leave_out, self.progress)

    def chunks(self, size: int = CHUNK_SIZE) -> Iterator[bytes]:
        """Clean UTF-8 text, in chunks that end on a line feed or a carriage return."""
        self.expect_text()
        return clean_chunks(self._text(lambda: self.pieces(size)), self.leave_out)

    def quote(self, lines: Iterable[int]) -> Quotes:
        """The text of these lines, with secrets masked. A binary file has none."""
        if self._refusal:
            return Quotes({})
        return quote(decode(self._text(lambda: self._packed.pieces(CHUNK_SIZE))), lines)

    def expect_text(self) -> None:
        if self._refusal:
            raise UnreadableLogError(self._refusal)

    def opening(self, most: int) -> bytes:
        """About this many bytes from the start, as UTF-8 but not cleaned."""
        return b"".join(decode(islice(self._packed.pieces(CHUNK_SIZE), -(-most // CHUNK_SIZE))))

    def leave_out(self, sentence: str) -> None:
        if sentence not in self.left_out:
            self.left_out.append(sentence)

    def _read_head(self) -> bytes:
        damage: list[str] = []
        head = next(self._packed.pieces(HEAD_SIZE, damage.append), b"")
        if not head and damage:
            raise UnreadableLogError(
                "the archive is cut off or damaged before its first line; copy it again"
            )
        if not head:
            raise EmptyLogError(
                "the log is empty; if the job is running, its output may be buffered (python -u)"
            )
        return head

    def _text(self, read: Callable[[], Iterable[bytes]]) -> Iterable[bytes]:
        return notebook.outputs(read, self.text_head) if self.is_notebook else read()


@contextmanager
def open_log(source: Source, progress: Progress | None = None) -> Iterator[Log]:
    """Open a path, a file object or "-" (standard input)."""
    with ExitStack() as stack:
        try:
            path, file = _rereadable(source, stack)
        except UnicodeDecodeError as error:
            raise UnreadableLogError(
                "the stream cannot decode its text; open it as 'rb'"
            ) from error
        except OSError as error:
            cause = _ADVICE.get(type(error), f"cannot be read: {error.strerror or error}")
            raise UnreadableLogError(cause) from error
        yield Log(path, file, progress)


def _rereadable(source: Source, stack: ExitStack) -> tuple[str, IO[bytes]]:
    if not isinstance(source, str | os.PathLike):
        name = getattr(source, "name", None)
        return name if isinstance(name, str) else "-", _copy(source, stack)
    path = os.fspath(source)
    if source == "-":
        if sys.stdin is None:
            raise UnreadableLogError("standard input is closed; name a log file")
        return path, _copy(sys.stdin, stack)
    file = stack.enter_context(Path(path).open("rb"))  # noqa: SIM115
    return path, file if stat.S_ISREG(os.fstat(file.fileno()).st_mode) else _copy(file, stack)


def _copy(stream: IO[Any], stack: ExitStack) -> IO[bytes]:
    import tempfile

    # Text mode would make a line of each redraw of a bar, and fail on a stray byte.
    if isinstance(stream, io.TextIOWrapper) and not (stream.seekable() and stream.buffer.tell()):
        stream = stream.buffer
    copy = stack.enter_context(tempfile.TemporaryFile(buffering=0))  # noqa: SIM115
    while piece := stream.read(CHUNK_SIZE):
        rest = piece.encode(errors="replace") if isinstance(piece, str) else piece
        try:
            while rest:
                rest = rest[copy.write(rest) :]
        except OSError as error:
            raise UnreadableLogError(
                f"cannot keep a copy in {tempfile.gettempdir()} ({error.strerror}); "
                "name the file, or set TMPDIR to a folder with room"
            ) from error
    return copy
