"""Records that the engine reads: a view's, or one snapshot of a dataset's."""

import base64
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from larder._batch import Batch, samples
from larder._conversion import Selection
from larder._engine import Handle, Request
from larder._schema import Schema, from_engine
from larder._spans import Array
from larder._state import State

# The most batches that one call asks for. The engine sends fewer unless they are tiny.
_BATCHES_AT_ONCE = 256

Run = Callable[[range], Iterator[Batch]]
"""Gives a range of an epoch's batches, each with its numbers and repeats."""


class EngineRecords:
    """Records numbered from 0. They never change, so threads and forked processes can share them without a lock."""

    def __init__(self, path: str, handle: Handle, description: Mapping[str, Any]) -> None:
        self.path = path
        self.handle = handle
        """Stands for a `reader.Source`."""
        self.count: int = description["count"]
        self.schema: Schema = from_engine(description["schema"])
        self.metadata: dict[str, str] = description["metadata"] or {}
        self._readings: dict[Selection, Handle] = {}

    def reading(self, selection: Selection) -> Handle:
        """Return the engine's object that reads a selection. It is made when it is first called."""
        if not (handle := self._readings.get(selection)):
            handle = self._readings[selection] = Handle(Request("reading.open", self.handle, selection.for_engine()))
        return handle

    def key(self, number: int) -> bytes:
        """Return a record's key, or b"" if it has none."""
        return base64.b64decode(self.handle.call("source.key", {"number": number}).value)

    def find(self, keys: Sequence[bytes]) -> list[int | None]:
        """Return the number of the first record that has each key."""
        numbers = self.handle.call("source.find", None, {"keys": keys}).arrays["numbers"]
        return [None if number < 0 else number for number in numbers.tolist()]

    def one(self, number: int, selection: Selection) -> dict[str, Any]:
        """Return a record."""
        return samples(self.many(np.array([number], np.int64), selection), 1)[0]

    def many(self, numbers: Array, selection: Selection) -> Batch:
        """Return the records that have some int64 numbers."""
        batch = self.reading(selection).call("reading.gather", None, {"numbers": numbers}).fields
        batch.numbers = numbers
        return batch

    def plan(self, state: State, rank: int, size: int, ranks: int, *, resume: bool) -> tuple[State, int]:
        """Return the state that an epoch starts at, and how many batches are left.

        A new epoch takes only its settings from `state`. One that is resumed may go on with another size or ranks.
        """
        args = {"state": state, "resume": resume, "rank": rank, "size": size, "ranks": ranks}
        plan = self.handle.call("source.plan", args).value
        return plan["state"], plan["left"]

    def epoch(self, state: State, rank: int, selection: Selection, workers: int) -> Run:
        """Return what reads the batches of an epoch that was planned."""
        args = {"state": state, "rank": rank, "workers": workers}
        epoch = Handle(Request("epoch.open", self.reading(selection), args))

        def run(left: range) -> Iterator[Batch]:
            def ask() -> Any:
                most = min(len(left), _BATCHES_AT_ONCE)
                return epoch.start("epoch.read", {"index": left.start, "most": most}) if left else None

            pending = ask()
            while pending:
                reply = pending.result()
                left = left[len(reply.parts) :]
                pending = ask()  # The engine reads on while the caller trains.
                for part, repeats in zip(reply.parts, reply.value, strict=True):
                    batch = part.fields
                    batch.numbers, batch.repeats = part.arrays["numbers"], repeats
                    yield batch

        return run
