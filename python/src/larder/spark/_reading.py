"""Reads one snapshot of a dataset, a few shards to a task."""

import base64
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import pyarrow as pa
from pyspark.sql.datasource import DataSourceReader, InputPartition
from pyspark.sql.pandas.types import to_arrow_schema

import larder
from larder import _arrow
from larder._batch import memory

# A task reads about this much, decoded. It is what Spark's own sources aim at.
_TASK_BYTES = 128 << 20
# Smaller shards still get a task each, up to this many, which is Spark's default for a shuffle.
_SMALL_TASKS = 200
# The size of a record is judged from this many, few enough to fetch no remote shard.
_SAMPLED_RECORDS = 4
# A task that decodes no field takes this many keys at a time.
_KEYS_AT_ONCE = 16384


@dataclass
class Part(InputPartition):  # type: ignore[misc]
    """A range of the records of some shards."""

    shards: list[larder.Extent]
    start: int
    stop: int


class Reader(DataSourceReader):  # type: ignore[misc]
    """One scan. Spark plans it on the driver, and pickles it for the tasks."""

    def __init__(self, dataset: larder.Dataset, schema: Any, key: str | None, tasks: int | None) -> None:
        self.path = dataset.path
        self.schema = schema
        self.key = key
        self.names = [name for name in schema.fieldNames() if name != key]
        snapshot = [shard for shard in dataset.snapshot() if shard["records"]]
        sample = dataset.select(*self.names)[:_SAMPLED_RECORDS]
        size = memory(sample) * len(dataset) / max(len(sample.numbers), 1)
        tasks = tasks or max(math.ceil(size / _TASK_BYTES), min(len(snapshot), _SMALL_TASKS), 1)
        self.parts = divide(snapshot, max(len(dataset) // tasks, 1))

    def partitions(self) -> list[Part]:
        """Return what each task reads. Spark wants at least one."""
        return self.parts or [Part([], 0, 0)]

    def read(self, partition: Part) -> Iterator[Any]:
        """Give one task's records."""
        if not partition.shards:
            return
        schema = to_arrow_schema(self.schema, timezone="UTC")
        with larder.open(self.path) as whole, whole.pin(partition.shards).select(*self.names) as shards:
            start = partition.start
            for count, columns in self._fields(shards, partition):
                if self.key in schema.names:
                    columns[self.key] = _keys(shards, start, start + count)
                yield pa.record_batch([_cast(columns[column.name], column) for column in schema], schema=schema)
                start += count

    def _fields(self, shards: larder.Dataset, part: Part) -> Iterator[tuple[int, dict[Any, Any]]]:
        """Give the fields of one run of records after another, with their number."""
        if not self.names:
            for start in range(part.start, part.stop, _KEYS_AT_ONCE):
                yield min(part.stop - start, _KEYS_AT_ONCE), {}
            return
        records = shards if part.stop - part.start == len(shards) else shards.subset(slice(part.start, part.stop))
        for batch in _arrow.stream(records):
            yield batch.num_rows, dict(zip(batch.schema.names, batch.columns, strict=True))


def divide(snapshot: Sequence[larder.Extent], share: int) -> list[Part]:
    """Return parts of about `share` records. Only a shard that has several times as many is divided."""
    parts: list[Part] = []
    for shard in snapshot:
        records = shard["records"]
        if (pieces := round(records / share)) > 1:
            bounds = [records * i // pieces for i in range(pieces + 1)]
            parts += [Part([shard], start, stop) for start, stop in pairwise(bounds)]
        elif parts and parts[-1].start == 0 and parts[-1].stop + records / 2 <= share:
            parts[-1].shards.append(shard)
            parts[-1].stop += records
        else:
            parts.append(Part([shard], 0, records))
    return parts


def _keys(dataset: larder.Dataset, start: int, stop: int) -> Any:
    keys = dataset._records.handle.call("job.keys", {"start": start, "stop": stop}).value
    return pa.array([base64.b64decode(key) or None for key in keys], pa.binary())


def _cast(values: Any, column: Any) -> Any:
    try:
        return values.cast(column.type)
    except pa.ArrowException as error:
        raise ValueError(
            f"{column.name!r} cannot be read as {column.type}; give Spark another schema: {error}"
        ) from None
