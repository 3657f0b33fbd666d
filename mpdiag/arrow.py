"""Views between NumPy and Arrow. Arrow's own converters import pandas, which doubles start-up."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

T = TypeVar("T", bound=np.generic)


def from_numpy(values: NDArray[Any], valid: NDArray[np.bool_] | None = None) -> pa.Array:
    mask = None if valid is None else pa.py_buffer(np.packbits(valid, bitorder="little"))
    buffers = [mask, pa.py_buffer(np.ascontiguousarray(values))]
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), buffers)


def to_numpy(array: pa.Array, dtype: type[T]) -> NDArray[T]:
    """A read-only view of a numeric array with no nulls."""
    return np.frombuffer(array.buffers()[1], dtype, array.offset + len(array))[array.offset :]


def to_mask(flags: pa.Array) -> NDArray[np.bool_]:
    """A null may come out as either."""
    return to_numpy(flags.cast(pa.uint8()), np.uint8) > 0


def binary(
    data: bytes | NDArray[np.uint8], bounds: NDArray[np.int64], valid: bytes | None = None
) -> pa.Array:
    """The stretches of `data` between each bound and the next. `valid` has a bit for each."""
    offsets = bounds if len(bounds) else np.zeros(1, np.int64)
    buffers = [valid and pa.py_buffer(valid), pa.py_buffer(offsets), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.large_binary(), len(offsets) - 1, buffers)


def strings(texts: Sequence[bytes]) -> pa.Array:
    return binary(b"".join(texts), np.cumsum([0, *map(len, texts)])).view(pa.large_string())


def alternate(data: bytes | NDArray[np.uint8], edges: NDArray[np.int64]) -> pa.Array:
    """The text from each even edge to the next, with a null for what lies between. No copy."""
    return binary(data, edges, b"\x55" * (len(edges) // 8 + 1)).view(pa.large_string())


def picked(data: NDArray[np.uint8], edges: NDArray[np.int64]) -> pa.Array:
    """The bytes from each even edge to the next."""
    return alternate(data, edges).view(pa.large_binary()).drop_null()


def kept(array: pa.Array, mask: NDArray[np.bool_]) -> pa.Array:
    return array.take(from_numpy(np.flatnonzero(mask)))


def numbers(spelled: pa.Array) -> NDArray[np.float64]:
    """The values of the texts that `alternate` gave, as a read-only view."""
    if not len(spelled):
        return np.empty(0)
    return to_numpy(spelled.cast(pa.float64()), np.float64)[::2]


def bytes_of(array: pa.Array) -> tuple[NDArray[np.uint8], NDArray[np.int64]]:
    """The reverse of `binary`, for an array that is no slice."""
    _, offsets, data = array.buffers()
    bounds = np.frombuffer(offsets, np.int64, len(array) + 1)
    return np.frombuffer(data or b"", np.uint8, bounds[-1]), bounds


def grouped(array: pa.Array) -> tuple[pa.Array, NDArray[np.int64]]:
    """The distinct elements, by first appearance, and which of them each element is."""
    encoded = array.dictionary_encode(null_encoding="encode")
    return encoded.dictionary, to_numpy(encoded.indices, np.int32).astype(np.int64)


def firsts(which: NDArray[np.int64]) -> NDArray[np.int64]:
    """Where each of the groups that `grouped` gave first appears."""
    return np.flatnonzero(np.diff(np.maximum.accumulate(which), prepend=-1))


def labels(codes: NDArray[np.int32], texts: Sequence[str]) -> pa.Array:
    """`texts[code]` for each code, as a dictionary array."""
    places = {text: place for place, text in enumerate(dict.fromkeys(texts))}
    words = strings([text.encode(errors="replace") for text in places]).cast(pa.string())
    indices = np.array([places[text] for text in texts], np.int32)[codes]
    return pa.DictionaryArray.from_arrays(from_numpy(indices), words)
