"""One snapshot of a local BinFile dataset, which this process has mapped.

NumPy answers what is quicker to do than to ask: the description, keys and single raw records. The rest goes to the
engine. What the engine refuses, NumPy tries too. So damage is reported alike with an engine and without one, and a
forked worker can read a shard that was pruned before its own engine could open it.
"""

from collections.abc import Iterator, Sequence
from typing import Any

from larder import _engine
from larder._batch import Batch, memory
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

# Batches below both of these are cheaper to cut from a larger one.
_TINY_RECORDS = 128
_TINY_BYTES = 128 << 10


class LocalRecords(EngineRecords):
    """The records of a `View`. The engine opens them only when it is first asked for some."""

    def __init__(self, view: View, checksums: bool, source: Handle | None = None) -> None:
        self.view, self._checksums, self._snapshot = view, checksums, view.snapshot()
        self.source = source or source_of(view.path, checksums)
        description = {"count": view.count, "schema": None, "metadata": view.metadata}
        super().__init__(view.path, Handle(pin_request(self.source, self._snapshot)), description)
        self.schema = view.schema
        self._engine_can_open = True
        self._is_compressed: bool | None = None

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
        return LocalRecords(view, self._checksums, self.source if kept else None), view.gained(before)

    def key(self, number: int) -> bytes:
        return self.view.key(number, self._checksums)

    def find(self, keys: Sequence[bytes]) -> list[int | None]:
        return list(map(self.view.find, keys))

    def one(self, number: int, selection: Selection) -> dict[str, Any]:
        if selection.conversions or self._is_slow_in_numpy():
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
        if state["version"] > 1:
            return in_engine
        by_numbers = NumpyEpoch(lambda numbers: self.many(numbers, selection), state, rank)

        def run(left: range) -> Iterator[Batch]:
            # The engine's own loop reads ahead, but it is slow to start for one batch and to send many tiny ones.
            if left and workers <= 1:
                first, left = next(by_numbers.run(left[:1])), left[1:]
                tiny = state["size"] < _TINY_RECORDS and memory(first) < _TINY_BYTES and not selection.conversions
                yield first
                if tiny:
                    yield from by_numbers.run(left)
                    return
            if selection.conversions:
                yield from in_engine(left)
                return
            try:
                for batch in in_engine(left) if self._uses_engine() else ():
                    left = left[1:]
                    yield batch
            except (Error, OSError) as error:
                self._refused(error)
            yield from by_numbers.run(left)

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

    def _is_slow_in_numpy(self) -> bool:
        """Return whether records are compressed, so that a call costs less than decoding one here."""
        if self._is_compressed is None:
            codecs: dict[str, list[str]] = {}
            try:
                codecs = self.handle.call("dataset.codecs").value if self._uses_engine() else {}
            except (Error, OSError) as error:
                self._refused(error)
            self._is_compressed = any(chain != "raw" for chains in codecs.values() for chain in chains)
        return self._is_compressed
