"""One snapshot of the dataset at a path or a URL, which the engine has opened."""

from collections.abc import Mapping, Sequence
from typing import Any

from larder import _engine
from larder._engine import Handle, Request
from larder._errors import SnapshotError
from larder._records import EngineRecords
from larder._state import Extent


def source_of(path: str, checksums: bool) -> Handle:
    """Return the engine's open dataset, which snapshots are pinned from. It is opened when it is first called."""
    return Handle(Request("dataset.open", None, {"path": _engine.file_path(path), "checksums": checksums}))


def pin_request(source: Handle, snapshot: Sequence[Extent]) -> Request:
    """Return the call that makes exactly a snapshot's records, in any engine."""
    return Request("dataset.pin", source, {"snapshot": snapshot})


class StoredRecords(EngineRecords):
    """A snapshot of a dataset on any backend."""

    def __init__(self, path: str, source: Handle, handle: Handle, description: Mapping[str, Any]) -> None:
        super().__init__(path, handle, description)
        self.source = source
        self._snapshot: list[Extent] = description["snapshot"]
        self._produced: int = description["produced"]

    @classmethod
    def pin(cls, path: str, source: Handle, via: Handle | None = None, **args: Any) -> "StoredRecords":
        """Return the records that the engine's "dataset.pin" gives, when called on `via` or else on the source."""
        handle, reply = (via or source).create("dataset.pin", {**args, "describe": True})
        handle.recipe = pin_request(source, reply.value["snapshot"])
        return cls(path, source, handle, reply.value)

    def snapshot(self) -> list[Extent]:
        """Return the id and the number of records of each shard."""
        return [extent.copy() for extent in self._snapshot]

    def pinned(self, snapshot: Sequence[Extent]) -> "StoredRecords":
        """Return a snapshot's records, which may have been written after these."""
        if snapshot == self._snapshot:
            return self
        try:
            # The source may have let go of pruned shards that these records still hold.
            return self.pin(self.path, self.source, self.handle, snapshot=snapshot)
        except SnapshotError:
            return self.pin(self.path, self.source, snapshot=snapshot)

    def refreshed(self) -> tuple["StoredRecords", int]:
        """Return the records that are there now, and how many of them are new."""
        after = self.pin(self.path, self.source, refresh=True)
        return after, max(0, after._produced - self._produced)
