"""A dataset of games."""

import os
from collections.abc import Iterator, Mapping
from typing import Any

from larder import _dataset, _engine
from larder._engine import Handle, Request
from larder._errors import SnapshotError
from larder._local import LocalRecords
from larder._state import whole
from larder._view import View
from larder.replay._episodes import checked_id, replies
from larder.replay._options import Generations, Growth, Priorities, Weights, settings
from larder.selfplay._draws import SPLITS, Split
from larder.selfplay._game import Game, unpack
from larder.selfplay._sampler import Sampler
from larder.selfplay._spec import STORED_FIELDS, Spec, read_spec
from larder.selfplay._window import Timeline, Window

_MAX_ROWS = 1 << 24
_NO_SNAPSHOT = object()


def open(path: str | os.PathLike[str], *, checksums: bool = True) -> "Games":
    """Open the games in a store or a folder of shards. The folder may be empty, so a trainer can start first."""
    return Games(_dataset.open(path, checksums=checksums))


class Games:
    """The positions of self-play games, as of `open` or the last `refresh`.

    A pickled one is opened again with the games that are there by then, since older shards may have been pruned.
    """

    def __init__(self, dataset: _dataset.Dataset) -> None:
        self.dataset = dataset
        """The positions as ordinary records."""
        self._timelines: dict[tuple[str, str], Timeline] = {}
        # The engine's games follow the dataset: `_followed` is the snapshot that they were last moved to.
        opening = {"path": _engine.file_path(dataset.path), "checksums": dataset._checksums}
        self._handle = Handle(Request("selfplay.open", None, opening))
        self._followed: object = _NO_SNAPSHOT
        _ = self.spec

    @property
    def path(self) -> str:
        """The absolute path of the store or folder, or its URL."""
        return self.dataset.path

    @property
    def _suits_numpy(self) -> bool:
        """Whether NumPy has the records mapped, and would not leave out fields of the game's own."""
        records = self.dataset._records
        own = any(field.name not in STORED_FIELDS for field in records.schema)
        return isinstance(records, LocalRecords) and not (own and _engine.available())

    def _has_followed(self) -> bool:
        """Return whether the engine's games, if they are live, have just the dataset's records."""
        return self.dataset._current is self._followed

    def _follow(self) -> Handle:
        """Return the engine's games, with just the dataset's records."""
        if not (self._has_followed() and self._handle.is_live):
            records = self.dataset._records
            self._handle.call("selfplay.move", {"snapshot": records.snapshot()})
            self._followed = records
        return self._handle

    def _in_engine(self) -> Handle:
        """Do the same, but refresh first if shards were pruned before the engine could open them."""
        try:
            return self._follow()
        except SnapshotError:
            self.refresh()
            return self._follow()

    def _call(self, operation: str, args: Mapping[str, Any] | None = None) -> Any:
        return self._in_engine().call(operation, args)

    @property
    def spec(self) -> Spec | None:
        """The game, or None until a folder has its first shard."""
        if isinstance(self.dataset._records, LocalRecords):
            return read_spec(self.dataset._view)
        said = self._call("selfplay.spec").value
        if not said["game"]:
            return None
        return Spec(
            said["game"], tuple(said["input_bool_shape"]), said["input_scalar_count"], tuple(said["policy_shape"])
        )

    @property
    def produced(self) -> int:
        """How many positions were ever appended, with those that have since been pruned or deleted."""
        return int(self._call("selfplay.produced").value)

    def game(self, id: str) -> Game:
        """Return the game that has an id, or raise `KeyError`."""
        return unpack(self._call("selfplay.game", {"id": checked_id(id)}), self.dataset.schema)

    def __iter__(self) -> Iterator[Game]:
        """Yield the games, oldest first."""
        schema = self.dataset.schema
        return (unpack(reply, schema) for reply in replies(self._in_engine().create("selfplay.games")[0]))

    def stats(self) -> list[dict[str, Any]]:
        """Return each `generation`'s `games`, `root_wdl`, `games_per_hour` and what else `larder info` shows."""
        return list(self._call("selfplay.stats").value)

    def __len__(self) -> int:
        return len(self.dataset)

    def __repr__(self) -> str:
        return f"<larder.selfplay.Games in {self.dataset.path!r}>"

    def refresh(self) -> int:
        """Take in new games, drop pruned shards, and return how many positions are new. Samplers follow."""
        self._followed = _NO_SNAPSHOT  # A resumed sampler moves on even if nothing is new.
        return self.dataset.refresh()

    def wait(self, count: int, timeout: float | None = None) -> None:
        """Refresh until `count` more positions have come, or raise `TimeoutError` after `timeout` seconds."""
        self._followed = _NO_SNAPSHOT
        self.dataset.wait(count, timeout)

    def sampler(
        self,
        size: int,
        *,
        window: int = 0,
        seed: int = 0,
        skip_final: bool = False,
        skip_fast: bool = False,
        split: Split | None = None,
        validation_share: float = 0.0,
        unroll: int = 0,
        packed: bool = False,
        dense: bool = False,
        symmetries: bool = False,
        history: int = 0,
        priorities: Priorities | None = None,
        weights: Weights | str | None = None,
        growth: Growth | None = None,
        generations: Generations | None = None,
        max_reuse: float | None = None,
        timeout: float | None = None,
        resume: Mapping[str, Any] | None = None,
        catch_up: bool = False,
    ) -> Sampler:
        """Return an endless iterator of batches, drawn with replacement.

        The arguments from `symmetries` on need the engine. Those after it are as for `larder.replay.Episodes.sampler`.

        Args:
            size: The samples in a batch.
            window: How many of the newest positions to draw from, counted before any is skipped. 0 is all.
            seed: Fixes the draws. Give each rank and worker its own.
            skip_final: Whether to leave out final positions.
            skip_fast: Whether to leave out positions whose search was not full.
            split: "training" or "validation", to draw from those games only. It needs a `validation_share`.
            unroll: How many following positions of its game each sample also has.
            packed: Whether planes stay eight to a byte.
            dense: Whether to add a dense policy beside the padded one.
            symmetries: Whether to turn and mirror each sample at random, as a square board allows: its planes, its
                moves, and those of its own fields that end in the board's two axes. The policy must be the squares in C
                order, and perhaps a pass.
        """
        if split not in SPLITS:
            raise ValueError(f'split must be "training" or "validation", not {split!r}')
        if split and not 0 < validation_share < 1:
            raise ValueError(f"a split needs a validation_share between 0 and 1, not {validation_share}")
        if validation_share and not split:
            raise ValueError("a validation_share needs a split")
        size = whole("size", size, 1, _MAX_ROWS)
        args = settings(
            size=size,
            window=window,
            seed=seed,
            history=history,
            unroll=whole("unroll", unroll, 0, _MAX_ROWS // size - 1),
            growth=growth,
            generations=generations,
            max_reuse=max_reuse,
            weights=weights,
            priorities=priorities,
            resume=resume,
            catch_up=catch_up,
        )
        switches = {"skip_final": skip_final, "skip_fast": skip_fast, "packed": packed, "dense": dense}
        args |= {name: bool(value) for name, value in (switches | {"symmetries": symmetries}).items()}
        args |= {"split": SPLITS.index(split), "validation_share": float(validation_share)}
        return Sampler(self, args, timeout)

    def _window(self, view: View, size: int) -> Window:
        if not 0 < size < view.count:
            return Window(view, None, view.count)
        timelines = {}
        for shard, extent in zip(view.shards, view.snapshot(), strict=True):
            name = shard.store.path, shard.store.id
            timeline = self._timelines.get(name)
            if not timeline or timeline.count != extent["records"]:
                earlier = timeline if timeline and timeline.count < extent["records"] else None
                timeline = Timeline(View(view.path, [shard], [extent]), self.dataset._checksums, earlier)
            timelines[name] = timeline
        self._timelines = timelines
        return Window(view, list(timelines.values()), size)

    def close(self) -> None:
        """Let go of the files."""
        self.dataset.close()
        self._timelines, self._followed = {}, _NO_SNAPSHOT
        if self._handle.is_live:
            self._handle.call("close")

    def __enter__(self) -> "Games":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        return _reopen, (self.dataset.path, self.dataset._checksums)


def _reopen(path: str, checksums: bool) -> Games:
    return open(path, checksums=checksums)
