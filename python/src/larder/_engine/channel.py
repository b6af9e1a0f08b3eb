"""Two pipes and a piece of shared memory, which carry one call at a time."""

import json
import mmap
import os
import pkgutil
import struct
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from larder._engine import layout, system
from larder._engine.layout import Entry
from larder._engine.reply import MIN_LENT, Plan, Reply
from larder._spans import Array

# A request's target, result and bytes of memory, the sizes of its operation's name, its arguments and its layout, and
# how many releases must be done first.
_REQUEST = struct.Struct("<7Q")
# Whether a reply is a failure, its bytes of memory, and the sizes of its result and its layout.
_REPLY = struct.Struct("<4Q")

_FIRST_MEMORY = 1 << 20
# A channel that has grown past this is not kept for another call.
_MAX_KEPT_MEMORY = 512 << 20
# Nearly every reply fits in one read of this size.
_FIRST_READ = 4096
# A padded batch has a layout for each width.
_MAX_PLANS = 256


class BrokenChannelError(Exception):
    """The engine has closed its end."""


class Channel:
    """After an exception from any method, nothing is known of a channel's state, and it can only be closed."""

    def __init__(self, number: int, introduce: Callable[[int, Sequence[int]], None]) -> None:
        self.number = number
        self.watcher: object = None
        """Cancels the call under way if its caller drops it."""
        self._file = system.unnamed_file()
        their_requests, self._requests = _pipe()
        self._replies, their_replies = _pipe()
        with their_requests, their_replies:
            self._grow(_FIRST_MEMORY)
            introduce(number, [their_requests.fileno(), their_replies.fileno(), self._file.fileno()])

    def _grow(self, size: int) -> None:
        """Map at least that many bytes. The engine may have lengthened the file already."""
        length = os.fstat(self._file.fileno()).st_size
        if length < size:
            length = max(size, 2 * length)
            self._file.truncate(length)
        self._memory = mmap.mmap(self._file.fileno(), length)
        self.is_small = length <= _MAX_KEPT_MEMORY
        """Whether the channel's memory is worth keeping."""
        self._plans: dict[bytes, Plan] = {}  # By the whole text of a reply.

    def fileno(self) -> int:
        """Return the descriptor of the memory."""
        return self._file.fileno()

    def send(self, operation: str, target: int, result: int, args: bytes, entries: Sequence[Entry], after: int) -> None:
        """Start a call."""
        text, used = self._place(entries) if entries else (b"", 0)
        name = operation.encode()
        request = _REQUEST.pack(target, result, used, len(name), len(args), len(text), after) + name + args + text
        try:
            while request:
                request = request[self._requests.write(request) :]
        except OSError:
            raise BrokenChannelError from None

    def _place(self, entries: Sequence[Entry]) -> tuple[bytes, int]:
        """Copy values into the memory, and return their layout and where they end."""
        text, pieces, used = layout.pack(entries)
        if used > len(self._memory):
            self._grow(used)
        for at, data in pieces:
            self._memory[at : at + len(data)] = data
        return text, used

    def receive(self, may_lend: Callable[[], bool]) -> tuple[Reply | Exception, Array | None]:
        """Wait for the end of a call, and return its reply or the exception that it should raise.

        If the reply may have views of the channel's memory, also return the array that they keep alive.
        """
        text = self._replies.read(_FIRST_READ)
        if plan := self._plans.get(text):
            return plan.read(), None

        text = self._read(text, _REPLY.size)
        failed, used, result_size, layout_size = _REPLY.unpack_from(text)
        layout_at = _REPLY.size + result_size
        text = self._read(text, layout_at + layout_size)
        result = text[_REPLY.size : layout_at]
        if failed:
            return _exception(json.loads(result)), None
        if not layout_size:
            return Plan(result).read(), None

        if used > len(self._memory):
            self._grow(used)
        lent = np.frombuffer(self._memory, np.uint8) if used >= MIN_LENT and self.is_small and may_lend() else None
        plan = Plan.of(result, text[layout_at:], self._memory, lent)
        # A plan that lends would make the loan last, and a long text has a tensor for each record.
        if used < MIN_LENT and len(text) <= _FIRST_READ:
            if len(self._plans) >= _MAX_PLANS:
                self._plans.clear()
            self._plans[text] = plan
        return plan.read(), lent

    def _read(self, start: bytes, size: int) -> bytes:
        """Read on until there are at least that many bytes."""
        if len(start) >= size:
            return start
        data = bytearray(start)
        while len(data) < size:
            if not (more := self._replies.read(size - len(data))):
                raise BrokenChannelError
            data += more
        return bytes(data)

    def close(self) -> None:
        """Close this process's ends. It is safe to call twice."""
        for file in self._requests, self._replies, self._file:
            file.close()
        self.watcher = None
        self._plans = {}
        vars(self).pop("_memory", None)


def _exception(said: dict[str, Any]) -> Exception:
    error: Exception = pkgutil.resolve_name(said["class"])(said["message"])
    for name, attribute in said["attributes"].items():
        setattr(error, name, attribute)
    return error


def _pipe() -> tuple[Any, Any]:
    read, write = os.pipe()
    return open(read, "rb", buffering=0), open(write, "wb", buffering=0)
