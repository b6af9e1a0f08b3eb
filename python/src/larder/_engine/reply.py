"""Reads a reply's arrays from the shared memory. The engine's layout.go describes where they lie."""

import functools
import json
import math
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from larder._batch import Batch, Ragged
from larder._schema import VARIABLE
from larder._spans import Array

# A smaller array is still in the cache, and quick to copy.
MIN_LENT = 1 << 20

Reader = Callable[[], Any]


class Reply:
    """What an operation gave. The arrays are the caller's."""

    __slots__ = ("arrays", "fields", "parts", "value")

    value: Any
    """Its result, through JSON."""
    fields: Batch
    """Its fields: each an array, a `Ragged` or a list."""
    arrays: dict[str, Any]
    """Its other arrays, and numbers."""
    parts: Sequence["Reply"]
    """The fields and the arrays of each part, if it has several."""


class Plan:
    """Reads a reply, or one of its parts, from the memory as that then is. It serves every reply with the same text."""

    def __init__(self, result: bytes = b"") -> None:
        self._result = result
        self._parts: list[Plan] = []
        self._fields: list[tuple[str, Reader]] = []
        self._arrays: list[tuple[str, Reader]] = []
        self._padded: list[str] = []  # The readers of these fields also give the records' shapes.

    @classmethod
    def of(cls, result: bytes, layout: bytes, memory: Any, lent: Array | None) -> "Plan":
        """Return a plan whose values are copies, but for large views of `lent`, if that is given for the memory."""
        parts = [cls()]
        for coded, form, tensors in json.loads(layout):
            if form == "end":
                parts.append(cls())
            else:
                parts[-1]._add(bytes.fromhex(coded).decode(), form, tensors, memory, lent)
        whole = parts.pop()
        whole._result, whole._parts = result, parts
        return whole

    def _add(self, name: str, form: str, tensors: list[Any], memory: Any, lent: Array | None) -> None:
        readers = [_reader(memory, lent, *each) for each in tensors]
        if form == "number":
            dtype, shape, at, _ = tensors[0]
            self._arrays.append((name, np.ndarray(shape, dtype, memory, at).item))
        elif form == "array":
            self._arrays.append((name, readers[0]))
        elif form == "tensor" and tensors[0][1]:  # It has a shape, so it is no single text.
            self._fields.append((name, readers[0]))
        else:
            self._fields.append((name, functools.partial(_value, form, readers)))
        if form == "padded":
            self._padded.append(name)

    def read(self) -> Reply:
        """Return the reply."""
        reply = Reply()
        reply.value = json.loads(self._result) if self._result else None
        reply.parts = [part.read() for part in self._parts] if self._parts else ()
        reply.fields = fields = Batch()
        reply.arrays = arrays = {}
        for name, read in self._fields:
            fields[name] = read()
        for name, read in self._arrays:
            arrays[name] = read()
        for name in self._padded:
            fields[name], shapes = fields[name]
            fields.shapes = {**fields.shapes, name: np.minimum(shapes, fields[name].shape[1:])}
        return reply


def _value(form: str, readers: list[Reader]) -> Any:
    """Read an entry that is not just one array."""
    tensors = [read() for read in readers]
    if form == "ragged":
        return Ragged(*tensors)
    # A scalar of text or bytes is given as itself.
    values = [each if each.ndim or each.dtype != object else each.item() for each in tensors]
    return values[0] if form == "tensor" else values


def _reader(memory: Any, lent: Array | None, dtype: str, shape: list[int], at: int, wanted: str) -> Reader:
    if wanted != dtype:
        return functools.partial(np.ndarray(shape, dtype, memory, at).astype, np.dtype(wanted))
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
