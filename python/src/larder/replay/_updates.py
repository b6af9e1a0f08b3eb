"""Holds back an update of priorities, to send it with the sampler's next call.

A call of its own would cost more than the update does. But a refusal must raise from the method that caused it, so only
what the engine is certain to accept is held back.
"""

import threading
from collections.abc import Sequence
from typing import Any

import numpy as np

from larder._engine import Handle, Reply
from larder._engine.layout import Entry, Tensor
from larder._spans import Array


class Updates:
    """What a sampler with priorities, in one engine, has still to be told."""

    def __init__(self) -> None:
        self._lock = threading.Lock()  # Keeps the updates of threads in order.
        self._held: Sequence[Entry] = ()

    def call(self, sampler: Handle, operation: str) -> Reply:
        """Call a method that first makes the update. After a failure that is sent again, which does no harm."""
        with self._lock:
            reply = sampler.call(operation, None, None, self._held)
            self._held = ()
            return reply

    def add(self, sampler: Handle, update: Sequence[Entry]) -> None:
        """Make an update, now or later."""
        ids, priorities = update[0].tensors[0], update[1].tensors[0]
        # The last byte of a float64 has its sign, and is 127 in an infinity or a NaN. NumPy would be slower to tell.
        last_bytes = bytes(priorities.data[7::8])
        with self._lock:
            if self._held:
                sampler.call("sampler.update", None, None, self._held)
                self._held = ()
            if ids.shape == priorities.shape and last_bytes.isascii() and 127 not in last_bytes:
                self._held = update
            else:
                sampler.call("sampler.update", None, None, update)


def copy_of(ids: Any, priorities: Any) -> Sequence[Entry]:
    """Return an update as the engine takes it, in memory that the caller cannot change."""
    ids, priorities = _on_cpu(ids), _on_cpu(priorities).astype(np.float64, copy=False)
    if ids.size and ids.dtype not in (np.int64, np.uint64):
        raise TypeError(f"ids must be 64-bit integers, as in batch.ids, not {ids.dtype}")
    return (
        Entry("ids", "array", [Tensor("int64", (ids.size,), False, ids.tobytes())]),
        Entry("priorities", "array", [Tensor("float64", (priorities.size,), False, priorities.tobytes())]),
    )


def _on_cpu(values: Any) -> Array:
    if hasattr(values, "detach"):
        values = values.detach().cpu()
        values = values.double() if values.is_floating_point() else values
    return np.asarray(values)
