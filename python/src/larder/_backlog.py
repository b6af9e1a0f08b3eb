"""Holds back the samples of a fast `put` loop, to send many in one call.

A call costs several times what storing a small sample does. But a refusal must raise from the `put` that caused it, so
only what the engine is certain to accept is held back: a sample that matches the schema exactly, under no key or one
that is certain to be new. The engine judges all else.
"""

import struct
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from larder import _engine
from larder._engine.layout import Entry, Tensor
from larder._engine.values import tensor
from larder._schema import OPEN, VARIABLE, Field, Schema

# A backlog is sent once it has this many bytes, while they are still in the cache.
MAX_BYTES = 256 << 10
# About what holding one value costs, beside its bytes.
_OVERHEAD = 64
# Far below the limit on keys.
_MAX_KEY = 256
# The bits that remember keys: 16 MB at most. As they fill up, more keys must be left to the engine.
_KEY_BITS = 1 << 27

# The Python numbers that a scalar field takes, and how struct packs them, which checks their range.
_PLAIN = {
    "bool": (bool, "?"),
    **{f"int{8 << i}": (int, code) for i, code in enumerate("bhiq")},
    **{f"uint{8 << i}": (int, code) for i, code in enumerate("BHIQ")},
    "float32": (float, "f"),
    "float64": (float, "d"),
}

Packer = Callable[[Any], Any]
"""Returns a value's bytes, with its shape if the field is ragged, or None if the engine must judge it."""


class SeenKeys:
    """Tells, for most keys, that a store which began empty does not have them."""

    def __init__(self) -> None:
        self._bits = np.zeros(_KEY_BITS // 8, np.uint8).data  # Pages cost nothing until they are written.
        self._highest = b""

    def add(self, key: bytes) -> bool:
        """Note a key, and return whether it is certain to be new."""
        code = hash(key) % _KEY_BITS
        byte = self._bits[code >> 3]
        self._bits[code >> 3] = marked = byte | 1 << (code & 7)
        if key > self._highest:
            self._highest = key
            return True
        return marked != byte


class Backlog:
    """Samples that were accepted and not yet sent. Its writer's lock guards it."""

    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        self._packers = [(field.name, _packer(field)) for field in schema]
        self._rows: list[list[Any]] = []
        self.size = 0
        """About how many bytes are held."""
        self._sent = 0

    def add(self, key: bytes, sample: Mapping[str, Any]) -> bool:
        """Hold a sample whose key is new, and return True, unless the engine must see it now."""
        if type(sample) is not dict or len(sample) != len(self._packers) or len(key) > _MAX_KEY or key[:1] == b"!":
            return False
        row, size = [key], self.size
        try:
            for name, pack in self._packers:
                if (packed := pack(sample[name])) is None:
                    return False
                row.append(packed)
                size += len(packed if type(packed) is bytes else packed[0]) + _OVERHEAD
        except (KeyError, struct.error, OverflowError, UnicodeError):
            return False
        self._rows.append(row)
        self.size = size
        return True

    def send(self, writer: _engine.Handle) -> None:
        """Have the engine append the samples. After an exception they go again, and it skips those that it has seen."""
        rows, first = self._rows, self._sent
        if not rows:
            return
        keys, *columns = zip(*rows, strict=True)
        entries = [_entry(field, column) for field, column in zip(self._schema, columns, strict=True)]
        writer.call("writer.put_each", {"first": first}, {"keys": keys}, entries)
        if self._rows is rows:  # A signal handler may have put or flushed meanwhile.
            self._rows, self.size, self._sent = rows[len(keys) :], 0, first + len(keys)


def _packer(field: Field) -> Packer:
    if field.dtype in VARIABLE and not field.shape:
        return _pack_text if field.dtype == "string" else _pack_bytes
    if field.dtype in (*VARIABLE, OPEN, "bfloat16"):
        return lambda _: None
    dtype, shape = np.dtype(field.dtype), field.shape
    fixed_axes = [(axis, length) for axis, length in enumerate(shape) if length >= 0]
    plain, code = (None, "") if shape else _PLAIN.get(field.dtype, (None, ""))
    pack_plain = struct.Struct("<" + code).pack
    scalar = None if shape else dtype.type

    def pack(value: Any) -> Any:
        kind = type(value)
        if kind is plain:
            return pack_plain(value)
        if kind is scalar:
            return pack_plain(value) if plain is int else value.tobytes()  # The first is faster.
        if kind is not np.ndarray or value.dtype != dtype or value.nbytes > MAX_BYTES:
            return None
        if value.shape == shape:
            return value.tobytes()
        if value.ndim == len(shape) and all(value.shape[axis] == length for axis, length in fixed_axes):
            return value.tobytes(), value.shape
        return None

    return pack


def _pack_text(value: Any) -> bytes | None:
    return value.encode() if type(value) is str and len(value) <= MAX_BYTES else None


def _pack_bytes(value: Any) -> bytes | None:
    return value if type(value) is bytes and len(value) <= MAX_BYTES else None


def _entry(field: Field, column: tuple[Any, ...]) -> Entry:
    """Return what a packer gave for each sample as one column."""
    if field.dtype in VARIABLE:
        return Entry(field.name, "tensor", [tensor(field.name, column)._replace(dtype=field.dtype)])
    if -1 not in field.shape:
        return Entry(field.name, "tensor", [Tensor(field.dtype, (len(column), *field.shape), False, b"".join(column))])
    data, shapes = zip(*column, strict=True)
    values = np.frombuffer(b"".join(data), field.dtype)
    return Entry(field.name, "ragged", [tensor(field.name, values), tensor(field.name, np.array(shapes, np.int64))])
