"""What a dataset says of its game."""

import math
from dataclasses import dataclass
from typing import Any

from larder._errors import MalformedError, SchemaError, newer
from larder._schema import Field, parse_json
from larder._view import View

SCALAR_NAMES = (
    *("game_id", "pos_index", "game_length", "zero_visits", "is_full_search", "is_final_position", "is_terminal"),
    *("hit_move_limit", "available_mv_count", "played_mv", "kdl_policy"),
    *("final_v", "final_wdl_w", "final_wdl_d", "final_wdl_l", "final_moves_left"),
    *("zero_v", "zero_wdl_w", "zero_wdl_d", "zero_wdl_l", "zero_moves_left"),
    *("net_v", "net_wdl_w", "net_wdl_d", "net_wdl_l", "net_moves_left"),
)
"""The names of the columns of a batch's `scalars`."""

STORED_FIELDS = "scalars", "planes", "input_scalars", "policy_index", "policy_value", "mover", "game", "extra_scalars"
"""The fields that are not a game's own."""

PLY, IS_FULL_SEARCH, IS_FINAL = map(SCALAR_NAMES.index, ("pos_index", "is_full_search", "is_final_position"))


@dataclass(frozen=True)
class Spec:
    """A board game, as a network sees it."""

    name: str
    plane_shape: tuple[int, ...]
    input_scalars: int
    policy_shape: tuple[int, ...]
    """A move is a flat index into this shape, in C order."""


def read_spec(view: View) -> Spec | None:
    """Return the game that every shard with records holds, or None if no shard says yet."""
    shards = view.shards or [shard for shard in view.all_shards if "selfplay" in shard.metadata][:1]
    specs: dict[Spec, str] = {}
    for text, path in {shard.metadata.get("selfplay"): shard.store.path for shard in shards}.items():
        if text is None:
            raise SchemaError(f"{path!r} does not hold self-play games")
        try:
            specs[_parse(path, parse_json(text))] = path
        except MalformedError as error:
            raise SchemaError(f"{path!r} does not describe its games properly: {error}") from None
    if len(specs) > 1:
        holders = " and ".join(f"{path!r} has {spec}" for spec, path in specs.items())
        raise SchemaError(f"the shards hold different games: {holders}")
    spec = next(iter(specs), None)
    if spec and view.count and (missing := [field for field in _fields(spec) if field not in view.schema]):
        raise SchemaError(f"{view.path!r} does not hold self-play games: it lacks the field {missing[0]}")
    return spec


def _parse(path: str, entry: Any) -> Spec:
    match entry:
        case {"version": int(version)} if version > 1:
            raise newer(f"the layout of the games in {path!r}", version)
        case {
            "version": 1,
            "game": str(name),
            "input_bool_shape": list(planes),
            "input_scalar_count": int(inputs),
            "policy_shape": list(policy),
        } if _fits(planes, 1 << 26) and _fits(policy, 1 << 24) and inputs >= 0:
            return Spec(name, tuple(planes), inputs, tuple(policy))
    raise MalformedError("a member is missing or out of range")


def _fits(shape: list[Any], limit: int) -> bool:
    return all(type(length) is int and length >= 0 for length in shape) and math.prod(shape) <= limit


def _fields(spec: Spec) -> list[Field]:
    return [
        Field("scalars", "float32", (len(SCALAR_NAMES),)),
        Field("planes", "uint8", ((math.prod(spec.plane_shape) + 7) // 8,)),
        Field("input_scalars", "float32", (spec.input_scalars,)),
        Field("policy_index", "uint32", (-1,)),
        Field("policy_value", "float32", (-1,)),
        Field("mover", "uint8", ()),
        Field("game", "int64", (-1,)),
    ]
