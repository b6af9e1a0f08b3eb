"""One rank's batches of one epoch."""

import os
import warnings
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

from larder._batch import Batch
from larder._records import Run
from larder._shared import SharedWords
from larder._state import State, integer, start_of, whole

if TYPE_CHECKING:
    from larder._readable import Readable

# The words that a loader's workers share: the epoch, and whether its first and last batches have been read by index.
_EPOCH, _READ_FIRST, _READ_LAST = range(3)

_REPEATED = (
    "these batches come in the same order as in the last pass; "
    "call set_epoch(epoch) on them before each pass, also when a DataLoader reads them"
)


class _Plan(NamedTuple):
    state: State
    """The place before the first batch that is left."""
    left: range
    """The indexes of those batches in the epoch."""


class Batches:
    """The batches that are left of an epoch, as `Dataset.batches` returns them.

    Iterate over it, or ask for a batch by its index: it is also a map-style dataset of batches, which worker processes
    can share out. It keeps the records that the dataset had when it was made.
    """

    def __init__(self, dataset: "Readable", state: State, left: int, rank: int, workers: int) -> None:
        self._dataset, self._rank, self._workers = dataset, rank, workers
        self._first = self._latest = _Plan(state, range(state["batch"], state["batch"] + left))
        self._shared = SharedWords([state["epoch"], False, False])
        # What reads by index, and the plan that it was made for.
        self._by_index: tuple[_Plan, Run] | None = None
        self._iterated = False

    def set_epoch(self, epoch: int) -> None:
        """Go on to another epoch of the same records, which is shuffled differently. Call it before each pass.

        It reaches a `DataLoader`'s workers, also persistent ones. The epoch of a resume state goes on where it was, and
        any other starts at its first batch.
        """
        epoch = whole("epoch", epoch, 0)
        if self._shared.owner != os.getpid():
            self._shared = SharedWords([epoch, False, False])  # A child that chooses its own epochs stops following.
        self._shared[_EPOCH] = epoch
        self._shared[_READ_FIRST] = self._shared[_READ_LAST] = self._iterated = False

    def _plan(self) -> _Plan:
        """Return the plan of the epoch that was last set, here or by the parent process."""
        epoch = self._shared[_EPOCH]
        for plan in self._first, self._latest:
            if plan.state["epoch"] == epoch:
                return plan
        state = start_of(self._first.state, epoch)
        state, left = self._dataset._records.plan(state, self._rank, state["size"], state["ranks"], resume=True)
        self._latest = plan = _Plan(state, range(left))
        return plan

    def _run(self, plan: _Plan, workers: int) -> Run:
        records = self._dataset._records
        return records.epoch(plan.state, self._rank, self._dataset._selection(records), workers)

    def __len__(self) -> int:
        return len(self._plan().left)

    def __iter__(self) -> Iterator[Batch]:
        plan = self._plan()
        # Whoever also indexes the batches treats them as a list, and expects a list to repeat.
        if self._iterated and plan.state["shuffle"] and not self._by_index:
            warnings.warn(_REPEATED, stacklevel=2)
        for index, batch in zip(plan.left, self._run(plan, self._workers)(plan.left), strict=False):
            self._iterated = index == plan.left[-1]
            yield _placed(batch, plan.state, index)

    def __getitem__(self, index: int) -> Batch:
        index, plan = integer("a batch's index", index), self._plan()
        if not -len(plan.left) <= index < len(plan.left):
            raise IndexError(f"there is no batch {index} among {len(plan.left)}")
        if plan.state["shuffle"]:
            self._watch_passes(index, len(plan.left))
        if not (by_index := self._by_index) or by_index[0] is not plan:
            # A loader's worker skips the batches of the others, so reading ahead would be wasted there.
            by_index = self._by_index = plan, self._run(plan, self._workers if self._shared.owner == os.getpid() else 0)
        wanted = plan.left[index:][:1]
        return _placed(next(by_index[1](wanted)), plan.state, wanted.start)

    def _watch_passes(self, index: int, count: int) -> None:
        """Warn when a loader, in any of its processes, starts on an epoch that it has been through."""
        shared = self._shared
        if index == 0:
            repeated = shared[_READ_FIRST] and shared[_READ_LAST]
            shared[_READ_FIRST] = True
            if repeated:
                shared[_READ_LAST] = False
                warnings.warn(_REPEATED, stacklevel=3)
        elif index == count - 1:
            shared[_READ_LAST] = True

    def __repr__(self) -> str:
        return f"<larder.Batches: {len(self)} left of epoch {self._shared[_EPOCH]}>"

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_by_index": None}


def _placed(batch: Batch, state: State, index: int) -> Batch:
    batch.state = state.copy()
    batch.state["batch"] = index + 1
    return batch
