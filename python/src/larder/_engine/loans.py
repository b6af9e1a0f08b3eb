"""Gives large arrays to the caller where they lie in a channel's memory, which saves copying them.

The channel is then on loan, and carries no call until the last of those arrays has gone.
"""

import contextlib
import ctypes
import itertools
import mmap
import weakref
from typing import TYPE_CHECKING, NamedTuple

from larder._engine.channel import Channel
from larder._spans import Array

if TYPE_CHECKING:
    from larder._engine.process import Engine

# A loop holds a batch or two, and a loader's queue a few more. A caller that keeps more than this gets copies.
_MAX_LOANS = 6

_MAP_FIXED = 0x10  # On Linux, macOS and the BSDs.


class _Loan(NamedTuple):
    memory: "weakref.ref[Array]"
    """What each of the arrays is a view of."""
    channel: Channel
    engine: "Engine"


# By a number that is never used again. Whichever thread pops a loan settles it.
_loans: dict[int, _Loan] = {}
_numbers = itertools.count()


def possible() -> bool:
    """Return whether another channel may be lent."""
    return len(_loans) < _MAX_LOANS


def lend(memory: Array, channel: Channel, engine: "Engine") -> None:
    """Note a loan. The caller holds the lock that keeps forks out."""
    _loans[next(_numbers)] = _Loan(weakref.ref(memory), channel, engine)


def collect() -> None:
    """Give back the channels whose arrays have gone."""
    for key, loan in _loans.copy().items():
        if loan.memory() is None and _loans.pop(key, None) is not None:
            loan.engine.give_back(loan.channel)


def make_private() -> None:
    """Before a fork, make the arrays ordinary memory, so that neither process sees what the other writes to them."""
    with contextlib.suppress(KeyError):
        while True:
            _, loan = _loans.popitem()
            if (memory := loan.memory()) is not None:
                _map_privately(memory, loan.channel.fileno())
            loan.engine.discard(loan.channel)


def _map_privately(memory: Array, file: int) -> None:
    """Replace a mapping with a copy-on-write one of the same file, at the same address."""
    remap = ctypes.CDLL(None).mmap
    remap.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int, ctypes.c_int, ctypes.c_int, ctypes.c_long
    remap(memory.ctypes.data, len(memory), mmap.PROT_READ | mmap.PROT_WRITE, mmap.MAP_PRIVATE | _MAP_FIXED, file, 0)
