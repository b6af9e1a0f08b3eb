"""The command `larder stats` agrees with NumPy."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from peer import Peer

import larder

pytestmark = pytest.mark.usefixtures("engine")
COUNT = 3000


@pytest.fixture(scope="module")
def stored(tmp_path_factory: pytest.TempPathFactory) -> tuple[Path, dict[str, Any]]:
    random = np.random.default_rng(1)
    score = random.normal(size=COUNT).astype(np.float16)
    score[::7], score[1] = np.nan, np.inf
    columns: dict[str, Any] = {
        "last": random.integers(0, [50, 150, 256], (COUNT, 5, 6, 3)).astype(np.uint8),
        "first": (random.normal(size=(COUNT, 3, 5, 6)) * [[[1]], [[2]], [[3]]]).astype(np.float32),
        "far": 1e9 + random.normal(size=COUNT),
        "id": 2**62 + np.arange(COUNT),
        "score": score,
        "label": random.integers(-1, 3, COUNT).astype(np.int8),
        "label.valid": random.random(COUNT) < 0.9,
        "tokens": [random.integers(0, 500, n).astype(np.uint16) for n in random.geometric(0.05, COUNT) - 1],
        "text": ["é" * n for n in random.integers(0, 4, COUNT)],
    }
    schema: dict[str, Any] = {n: (c.dtype.name, c.shape[1:]) for n, c in columns.items() if isinstance(c, np.ndarray)}
    schema |= {"tokens": ("uint16", [-1]), "text": "string"}
    path = tmp_path_factory.mktemp("stats") / "a.bin"
    with larder.writer(path, schema=schema, level=1, metadata={"classes": '["cat", "dog"]'}) as w:
        for i in range(COUNT):
            w.put(None, {name: column[i] for name, column in columns.items()})
    return path, columns


def assert_numbers(got: dict[str, Any], values: Any) -> None:
    finite = values[np.isfinite(values)]
    assert (got["count"], got["nans"], got["infs"]) == (values.size, np.isnan(values).sum(), np.isinf(values).sum())
    assert (got["min"], got["max"]) == (finite.min().item(), finite.max().item())
    assert got["mean"] == pytest.approx(finite.mean(dtype=np.float64), rel=1e-12, abs=1e-12)
    if values.dtype != np.int64:  # whose last digits a float64 does not hold, in NumPy either
        assert got["std"] == pytest.approx(finite.std(dtype=np.float64), rel=1e-6)


@pytest.mark.parametrize("where", [[], ["--where", "score>0", "--where", "text!=é"]])
def test_agrees_with_numpy(go: Peer, stored: tuple[Path, dict[str, Any]], where: list[str]) -> None:
    path, all_columns = stored
    chosen = (all_columns["score"] > 0) & (np.array(all_columns["text"]) != "é") if where else np.ones(COUNT, bool)
    columns = {name: [column[i] for i in np.flatnonzero(chosen)] for name, column in all_columns.items()}
    report = json.loads(go.larder("stats", path, "--json", *where))
    fields = {field["name"]: field for field in report["fields"]}
    assert (report["records"], report["total"]) == (chosen.sum(), COUNT)

    for name in "last", "first", "far", "id", "score":
        assert_numbers(fields[name], np.array(columns[name]))
    for channel in range(3):
        assert_numbers(fields["last"]["channels"][channel], np.array(columns["last"])[..., channel])
        assert_numbers(fields["first"]["channels"][channel], np.array(columns["first"])[:, channel])
    assert_numbers(fields["tokens"], np.concatenate(columns["tokens"]))

    labels = np.array(columns["label"])[columns["label.valid"]]
    assert_numbers(fields["label"], labels)
    assert fields["label"]["nulls"] == chosen.sum() - len(labels)
    assert [(c["value"], c.get("name"), c["count"]) for c in fields["label"]["classes"]] == list(
        zip([-1, 0, 1, 2], [None, "cat", "dog", None], np.bincount(labels + 1), strict=True)
    )
    assert "classes" not in fields["id"]

    for name in "tokens", "text":
        lengths, got = [len(each) for each in columns[name]], fields[name]["lengths"]
        want = [*np.percentile(lengths, [0, 25, 50, 75, 90, 95, 99, 100]), np.mean(lengths)]
        assert [got[n] for n in ("min", "p25", "p50", "p75", "p90", "p95", "p99", "max", "mean")] == pytest.approx(want)


def test_shares_of_the_disk(go: Peer, stored: tuple[Path, dict[str, Any]]) -> None:
    report = json.loads(go.larder("stats", stored[0], "--json"))
    assert sum(field["share"] for field in report["fields"]) == pytest.approx(1)
    # Each record also has its framing and its checksum, and the store has its schema and tables.
    assert 0.93 < sum(field["stored_bytes"] for field in report["fields"]) / stored[0].stat().st_size < 1

    sample = json.loads(go.larder("stats", stored[0], "--json", "--sample", "500", "--fields", "id"))
    assert sample["records"] == 500
    assert sample["fields"][0]["max"] - sample["fields"][0]["min"] > 0.9 * COUNT
