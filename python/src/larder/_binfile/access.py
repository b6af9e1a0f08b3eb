"""The two ways to reach a store's records: through a mapping, or on a network file system by plain reads.

A program such as `cp` can write another store over an open file. Its records check out, and may lie at the same
offsets. So records are copied out, and count only if some other bytes are afterwards still what they were.
"""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import BinaryIO, TypeVar

import numpy as np

from larder._binfile.mapping import FileWatch
from larder._binfile.records import HAS_KEY, Framing, Records
from larder._binfile.scan import Header, Read
from larder._errors import corrupt
from larder._spans import Array, Spans

_T = TypeVar("_T")
_SAMPLE = 16
_FIRST_READ = 4096
_CUT = "the file was cut while it was open"
_OVERWRITTEN = "other bytes were written over the store while it was open"


def reader(file: BinaryIO) -> Read:
    """Return a function that reads a file at any offset."""

    def read(offset: int, size: int) -> bytes:
        file.seek(offset)
        return file.read(size)

    return read


class Fingerprint:
    """The end of a store's header, which tells it from others, and its last bytes, which tell it from its copies."""

    def __init__(self, path: str, header: Header, end: int, read: Read) -> None:
        self._path = path
        # The header's part comes from the id, since the file may have changed already.
        id_at = header.end - 4 - len(header.id)
        self._samples = (id_at, header.id[:_SAMPLE].encode()), (end - _SAMPLE, read(end - _SAMPLE, _SAMPLE))

    def matches(self, read: Read) -> bool:
        """Report whether a file still has these bytes."""
        (id_at, id_start), (tail_at, tail) = self._samples
        return read(id_at, _SAMPLE) == id_start and read(tail_at, _SAMPLE) == tail

    def check(self, read: Read) -> None:
        """Raise an error unless a file still has these bytes."""
        if not self.matches(read):
            raise corrupt(self._path, 0, _OVERWRITTEN)


class MappedAccess:
    """Reads records through a mapping."""

    def __init__(self, path: str, data: Array, framing: Framing, watch: FileWatch, fingerprint: Fingerprint) -> None:
        self._path, self._view, self._watch, self._fingerprint = path, data.data, watch, fingerprint
        self._records = Records(path, data, framing)

    def _read(self, offset: int, size: int) -> bytes:
        return bytes(self._view[offset : offset + size])

    def _guarded(self, copy: Callable[[], _T]) -> _T:
        if self._watch.is_cut():
            raise corrupt(self._path, 0, _CUT)
        try:
            return copy()
        finally:
            self._fingerprint.check(self._read)

    def with_file(self, use: Callable[[Read], _T]) -> _T:
        """Call a function that reads the store's bytes."""
        return self._guarded(lambda: use(self._read))

    def keys(self, offsets: Iterable[int], check: bool) -> list[bytes]:
        """Return each record's key, which is empty if it has none."""
        return self._guarded(lambda: [self._records.key(offset, check) for offset in offsets])

    def key(self, offset: int, check: bool) -> bytes:
        """Return one record's key."""
        return self.keys([offset], check)[0]

    def payloads(self, offsets: Iterable[int], check: bool) -> list[memoryview]:
        """Return a copy of each record's payload."""
        return self._guarded(lambda: [memoryview(bytes(lent)) for lent in self._records.payloads(offsets, check)])

    def gather(self, offsets: Array, check: bool) -> Spans:
        """Return the payloads of many records in one buffer."""
        return self._guarded(lambda: self._records.gather(offsets, check))


class PlainAccess:
    """Has the methods of MappedAccess. It opens the file for each call, so that it holds no descriptor."""

    def __init__(self, path: str, end: int, framing: Framing, fingerprint: Fingerprint) -> None:
        self._path, self._end, self._framing, self._fingerprint = path, end, framing, fingerprint
        self._place = os.path.abspath(path)

    @contextmanager
    def _opened(self) -> Iterator[Read]:
        with open(self._place, "rb", buffering=0) as file:
            try:
                yield reader(file)
            finally:
                self._fingerprint.check(reader(file))

    def _record(self, read: Read, offset: int) -> Records:
        """Read the record at an offset, as far as its lengths lead within the store."""
        width, room = self._framing.width, self._end - offset
        data = read(offset, min(_FIRST_READ, room))
        size = 4
        for _ in range(2 if int.from_bytes(data[:4], "little") & HAS_KEY else 1):
            size += width + int.from_bytes(data[size : size + width], "little")
            if size <= room and len(data) < size + width:
                data = read(offset, min(size + width, room))
        return Records(self._path, np.frombuffer(data, np.uint8), self._framing, offset)

    def with_file(self, use: Callable[[Read], _T]) -> _T:
        with self._opened() as read:
            return use(read)

    def keys(self, offsets: Iterable[int], check: bool) -> list[bytes]:
        with self._opened() as read:
            return [self._record(read, offset).key(0, check) for offset in offsets]

    def key(self, offset: int, check: bool) -> bytes:
        return self.keys([offset], check)[0]

    def payloads(self, offsets: Iterable[int], check: bool) -> list[memoryview]:
        with self._opened() as read:
            return [self._record(read, offset).payloads([0], check)[0] for offset in offsets]

    def gather(self, offsets: Array, check: bool) -> Spans:
        return Spans.join(self.payloads(offsets.tolist(), check))
