"""One snapshot of a local BinFile dataset, which this process has mapped.

NumPy answers what is quicker to do than to ask: the description, keys and single records. Many records at once go to
the engine. What the engine refuses, NumPy tries too. So damage is reported alike with an engine and without one, and a
forked worker can read a shard that was pruned before its own engine could open it.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

from larder import _engine
from larder._batch import Batch
from larder._conversion import Selection
from larder._engine import Handle
from larder._errors import EngineError, Error
from larder._numpy_epoch import NumpyEpoch
from larder._order import Order
from larder._records import EngineRecords, Run
from larder._spans import Array
from larder._state import Extent, State
from larder._stored import pin_request, source_of
from larder._view import View, open_shards


class LocalRecords(EngineRecords):
    """The records of a `View`. The engine opens them only when it is first asked for some."""

    def __init__(self, view: View, checksums: bool, source: Handle | None = None) -> None:
        self.view, self._checksums, self._snapshot = view, checksums, view.snapshot()
        self.source = source or source_of(view.path, checksums)
        description = {"count": view.count, "schema": None, "metadata": view.metadata}
        super().__init__(view.path, Handle(pin_request(self.source, self._snapshot)), description)
        self.schema = view.schema
        self._engine_can_open = True

    def snapshot(self) -> list[Extent]:
        """Return the id and the number of records of each shard."""
        return self.view.snapshot()

    def pinned(self, snapshot: Sequence[Extent]) -> "LocalRecords":
        """Return a snapshot's records, which may have been written after these."""
        if snapshot == self._snapshot:
            return self
        return LocalRecords(self.view.pinned(snapshot), self._checksums, self.source)

    def refreshed(self) -> tuple["LocalRecords", int]:
        """Return the records that are there now, and how many of them are new."""
        before = self.view
        view = View(self.path, open_shards(self.path, before.all_shards))
        if list(view.all_shards) == list(before.all_shards) and view.snapshot() == self._snapshot:
            return self, 0
        # The engine's dataset can follow along unless all its stores were replaced.
        kept = {shard.store.id for shard in before.all_shards} & {shard.store.id for shard in view.all_shards}
        had: dict[str, list[int]] = {}
        for extent in reversed(before.snapshot()):
            had.setdefault(extent["id"], []).append(extent["records"])
        new = sum(max(0, extent["records"] - (had.get(extent["id"]) or [0]).pop()) for extent in view.snapshot())
        return LocalRecords(view, self._checksums, self.source if kept else None), new

    def key(self, number: int) -> bytes:
        return self.view.key(number, self._checksums)

    def find(self, keys: Sequence[bytes]) -> list[int | None]:
        return list(map(self.view.find, keys))

    def one(self, number: int, selection: Selection) -> dict[str, Any]:
        if selection.conversions or self._is_slow_in_numpy:
            return super().one(number, selection)
        return self.view.one(number, selection.names, self._checksums)

    def many(self, numbers: Array, selection: Selection) -> Batch:
        if selection.conversions:
            return super().many(numbers, selection)
        if self._uses_engine():
            try:
                return super().many(numbers, selection)
            except (Error, OSError) as error:
                self._refused(error)
        return self._many_in_numpy(numbers, selection)

    def _many_in_numpy(self, numbers: Array, selection: Selection) -> Batch:
        batch = Batch(self.view.many(numbers, dict.fromkeys(selection.names), self._checksums))
        batch.numbers = numbers
        return batch

    def plan(self, state: State, rank: int, size: int, ranks: int, *, resume: bool) -> tuple[State, int]:
        if state["version"] > 1 or (size, ranks) != (state["size"], state["ranks"]):
            return super().plan(state, rank, size, ranks, resume=resume)
        state = state.copy()
        state["snapshot"] = self.snapshot()
        total = -(-Order(state, rank).length // size)
        if state["batch"] > total + 1:
            raise ValueError(f"the resume state is at batch {state['batch']}, and the epoch has only {total}")
        return state, max(0, total - state["batch"])

    def epoch(self, state: State, rank: int, selection: Selection, workers: int) -> Run:
        in_engine = super().epoch(state, rank, selection, workers)
        if selection.conversions or state["version"] > 1:
            return in_engine
        in_numpy = NumpyEpoch(lambda numbers: self._many_in_numpy(numbers, selection), state, rank)

        def run(left: range) -> Iterator[Batch]:
            if self._uses_engine():
                try:
                    for batch in in_engine(left):
                        left = left[1:]
                        yield batch
                except (Error, OSError) as error:
                    self._refused(error)
            yield from in_numpy.run(left)

        return run

    def _uses_engine(self) -> bool:
        if self._engine_can_open and not self.handle.is_live:
            self._engine_can_open = self.count > 0 and _engine.available()
        return self._engine_can_open

    def _refused(self, error: Exception) -> None:
        """Leave a read to NumPy, and all later ones too if the engine could not even open the records."""
        if isinstance(error, EngineError):
            raise error
        self._engine_can_open = self.handle.is_live

    @cached_property
    def _is_slow_in_numpy(self) -> bool:
        """Whether a record has the one codec that NumPy must decode an element at a time."""
        if self._uses_engine():
            try:
                codecs = self.handle.call("dataset.codecs").value
                return any("entropy" in chain for chains in codecs.values() for chain in chains)
            except (Error, OSError) as error:
                self._refused(error)
        return False
