"""What the engine adds to reading: conversions, workers, other epochs, very large folders and Arrow."""

import multiprocessing
import os
import pickle
import shutil
import warnings

import craft
import numpy as np
import pytest
from conftest import missing

import larder
from larder import Conversion, Field, _dataset, _view

pytestmark = pytest.mark.usefixtures("engine")

COUNT = 300


@pytest.fixture(scope="module")
def ds(engine, tmp_path_factory):
    schema = {"n": "int64", "image": ("uint8", [32, 32]), "tokens": ("uint16", [-1]), "text": "string"}
    with larder.writer(tmp_path_factory.mktemp("reading") / "a.bin", level=1, schema=schema) as writer:
        for n in range(COUNT):
            writer.put(
                None, {"n": n, "image": np.full((32, 32), n % 256, np.uint8), "tokens": range(n % 7), "text": f"é{n}"}
            )
    return larder.open(writer.path)


def numbers(batches):
    return [batch["n"].tolist() for batch in batches]


@pytest.mark.parametrize("workers", [0, 3])
def test_batches_come_from_the_engine_and_stay_the_callers(ds, monkeypatch, workers):
    monkeypatch.delattr(_view.View, "many")
    kept = [*ds.batches(70, shuffle=True, workers=workers), ds[:200], ds[[5, 4] * 40], *ds.batches(1, workers=workers)]
    for batch in kept:
        assert np.array_equal(batch["image"].reshape(-1, 1024).T, np.tile(batch.numbers % 256, (1024, 1)))
        assert batch["text"].tolist() == [f"é{n}" for n in batch.numbers]
        assert batch["tokens"].shapes[:, 0].tolist() == (batch.numbers % 7).tolist()
        assert batch["image"].flags.writeable
    assert numbers(kept[:5]) == numbers(ds.batches(70, shuffle=True))


def test_conversions(ds):
    convert = {"image": Conversion(np.float32, divide=255, shape=[1, 32, 32]), "tokens": Conversion("int64", pad=-100)}
    batch = ds.batches(4, convert=convert)[0]
    assert (batch["image"].dtype, batch["image"].shape) == (np.float32, (4, 1, 32, 32))
    assert batch["image"][3, 0, 0, 0] == np.float32(3) / np.float32(255)
    assert batch["tokens"].tolist() == [[-100] * 3, [0, -100, -100], [0, 1, -100], [0, 1, 2]]
    assert pickle.loads(pickle.dumps(batch)).shapes["tokens"].tolist() == [[0], [1], [2], [3]]
    assert np.isnan(ds.convert({"tokens": Conversion("float32", pad=np.nan, shape=2)})[1]["tokens"][1])


def test_truncating(ds):
    cut = pickle.loads(pickle.dumps(ds.convert({"tokens": Conversion("int64", pad=-100, shape=2, truncate=True)})))
    expected = [[0, -100], [0, 1]]
    assert (
        cut[[1, 6]]["tokens"].tolist()
        == ds[[1, 6]]["tokens"].pad(-100, 2, dtype="int64", truncate=True).tolist()
        == expected
    )
    assert cut[[1, 6]].shapes["tokens"].tolist() == [[1], [2]]


def test_bad_conversions(ds):
    with pytest.raises(KeyError, match="no field 'imgae'"):
        ds.convert({"imgae": Conversion("float32")})
    with pytest.raises(larder.InputError, match=r"tokens.*uint16 cannot hold"):
        ds.batches(4, convert={"tokens": Conversion(pad=-100)})
    with pytest.raises(larder.InputError, match=r"record 3.*does not fit"):
        list(ds.batches(2, convert={"tokens": Conversion(pad=0, shape=2)}))
    with pytest.raises(ValueError, match="does not hold all"):
        larder.Ragged(np.array([300]), np.array([[1]])).pad(dtype="uint8")


def test_set_epoch(ds):
    batches = ds.batches(100, shuffle=True, seed=3)
    first = numbers(batches)
    with pytest.warns(UserWarning, match="set_epoch"):
        assert numbers(batches) == first
    batches.set_epoch(1)
    assert numbers(batches) == numbers(ds.batches(100, shuffle=True, seed=3, epoch=1)) != first

    resumed = ds.batches(50, resume=batches[0].state)
    for epoch, left in (1, 4), (2, 6):
        resumed.set_epoch(epoch)
        assert len(resumed) == left
    assert resumed[0].state == ds.batches(50, shuffle=True, seed=3, epoch=2)[0].state


def test_a_second_pass_by_index_warns(ds):
    batches = ds.batches(100, shuffle=True)
    for index in 0, 0, 1, 2:
        batches[index]
    with pytest.warns(UserWarning, match="set_epoch"):
        batches[0]


def _serve(batches, pipe):
    """Do what a DataLoader's persistent worker does."""
    while (index := pipe.recv()) is not None:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            pipe.send((batches[index]["n"].tolist(), len(caught)))


@pytest.mark.parametrize("method", ["fork", "spawn"])
@pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")
def test_set_epoch_reaches_persistent_workers(ds, method):
    batches, context = ds.batches(150, shuffle=True), multiprocessing.get_context(method)
    ours, theirs = context.Pipe()
    worker = context.Process(target=_serve, args=(batches, theirs), daemon=True)
    worker.start()
    theirs.close()

    def ask(index):
        ours.send(index)
        return ours.recv()

    for epoch in 0, 1:
        batches.set_epoch(epoch)
        assert [ask(0), ask(1)] == [(each, 0) for each in numbers(ds.batches(150, shuffle=True, epoch=epoch))]
    assert ask(0)[1] == 1
    ours.send(None)
    worker.join()


def test_resuming_several_ranks(ds):
    first = [ds.batches(10, shuffle=True, rank=rank, ranks=2)[0] for rank in range(2)]
    with pytest.warns(UserWarning, match="its own rank="):
        ds.batches(resume=first[0].state)
    rest = [batch for rank in range(3) for batch in ds.batches(7, resume=first[0].state, rank=rank, ranks=3)]
    assert sorted(np.concatenate([batch["n"] for batch in first + rest])) == list(range(COUNT))


def test_a_folder_that_outgrows_this_process(tmp_path, monkeypatch):
    def write(n):
        with larder.writer(tmp_path, "append", shards=f"w{n}") as writer:
            writer.put_batch({"n": [2 * n, 2 * n + 1]}, [f"a{n}", f"b{n}"])

    monkeypatch.setattr(_dataset, "_MAX_MAPPED_SHARDS", 2)
    ds = larder.open(tmp_path)
    for n in range(5):
        write(n)
        assert ds.refresh() == 2
    for each in ds, larder.open(tmp_path), pickle.loads(pickle.dumps(ds)):
        assert not hasattr(each._records, "view")
        assert (each[:]["n"].tolist(), each["b3"], each.key(2)) == (list(range(10)), {"n": 7}, "a1")

    batches = ds.batches(4)
    (tmp_path / "w0-000001.bin").unlink()
    assert (ds.refresh(), len(ds), numbers(batches)[0]) == (0, 8, [0, 1, 2, 3])
    with pytest.raises(larder.SnapshotError):
        ds.batches(resume=batches[0].state)


def test_a_shard_that_went_before_the_engine_saw_it(ds, tmp_path):
    shutil.copy(ds.path, tmp_path / "a.bin")
    gone = larder.open(tmp_path)
    (tmp_path / "a.bin").unlink()
    assert numbers(gone.batches(200)) == numbers(ds.batches(200))


def test_damage_in_another_backend(tmp_path):
    with larder.writer(tmp_path / "a.bolt") as writer:
        writer.put("a", {"text": "a needle"})
    craft.flip(tmp_path / "a.bolt", (tmp_path / "a.bolt").read_bytes().rindex(b"needle"))
    with pytest.raises(larder.CorruptError, match=r"a\.bolt") as caught:
        larder.open(writer.path)[0]
    assert caught.value.path == writer.path


def server(scheme, monkeypatch):
    """Return the URL of a test server. The engine has started already, so it must learn the settings late."""
    variable = {"s3": "LARDER_TEST_S3_ENDPOINT", "hdfs": "LARDER_TEST_HDFS"}[scheme]
    if not (address := os.environ.get(variable)):
        missing(f"{variable} does not name a test server")
    if scheme == "hdfs":
        return f"hdfs://{address}"
    monkeypatch.setenv("AWS_ENDPOINT_URL", address)
    monkeypatch.setenv("AWS_REGION", "us-east-1")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", os.environ["LARDER_TEST_S3_ACCESS_KEY"])
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", os.environ["LARDER_TEST_S3_SECRET_KEY"])
    return f"s3://{os.environ['LARDER_TEST_S3_BUCKET']}"


@pytest.mark.parametrize("scheme", ["s3", "hdfs"])
def test_servers(scheme, tmp_path, monkeypatch):
    monkeypatch.setenv("LARDER_CACHE_DIR", str(tmp_path))
    url = f"{server(scheme, monkeypatch)}/python-{os.urandom(6).hex()}"
    with larder.writer(url, shards="a") as writer:
        writer.put_batch({"n": range(50)}, [f"k{n}" for n in range(50)])
    ds = larder.open(url)
    with larder.writer(url, "append", shards="b", level=1) as writer:
        writer.put_batch({"n": range(50, 80)})
    assert (len(ds), ds.refresh(), ds["k7"], ds.path) == (50, 30, {"n": 7}, url)
    batches = pickle.loads(pickle.dumps(ds.batches(16, shuffle=True, by_shard=True)))
    assert sorted(np.concatenate(numbers(batches))) == list(range(80))


def importable(name):
    try:
        return __import__(name)
    except ImportError:
        missing(f"{name} is not installed")


def test_arrow(tmp_path):
    pa = importable("pyarrow")
    shapes = [(), (0,), (2, 3), (-1,), (-1, 2), (2, -1), (-1, -1)]
    schema = [
        Field(f"{dtype}{shape}", dtype, shape) for dtype in ("bool", "float16", "uint64", "string") for shape in shapes
    ]
    with larder.writer(tmp_path / "a.bin", schema=schema) as writer:
        for n in range(9):
            lengths = {f.name: [n % 3 if length < 0 else length for length in f.shape] for f in schema}
            arrays = {
                name: np.arange(n, n + np.prod(shape, dtype=int)).reshape(shape) for name, shape in lengths.items()
            }
            writer.put(None, {f.name: arrays[f.name].astype(f.dtype.removesuffix("ing")) for f in schema})
    ds = larder.open(writer.path)
    table = pa.table(ds)
    table.validate(full=True)
    assert table.to_pylist() == [{name: np.array(value).tolist() for name, value in each.items()} for each in ds]


def test_pandas_polars_and_duckdb(ds):
    pandas, polars, duckdb = map(importable, ["pandas", "polars", "duckdb"])
    assert pandas.DataFrame.from_arrow(ds.select("n", "text"))["text"][7] == "é7"
    assert polars.DataFrame(ds)["tokens"][3].to_list() == [0, 1, 2]
    assert duckdb.sql("select sum(n), max(image[1][1]) from ds").fetchall() == [(sum(range(COUNT)), 255)]
