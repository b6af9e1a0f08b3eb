"""What edits record: a folder's ledger, and the lineage in each shard that they make. See docs/ledger-format.md."""

import json
import os
import re
import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from larder._errors import CorruptError, MalformedError, newer

_DIRECTORY = ".ledger"
_FILE_NAME = re.compile(r"\d{9,}")
_FIRST_LINE = re.compile(rb"larder ledger (\d{1,9}) ([0-9a-f]{8})\n")
_OUTPUT = re.compile(r"(?s).+\.e([0-9a-f]{12})(?:[.-](?!.*\.e).*)?")
_MAX_SIZE = 256 << 20
_MAX_RECORDS = 1 << 53


def output_token(name: str) -> str | None:
    """Return the token of the edit that made a shard, going by its name."""
    found = _OUTPUT.fullmatch(name)
    return found[1] if found else None


@dataclass(frozen=True)
class Ledger:
    """Which of a folder's shards count. The defaults stand for a folder with no ledger."""

    changes: int = 0
    """A listing holds if this was the same before and after it."""
    uncommitted: frozenset[str] = frozenset()
    """The tokens of the edits whose outputs do not count."""
    inputs: Mapping[str, str | None] = field(default_factory=dict)
    """The shards that a committed edit retires, each with the output that will be renamed over it, if any."""
    outputs: frozenset[str] = frozenset()
    """The other shards that count in their place."""

    def visible(self, folder: str, names: Sequence[str]) -> list[str]:
        """Return a folder's entries without the shards that do not count."""
        listed = set(names)
        if missing := self.outputs - listed:
            raise FileNotFoundError(f"{folder!r} lacks the shard {min(missing)!r}, which an unfinished edit made")
        retired = {name for name, successor in self.inputs.items() if not successor or successor in listed}
        return [name for name in names if name not in retired and output_token(name) not in self.uncommitted]


def read_ledger(folder: str) -> Ledger:
    """Return a folder's newest ledger."""
    directory, missed = os.path.join(folder, _DIRECTORY), None
    while True:
        try:
            name = max(filter(_FILE_NAME.fullmatch, os.listdir(directory)), key=int, default=None)
        except (FileNotFoundError, NotADirectoryError):
            name = None
        if name is None:
            return Ledger()
        path = os.path.join(directory, name)
        try:
            with open(path, "rb") as file:
                return _parse_ledger(path, int(name), file.read(min(os.fstat(file.fileno()).st_size, _MAX_SIZE)))
        except FileNotFoundError:
            if name == missed:
                raise
            missed = name  # A later ledger has taken its place.


def _parse_ledger(path: str, number: int, data: bytes) -> Ledger:
    line = _FIRST_LINE.match(data)
    if line and int(line[1]) > 1:
        raise newer(f"the ledger {path!r}", int(line[1]))
    if not line or line[1] != b"1" or int(line[2], 16) != zlib.crc32(data[line.end() :]):
        raise _damaged(path, "its checksum does not match")
    try:
        ledger = json.loads(data[line.end() :])
        if ledger["number"] != number:
            raise _damaged(path, f"it is ledger {ledger['number']!r}")
        edit, uncommitted = ledger.get("edit") or {}, set(ledger.get("abandoned", ()))
        if not edit.get("committed"):
            return Ledger(ledger["changes"], frozenset(uncommitted | ({edit["token"]} if edit else set())))
        inputs = {shard["name"]: shard.get("successor") for shard in edit.get("inputs", ())}
        return Ledger(ledger["changes"], frozenset(uncommitted), inputs, frozenset(edit.get("outputs", ())))
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
        raise _damaged(path, "it is malformed") from None


def _damaged(path: str, cause: str) -> CorruptError:
    error = CorruptError(f"the ledger {path!r} is damaged: {cause}")
    error.path = path
    return error


class Origin(NamedTuple):
    """A store to which records were first appended, and the numbers there of those that are left."""

    id: str
    runs: list[range]


class Place(NamedTuple):
    """The first `records` records of the store `id` are in a shard, from number `at` on."""

    id: str
    at: int
    records: int


@dataclass(frozen=True)
class Lineage:
    """Where the records of a shard were before. It is empty unless an edit made the shard."""

    origins: tuple[Origin, ...] = ()
    parents: tuple[Place, ...] = ()

    def count(self) -> int:
        """Return how many records the shard was made with."""
        return sum(len(run) for origin in self.origins for run in origin.runs)

    def places(self) -> Iterator[Place]:
        """Yield where each earlier store is now."""
        yield from self.parents
        at, parents = 0, {parent.id for parent in self.parents}
        for origin in self.origins:
            if origin.id not in parents:
                intact = origin.runs[0].stop if origin.runs and origin.runs[0].start == 0 else 0
                yield Place(origin.id, at, intact)
            at += sum(map(len, origin.runs))


def parse_lineage(store_id: str, payload: bytes) -> Lineage:
    """Return the lineage of a store, which is empty if the record was copied from another."""
    try:
        lineage = json.loads(payload)
        if lineage["id"] != store_id:
            return Lineage()
        origins = (Origin(str(each["id"]), [_run(*run) for run in each["runs"]]) for each in lineage["origins"])
        parents = lineage.get("parents", ())
        return Lineage(
            tuple(origins), tuple(Place(str(p["id"]), _number(p["at"]), _number(p["records"])) for p in parents)
        )
    except (ValueError, TypeError, KeyError, RecursionError):
        raise MalformedError("the lineage is malformed") from None


def parse_previous(payload: bytes) -> Place:
    """Return the id and the count that a shard gives for its writer's shard before it."""
    try:
        previous = json.loads(payload)
        return Place(str(previous["id"]), 0, _number(previous["records"]))
    except (ValueError, TypeError, KeyError, RecursionError):
        raise MalformedError("the record of the previous shard is malformed") from None


def _run(start: Any, records: Any) -> range:
    return range(_number(start), start + _number(records))


def _number(value: Any) -> int:
    if not isinstance(value, int) or not 0 <= value <= _MAX_RECORDS:
        raise ValueError(value)
    return value
