"""Records as a stream of Arrow batches, in plain types that pandas, Polars and DuckDB all read."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from larder._batch import Batch, Ragged
from larder._schema import OPEN, Field
from larder._spans import Array

if TYPE_CHECKING:
    from larder._readable import Readable


def stream(dataset: "Readable") -> Any:
    """Return a `pyarrow.RecordBatchReader` of the fields."""
    try:
        import pyarrow as pa
    except ImportError:
        raise ImportError("reading a dataset as Arrow needs pyarrow: pip install pyarrow") from None
    fields = dataset.schema
    if open_fields := [name for name, field in fields.items() if field.dtype == OPEN]:
        raise TypeError(f"field {open_fields[0]!r} has no one type, which an Arrow column needs; select the others")
    for name, conversion in dataset._conversions.items():
        if name in fields and conversion.pad is not None and -1 in np.ravel(conversion.shape or fields[name].shape):
            raise TypeError(f"field {name!r} is padded to the longest of each batch; for Arrow, give it a whole shape")

    def converted(batch: Batch) -> Any:
        return pa.RecordBatch.from_pydict({name: _column(pa, fields[name], batch[name]) for name in fields})

    return pa.RecordBatchReader.from_batches(converted(dataset[:0]).schema, map(converted, dataset._runs()))


def _column(pa: Any, field: Field, column: Array | Ragged) -> Any:
    """Return a column as lists within lists, one level for each axis of a record."""
    if not isinstance(column, Ragged):
        nested = _elements(pa, field, column.reshape(-1))
        for axis in reversed(range(1, column.ndim)):
            nested = _fixed_lists(pa, nested, column.shape[axis], math.prod(column.shape[:axis]))
        return nested
    nested = _elements(pa, field, column.values)
    for axis in reversed(range(len(field.shape))):
        lists = column.shapes[:, :axis].prod(axis=1)  # How many each record has at this level.
        if field.shape[axis] >= 0:
            nested = _fixed_lists(pa, nested, field.shape[axis], int(lists.sum()))
        else:
            offsets = np.append(0, column.shapes[:, axis].repeat(lists).cumsum())
            nested = pa.LargeListArray.from_arrays(offsets, nested)
    return nested


def _fixed_lists(pa: Any, items: Any, length: int, count: int) -> Any:
    # Unlike from_arrays, this takes lists of length 0.
    return pa.Array.from_buffers(pa.list_(items.type, length), count, [None], children=[items])


def _elements(pa: Any, field: Field, values: Array) -> Any:
    if values.dtype == object:
        try:
            return pa.array(values, pa.large_string() if field.dtype == "string" else pa.large_binary())
        except UnicodeError:
            raise ValueError(f"field {field.name!r} has text that is not UTF-8, which Arrow cannot hold") from None
    return pa.array(values.astype(np.float32) if values.dtype == np.float16 else values)  # DuckDB has no float16.
