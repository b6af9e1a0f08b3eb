"""Where arrays lie in the shared memory. The engine's layout.go describes the forms."""

import functools
import json
import math
from collections.abc import Callable, Sequence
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


Reader = Callable[[], Any]
Plan = list[tuple[str, str, Reader]]
"""For each entry of a layout: its name, its form, and what reads its value from the memory as that then is."""


def plan(text: bytes, memory: Any, lent: Array | None = None) -> Plan:
    """Prepare to read a layout.

    The values will be copies, except that large ones are views of `lent`, if that is given for the same memory.
    """
    entries = []
    for entry in json.loads(text):
        form, tensors = entry["form"], entry["tensors"]
        readers = [_reader(memory, lent, **each) for each in tensors]
        if form == "array" or (form == "tensor" and tensors[0]["shape"]):
            read = readers[0]
        else:
            read = functools.partial(_value, form, readers)
        entries.append((entry["name"], form, read))
    return entries


def unpack(entries: Plan) -> list[tuple[Batch, dict[str, Array]]]:
    """Return the fields and the other arrays, for each part of a layout and for what follows the last."""
    fields = Batch()
    arrays: dict[str, Array] = {}
    parts = [(fields, arrays)]
    for name, form, read in entries:
        if form == "array":
            arrays[name] = read()
        elif form == "end":
            fields, arrays = Batch(), {}
            parts.append((fields, arrays))
        elif form == "padded":
            fields[name], shapes = read()
            fields.shapes = {**fields.shapes, name: np.minimum(shapes, fields[name].shape[1:])}
        else:
            fields[name] = read()
    return parts


def _value(form: str, readers: list[Reader]) -> Any:
    """Read an entry that is not just one array."""
    tensors = [read() for read in readers]
    if form == "ragged":
        return Ragged(*tensors)
    # A scalar of text or bytes is given as itself.
    values = [each if each.ndim or each.dtype != object else each.item() for each in tensors]
    return values[0] if form == "tensor" else values


def _reader(memory: Any, lent: Array | None, dtype: str, shape: list[int], at: int, widen: str = "") -> Reader:
    if widen:
        return functools.partial(np.ndarray(shape, dtype, memory, at).astype, np.dtype(widen))
    if dtype in VARIABLE:
        return functools.partial(_items, memory, dtype, shape, at)
    if dtype == "bfloat16":
        return functools.partial(_as_float32, np.ndarray(shape, np.uint16, memory, at))
    if lent is not None and (view := np.ndarray(shape, dtype, lent, at)).nbytes >= MIN_LENT:
        return lambda: view
    return np.ndarray(shape, dtype, memory, at).copy


def _items(memory: Any, dtype: str, shape: list[int], at: int) -> Array:
    offsets = np.ndarray(math.prod(shape) + 1, np.int64, memory, at)
    items = [memory[start:stop] for start, stop in pairwise((offsets + at + offsets.nbytes).tolist())]
    elements = np.empty(len(items), object)
    elements[:] = items if dtype == "bytes" else [item.decode(errors="surrogateescape") for item in items]
    return elements.reshape(shape)


def _as_float32(bfloat16: Array) -> Array:
    widened = bfloat16.astype(np.uint32)
    widened <<= 16
    return widened.view(np.float32)
