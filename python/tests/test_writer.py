"""Writing from Python."""

import os
import pickle
import random
import shutil
import subprocess
import sys

import numpy as np
import pytest
from samples import DTYPES, assert_dataset, random_samples

import larder
from larder import Field, _writer

pytestmark = pytest.mark.usefixtures("engine")

PIXELS = np.arange(12, dtype=np.uint8).reshape(3, 4)


@pytest.fixture(params=["held back", "each sent"])
def pace(request, monkeypatch):
    """A busy machine must not decide whether a put goes to the backlog."""
    monkeypatch.setattr(_writer, "_HURRY_SECONDS", 1e9 if request.param == "held back" else -1)


def plain(sample):
    return {name: value.array for name, value in sample.items()}


@pytest.mark.usefixtures("pace")
@pytest.mark.parametrize("shape", [(), (0,), (2, 3), (-1,), (2, -1, -1)])
def test_every_dtype(tmp_path, shape):
    for dtype in DTYPES:
        schema = [Field("x", dtype, shape)]
        written = random_samples(schema, 12)
        if dtype == "bfloat16":  # Narrowing float32 does not keep a NaN's payload.
            for sample in written:
                np.nan_to_num(sample["x"].array, copy=False, posinf=0, neginf=0)
        if dtype == "string":
            written = [s for s in written if not any("\udc80" <= c <= "\udcff" for t in s["x"].array.flat for c in t)]
        with larder.writer(tmp_path / f"{dtype}.bin", schema=schema) as writer:
            for sample in written:
                writer.put(None, plain(sample))
        assert_dataset(larder.open(writer.path), written)


@pytest.mark.parametrize(("extension", "level"), [("bin", 0), ("bin", 9), ("csv", 0), ("bolt", 1), ("badger", 5)])
def test_backends_and_levels(tmp_path, extension, level):
    path = tmp_path / f"a.{extension}"
    with larder.writer(path, level=level, metadata={"by": "é"}) as writer:
        for n in range(20):
            writer.put(f"k{n:02}", {"image": PIXELS + n, "label": n, "text": f"é{n}"})
    with larder.open(path) as ds:
        assert len(ds) == 20
    with larder.writer(path, "append") as writer:
        writer.put_batch({"image": [PIXELS + 20, PIXELS + 21], "label": [20, 21], "text": ["a", ""]}, ["k20", b"k21"])
        with pytest.raises(larder.KeyExistsError, match="k05"):
            writer.put("k05", {"image": PIXELS, "label": 0, "text": ""})

    ds = larder.open(path)
    assert (ds.metadata, ds.key(21), ds[7]["text"], ds["k08"]["label"]) == ({"by": "é"}, "k21", "é7", 8)
    assert ("k21" in ds, "k22" in ds, ds[["k03", "k01"]].numbers.tolist()) == (True, False, [3, 1])
    assert pickle.loads(pickle.dumps(ds))[:]["label"].tolist() == list(range(22))
    for batch in ds.batches(5, shuffle=True):
        assert np.array_equal(batch["image"], PIXELS + batch.numbers[:, None, None])


GOOD = {"image": PIXELS, "label": 1, "score": 0.5, "text": "a", "tokens": np.arange(3, dtype=np.uint16)}
SCHEMA = {"image": ("uint8", [3, 4]), "label": "uint8", "score": np.float32, "text": str, "tokens": ("uint16", [-1])}
BAD = [
    {"image": PIXELS.T},
    {"image": PIXELS.astype(np.int8)},
    {"image": None},
    {"label": 256},
    {"label": -1},
    {"label": 2**70},
    {"label": 1.5},
    {"label": "1"},
    {"label": [1]},
    {"score": 1e300},
    {"text": "\udcff"},
    {"text": b"a"},
    {"tokens": np.zeros((1, 1), np.uint16)},
    {"tokens": [1, [2]]},
    {"tokens": [70_000]},
    {"tokens": np.ma.masked_equal(np.arange(3, dtype=np.uint16), 1)},
    {"more": 1},
]


@pytest.mark.usefixtures("pace")
def test_a_refusal_comes_from_its_own_call_and_the_writer_goes_on(tmp_path):
    with larder.writer(tmp_path / "a.bin", schema=SCHEMA) as writer:
        for n, change in enumerate(BAD):
            with pytest.raises((ValueError, TypeError), match=next(iter(change))):
                writer.put(f"k{n}", GOOD | change)
            writer.put(f"k{n}", GOOD | {"label": n})
            writer.put(None, GOOD | {"label": n})
        for key in "k3", "!larder/x", 7:
            with pytest.raises((ValueError, TypeError), match="key"):
                writer.put(key, GOOD)
        with pytest.raises(ValueError, match="label"):
            writer.put(None, {"lable" if name == "label" else name: value for name, value in GOOD.items()})
    assert larder.open(writer.path)[:]["label"].tolist() == np.arange(len(BAD)).repeat(2).tolist()


@pytest.mark.usefixtures("pace")
@pytest.mark.parametrize("options", [{}, {"shards": "w", "shard_size": 3000}])
def test_repeated_keys_in_any_order(tmp_path, options):
    chance, written = random.Random(1), {}
    for _ in range(2):
        with larder.writer(tmp_path / "data.bin", "append", **options) as writer:
            for step in range(400):
                key, n = str(chance.randrange(900)), len(written)
                if key in written:
                    with pytest.raises(larder.KeyExistsError):
                        writer.put(key, {"n": n})
                    continue
                written[key] = n
                writer.put_batch({"n": [n]}, [key]) if step > 300 and step % 9 == 0 else writer.put(key, {"n": n})
    ds = larder.open(writer.path)
    assert ds[:]["n"].tolist() == ds[list(written)].numbers.tolist() == list(range(len(written)))
    assert (len(ds.snapshot()) > 4) == bool(options)


@pytest.mark.usefixtures("pace")
def test_what_is_put_is_copied(tmp_path):
    buffer = np.zeros((2, 6), np.int32)
    with larder.writer(tmp_path / "a.bin") as writer:
        for n in range(5):
            buffer[:] = n
            writer.put(None, {"whole": buffer, "strided": buffer.T[::2], "swapped": buffer.astype(">i4")[0]})
            writer.add_metadata({"n": str(n)})
    batch = larder.open(writer.path)[:]
    assert [column.reshape(5, -1).mean(axis=1).tolist() for column in batch.values()] == [[0, 1, 2, 3, 4]] * 3


def test_a_batch_is_whole_or_nothing(tmp_path):
    with larder.writer(tmp_path / "a.bin") as writer:
        writer.put_batch({"tokens": [[1, 2], [3]], "text": np.array(["a", "é"])}, np.array(["a", "b"]))
        assert writer.schema["tokens"] == Field("tokens", "int64", (-1,))
        for fields, keys in [
            ({"tokens": [[1], [2]], "text": ["c", "d"]}, ["c", "a"]),
            ({"tokens": [[1], [2]], "text": ["c", "d"]}, ["c", "c"]),
            ({"tokens": [[1], [2]], "text": ["c", "d"]}, ["c"]),
            ({"tokens": [[1], [2]], "text": ["c"]}, None),
            ({"tokens": [[1], [2.5, 3]], "text": ["c", "d"]}, None),
            ({"tokens": larder.Ragged(np.arange(5), np.array([[1], [2]])), "text": ["c", "d"]}, None),
        ]:
            with pytest.raises(ValueError, match=r"key|rows|tokens"):
                writer.put_batch(fields, keys)
        writer.put_batch({"tokens": [], "text": []})
        writer.flush()
        writer.put_batch(larder.open(writer.path)[:])
    assert [row.tolist() for row in larder.open(writer.path)[:]["tokens"]] == [[1, 2], [3]] * 2


def test_flush_every(tmp_path):
    ds = larder.open(tmp_path)
    with larder.writer(tmp_path, shards="a", flush_every=0.01) as writer:
        for n in range(50):
            writer.put(None, {"n": n})
        ds.wait(50, timeout=60)
    assert len(ds) == 50


def test_opening(tmp_path):
    path = tmp_path / os.fsdecode(b"caf\xe9.bin")
    with larder.writer(path) as writer, pytest.raises(larder.LockedError):
        larder.writer(path, "append")
    with pytest.raises(FileExistsError):
        larder.writer(path)
    with pytest.raises(ValueError, match="is closed"):
        writer.put(None, {"n": 1})
    with pytest.raises(TypeError, match="cannot be pickled"):
        pickle.dumps(larder.writer(path, overwrite=True))
    for n in range(3):
        larder.writer(path, "append").put(None, {"n": n})  # Dropping it closes it.
    assert larder.open(path)[:]["n"].tolist() == [0, 1, 2]


def test_lmdb_or_how_to_get_it(tmp_path):
    if "built in: lmdb" not in subprocess.check_output([os.environ["LARDER_ENGINE"], "--version"], text=True):
        with pytest.raises(larder.BackendError, match="liblmdb"):
            larder.writer(tmp_path / "a.lmdb")
        return
    with larder.writer(tmp_path / "a.lmdb") as writer:
        writer.put("a", {"n": 1})
    assert larder.open(writer.path)["a"] == {"n": 1}


def test_without_an_engine(tmp_path, monkeypatch):
    code = "import larder; larder.writer('a.bin')"
    environment = os.environ | {"LARDER_ENGINE": "", "PATH": "", "PYTHONPATH": str(tmp_path)}
    shutil.copytree(larder.__path__[0], tmp_path / "larder")
    done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert "EngineError: this needs Larder's engine" in done.stderr
    assert "install Larder's wheel" in done.stderr
