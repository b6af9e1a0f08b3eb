"""Draws batches in the engine."""

import math
from collections import deque
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from larder._engine import Handle
from larder._errors import EngineError, Error
from larder._spans import Array
from larder._state import whole
from larder.replay._options import Generations, finite, first_and_last
from larder.replay._waiting import polls

# The most batches that are drawn ahead of the one that is asked for. The engine sends fewer unless they are small.
_MAX_AHEAD = 15

Parts = Sequence[tuple[dict[str, Any], dict[str, Array]]]
"""A batch's fields and arrays, after those of its next steps if it has any."""


class EmptyError(Error):
    """No step in the window can be drawn. More episodes may change that."""


class Steps(dict[str, Any]):
    """Fields, by name. The first axis is the sample, and with `history` or `unroll` the second is the step.

    A field whose shape varies is a `Ragged` or a list, with the steps of all samples in turn, unless it is padded.
    """

    valid: Array
    """False for a step outside its episode, which is all zeros."""


class Draws(dict[str, Any]):
    """What batches of steps and of games' positions both say of each sample."""

    ids: Array
    """The drawn steps' ids, for `update_priorities`. They outlast refreshes, pruning and compaction."""
    weights: Array
    """The importance weights, which are 1 without priorities."""
    generations: Array
    _names: Array

    def _decoded_names(self) -> list[str]:
        names = self._names.view(f"S{self._names.shape[1]}").reshape(-1)
        return [name.decode(errors="surrogateescape") for name in names.tolist()]


class Batch(Steps, Draws):
    """Samples: each is a step that was drawn, with the steps around it. The drawn one has the index `history`."""

    indexes: Array
    """How many steps of its episode come before the drawn one."""
    terminal: Array
    """Whether the episode ended, or was cut short. Self-play games have it only with `Returns`."""
    choices: Array
    """Random words, to pick an augmentation with."""
    returns: Array
    """With `Returns`, a sample's target is `returns + discounts * value(next)`."""
    discounts: Array
    next: Steps
    """The step to bootstrap from, with its history. Where the episode has ended, its discount is 0."""

    @cached_property
    def episode_ids(self) -> list[str]:
        """The id of each sample's episode."""
        return self._decoded_names()


class Source(Protocol):
    """What a sampler draws from."""

    @property
    def path(self) -> str: ...

    def refresh(self) -> int: ...

    @property
    def _version(self) -> object:
        """Changes at each refresh."""

    def _in_engine(self) -> Handle: ...


class EngineSampler:
    """What the samplers of episodes and of games have in common."""

    _operation: str

    def __init__(self, source: Source, args: dict[str, Any], timeout: float | None) -> None:
        self._source, self._args, self._timeout = source, args, timeout
        self._seed: int = (args["resume"] or {}).get("random", args["seed"])
        self._changes: dict[str, Any] = {}
        self._handle: Handle | None = None
        self._has_history = False  # It has priorities or credit that only its engine knows.
        # A call costs as much as a few hundred samples. So a sampler whose draws follow from its seed alone draws
        # ahead, for as long as its source has this version, and one with priorities sends updates with its next call.
        self._ahead: deque[tuple[int, Parts]] = deque()
        self._version: object = None
        self._more = 0
        self._updates: deque[dict[str, Array]] = deque()

    def _in_engine(self) -> Handle:
        """Return the engine's sampler, and make it if this process has none."""
        dataset = self._source._in_engine()
        if self._handle and self._handle.is_live:
            return self._handle
        if self._has_history:
            raise EngineError(
                f"the priorities or credit of this sampler of {self._source.path!r} were in another process's engine, "
                "or in one that has ended: make a sampler here, and resume it from a state_dict()"
            )
        resume = self._args["resume"]
        args = self._args | {"seed": self._seed, "resume": resume and resume | {"random": self._seed}}
        handle, _ = dataset.create(self._operation, args)
        for name, value in self._changes.items():
            handle.call("sampler.change", {name: value})
        self._handle = handle
        self._ahead.clear()
        return handle

    def _caught_up(self) -> Handle:
        """Return the engine's sampler, once it stands where this one does."""
        handle = self._in_engine()
        if self._ahead:
            handle.call("sampler.reseed", {"seed": self._seed})
            self._ahead.clear()
        while update := self._take_update():
            handle.call("sampler.update", None, update)
        return handle

    def _take_update(self) -> dict[str, Array] | None:
        try:
            return self._updates.popleft()
        except IndexError:
            return None

    def _draw_in_engine(self, timeout: float | None) -> Parts:
        if (version := self._source._version) != self._version:
            self._caught_up()
            self._version, self._more = version, 0
        try:
            self._seed, parts = self._ahead.popleft()
        except IndexError:
            return self._ask() or self._wait(self._timeout if timeout is None else timeout)
        return parts

    def _ask(self) -> Parts | None:
        """Return a new batch, or None if the sampler must wait."""
        args = {"more": self._more} if self._more else None
        reply = self._in_engine().call("sampler.next", args, self._take_update())
        if not reply.value:
            return None
        each = len(reply.parts) // len(reply.value)
        batches = [(seed, reply.parts[i * each : (i + 1) * each]) for i, seed in enumerate(reply.value)]
        (self._seed, parts), *ahead = batches
        self._ahead.extend(ahead)
        if self._args["priorities"] or self._args["max_reuse"]:
            self._has_history = True
        else:
            self._more = min(self._more + 1, _MAX_AHEAD)
        return parts

    def _wait(self, timeout: float | None) -> Parts:
        for _ in polls(self._source.path, timeout):
            self._source.refresh()
            if parts := self._ask():
                return parts
        raise TimeoutError(f"too few new steps came to {self._source.path!r} in {timeout} seconds for max_reuse")

    def update_priorities(self, ids: Any, priorities: Any) -> None:
        """Give steps new priorities, such as the absolute values of their errors.

        Steps that have left the window are ignored. A priority that is negative, infinite or NaN raises `ValueError`,
        and then none is changed. Tensors of PyTorch may be on any device.
        """
        ids, priorities = _flat(ids), _flat(priorities)
        if ids.size and ids.dtype not in (np.int64, np.uint64):
            raise TypeError(f"ids must be 64-bit integers, as in batch.ids, not {ids.dtype}")
        update = {"ids": ids.astype(np.int64), "priorities": (priorities := priorities.astype(np.float64))}
        sound = ids.size == priorities.size > 0 and priorities.min() >= 0 and priorities.max() < math.inf
        if sound and self._has_history and self._args["priorities"] and not self._updates:
            self._updates.append(update)
        else:  # The engine says what is wrong.
            self._caught_up().call("sampler.update", None, update)
        self._has_history = True

    def resize(self, window: int) -> None:
        """Change the window from the next batch on. 0 is all steps."""
        self._change("window", whole("window", window, 0))

    def set_generations(self, generations: Generations) -> None:
        """Change the range of generations from the next batch on."""
        self._change("generations", first_and_last(generations))

    def set_beta(self, beta: float) -> None:
        """Change the priorities' beta, which usually rises to 1 over a run."""
        self._change("beta", finite("beta", beta))

    def _change(self, name: str, value: Any) -> None:
        self._caught_up().call("sampler.change", {name: value})
        self._changes[name] = value

    def state_dict(self) -> dict[str, Any]:
        """Return what `resume=` goes on from, here or in Go, as plain JSON data.

        It has the draws' state, the window, the priorities, the credit, and what was changed by this sampler's methods.
        """
        state: dict[str, Any] = self._caught_up().call("sampler.state").value
        return state

    def load_state_dict(self, state: Mapping[str, Any], *, catch_up: bool = False) -> None:
        """Go on from a state, as a new sampler with `resume=` would. If that fails, nothing changes."""
        args = self._args | {"resume": dict(state), "catch_up": bool(catch_up)}
        self._handle, _ = self._source._in_engine().create(self._operation, args)
        self._args, self._seed, self._changes, self._has_history = args, state["random"], {}, False
        self._ahead.clear()
        self._updates.clear()

    def __getstate__(self) -> dict[str, Any]:
        args = self._args | {"resume": self.state_dict(), "catch_up": False}
        return self._without_engine() | {"_args": args, "_changes": {}, "_has_history": False}

    def _without_engine(self) -> dict[str, Any]:
        return vars(self) | {"_handle": None, "_ahead": deque(), "_updates": deque(), "_version": None}


def _flat(values: Any) -> Array:
    if hasattr(values, "detach"):
        values = values.detach().cpu()
        values = values.double() if values.is_floating_point() else values
    return np.asarray(values).reshape(-1)


class Sampler(EngineSampler):
    """An endless iterator of `Batch`es, from `Episodes.sampler`. Threads may share it, and it can be pickled."""

    _operation = "replay.sampler"

    def __iter__(self) -> "Sampler":
        return self

    def __next__(self) -> Batch:
        return self.next()

    def next(self, timeout: float | None = None) -> Batch:
        """Return a batch, or raise `EmptyError`. A call that fails uses up no draws and no credit.

        With `max_reuse` it may wait for new steps, and raises `TimeoutError` after this timeout or the sampler's.
        """
        *following, (fields, arrays) = self._draw_in_engine(timeout)
        batch = Batch(fields)
        vars(batch).update(arrays)
        for fields, arrays in following:
            batch.next = Steps(fields)
            batch.next.valid = arrays["valid"]
        return batch
