"""Views, and resuming with other ranks or another size."""

import json
import multiprocessing
import pickle
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import pytest

import larder

pytestmark = pytest.mark.usefixtures("engine")


def append(path: Path, numbers: range, writer: str = "w") -> larder.Dataset:
    with larder.writer(path, "append", shards=writer) as w:
        for n in numbers:
            w.put(f"k{n}", {"n": n, "label": np.uint8(n % 10 // 4), "score": np.float32(n / 10), "name": f"é{n % 2}"})
    return larder.open(path)


def ns(batches: Any) -> list[int]:
    return [n for batch in batches for n in batch["n"][: len(batch.numbers) - batch.repeats].tolist()]


@pytest.fixture
def ds(tmp_path: Path) -> larder.Dataset:
    return append(tmp_path / "data", range(100))


def test_a_view_reads_like_a_dataset(ds: larder.Dataset) -> None:
    view = ds.subset([7, -1, 3])
    assert len(view) == 3
    assert view.schema == ds.schema
    assert [record["n"] for record in view] == [7, 99, 3]
    assert (view[1]["n"], view["k3"]["name"], view.key(0)) == (99, "é1", "k7")
    assert view[["k3", "k7"]].numbers.tolist() == [2, 0]
    assert "k99" in view
    assert "k4" not in view
    assert ns(ds.subset(np.arange(100) > 97).batches(5)) == ns(ds.subset(slice(98, None)).batches(5)) == [98, 99]
    assert ns(ds.subset([]).batches(5)) == []


@pytest.mark.parametrize(
    ("condition", "want"),
    [
        (("n", ">=", 98), [98, 99]),
        (("n", "in", np.array([5, 3, 200])), [3, 5]),
        (("n", "in", set()), []),
        (("score", "==", 0.3), [3]),
        (("score", "<", np.float32(0.2)), [0, 1]),
        (("name", "not in", ["é0"]), list(range(1, 100, 2))),
    ],
)
def test_where(ds: larder.Dataset, condition: Any, want: list[int]) -> None:
    assert ns(ds.where(*condition).batches(64)) == want


def test_mix_and_balance(ds: larder.Dataset) -> None:
    mixed = larder.mix([ds.where("n", "<", 98), ds.subset([98, 99])], [0.7, 0.3], length=20)
    batches, seen = mixed.batches(8, shuffle=True), []
    for epoch in range(7):
        batches.set_epoch(epoch)
        seen += ns(batches)
    assert Counter(seen) == {**dict.fromkeys(range(98), 1), 98: 21, 99: 21}
    assert np.bincount(ds.balance("label", length=90)[:]["label"]).tolist() == [30, 30, 30]


def test_selections_and_conversions_carry_over(ds: larder.Dataset, tmp_path: Path) -> None:
    with larder.writer(tmp_path / "logits.bin") as w:
        w.put_batch({"n": np.zeros(100), "logit": -np.arange(100)[::-1]}, keys=[f"k{n}" for n in reversed(range(100))])
    logits = larder.open(tmp_path / "logits.bin").select("logit").convert({"logit": larder.Conversion("float32")})
    batch = ds.select("n").where("label", "=", 2).join(logits)[:2]
    assert {name: (values.dtype.name, values.tolist()) for name, values in batch.items()} == {
        "n": ("int64", [8, 9]),
        "logit": ("float32", [-8, -9]),
    }
    assert ds.join(logits, by="position")[0]["logit"] == -99
    assert sorted(ns(larder.mix([ds.select("n"), ds.join(logits).select("n")]).batches(9))) == sorted([*range(100)] * 2)


def composed(ds: larder.Dataset) -> larder.View:
    train, held_out = ds.where("label", "in", [0, 1]).split(0.25, seed=3)
    return larder.mix([train, held_out.balance("label")], [2, 1], length=70)


@pytest.mark.parametrize("make", [composed, lambda ds: ds])
def test_resuming_on_other_ranks_after_growth(ds: larder.Dataset, tmp_path: Path, make: Any) -> None:
    whole = ns(make(ds).batches(1, shuffle=True, epoch=2))
    first = [make(ds).batches(4, shuffle=True, epoch=2, rank=rank, ranks=3) for rank in range(3)]
    done = [n for batches in first for n in ns([batches[0], batches[1]])]
    state = json.loads(json.dumps(first[0][1].state))

    grown = make(append(tmp_path / "data", range(100, 130), "a"))
    rest = [n for rank in range(2) for n in ns(grown.batches(7, resume=state, rank=rank, ranks=2))]
    assert (sorted(done), sorted(rest)) == (sorted(whole[:24]), sorted(whole[24:]))
    with pytest.raises(ValueError, match="another view"):
        ds.subset(range(70)).batches(resume=state, rank=0)


def read_in_child(view: larder.View) -> list[int]:
    return ns(view.batches(16, shuffle=True, epoch=1))


def test_a_view_is_the_same_in_another_process(ds: larder.Dataset, tmp_path: Path) -> None:
    view = composed(ds)
    want = read_in_child(view)
    append(tmp_path / "data", range(100, 130), "a")
    ds.close()
    assert read_in_child(pickle.loads(pickle.dumps(view))) == want
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert pool.apply(read_in_child, (view,)) == want


@pytest.mark.parametrize(
    ("make", "error", "words"),
    [
        (lambda ds: ds.subset([100]), IndexError, "no record 100"),
        (lambda ds: ds.subset([True]), ValueError, "does not fit the 100 records"),
        (lambda ds: ds.where("nope", "=", 1), ValueError, '"nope" is not in the schema'),
        (lambda ds: ds.where("n", "in", 1), TypeError, "takes a list"),
        (lambda ds: ds.where("n", "=", [1]), TypeError, "compares with numbers"),
        (lambda ds: ds.where("n", "~", 1), ValueError, "operator"),
        (lambda ds: ds.split(10), ValueError, "from 0 to 1"),
        (lambda ds: ds.join(ds), ValueError, "both have field"),
        (lambda ds: ds.select("n").join(ds.subset([0]).select("name")), KeyError, "k1"),
        (lambda ds: ds.select("n").join(ds.subset([0]).select("name"), "position"), ValueError, "100 and 1 records"),
        (lambda ds: larder.mix([ds, "more.bin"]), TypeError, "larder.open"),  # type: ignore[list-item]
        (lambda ds: larder.mix([ds, ds], [1]), ValueError, "2 sources has 1 weights"),
        (lambda ds: larder.mix([ds, ds.select("n")]), ValueError, "fields differ"),
    ],
)
def test_mistakes(ds: larder.Dataset, make: Any, error: type[Exception], words: str) -> None:
    with pytest.raises(error, match=words):
        make(ds)
