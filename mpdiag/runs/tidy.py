"""Drops what a log repeats, and what stands in for a value."""

from __future__ import annotations

import numpy as np

from mpdiag.parsing.arrays import Floats, Mask, as_before, in_order, latest
from mpdiag.parsing.positions import LINE_SHIFT
from mpdiag.parsing.records import Block
from mpdiag.runs.context import Context
from mpdiag.runs.stream import Stream


def _firsts(values: Floats) -> Mask:
    """Whether each value opens a stretch of equal ones."""
    return np.append(True, ~as_before(values))


def copies(step: Floats, value: Floats) -> Mask:
    """Whether each row has the step and the value of an earlier one."""
    # Only the steps that come again need sorting, and in a long run they are few.
    is_back = step[1:] <= np.fmax.accumulate(step)[:-1]
    rows = np.flatnonzero(~(step > step[1:][is_back].max(initial=-np.inf)))
    order = rows[np.lexsort((value[rows], step[rows]))]
    found = np.zeros(len(step), bool)
    found[order[1:]] = as_before(step[order]) & as_before(value[order])
    return found


def without_echoes(stream: Stream, context: Context) -> Stream:
    """For formats that print everything twice, the copies perhaps a whole run later."""
    step = stream.counters.get("step")
    if step is None:
        step = context.at("step", stream.position, with_eval=True)
    return stream.take(~copies(step, stream.value))


def without_doubles(streams: list[Stream]) -> list[Stream]:
    """A logger with two handlers prints each line twice. With no step, only the pairs show it."""

    def is_paired(stream: Stream) -> bool:
        pairs = len(stream) // 2 * 2
        columns = (stream.value, *(v for k, v in stream.counters.items() if k != "time"))
        return pairs > 0 and all(
            as_before(c[:2]).all() and as_before(c[:pairs])[::2].all() for c in columns
        )

    losses = (s for s in streams if s.kind == "loss" and not s.bar and is_paired(s))
    if not any(np.count_nonzero(~as_before(loss.value)) > 1 for loss in losses):
        return streams
    return [stream.take(slice(0, None, 2)) if is_paired(stream) else stream for stream in streams]


def without_resets(block: Block) -> Block:
    """A bar that is set back to 0 has no rate yet, and still shows the last epoch's values."""
    has_rate = any(column.kind == "throughput" for column in block.form.columns)
    if not block.form.bar or has_rate or not block.counters.keys() >= {"batch", "epoch"}:
        return block
    moved = block.counters["batch"] > 0
    return block if moved.all() else block.take(moved)


def without_lagging_epochs(blocks: list[Block]) -> list[Block]:
    """Under `Epoch 1/60`, a callback that counts from 0 speaks of "epoch 0"."""
    bare = [b for b in blocks if "epoch" in b.counters and not b.form.columns]
    headings = in_order((b.position, b.counters["epoch"]) for b in bare if "epochs" in b.counters)

    def lags(block: Block) -> bool:
        behind = latest(*headings, block.position) - block.counters["epoch"]
        return bool((behind == 1).mean() > 0.9)

    lagging = [b for b in bare if b.counters.keys() <= {"epoch", "time"} and lags(b)]
    return [block for block in blocks if not any(block is other for other in lagging)]


def epoch_results(stream: Stream, context: Context) -> Mask | None:
    """A running mean is the epoch's result only in its last redraw. Short runs keep every one."""
    if "batch" not in stream.counters:
        return None
    epoch = stream.counters.get("epoch")
    if epoch is None:
        epoch = context.at("epoch", stream.position)
    goes_on = as_before(epoch) & (np.diff(stream.counters["batch"]) >= 0)
    if "batches" in stream.counters:  # "Epoch 1/1", again and again in a loop
        goes_on &= (stream.counters["batch"] < stream.counters["batches"])[:-1] | (
            stream.position[1:] >> LINE_SHIFT == stream.position[:-1] >> LINE_SHIFT
        )
    return np.append(~goes_on, True) if np.count_nonzero(~goes_on) >= 2 else None


def without_stale(stream: Stream) -> Stream:
    """A training bar goes on showing the last evaluation until the next one."""
    fresh = _firsts(stream.value)
    epoch = stream.counters.get("epoch")
    if epoch is not None:
        closes = np.append(~as_before(epoch), False)
        fresh |= closes & ~np.isin(epoch, epoch[fresh])
    return stream.take(fresh)


def without_placeholders(stream: Stream) -> Stream:
    """In a pipeline only the last stage has the loss; the other ranks print a negative constant."""
    if "rank" not in stream.counters or not ((stream.value < 0).any() and (stream.value > 0).any()):
        return stream
    placeholder = (stream.value < 0) & (stream.value % 1 == 0)
    real = np.unique(stream.counters["rank"][~placeholder])
    return stream.take(~placeholder | np.isin(stream.counters["rank"], real))
