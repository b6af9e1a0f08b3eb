"""Turns Arrow's columns into what `Writer.put_batch` takes."""

import math
from typing import Any

import numpy as np
import pyarrow as pa

from larder._batch import Ragged
from larder._schema import VARIABLE, Field
from larder._spans import Array


def tensors(column: Any, field: Field) -> Array | Ragged:
    """Return a column of values, or of lists within lists, as a field's tensors."""
    lengths: list[Array] = []  # For each axis, that of each record.
    lists = np.ones(len(column), np.int64)  # How many each record has at this level.
    while pa.types.is_list(column.type) or pa.types.is_large_list(column.type):
        _refuse_nulls(column, field)
        each = column.value_lengths().to_numpy()
        # A record with no list at this level takes the declared length.
        length = np.full(len(lists), max(field.shape[len(lengths)], 0), np.int64)
        length[lists > 0] = each[(lists.cumsum() - lists)[lists > 0]]
        if not np.array_equal(length.repeat(lists), each):
            raise ValueError(f"column {field.name!r} has a row whose inner arrays differ in length, as no tensor's do")
        lengths.append(length)
        lists *= length
        column = column.flatten()
    values = _values(column, field)
    if not lengths:
        return values

    shapes = np.stack(lengths, axis=1)
    wanted = np.array(field.shape if len(lengths) == len(field.shape) else [math.prod(field.shape)])
    if (wrong := ((shapes != wanted) & (wanted >= 0)).any(axis=1)).any():
        raise ValueError(
            f"column {field.name!r} has a row of shape {shapes[wrong][0].tolist()}, unlike the field {field}"
        )
    return Ragged(values, shapes) if -1 in field.shape else values.reshape(len(shapes), *field.shape)


def _values(column: Any, field: Field) -> Array:
    _refuse_nulls(column, field)
    try:
        values: Array = _as_dtype(column, field.dtype)
    except (ValueError, FloatingPointError) as error:
        raise ValueError(f"column {field.name!r} has a value that {field.dtype} does not hold: {error}") from None
    return values


def _as_dtype(column: Any, dtype: str) -> Any:
    """Return values as an array. Only a float may change, by rounding."""
    if dtype in VARIABLE:
        return column.to_numpy(zero_copy_only=False)
    if "float" in dtype:
        with np.errstate(over="raise"):
            # NumPy has no bfloat16, so the writer takes that as float32.
            return column.to_numpy(zero_copy_only=False).astype(dtype.replace("bfloat16", "float32"), copy=False)
    stored = column.cast(pa.from_numpy_dtype(np.dtype(dtype)))
    if dtype == "bool" and not stored.cast(column.type).equals(column):
        raise ValueError("it is neither 0 nor 1")
    return stored.to_numpy(zero_copy_only=False)


def _refuse_nulls(column: Any, field: Field) -> None:
    if column.null_count:
        raise ValueError(f"column {field.name!r} has nulls, which a tensor cannot hold; fill them, or drop their rows")
