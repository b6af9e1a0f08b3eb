"""Reads records at known offsets, and checks their checksums."""

import struct
from collections.abc import Iterable
from zlib import crc32

import numpy as np

from larder._errors import corrupt
from larder._spans import Array, Spans, rows_at, unaligned, uniform

RESERVED = b"!larder/"
CHECKSUM_SIZE = 4
MAX_KEY_SIZE = 1 << 20
MAX_VALUE_SIZE = (2000 << 20) + CHECKSUM_SIZE

# A record's first four bytes, read as one number.
_MAGIC = int.from_bytes(b"sg", "little")
HAS_KEY = 1 << 16
MORE = 1 << 24

# Running a CRC on through its own four bytes gives a constant, and through their complement another. So these are the
# CRC-32 of an intact key and value, for each valid start of a record.
RESIDUES = {
    _MAGIC: 0x2144DF1C,
    _MAGIC | HAS_KEY: 0x2144DF1C,
    _MAGIC | MORE: 0xFFFFFFFF,
    _MAGIC | HAS_KEY | MORE: 0xFFFFFFFF,
}

# These bytes take a CRC-32 from 0xffffffff, where its register is clear, to 0, where a new sum starts.
_RESTART = 0x9226F562

# Below this many records, a call for each is as fast as NumPy.
_MIN_RECORDS_FOR_NUMPY = 40

# Copying every record at the first one's size wastes too much if that is large and the guess is wrong.
_MAX_ALIKE_SIZE = 16 << 10

NO_RECORD = "no record starts here"
CUT_SHORT = "the record's length runs past the end"
BAD_LENGTH = "the record's length is past the limits"
BAD_CHECKSUM = "the record's checksum is wrong"


class Framing:
    """The layout of records whose lengths have `width` bytes."""

    def __init__(self, width: int) -> None:
        code = {4: "I", 8: "Q"}[width]
        self.width = width
        self.head = struct.Struct(f"<I{code}").unpack_from
        self.length = struct.Struct(f"<{code}").unpack_from


class Records:
    """Whole batches of a store, in memory. They start at `base` in its file, and offsets count from there."""

    def __init__(self, path: str, data: Array, framing: Framing, base: int = 0) -> None:
        self._path, self._data, self._view, self._framing, self._base = path, data, data.data, framing, base
        self._alike = True
        """Whether every batch so far had keys of one size and values of one size."""

    def key(self, offset: int, check: bool) -> bytes:
        """Return a record's key, which is empty if it has none."""
        self.payloads([offset], check)
        flags, size = self._framing.head(self._view, offset)
        start = offset + 4 + self._framing.width
        return bytes(self._view[start : start + size]) if flags & HAS_KEY else b""

    def payloads(self, offsets: Iterable[int], check: bool) -> list[memoryview]:
        """Return each record's payload, without copying it."""
        view, head, length, width = self._view, self._framing.head, self._framing.length, self._framing.width
        limit = len(view)
        payloads = []
        for offset in offsets:
            try:
                flags, size = head(view, offset)
                start, key_sum = offset + 4 + width, 0
                residue = RESIDUES[flags]
                if flags & HAS_KEY:
                    key_sum = crc32(view[start : start + size]) if size <= MAX_KEY_SIZE else 0
                    start += size + width
                    (size,) = length(view, start - width)
            except KeyError:
                raise corrupt(self._path, self._base + offset, NO_RECORD) from None
            except (struct.error, OverflowError):
                raise corrupt(self._path, self._base + offset, CUT_SHORT) from None
            end = start + size
            if end > limit or size < CHECKSUM_SIZE:
                raise corrupt(self._path, self._base + offset, CUT_SHORT)
            if check and crc32(view[start:end], key_sum) != residue:
                raise corrupt(self._path, self._base + offset, BAD_CHECKSUM)
            payloads.append(view[start : end - CHECKSUM_SIZE])
        return payloads

    def gather(self, offsets: Array, check: bool) -> Spans:
        """Return a copy of each record's payload."""
        intact = None
        if len(offsets) >= _MIN_RECORDS_FOR_NUMPY:
            intact = self._gather_alike(offsets, check) if self._alike else None
            self._alike = intact is not None
            intact = intact or self._gather_intact(offsets, check)
        return intact or Spans.join(self.payloads(offsets.tolist(), check))

    def _gather_alike(self, offsets: Array, check: bool) -> Spans | None:
        """Copy and check whole records at once, or return None if any is damaged or unlike the first.

        This touches each record once, where `_gather_intact` must first visit it for its sizes.
        """
        width, first = self._framing.width, int(offsets[0])
        size = len(self.payloads([first], check=False)[0])
        flags, key_size = self._framing.head(self._view, first)
        key_size, value_at = (key_size, 4 + 2 * width + key_size) if flags & HAS_KEY else (0, 4 + width)
        whole = value_at + size + CHECKSUM_SIZE
        if whole > _MAX_ALIKE_SIZE or offsets.max() + whole > len(self._data):
            return None
        rows = rows_at(self._data, offsets, whole)

        def column(at: int, width: int = 4) -> Array:
            return rows[:, at : at + width].view(f"<u{width}")

        starts = column(0).copy()
        if not all(map(uniform, (starts | MORE, column(4, width), column(value_at - width, width)))):
            return None
        if check:
            key_at = value_at - key_size
            rows[:, key_at:value_at] = rows[:, 4 + width : 4 + width + key_size]
            rows[:, :key_at].view(f"V{key_at}")[:] = _RESTART.to_bytes(4, "little").rjust(key_at, b"\0")
            column(whole - CHECKSUM_SIZE)[:] ^= _as_if_more(starts)
            if not _all_intact(rows):
                return None
        return Spans(rows.reshape(-1), np.arange(value_at, rows.size, whole), np.full(len(offsets), size))

    def _gather_intact(self, offsets: Array, check: bool) -> Spans | None:
        """Copy and check all the records at once, or return None if any is damaged."""
        if (located := self._locate(offsets)) is None:
            return None
        flags, keys, values = located
        ends = (keys.sizes + values.sizes + 4).cumsum()
        starts, buffer = ends - values.sizes, np.empty(ends[-1], np.uint8)
        values.copy_to(buffer, starts)
        if check:
            keys.copy_to(buffer, starts - keys.sizes)
            words = unaligned(buffer, "<u4")
            words[starts - keys.sizes - 4] = _RESTART
            words[ends - CHECKSUM_SIZE] ^= _as_if_more(flags)
            if not _all_intact(buffer):
                return None
        return Spans(buffer, starts, values.sizes - CHECKSUM_SIZE)

    def _locate(self, offsets: Array) -> tuple[Array, Spans, Spans] | None:
        """Return each record's first four bytes, its key and its value, or None if any is out of bounds."""
        data, width = self._data, self._framing.width
        lengths = unaligned(data, f"<u{width}")
        try:
            flags = unaligned(data, "<u4")[offsets]
            keyed = (flags >> 16 & 1).astype(np.int64)
            key_sizes = np.minimum(lengths[offsets + 4], MAX_VALUE_SIZE + 1).astype(np.int64) * keyed
            starts = offsets + key_sizes + keyed * width + (4 + width)
            sizes = np.minimum(lengths[starts - width], MAX_VALUE_SIZE + 1).astype(np.int64)
        except IndexError:
            return None
        wrong = (flags | (HAS_KEY | MORE) != _MAGIC | HAS_KEY | MORE) | (sizes < CHECKSUM_SIZE)
        if np.count_nonzero(wrong | (starts + sizes > len(data))):
            return None
        return flags, Spans(data, offsets + (4 + width), key_sizes), Spans(data, starts, sizes)


def _as_if_more(flags: Array) -> Array:
    """Return what turns each record's checksum into the one that it would have with `more` set."""
    return np.asarray((flags >> 24) - np.uint32(1))


def _all_intact(prepared: Array) -> bool:
    """Check many records in one call.

    Each is laid out as any zeros, _RESTART, its key and its value, with its checksum as if `more` were set. That leaves
    the CRC's register clear after an intact record, while damage to any record shows through to the end.
    """
    return crc32(prepared.data, 0xFFFFFFFF) == 0xFFFFFFFF
