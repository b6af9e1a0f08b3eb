"""What reading many records gives."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from types import MappingProxyType
from typing import Any

import numpy as np

from larder._spans import Array, ranges
from larder._state import State, integer


class Ragged:
    """A field whose shape varies by record. `ragged[i]` is record i's array, as a view of `values`."""

    __slots__ = ("offsets", "shapes", "values")

    def __init__(self, values: Array, shapes: Array) -> None:
        self.values = values
        """The elements of all the records, end to end and in C order."""
        self.shapes = shapes
        """A row for each record, with its shape."""
        self.offsets: Array = np.zeros(len(shapes) + 1, np.int64)
        """Where each record starts in `values`, and where the last ends."""
        np.cumsum(shapes.prod(axis=1), out=self.offsets[1:])

    def __len__(self) -> int:
        return len(self.shapes)

    def __getitem__(self, i: int) -> Array:
        i = range(len(self))[integer("an index into a Ragged", i)]
        return self.values[self.offsets[i] : self.offsets[i + 1]].reshape(self.shapes[i])

    def __iter__(self) -> Iterator[Array]:
        bounds = self.offsets.tolist()
        for i, shape in enumerate(self.shapes.tolist()):
            yield self.values[bounds[i] : bounds[i + 1]].reshape(shape)

    def __repr__(self) -> str:
        return f"<larder.Ragged of {len(self)} records, {len(self.values)} {self.values.dtype} values>"

    def pad(
        self, value: Any = 0, shape: int | Sequence[int] | None = None, *, dtype: Any = None, truncate: bool = False
    ) -> Array:
        """Return one array of `[records, *shape]`, with `value` wherever a record is shorter.

        The shape is by default the least that holds every record. A longer record is an error, or with `truncate` is
        cut. `dtype` is another type for the array, such as int64 to pad uint16 tokens with -100.
        """
        least = self.shapes.max(axis=0, initial=0).tolist()
        shape = least if shape is None else [integer("a length", n) for n in np.atleast_1d(shape).tolist()]
        if len(shape) != len(least) or (np.less(shape, least).any() and not truncate) or min(shape, default=0) < 0:
            raise ValueError(f"cannot pad to the shape {shape}: the records need {least}")
        values = self.values if dtype is None else self.values.astype(dtype, copy=False)
        if values.dtype.kind in "biu":
            if np.array(value).astype(values.dtype) != value:
                raise ValueError(f"cannot pad with {value!r}: {values.dtype} does not hold it; give another dtype")
            if values is not self.values and not np.array_equal(values, self.values):
                raise ValueError(f"cannot pad as {values.dtype}: it does not hold all of the records' values")
        padded = np.full((len(self), *shape), value, values.dtype)
        if np.less(shape, least).any():
            for into, record in zip(padded, Ragged(values, self.shapes), strict=True):
                corner = tuple(map(slice, np.minimum(record.shape, shape)))
                into[corner] = record[corner]
            return padded
        inside = np.ones(padded.shape, bool)
        for axis, places in enumerate(np.indices(shape, sparse=True)):
            inside &= places < self.shapes[:, axis].reshape(-1, *[1] * len(shape))
        padded[inside] = values
        return padded


Column = Array | Ragged | list[Any]


class Batch(dict[str, Any]):
    """The fields of many records, by name.

    A field of fixed shape is one contiguous array of `[records, *shape]`, a ragged one is a `Ragged`, and an open one
    is a list.
    """

    numbers: Array
    """The records' numbers."""
    repeats: int = 0
    """How many of the last records are padding, in an epoch with `last="pad"`."""
    state: State | None = None
    """In an epoch, the place after this batch. It is plain JSON data."""
    shapes: Mapping[str, Array] = MappingProxyType({})
    """For each field that a `Conversion` has padded, a row for each record with the shape of its real values."""


def part(whole: Batch, start: int, stop: int) -> Batch:
    """Return a range of a batch's records, without copying them."""
    batch = Batch()
    batch.numbers = whole.numbers[start:stop]
    for name, column in whole.items():
        if isinstance(column, Ragged):
            batch[name] = Ragged(column.values[column.offsets[start] : column.offsets[stop]], column.shapes[start:stop])
        else:
            batch[name] = column[start:stop]
    return batch


def memory(value: Any) -> int:
    """Return about how many bytes of data a batch or one of its parts holds."""
    if isinstance(value, str | bytes):
        return len(value)
    if isinstance(value, Ragged):
        return memory(value.values)
    if isinstance(value, np.ndarray):
        return sum(map(len, value.flat)) if value.dtype == object else value.nbytes
    return sum(map(memory, value.values() if isinstance(value, dict) else value))


def samples(columns: Mapping[str, Column], count: int) -> list[dict[str, Any]]:
    """Split columns into one dict for each record."""
    split: list[dict[str, Any]] = [{} for _ in range(count)]
    for name, column in columns.items():
        if isinstance(column, np.ndarray) and column.ndim == 1 and column.dtype != object:
            column = [column[i, ...] for i in range(count)]  # Arrays of rank 0, as a single record has.
        for sample, value in zip(split, column, strict=True):
            sample[name] = value
    return split


def merge(parts: Sequence[Any], places: Sequence[Array]) -> Column:
    """Join the columns of one field, so that record j of part i is record `places[i][j]`."""
    if isinstance(parts[0], np.ndarray):
        merged = np.empty((sum(map(len, parts)), *parts[0].shape[1:]), parts[0].dtype)
        for each, rows in zip(parts, places, strict=True):
            merged[rows] = each
        return merged
    order = np.argsort(np.concatenate(places))
    if isinstance(parts[0], list):
        joined = list(chain.from_iterable(parts))
        return [joined[i] for i in order.tolist()]
    whole = Ragged(np.concatenate([each.values for each in parts]), np.concatenate([each.shapes for each in parts]))
    return Ragged(whole.values[ranges(whole.offsets[order], np.diff(whole.offsets)[order])], whole.shapes[order])
