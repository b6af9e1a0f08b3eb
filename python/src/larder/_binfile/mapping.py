"""Read-only memory mappings that hold no file descriptor.

Python's own `mmap` keeps one open, and a folder can have more shards than a process may have descriptors. A mapping
lasts as long as any array that views it, so closing a dataset can never pull memory from under a reader.
"""

import ctypes
import mmap
import os
import sys
import weakref

import numpy as np

from larder._spans import Array

if sys.platform == "win32":

    def map_file(descriptor: int, size: int, room: int = 0) -> Array:
        """Map a file's first bytes. Windows cannot map past a file's end, so there is no room to grow into."""
        return np.frombuffer(mmap.mmap(descriptor, size, access=mmap.ACCESS_READ), np.uint8)

else:
    _libc = ctypes.CDLL(None, use_errno=True)
    _libc.mmap.restype = ctypes.c_void_p
    _libc.mmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int, ctypes.c_int, ctypes.c_int, ctypes.c_long]
    _libc.munmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t]

    class _Region:
        def __init__(self, descriptor: int, size: int) -> None:
            address = _libc.mmap(None, size, mmap.PROT_READ, mmap.MAP_SHARED, descriptor, 0)
            if address == ctypes.c_void_p(-1).value:
                number = ctypes.get_errno()
                raise OSError(number, f"cannot map {size} bytes: {os.strerror(number)}")
            self.__array_interface__ = {"version": 3, "shape": (size,), "typestr": "|u1", "data": (address, True)}
            weakref.finalize(self, _libc.munmap, address, size).atexit = False

    def map_file(descriptor: int, size: int, room: int = 0) -> Array:
        """Map a file's first bytes, and `room` more, which must not be touched until the file has grown into them."""
        return np.asarray(_Region(descriptor, size + room))


# The numbers by which Linux names NFS, SMB, Ceph, AFS, 9P, OCFS2, Lustre, GPFS, BeeGFS, GFS2, PanFS, Weka and FUSE.
_NETWORK_TYPES = {
    *(0x6969, 0x517B, 0xFE534D42, 0xFF534D42, 0x00C36400, 0x5346414F, 0x6B414653, 0x01021997, 0x7461636F),
    *(0x0BD00BD0, 0x47504653, 0x19830326, 0x01161970, 0xAAD7AAEA, 0x18031977, 0x65735546),
}


def on_network(descriptor: int) -> bool:
    """Report whether another host can remove a file, after which touching a mapping of it would end the process."""
    if sys.platform == "linux":
        status = (ctypes.c_uint32 * 64)()  # A struct statfs, which starts with the type.
        return _libc.fstatfs(descriptor, status) == 0 and status[0] in _NETWORK_TYPES
    return False


class FileWatch:
    """Tells whether a mapping is safe to touch: reading a page that has been cut off ends the process."""

    def __init__(self, path: str, status: os.stat_result, size: int) -> None:
        self._path, self._status, self._size = os.path.abspath(path), status, size

    def is_cut(self) -> bool:
        """Report whether the file is shorter than the size that is in use. One that has lost its name cannot be cut."""
        try:
            now = os.stat(self._path)
        except OSError:
            return False
        return now.st_size < self._size and os.path.samestat(now, self._status)
