"""Writes a job's records, all or none.

Each attempt at a task writes shards under a name of its own into the stage, a hidden folder within the dataset's. Spark
tells the driver of one attempt for each task, and the driver moves just their shards into the dataset, as one edit.
"""

import contextlib
import secrets
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import pyarrow as pa
from pyspark import TaskContext
from pyspark.sql import types
from pyspark.sql.datasource import DataSourceArrowWriter, WriterCommitMessage

import larder
from larder import _engine
from larder.spark._columns import tensors


@dataclass
class Attempt(WriterCommitMessage):  # type: ignore[misc]
    """An attempt that has succeeded. It has no writer's name if it made no shard."""

    writer: str | None
    records: int


class Writer(DataSourceArrowWriter):  # type: ignore[misc]
    """One job. Spark plans it on the driver, and pickles it for the tasks and for the commit."""

    def __init__(
        self, path: str, fields: list[larder.Field], *, key: Any, overwrite: bool, settings: Mapping[str, Any]
    ) -> None:
        if key is not None and not isinstance(key.dataType, types.StringType | types.BinaryType | types.IntegralType):
            raise TypeError(f"the key {key.name!r} is {key.dataType.simpleString()}, not a string, binary or integer")
        self.path = path
        self.stage = f"{path.rstrip('/')}/.job-{secrets.token_hex(8)}"
        self.fields = fields
        self.key: str | None = None if key is None else key.name
        self.overwrite = overwrite
        self.settings = settings

    def write(self, iterator: Iterator[Any]) -> Attempt:
        """Write one task's rows."""
        partition = TaskContext.get().partitionId()
        batches = (batch for batch in iterator if batch.num_rows)
        first = next(batches, None)
        if first is None and partition > 0:  # The first task's shard gives a job with no rows its schema.
            return Attempt(None, 0)
        name, records = f"task{partition}-{secrets.token_hex(8)}", 0
        with larder.writer(self.stage, schema=self.fields, shards=name, **self.settings) as writer:
            for batch in chain([] if first is None else [first], batches):
                columns = {field.name: tensors(batch.column(field.name), field) for field in self.fields}
                writer.put_batch(columns, None if self.key is None else _keys(batch.column(self.key)))
                records += batch.num_rows
        return Attempt(name, records)

    def commit(self, messages: Sequence[Attempt]) -> None:
        """Move the tasks' shards into the dataset, in the order of their partitions."""
        attempts = [each for each in messages if each.records] or [each for each in messages if each.writer]
        args = {"path": _engine.file_path(self.path), "stage": _engine.file_path(self.stage), "replace": self.overwrite}
        _engine.call("job.commit", {**args, "attempts": list(map(vars, attempts))})
        # The job has succeeded, whatever stays in the stage.
        with contextlib.suppress(OSError, larder.Error):
            self.abort(messages)

    def abort(self, messages: Sequence[Attempt | None]) -> None:
        """Remove the stage."""
        _engine.call("job.discard", {"stage": _engine.file_path(self.stage)})


def _keys(column: Any) -> list[Any]:
    keys: list[Any] = (column.cast(pa.string()) if pa.types.is_integer(column.type) else column).to_pylist()
    return keys
