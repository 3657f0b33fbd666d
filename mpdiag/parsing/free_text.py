"""Finds what differs on every line and says nothing of the training: ids, file names, samples.

Printed beside each loss, it would make every line a shape of its own, and a hash would read as a
row of names and values.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache, partial, reduce

import numpy as np
import pyarrow as pa

from mpdiag import arrow
from mpdiag.parsing.arrays import Bytes, Ints, Mask, within
from mpdiag.parsing.automaton import holding, matches
from mpdiag.parsing.free_text_kinds import (
    KINDS,
    OF_A_STEP,
    RESULTS,
    TELLING_FILE,
    TELLING_TOKEN,
    VALUE_FOLLOWS,
    Kind,
)
from mpdiag.parsing.gate import Sieve
from mpdiag.parsing.identifiers import MEDIA, OTHER_DATA, files, hashes, sequences, tokens
from mpdiag.parsing.patterns import Pattern
from mpdiag.parsing.samples import Samples

# No UTF-8 text holds this byte.
HIDDEN = 0xFF
# What a shape has in its place: nothing to the general reader, and a path to a pattern.
_STAND_IN = b"./x.pt"


class FreeText:
    def __init__(
        self, patterns: Sequence[Pattern], has_event: Callable[[pa.Array], Mask], samples: Samples
    ) -> None:
        """What the user's own patterns may reach into stays."""
        self._has_event, self.samples = has_event, samples
        self._notes = Sieve([(p.needs, p.any_case) for p in patterns if p.is_note])
        own = [pattern for pattern in patterns if pattern.is_users]
        words = sorted({word for pattern in own for word in pattern.words})
        self._own_words = f"(?:^|[^a-z])(?:{'|'.join(words)})(?:$|[^a-z])" if words else None
        self.may_read_thresholds = any("@" in pattern.source for pattern in own)
        self._is_plain = all(pattern.is_plain for pattern in own)
        self._kinds = [kind for kind in KINDS if not own or (kind.is_sure and self._is_plain)]

    def hide(self, text: Bytes, bounds: Ints) -> None:
        """Overwrite each stretch of free text, in layouts that lie end to end."""
        places = cache(partial(_places, text | np.uint8(32)))
        self._hide_identifiers(text, bounds, places(RESULTS))
        for kind in self._kinds:
            signs = places(kind.signs)
            if len(signs := signs[text[signs] != HIDDEN]):
                self._hide(text, *_stretches(text, bounds, signs, kind), kind.unless, kind.is_sure)

    def _hide_identifiers(self, text: Bytes, bounds: Ints, results: Ints) -> None:
        """Beside a result, or in a line that tells of no event or fact: a pattern may need them."""
        found = [(*files(text, MEDIA + OTHER_DATA * self._is_plain), TELLING_FILE)]
        if self._is_plain:
            found += (*hashes(text), ""), (*sequences(text), ""), (*tokens(text), TELLING_TOKEN)
        edges = np.sort(np.concatenate([side for *sides, _ in found for side in sides]))
        if not len(edges):
            return
        is_open = np.zeros(len(bounds), np.bool_)
        is_open[_owners(bounds, results[edges.searchsorted(results, "right") % 2 == 0])] = True
        if self._is_plain:
            has_any = np.bincount(_owners(bounds, edges), minlength=len(bounds)) > 0
            others = np.flatnonzero(has_any & ~is_open)
            layouts = arrow.binary(text, bounds).take(arrow.from_numpy(others))
            is_open[np.delete(others, list(self._notes(layouts)))] = True
        for starts, ends, unless in found:
            kept = is_open[_owners(bounds, starts)] & (text[starts] != HIDDEN)
            if unless:
                kept &= ~holding(_following(text, ends), VALUE_FOLLOWS)
            self._hide(text, starts[kept], ends[kept], unless)

    def _hide(
        self, text: Bytes, starts: Ints, ends: Ints, unless: str = "", is_sure: bool = True
    ) -> None:
        """All but the stretches that say something after all, or are a part of a value."""
        if not len(starts):
            return
        stretches = arrow.picked(text, np.column_stack((starts, ends)).ravel())
        stays = (text[starts - 2] == ord("0")) & (text[starts - 1] == ord("."))  # 0.31416acc
        stays |= text[ends] == ord("(")  # tensor(0.3)
        stays |= ends - starts < len(_STAND_IN)
        for pattern in filter(None, (unless, self._own_words)):
            stays |= holding(stretches, pattern)
        if not is_sure:
            stays |= self._has_event(stretches)
        _overwrite(text, starts[~stays], ends[~stays])


def _owners(bounds: Ints, places: Ints) -> Ints:
    return bounds.searchsorted(places, side="right") - 1


def _following(text: Bytes, ends: Ints, length: int = 8) -> pa.Array:
    following = text.take(ends[:, None] + np.arange(length), mode="clip")
    return arrow.binary(following.ravel(), np.arange(len(ends) + 1) * length)


def _stretches(text: Bytes, bounds: Ints, signs: Ints, kind: Kind) -> tuple[Ints, Ints]:
    """Of the layouts that hold a sign. One that names a result must do so outside them all."""
    owners = _owners(bounds, signs)
    chosen = np.flatnonzero(np.bincount(owners))
    layouts = arrow.binary(text, bounds).take(arrow.from_numpy(chosen))
    edges, row = matches(layouts, kind.pattern)
    if not len(edges):
        return edges, edges
    edges += bounds[chosen[row]]
    starts, ends, row = edges[::2], edges[1::2], row[::2]
    is_bare = np.isin(text[starts], list(b" |"))
    starts += is_bare
    ends -= np.isin(text[ends - 1], list(b"|\r\n"))

    is_outside = (edges.searchsorted(signs, side="right") % 2 == 0) | (kind.signs != RESULTS)
    kept = np.bincount(owners[is_outside], minlength=len(bounds))[chosen[row]] > 0
    kept[is_bare] &= holding(layouts.take(arrow.from_numpy(row[is_bare])), OF_A_STEP)
    return starts[kept], ends[kept]


def _places(text: Bytes, words: tuple[bytes, ...]) -> Ints:
    found = ((text[:-2] == a) & (text[1:-1] == b) & (text[2:] == c) for a, b, c in words)
    return np.flatnonzero(reduce(np.logical_or, found))


def _overwrite(text: Bytes, starts: Ints, ends: Ints) -> None:
    text |= within(np.column_stack((starts, ends)).ravel(), len(text)) * np.uint8(HIDDEN)
    text[starts[:, None] + np.arange(len(_STAND_IN))] = list(_STAND_IN)
