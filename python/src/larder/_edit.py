"""Compacts, deletes, updates and prunes, beside live readers and writers."""

import base64
import os
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, get_args

import numpy as np

from larder import _engine
from larder._state import integer, whole
from larder._views import Operator, _spelled

Path = str | os.PathLike[str]
Condition = str | tuple[str, str, Any]


@dataclass(frozen=True)
class EditResult:
    """What an edit did, or in a dry run what it would do."""

    records: int = 0
    """How many were compacted, deleted, updated or pruned."""
    freed: int = 0
    """The bytes in the retired shards, less those in the made ones."""
    retired: list[str] = field(default_factory=list)
    """The paths of the shards that were replaced or removed."""
    made: list[str] = field(default_factory=list)
    """The paths of the shards that took their place."""
    held: list[str] = field(default_factory=list)
    """The shards that were left because a writer holds them."""
    protected: list[str] = field(default_factory=list)
    """The shards that were left for want of `force`."""
    missing: list[str] = field(default_factory=list)
    """The keys that were asked for and that no record has."""


def compact(
    path: Path,
    *,
    shard_size: int | None = None,
    level: int | None = None,
    codecs: Mapping[str, str] | None = None,
    every: float | None = None,
    force: bool = False,
) -> EditResult:
    """Merge a folder's closed shards. No record counts as new, and snapshots and resume states still hold.

    Args:
        path: A folder of shards, an s3:// or hdfs:// URL, or with `level` or `codecs` one store.
        shard_size: The bytes up to which shards are merged, 256 MiB by default.
        level: Encodes the records anew, from 0 for raw to 9 for smallest.
        codecs: Encodes some fields anew, each through a chain such as "delta+zstd".
        every: Repeats until it is interrupted or fails, with a pause of this many seconds.
        force: Whether to merge files that no rolling writer made, too.
    """
    if every is not None and not every > 0:
        raise ValueError(f"every must be above 0, not {every!r}")
    args = {"shard_size": _given("shard_size", shard_size, 1), "level": _given("level", level, 0)}
    while True:
        result = _edit("compact", path, {**args, "codecs": dict(codecs or {}), "force": bool(force)})
        if every is None:
            return result
        time.sleep(every)


def delete(
    path: Path,
    *,
    keys: Iterable[str | bytes | int] | None = None,
    where: Condition | Sequence[Condition] | None = None,
    generation: int | Sequence[int] | None = None,
    dry_run: bool = False,
) -> EditResult:
    """Remove the records that meet all that is given. A game or an episode goes whole if any of its records does.

    If a shard that a writer holds has a match, the other shards are changed and `LockedError` names it.

    Args:
        path: A store, a folder of shards, or an s3:// or hdfs:// URL.
        keys: Records' keys, or the ids of games or episodes.
        where: A condition such as "label>=3" or ("label", "in", [1, 3]), or a list of them.
        generation: That of the games or episodes, or a list of them.
        dry_run: Whether to only count the records.
    """
    is_one = isinstance(where, str) or (isinstance(where, tuple) and len(where) == 3 and where[1] in get_args(Operator))
    conditions: Any = [where] if is_one else list(where or ())
    generations = [] if generation is None else [integer("generation", each) for each in np.ravel(generation)]
    if generation is not None and not generations:
        raise ValueError("the list of generations is empty")
    args = {
        "has_keys": keys is not None,
        "texts": [each for each in conditions if isinstance(each, str)],
        "conditions": [_condition(*each) for each in conditions if not isinstance(each, str)],
        "generations": generations,
        "dry_run": bool(dry_run),
    }
    return _edit("delete", path, args, {"keys": _keys(() if keys is None else keys)})


def update(
    path: Path,
    source: Path | Mapping[str, Any],
    *,
    key: str | None = None,
    keys: Iterable[str | bytes | int] | None = None,
    fields: Sequence[str] | None = None,
    dry_run: bool = False,
) -> EditResult:
    """Replace the fields that a source has, in the records that have its keys.

    Numbers are converted to each field's dtype. If a shard that a writer holds has a match, the other shards are
    changed and `LockedError` names it.

    Args:
        path: A store, a folder of shards, or an s3:// or hdfs:// URL.
        source: Fields with a row for each record, as `put_batch` takes; or a path that `larder import` reads.
        key: The field of the source that holds the keys. A store has keys of its own.
        keys: The keys of the rows, in place of `key`.
        fields: Replaces only these.
        dry_run: Whether to only count the records.
    """
    if isinstance(fields, str):
        raise TypeError(f"fields is a list of names, not {fields!r}")
    args: dict[str, Any] = {"dry_run": bool(dry_run)}
    if isinstance(source, str | os.PathLike):
        if keys is not None:
            raise ValueError("a file has its own keys; name their field with key")
        return _edit("update", path, {**args, "source": _engine.file_path(source), "key": key, "fields": fields})

    if (key is None) == (keys is None):
        raise ValueError("give either keys, or key to name the field that holds them")
    encoded = _keys(source[key or ""] if keys is None else keys)
    entries, count = _engine.columns({name: source[name] for name in fields or source if name != key})
    if len(encoded) != count:
        raise ValueError(f"there are {len(encoded)} keys for {count} rows")
    return _edit("update", path, args, {"keys": encoded}, entries) if count else EditResult()


def prune(
    path: Path, keep: int | None = None, *, keep_bytes: int | None = None, dry_run: bool = False, force: bool = False
) -> EditResult:
    """Remove a folder's oldest closed shards. With both limits, a shard stays if either keeps it.

    Args:
        path: A folder of shards, or an s3:// or hdfs:// URL.
        keep: How many of the newest records must stay.
        keep_bytes: How much disk the shards and their indexes may take.
        dry_run: Whether to only list the shards.
        force: Whether to remove files that no rolling writer made, too.
    """
    args = {"keep": _given("keep", keep, 0), "keep_bytes": _given("keep_bytes", keep_bytes, 0)}
    return _edit("prune", path, {**args, "dry_run": bool(dry_run), "force": bool(force)})


def _condition(name: str, op: str, value: Any) -> dict[str, Any]:
    values = value if op in ("in", "not in") and not isinstance(value, str | bytes) else [value]
    return {"field": name, "op": op, "values": [base64.b64encode(_spelled(each)).decode() for each in values]}


def _given(name: str, value: int | None, low: int) -> int | None:
    return None if value is None else whole(name, value, low)


def _keys(keys: Iterable[Any]) -> list[bytes]:
    """Return keys as they are stored. An integer is its digits, as `larder import --key` makes it."""
    if isinstance(keys, str | bytes | os.PathLike):
        raise TypeError(f"keys is a list of keys, not {keys!r}")
    texts = (key if isinstance(key, str | bytes) else str(integer("a key that is no text", key)) for key in keys)
    return [bytes(key) if isinstance(key, bytes) else key.encode(errors="surrogateescape") for key in texts]


def _edit(name: str, path: Path, args: dict[str, Any], arrays: Any = None, entries: Any = ()) -> EditResult:
    value = _engine.call(f"edit.{name}", {**args, "path": _engine.file_path(path)}, arrays, entries).value
    lists = {
        name: [base64.b64decode(each).decode(errors="surrogateescape") for each in texts]
        for name, texts in value["lists"].items()
    }
    return EditResult(value["records"], value["freed"], **lists)
