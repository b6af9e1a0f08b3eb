"""Appends games."""

import os
from collections.abc import Mapping

from larder import _engine
from larder._writer import BaseWriter, Declared, writer_settings
from larder.replay._writer import actor_settings
from larder.selfplay._game import Game, pack
from larder.selfplay._spec import Spec


def writer(
    path: str | os.PathLike[str],
    name: str | None = None,
    *,
    spec: Spec,
    level: int | None = None,
    schema: Declared | None = None,
    metadata: Mapping[str, str] | None = None,
    shard_size: int | None = None,
    flush_every: float | None = None,
    codecs: Mapping[str, str] | None = None,
    backend: str | None = None,
) -> "Writer":
    """Open a dataset to append games to, and make it if need be. The rest is as for `larder.replay.writer`.

    Args:
        path: A folder that many workers share or, without a name, one store.
        name: Names this worker's shards. Give each its own, and the same when it restarts.
        spec: The game.
        schema: The game's own fields, such as `{"ownership": ("int8", [19, 19])}`, for one board.
    """
    if not isinstance(spec, Spec):
        raise TypeError(f"spec must be a larder.selfplay.Spec, not {spec!r}")
    args = writer_settings(level=level, schema=schema, metadata=metadata, codecs=codecs, backend=backend)
    args |= actor_settings(path, name, shard_size, flush_every)
    args["spec"] = {
        "game": spec.name,
        "input_bool_shape": spec.plane_shape,
        "input_scalar_count": spec.input_scalars,
        "policy_shape": spec.policy_shape,
    }
    return Writer(path, _engine.create("selfplay.writer", args)[0], spec)


class Writer(BaseWriter):
    """Appends whole games. Threads may share it."""

    def __init__(self, path: str | os.PathLike[str], handle: _engine.Handle, spec: Spec) -> None:
        super().__init__(path, handle)
        self.spec = spec

    def append(self, game: Game) -> str:
        """Store a game, all or none of it, and return its id. It is durable and visible after the next flush.

        A bad game raises `ValueError`, with the ply and the cause. An id that a shard of this writer's name has already
        raises `KeyExistsError`, so that a retry is not stored twice. After either the writer goes on.
        """
        if not isinstance(game, Game):
            raise TypeError(f"a game is a larder.selfplay.Game, not {type(game).__name__}")
        args, arrays = pack(game, self.spec)
        # A field may lack the final board's row, so they need not be equally long.
        own = [entry for name, rows in game.fields.items() for entry in _engine.columns({name: rows})[0]]
        return str(self._handle.call("selfplay.append", args, arrays, own).value)
