"""What differs between operating systems: memory that can be shared, and how files reach a running child."""

import os
import socket
import struct
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from typing import IO, Any

# An order's kind, the number of its channel or object, and on Windows a new channel's three handles.
_ORDER = struct.Struct("<5Q")


def unnamed_file() -> IO[bytes]:
    """Return a file that ends with its last user. It takes no room in /dev/shm, which containers keep small."""
    if hasattr(os, "memfd_create"):
        return open(os.memfd_create("larder"), "r+b", buffering=0)
    return tempfile.TemporaryFile(buffering=0)


if sys.platform == "win32":
    import _winapi
    import msvcrt

    def start(command: list[str], **streams: Any) -> tuple["subprocess.Popen[bytes]", Any]:
        """Start a process that Ctrl-C passes by, and return it with the way to its standard input."""
        flags = subprocess.CREATE_NEW_PROCESS_GROUP | subprocess.CREATE_NO_WINDOW
        process = subprocess.Popen(command, bufsize=0, stdin=subprocess.PIPE, creationflags=flags, **streams)
        return process, process.stdin

    def order(process: Any, orders: Any, kind: int, number: int, files: Sequence[int]) -> None:
        """Send an order in one piece, with copies of some open files."""
        here, same = _winapi.GetCurrentProcess(), _winapi.DUPLICATE_SAME_ACCESS
        handles = [
            _winapi.DuplicateHandle(here, msvcrt.get_osfhandle(f), process._handle, 0, False, same) for f in files
        ]
        orders.write(_ORDER.pack(kind, number, *(handles or (0, 0, 0))))

else:

    def start(command: list[str], **streams: Any) -> tuple["subprocess.Popen[bytes]", Any]:
        """Start a process that Ctrl-C passes by, and return it with the way to its standard input."""
        ours, theirs = socket.socketpair()
        with theirs:
            ours.setblocking(True)  # Whatever socket.setdefaulttimeout has said.
            theirs.setblocking(True)
            try:
                return subprocess.Popen(command, stdin=theirs.fileno(), start_new_session=True, **streams), ours
            except BaseException:
                ours.close()
                raise

    def order(process: Any, orders: Any, kind: int, number: int, files: Sequence[int]) -> None:
        """Send an order in one piece, with copies of some open files."""
        message = _ORDER.pack(kind, number, 0, 0, 0)
        if files:
            socket.send_fds(orders, [message], files)
        else:
            orders.sendall(message)
