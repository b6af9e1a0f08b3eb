"""Reads an epoch by working out its record numbers in NumPy."""

from collections.abc import Callable, Iterator

import numpy as np

from larder._batch import Batch, memory, part
from larder._errors import CorruptError
from larder._order import Order
from larder._spans import Array
from larder._state import State

# The order is worked out for about this many positions at a time, which spreads the cost of NumPy's calls.
_POSITIONS_AT_ONCE = 16384

# For the same reason, iterating reads small batches several at a time, up to about this many records and bytes.
_RECORDS_AT_ONCE = 2048
_BYTES_AT_ONCE = 2 << 20

# glibc gives free memory back to the system once there is twice as much as the largest block that was ever freed.
# Freeing one untouched block now keeps every batch from paying page faults for the same temporary arrays.
np.empty(8 * _BYTES_AT_ONCE, np.uint8)


class NumpyEpoch:
    """One rank's batches, of the records that `many` gives by their numbers."""

    def __init__(self, many: Callable[[Array], Batch], state: State, rank: int) -> None:
        self._many, self._size, self._order = many, state["size"], Order(state, rank)
        self._known: tuple[int, Array] = -1, np.empty(0, np.int64)

    def run(self, left: range) -> Iterator[Batch]:
        """Give a range of the batches."""
        ahead = 1
        while left:
            now, left = left[:ahead], left[ahead:]
            try:
                batches = self._read(now)
            except CorruptError:
                # The batches before the damaged one are still due.
                yield from (self._read(range(index, index + 1))[0] for index in now)
                continue
            each = memory(batches[0]) + 1
            ahead = max(1, min(2 * ahead, _RECORDS_AT_ONCE // self._size, _BYTES_AT_ONCE // each))
            yield from batches

    def _numbers(self, start: int, stop: int) -> Array:
        """Return the record numbers at a range of positions."""
        first, numbers = self._known
        if not first <= start <= stop <= first + len(numbers):
            first, numbers = start, self._order.numbers(start, min(stop + _POSITIONS_AT_ONCE, self._order.length))
            self._known = first, numbers
        return numbers[start - first : stop - first].copy()

    def _read(self, indices: range) -> list[Batch]:
        size, order = self._size, self._order
        first = indices.start * size
        whole = self._many(self._numbers(first, min(indices.stop * size, order.length)))
        batches = []
        for index in indices:
            start, stop = index * size, min((index + 1) * size, order.length)
            batch = whole if len(indices) == 1 else part(whole, start - first, stop - first)
            batch.repeats = max(0, stop - max(start, order.share))
            batches.append(batch)
        return batches
