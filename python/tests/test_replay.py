"""Episodes, through the engine. Go's tests show that the draws are right; these show that all of it reaches Python."""

import base64
import hashlib
import json
import multiprocessing
import pickle
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from peer import ROOT

import larder
from larder import replay
from larder._order import draws

pytestmark = pytest.mark.usefixtures("engine")


def steps(number: int, length: int) -> dict[str, Any]:
    codes = 1000 * (number + 1) + np.arange(length)
    return {
        "obs": np.stack([codes, -codes], 1).astype(np.int32),
        "reward": (codes % 7).astype(np.float32),
        "note": [f"step {code}" for code in codes],
        "items": larder.Ragged(np.repeat(codes, codes % 3), (codes % 3)[:, None]),
    }


def append(folder: Path, numbers: range, name: str = "actor") -> None:
    with replay.writer(folder, name, shard_size=2000) as w:
        for number in numbers:
            w.append(steps(number, 2 + number % 9), id=f"é{number}", generation=number // 5, terminal=number % 2 == 0)


@pytest.fixture(scope="module")
def folder(tmp_path_factory: pytest.TempPathFactory) -> Path:
    folder = tmp_path_factory.mktemp("episodes")
    append(folder, range(20))
    return folder


def assert_same(a: replay.Batch, b: replay.Batch) -> None:
    for name in "ids", "weights", "choices", "valid":
        np.testing.assert_array_equal(getattr(a, name), getattr(b, name))
    np.testing.assert_array_equal(a["obs"], b["obs"])


def test_episodes_come_back_and_copy(folder: Path, tmp_path: Path) -> None:
    with replay.open(folder) as episodes, replay.writer(tmp_path / "copy.bin", level=1) as w:
        assert len(episodes) == episodes.produced == sum(2 + number % 9 for number in range(20))
        assert list(episodes.schema) == ["items", "note", "obs", "reward"]
        assert [w.append(episode) for episode in episodes] == [f"é{number}" for number in range(20)]
        original = episodes.episode("é6")
        assert [(s["generation"], s["episodes"]) for s in episodes.stats()] == [(g, 5) for g in range(4)]
        with pytest.raises(KeyError, match="é99"):
            episodes.episode("é99")
    with pytest.raises(ValueError, match="closed"):
        len(episodes)
    copy, wanted = replay.open(tmp_path / "copy.bin").episode("é6"), steps(6, 8)
    assert vars(copy) == {"id": "é6", "generation": 1, "terminal": True, "time": original.time}
    assert (copy["obs"] == wanted["obs"]).all()
    assert copy["note"].tolist() == wanted["note"]
    assert copy["items"].values.tolist() == wanted["items"].values.tolist()


def test_bad_episodes_raise_and_the_writer_goes_on(tmp_path: Path) -> None:
    with replay.writer(tmp_path, "a", schema={"x": "float32"}) as w:
        w.append({"x": [1, 2]}, id="one")
        for error, words, fields, id in [
            (larder.KeyExistsError, "already stored", {"x": [1]}, "one"),
            (ValueError, "no steps", {"x": []}, None),
            (ValueError, '"y" is not in the schema', {"x": [1], "y": [1]}, None),
            (ValueError, "must not contain", {"x": [1]}, "a/b"),
            (TypeError, "an id is text", {"x": [1]}, 7),
        ]:
            with pytest.raises(error, match=words):
                w.append(fields, id=id)
        w.append({"x": [3.5]})
    assert [episode["x"].tolist() for episode in replay.open(tmp_path)] == [[1, 2], [3.5]]


def test_sequences_and_returns(folder: Path) -> None:
    returns = replay.Returns(3, 0.5, next=["obs"])
    batch = next(replay.open(folder).sampler(300, history=2, unroll=1, returns=returns, generations=range(1, 3)))
    assert batch["obs"].shape == (300, 4, 2)
    assert (batch.next["obs"].shape, list(batch.next)) == ((300, 3, 2), ["obs"])
    assert set(batch.generations) == {1, 2}
    assert (batch.weights == 1).all()
    for i, code in enumerate(batch["obs"][:, 2, 0].tolist()):
        number, step = code // 1000 - 1, code % 1000
        length, terminal = 2 + number % 9, number % 2 == 0
        codes = [code + k if 0 <= step + k < length else 0 for k in range(-2, 2)]
        assert (batch.episode_ids[i], batch.indexes[i], batch.terminal[i]) == (f"é{number}", step, terminal)
        assert batch["obs"][i, :, 0].tolist() == codes
        assert batch.valid[i].tolist() == [each > 0 for each in codes]
        assert batch["note"][i].tolist() == [f"step {each}" if each else "" for each in codes]
        assert [batch["items"][4 * i + k].tolist() for k in range(4)] == [[each] * (each % 3) for each in codes]
        taken = min(3, length - step - (not terminal))
        ended = step + taken == length
        assert batch.returns[i] == sum(0.5**k * ((code + k) % 7) for k in range(taken))
        assert batch.discounts[i] == (0 if ended else 0.5**taken)
        assert batch.next["obs"][i, -1, 0] == (0 if ended else code + taken)


def test_fields_and_conversions(folder: Path) -> None:
    convert = {"items": larder.Conversion("float32", pad=-1, shape=[2])}
    batch = next(replay.open(folder).sampler(5, fields=["items"], convert=convert, weights="reward"))
    assert {name: (str(array.dtype), array.shape) for name, array in batch.items()} == {"items": ("float32", (5, 2))}
    assert batch.valid.shape == batch.ids.shape == (5,)


def test_priorities(folder: Path) -> None:
    sampler = replay.open(folder).sampler(2000, window=4, priorities=replay.Priorities(alpha=1, beta=0.5, epsilon=0))
    ids = np.unique(next(sampler).ids)
    sampler.update_priorities(ids, np.array([0, 1, 4, 0], np.float32))
    for bad in -1, np.nan:
        with pytest.raises(ValueError, match="finite and not negative"):
            sampler.update_priorities(ids[:2], [9, bad])
    with pytest.raises(TypeError, match="64-bit"):
        sampler.update_priorities(ids.astype(np.int32), [1] * 4)
    batch = next(sampler)
    assert dict(zip(batch.ids.tolist(), batch.weights.tolist(), strict=True)) == {ids[1]: 1, ids[2]: 0.5}
    assert 0.75 < (batch.ids == ids[2]).mean() < 0.85
    sampler.set_beta(1)
    assert next(sampler).weights.min() == 0.25


def four_steps(folder: Path) -> tuple[replay.Sampler, Any]:
    sampler = replay.open(folder).sampler(200, window=4, priorities=replay.Priorities(alpha=1, beta=1, epsilon=0))
    return sampler, np.unique(next(sampler).ids)


def masses(sampler: replay.Sampler) -> list[float]:
    return sorted(np.frombuffer(base64.b64decode(sampler.state_dict()["priorities"]["masses"]), "<f4").tolist())


def test_an_update_counts_at_once_whatever_follows_it(folder: Path) -> None:
    sampler, ids = four_steps(folder)
    priorities = np.array([2.0, 3, 4, 5])
    sampler.update_priorities(ids, priorities)
    priorities[:], first = 99, ids[0]
    assert masses(pickle.loads(pickle.dumps(sampler))) == masses(sampler) == [2, 3, 4, 5]

    # The engine is told of the last two at once.
    for priority, wanted in (6, 6), (-0.0, 0), (1e308, np.finfo(np.float32).max):
        sampler.update_priorities([first], [7])
        sampler.update_priorities([first], [priority])
        assert masses(sampler) == sorted([wanted, 3, 4, 5])

    sampler.update_priorities(ids[::-1], [0, 0, 0, 8])
    for bad in [np.inf], [-1e-300], [np.nan], [1, 2], []:
        with pytest.raises(ValueError, match="priorit"):
            sampler.update_priorities([first], bad)
    assert set(next(sampler).ids) == {first}

    sampler.update_priorities([first], [0])
    with pytest.raises(replay.EmptyError):
        next(sampler)
    sampler.update_priorities(ids[1:2], [1])
    assert set(next(sampler).ids) == {ids[1]}
    with pytest.raises(ValueError, match="without priorities"):
        replay.open(folder).sampler(1).update_priorities(ids, priorities)


def test_threads_lose_no_update(folder: Path) -> None:
    sampler, ids = four_steps(folder)

    def train(i: int) -> None:
        for priority in range(1, 100 + i):
            sampler.update_priorities(ids[i : i + 1], [priority])
            if priority % 2:
                next(sampler)

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(train, range(4)))
    assert masses(sampler) == [99, 100, 101, 102]


def test_a_field_may_have_any_name(tmp_path: Path) -> None:
    fields = {name: np.full(3, i) for i, name in enumerate(['a"]],["\\', "é\u2028🙂", "seed"])}
    with replay.writer(tmp_path, "actor") as w:
        w.append(fields)
    batch = next(replay.open(tmp_path).sampler(3))
    np.testing.assert_equal(dict(batch), fields)


def test_the_reuse_limit_waits_for_an_actor(tmp_path: Path) -> None:
    episodes = replay.open(tmp_path)
    with pytest.raises(replay.EmptyError):
        next(episodes.sampler(4))
    sampler = episodes.sampler(4, max_reuse=2, timeout=0.01)
    with replay.writer(tmp_path, "a", flush_every=0.001) as w:
        actor = threading.Timer(0.02, w.append, [steps(0, 5)])
        actor.start()
        sampler.next(timeout=120)
        actor.join()
        next(sampler)
        with pytest.raises(TimeoutError, match="max_reuse"):
            next(sampler)
        with pytest.raises(TimeoutError, match="only 0 of 1"):
            episodes.wait(1, timeout=0)
        w.append(steps(1, 1))
        episodes.wait(1, timeout=120)
        next(sampler)


def test_resume_after_new_episodes_pruning_and_compaction(tmp_path: Path) -> None:
    append(tmp_path, range(40))
    options: dict[str, Any] = {"window": 30, "history": 1, "max_reuse": 8, "priorities": replay.Priorities()}
    options["growth"] = replay.Growth(rate=0.1)
    sampler = replay.open(tmp_path).sampler(16, seed=2**64 - 1, **options)
    for _ in range(3):
        batch = next(sampler)
        sampler.update_priorities(batch.ids, batch["reward"][:, 1])
    state, pickled = json.loads(json.dumps(sampler.state_dict())), pickle.dumps(sampler)
    wanted = next(sampler)

    append(tmp_path, range(40, 43), "other")
    larder.prune(tmp_path, keep=80)
    larder.compact(tmp_path)
    episodes = replay.open(tmp_path)
    assert len(episodes) < episodes.produced
    loaded = episodes.sampler(16, **options)
    loaded.load_state_dict(state)
    for resumed in episodes.sampler(16, resume=state, **options), pickle.loads(pickled), loaded:
        assert_same(next(resumed), wanted)
        assert resumed.state_dict() == sampler.state_dict()

    append(tmp_path, range(43, 60), "third")
    larder.prune(tmp_path, keep=20)
    with pytest.raises(larder.SnapshotError, match="catch up"):
        replay.open(tmp_path).sampler(16, resume=state, **options)
    assert len(next(replay.open(tmp_path).sampler(16, resume=state, catch_up=True, **options)).ids) == 16


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_sampler_goes_on_or_says_why_not(folder: Path) -> None:
    episodes = replay.open(folder)
    plain, prioritised = episodes.sampler(8), episodes.sampler(8, priorities=replay.Priorities())
    plain.resize(9)
    next(plain), next(prioritised)
    context = multiprocessing.get_context("fork")
    results = context.SimpleQueue()

    def child() -> None:
        try:
            results.put(next(plain))
            results.put(next(prioritised))
        except larder.Error as error:
            results.put(error)
            results.put(error)

    process = context.Process(target=child)
    process.start()
    assert_same(results.get(), next(plain))
    assert "state_dict" in str(results.get())
    process.join()


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"history": -1}, ValueError, "history"),
        ({"max_reuse": 0}, ValueError, "max_reuse"),
        ({"priorities": True}, TypeError, "larder.replay.Priorities"),
        ({"priorities": replay.Priorities(alpha=float("nan"))}, ValueError, "alpha"),
        ({"weights": "rewards"}, ValueError, '"rewards" is not in the schema'),
        ({"returns": replay.Returns(field="obs")}, ValueError, "not a single number"),
        ({"fields": "obs"}, TypeError, "list of names"),
        ({"generations": 3}, TypeError, "range"),
        ({"resume": {"version": 2}}, larder.VersionError, "upgrade"),
    ],
    ids=str,
)
def test_bad_options(folder: Path, options: dict[str, Any], error: type[Exception], words: str) -> None:
    with pytest.raises(error, match=words):
        replay.open(folder).sampler(1, **options)


GOLDEN = ROOT / "testdata" / "golden" / "v2" / "replay"
GOLDEN_SAMPLERS: dict[str, dict[str, Any]] = {
    "uniform": {"window": 100, "growth": replay.Growth(), "history": 1},
    "weights": {"weights": replay.Weights("reward", share=0.5), "generations": (1, 2)},
    "priorities": {
        "window": 300,
        "max_reuse": 0.5,
        "priorities": replay.Priorities(),
        "returns": replay.Returns(3, 0.5),
    },
}


@pytest.mark.parametrize("name", GOLDEN_SAMPLERS)
def test_a_state_that_go_saved(name: str) -> None:
    saved = json.loads((GOLDEN / "samplers.json").read_text())[name]
    sampler = replay.open(GOLDEN / "episodes").sampler(16, resume=saved["state"], **GOLDEN_SAMPLERS[name])
    assert sampler.state_dict() == saved["state"]
    batch = next(sampler)
    assert (batch.ids.tolist(), batch["obs"].reshape(-1).tolist()) == (saved["ids"], saved["obs"])


def test_the_format_page_gives_the_ids_and_the_weighted_draws() -> None:
    saved = json.loads((GOLDEN / "samplers.json").read_text())["priorities"]
    state = saved["state"]
    for shard, each in zip(larder.open(GOLDEN / "episodes").snapshot(), state["window"], strict=True):
        first = int.from_bytes(hashlib.sha256(shard["id"].encode()).digest()[:8], "little") >> 2
        assert each["id"] + each["steps"] == first + shard["records"]
    ids = np.concatenate([each["id"] + np.arange(each["steps"]) for each in state["window"]])
    sums = np.frombuffer(base64.b64decode(state["priorities"]["masses"]), "<f4").clip(0).cumsum(dtype=float)
    fractions = (draws(state["random"], 16) >> np.uint64(11)) / 2.0**53
    assert ids[sums.searchsorted(fractions * sums[-1], "right")].tolist() == saved["ids"]


@pytest.mark.parametrize("page", ["replay.md", "selfplay.md"])
def test_the_guides_code_runs(tmp_path: Path, monkeypatch: pytest.MonkeyPatch, page: str) -> None:
    monkeypatch.chdir(tmp_path)
    names: dict[str, Any] = {}
    for code in re.findall(r"```py\n(.*?)```", (ROOT / "docs" / page).read_text(encoding="utf-8"), re.DOTALL):
        exec(code, names)
    assert len(names["batch"].ids)
