"""The data source, and its options."""

import json
import os
import re
from collections.abc import Mapping
from typing import Any

from pyspark.sql.datasource import DataSource
from pyspark.sql.types import StringType, StructField, StructType

import larder
from larder import _engine
from larder._writer import _declared
from larder.spark._reading import Reader
from larder.spark._types import column_of, field_of
from larder.spark._writing import Writer

_READ_OPTIONS = "path", "key", "columns", "partitions"
_WRITE_OPTIONS = "path", "key", "fields", "level", "codecs", "metadata", "shard_size"


class LarderDataSource(DataSource):  # type: ignore[misc]
    """Reads and writes `format("larder")`.

    Options for reading:
        columns: The fields to decode, as in "image,label". A schema given to Spark's reader does the same.
        key: The name for a column of the records' keys.
        partitions: About how many tasks read. By default it follows the shards and their size.

    Options for writing:
        key: The column that becomes the records' keys, and no field.
        fields: The stored types of some columns, as JSON: {"image": ["uint8", [28, 28]], "label": "uint8"}.
        level, shard_size, codecs, metadata: As for `larder.writer`, the last two as JSON.
    """

    options: Mapping[str, str]

    @classmethod
    def name(cls) -> str:
        """Return the name that `format` takes."""
        return "larder"

    def schema(self) -> StructType:
        """Return the columns that reading gives."""
        with self._open() as whole:
            names = [name.strip() for name in self.options["columns"].split(",")] if "columns" in self.options else None
            key = self.options.get("key")
            fields = (whole if names is None else whole.select(*(name for name in names if name != key))).schema
            if not whole.schema:
                raise ValueError(f"{whole.path!r} has no shard yet, to tell its columns")
        return StructType([*([StructField(key, StringType())] if key else []), *map(column_of, fields.values())])

    def reader(self, schema: StructType) -> Reader:
        """Plan to read the records that are there now."""
        key = self.options.get("key")
        with self._open() as whole:
            if key in whole.schema:
                raise ValueError(f"{whole.path!r} has a field {key!r}; give the column of keys another name")
            return Reader(whole, schema, key, self._number("partitions", least=1))

    def writer(self, schema: StructType, overwrite: bool) -> Writer:
        """Plan a job that adds records, or with `overwrite` replaces those that are there."""
        path = self._path("writing", _WRITE_OPTIONS)
        if os.path.isfile(path):
            raise ValueError(f"{path!r} is one store, and Spark writes a folder of shards")
        key = self.options.get("key")
        names = schema.fieldNames()
        if repeated := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"there are two columns called {repeated[0]!r}")
        if key is not None and key not in names:
            raise ValueError(f"the option key is {key!r}, but the columns are {names}")
        columns = [column for column in schema if column.name != key]
        if not columns:
            raise ValueError("a record needs at least one field, beside its key")

        # An option comes before the dataset's own fields, and those before what a column says of itself.
        stored = {} if overwrite else _stored_fields(path)
        declared = {field.name: field for field in _declared(self._object("fields"))}
        if unknown := declared.keys() - {column.name for column in columns}:
            raise ValueError(f"the option fields has {min(unknown)!r}, which is none of the columns to store")
        fields = {column.name: field_of(column, (stored | declared).get(column.name)) for column in columns}
        if stored and stored != fields:
            theirs, ours = (", ".join(map(str, each.values())) for each in (stored, fields))
            raise larder.SchemaError(f"{path}: it has the fields {theirs}, but the job would write {ours}")

        settings = {name: self._number(name, least=0) for name in ("level", "shard_size")}
        return Writer(
            path,
            list(fields.values()),
            key=None if key is None else schema[key],
            overwrite=overwrite,
            settings={**settings, "codecs": self._object("codecs"), "metadata": self._object("metadata")},
        )

    def _open(self) -> larder.Dataset:
        return larder.open(self._path("reading", _READ_OPTIONS))

    def _path(self, purpose: str, known: tuple[str, ...]) -> str:
        """Check the options' names, and return a path that means the same on every executor."""
        if unknown := [name for name in self.options if name.lower() not in known]:
            raise ValueError(
                f"{unknown[0]!r} is no option for {purpose} a Larder dataset; those are {', '.join(known)}"
            )
        if not (path := self.options.get("path")):
            raise ValueError("give one dataset's path or URL to load or save")
        path = re.sub(r"^s3[an]://", "s3://", re.sub(r"^file:(//)?(?=/)", "", path))  # As Hadoop spells them.
        return _engine.located(path)

    def _number(self, name: str, *, least: int) -> int | None:
        if (text := self.options.get(name)) is None:
            return None
        if not text.isdecimal() or int(text) < least:
            raise ValueError(f"the option {name} is {text!r}, not a whole number from {least} on")
        return int(text)

    def _object(self, name: str) -> dict[str, Any]:
        try:
            value = json.loads(self.options.get(name, "{}"))
        except ValueError as error:
            raise ValueError(f"the option {name} is not JSON: {error}") from None
        if not isinstance(value, dict):
            raise ValueError(f"the option {name} must be a JSON object, not {value!r}")
        return value


def _stored_fields(path: str) -> dict[str, larder.Field]:
    """Return the fields of the records that a dataset has, if any."""
    try:
        with larder.open(path) as dataset:
            return dataset.schema if len(dataset) else {}
    except FileNotFoundError:
        return {}
