"""The Spark data source, called as Spark calls it but with no JVM. test_spark_cluster.py has the real thing."""

import json
import pickle
from types import SimpleNamespace

import numpy as np
import pytest
from conftest import missing

import larder
from larder import Field

try:
    import pyarrow as pa
    from pyspark import TaskContext
    from pyspark.sql import types
    from pyspark.sql.pandas.types import from_arrow_schema, to_arrow_schema

    from larder.spark import LarderDataSource
except ImportError:
    LarderDataSource = None


@pytest.fixture(autouse=True)
def pyspark(engine):
    if not LarderDataSource:
        missing("pyspark or pyarrow is not installed")


def plan(path, schema, overwrite=False, **options):
    schema = from_arrow_schema(schema) if isinstance(schema, pa.Schema) else schema
    return pickle.loads(pickle.dumps(LarderDataSource({"path": str(path), **options}).writer(schema, overwrite)))


def attempt(job, partition, batches):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(TaskContext, "get", lambda: SimpleNamespace(partitionId=lambda: partition))
        return job.write(iter(batches))


def save(path, *tables, schema=None, **options):
    job = plan(path, schema or tables[0].schema, **options)
    job.commit([attempt(job, i, table.to_batches(7)) for i, table in enumerate(tables)])


def load(path, schema=None, **options):
    source = LarderDataSource({"path": str(path), **options})
    schema = schema or source.schema()
    reader = pickle.loads(pickle.dumps(source.reader(schema)))
    batches = [batch for part in reader.partitions() for batch in reader.read(part)]
    return pa.Table.from_batches(batches, to_arrow_schema(schema, timezone="UTC"))


def numbers(start, stop):
    return pa.table({"n": pa.array(range(start, stop), pa.int64())})


def stored(path):
    with larder.open(path) as dataset:
        return dataset[:]["n"].tolist() if len(dataset) else []


def test_every_type_and_shape_goes_round(tmp_path):
    shapes = [(), (0,), (2, 3), (-1,), (-1, 2), (2, -1), (-1, -1)]
    dtypes = ["bool", "int8", "uint8", "uint32", "uint64", "float16", "bfloat16", "float64", "string", "bytes"]
    fields = [Field(f"{dtype}{shape}", dtype, shape) for dtype in dtypes for shape in shapes]

    def value(field, n):
        shape = [(n + axis) % 3 if length < 0 else length for axis, length in enumerate(field.shape)]
        values = np.arange(n, n + np.prod(shape, dtype=int)).reshape(shape)
        if field.dtype == "uint64":
            return np.uint64(2**64 - 1) - values.astype(np.uint64)
        return values.astype({"string": str, "bytes": bytes, "bfloat16": np.float32}.get(field.dtype, field.dtype))

    with larder.writer(tmp_path / "a.bin", schema=fields) as writer:
        for n in range(20):
            writer.put(f"clé{n}" if n % 5 else None, {field.name: value(field, n) for field in fields})
    table = load(tmp_path / "a.bin", key="id", partitions="3")
    assert table["id"][:3].to_pylist() == [None, "clé1", "clé2"]
    assert table["uint64(2, 3)"][1].as_py() == value(Field("", "uint64", (2, 3)), 1).tolist()

    schema = LarderDataSource({"path": str(tmp_path / "a.bin"), "key": "id"}).schema()
    save(tmp_path / "b", table[:9], table[9:], schema=schema, key="id", level="3")
    assert larder.open(tmp_path / "b").schema == larder.open(tmp_path / "a.bin").schema
    assert load(tmp_path / "b", key="id").equals(table)


def test_declared_fields(tmp_path):
    table = pa.table({"id": [7, 8], "image": [[0, 1, 2, 255], [4, 5, 6, 7]], "score": [0.1, 0.5], "text": ["a", ""]})
    fields = json.dumps({"image": ["uint8", [2, 2]], "score": "float32"})
    save(tmp_path, table, key="id", fields=fields, metadata='{"by": "spark"}', codecs='{"image": "zstd"}')
    save(tmp_path, table.set_column(0, "id", [[9, 10]]), key="id")  # The dataset has the types by now.
    dataset = larder.open(tmp_path)
    assert (dataset.schema["image"], dataset.metadata) == (Field("image", "uint8", (2, 2)), {"by": "spark"})
    assert (dataset["9"]["image"].tolist(), dataset["7"]["score"]) == ([[0, 1], [2, 255]], np.float32(0.1))


def test_only_the_columns_asked_for(tmp_path):
    with larder.writer(tmp_path / "a.bin", schema={"n": "uint8", "odd": "any"}) as writer:
        writer.put("k", {"n": 1, "odd": [1.5]})
    with pytest.raises(TypeError, match="'odd' has no one type"):
        load(tmp_path / "a.bin")
    assert load(tmp_path / "a.bin", columns="n").to_pylist() == [{"n": 1}]
    assert load(tmp_path / "a.bin", columns="id", key="id").to_pylist() == [{"id": "k"}]
    assert load(tmp_path / "a.bin", types.StructType().add("n", "double")).to_pylist() == [{"n": 1.0}]
    with pytest.raises(KeyError, match="no field 'm'"):
        load(tmp_path / "a.bin", columns="n, m")


def test_parts_cover_one_snapshot(tmp_path):
    save(tmp_path, numbers(0, 2), numbers(2, 4), numbers(4, 90), numbers(90, 90), numbers(90, 100))
    source = LarderDataSource({"path": f"file://{tmp_path}", "partitions": "5"})
    reader = source.reader(source.schema())
    assert [part.stop - part.start for part in reader.partitions()] == [4, 21, 22, 21, 22, 10]
    save(tmp_path, numbers(100, 110))
    larder.compact(tmp_path)
    read = [n for part in reader.partitions() for batch in reader.read(part) for n in batch["n"].to_pylist()]
    assert read == list(range(100))


def test_failed_and_repeated_tasks_leave_no_record_twice(tmp_path):
    def failing():
        yield from numbers(10, 15).to_batches()
        raise OSError("the executor is lost")

    job = plan(tmp_path, numbers(0, 0).schema, shard_size="1")
    with pytest.raises(OSError, match="lost"):
        attempt(job, 1, failing())
    attempt(job, 0, numbers(0, 10).to_batches(3))  # Its answer never arrives.
    second = attempt(job, 1, numbers(10, 20).to_batches(3))
    first = attempt(job, 0, numbers(0, 10).to_batches(3))
    assert stored(tmp_path) == []
    job.commit([first, second])
    assert stored(tmp_path) == list(range(20))
    assert not list(tmp_path.glob(".job*"))


@pytest.mark.parametrize("overwrite", [False, True])
def test_failed_job_leaves_none(tmp_path, overwrite):
    save(tmp_path, numbers(0, 3))
    before = sorted(tmp_path.iterdir())
    job = plan(tmp_path, numbers(0, 0).schema, overwrite)
    messages = [attempt(job, i, numbers(3, 9).to_batches()) for i in range(2)]
    next(tmp_path.glob(".job*/task1*.bin")).unlink()  # As if that executor had a disk of its own.
    with pytest.raises(larder.Error, match="must see the same files"):
        job.commit(messages)
    job.abort(messages)
    assert (sorted(tmp_path.iterdir()), stored(tmp_path)) == (before, [0, 1, 2])


def test_overwrite_and_no_rows(tmp_path):
    save(tmp_path, pa.table({"other": ["fields"]}))
    save(tmp_path, numbers(0, 0), numbers(0, 0), overwrite=True)
    assert load(tmp_path).equals(numbers(0, 0))
    save(tmp_path, numbers(0, 0), numbers(0, 4))
    assert stored(tmp_path) == [0, 1, 2, 3]


@pytest.mark.parametrize(
    ("values", "options", "message"),
    [
        ([1, None], {}, "'x' has nulls"),
        ([[1], None], {}, "'x' has nulls"),
        ([[1.5, None]], {}, "'x' has nulls"),
        ([[[1], [2, 3]]], {}, "inner arrays differ"),
        ([{"a": 1}], {}, "'x' is struct<a:bigint>"),
        ([256], {"fields": '{"x": "uint8"}'}, "uint8 does not hold"),
        ([0.5], {"fields": '{"x": "int32"}'}, "int32 does not hold"),
        ([1e6], {"fields": '{"x": "float16"}'}, "float16 does not hold"),
        ([2], {"fields": '{"x": "bool"}'}, "bool does not hold"),
        ([[1, 2, 3]], {"fields": '{"x": ["int8", [2, 2]]}'}, r"row of shape \[3\]"),
        (["a"], {"fields": '{"x": "int8"}'}, "cannot be stored as"),
        ([1], {"fields": '{"y": "int8"}'}, "has 'y'"),
        ([1], {"fields": "x int8"}, "not JSON"),
        ([1], {"level": "high"}, "not a whole number"),
        ([1], {"levle": "1"}, "'levle' is no option"),
        ([1], {"key": "y"}, "the option key is 'y'"),
        ([1], {"key": "x"}, "at least one field"),
    ],
)
def test_refusals(tmp_path, values, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        save(tmp_path, pa.table({"x": values}), **options)
    assert stored(tmp_path) == []


def test_other_fields_are_refused_before_any_task_runs(tmp_path):
    save(tmp_path, numbers(0, 3))
    with pytest.raises(larder.SchemaError, match="the job would write 'm'"):
        plan(tmp_path, pa.schema({"m": pa.int64()}))
