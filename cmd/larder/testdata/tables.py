"""Writes tables with pyarrow and Hugging Face's datasets, and checks Larder's exports.

It works in the current folder. The first argument names one of the functions in VERBS.
"""

import io
import json
import os
import random
import sys
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

pa = import_module("pyarrow")
pq = import_module("pyarrow.parquet")

TABLES = int(os.environ.get("LARDER_RANDOM_TABLES", "18"))
SUFFIXES = ["parquet", "arrow", "jsonl"]


def same(first: str, second: str) -> None:
    """Checks that two Parquet files have the same rows."""
    want, got = pq.read_table(first).to_pylist(), pq.read_table(second).to_pylist()
    assert want == got, (want, got)


def random_type(rng: random.Random, depth: int, in_json: bool, in_list: bool) -> Any:
    """Returns a type of nested lists and structs."""
    kinds = ["value"] if depth == 0 else ["value", "list", "list", "struct"]
    if depth > 0 and not in_json:
        kinds.append("map")
    kind = rng.choice(kinds)
    if kind == "struct":
        names = "abc"[: rng.randint(1, 3)]
        return pa.struct(
            {n: random_type(rng, depth - 1, in_json, False) for n in names}
        )
    if kind == "value" or (in_json and in_list):
        value = rng.choice([pa.int64(), pa.float64(), pa.string(), pa.bool_()])
        return value if kind == "value" else pa.list_(value)
    inner = random_type(rng, depth - 1, in_json, True)
    return pa.list_(inner) if kind == "list" else pa.map_(pa.string(), inner)


def random_value(rng: random.Random, t: Any, nulls: float, in_json: bool) -> Any:
    """Returns a value of a type. JSON does not tell a null object from one of nulls."""
    if rng.random() < nulls and not (in_json and pa.types.is_struct(t)):
        return None
    if pa.types.is_struct(t):
        return {f.name: random_value(rng, f.type, nulls, in_json) for f in t}
    count = range(rng.randint(0, 3))
    if pa.types.is_map(t):
        return [(str(i), random_value(rng, t.item_type, nulls, False)) for i in count]
    if pa.types.is_list(t):
        return [random_value(rng, t.value_type, nulls, in_json) for _ in count]
    n = rng.randint(0, 9)
    return {"int64": n, "double": n + 0.5, "string": "x" * n, "bool": n > 4}[str(t)]


def random_parts(seed: int) -> tuple[Any, list[list[dict[str, Any]]]]:
    """Returns a schema, and parts of which the first has no nulls."""
    rng, in_json = random.Random(seed), SUFFIXES[seed % 3] == "jsonl"
    row = pa.struct({f"c{i}": random_type(rng, 4, in_json, False) for i in range(4)})
    parts = [
        [
            {f.name: random_value(rng, f.type, nulls, in_json) for f in row}
            for _ in range(rows)
        ]
        for nulls, rows in ((0, 12 if in_json else 1), (0.3, 2), (0.1, 8))
    ]
    return pa.schema(list(row)), parts


def write_random() -> None:
    """Writes folders of parts."""
    for seed in range(TABLES):
        schema, parts = random_parts(seed)
        Path(f"random-{seed}").mkdir()
        for i, rows in enumerate(parts):
            path = Path(f"random-{seed}/part-{i}.{SUFFIXES[seed % 3]}")
            table = pa.Table.from_pylist(rows, schema)
            if path.suffix == ".parquet":
                pq.write_table(table, path, row_group_size=5)
            elif path.suffix == ".arrow":
                with pa.ipc.new_file(path, schema) as out:
                    out.write_table(table, max_chunksize=5)
            else:
                path.write_text("".join(json.dumps(row) + "\n" for row in rows))


def check_random() -> None:
    """Compares the exports with what write_random wrote."""
    for seed in range(TABLES):
        want = [row for part in random_parts(seed)[1] for row in part]
        for table in (
            pq.read_table(f"random-{seed}.parquet"),
            pa.ipc.open_file(f"random-{seed}.arrow").read_all(),
        ):
            table.validate(full=True)
            for expected, got in zip(want, table.to_pylist(), strict=True):
                assert expected == got, (seed, expected, got)


def hub_dataset() -> Any:
    """Returns a dataset with the features that are most used."""
    hf, png = import_module("datasets"), io.BytesIO()
    import_module("PIL.Image").new("RGB", (2, 2), "red").save(png, "PNG")
    file = {"bytes": png.getvalue(), "path": None}
    text = hf.Value("string")
    features = {
        "image": hf.Image(),
        "frames": hf.List(hf.Image()),
        "audio": hf.Audio(sampling_rate=8000, decode=False),
        "label": hf.ClassLabel(names=["cat", "dog"]),
        "tags": hf.List(hf.ClassLabel(names=["a", "b"])),
        "chat": hf.List({"role": text, "content": text}),
        "grid": hf.Array2D((2, 3), "float32"),
        "steps": hf.Array2D((None, 2), "int32"),
        "vector": hf.List(hf.Value("float32"), length=2),
    }
    rows = {
        "image": [file, None, file],
        "frames": [[file], [], [file, file]],
        "audio": [{"bytes": b"RIFF", "path": "a.wav"}] * 3,
        "label": [0, None, 1],
        "tags": [[0], [], [1, 0]],
        "chat": [[{"role": "user", "content": None}], [], None],
        "grid": [[[1, 2, 3], [4, 5, 6]]] * 3,
        "steps": [[[1, 2]], [[3, 4], [5, 6]], [[7, 8]]],
        "vector": [[0.5, 1]] * 3,
    }
    # Arrow's own conversion, since encoding audio would need a codec library.
    table = pa.table(rows, hf.Features(features).arrow_schema)
    return hf.Dataset(table)


def write_hub() -> None:
    """Saves the dataset in each of the usual ways."""
    hf, data = import_module("datasets"), hub_dataset()
    data.save_to_disk("saved", num_shards=3)
    data.to_parquet("hub.parquet")
    labels = data.select_columns("tags")
    hf.DatasetDict(train=labels, test=labels).save_to_disk("splits")
    file = pa.struct({"bytes": pa.binary(), "path": pa.string()})
    pq.write_table(
        pa.table({"image": pa.array([{"path": "a"}], file)}), "linked.parquet"
    )


def check_hub() -> None:
    """Loads the exports with datasets."""
    hf, want = import_module("datasets"), hub_dataset()
    for name in ("from-saved.parquet", "from-hub.parquet"):
        got = hf.Dataset.from_parquet(name)
        assert got.features == want.features, (got.features, want.features)
        assert got.to_list() == want.to_list(), (got.to_list(), want.to_list())
        assert got[0]["image"].getpixel((0, 0)) == (255, 0, 0)
    own = hf.Dataset.from_parquet("own.parquet")
    assert own[1] == {"image": [[6, 7, 8], [9, 10, 11]], "label": 1}, own[1]
    assert own.features["label"].names == ["cat", "dog"]


VERBS: dict[str, Callable[..., None]] = {
    "same": same,
    "write-random": write_random,
    "check-random": check_random,
    "write-hub": write_hub,
    "check-hub": check_hub,
}

if __name__ == "__main__":
    VERBS[sys.argv[1]](*sys.argv[2:])
