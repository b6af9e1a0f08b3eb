"""Edits through the engine, and how the NumPy reader follows them."""

import json
import pickle
import shutil
from pathlib import Path
from typing import Any

import numpy as np
import pytest

import larder

pytestmark = pytest.mark.usefixtures("engine")


def fill(path: Path, name: str, numbers: range, **options: Any) -> None:
    """Append records to a folder, in shards of about ten, or with `shards=None` to one store."""
    options = {"shards": name, "shard_size": 400, **options} if options.get("shards", name) else {}
    with larder.writer(path, "append", **options) as w:
        for n in numbers:
            w.put(f"{name}{n}", {"n": np.int32(n), "label": np.uint8(n % 10)})
            w.flush()


def numbers(ds: larder.Dataset) -> list[int]:
    return [int(ds[i]["n"]) for i in range(len(ds))]


def test_compaction_changes_nothing_that_a_reader_sees(tmp_path: Path) -> None:
    fill(tmp_path, "a", range(50), codecs={"n": "delta"})
    fill(tmp_path, "b", range(50, 75))
    ds = larder.open(tmp_path)
    epoch = [(batch["n"].tolist(), batch.state) for batch in ds.batches(8, shuffle=True, seed=3)]
    snapshot, pickled = ds.snapshot(), pickle.dumps(ds)

    fill(tmp_path, "b", range(75, 78))
    result = larder.compact(tmp_path, shard_size=4000)
    assert result.records > 50
    assert len(result.made) < len(result.retired)
    assert ds.refresh() == 3
    assert larder.compact(tmp_path, level=1).made
    assert ds.refresh() == 0
    assert numbers(ds) == list(range(78))

    later = larder.open(tmp_path)
    assert len(later.snapshot()) == 1
    for pinned in later.pin(snapshot), pickle.loads(pickled):
        assert pinned.snapshot() == snapshot
        assert numbers(pinned) == pinned[:]["n"].tolist() == list(range(75))
        assert pinned["b60"]["n"] == 60
        assert "b76" not in pinned
    resumed = later.batches(resume=json.loads(json.dumps(epoch[2][1])))
    assert [batch["n"].tolist() for batch in resumed] == [values for values, _ in epoch[3:]]


@pytest.mark.parametrize("single", [False, True])
def test_delete(tmp_path: Path, single: bool) -> None:
    path = tmp_path / "train.bin" if single else tmp_path
    fill(path, "a", range(30), shards=None if single else "a")
    ds = larder.open(path)
    state = next(iter(ds.batches(4))).state
    assert larder.delete(path, where="label>=8", dry_run=True).records == 6
    assert larder.delete(path, where=("label", "in", [8, 9])).records == 6
    assert larder.delete(path, where=["label=1", ("n", ">", np.int64(20))]).records == 1
    assert larder.delete(path, keys=np.array(["a0", "a9"])).missing == ["a9"]
    assert larder.delete(path, keys=[]).records == 0
    assert ds.refresh() == 0
    assert numbers(ds) == [n for n in range(1, 30) if n % 10 < 8 and n != 21]
    with pytest.raises(larder.SnapshotError, match="delete"):
        ds.batches(resume=state)
    with pytest.raises(ValueError, match="say what to delete"):
        larder.delete(path)
    with pytest.raises(TypeError, match="list of keys"):
        larder.delete(path, keys="a1")


def test_update(tmp_path: Path) -> None:
    folder = tmp_path / "data"
    fill(folder, "a", range(30))
    (tmp_path / "new.csv").write_text("id,label\na3,33\n")
    assert larder.update(folder, tmp_path / "new.csv", key="id").records == 1
    assert larder.update(folder, {"id": ["a4", "z"], "label": [44, 0]}, key="id").missing == ["z"]
    assert larder.update(folder, {"label": np.array([55.0])}, keys=[b"a5"]).records == 1
    with pytest.raises(ValueError, match="256"):
        larder.update(folder, {"label": [1, 256]}, keys=["a6", "a29"])
    with pytest.raises(ValueError, match="1 keys for 2 rows"):
        larder.update(folder, {"label": [1, 2]}, keys=["a6"])
    assert larder.open(folder)[2:7]["label"].tolist() == [2, 33, 44, 55, 6]


def test_a_held_shard_is_named(tmp_path: Path) -> None:
    with larder.writer(tmp_path, shards="w") as w:
        w.put("k", {"label": 1})
        w.flush()
        assert larder.compact(tmp_path).held == [str(tmp_path / "w-000001.bin")]
        with pytest.raises(larder.LockedError, match=r"w-000001\.bin"):
            larder.delete(tmp_path, keys=["k"])


def test_pruned_records_do_not_come_back(tmp_path: Path) -> None:
    fill(tmp_path, "a", range(30))
    ds = larder.open(tmp_path)
    assert larder.prune(tmp_path, keep_bytes=1 << 30).retired == []
    assert larder.prune(tmp_path, 0).records == 30
    shutil.rmtree(tmp_path / ".ledger")  # So the names are used again, as after a prune by hand.
    fill(tmp_path, "a", range(30, 60))
    assert ds.refresh() == 30
    assert numbers(ds) == list(range(30, 60))


def test_live_writers_on_numbered_files(tmp_path: Path) -> None:
    writers = [larder.writer(tmp_path / f"part-00000{i}.bin") for i in range(3)]
    ds = larder.open(tmp_path)
    for total in 3, 6:
        for w in writers:
            w.put(None, {"n": total})
            w.flush()
        assert (ds.refresh(), len(ds)) == (3, total)
    for w in writers:
        w.close()


def test_a_shard_that_is_cut_short_is_reported_until_the_rest_arrives(tmp_path: Path) -> None:
    fill(tmp_path, "a", range(30))
    ds, shard = larder.open(tmp_path), tmp_path / "a-000002.bin"
    whole = shard.read_bytes()
    (tmp_path / "a-000002.bin.index").unlink(missing_ok=True)
    for size in range(0, len(whole), 7):
        shard.unlink()
        shard.write_bytes(whole[:size])
        with pytest.raises(larder.Error, match=r"a-000002\.bin"):
            larder.open(tmp_path)
    with pytest.raises(larder.CorruptError, match="cut short"):
        ds.refresh()
    with shard.open("ab") as file:
        file.write(whole[size:])
    ds.refresh()
    assert numbers(ds) == list(range(30))


def test_only_what_is_named_as_a_store_must_be_readable(tmp_path: Path) -> None:
    fill(tmp_path, "a", range(3))
    (tmp_path / "notes.txt").symlink_to("nowhere")
    (tmp_path / "secret.txt").touch(mode=0)
    assert len(larder.open(tmp_path)) == 3
    (tmp_path / "b.bin").symlink_to("nowhere")
    with pytest.raises(FileNotFoundError, match=r"b\.bin"):
        larder.open(tmp_path)
