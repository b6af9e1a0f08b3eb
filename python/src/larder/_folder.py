"""Opens the shards that a dataset has at one moment, beside writers and edits."""

import os
from collections.abc import Sequence

from larder._binfile import Store
from larder._errors import CorruptError, corrupt
from larder._ledger import read_ledger
from larder._paths import finished_shards, is_folder, list_shards, require_binfile
from larder._shard import Shard


def open_shards(path: str, earlier: Sequence[Shard] = ()) -> list[Shard]:
    """Return the shards that are at a path now. Those that were open before are only read on from their ends."""
    known = {shard.store.path: shard for shard in earlier}
    if not is_folder(path):
        return [shard] if (shard := _open(path, known)) else []
    while True:
        changes = read_ledger(path).changes
        try:
            shards = _open_folder(path, known)
        except (FileNotFoundError, CorruptError):
            if read_ledger(path).changes == changes:
                raise
            continue
        # An edit that committed meanwhile may have left us with some old shards and some new.
        if shards is not None and read_ledger(path).changes == changes:
            return shards


def _open_folder(folder: str, known: dict[str, Shard]) -> list[Shard] | None:
    """Return the shards of one listing, or None if one of them has been removed since."""
    names = os.listdir(folder)
    # The ledger is read after the listing, so it knows every edit that has an output there.
    paths = list_shards(folder, read_ledger(folder).visible(folder, names))
    finished, shards = finished_shards(paths), []
    for path in paths:
        try:
            shard = _open_finished(path, known) if path in finished else _open(path, known)
        except FileNotFoundError:
            if os.path.lexists(path):
                raise
            return None
        if shard:
            shards.append(shard)
    _check_counts(shards)
    return shards


def _open(path: str, known: dict[str, Shard]) -> Shard | None:
    """Return a store as it is now, and note it in `known`. A file of no bytes is a store of no records."""
    if path in known:
        known[path] = known[path].refreshed()
        return known[path]
    require_binfile(path)
    if os.path.getsize(path):
        known[path] = Shard(Store(path))
    return known.get(path)


def _open_finished(path: str, known: dict[str, Shard]) -> Shard | None:
    """Open a shard that should have been closed. It must end with a mark, unless some writer has it after all."""
    for _ in range(2):  # The writer may close it between the two checks.
        shard = _open(path, known)
        if (shard and shard.store.ends_with_mark) or os.path.lexists(path + ".lock"):
            return shard
    raise corrupt(path, os.path.getsize(path), "the shard was closed, and has been cut short since")


def _check_counts(shards: Sequence[Shard]) -> None:
    """Raise an error if a shard has fewer records than the next one of its writer says."""
    # Of the copies of one store, the longest speaks for it.
    stores = {shard.store.id: shard.store for shard in sorted(shards, key=lambda shard: shard.store.count)}
    for shard in shards:
        if shard.previous and (store := stores.get(shard.previous.id)) and store.count < shard.previous.records:
            cause = f"the shard has been cut short: it has {store.count} records, and had {shard.previous.records}"
            raise corrupt(store.path, os.path.getsize(store.path), cause)
