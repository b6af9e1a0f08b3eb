"""One whole game, on its way to or from the engine."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np

from larder._batch import Ragged
from larder._engine import Reply
from larder._spans import Array
from larder._state import integer
from larder.replay._writer import facts
from larder.selfplay._spec import SCALAR_NAMES, Spec

Outcome = Literal["won", "drawn", "cut_short", "unknown"]

# In the order of Go's selfplay.Outcome.
_OUTCOMES: tuple[Outcome, ...] = "unknown", "won", "drawn", "cut_short"
# A judgement of a position: its value, the chances of a win, a draw and a loss, and the moves left.
_VALUES = 5


@dataclasses.dataclass(kw_only=True, eq=False)
class Game:
    """A game of n moves. What describes a board has n + 1 rows, the last for the final board. The rest has n."""

    planes: Any
    """Bools, of shape `[n + 1, *spec.plane_shape]`."""
    policy: Any
    """For each move, the search's weights of `moves`, which sum to 1 within 0.001. Without `moves` it is dense, of
    shape `[n, *spec.policy_shape]`."""
    played: Any
    """The moves played, as flat indices into the policy, or -1 for one that has none."""
    outcome: Outcome
    """Only a game from older kZero files can be "unknown"."""
    winner: int | None = None
    """The player who won, if the outcome is "won"."""
    moves: Any = None
    """For each move, the legal ones. By default they are those with a weight in either policy, and the one played."""
    movers: Any = None
    """The player to move on each board. By default 0 and 1 take turns."""
    input_scalars: Any = None
    """Of shape `[n + 1, spec.input_scalars]`."""
    fields: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    """The game's own fields, which the writer's `schema` declares. One with n rows has zeros on the final board."""
    visits: Any = 0
    full_search: Any = True
    """False for a fast search, whose policy is a poor target. Like `visits`, it may be one value for all moves."""
    search: Any = 0.0
    """The search's value of each position for its mover, or rows of value, win, draw, loss and moves left."""
    net: Any = 0.0
    """The same of the network alone."""
    net_policy: Any = None
    """The network's weights, laid out as `policy`. Only their divergence from it is stored."""
    id: str | None = None
    """Up to 255 bytes, without "/". By default one is made up."""
    generation: int = 0
    time: int | None = None
    """When a game that was read was first appended, in nanoseconds since 1970."""
    scalars: Array | None = None
    """What was stored for each board of a game that was read: see `SCALAR_NAMES`. If such a game is appended with the
    same moves, searches and outcome, it keeps these and its time."""


def pack(game: Game, spec: Spec) -> tuple[dict[str, Any], dict[str, Array]]:
    """Return a game's arguments and arrays. The engine relies on their numbers of rows, and checks the rest."""
    if game.outcome not in _OUTCOMES:
        raise ValueError(f'a game\'s outcome is "won", "drawn" or "cut_short", not {game.outcome!r}')
    if (game.outcome == "won") != (game.winner is not None):
        raise ValueError(f"a game that is {game.outcome!r} cannot have the winner {game.winner}")
    n = len(game.played)
    # A game from older kZero files has no final board.
    boards = n if game.scalars is not None and len(game.scalars) == len(game.planes) == n else n + 1
    inputs = np.zeros((boards, 0)) if game.input_scalars is None else game.input_scalars
    arrays = {
        "planes": _shaped("planes", game.planes, boards, spec.plane_shape),
        "input_scalars": _shaped("input_scalars", inputs, boards, (spec.input_scalars,)),
        "movers": _shaped("movers", np.arange(boards) % 2 if game.movers is None else game.movers, boards),
        "played": _shaped("played", game.played, n),
        "visits": _shaped("visits", _for_each(game.visits, n), n),
        "full_search": _shaped("full_search", _for_each(game.full_search, n), n),
        "search": _judgements("search", game.search, n),
        "net": _judgements("net", game.net, n),
    }
    if arrays["planes"].dtype != bool and not np.isin(arrays["planes"], (0, 1)).all():
        raise ValueError("a game's planes are bools; give other planes as fields of its own")
    if game.scalars is not None:
        arrays["scalars"] = _shaped("scalars", game.scalars, len(game.scalars), (len(SCALAR_NAMES),))
    for name, rows in _sparse_policies(game, spec, arrays["played"]).items():
        if len(rows) != n:
            raise ValueError(f"a game of {n} moves needs {n} rows of {name}, not {len(rows)}")
        lists = [np.ravel(row) for row in rows]
        arrays[name] = np.concatenate(lists or [np.empty(0)])[None]
        arrays[f"{name}_ends"] = np.cumsum([len(row) for row in lists], dtype=np.int64)[None]
    for name, rows in game.fields.items():
        if not hasattr(rows, "__len__") or len(rows) not in (n, boards):
            raise ValueError(f"in a game of {n} moves, field {name!r} needs {n + 1} rows, or {n}")
    winner = integer("winner", game.winner or 0)
    return facts(game.id, game.generation, game.time) | {
        "outcome": _OUTCOMES.index(game.outcome),
        "winner": winner,
    }, arrays


def _shaped(name: str, values: Any, rows: int, shape: Sequence[int] = ()) -> Array:
    """Return an array that has so many rows, each of a shape or flat."""
    array = np.asarray(values)
    if array.shape not in ((rows, *shape), (rows, math.prod(shape))):
        raise ValueError(f"this game's {name} must have the shape {(rows, *shape)}, not {array.shape}")
    return array


def _for_each(values: Any, n: int) -> Any:
    return np.full(n, values) if np.ndim(values) == 0 else values


def _judgements(name: str, values: Any, n: int) -> Array:
    array = np.asarray(_for_each(values, n), np.float32)
    if array.ndim == 1:
        array = np.pad(array[:, None], ((0, 0), (0, _VALUES - 1)))
    return _shaped(name, array, n, (_VALUES,))


def _sparse_policies(game: Game, spec: Spec, played: Array) -> dict[str, Any]:
    """Return each position's legal moves and their weights."""
    policies = {"policy": game.policy} | ({} if game.net_policy is None else {"net_policy": game.net_policy})
    if game.moves is not None:
        return {"moves": game.moves, **policies}
    n, size = len(played), math.prod(spec.policy_shape)
    dense = {name: _shaped(name, rows, n, spec.policy_shape).reshape(n, size) for name, rows in policies.items()}
    legal = np.arange(size) == played.reshape(n, 1)
    for weights in dense.values():
        legal |= weights != 0
    moves = [np.flatnonzero(row) for row in legal]
    return {"moves": moves} | {
        name: [row[listed] for row, listed in zip(weights, moves, strict=True)] for name, weights in dense.items()
    }


def unpack(reply: Reply, own: Mapping[str, Any]) -> Game:
    """Return the game that the engine sent. `own` is the dataset's schema."""
    header, arrays = reply.value, reply.arrays
    scalars: Array = arrays["scalars"]
    columns = dict(zip(SCALAR_NAMES, scalars[scalars[:, SCALAR_NAMES.index("is_final_position")] == 0].T, strict=True))
    counts = columns["available_mv_count"].astype(np.int64)[:, None]
    outcome = _OUTCOMES[header["outcome"]]

    def judgements(first: str) -> Array:
        start = SCALAR_NAMES.index(first)
        return scalars[: len(counts), start : start + _VALUES].copy()

    return Game(
        planes=arrays["planes"],
        input_scalars=arrays["input_scalars"],
        movers=arrays["movers"],
        fields={name: _stacked(rows, own[name].shape) for name, rows in reply.fields.items()},
        moves=Ragged(arrays["moves"].astype(np.int64), counts),
        policy=Ragged(arrays["policy"], counts),
        played=columns["played_mv"].astype(np.int64),
        visits=columns["zero_visits"].astype(np.int64),
        full_search=columns["is_full_search"] != 0,
        search=judgements("zero_v"),
        net=judgements("net_v"),
        outcome=outcome,
        winner=header["winner"] if outcome == "won" else None,
        id=header["id"],
        generation=header["generation"],
        time=header["time"],
        scalars=scalars,
    )


def _stacked(rows: Ragged | list[Any], shape: Sequence[int]) -> Any:
    """Return a field of fixed shape as one array."""
    return rows.values.reshape(len(rows), *shape) if isinstance(rows, Ragged) and -1 not in shape else rows
