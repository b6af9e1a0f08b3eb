"""A snapshot of one store."""

import os
from bisect import bisect_left
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import BinaryIO, TypeVar

import numpy as np

from larder._binfile.access import Fingerprint, MappedAccess, PlainAccess, reader
from larder._binfile.index import BadIndexError, Index
from larder._binfile.mapping import FileWatch, map_file, on_network
from larder._binfile.records import RESERVED
from larder._binfile.scan import Header, Read, Scan, read_header
from larder._errors import corrupt
from larder._spans import Array

_T = TypeVar("_T")
_MAX_ROOM = 1 << 28


@dataclass(frozen=True)
class _Table:
    """Where the records are. An index has the first of them, and scanning found the rest."""

    index: Index | None
    scanned: Array
    reserved: tuple[int, ...]
    end: int
    marked: bool
    """Whether a mark ends there."""
    keys: list[tuple[int, dict[bytes, int]]] = field(default_factory=lambda: [(0, {})])
    """One entry, filled in by lookups: how many scanned records have been read, and the number for each key."""

    @property
    def indexed(self) -> int:
        return self.index.numbered if self.index else 0

    def __len__(self) -> int:
        return self.indexed + len(self.scanned)

    def offset(self, number: int) -> int:
        if self.index and number < self.index.numbered:
            return self.index.offset(number)
        return int(self.scanned[number - self.indexed])

    def offsets(self, numbers: Array) -> Array:
        if not self.index:
            return self.scanned.take(numbers)
        if not len(self.scanned):
            return self.index.offsets(numbers)
        offsets = self.scanned.take(numbers - self.indexed, mode="clip")
        early = numbers < self.indexed
        offsets[early] = self.index.offsets(numbers[early])
        return offsets

    def extended(self, path: str, header: Header, read: Read, size: int) -> "_Table":
        """Return a table that also has the whole batches between this one's end and `size`."""
        scan = Scan(path, header, read, size, self.end, (len(self), len(self.reserved)))
        scan.run()
        if scan.end == self.end:
            return self
        scanned = np.concatenate([self.scanned, np.frombuffer(scan.numbered, np.int64)])
        reserved = self.reserved + tuple(scan.reserved)
        return _Table(self.index, scanned, reserved, scan.end, scan.mark_end == scan.end, list(self.keys))


def _empty_table(header: Header) -> _Table:
    return _Table(None, np.empty(0, np.int64), (), header.end, marked=False)


def _first_table(path: str, header: Header, file: BinaryIO) -> _Table:
    """Find a store's records, through its index as far as that serves."""
    read, table, promised = reader(file), _empty_table(header), 0
    try:
        index = Index(path + ".index")
        if index.names(read):
            promised = index.numbered
            if index.covers(read, os.fstat(file.fileno()).st_size):
                table = _Table(index, table.scanned, index.reserved_offsets(), index.end, marked=True)
    except BadIndexError:
        pass
    table = table.extended(path, header, read, os.fstat(file.fileno()).st_size)
    if len(table) < promised:
        cause = f"the file has lost its end: it has {len(table)} records, and its index counts {promised}"
        raise corrupt(path, table.end, cause)
    return table


def _map(file: BinaryIO, end: int, earlier: Array | None) -> Array | None:
    """Return a mapping of a file's first bytes, or None if it should be read without one."""
    if earlier is None:
        return None if on_network(file.fileno()) else map_file(file.fileno(), end)
    # A file that has grown once gets room to go on.
    return earlier if len(earlier) >= end else map_file(file.fileno(), end, room=min(end, _MAX_ROOM))


class Store:
    """The whole batches that a checked BinFile had when it was opened. It holds no file open and takes no lock."""

    def __init__(self, path: str, earlier: "Store | None" = None) -> None:
        """Open a store. What an earlier snapshot found in the same file is not looked for again."""
        self.path = path
        with open(path, "rb", buffering=0) as file:
            read = reader(file)
            self._header = read_header(path, read)
            status = os.fstat(file.fileno())
            self._file = status.st_dev, status.st_ino
            self._modified = status.st_mtime_ns
            self.id = self._header.id
            if earlier and (earlier._file, earlier.id) == (self._file, self.id):
                if status.st_size < earlier._table.end:
                    raise corrupt(path, status.st_size, "the file has lost its end since it was opened")
                if not earlier._fingerprint.matches(read):
                    earlier = None  # It is a copy of the store that has grown apart.
            else:
                earlier = None

            self._origin: object = earlier._origin if earlier else object()
            """What the snapshots share that have each grown out of the last."""
            if earlier:
                self._table: _Table = earlier._table.extended(path, self._header, read, status.st_size)
            else:
                self._table = _first_table(path, self._header, file)
            self._fingerprint: Fingerprint = Fingerprint(path, self._header, self._table.end, read)
            self._mapping: Array | None = _map(file, self._table.end, earlier._mapping if earlier else None)
            self.ends_with_mark = self._table.marked and self._table.end >= status.st_size
            """Whether the file ends as a writer that closed it leaves it."""

        self.records: MappedAccess | PlainAccess
        end, framing = self._table.end, self._header.framing
        if self._mapping is None:
            self.records = PlainAccess(path, end, framing, self._fingerprint)
        else:
            # Only batches that count are read through the mapping, and recovery never cuts those.
            watch = FileWatch(path, status, end)
            self.records = MappedAccess(path, self._mapping[:end], framing, watch, self._fingerprint)
        self.count = len(self._table)
        """The number of numbered records."""
        self.reserved = self._table.reserved
        """The offsets of the reserved records."""

    def continues(self, earlier: "Store") -> bool:
        """Report whether this snapshot has grown out of another."""
        return earlier._origin is self._origin

    def refreshed(self) -> "Store":
        """Return a snapshot of what is at the path now, which is this one if nothing has changed."""
        status = os.stat(self.path)
        same_file = (status.st_dev, status.st_ino) == self._file
        if same_file and (status.st_size, status.st_mtime_ns) == (self._table.end, self._modified):
            return self
        return Store(self.path, self)

    def offset(self, number: int) -> int:
        """Return where a record starts."""
        return self._ask(lambda table: table.offset(number))

    def offsets(self, numbers: Array) -> Array:
        """Return where many records start."""
        return self._ask(lambda table: table.offsets(numbers))

    def find(self, key: bytes) -> int | None:
        """Return the number of the record with a key."""
        return self._ask(lambda table: self._find(table, key)) if key and not key.startswith(RESERVED) else None

    def _find(self, table: _Table, key: bytes) -> int | None:
        for offset in table.index.candidates(key) if table.index else ():
            # A record with the key's hash and another key may be the one that is wanted, damaged.
            if self.records.key(offset, check=False) == key or self.records.key(offset, check=True) == key:
                return bisect_left(range(table.indexed), offset, key=table.offset)
        done, numbers = table.keys[0]
        if done < len(table.scanned):
            # Later snapshots share the dict, and only ever add higher numbers to it.
            keys = self.records.keys(table.scanned[done:].tolist(), check=False)
            for number, found_key in enumerate(keys, start=table.indexed + done):
                numbers.setdefault(found_key, number)
            table.keys[0] = len(table.scanned), numbers
        found = numbers.get(key)
        return found if found is not None and found < self.count else None

    def _ask(self, question: Callable[[_Table], _T]) -> _T:
        """Put a question to the table. If a page of the index turns out to be bad, scan the store and ask again."""
        with suppress(BadIndexError):
            if self._table.index:
                self._table.index.check_file()
            return question(self._table)
        empty, end = _empty_table(self._header), self._table.end
        table = self.records.with_file(lambda read: empty.extended(self.path, self._header, read, end))
        if len(table) != self.count:
            raise corrupt(self.path, table.end, f"only {len(table)} of its {self.count} records are left")
        self._table = table
        return question(table)
