"""The child process is never the user's problem."""

import gc
import multiprocessing
import os
import signal
import subprocess
import sys
import textwrap
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

import larder
from larder import _engine, _writer
from larder._engine import process

pytestmark = [
    pytest.mark.usefixtures("engine"),
    pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning"),
    pytest.mark.skipif(sys.platform != "linux", reason="the tests look into /proc"),
]


@pytest.fixture
def ds(tmp_path):
    with larder.writer(tmp_path / "a.bin") as writer:
        writer.put_batch({"n": np.arange(1000), "x": np.ones((1000, 1000), np.uint8)})
    return larder.open(writer.path)


@contextmanager
def python(code, folder, **environment):
    """Run a script in a process group of its own, as a shell does."""
    command = [sys.executable, "-uc", "import os, sys, time, larder\n" + textwrap.dedent(code)]
    environment = os.environ | {"PYTHONPATH": str(Path(larder.__file__).parents[1])} | environment
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(command, cwd=folder, env=environment, text=True, start_new_session=True, **pipes) as child:
        try:
            yield child
        finally:
            child.kill()


def has_ended(pid):
    for _ in range(3000):
        try:
            if Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].startswith("Z"):
                return True
        except OSError:
            return True
        time.sleep(0.01)
    return False


def test_threads_share_a_writer_beside_readers(ds, tmp_path):
    def work(thread):
        for n in range(300):
            writer.put(f"{thread}/{n}", {"thread": thread, "n": n})
            if n % 50 == 0:
                writer.flush()
                assert ds[n : n + 40]["n"].tolist() == list(range(n, n + 40))

    with larder.writer(tmp_path / "b.bin") as writer, ThreadPoolExecutor(6) as pool:
        list(pool.map(work, range(6)))
    batch = larder.open(writer.path)[:]
    assert all(batch["n"][batch["thread"] == thread].tolist() == list(range(300)) for thread in range(6))


def test_a_fork_beside_a_writer_and_an_epoch_under_way(ds, tmp_path, monkeypatch):
    def child():
        assert sum(len(batch.numbers) for batch in epoch) == 900
        with pytest.raises(larder.EngineError, match="must open its own"):
            writer.put(None, {"n": -1})
        writer.close()
        with larder.writer(tmp_path / "child.bin") as own:
            own.put(None, {"n": 7})

    monkeypatch.setattr(_writer, "_HURRY_SECONDS", 1e9)
    epoch = iter(ds.batches(100))
    next(epoch)
    with larder.writer(tmp_path / "b.bin") as writer:
        for n in range(3):
            writer.put(None, {"n": n})
        worker = multiprocessing.get_context("fork").Process(target=child)
        worker.start()
        worker.join()
        writer.put(None, {"n": 3})
    assert worker.exitcode == 0
    assert [int(batch["n"][0]) for batch in epoch] == list(range(100, 1000, 100))
    assert larder.open(writer.path)[:]["n"].tolist() == [0, 1, 2, 3]
    assert larder.open(tmp_path / "child.bin")[0] == {"n": 7}


def test_forks_while_other_threads_call(ds):
    def read():
        while not stop.is_set():
            assert larder.open(ds.path)[:50]["n"][49] == 49

    stop, context = threading.Event(), multiprocessing.get_context("fork")
    with ThreadPoolExecutor(2) as pool:
        readers = [pool.submit(read) for _ in range(2)]
        workers = [context.Process(target=lambda: sys.exit(int(ds[:9]["n"][8]) - 8), daemon=True) for _ in range(4)]
        for worker in workers:
            worker.start()
        for worker in workers:
            worker.join(60)
        stop.set()
    assert [worker.exitcode for worker in workers] + [reader.result() for reader in readers] == [0] * 4 + [None] * 2


def test_a_killed_parent_leaves_no_engine_and_no_lock(tmp_path):
    code = """
        writer = larder.writer("a.bin")
        for n in range(100):
            writer.put(None, {"n": n})
        writer.flush()
        if os.fork():
            print(larder._engine.process.current().process.pid)
        sys.stdin.read()
    """
    with python(code, tmp_path) as parent:
        engine = int(parent.stdout.readline())
        parent.kill()
        assert has_ended(engine)  # The forked child lives until its input is closed.
        with larder.writer(tmp_path / "a.bin", "append") as writer:
            writer.put(None, {"n": 100})
    assert larder.open(writer.path)[:]["n"].tolist() == list(range(101))


def test_ctrl_c_loses_nothing_that_was_put(tmp_path):
    code = """
        writer, n = larder.writer("a.bin"), 0
        for _ in range(15):
            try:
                print()
                while True:
                    n += 1
                    writer.put(None, {"n": n})
            except KeyboardInterrupt:
                print(n, file=sys.stderr)
    """  # It ends without closing the writer.
    with python(code, tmp_path) as child:
        while child.stdout.readline():
            time.sleep(0.01)
            os.killpg(child.pid, signal.SIGINT)
        interrupted = [int(line) for line in child.stderr]
    written = larder.open(tmp_path / "a.bin")[:]["n"]
    assert (np.diff(written) > 0).all()
    assert set(range(1, interrupted[-1])) - set(written.tolist()) <= set(interrupted)


def test_a_killed_engine(ds, tmp_path):
    writer, epoch = larder.writer(tmp_path / "b.bin"), iter(ds.batches(1))
    writer.put(None, {"n": 0})
    writer.flush()
    next(epoch)
    process.current().process.kill()
    with pytest.raises(larder.EngineError, match="was killed by signal 9"):
        list(epoch)
    for fails in lambda: writer.put(None, {"n": 1}), writer.flush, writer.close:
        with pytest.raises(larder.EngineError, match="whose engine has ended"):
            fails()
    assert ds[:3]["n"].tolist() == [0, 1, 2]
    with larder.writer(writer.path, "append") as again:
        again.put(None, {"n": 1})
    assert larder.open(writer.path)[:]["n"].tolist() == [0, 1]


@pytest.mark.parametrize(
    ("script", "words"),
    [
        ("""echo '{"release": "0.9.0", "protocol": 1}'""", "is version 0.9.0, protocol 1"),
        ("""echo 'unknown command "engine"' >&2; exit 2""", 'a version with no engine (unknown command "engine")'),
    ],
)
def test_a_command_of_another_version(ds, tmp_path, script, words):
    (tmp_path / "larder").write_text(f"#!/bin/sh\n{script}\n")
    (tmp_path / "larder").chmod(0o755)
    code = """
        ds = larder.open("a.bin")
        print(sum(int(ds[n : n + 2]["n"][0]) for n in range(4)))
        larder.writer("b.bin")
    """
    with python(code, tmp_path, LARDER_ENGINE="", PATH=str(tmp_path), PYTHONWARNINGS="always") as child:
        output, errors = child.communicate()
    assert output == "6\n"
    assert errors.count("RuntimeWarning: reading with NumPy alone") == 1
    assert "EngineError: the larder package is version 1" in errors
    assert words in errors.splitlines()[-1]


def test_large_arrays_stay_the_callers(ds, tmp_path):
    def child():
        pipe.recv()
        assert all((rows == n).all() for n, rows in enumerate(kept))
        kept[1][:] = 99

    with larder.writer(tmp_path / "large.bin") as writer:
        for n in range(10):
            writer.put(None, {"x": np.full(1 << 20, n, np.uint8)})
    large = larder.open(writer.path)
    kept = [batch["x"][:, ::2] for batch in large.batches(1)]
    assert [rows.base.flags.owndata for rows in kept[:2] + kept[-1:]] == [False, False, True]

    context = multiprocessing.get_context("fork")
    go_on, pipe = context.Pipe()
    worker = context.Process(target=child)
    worker.start()
    kept[0][:] = 77
    del kept[2:]
    assert [int(large[[n]]["x"].min()) for n in range(10)] == list(range(10))
    go_on.send(None)
    worker.join()
    assert (worker.exitcode, kept[0].min(), kept[1].max()) == (0, 77, 1)


def test_large_batches_take_no_room_in_dev_shm(ds):
    batch = ds[np.arange(100_000) % 1000]
    assert batch["x"].nbytes > 64 << 20
    assert "/dev/shm" not in Path(f"/proc/{process.current().process.pid}/maps").read_text()


def test_opening_again_and_again_leaks_nothing(ds, tmp_path):
    def used():
        gc.collect()
        objects = _engine.call("engine.objects").value
        folders = [Path(f"/proc/{pid}") for pid in (os.getpid(), process.current().process.pid)]
        mapped = [(folder / "maps").read_text().count(str(tmp_path)) for folder in folders]
        return np.array([objects, *mapped]), np.array([len(list((folder / "fd").iterdir())) for folder in folders])

    held, descriptors = used()
    for n in range(10_000 if os.environ.get("LARDER_LONG") else 200):
        with larder.open(ds.path) as again:
            assert next(iter(again.batches(2, workers=2)))["n"][1] == 1
        if n % 20 == 0:
            larder.writer(tmp_path / "b.bin", "append").close()
    held_after, descriptors_after = used()
    assert (held_after <= held).all()
    assert (descriptors_after <= descriptors + 3 * process._MAX_IDLE).all()
