"""Reads the index beside a store. It is only a cache: whatever is wrong with it, the store is scanned instead."""

import os
import struct
from bisect import bisect_right
from collections.abc import Iterator
from itertools import count
from typing import NamedTuple
from zlib import crc32

import numpy as np

from larder._binfile.mapping import FileWatch, map_file, on_network
from larder._binfile.scan import Read
from larder._spans import Array, unaligned

_FIRST_MAGIC = b"LRDRIDX1"
_LATER_MAGIC = b"LRDRSEG1"
_PAGE = 1024
_OFFSETS_PER_PAGE = 170
_SLOTS_PER_PAGE = 102
_SAMPLE = 192
_MAX_COPIED = 16 * _PAGE  # Up to this size, reading the file is cheaper than mapping it.
_HEADER = struct.Struct(f"<8sIQQ32xQQ8xI?{_SAMPLE}sQQ")
_SLOT = struct.Struct("<IIH")
_INTACT = 0x2144DF1C  # The CRC-32 of any bytes that are followed by their own.
_WORD = 0xFFFFFFFF


class BadIndexError(Exception):
    """The index cannot be used."""


class _Header(NamedTuple):
    """A segment's header. `keys` counts its own, and the rest describes the store up to its end."""

    magic: bytes
    salt: int
    reserved: int
    keys: int
    end: int
    numbered: int
    last_sum: int
    checked_store: bool
    first_bytes: bytes
    start: int
    previous: int


class _Segment:
    """Where the offsets and the hash table of a run of records are."""

    def __init__(self, header: _Header, first: int) -> None:
        self.first, self.homes = first, header.keys + header.keys // 4
        self.entry = max(header.start, 1) * _OFFSETS_PER_PAGE + header.reserved
        """The entry of its first record, counting offsets from the start of the file."""
        self.table = -(-(self.entry + header.numbered - first) // _OFFSETS_PER_PAGE)
        self.least_end = self.table + (self.homes // _SLOTS_PER_PAGE + 1 if self.homes else 0)


class Index:
    """An index in memory. Each page is checked when it is first used."""

    def __init__(self, path: str) -> None:
        self._mapped: FileWatch | None = None
        try:
            if not os.path.isfile(path):
                raise BadIndexError
            with open(path, "rb", buffering=0) as file:
                status = os.fstat(file.fileno())
                if status.st_size <= _MAX_COPIED or on_network(file.fileno()):
                    data = np.frombuffer(file.read(), np.uint8)
                else:
                    data = map_file(file.fileno(), status.st_size)
                    self._mapped = FileWatch(path, status, status.st_size)
        except OSError as error:
            raise BadIndexError from error
        if len(data) < _PAGE:
            raise BadIndexError
        self._view, self._words = data.data, unaligned(data, "<i8")
        self._checked = np.zeros(len(data) // _PAGE, bool)
        self._last = self._header(0)
        if self._last.magic != _FIRST_MAGIC or crc32(self._view[:_PAGE]) != _INTACT:
            raise BadIndexError
        self._start = bytes(self._view[:12])
        self._segments = self._find_segments()
        self.reserved, self.end, self.numbered = self._last.reserved, self._last.end, self._last.numbered
        self._firsts = [segment.first for segment in self._segments]

    def _header(self, page: int) -> _Header:
        return _Header(*_HEADER.unpack_from(self._view, page * _PAGE))

    def _find_segments(self) -> list[_Segment]:
        first = self._last
        segments = [_Segment(first, 0)]
        # The last header ends the file, unless a writer is adding a segment or died doing so.
        page = len(self._checked) - 1
        while page > segments[0].least_end and self._view[page * _PAGE : page * _PAGE + 8] != _LATER_MAGIC:
            page -= 1
        if page <= segments[0].least_end:
            return segments
        self._check(page)
        self._last = header = self._header(page)
        while page:
            if not header.previous < header.start <= page:
                raise BadIndexError
            if header.previous:
                self._check(header.previous)
            before = self._header(header.previous)
            segments.insert(1, _Segment(header, before.numbered))
            if before.numbered > header.numbered or segments[1].least_end > page:
                raise BadIndexError
            page, header = header.previous, before
        return segments

    def check_file(self) -> None:
        """Raise an error if the file has been cut or written over since it was mapped."""
        if self._mapped and (self._mapped.is_cut() or self._view[:12] != self._start):
            raise BadIndexError

    def names(self, read: Read) -> bool:
        """Report whether the store starts as the one that was indexed did."""
        size = min(_SAMPLE, self.end)
        return bool(self._last.checked_store and size and read(0, size) == self._last.first_bytes[:size])

    def covers(self, read: Read, size: int) -> bool:
        """Report whether the store of this size still has all that was indexed."""
        sample = min(_SAMPLE, self.end)
        return (
            self.reserved + self.numbered < self.end <= size
            and self._segments[0].table <= len(self._checked)
            and crc32(read(self.end - sample, sample)) == self._last.last_sum
        )

    def _check(self, page: int) -> None:
        if page >= len(self._checked):
            raise BadIndexError
        if not self._checked[page]:
            if crc32(self._view[page * _PAGE : (page + 1) * _PAGE], self._last.salt + page & _WORD) != _INTACT:
                raise BadIndexError
            self._checked[page] = True

    def _offset(self, entry: int) -> int:
        page, place = divmod(entry, _OFFSETS_PER_PAGE)
        self._check(page)
        at = page * _PAGE + place * 6
        return int.from_bytes(self._view[at : at + 6], "little")

    def reserved_offsets(self) -> tuple[int, ...]:
        """Return the offsets of the reserved records."""
        end = self._segments[-1].entry
        return tuple(map(self._offset, range(end - self.reserved, end)))

    def offset(self, number: int) -> int:
        """Return the offset of a numbered record."""
        segment = self._segments[bisect_right(self._firsts, number) - 1]
        return self._offset(segment.entry + number - segment.first)

    def offsets(self, numbers: Array) -> Array:
        """Return the offsets of many numbered records."""
        if len(self._segments) == 1:
            entries = numbers + self._segments[0].entry
        else:
            shifts = np.array([segment.entry - segment.first for segment in self._segments])
            entries = numbers + shifts[np.searchsorted(self._firsts, numbers, side="right") - 1]
        pages = entries // _OFFSETS_PER_PAGE
        checked = self._checked[pages]
        if np.count_nonzero(checked) < len(pages):
            for page in set(pages[~checked].tolist()):
                self._check(page)
        offsets: Array = self._words[entries * 6 + pages * 4] & (1 << 48) - 1
        return offsets

    def candidates(self, key: bytes) -> Iterator[int]:
        """Yield the offsets of the records whose keys have this key's hash."""
        mixed = crc32(key) * 0x9E3779B1 & _WORD
        wanted = (mixed ^ mixed >> 15) * 0x85EBCA6B & _WORD
        for segment in self._segments:
            if segment.homes:
                yield from self._probe(segment, wanted)

    def _probe(self, segment: _Segment, wanted: int) -> Iterator[int]:
        for slot in count(wanted * segment.homes >> 32):
            page, place = divmod(slot, _SLOTS_PER_PAGE)
            self._check(segment.table + page)
            found, low, high = _SLOT.unpack_from(self._view, (segment.table + page) * _PAGE + place * _SLOT.size)
            if not (low or high) or found > wanted:
                return
            if found == wanted:
                yield (high << 32 | low) - 1
