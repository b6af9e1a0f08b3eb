"""Turns what users give into tensors: NumPy arrays, Python numbers, text, bytes, lists of those, and CPU tensors."""

import struct
import sys
from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from larder._batch import Ragged
from larder._engine.layout import Entry, Tensor
from larder._schema import VARIABLE, WIDTHS

# NumPy is slow to name a dtype.
_NAMES = {np.dtype(name): name for name in WIDTHS if name not in (*VARIABLE, "bfloat16")}
_NUMBERS = bool, int, float
_BYTES = bytes, bytearray, memoryview


def sample(fields: Mapping[str, Any]) -> list[Entry]:
    """Return the fields of one record, for the engine's `call.sample`."""
    return [Entry(name, "tensor", [tensor(name, value)]) for name, value in _items(fields)]


def columns(fields: Mapping[str, Any]) -> tuple[list[Entry], int]:
    """Return the fields of many records, for the engine's `call.columns` or `call.sample`, and how many there are."""
    entries, counts = [], {}
    for name, value in _items(fields):
        entry, counts[name] = _column(name, value)
        entries.append(entry)
    if len(set(counts.values())) > 1:
        raise ValueError(f"the fields have different numbers of rows: {counts}")
    return entries, counts[entries[0].name]


def _items(fields: Mapping[str, Any]) -> Any:
    if not isinstance(fields, Mapping) or not all(isinstance(name, str) for name in fields):
        raise TypeError(f"fields are given as a dict from names to values, not as {type(fields).__name__}")
    if not fields:
        raise ValueError("a record needs at least one field")
    return fields.items()


def _column(name: str, value: Any) -> tuple[Entry, int]:
    if isinstance(value, Ragged):
        return Entry(name, "ragged", [tensor(name, value.values), tensor(name, np.int64(value.shapes))]), len(value)
    if getattr(value, "dtype", None) == np.dtype(object) and np.ndim(value) == 1:
        value = list(value)
    if isinstance(value, list | tuple) and not all(isinstance(row, (*_NUMBERS, str, *_BYTES)) for row in value):
        rows = [tensor(name, row) for row in value]
        first = rows[0]
        if first.dtype in VARIABLE or any(row[:3] != first[:3] for row in rows):
            return Entry(name, "rows", rows), len(rows)
        whole = first._replace(shape=(len(rows), *first.shape), data=b"".join(row.data for row in rows))
    else:
        whole = tensor(name, value)
    if not whole.shape:
        raise ValueError(f"field {name!r} needs a value for each record, along its first axis, and is a single value")
    return Entry(name, "tensor", [whole]), whole.shape[0]


def tensor(name: str, value: Any) -> Tensor:
    """Return a value as a tensor. The name is for errors."""
    if type(value) is np.ndarray and (dtype := _NAMES.get(value.dtype)):
        return Tensor(dtype, value.shape, False, _bytes_of(value))
    if isinstance(value, (str, *_BYTES)):
        return _variable(name, [value], ())
    if isinstance(value, np.generic) and (dtype := _NAMES.get(value.dtype)):
        return Tensor(dtype, (), False, value.tobytes())
    if type(value) in _NUMBERS and (dtype := _NAMES.get((array := np.array(value)).dtype)):
        return Tensor(dtype, (), True, array.tobytes())
    if isinstance(value, list | tuple) and set(map(type, value)) in ({bytes}, {str}):
        return _variable(name, value, (len(value),))
    if (torch := sys.modules.get("torch")) and isinstance(value, torch.Tensor):
        if value.device.type != "cpu":
            raise TypeError(f"field {name!r} is a tensor on {value.device}; move it with .cpu()")
        if value.dtype == torch.bfloat16:
            return tensor(name, value.detach().view(torch.int16).numpy())._replace(dtype="bfloat16")
        return tensor(name, value.numpy(force=True))
    if np.ma.is_masked(value):
        raise ValueError(f"field {name!r} has masked values; fill them, and store the mask as a field of its own")

    try:
        array = np.asarray(value, object if isinstance(_first(value), (str, *_BYTES)) else None)
    except ValueError as error:
        raise ValueError(f"field {name!r} is not one array: {error}") from None
    if array.dtype.kind in "OSUT":
        # NumPy would make text of the numbers in [1, "a"].
        items = np.asarray(value, object)
        return _variable(name, items.reshape(-1).tolist(), items.shape)
    if array.dtype.name == "bfloat16":  # JAX's
        return Tensor("bfloat16", array.shape, False, _bytes_of(array.view(np.uint16)))
    if not (dtype := _NAMES.get(array.dtype.newbyteorder("="))):
        raise TypeError(f"field {name!r} has the dtype {array.dtype}, which Larder does not store")
    loose = not hasattr(_first(value), "dtype") and isinstance(value, (*_NUMBERS, list, tuple, range))
    return Tensor(dtype, array.shape, loose, _bytes_of(array.astype(dtype, copy=False)))


def _first(value: Any) -> Any:
    """Return the first element of nested lists."""
    while isinstance(value, list | tuple) and value:
        value = value[0]
    return value


def _bytes_of(array: Any) -> bytes | memoryview:
    """Return an array's elements in C order."""
    return array.data.cast("B") if array.size and array.flags.c_contiguous else array.tobytes()  # type: ignore[no-any-return]


def _variable(name: str, items: Sequence[Any], shape: tuple[int, ...]) -> Tensor:
    """Return a tensor of text or of bytes."""
    kinds = set(map(type, items))
    if all(issubclass(kind, str) for kind in kinds):
        dtype, encoded = "string", [item.encode(errors="surrogateescape") for item in items]
    elif all(issubclass(kind, _BYTES) for kind in kinds):
        dtype, encoded = "bytes", list(items if kinds == {bytes} else map(bytes, items))
    else:
        names = " and ".join(sorted(kind.__name__ for kind in kinds))
        raise TypeError(f"field {name!r} holds {names}, and Larder stores numbers of up to 64 bits, text or bytes")
    offsets = struct.pack(f"{len(encoded) + 1}q", *accumulate(map(len, encoded), initial=0))
    return Tensor(dtype, shape, not items, offsets + b"".join(encoded))
