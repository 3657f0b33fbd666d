"""From sources to runs: the first half of the pipeline."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import islice

from mpdiag.errors import EmptyLogError, UnreadableLogError
from mpdiag.parsing.parser import Parser
from mpdiag.parsing.records import Records
from mpdiag.runs.assemble import assemble
from mpdiag.runs.merge import Part, merge
from mpdiag.runs.model import Run
from mpdiag.source.log import Log, Source, open_log
from mpdiag.source.packed import Progress
from mpdiag.source.quote import Quotes
from mpdiag.source.secrets import mask


@dataclass
class Reading:
    """The runs of one log, or of several that are one job. Its logs are still open."""

    logs: list[Log]
    runs: list[Run]
    left_out: list[str]

    def quote(self, lines: set[int]) -> Quotes:
        """The text of lines that are numbered as the runs number them."""
        starts = [before for _, before in self.runs[0].parts]
        quotes = Quotes({})
        for log, start, end in zip(self.logs, starts, [*starts[1:], None], strict=True):
            own = [n - start for n in lines if n > start and (end is None or n <= end)]
            quotes.add(log.quote(own), start)
        return quotes


@contextmanager
def read_job(
    sources: Sequence[Source], parser: Parser, progress: Progress | None = None
) -> Iterator[Reading]:
    """Read one log, or merge several. Of several, one that cannot be read is left out."""
    with ExitStack() as stack:
        logs, files, unread = [], [], []
        for source in sources:
            try:
                log = stack.enter_context(open_log(source, progress))
                files.append((log.path, parser.read(log)))
                logs.append(log)
            except UnreadableLogError as error:
                if len(sources) == 1:
                    raise
                unread.append((source, error))
        if not files:
            raise unread[0][1]
        records, parts = merge(files) if len(sources) > 1 else (files[0][1], [Part(0, 0)])
        # The `.err` of a job that went well is empty.
        records.left_out += (f"{s}: {e}" for s, e in unread if not isinstance(e, EmptyLogError))
        reading = Reading([logs[part.file] for part in parts], assemble(records), records.left_out)
        if not reading.runs:
            raise UnreadableLogError(_nothing_recognised(reading.logs[0], records))
        named = tuple((logs[part.file].path, part.lines_before) for part in parts)
        for run in reading.runs:
            for version in run.versions:
                version.parts = named
        del files, records  # or they would be held for as long as the logs stay open
        yield reading


def _nothing_recognised(log: Log, records: Records) -> str:
    cause = "found no training metric and no crash"
    if records.left_out:
        return f"{cause} in what could be read. {records.left_out[0]}"
    if likeliest := _likeliest_line(log):
        cause += f"; the likeliest is line {likeliest}"
    longest = max(records.blocks, key=lambda block: len(block.position), default=None)
    name = longest.form.columns[0].name[:40] if longest and longest.form.columns else "NAME"
    flag = shlex.quote(f"{name}=loss")
    return f"{cause}; name the loss with --metric {flag}, or give a format with --parser FILE.toml"


def _likeliest_line(log: Log) -> str | None:
    """The first line of the commonest shape that holds a decimal number."""
    shapes: dict[str, list[tuple[int, str]]] = {}
    for number, line in enumerate(islice(log.text_head.decode().split("\n"), 2000), start=1):
        if re.search(r"(?<![:\d.])\d+\.\d+(?![\d.])", line := line[:300].strip()):
            shapes.setdefault(re.sub(r"[\d\s]+", "", line), []).append((number, line))
    if not shapes:
        return None
    number, line = max(shapes.values(), key=len)[0]
    return f"{number}: {mask(line)[:100]!r}"
