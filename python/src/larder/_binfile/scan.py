"""Finds a store's records by walking it, and tells a torn tail from damage."""

import re
from array import array
from collections.abc import Callable
from dataclasses import dataclass, field
from zlib import crc32

from larder._binfile import records
from larder._binfile.records import CHECKSUM_SIZE, HAS_KEY, MAX_KEY_SIZE, MAX_VALUE_SIZE, MORE, RESERVED, RESIDUES
from larder._errors import SchemaError, corrupt, newer

Read = Callable[[int, int], bytes]
"""Returns as many bytes from an offset, or fewer at the end."""

_OWN = b"!larder/."
_HEADER = b"!larder/.header"
_MARK = b"!larder/.mark"
_WINDOW = 1 << 20
_SMALL_WINDOW = 1 << 12
_MAX_OWN_SIZE = 1024


@dataclass(frozen=True)
class Header:
    """What a store's first record says."""

    id: str
    framing: records.Framing
    end: int


def read_header(path: str, read: Read) -> Header:
    """Read a checked store's header."""
    start = read(0, 1 << 16)
    for framing in records.Framing(8), records.Framing(4):
        if (found := _own_record(start, 0, _HEADER, framing)) is None:
            continue
        payload, end = found
        if (version := re.match(rb"larder (\d{1,18})(?: |$)", payload)) and int(version[1]) > 1:
            raise newer(f"the format of {path!r}", int(version[1]))
        if words := re.fullmatch(rb"larder 1 ([0-9a-f]{32})", payload):
            return Header(words[1].decode(), framing, end)
    if _HEADER in start[:32] or _MARK in start[:128]:
        raise corrupt(path, 0, "the header does not check out")
    if start.startswith(b"sg"):
        raise SchemaError(f"{path!r} holds plain keys and values with no schema, so it is not a dataset")
    raise SchemaError(f"{path!r} is not a Larder store; `larder import` makes one from many kinds of file")


def _own_record(data: bytes, at: int, key: bytes, framing: records.Framing) -> tuple[bytes, int] | None:
    """Return the payload and end of the header or mark at an offset, if it is intact."""
    head = b"sg\1\0" + len(key).to_bytes(framing.width, "little") + key
    start = at + len(head) + framing.width
    if at < 0 or not data.startswith(head, at) or start > len(data):
        return None
    end = start + framing.length(data, start - framing.width)[0]
    if end > len(data) or crc32(data[start:end], crc32(key)) != RESIDUES[framing.head(head)[0]]:
        return None
    return data[start : end - CHECKSUM_SIZE], end


@dataclass
class Scan:
    """A walk from the end of one batch through all the whole batches that follow it."""

    path: str
    header: Header
    read: Read
    size: int
    """Where to stop."""
    end: int
    """Where the walk is: the end of the last batch that counts."""
    counts_before: tuple[int, int]
    """The numbered and the reserved records before the walk's start."""
    mark_end: int = 0
    """Where the last mark that the walk has passed ends."""
    numbered: "array[int]" = field(default_factory=lambda: array("q"))
    reserved: "array[int]" = field(default_factory=lambda: array("q"))

    def run(self) -> None:
        """Walk to the end or to a torn tail, and raise an error for damage."""
        # What comes before a mark was once on disk, so its checksums can wait until its records are read.
        self._walk(check=False)
        fault = self._walk(check=True)
        while fault and self._mark_follows(cut_short=fault[1] == records.CUT_SHORT):
            # A new writer may just have replaced a torn tail, so only a fault that is seen twice is damage.
            before, fault = self.end, self._walk(check=True)
            if fault and self.end == before:
                raise corrupt(self.path, *fault)

    def _walk(self, check: bool) -> tuple[int, str] | None:
        """Move past whole batches if `check` is set, else up to the last mark. Return the fault that stops the walk."""
        framing, numbered, reserved, size = self.header.framing, self.numbered, self.reserved, self.size
        head, length, width = framing.head, framing.length, framing.width
        kept = self.end, len(numbered), len(reserved)
        window, base, filled = b"", self.end, 0
        at = value_size = 0  # Places are within the window, which starts at `base`.
        need = 4 + width
        try:
            while base + at < size:
                if at + need > filled:
                    base, at = base + at, 0
                    # Between large values, most of a large window would go unread.
                    wanted = max(need, _SMALL_WINDOW if value_size > 16 * _SMALL_WINDOW else _WINDOW)
                    window = self.read(base, min(wanted, size - base)) if base + need <= size else b""
                    if (filled := len(window)) < need:
                        return base, records.CUT_SHORT

                flags, value_size = head(window, at)
                if flags not in RESIDUES:
                    return base + at, records.NO_RECORD
                key, start = b"", at + 4 + width
                if flags & HAS_KEY:
                    if value_size > MAX_KEY_SIZE:
                        return base + at, records.BAD_LENGTH
                    key = window[start : start + value_size]
                    start += value_size + width
                    if start > filled:
                        need = start - at
                        continue
                    (value_size,) = length(window, start - width)
                end = start + value_size
                if not CHECKSUM_SIZE <= value_size <= MAX_VALUE_SIZE:
                    return base + at, records.BAD_LENGTH

                is_reserved = key[:8] == RESERVED
                if check or is_reserved:
                    if end > filled:
                        need = end - at
                        continue
                    if crc32(window[start:end], crc32(key)) != RESIDUES[flags]:
                        return base + at, records.BAD_CHECKSUM
                if not is_reserved:
                    numbered.append(base + at)
                elif not key.startswith(_OWN):
                    reserved.append(base + at)
                elif key == _MARK and not flags & MORE and window.startswith(self._mark_words(), start):
                    kept = base + end, len(numbered), len(reserved)
                    self.mark_end = base + end
                elif check:
                    raise corrupt(self.path, base + at, f"the record {key!r} does not fit the records before it")
                else:
                    return None
                if check and not flags & MORE:
                    kept = base + end, len(numbered), len(reserved)
                at, need = end, 4 + width
            return None if kept[0] == size else (kept[0], "the batch has no end")
        finally:
            self.end = kept[0]
            del numbered[kept[1] :], reserved[kept[2] :]

    def _mark_words(self) -> bytes:
        """Return how a mark must start at the place that the walk has reached."""
        numbered, reserved = self.counts_before
        return f"{self.header.id[:16]} {numbered + len(self.numbered)} {reserved + len(self.reserved)} ".encode()

    def _mark_follows(self, cut_short: bool) -> bool:
        """Report whether an intact mark of this store is past the walk's end, or another store's ends the file.

        A record that is cut short may have another store in its value, so after one only this store's marks count.
        """
        framing, owner = self.header.framing, self.header.id[:16].encode()
        for base in range(self.end, self.size, _WINDOW):
            window = self.read(base, min(_WINDOW + _MAX_OWN_SIZE, self.size - base))
            for key in re.finditer(re.escape(_MARK), window):
                mark = _own_record(window, key.start() - 4 - framing.width, _MARK, framing)
                if mark and (mark[0].startswith(owner) or (not cut_short and base + mark[1] == self.size)):
                    return True
        return False
