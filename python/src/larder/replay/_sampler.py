"""Draws batches in the engine."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, Protocol

from larder._engine import Handle, Reply
from larder._errors import EngineError, Error
from larder._spans import Array
from larder._state import whole
from larder.replay._options import Generations, finite, first_and_last
from larder.replay._updates import Updates, copy_of
from larder.replay._waiting import polls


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

    def _in_engine(self) -> Handle: ...


class EngineSampler:
    """What the samplers of episodes and of games have in common."""

    _operation: str

    def __init__(self, source: Source, args: dict[str, Any], timeout: float | None) -> None:
        self._source, self._args, self._timeout = source, args, timeout
        self._seed: int = (args["resume"] or {}).get("random", args["seed"])
        self._changes: dict[str, Any] = {}
        self._handle: Handle | None = None
        self._updates: Updates | None = None
        self._has_history = False  # It has priorities or credit that only its engine knows.
        self._keeps_history = bool(args["priorities"] or args["max_reuse"])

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
        self._adopt(handle)
        return handle

    def _adopt(self, handle: Handle) -> None:
        self._updates, self._handle = Updates() if self._args["priorities"] else None, handle

    def _call(self, handle: Handle, operation: str) -> Reply:
        return self._updates.call(handle, operation) if self._updates else handle.call(operation)

    def _draw_in_engine(self, handle: Handle, timeout: float | None) -> Reply:
        reply = self._call(handle, "sampler.next")
        if not reply.arrays:
            reply = self._wait(self._timeout if timeout is None else timeout)
        self._seed = reply.arrays.pop("seed")
        self._has_history = self._keeps_history
        return reply

    def _wait(self, timeout: float | None) -> Reply:
        for _ in polls(self._source.path, timeout):
            self._source.refresh()
            reply = self._call(self._in_engine(), "sampler.next")
            if reply.arrays:
                return reply
        raise TimeoutError(f"too few new steps came to {self._source.path!r} in {timeout} seconds for max_reuse")

    def update_priorities(self, ids: Any, priorities: Any) -> None:
        """Give steps new priorities, such as the absolute values of their errors.

        Steps that have left the window are ignored. A priority that is negative, infinite or NaN raises `ValueError`,
        and then none is changed. Tensors of PyTorch may be on any device.
        """
        update, handle = copy_of(ids, priorities), self._in_engine()
        if self._updates:
            self._updates.add(handle, update)
        else:
            handle.call("sampler.update", fields=update)  # The engine says why not.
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
        self._in_engine().call("sampler.change", {name: value})
        self._changes[name] = value

    def state_dict(self) -> dict[str, Any]:
        """Return what `resume=` goes on from, here or in Go, as plain JSON data.

        It has the draws' state, the window, the priorities, the credit, and what was changed by this sampler's methods.
        """
        state: dict[str, Any] = self._call(self._in_engine(), "sampler.state").value
        return state

    def load_state_dict(self, state: Mapping[str, Any], *, catch_up: bool = False) -> None:
        """Go on from a state, as a new sampler with `resume=` would. If that fails, nothing changes."""
        args = self._args | {"resume": dict(state), "catch_up": bool(catch_up)}
        handle, _ = self._source._in_engine().create(self._operation, args)
        self._adopt(handle)
        self._args, self._seed, self._changes, self._has_history = args, state["random"], {}, False

    def __getstate__(self) -> dict[str, Any]:
        args = self._args | {"resume": self.state_dict(), "catch_up": False}
        return vars(self) | {"_args": args, "_changes": {}, "_handle": None, "_updates": None, "_has_history": False}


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
        reply = self._draw_in_engine(self._in_engine(), timeout)
        batch = Batch(reply.fields)
        batch.__dict__ = reply.arrays
        for part in reply.parts:
            batch.next = Steps(part.fields)
            batch.next.valid = part.arrays["valid"]
        return batch
