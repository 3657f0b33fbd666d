"""Finds hashes, addresses and the names of pictures and sounds, in layouts laid end to end.

Most of a log may be lines of them, so no regular expression runs here. Each function gives where
the stretches start and where they end.
"""

from __future__ import annotations

import string

import numpy as np

from mpdiag.parsing.arrays import Bytes, Ints, turns

_LOWER = np.uint8(32)  # the bit that makes a letter small; a digit has it too
_IN_WORD = np.isin(np.arange(256), list(f"{string.ascii_letters}0_".encode()))
_IN_PATH = bytes(bool(is_word or code in b"./-") for code, is_word in enumerate(_IN_WORD))
_MEDIA = np.array(b"jpg jpeg png tif tiff webp dcm nii wav flac mp0 avi npy npz".split(), "S8")
_SHORTEST_PATH = 6  # as long as its stand-in


def hashes(text: Bytes) -> tuple[Ints, Ints]:
    """Words of eight hexadecimal digits or more, after `0x` or with a letter that is no `e`."""
    letter = (text | _LOWER) - np.uint8(ord("a"))
    is_letter = letter < 6
    begins = is_letter | (text == ord("0"))
    for reach in (1, 2, 4):
        begins = begins[:-reach] & begins[reach:]
    edges = turns(begins)
    starts, ends = edges[::2], edges[1::2]
    if not len(edges):
        return starts, ends
    ends += 7
    is_hash = np.logical_or.reduceat(is_letter & (letter != ord("e") - ord("a")), edges)[::2]
    is_address = (text[starts - 2] == ord("0")) & (text[starts - 1] == ord("x"))
    starts -= 2 * is_address
    kept = (is_hash | is_address) & ~(_IN_WORD[text[starts - 1]] | _IN_WORD[text[ends]])
    return starts[kept], ends[kept]


def media_files(text: Bytes) -> tuple[Ints, Ints]:
    dots = np.flatnonzero((text[:-1] == ord(".")) & (text[1:] >= ord("A")))
    extension = text.take(dots[:, None] + np.arange(1, 9), mode="clip")
    is_within = np.logical_and.accumulate(_IN_WORD[extension], axis=1)
    words = ((extension | _LOWER) * is_within).view(np.uint64)[:, 0]
    found = np.isin(words, _MEDIA.view(np.uint64)) & _IN_WORD[text[dots - 1]]
    ends = dots[found] + 1 + is_within[found].sum(axis=1)
    if not len(ends):
        return ends, ends
    paths = turns(np.frombuffer(text.tobytes().translate(_IN_PATH), np.bool_))
    starts = paths[paths.searchsorted(ends) - 1]
    kept = np.append(starts[1:] != starts[:-1], True) & (ends - starts >= _SHORTEST_PATH)
    return starts[kept], ends[kept]
