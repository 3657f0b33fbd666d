"""Makes the logs that the benchmark reads. Each is a healthy training of a given size."""

from __future__ import annotations

import itertools
import json
import math
import random
import string
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path

Lines = Callable[[random.Random], Iterator[str]]
LOGS: dict[str, Lines] = {}
_CLOSINGS = {  # of the documents
    "trainer-state": "{}]}\n",
    "keyed-json": '"0": {}}',
    "notebook": '""\n]}]}]}\n',
    "one-line-notebook": '""]}]}]}',
    "papermill": "{}]}]}\n",
}


def log(lines: Lines) -> Lines:
    LOGS[lines.__name__.replace("_", "-")] = lines
    return lines


def make(name: str, size: int, folder: Path, seed: int = 0) -> Path:
    path = folder / f"{name}-{size}-{seed}.log"
    if not path.exists():
        draft = path.with_suffix(".part")
        with draft.open("wb") as file:
            for text in LOGS[name](random.Random(seed)):
                if file.write(text.encode()) and file.tell() >= size and text.endswith(("\n", ",")):
                    break
            file.write(_CLOSINGS.get(name, "").encode())
        draft.replace(path)
    return path


def _curve(rng: random.Random, first: int = 1) -> Iterator[tuple[int, float]]:
    for step in itertools.count(first):
        yield step, (0.4 + 6 / math.sqrt(1 + step / 30)) * (1 + rng.gauss(0, 0.03))


def _clock(seconds: float) -> tuple[int, int, str]:
    """Month, day and time of day."""
    minutes, second = divmod(seconds, 60)
    hours, minute = divmod(int(minutes), 60)
    days, hour = divmod(hours, 24)
    return 1 + days // 28 % 12, 1 + days % 28, f"{hour:02}:{minute:02}:{second:09.6f}"


def _stamp(seconds: float) -> str:
    month, day, time = _clock(seconds)
    return f"2026-{month:02}-{day:02} {time[:8]},{time[9:12]}"


def _words(rng: random.Random) -> list[str]:
    made_up = (rng.choices(string.ascii_lowercase, k=rng.randrange(2, 9)) for _ in range(5000))
    common = "the of and to a in is that it was for on are as with error test step model"
    return [*map("".join, made_up), *common.split() * 40]


@log
def caffe(rng: random.Random) -> Iterator[str]:
    yield "I0101 00:00:00.000000  4242 solver.cpp:272] Solving Net\n"
    for step, loss in _curve(rng, 0):
        month, day, time = _clock(step * 0.21)
        head = f"I{month:02}{day:02} {time}  4242 "
        if step % 500 == 0:
            yield f"{head}solver.cpp:330] Iteration {step * 20}, Testing net (#0)\n"
            test = f"{head}solver.cpp:397]     Test net output"
            yield f"{test} #0: accuracy = {1 - loss / 8:g}\n"
            yield f"{test} #1: loss = {loss:g} (* 1 = {loss:g} loss)\n"
        train = f"{head}solver.cpp:237]     Train net output"
        yield (
            f"{head}solver.cpp:218] Iteration {step * 20} ({rng.uniform(90, 99):g} iter/s,"
            f" {rng.uniform(0.2, 0.22):g}s/20 iters), loss = {loss:g}\n"
            f"{train} #0: accuracy = {1 - loss / 8:g}\n"
            f"{train} #1: loss = {loss:g} (* 1 = {loss:g} loss)\n"
            f"{head}sgd_solver.cpp:105] Iteration {step * 20}, lr = {0.01 / (1 + step / 1e4):g}\n"
        )


@log
def home_made(rng: random.Random, first: int = 1) -> Iterator[str]:
    for step, loss in _curve(rng, first):
        yield (
            f"{_stamp(step * 0.3)} INFO train: step {step} | loss {loss:.4f}"
            f" | lr {3e-4 / (1 + step / 1e5):.2e} | grad_norm {rng.uniform(0.5, 2):.3f}"
            f" | {rng.randrange(140_000, 150_000):,} tok/s\n"
        )
        if step % 1000 == 0:
            yield f"{_stamp(step * 0.3)} INFO train: eval at step {step}: val_loss {loss:.4f}\n"


@log
def terse(rng: random.Random) -> Iterator[str]:
    for step, loss in _curve(rng):
        yield f"step {step} loss {loss:.4f}\n"


@log
def megatron(rng: random.Random) -> Iterator[str]:
    for step, loss in _curve(rng):
        yield (
            f" [{_stamp(step)[:-4]}] iteration {step:8}/ 9000000"
            f" | consumed samples: {step * 512:12}"
            f" | elapsed time per iteration (ms): {rng.uniform(990, 1010):.1f}"
            f" | learning rate: 1.500000E-04 | global batch size:   512 | lm loss: {loss:.6E}"
            f" | loss scale: 4096.0 | grad norm: {rng.uniform(0.5, 2):.3f}"
            " | number of skipped iterations:   0 | number of nan iterations:   0 |\n"
        )


@log
def tqdm(rng: random.Random) -> Iterator[str]:
    total = 5000
    for step, loss in _curve(rng, 0):
        epoch, done = step // total, step % total + 1
        full, part = divmod(done * 320 // total, 8)
        bar = ("█" * full + " ▏▎▍▌▋▊▉"[part])[:40].ljust(40)
        gone, left = divmod(done // 9, 60), divmod((total - done) // 9, 60)
        yield (
            f"\rEpoch {epoch}: {done * 100 // total:3}%|{bar}| {done}/{total}"
            f" [{gone[0]:02}:{gone[1]:02}<{left[0]:02}:{left[1]:02},"
            f" {rng.uniform(8.5, 9.5):5.2f}it/s, loss={loss:.3g}]" + "\n" * (done == total)
        )


@log
def keras(rng: random.Random) -> Iterator[str]:
    total = 400
    for step, loss in _curve(rng, 0):
        done = step % total + 1
        if done == 1:
            yield f"Epoch {step // total + 1}/9000\n"
        bar = f"\x1b[32m{'━' * (done // 20)}\x1b[0m\x1b[37m{'━' * (20 - done // 20)}\x1b[0m"
        text = f"\x1b[1m{done:3}/{total}\x1b[0m {bar} \x1b[1m{(total - done) // 50}s\x1b[0m"
        text += f" {rng.randrange(19, 22)}ms/step - accuracy: {1 - loss / 8:.4f} - loss: {loss:.4f}"
        yield "\r" + text + (f" - val_loss: {loss:.4f}\n" if done == total else "\b" * 80)


@log
def many_ranks(rng: random.Random) -> Iterator[str]:
    ranks = list(range(64))
    for step, loss in _curve(rng):
        rng.shuffle(ranks)
        head = f"{_stamp(step * 2.5)} - INFO - iter={step}"
        for rank in ranks:
            yield f"[rank{rank}]: {head} loss={loss * rng.uniform(0.9, 1.1):.4f} lr=0.0003\n"


@log
def wide_json(rng: random.Random) -> Iterator[str]:
    for step, loss in _curve(rng):
        layers = {f"layer{n}/mean": rng.gauss(0, 10.0 ** -(n % 7)) for n in range(60)}
        yield json.dumps({"step": step, "loss": loss, "lr": 3e-4, **layers}) + "\n"


@log
def csv(rng: random.Random) -> Iterator[str]:
    yield "step,train_loss,train_acc,lr\n"
    for step, loss in _curve(rng):
        yield f"{step},{loss},{1 - loss / 8},0.0003\n"


@log
def ragged_csv(rng: random.Random) -> Iterator[str]:
    yield "step,train_loss,lr,val_loss\n"
    for step, loss in _curve(rng):
        yield f"{step},{loss},0.0003" + (f",{loss * 1.1}\n" if step % 100 == 0 else "\n")


@log
def trainer_state(rng: random.Random) -> Iterator[str]:
    yield '{"log_history": [\n'
    for step, loss in _curve(rng):
        record = {"epoch": step / 1e4, "grad_norm": rng.uniform(0.5, 2), "learning_rate": 3e-4}
        yield json.dumps(record | {"loss": round(loss, 4), "step": step}, indent=4) + ",\n"


@log
def keyed_json(rng: random.Random) -> Iterator[str]:
    """A key for each step, as pandas writes it."""
    yield "{"
    for step, loss in _curve(rng):
        yield f'"{step}":{{"step":{step},"loss":{loss:.10f},"acc":{1 - loss / 8:.10f}}},'


@log
def notebook(rng: random.Random) -> Iterator[str]:
    yield '{"cells": [{"cell_type": "code", "outputs": [{"output_type": "stream", "text": [\n'
    yield from (f"     {json.dumps(line)},\n" for line in home_made(rng))


@log
def one_line_notebook(rng: random.Random) -> Iterator[str]:
    yield '{"cells":[{"cell_type":"code","outputs":[{"output_type":"stream","text":['
    yield from (f"{json.dumps(line)}," for line in home_made(rng))


@log
def papermill(rng: random.Random) -> Iterator[str]:
    """A notebook with an output for each print."""
    yield '{"cells": [{"cell_type": "code", "outputs": [\n'
    for line in home_made(rng):
        output = {"name": "stdout", "output_type": "stream", "text": [line]}
        yield json.dumps(output, indent=1) + ",\n"


@log
def free_text(rng: random.Random) -> Iterator[str]:
    """Each loss has an id and a sample beside it."""
    words = _words(rng)
    for step, loss in _curve(rng):
        text = " ".join(rng.choices(words, k=20))
        record = {"step": step, "loss": loss, "id": f"{rng.getrandbits(128):032x}", "text": text}
        yield json.dumps(record) + "\n"


@log
def completions(rng: random.Random) -> Iterator[str]:
    """Before each loss, a model works through a sum."""
    words = _words(rng)
    for _, loss in _curve(rng):
        yield f"Question:\n{' '.join(rng.choices(words, k=30))}?\nResponse:\n"
        for stage in range(1, rng.randrange(3, 9)):
            price, count, thing = rng.randrange(99), rng.randrange(20), rng.choice(words)
            yield f"Step {stage}: Take {count} {thing} {' '.join(rng.choices(words, k=6))}.\n"
            yield f"Cost of {thing} = {price} * {count} = {price * count}\n"
        yield f"{ {'loss': round(loss, 4), 'reward': 1 - loss / 8, 'learning_rate': 5e-6} }\n"


@log
def noise(rng: random.Random) -> Iterator[str]:
    """99 lines of 100 are chatter, and no two of them have one shape."""
    words = _words(rng)
    for step, loss in _curve(rng):
        head = f"{_stamp(step * 30)} DEBUG"
        for _ in range(33):
            yield f"{head} fetched shard {rng.getrandbits(96):024x} in {rng.random():.3f}s\n"
            yield f"{head} sample: {' '.join(rng.choices(words, k=14))}\n"
            yield f"{head} opened /data/{rng.choice(words)}/{rng.choice(words)}_{step}.jpg\n"
        yield f"{_stamp(step * 30)} INFO step {step} loss {loss:.4f}\n"


@log
def debug(rng: random.Random) -> Iterator[str]:
    """NCCL, a data loader and a server all tell what they do."""
    words = _words(rng)
    for step, line in enumerate(home_made(rng)):
        head, request = f"{_stamp(step * 0.3)} DEBUG", uuid.UUID(int=rng.getrandbits(128))
        yield (
            f"{line}node1:41:43 [0] NCCL INFO AllReduce: sendbuff 0x7f{rng.getrandbits(40):010x}"
            f" count {rng.randrange(10**7)} datatype 7 op 0 root 0 [nranks=8]\n"
            f"{head} loading /data/train/{rng.choice(words)}/{rng.choice(words)}_{step}.JPEG\n"
            f"{head} finished request {request} in {rng.random():.2f}s, batch size 4\n"
        )


@log
def tracebacks(rng: random.Random) -> Iterator[str]:
    """An error is caught and printed at every step."""
    for step, loss in _curve(rng):
        yield (
            f"{_stamp(step)} ERROR could not load a sample, and went on without it\n"
            "Traceback (most recent call last):\n"
            '  File "/srv/project/src/data/pictures.py", line 110, in __getitem__\n'
            "    picture = self.transform(decode(self.paths[index], mode=self.colour_mode))\n"
            '  File "/srv/env/lib/python3.11/site-packages/codec/files.py", line 941, in decode\n'
            "    return self.reader.load(header, strict=True, max_pixels=self.max_pixels)\n"
            '  File "/srv/env/lib/python3.11/site-packages/codec/reader.py", line 266, in load\n'
            "    raise OSError(message)\n"
            f"OSError: the picture ends {rng.randrange(99)} bytes early\n"
            f"{_stamp(step)} INFO step {step} loss {loss:.4f}\n"
        )


@log
def checkpoints(rng: random.Random) -> Iterator[str]:
    """A checkpoint is saved after every ten steps."""
    for step, line in enumerate(home_made(rng)):
        yield line + f"Saved checkpoint to out/step_{step}.pt\n" * (step % 10 == 9)


@log
def resumes(rng: random.Random) -> Iterator[str]:
    """After every 200,000 steps, the job goes back by a thousand."""
    for first in itertools.count(1, 199_000):
        yield f"Resuming from checkpoint out/step_{first - 1}.pt\n" * (first > 1)
        yield from itertools.islice(home_made(rng, first), 200_000)


@log
def short_runs(rng: random.Random) -> Iterator[str]:
    """A search: every 50 kB holds another training."""
    while True:
        for step, loss in itertools.islice(_curve(rng), 500):
            yield (
                f"Epoch {step}/500 | train loss: {loss:.6f} | train acc: {1 - loss / 8:.6f}"
                f" | val loss: {loss * 1.1:.6f} | val acc: {1 - loss / 7.5:.4f}\n"
            )
