"""Draws batches of positions: in the engine, or in NumPy where that has the options and the engine cannot help."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

from larder import _engine
from larder._errors import EngineError, Error
from larder._state import whole
from larder.replay._sampler import Draws, EngineSampler
from larder.selfplay._draws import NumpySampler

if TYPE_CHECKING:
    from larder.selfplay._games import Games

# The options that NumPy's sampler lacks.
_ENGINES_OPTIONS = "history", "growth", "generations", "max_reuse", "weights", "priorities", "resume", "symmetries"


class Batch(Draws):
    """Arrays whose first axis is the sample. With `history` or `unroll`, the second is the step.

    - `planes`: bools in the game's shape, or bytes if `packed`
    - `input_scalars`, `scalars` (see `SCALAR_NAMES`) and `movers`
    - `moves` and `policy`: as wide as the most moves in a row, and filled with -1 and 0
    - `dense_policy`: in the game's policy shape, if `dense`
    - `valid`: false for a step outside its game, in which all else is 0
    - `records`: record numbers, or -1 where not valid
    - `choices`: one random word for each sample, whatever its steps, to pick a symmetry with
    - the game's own fields

    Its attributes `game_ids`, `generations`, `ids` and `weights` have an entry for each sample, and need the engine.
    """

    @cached_property
    def game_ids(self) -> list[str]:
        """The id of each sample's game."""
        return self._decoded_names()

    def __getattr__(self, name: str) -> Any:
        if name in Draws.__annotations__:
            raise EngineError(
                f"NumPy drew this batch, and ids and generations need the engine: {_engine.HOW_TO_INSTALL}"
            )
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")


class Sampler(EngineSampler):
    """An endless iterator of `Batch`es, from `Games.sampler`. Give each thread and process its own, and a seed."""

    _operation = "selfplay.sampler"

    def __init__(self, games: "Games", args: dict[str, Any], timeout: float | None) -> None:
        super().__init__(games, args, timeout)
        self._games = games
        self._numpy = NumpySampler(games, args)
        if self._needs_engine:
            self._in_engine()

    @property
    def _needs_engine(self) -> bool:
        asked = any(self._args[name] for name in _ENGINES_OPTIONS) or "generations" in self._changes
        return asked or not self._games._suits_numpy

    @property
    def state(self) -> int:
        """The seed with which a new sampler, here or in Go, makes the same draws. `state_dict` has all the rest."""
        return self._seed

    def resize(self, window: int) -> None:
        """Change the window from the next batch on. 0 is all positions."""
        window = whole("window", window, 0)
        if self._handle or self._needs_engine:
            super().resize(window)
        self._changes["window"] = window

    def __iter__(self) -> "Sampler":
        return self

    def __next__(self) -> Batch:
        return self.next()

    def next(self, timeout: float | None = None) -> Batch:
        """Return a batch, or raise `EmptyError`. A call that fails uses up no draws and no credit.

        With `max_reuse` it may wait for new games, and raises `TimeoutError` after this timeout or the sampler's.
        """
        try:
            handle = self._handle
            if not (handle and handle.is_live and self._games._has_followed()):
                handle = self._in_engine_if_any()
            if handle:
                reply = self._draw_in_engine(handle, timeout)
                batch = Batch(reply.fields)
                batch.__dict__ = reply.arrays
                return batch
        except (Error, OSError) as error:
            # NumPy tries what the engine refuses, so damage is reported alike with an engine and without one.
            if isinstance(error, EngineError) or self._needs_engine:
                raise
        self._handle = None  # Its seed is about to be out of date.
        fields, self._seed = self._numpy.next(self._seed, self._changes.get("window", self._args["window"]))
        return Batch(fields)

    def _in_engine_if_any(self) -> _engine.Handle | None:
        if not self._needs_engine:
            if not _engine.available():
                return None
            self._games._follow()  # Where this fails, NumPy still has the pruned shards mapped.
        return self._in_engine()

    def __getstate__(self) -> dict[str, Any]:
        # A plain sampler goes on with the games that are there by then, and so needs no engine.
        exact = any(self._args[name] for name in _ENGINES_OPTIONS)
        return super().__getstate__() if exact else vars(self) | {"_handle": None, "_updates": None}
