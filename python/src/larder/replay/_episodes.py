"""A dataset of episodes."""

import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from larder import _engine
from larder._conversion import Conversion, Selection
from larder._engine import Handle, Reply
from larder._schema import Field, from_engine
from larder._state import whole
from larder.replay._options import Generations, Growth, Priorities, Returns, Weights, names, option, settings
from larder.replay._sampler import Sampler
from larder.replay._waiting import polls


def open(path: str | os.PathLike[str], *, checksums: bool = True) -> "Episodes":
    """Open the episodes in a store or a folder of shards. The folder may be empty, so a trainer can start first.

    Self-play games are episodes too, and any other dataset reads as episodes of one step.
    """
    handle, _ = _engine.create("replay.open", {"path": _engine.file_path(path), "checksums": bool(checksums)})
    return Episodes(_engine.located(path), handle)


class Episode(dict[str, Any]):
    """An episode's fields, by name. The first axis is the step."""

    id: str
    time: int | None
    """When it was first appended, in nanoseconds since 1970. A plain record has none."""
    generation: int
    terminal: bool
    """Whether it ended, or was cut short."""


def _episode(reply: Reply) -> Episode:
    episode = Episode(reply.fields)
    vars(episode).update(reply.value)
    return episode


def replies(cursor: Handle) -> Iterator[Reply]:
    """Yield the items of one of the engine's cursors."""
    cursor.only_here("a loop over episodes")
    while (reply := cursor.call("cursor.next")).value:
        yield reply


class Episodes:
    """Episodes, as of `open` or the last `refresh`. Its `len` counts steps, and a loop gives episodes, oldest first.

    A pickled or forked one is opened again with the episodes that are there by then.
    """

    def __init__(self, path: str, handle: Handle) -> None:
        self.path = path
        """The absolute path, or the URL."""
        self._handle: Handle | None = handle

    def _in_engine(self) -> Handle:
        if (handle := self._handle) is None:
            raise ValueError(f"the episodes of {self.path!r} are closed")
        return handle

    def _describe(self, member: str) -> Any:
        return self._in_engine().call("replay.describe").value[member]

    def __len__(self) -> int:
        return int(self._describe("count"))

    @property
    def produced(self) -> int:
        """How many steps were ever appended, with those that have since been pruned or deleted."""
        return int(self._describe("produced"))

    @property
    def schema(self) -> dict[str, Field]:
        """The steps' fields, by name. There are none until something has been written."""
        return {field.name: field for field in from_engine(self._describe("schema"))}

    @property
    def metadata(self) -> dict[str, str]:
        """The text that is stored with the dataset."""
        return self._describe("metadata") or {}

    def __repr__(self) -> str:
        return f"<larder.replay.Episodes in {self.path!r}>"

    def refresh(self) -> int:
        """Take in new episodes, drop pruned shards, and return how many steps are new. Samplers follow."""
        return int(self._in_engine().call("replay.refresh").value)

    def wait(self, count: int, timeout: float | None = None) -> None:
        """Refresh until `count` more steps have come, or raise `TimeoutError` after `timeout` seconds."""
        count, start, new = whole("count", count, 0), self.produced, 0
        for _ in polls(self.path, timeout):
            self.refresh()
            if (new := self.produced - start) >= count:
                return
        raise TimeoutError(f"only {new} of {count} new steps came to {self.path!r} in {timeout} seconds")

    def episode(self, id: str) -> Episode:
        """Return the episode that has an id, or raise `KeyError`."""
        return _episode(self._in_engine().call("replay.episode", {"id": checked_id(id)}))

    def __iter__(self) -> Iterator[Episode]:
        return map(_episode, replies(self._in_engine().create("replay.episodes")[0]))

    def stats(self) -> list[dict[str, Any]]:
        """Return for each `generation` its `episodes`, `steps`, `terminal` ones and `episodes_per_hour`."""
        return list(self._in_engine().call("replay.stats").value)

    def sampler(
        self,
        size: int,
        *,
        window: int = 0,
        seed: int = 0,
        history: int = 0,
        unroll: int = 0,
        returns: Returns | None = None,
        priorities: Priorities | None = None,
        weights: Weights | str | None = None,
        growth: Growth | None = None,
        generations: Generations | None = None,
        max_reuse: float | None = None,
        timeout: float | None = None,
        fields: Sequence[str] | None = None,
        convert: Mapping[str, Conversion] | None = None,
        resume: Mapping[str, Any] | None = None,
        catch_up: bool = False,
    ) -> Sampler:
        """Return an endless iterator of batches, drawn with replacement from the newest steps.

        Args:
            size: The samples in a batch.
            window: How many of the newest steps to draw from, counted before any is left out. 0 is all.
            seed: Fixes the draws. Give each rank and worker its own.
            history: How many earlier steps each sample also has, as for a stack of frames.
            unroll: How many later steps it has.
            returns: Adds n-step returns, and the steps to bootstrap from.
            priorities: Draws by priority, in place of uniformly.
            weights: Draws in proportion to a field.
            growth: Makes the window grow from the size that is given.
            generations: Leaves out all others. It is a `range`, or the first and the last, either of which may be None.
            max_reuse: How many samples each new step pays for. Once they are spent, the sampler refreshes the dataset
                and waits for more.
            timeout: The seconds after which that wait raises `TimeoutError`.
            fields: The fields to read. By default all are.
            convert: Changes some fields as they are read.
            resume: A sampler's `state_dict()`. Until the next refresh, the batches are just those that it would have
                given. If steps of its window are gone, this raises `SnapshotError`.
            catch_up: Whether `resume` takes the present window at once, and so needs none of the old steps.
        """
        args = settings(
            size=size,
            window=window,
            seed=seed,
            history=history,
            unroll=unroll,
            growth=growth,
            generations=generations,
            max_reuse=max_reuse,
            weights=weights,
            priorities=priorities,
            resume=resume,
            catch_up=catch_up,
        )
        args["returns"] = option("returns", returns, Returns)
        args["fields"] = None if fields is None else names("fields", fields)
        args["convert"] = Selection((), tuple((convert or {}).items())).for_engine()["convert"]
        sampler = Sampler(self, args, timeout)
        sampler._in_engine()
        return sampler

    def close(self) -> None:
        """Let go of the files. It is safe to call twice."""
        handle, self._handle = self._handle, None
        if handle and handle.is_live:
            handle.call("close")

    def __enter__(self) -> "Episodes":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def checked_id(id: str) -> str:
    """Return an id that a user gave."""
    if not isinstance(id, str):
        raise TypeError(f"an id is text, not {type(id).__name__}")
    id.encode()  # JSON would change a lone surrogate silently.
    return id
