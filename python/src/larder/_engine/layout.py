"""Where arrays lie in the shared memory. The engine's layout.go describes the forms."""

import functools
import json
import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from larder._batch import Batch, Ragged
from larder._schema import VARIABLE
from larder._spans import Array

_ALIGNMENT = 64

# A smaller array is still in the cache, and quick to copy.
MIN_LENT = 1 << 20


class Tensor(NamedTuple):
    """A tensor on its way to the engine."""

    dtype: str
    shape: tuple[int, ...]
    loose: bool
    """Whether it was made of plain Python numbers, and so may take the dtype of its field."""
    data: bytes | memoryview


class Entry(NamedTuple):
    """A named value on its way to the engine."""

    name: str
    form: str
    tensors: Sequence[Tensor]


def pack(entries: Sequence[Entry]) -> tuple[bytes, list[tuple[int, bytes | memoryview]], int]:
    """Return the layout of some entries, the bytes to copy with their places, and where those end."""
    described, pieces, end = [], [], 0
    for name, form, tensors in entries:
        placed = []
        for dtype, shape, loose, data in tensors:
            placed.append((dtype, shape, loose, end))
            pieces.append((end, data))
            end += len(data) + -len(data) % _ALIGNMENT
        described.append((name, form, tuple(placed)))
    return _layout_text(tuple(described)), pieces, end


@functools.lru_cache(maxsize=32)
def _layout_text(described: tuple[Any, ...]) -> bytes:
    keys = "dtype", "shape", "loose", "at"
    entries = [
        {"name": name, "form": form, "tensors": [dict(zip(keys, each, strict=True)) for each in placed]}
        for name, form, placed in described
    ]
    return json.dumps(entries).encode()


@functools.lru_cache(maxsize=256)  # A padded batch has a layout for each width.
def _parsed(text: bytes) -> list[tuple[str, str, list[tuple[str, list[int], int]]]]:
    return [
        (entry["name"], entry["form"], [(each["dtype"], each["shape"], each["at"]) for each in entry["tensors"]])
        for entry in json.loads(text)
    ]


def unpack(text: bytes, memory: Any, lent: Array | None) -> list[tuple[Batch, dict[str, Array]]]:
    """Return the fields and the other arrays, for each part of a layout and for what follows the last.

    They are copies, except that large ones are views of `lent`, if that is given for the same memory.
    """
    fields = Batch()
    arrays: dict[str, Array] = {}
    parts = [(fields, arrays)]
    for name, form, placed in _parsed(text):
        tensors = [_array(memory, lent, *each) for each in placed]
        if form == "tensor":
            fields[name] = _unwrapped(tensors[0])
        elif form == "array":
            arrays[name] = tensors[0]
        elif form == "end":
            fields, arrays = Batch(), {}
            parts.append((fields, arrays))
        elif form == "ragged":
            fields[name] = Ragged(*tensors)
        elif form == "padded":
            fields[name] = tensors[0]
            fields.shapes = {**fields.shapes, name: np.minimum(tensors[1], tensors[0].shape[1:])}
        else:
            fields[name] = list(map(_unwrapped, tensors))
    return parts


def _unwrapped(array: Array) -> Any:
    """Return a scalar of text or bytes as itself."""
    return array if array.ndim or array.dtype != object else array.item()


def _array(memory: Any, lent: Array | None, dtype: str, shape: list[int], at: int) -> Array:
    if dtype in VARIABLE:
        offsets = np.ndarray(math.prod(shape) + 1, np.int64, memory, at)
        items = [memory[start:stop] for start, stop in pairwise((offsets + at + offsets.nbytes).tolist())]
        elements = np.empty(len(items), object)
        elements[:] = items if dtype == "bytes" else [item.decode(errors="surrogateescape") for item in items]
        return elements.reshape(shape)
    if dtype == "bfloat16":
        widened = np.ndarray(shape, np.uint16, memory, at).astype(np.uint32)
        widened <<= 16
        return widened.view(np.float32)
    if lent is not None and (view := np.ndarray(shape, dtype, lent, at)).nbytes >= MIN_LENT:
        return view
    return np.ndarray(shape, dtype, memory, at).copy()
