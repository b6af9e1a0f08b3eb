"""What self-play games gain from the engine."""

import dataclasses
import pickle
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from peer import Peer

import larder
from larder import replay, selfplay

pytestmark = pytest.mark.usefixtures("engine")

SPEC = selfplay.Spec("go", (2, 3, 3), 1, (10,))
OWN = {"ownership": ("float32", [3, 3]), "captures": ("int8", [-1, 2]), "comment": "string"}


def game(number: int, own: bool = False) -> selfplay.Game:
    """The move played is the likeliest, the one stone of the first plane, and the one square owned."""
    n, random = 1 + number % 4, np.random.default_rng(number)
    played = random.integers(9, size=n)
    planes, policy = np.zeros((n + 1, 2, 9), bool), np.zeros((n, 10), np.float32)
    planes[range(n), 0, played], policy[range(n), played], policy[:, 9] = True, 0.75, 0.25
    planes = planes.reshape(n + 1, 2, 3, 3)
    captures = [np.full((ply, 2), ply, np.int8) for ply in range(n)]
    fields = {"ownership": planes[:n, 0].astype(np.float32), "captures": captures, "comment": ["hm"] * (n + 1)}
    return selfplay.Game(
        planes=planes,
        input_scalars=np.full((n + 1, 1), number),
        policy=policy,
        net_policy=np.full((n, 10), 0.1),
        played=played,
        search=np.full(n, 0.5),
        outcome="won",
        winner=(n - 1) % 2,
        fields=fields if own else {},
        id=f"g{number}",
        generation=number // 4,
    )


def write(path: Path, numbers: range, own: bool = False, **options: Any) -> None:
    with selfplay.writer(path, spec=SPEC, schema=OWN if own else None, **options) as w:
        for number in numbers:
            assert w.append(game(number, own)) == f"g{number}"


def test_games_come_back_and_copy_exactly(tmp_path: Path) -> None:
    write(tmp_path / "a.bin", range(8), own=True)
    games = selfplay.open(tmp_path / "a.bin")
    got, wanted = games.game("g7"), game(7, own=True)
    assert (games.spec, games.produced) == (SPEC, len(games))
    assert (got.outcome, got.winner, got.generation, got.played.tolist()) == ("won", 1, 1, wanted.played.tolist())
    assert (got.planes == wanted.planes).all()
    assert (got.fields["ownership"] == wanted.planes[:, 0]).all()
    assert [len(rows) for rows in got.fields["captures"]] == [0, 1, 2, 3, 0]
    divergence = got.scalars[0, selfplay.SCALAR_NAMES.index("kdl_policy")]
    assert divergence == pytest.approx(0.75 * np.log(7.5) + 0.25 * np.log(2.5))
    assert [(s["generation"], s["games"], s["root_wdl"]) for s in games.stats()] == [
        (g, 4, [0.5, 0, 0.5]) for g in (0, 1)
    ]
    with pytest.raises(KeyError, match="g8"):
        games.game("g8")

    with selfplay.writer(tmp_path / "b.bolt", spec=SPEC, schema=OWN) as w:
        for each in games:
            w.append(each)
    copies = selfplay.open(tmp_path / "b.bolt")
    assert copies.spec == SPEC
    assert [(g.time, g.scalars.tobytes()) for g in copies] == [(g.time, g.scalars.tobytes()) for g in games]
    assert next(copies.sampler(3, window=1)).game_ids == ["g7"] * 3


def test_older_imported_games_copy(go: Peer, testdata: Path, tmp_path: Path) -> None:
    go.larder("import", testdata / "selfplay" / "older.json", tmp_path / "a.bin")
    games = selfplay.open(tmp_path / "a.bin")
    with selfplay.writer(tmp_path / "b.bin", spec=games.spec) as w:
        for each in games:
            w.append(each)
    assert larder.open(tmp_path / "b.bin")[:]["scalars"].tobytes() == games.dataset[:]["scalars"].tobytes()


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"moves": [[0, 9]] * 2, "policy": [[0.5, 0.5]] * 2, "net_policy": None, "played": [0, 1]}, "ply 1.*not among"),
        ({"moves": [[-1]] * 2, "policy": [[1]] * 2, "net_policy": None}, "its moves"),
        ({"moves": [[0]]}, "2 rows of moves"),
        ({"policy": np.zeros((2, 10))}, "ply 0: the policy sums to 0"),
        ({"planes": np.zeros((2, 2, 3, 3))}, r"must have the shape \(3, 2, 3, 3\)"),
        ({"planes": np.full((3, 2, 3, 3), 0.5)}, "planes are bools"),
        ({"input_scalars": None}, "input_scalars"),
        ({"winner": None}, "cannot have the winner"),
        ({"outcome": "unknown", "winner": None}, "the outcome must be"),
        ({"fields": {"score": [1, 2]}}, "declare it"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_games(tmp_path: Path, changes: dict[str, Any], words: str) -> None:
    with selfplay.writer(tmp_path, "w", spec=SPEC) as w:
        with pytest.raises(ValueError, match=words):
            w.append(dataclasses.replace(game(1), **changes))
        w.append(game(1))
    assert len(selfplay.open(tmp_path)) == 3


def test_batches_have_ids_own_fields_and_symmetries(tmp_path: Path) -> None:
    write(tmp_path, range(8), own=True, name="w")
    games = selfplay.open(tmp_path)
    plain = next(games.sampler(200, skip_final=True))
    batch = next(games.sampler(200, skip_final=True, dense=True, symmetries=True))
    numbers = batch["input_scalars"][:, 0].astype(int)
    assert batch.game_ids == [f"g{number}" for number in numbers]
    assert (batch.generations == numbers // 4).all()
    assert [rows.shape for rows in batch["captures"]] == [(ply, 2) for ply in batch["scalars"][:, 1]]
    for i, choice in enumerate(batch["choices"].tolist()):
        board = plain["planes"][i, 0].T if choice & 4 else plain["planes"][i, 0]
        board = board[:: -1 if choice & 2 else 1, :: -1 if choice & 1 else 1]
        assert (batch["planes"][i, 0] == board).all()
        assert (batch["ownership"][i] == board).all()
        assert batch["dense_policy"][i].tolist() == [*(0.75 * board.reshape(-1)), 0.25]


def test_numpy_draws_what_the_engine_does(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    write(tmp_path, range(8), name="w")
    sampler = selfplay.open(tmp_path).sampler(20, window=15, unroll=2, dense=True)
    wanted = [next(sampler) for _ in range(3)]
    sampler = selfplay.open(tmp_path).sampler(20, window=15, unroll=2, dense=True)
    got = [next(sampler)]
    with monkeypatch.context() as patch:
        patch.setenv("LARDER_ENGINE", "off")
        sampler = pickle.loads(pickle.dumps(sampler))
        got.append(next(sampler))
    got.append(next(sampler))
    for a, b in zip(got, wanted, strict=True):
        assert [(k, v.dtype, v.shape, v.tobytes()) for k, v in a.items()] == [
            (k, v.dtype, v.shape, v.tobytes()) for k, v in b.items()
        ]
    with pytest.raises(larder.EngineError, match="need the engine"):
        _ = got[1].game_ids


def test_pacing_and_exact_resume(tmp_path: Path) -> None:
    write(tmp_path, range(8), name="w")
    options: dict[str, Any] = {"window": 20, "max_reuse": 2, "timeout": 0, "priorities": replay.Priorities()}
    options["weights"] = replay.Weights("kdl_policy", share=0.5)
    sampler = selfplay.open(tmp_path).sampler(20, **options)
    sampler.update_priorities(next(sampler).ids, np.arange(20))
    state, pickled, wanted = sampler.state_dict(), pickle.dumps(sampler), next(sampler)
    with pytest.raises(TimeoutError):
        next(sampler)
    write(tmp_path, range(8, 12), name="a")
    later = next(sampler)
    for resumed in selfplay.open(tmp_path).sampler(20, resume=state, **options), pickle.loads(pickled):
        for batch in wanted, later:
            got = next(resumed)
            assert all(got[name].tobytes() == batch[name].tobytes() for name in batch)
            assert (got.weights == batch.weights).all()


def test_a_pruned_snapshot_is_still_sampled(tmp_path: Path) -> None:
    write(tmp_path, range(12), name="w", shard_size=1500)
    games = selfplay.open(tmp_path)
    before = len(games)
    larder.prune(tmp_path, keep=5)
    assert next(games.sampler(500))["records"].max() == before - 1
    assert next(games.sampler(500, history=1))["records"].max() == len(games) - 1 < before - 1
