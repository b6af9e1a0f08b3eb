"""Appends episodes."""

import os
from collections.abc import Mapping
from typing import Any

from larder import _engine
from larder._state import MAX_INT, whole
from larder._writer import BaseWriter, Declared, writer_settings
from larder.replay._episodes import Episode, checked_id
from larder.replay._options import finite


def writer(
    path: str | os.PathLike[str],
    name: str | None = None,
    *,
    level: int | None = None,
    schema: Declared | None = None,
    metadata: Mapping[str, str] | None = None,
    shard_size: int | None = None,
    flush_every: float | None = None,
    codecs: Mapping[str, str] | None = None,
    backend: str | None = None,
) -> "Writer":
    """Open a dataset to append episodes to, and make it if need be. The other arguments are those of `larder.writer`.

    Args:
        path: A folder that many actors share or, without a name, one store.
        name: Names this actor's shards. Give each its own, and the same when it restarts. "" is a random name.
        schema: The fields of one step. By default the first episode gives them.
        flush_every: The most seconds that an episode waits for a flush. By default only `flush` and `close` make one.
    """
    args = writer_settings(level=level, schema=schema, metadata=metadata, codecs=codecs, backend=backend)
    return Writer(path, _engine.create("replay.writer", args | actor_settings(path, name, shard_size, flush_every))[0])


def actor_settings(
    path: str | os.PathLike[str], name: str | None, shard_size: int | None, flush_every: float | None
) -> dict[str, Any]:
    """Return what the engine's `actorSettings` have beside `writer_settings`."""
    if not isinstance(name, str | None):
        raise TypeError(f'name is this writer\'s name in the folder, such as "actor-3", not {name!r}')
    if shard_size is not None and name is None:
        raise ValueError("shard_size needs a name for this writer in the folder")
    return {
        "path": _engine.file_path(path),
        "name": name,
        "shard_size": whole("shard_size", shard_size or 0, 0),
        "flush_every": finite("flush_every", flush_every or 0),
    }


def facts(id: str | None, generation: int, time: int | None) -> dict[str, Any]:
    """Return the engine's `episodeFacts`."""
    return {
        "id": "" if id is None else checked_id(id),
        "generation": whole("generation", generation, -MAX_INT),
        "time": None if time is None else whole("time", time, -MAX_INT),
    }


class Writer(BaseWriter):
    """Appends whole episodes. Threads may share it. One that is refused raises, and the writer goes on."""

    def append(
        self,
        steps: Mapping[str, Any],
        *,
        generation: int | None = None,
        terminal: bool | None = None,
        id: str | None = None,
    ) -> str:
        """Store an episode, all or none of it, and return its id. It is durable and visible after the next flush.

        Args:
            steps: Each field has a row for each step: it is an array, a list or a `Ragged`. An `Episode` that was read
                keeps its time, and gives the defaults of the other arguments.
            generation: The number of the model that acted. By default it is 0.
            terminal: Whether the episode ended. By default it was cut short, and returns bootstrap from its last step.
            id: Up to 255 bytes, without "/". By default one is made up. If a shard of this writer's name has it
                already, this raises `KeyExistsError`, so that a retry is not stored twice.
        """
        header = {"id": None, "generation": 0, "terminal": False, "time": None}
        if isinstance(steps, Episode):
            header |= vars(steps)
        given = {"id": id, "generation": generation, "terminal": terminal}
        merged: dict[str, Any] = header | {name: value for name, value in given.items() if value is not None}
        args = {"terminal": bool(merged.pop("terminal")), **facts(**merged)}
        return str(self._handle.call("replay.append", args, None, _engine.columns(steps)[0]).value)
