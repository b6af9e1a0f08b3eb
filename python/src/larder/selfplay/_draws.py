"""Draws positions uniformly with NumPy alone, as docs/replay-format.md defines it."""

from typing import TYPE_CHECKING, Any, Literal
from zlib import crc32

import numpy as np

from larder._order import GOLDEN, draws, mix
from larder._spans import Array
from larder._state import MAX_WORD
from larder._view import View
from larder.replay._sampler import EmptyError
from larder.selfplay._rows import read_samples
from larder.selfplay._spec import IS_FINAL, IS_FULL_SEARCH, Spec, read_spec
from larder.selfplay._window import Window

if TYPE_CHECKING:
    from larder.selfplay._games import Games

Split = Literal["training", "validation"]

# In the order of Go's selfplay.Split.
SPLITS = None, "training", "validation"

_DRAWS_BEFORE_SEARCH = 4096
_MAX_DRAWS_AT_ONCE = 16384


class NumpySampler:
    """Makes the batches that the engine does, for the options that the first release had."""

    def __init__(self, games: "Games", args: dict[str, Any]) -> None:
        self._games, self._size, self._unroll = games, args["size"], args["unroll"]
        self._skip_final, self._skip_fast = args["skip_final"], args["skip_fast"]
        self._split, self._share = SPLITS[args["split"]], args["validation_share"]
        self._packed, self._dense = args["packed"], args["dense"]
        self._known: tuple[Any, Window, Spec] | None = None

    def next(self, seed: int, window_size: int) -> tuple[dict[str, Array], int]:
        """Return a batch and the seed of the next, or raise `EmptyError`."""
        view, check = self._games.dataset._view, self._games.dataset._checksums
        wanted = view.snapshot(), window_size
        if not self._known or self._known[0] != wanted:
            if not view.count or not (spec := read_spec(view)):
                raise EmptyError(f"{view.path!r} has no games yet; wait for some")
            self._known = wanted, self._games._window(view, window_size), spec
        _, window, spec = self._known
        numbers, words, state = self._draw(view, window, seed, check)
        batch = read_samples(view, spec, numbers, self._unroll, packed=self._packed, dense=self._dense, check=check)
        batch["choices"] = mix(words)
        return batch, state

    def _draw(self, view: View, window: Window, seed: int, check: bool) -> tuple[Array, Array, int]:
        """Return a batch's record numbers, the words that drew them, and the state after the last."""
        numbers, words = [], []
        drawn, taken, searched = 0, 0, False
        while taken < self._size:
            wanted = self._size - taken
            # Draw a little more than the share that was eligible so far calls for.
            count = min(wanted * (drawn + 1) // (taken + 1) * 9 // 8 + 8, _MAX_DRAWS_AT_ONCE)
            tried = draws(seed + drawn * GOLDEN & MAX_WORD, count)
            candidates = window.numbers((tried % np.uint64(window.size)).view(np.int64))
            fair = tried >= np.uint64((1 << 64) % window.size)
            kept = np.flatnonzero(fair & self._eligible(view, candidates, check))[:wanted]
            numbers.append(candidates[kept])
            words.append(tried[kept])
            taken += len(kept)
            drawn += int(kept[-1]) + 1 if len(kept) == wanted else count
            if not taken and drawn >= _DRAWS_BEFORE_SEARCH and not searched:
                self._require_eligible(view, window, check)
                searched = True
        return np.concatenate(numbers), np.concatenate(words), seed + drawn * GOLDEN & MAX_WORD

    def _require_eligible(self, view: View, window: Window, check: bool) -> None:
        for start in range(0, window.size, _MAX_DRAWS_AT_ONCE):
            positions = np.arange(start, min(start + _MAX_DRAWS_AT_ONCE, window.size))
            if self._eligible(view, window.numbers(positions), check).any():
                return
        raise EmptyError(f"none of the {window.size} positions in the window of {view.path!r} is eligible")

    def _eligible(self, view: View, numbers: Array, check: bool) -> Array:
        eligible = np.ones(len(numbers), bool)
        if self._split:
            sums = [crc32(view.key(number, check).rpartition(b"/")[0]) for number in numbers.tolist()]
            lots = (mix(np.array(sums, np.uint64)) >> np.uint64(11)) / 2.0**53
            eligible = (lots < self._share) == (self._split == "validation")
        if self._skip_final or self._skip_fast:
            scalars = np.asarray(view.many(numbers[eligible], ["scalars"], check)["scalars"])
            final, full = scalars[:, IS_FINAL] != 0, scalars[:, IS_FULL_SEARCH] != 0
            eligible[eligible.copy()] = np.where(final, not self._skip_final, full | (not self._skip_fast))
        return eligible

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_known": None}
