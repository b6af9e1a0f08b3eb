"""The dataset at a path or a URL."""

import copy
import os
import time
from collections.abc import Sequence
from typing import Any, cast

from larder import _engine
from larder._errors import BackendError
from larder._local import LocalRecords
from larder._paths import absolute
from larder._state import Extent, State, checked_snapshot, whole
from larder._stored import StoredRecords, source_of
from larder._view import View, open_shards
from larder._views import Viewable

# The least time between two refreshes of `wait`. A server is asked less often.
_POLL_SECONDS = 0.05
_REMOTE_POLL_SECONDS = 0.5

# A folder with more shards is left to the engine, which opens each only when it is read.
_MAX_MAPPED_SHARDS = 1024

Records = LocalRecords | StoredRecords


def open(path: str | os.PathLike[str], *, checksums: bool = True) -> "Dataset":
    """Open a dataset for reading: a store of any backend, a folder of shards, or an s3:// or hdfs:// URL.

    A folder may be empty, and writers may be at work. Each record's checksum is checked when it is read, unless
    `checksums` is false. No file is made or changed.
    """
    return Dataset(_open_records(_engine.located(path), bool(checksums)), bool(checksums))


def _open_records(path: str, checksums: bool, snapshot: Sequence[Extent] | None = None) -> Records:
    if not (_has_many_shards(path) and _engine.available()):
        try:
            return LocalRecords(View(path, open_shards(absolute(path)), snapshot), checksums)
        except BackendError as error:
            if not _engine.available():
                raise BackendError(f"Larder's engine would read this ({_engine.HOW_TO_INSTALL}). {error}") from None
    return StoredRecords.pin(path, source_of(path, checksums), snapshot=snapshot)


def _has_many_shards(path: str) -> bool:
    return os.path.isdir(path) and sum(not name.endswith(".index") for name in os.listdir(path)) > _MAX_MAPPED_SHARDS


class Dataset(Viewable):
    """The records of a store or a folder, as of `larder.open` or the last `refresh`.

    - `ds[3]` and `ds["key"]` give one record, as a dict of arrays.
    - `ds[[3, 1, 4]]`, `ds[:100]` and `ds[["a", "b"]]` give many, as a `Batch` of contiguous arrays.

    Threads and forked processes may share a dataset. A pickled one is opened again, with the same records.
    """

    def __init__(self, records: Records, checksums: bool) -> None:
        super().__init__(records)
        self._checksums = checksums
        self._pinned = False

    @property
    def _records(self) -> Records:
        return cast(Records, super()._records)

    @property
    def _view(self) -> View:
        """The records as NumPy reads them, if they are `LocalRecords`."""
        return cast(LocalRecords, self._records).view

    @property
    def path(self) -> str:
        """The absolute path of the store or folder, or its URL."""
        return self._path

    def snapshot(self) -> list[Extent]:
        """Return which records the dataset has now, as plain JSON data for `pin` here or in Go."""
        return self._records.snapshot()

    def pin(self, snapshot: Sequence[Extent]) -> "Dataset":
        """Return a dataset of exactly a snapshot's records, which cannot be refreshed."""
        pinned = copy.copy(self)
        pinned._current, pinned._pinned = self._records.pinned(checked_snapshot(snapshot)), True
        return pinned

    def _records_of(self, state: State) -> Records:
        # The engine refuses a view's state, and says why.
        return self._records if "view" in state else self._records.pinned(state["snapshot"])

    def refresh(self) -> int:
        """Take in the whole batches and the shards that are new, and drop the shards that were removed.

        Return how many records are new. Record numbers may shift. If this fails, the dataset stays as it was.
        """
        before = self._records
        if self._pinned:
            raise ValueError("a pinned dataset keeps its records; refresh the one that it was pinned from")
        after, new = before.refreshed()
        outgrown = isinstance(after, LocalRecords) and len(after.view.all_shards) > _MAX_MAPPED_SHARDS
        if outgrown and _engine.available():
            mapped, after = after, StoredRecords.pin(self._path, after.source, refresh=True)
            new += max(0, after.count - mapped.count)
        self._current = after
        return new

    def wait(self, count: int, timeout: float | None = None) -> None:
        """Refresh until `count` more records have come, or raise `TimeoutError` after `timeout` seconds."""
        count, start = whole("count", count, 0), time.monotonic()
        pause = _POLL_SECONDS if os.path.isabs(self._path) else _REMOTE_POLL_SECONDS
        new = self.refresh()
        while new < count:
            if timeout is not None and time.monotonic() - start >= timeout:
                raise TimeoutError(f"only {new} of {count} new records came to {self._path!r} in {timeout} seconds")
            time.sleep(pause if timeout is None else min(pause, timeout))
            new += self.refresh()

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_current": self.snapshot(), "_known": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        Dataset.__init__(self, _open_records(state["_path"], state["_checksums"], state["_current"]), True)
        vars(self).update(state, _current=self._current)
