"""What the NumPy reader makes of files that are joined, written over, added to or on a network."""

from collections.abc import Sequence
from pathlib import Path

import craft
import pytest
from peer import Peer
from samples import COUNTER, counters, keys

import larder
from larder._binfile import Store, index, store
from larder._binfile.scan import Scan


@pytest.fixture(autouse=True, params=["mapped", "network"])
def access(request: pytest.FixtureRequest, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("LARDER_ENGINE", "off")
    if request.param == "network":
        for module in store, index:
            monkeypatch.setattr(module, "on_network", lambda _: True)
            monkeypatch.setattr(module, "map_file", None)


def write(go: Peer, path: Path, start: int, stop: int) -> bytes:
    with go.writer(path, COUNTER) as writer:
        writer.put(counters(start, stop), keys(start, stop))
    return path.read_bytes()


def values(path: Path, numbers: Sequence[int]) -> list[int]:
    return larder.open(path)[list(numbers)]["n"].tolist()


@pytest.mark.parametrize("shift", [0, -6])
def test_joined_files_are_damage(go: Peer, tmp_path: Path, shift: int) -> None:
    a, b = write(go, tmp_path / "a.bin", 100, 200), write(go, tmp_path / "b.bin", 200, 300)
    joint = craft.numbered(tmp_path / "a.bin")[50][0] + shift
    for data in a + b, a[:joint] + b[joint:], a[:joint] + b:
        (tmp_path / "joined.bin").write_bytes(data)
        with pytest.raises(larder.CorruptError):
            larder.open(tmp_path / "joined.bin")


@pytest.mark.parametrize("count", [3, 2000])
def test_a_copy_over_an_open_store_is_an_error(go: Peer, tmp_path: Path, count: int) -> None:
    path, other = tmp_path / "a.bin", tmp_path / "b.bin"
    write(go, path, 2000, 4000)
    ds = larder.open(path)
    path.write_bytes(write(go, other, 4000, 4000 + count))
    Path(f"{path}.index").write_bytes(Path(f"{other}.index").read_bytes())
    for question in 1999, list(range(1900, 2000)), keys(2000, 2001)[0]:
        with pytest.raises(larder.CorruptError):
            ds[question]
    ds.refresh()
    assert ds[2]["n"] == 4002


def test_an_index_of_several_segments(go: Peer, tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    path = tmp_path / "a.bin"
    for start, stop in (0, 25_000), (25_000, 29_200), (29_200, 29_201), (29_201, 29_203):
        write(go, path, start, stop)
    assert len(index.Index(f"{path}.index")._segments) == 3
    monkeypatch.setattr(Scan, "_walk", lambda scan, check: None if scan.end == scan.size else pytest.fail("it scans"))
    numbers = [*range(24_000, 29_203, 50), 0, 24_999, 25_000, 29_200, 29_202]
    assert values(path, numbers) == numbers
    ds = larder.open(path)
    for number in numbers[-5:]:
        assert ds[number]["n"] == ds[keys(number, number + 1)[0]]["n"] == number


def test_large_and_damaged_records(tmp_path: Path) -> None:
    path = craft.store(tmp_path / "a.bin", [larder.Field("x", "uint8", (9000,))], [b"\0" + b"\7" * 9000] * 2)
    offset = craft.numbered(path)[1][0]
    craft.flip(path, offset + 8000)
    ds = larder.open(path)
    assert ds[0]["x"].tolist() == [7] * 9000
    with pytest.raises(larder.CorruptError) as error:
        ds[1]
    assert error.value.offset == offset


def test_whether_a_file_ends_with_a_mark(go: Peer, tmp_path: Path) -> None:
    path = tmp_path / "a.bin"
    data = write(go, path, 0, 5)
    assert Store(str(path)).ends_with_mark
    Path(f"{path}.index").unlink()
    for size in len(data), len(data) - 1, craft.split(data)[-1][0], craft.split(data)[-2][0]:
        path.write_bytes(data[:size])
        assert Store(str(path)).ends_with_mark == (size == len(data))
