"""The frozen folders with a ledger and lineage, which every release must read. These tests need no Go."""

import json
import shutil
from pathlib import Path

import pytest
from peer import ROOT

import larder

GOLDEN = ROOT / "testdata" / "golden" / "v2" / "edits"


def numbers(ds: larder.Dataset) -> list[int]:
    return [int(ds[i]["n"]) for i in range(len(ds))]


@pytest.mark.parametrize("name", ["claimed", "committed", "finished"])
def test_edited_folders(name: str, tmp_path: Path) -> None:
    ds = larder.open(shutil.copytree(GOLDEN / name, tmp_path / name))
    snapshot = json.loads((GOLDEN / "snapshot.json").read_text())
    assert numbers(ds.pin([snapshot[4], snapshot[1]])) == [4, 1]
    if name == "claimed":
        assert numbers(ds) == numbers(ds.pin(snapshot)) == list(range(8))
    else:
        assert numbers(ds) == [0, 1, 2, 3, 4, 7]
        with pytest.raises(larder.SnapshotError, match="deleted"):
            ds.pin(snapshot)


def test_a_successor_counts_under_either_name(tmp_path: Path) -> None:
    folder = Path(shutil.copytree(GOLDEN / "committed", tmp_path / "folder"))
    next(folder.glob("train.e*.bin")).replace(folder / "train.bin")
    assert numbers(larder.open(folder)) == [0, 1, 2, 3, 4, 7]


def test_a_damaged_ledger_or_a_missing_output_is_an_error(tmp_path: Path) -> None:
    folder = Path(shutil.copytree(GOLDEN / "committed", tmp_path / "folder"))
    newest = max((folder / ".ledger").glob("[0-9]" * 9))
    intact = newest.read_bytes()
    newest.write_bytes(intact.replace(b"true", b"null"))
    with pytest.raises(larder.CorruptError, match=newest.name):
        larder.open(folder)
    newest.write_bytes(intact.replace(b"ledger 1", b"ledger 2"))
    with pytest.raises(larder.VersionError):
        larder.open(folder)
    newest.write_bytes(intact)
    (folder / json.loads(intact.splitlines()[1])["edit"]["outputs"][0]).unlink()
    with pytest.raises(FileNotFoundError, match="unfinished edit"):
        larder.open(folder)
