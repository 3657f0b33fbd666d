"""Times mpdiag as whole processes, on logs that it makes itself, and prints a Markdown table.

python benchmarks/speed.py --peer 'python parse_log.py {log} {folder}'
"""

from __future__ import annotations

import compileall
import gzip
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import click
import inputs
from xopen import xopen

MB = 1_000_000
_MOST_COPIES = 5000  # of a real log; past that, one would only time the cost of a run
PYTHON = shlex.quote(sys.executable)
MPDIAG = f"{PYTHON} -m mpdiag"


class Timing(NamedTuple):
    seconds: float
    megabytes: float  # the peak resident memory of the largest process


@dataclass
class Bench:
    folder: Path
    size: int
    repeats: int
    seed: int
    real_logs: Path | None

    def log(self, name: str, size: int | None = None, other_seed: int = 0) -> str:
        return shlex.quote(
            str(inputs.make(name, size or self.size, self.folder, self.seed + other_seed))
        )

    def time(self, command: str, repeats: int | None = None) -> Timing:
        """The best of several tries, which is the one that other processes disturbed least."""
        return min(_once(command) for _ in range(repeats or self.repeats))


def _once(command: str) -> Timing:
    start = time.perf_counter()
    child = subprocess.Popen(
        command, shell=True, stdout=subprocess.DEVNULL, stdin=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(child.pid, 0)
    child.returncode = os.waitstatus_to_exitcode(status)
    if child.returncode not in (0, 1):
        raise click.ClickException(f"exit {child.returncode}: {command}")
    return Timing(time.perf_counter() - start, usage.ru_maxrss * 1024 / MB)


def _row(what: str, timing: Timing, against: str = "") -> str:
    return f"| {what} | {timing.seconds:.2f} | {timing.megabytes:.0f} | {against} |"


def _against(bench: Bench, timing: Timing, peer: Timing | None) -> str:
    rate = f"{bench.size / MB / timing.seconds:.0f} MB/s"
    return f"{rate}, {peer.seconds / timing.seconds:.1f}x the peer's speed" if peer else rate


def formats(bench: Bench, peer: Timing | None) -> Iterator[str]:
    for name in inputs.LOGS:
        timing = bench.time(f"{MPDIAG} analyze {bench.log(name)}")
        yield _row(f"`analyze`, {name}", timing, _against(bench, timing, peer))


def lengthened(bench: Bench, peer: Timing | None) -> Iterator[str]:
    return _real(bench, peer, "lengthened", 0)


def repeated(bench: Bench, peer: Timing | None) -> Iterator[str]:
    return _real(bench, peer, "repeated", bench.size // _MOST_COPIES)


def _real(bench: Bench, peer: Timing | None, way: str, shortest: int) -> Iterator[str]:
    """Another process scales each log, or this one's memory would count towards the peaks."""
    target, scale = bench.folder / "real.log", Path(__file__).with_name("real.py")
    for path in sorted(bench.real_logs.rglob("*")) if bench.real_logs else ():
        if not {".log", ".jsonl", ".csv"} & set(path.suffixes):
            continue
        with xopen(path, "rb") as file:
            if len(file.read(shortest)) < shortest:
                continue
        with target.open("wb") as file:
            subprocess.run(
                [sys.executable, scale, way, path, str(bench.size)], stdout=file, check=True
            )
        if target.stat().st_size:
            timing = bench.time(f"{MPDIAG} analyze {shlex.quote(str(target))}", 1)
            yield _row(f"`analyze`, {path.name} {way}", timing, _against(bench, timing, peer))
    target.unlink(missing_ok=True)


def interfaces(bench: Bench, peer: Timing | None) -> Iterator[str]:
    log, packed = bench.log("caffe"), bench.folder / f"caffe-{bench.size}-{bench.seed}.log.gz"
    if not packed.exists():
        with packed.with_suffix("").open("rb") as plain, gzip.open(packed, "wb", 6) as file:
            shutil.copyfileobj(plain, file)
    base = bench.time(f"{MPDIAG} analyze {log}")
    yield _row("`analyze`, caffe, from a file", base)
    api = f"{PYTHON} -c 'import sys, mpdiag; mpdiag.{{}}(sys.argv[1])' {log}"
    half = [bench.log("caffe", bench.size // 2, other_seed) for other_seed in (0, 1)]
    commands = {
        "from a pipe": f"cat {log} | {MPDIAG} analyze",
        "gzipped": f"{MPDIAG} analyze {shlex.quote(str(packed))}",
        "`mpdiag.analyze`": api.format("analyze"),
        "`mpdiag.read`": api.format("read"),
        "`parse` to CSV": f"{MPDIAG} parse {log}",
        "`compare`, two logs of half the size": f"{MPDIAG} compare {half[0]} {half[1]}",
        "`watch`, catching up on a file": f"true & {MPDIAG} watch {log} --pid $! 2>&1",
        "`watch`, on a pipe": f"cat {log} | {MPDIAG} watch - 2>&1",
        "`run`": f"{MPDIAG} run -- cat {log} 2>&1",
    }
    if shutil.which("taskset"):
        commands["on one core"] = f"taskset -c 0 {MPDIAG} analyze {log}"
    for what, command in commands.items():
        timing = bench.time(command)
        yield _row(what, timing, f"{timing.seconds / base.seconds:.2f}x the file's time")


def reports(bench: Bench, peer: Timing | None) -> Iterator[str]:
    command = f"{MPDIAG} analyze {bench.log('terse', 24 * MB)}"  # a million values
    base = bench.time(command)
    for suffix in ("png", "html"):
        report = bench.folder / f"report.{suffix}"
        timing = bench.time(f"{command} --report {shlex.quote(str(report))}")
        more = f"{timing.seconds - base.seconds:.2f} s more, {report.stat().st_size / 1000:.0f} kB"
        yield _row(f"{suffix.upper()} of a million values", timing, more)


def small(bench: Bench, peer: Timing | None) -> Iterator[str]:
    pandas = bench.time(f"{PYTHON} -c 'import pandas'", 10)
    yield _row('`python -c "import pandas"`', pandas)
    commands = {
        f"`analyze`, 20 kB of {n}": f"analyze {bench.log(n, 20_000)}"
        for n in ("caffe", "home-made")
    }
    for what, command in (commands | {"`--help`": "--help"}).items():
        timing = bench.time(f"{MPDIAG} {command}", 10)
        yield _row(what, timing, f"{timing.seconds / pandas.seconds:.2f}x that")


def sweep(bench: Bench, peer: Timing | None) -> Iterator[str]:
    folder, names = bench.folder / "sweep", [name for name in inputs.LOGS if name != "noise"]
    folder.mkdir(exist_ok=True)
    for seed in range(1000):
        inputs.make(names[seed % len(names)], 100_000, folder, seed)
    command = f"{MPDIAG} analyze {shlex.quote(str(folder))}"
    yield _row("`analyze`, a folder of 1,000 logs of 100 kB", bench.time(command, 1))


def scaling(bench: Bench, peer: Timing | None) -> Iterator[str]:
    base, large = (
        bench.time(f"{MPDIAG} analyze {bench.log('caffe', bench.size * n)}") for n in (1, 10)
    )
    yield _row("ten times the caffe log", large, f"{large.seconds / base.seconds:.1f}x the time")


PARTS = {
    part.__name__: part
    for part in (formats, interfaces, reports, small, sweep, scaling, lengthened, repeated)
}


@click.command(help=__doc__)
@click.argument("parts", nargs=-1, type=click.Choice(list(PARTS)))
@click.option("--peer", help="A command that parses the Caffe log {log}; it may write to {folder}.")
@click.option("--size", default=200, show_default=True, help="Of each large log, in MB.")
@click.option("--repeats", default=3, show_default=True)
@click.option("--seed", default=0, show_default=True)
@click.option(
    "--keep", type=click.Path(path_type=Path), help="A folder in which the logs are kept."
)
@click.option(
    "--real-logs",
    type=click.Path(exists=True, path_type=Path),
    help="A folder of logs to scale up.",
)
def main(
    parts: tuple[str, ...],
    peer: str | None,
    size: int,
    repeats: int,
    seed: int,
    keep: Path | None,
    real_logs: Path | None,
) -> None:
    compileall.compile_dir(Path(__file__).parents[1] / "mpdiag", quiet=1)  # as pip does
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(keep or Path(scratch), size * MB, repeats, seed, real_logs)
        bench.folder.mkdir(parents=True, exist_ok=True)
        click.echo("| what | seconds | peak MB | |\n| --- | ---: | ---: | --- |")
        rival = bench.time(peer.format(log=bench.log("caffe"), folder=scratch)) if peer else None
        if rival:
            click.echo(_row("the peer, only parsing the caffe log", rival))
        for part in parts or PARTS:
            for row in PARTS[part](bench, rival):
                click.echo(row)


if __name__ == "__main__":
    main()
