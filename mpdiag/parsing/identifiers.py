"""Finds hashes, addresses, tokens, sequences and names of data files, in layouts end to end.

Most of a log may be lines of them, so no regular expression runs here. Each finder gives where
the stretches start and where they end.
"""

from __future__ import annotations

import string

import numpy as np

from mpdiag.parsing.arrays import Bytes, Ints, Mask, turns

_LOWER = np.uint8(32)  # the bit that makes a letter small; a digit has it too
_IN_WORD = np.isin(np.arange(256), list(f"{string.ascii_letters}0_".encode()))
_IN_PATH = bytes(bool(is_word or code in b"./-") for code, is_word in enumerate(_IN_WORD))
MEDIA = ("jpg", "jpeg", "png", "nii", "wav", "flac", "mp0", "npy", "npz")
OTHER_DATA = (
    "tif",
    "tiff",
    "webp",
    "dcm",
    "avi",
    "h0",
    "tar",
    "parquet",
    "arrow",
    "tfrecord",
    "jsonl",
    "txt",
)
_LEAST_CHANGES, _LEAST_CAPITALS = 0.35, 0.15  # of the characters; chance gives 0.65 and 0.4
_UUID_DASHES = np.array([8, 13, 18, 23])


def capitals(text: Bytes) -> Mask:
    return text - np.uint8(ord("A")) < 26


def _long_runs(mask: Mask, doublings: int) -> Ints:
    """The edges of the runs of True that are at least `2 ** doublings` long."""
    for reach in (1 << n for n in range(doublings)):
        mask = mask[:-reach] & mask[reach:]
    edges = turns(mask)
    edges[1::2] += (1 << doublings) - 1
    return edges


def _words(text: Bytes, starts: Ints, ends: Ints) -> tuple[Ints, Ints]:
    is_whole = ~(_IN_WORD[text[starts - 1]] | _IN_WORD[text.take(ends, mode="clip")])
    return starts[is_whole], ends[is_whole]


def hashes(text: Bytes) -> tuple[Ints, Ints]:
    """Eight hexadecimal digits or more, with a letter that is no `e`; a UUID; or an address."""
    letter = (text | _LOWER) - np.uint8(ord("a"))
    is_letter = letter < 6
    edges = _long_runs(is_letter | (text == ord("0")), 3)
    starts, ends = edges[::2], edges[1::2]
    if not len(edges):
        return starts, ends
    is_hash = np.logical_or.reduceat(is_letter & (letter != ord("e") - ord("a")), edges)[::2]
    is_address = (text[starts - 2] == ord("0")) & (text[starts - 1] == ord("x"))
    dashes = text.take(starts[:-1, None] + _UUID_DASHES, mode="clip") == ord("-")
    uuids = np.flatnonzero((ends[1:] - starts[:-1] == 36) & dashes.all(axis=1))
    ends[uuids], is_hash[uuids], is_hash[uuids + 1] = ends[uuids + 1], True, False
    starts -= 2 * is_address
    return _words(text, starts[is_hash | is_address], ends[is_hash | is_address])


def sequences(text: Bytes) -> tuple[Ints, Ints]:
    """A word of 32 capitals or more is a gene or a protein."""
    edges = _long_runs(capitals(text), 5)
    return _words(text, edges[::2], edges[1::2])


def tokens(text: Bytes) -> tuple[Ints, Ints]:
    """Sixteen characters or more of base64, which turns from case to case as no name does."""
    if not (is_capital := capitals(text)).any():
        return np.empty(0, np.int64), np.empty(0, np.int64)
    is_letter = (text | _LOWER) - np.uint8(ord("a")) < 26
    is_within = is_letter | (text - np.uint8(ord("/")) < 2) | (text == ord("+"))  # 0 follows /
    spans = _long_runs(is_within, 4).reshape(-1, 2)

    def having(marks: Mask, share: float) -> Ints:
        counts = np.diff(np.flatnonzero(marks).searchsorted(spans))
        return spans[(counts >= share * np.diff(spans))[:, 0]]

    if len(spans):
        spans = having(is_capital, _LEAST_CAPITALS)
    if len(spans):
        spans = having((text[1:] ^ text[:-1]) >= _LOWER, _LEAST_CHANGES)
    return spans[:, 0], spans[:, 1]


def files(text: Bytes, extensions: tuple[str, ...]) -> tuple[Ints, Ints]:
    dots = np.flatnonzero((text[:-1] == ord(".")) & (text[1:] >= ord("A")))
    extension = text.take(dots[:, None] + np.arange(1, 10), mode="clip")
    is_within = np.logical_and.accumulate(_IN_WORD[extension], axis=1)
    # The first eight letters tell, so `tfrecord` stands for `tfrecords` too.
    words = ((extension[:, :8] | _LOWER) * is_within[:, :8]).view(np.uint64)[:, 0]
    found = np.isin(words, np.array(extensions, "S8").view(np.uint64)) & _IN_WORD[text[dots - 1]]
    ends = dots[found] + 1 + is_within[found].sum(axis=1)
    if not len(ends):
        return ends, ends
    paths = turns(np.frombuffer(text.tobytes().translate(_IN_PATH), np.bool_))
    starts = paths[paths.searchsorted(ends) - 1]
    is_last = np.append(starts[1:] != starts[:-1], True)
    return starts[is_last], ends[is_last]
