"""Snapshots and resume states, as the JSON data that Go reads and writes."""

import operator
from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypedDict, cast

from larder._errors import newer

Last = Literal["keep", "drop", "pad"]
MAX_WORD = (1 << 64) - 1
MAX_INT = (1 << 63) - 1

# What a state of version 2 adds. Only the engine reads these.
_ENGINES_MEMBERS = "view", "start"


class Extent(TypedDict):
    """A shard's part in a snapshot: the store's id, and how many of its first records."""

    id: str
    records: int


class State(TypedDict):
    """A place in an epoch, with all that decides the epoch's order but the rank.

    Version 2 also has "view", if the epoch is of a view, or "start", if it went on with another size or other ranks.
    """

    version: int
    snapshot: list[Extent]
    shuffle: bool
    by_shard: bool
    mix: int
    seed: int
    epoch: int
    ranks: int
    size: int
    last: Last
    batch: int


def integer(name: str, value: Any) -> int:
    """Return an integer of any type as an int."""
    try:
        return operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be an integer, not {value!r}") from None


def whole(name: str, value: Any, low: int, high: int = MAX_INT) -> int:
    """Return a setting that must be an integer from low to high."""
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{name} must be an integer, not {value!r}")
    if not low <= value <= high:
        limits = f"at least {low}" if value < low else f"at most {high}"
        raise ValueError(f"{name} must be {limits}, not {value}")
    return operator.index(value)


def checked_snapshot(snapshot: object) -> list[Extent]:
    """Return a copy of a snapshot that a user gave."""
    if not isinstance(snapshot, Sequence) or not all(
        isinstance(extent, Mapping) and isinstance(extent.get("id"), str) for extent in snapshot
    ):
        raise TypeError('a snapshot must be a list of {"id": ..., "records": ...}')
    return [Extent(id=extent["id"], records=whole("records", extent.get("records"), 1)) for extent in snapshot]


def checked_state(state: object) -> State:
    """Return a copy of a state that a user gave."""
    if not isinstance(state, Mapping):
        raise TypeError(f"a resume state must be a dict, as json.loads gives, not {type(state).__name__}")
    extras = {name: state[name] for name in _ENGINES_MEMBERS if name in state}
    if "version" in state and whole("version", state["version"], 1) > _version(extras):
        raise newer("the resume state", state["version"])
    if missing := [name for name in State.__annotations__ if name not in state]:
        raise ValueError(f"the resume state lacks {', '.join(missing)}")
    for name in "shuffle", "by_shard":
        if state[name] not in (True, False):
            raise TypeError(f"{name} must be True or False, not {state[name]!r}")
    if state["last"] not in ("keep", "drop", "pad"):
        raise ValueError(f'last must be "keep", "drop" or "pad", not {state["last"]!r}')
    if whole("mix", state["mix"], 1) > 1 and not (state["shuffle"] and state["by_shard"]):
        raise ValueError("mix needs both shuffle and by_shard")
    checked = State(
        version=_version(extras),
        snapshot=checked_snapshot(state["snapshot"]),
        shuffle=bool(state["shuffle"]),
        by_shard=bool(state["by_shard"]),
        mix=int(state["mix"]),
        seed=whole("seed", state["seed"], 0, MAX_WORD),
        epoch=whole("epoch", state["epoch"], 0),
        ranks=whole("ranks", state["ranks"], 1, 1 << 24),
        size=whole("size", state["size"], 1, 1 << 24 if state["last"] == "pad" else MAX_INT),
        last=state["last"],
        batch=whole("batch", state["batch"], 0),
    )
    return cast(State, {**checked, **extras})


def _version(members: Mapping[str, Any]) -> int:
    return 2 if any(name in members for name in _ENGINES_MEMBERS) else 1


def start_of(state: State, epoch: int) -> State:
    """Return the state before the first batch of another epoch, which has the same records and settings."""
    members = {name: value for name, value in state.items() if name != "start"}
    return cast(State, {**members, "version": _version(members), "epoch": epoch, "batch": 0})
