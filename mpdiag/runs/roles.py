"""Chooses, among the streams of one kind, the one that plays the role, and names the rest."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from mpdiag.parsing.arrays import are_same
from mpdiag.parsing.names import RESULTS, ROLES, STAND_IN, WHOLE, meaning_of, words_of
from mpdiag.parsing.records import MOST_SERIES
from mpdiag.runs.stream import CHOSEN, Stream, per_records, union

# A series this much shorter than its rivals is a summary or a stray line, whatever its name.
_TOO_SHORT = 0.02
_AS_LONG = 0.9  # of the longest; a series may lack a few lines and be as fine as another
_SAME_DIGITS = 2e-4  # the relative gap between two printings of one value, to four digits
_MEANS = frozenset({"avg", "average", "mean", "running"})
_RESERVED: set[tuple[str, str]] = {(split, role) for split in ("train", "eval") for role in ROLES}


def finest(streams: Sequence[Stream]) -> Stream | None:
    """In training, the series with the plainest name and then the most values."""
    if len(streams) < 2:
        return streams[0] if streams else None
    streams = [
        s for s in streams if not s.average and (s.tier == CHOSEN or s.value.any())
    ] or streams
    longest = max(map(len, streams))
    enough = min(longest, max(2, _TOO_SHORT * longest))
    rivals = [s for s in streams if s.tier == CHOSEN or len(s) >= enough]
    tier = min(s.tier for s in rivals)
    most = max(len(s) for s in rivals if s.tier == tier)

    def preference(stream: Stream) -> tuple[object, ...]:
        words = words_of(stream.name)
        length = len(meaning_of(stream.name).stem) if tier <= WHOLE else 0
        return not _MEANS.isdisjoint(words), length, "test" in words, stream.position[0]

    return min((s for s in rivals if s.tier == tier and len(s) >= _AS_LONG * most), key=preference)


def spine_of(streams: list[Stream]) -> Stream | None:
    """The stream by which to keep time: the train loss, or the best that there is."""
    for kinds in (("loss",), RESULTS, ("lr", "grad_norm"), None):
        for split in ("train", "eval"):
            rivals = [s for s in streams if s.split == split and (not kinds or s.kind in kinds)]
            if kinds not in (("loss",), RESULTS):
                rivals = [s for s in rivals if not s.alone and s.kind != "other"]
            if spine := finest(rivals):
                return spine
    return None


def whole_spine(streams: list[Stream]) -> Stream | None:
    """The spine, carried on by other losses where another program's lines take over the log."""
    spine = spine_of(streams)
    if spine is None:
        return None
    parts = [spine]
    others = [s for s in streams if (s.kind, s.split) == (spine.kind, spine.split) and len(s) > 2]
    while part := finest([s for s in others if all(_apart(s, other) for other in parts)]):
        parts.append(part)
    return union([p for p in parts if p.is_counted] or [spine])


def _apart(one: Stream, other: Stream) -> bool:
    return bool(one.position[-1] < other.position[0] or other.position[-1] < one.position[0])


def cast_roles(streams: list[Stream]) -> list[str]:
    """The `metric` of each stream. Evaluations come here with one value for each step."""
    players: dict[int, str] = {}
    rivals: dict[str, tuple[list[Stream], list[Stream]]] = {}
    for stream in streams:
        if stream.kind in ROLES:
            rivals.setdefault(stream.kind, ([], []))[stream.split == "eval"].append(stream)
    for kind, (in_training, in_evaluation) in rivals.items():
        train = finest(in_training)
        evaluated = _whole_set(in_evaluation, train)
        players |= {id(stream): kind for stream in (train, evaluated) if stream}

    taken = set(_RESERVED)
    metrics = []
    for stream in streams:
        metric = players.get(id(stream))
        if not metric:
            metric = _own_name(stream, taken)
            taken.add((stream.split, metric))
            # A running mean stays spoilt by one bad value, and a stand-in is no loss.
            if stream.average or (stream.kind == "loss" and stream.tier == STAND_IN):
                stream.kind = "other"
        metrics.append(metric)
    return metrics


def _own_name(stream: Stream, taken: set[tuple[str, str]]) -> str:
    name = stem = _identifier(stream.name) + "_average" * stream.average
    number = 1
    while (stream.split, name) in taken:
        name = f"{stem}_{(number := number + 1)}"
    return name


@lru_cache(2 * MOST_SERIES)
def _identifier(name: str) -> str:
    return re.sub(r"\W+", "_", name.lower()).strip("_")


def _whole_set(streams: list[Stream], train: Stream | None) -> Stream | None:
    """In evaluation, the series with the result on the whole set. `train` is its counterpart."""
    if train and train.kind == "loss":
        stem = meaning_of(train.name).stem
        streams = [s for s in streams if s.tier != STAND_IN or meaning_of(s.name).stem == stem]
        if train.value.any():  # a loss that is never computed prints as 0
            streams = [s for s in streams if s.value.any() or not train.value[-1:].any()]
    if len(streams) < 2:
        return streams[0] if streams else None
    longest = max(map(len, streams))

    def weight(stream: Stream) -> tuple[bool, bool, int]:
        return stream.tier != CHOSEN, len(stream) < longest / 2, stream.tier

    least = min(map(weight, streams))
    means = [stream for stream in streams if stream.average]
    is_midway = per_records(_is_midway)

    def preference(stream: Stream) -> tuple[object, ...]:
        has_mean = any(
            o.name == stream.name and o.position[-1] >= stream.position[-1] for o in means
        )
        of_batches = not (stream.average or stream.bar) and (has_mean or is_midway(stream))
        paired = train is not None and meaning_of(stream.name).stem == meaning_of(train.name).stem
        return (  # what else speaks against a stream, the weightiest first
            of_batches or "step" in words_of(stream.name),
            stream.average or stream.bar,
            stream.tier > WHOLE and not paired,
            "test" in stream.name.lower(),
            not meaning_of(stream.name).split,
            # Of numbered heads (`loss1/top-1`, `loss3/top-1`), the main one is the deepest.
            stream.position[0] * (-1 if re.match(r"[a-z]+\d+/", stream.name) else 1),
        )

    return min((stream for stream in streams if weight(stream) == least), key=preference)


def _is_midway(stream: Stream) -> bool:
    """Whether any value was printed before the last batches."""
    batch, batches = map(stream.counters.get, ("batch", "batches"))
    return batch is not None and batches is not None and bool((batch < batches - 1).any())


def repeats_another(stream: Stream, player: Stream) -> bool:
    """Whether a stream only prints the role's values again, perhaps with fewer digits."""
    if len(stream) < len(player) / 2:
        return False
    first = player.counters["step"].searchsorted(stream.counters["step"][0])
    ours, theirs = stream.value.item(0), player.value.item(min(first, len(player) - 1))
    if abs(ours - theirs) > _SAME_DIGITS * abs(theirs):  # as most show at once
        return False
    opening = player.value[np.isfinite(player.value)][:50]
    if not (opening != opening[:1]).any():  # two constants may agree by chance
        return False
    beside = player.value
    if not np.array_equal(step := stream.counters["step"], player.counters["step"]):
        beside = beside.take(player.counters["step"].searchsorted(step), mode="clip")
    is_near = np.abs(stream.value / beside - 1) <= _SAME_DIGITS
    return bool(is_near.all() or (is_near | are_same(stream.value, beside)).all())
