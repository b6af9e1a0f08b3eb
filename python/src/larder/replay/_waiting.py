"""Waits for other processes."""

import os
import time
from collections.abc import Iterator

# The first and the longest pause between two looks at a dataset. A server is asked less often.
_PAUSES = 0.002, 0.05
_REMOTE_PAUSES = 0.1, 2.0
# A pause is at least this many times the look before it, so that waiting on a large folder takes little of a core.
_IDLE_RATIO = 4


def polls(path: str, timeout: float | None) -> Iterator[None]:
    """Yield at once, and then after ever longer pauses, until `timeout` seconds have passed."""
    pause, longest = _PAUSES if os.path.isabs(path) else _REMOTE_PAUSES
    deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
    while True:
        began = time.monotonic()
        yield
        now = time.monotonic()
        if now >= deadline:
            return
        time.sleep(min(max(pause, _IDLE_RATIO * (now - began)), deadline - now))
        pause = min(2 * pause, longest)
