"""Checks Larder's Arrow and Parquet files with pyarrow, and writes pyarrow's own."""

import base64
import datetime
import decimal
import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa  # type: ignore[import-untyped]
import pyarrow.parquet as pq  # type: ignore[import-untyped]


def check(folder: Path) -> None:
    """Compares each file with the values in want.json, and writes it again."""
    want = json.loads((folder / "want.json").read_text())
    tables = {
        "parquet": pq.read_table(folder / "ours.parquet"),
        "arrow": pa.ipc.open_file(folder / "ours.arrow").read_all(),
        "arrows": pa.ipc.open_stream(folder / "ours.arrows").read_all(),
    }
    for suffix, table in tables.items():
        table.validate(full=True)
        assert table.schema.metadata[b"source"] == b"test"
        for field in want:
            check_column(table.column(field["name"]).combine_chunks(), field)
        save(table, folder / f"theirs.{suffix}")


def check_column(column: Any, field: dict[str, Any]) -> None:
    """Compares one column's type and values."""
    dtype, shape = field["dtype"], field["shape"] or []
    if shape and min(shape) > 0 and dtype not in ("string", "bytes"):
        assert isinstance(column.type, pa.FixedShapeTensorType), column.type
        assert column.type.shape == shape
        column = column.storage
    assert len(column) == len(field["rows"])
    for i, items in enumerate(field["rows"]):
        values = column.slice(i, 1)
        while hasattr(values.type, "value_type"):
            values = values.flatten()
        raw = [base64.b64decode(item) for item in items]
        if dtype == "string":
            assert values.to_pylist() == [item.decode() for item in raw]
        elif dtype == "bytes":
            assert values.to_pylist() == raw
        else:
            got = values.to_numpy(zero_copy_only=False)
            assert got.dtype == dtype.replace("bfloat16", "float32"), field["name"]
            assert got.tobytes() == raw[0], (field["name"], i)


def save(table: Any, path: Path, **options: Any) -> None:
    """Writes a table in the format of the path's suffix, two rows at a time."""
    if path.suffix == ".parquet":
        pq.write_table(table, path, row_group_size=2, **options)
        return
    create = pa.ipc.new_file if path.suffix == ".arrow" else pa.ipc.new_stream
    with create(path, table.schema, options=pa.ipc.IpcWriteOptions(**options)) as out:
        out.write_table(table, max_chunksize=2)


def write(folder: Path) -> None:
    """Writes a column of each kind that the Go test knows."""
    texts = ["a", "", "longer than twelve bytes"]
    blobs = [text.encode() for text in texts]
    lists = [[1, 2], [], [3]]
    i8 = pa.int8()
    tensor = pa.fixed_shape_tensor(i8, [1, 2, 3], permutation=[2, 0, 1])
    flat = pa.array(np.arange(18).reshape(3, 6).tolist(), tensor.storage_type)
    permuted = pa.ExtensionArray.from_storage(tensor, flat)
    swapped = np.arange(12, dtype="i1").reshape(3, 2, 2).transpose(0, 2, 1)
    money = ["12345678901234567890123456.78", "-0.05", "0.00"]
    columns = {
        "large_string": pa.array(texts, pa.large_string()),
        "string_view": pa.array(texts, pa.string_view()),
        "large_binary": pa.array(blobs, pa.large_binary()),
        "binary_view": pa.array(blobs, pa.binary_view()),
        "fixed_binary": pa.array([b"ab", b"cd", b"ef"], pa.binary(2)),
        "dictionary": pa.array(["x", "y", "x"]).dictionary_encode(),
        "int_dictionary": pa.array([7, 7, 9]).dictionary_encode(),
        "large_list": pa.array(lists, pa.large_list(i8)),
        "nested": pa.array([[[1], [2]], [], [[3, 4]]], pa.list_(pa.list_(i8))),
        "pairs": pa.array([[[1, 2]], [], [[3, 4]]], pa.list_(pa.list_(i8, 2))),
        "permuted": permuted,
        "swapped": pa.FixedShapeTensorArray.from_numpy_ndarray(swapped),
        "frames": pa.ListArray.from_arrays([0, 1, 1, 3], permuted),
        "point": pa.array([{"x": i, "in": {"y": i / 2}} for i in range(3)]),
        "boxes": pa.array([[{"id": 1}, {"id": 2}], [], [{"id": 3}]]),
        "map": pa.array([[("k", 1)], [], [("l", 2)]], pa.map_(pa.string(), i8)),
        "time": pa.array([1, 2, 3], pa.timestamp("us", "Europe/Paris")),
        "day": pa.array([datetime.date(1970, 1, d) for d in (1, 2, 3)]),
        "wait": pa.array([1, 2, 3], pa.duration("s")),
        "money": pa.array(map(decimal.Decimal, money), pa.decimal128(30, 2)),
        "uuid": pa.array([bytes([i]) * 16 for i in range(3)], pa.uuid()),
        "json": pa.array(["1", "{}", "[]"], pa.json_()),
        "null_value": pa.array([1, 2, None]),
        "null_list": pa.array([[1], [], None]),
        "null_element": pa.array([[1], [], [None]], pa.list_(i8)),
        "null_struct": pa.array([{"a": 1}, {"a": 2}, None]),
        "null_category": pa.array(["x", "y", None]).dictionary_encode(),
        "null_type": pa.nulls(3),
        "uneven": pa.array([[[1]], [[2]], [[1], [2, 3]]]),
    }
    for codec in ("none", "snappy", "gzip", "brotli", "lz4", "zstd"):
        version = "2.0" if codec in ("gzip", "zstd") else "1.0"
        path = folder / f"{codec}.parquet"
        save(pa.table(columns), path, compression=codec, data_page_version=version)
    columns["list_view"] = pa.array(lists, pa.list_view(i8))
    columns["runs"] = pa.RunEndEncodedArray.from_arrays([2, 3], ["r", "s"])
    columns["union"] = pa.UnionArray.from_sparse(
        pa.array([0, 0, 0], i8), [pa.array([1, 2, 3])]
    )
    save(pa.table(columns), folder / "none.arrow")
    save(pa.table(columns), folder / "lz4.arrow", compression="lz4")
    save(pa.table(columns), folder / "zstd.arrows", compression="zstd")

    file = pa.struct({"bytes": pa.binary(), "path": pa.string()})
    hub = pa.table(
        {"image": pa.array([{"bytes": b} for b in blobs], file), "label": [0, 1, 0]},
        metadata={"huggingface": "{}", "pandas": "{}"},
    )
    save(hub, folder / "hub.parquet")
    save(hub, folder / "hub.arrows")


if __name__ == "__main__":
    {"check": check, "write": write}[sys.argv[1]](Path(sys.argv[2]))
