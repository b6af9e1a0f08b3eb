"""The life of this process's engine: started when it is first needed, never shared with a fork, and ended at exit."""

import atexit
import contextlib
import itertools
import json
import os
import subprocess
import threading
import warnings
from collections.abc import Sequence

from larder._engine import command, loans, system
from larder._engine.channel import Channel
from larder._errors import EngineError
from larder._spans import Array
from larder._version import __version__

PROTOCOL = 2

# The kinds of order.
_OPEN_CHANNEL, _CANCEL_CHANNEL, _RELEASE_OBJECT = 1, 2, 3

# More channels than this are closed once their calls are done, which gives their memory back.
_MAX_IDLE = 8

# The engine gives its writers ten seconds to close.
_EXIT_SECONDS = 12

# Held to start an engine, to open a channel, and across a fork, so that a child knows every file that it must close.
_lock = threading.RLock()
_engine: "Engine | None" = None
# Whether the command that was found has proved unusable. Reads then stop trying it.
_given_up = False


class Engine:
    """One run of `larder engine`. Threads share it, and each call under way has a channel to itself."""

    def __init__(self, path: str) -> None:
        self.running = False
        """Whether this process can call it."""
        self.numbers = itertools.count(1)
        """Gives each channel and object its number."""
        self.releases = 0
        """How many objects have been let go of."""
        self.remaking = threading.RLock()
        """Held to make an object again from its recipe."""
        self._channels: set[Channel] = set()
        self._idle: list[Channel] = []
        self._errors = system.unnamed_file()
        try:
            self.process, self._orders = system.start([path, "engine"], stdout=subprocess.PIPE, stderr=self._errors)
        except OSError as error:
            self._errors.close()
            raise EngineError(f"cannot run {path!r} as Larder's engine: {error}") from None
        try:
            self._check_greeting(path)
        except BaseException:
            self.process.kill()
            self.stop()
            raise
        self.running = True

    def _check_greeting(self, path: str) -> None:
        assert self.process.stdout
        with self.process.stdout as output:
            line = output.readline(1000)
        try:
            greeting = json.loads(line)
            theirs = f"version {greeting['release']}, protocol {greeting['protocol']}"
        except (ValueError, TypeError, KeyError):
            theirs = f"a version with no engine ({self._last_words() or 'it gave no greeting'})"
        if theirs != (ours := f"version {__version__}, protocol {PROTOCOL}"):
            raise EngineError(f"the larder package is {ours}, but {path!r} is {theirs}; {command.HOW_TO_INSTALL}")

    def take(self) -> Channel:
        """Return a channel for one call, which must end with `give_back` or `discard`."""
        loans.collect()
        try:
            return self._idle.pop()
        except IndexError:
            return self._open_channel()

    def _open_channel(self) -> Channel:
        with _lock:
            if not self.running:
                raise self.failure()
            channel = Channel(next(self.numbers), lambda number, files: self._order(_OPEN_CHANNEL, number, files))
            self._channels.add(channel)
        return channel

    def give_back(self, channel: Channel, lent: Array | None = None) -> None:
        """Take back a channel whose reply has been read, or do so once the memory that it has lent is free."""
        if lent is not None:
            with _lock:
                loans.lend(lent, channel, self)
        elif self.running and len(self._idle) < _MAX_IDLE and channel.is_small:
            self._idle.append(channel)
        else:
            self.discard(channel)

    def discard(self, channel: Channel) -> None:
        """Close a channel, in whatever state, and cancel its call."""
        self._order(_CANCEL_CHANNEL, channel.number)
        channel.close()
        self._channels.discard(channel)

    def release(self, number: int) -> None:
        """Let go of an object, without waiting. A finalizer may call this at any moment."""
        self._order(_RELEASE_OBJECT, number)
        self.releases += 1

    def _order(self, kind: int, number: int, files: Sequence[int] = ()) -> None:
        if self.running:
            with contextlib.suppress(OSError):  # If the engine has died, the next call finds that out.
                system.order(self.process, self._orders, kind, number, files)

    def failure(self) -> EngineError:
        """Return the error for a channel that has broken, and clear up if the engine has died."""
        with _lock:
            try:
                status = self.process.wait(1)
            except subprocess.TimeoutExpired:
                return EngineError("Larder's engine has dropped a call; it may have too many files open")
            cause = f"was killed by signal {-status}" if status < 0 else f"ended with status {status}"
            words = self._last_words()
            self.stop()
        lost = "What was written since the last flush may be lost: open writers again, and readers go on by themselves"
        return EngineError(f"Larder's engine (process {self.process.pid}) {cause}. {lost}. {words}".strip())

    def _last_words(self) -> str:
        """Return the first line that the engine has complained with."""
        if self._errors.closed:
            return ""
        self._errors.seek(0)
        return self._errors.read(500).decode(errors="replace").partition("\n")[0]

    def stop(self) -> None:
        """End the engine, which closes its writers, and wait for that. Calls under way close their own channels."""
        self.running = False
        self._orders.close()
        self._errors.close()
        with contextlib.suppress(IndexError):
            while True:
                self.discard(self._idle.pop())
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(_EXIT_SECONDS)

    def disown(self) -> None:
        """Close a forked child's copies of the files, and leave the engine to the parent."""
        self.running = False
        self.process.returncode = 0  # It is not this process's child, so there is nothing to wait for.
        self._idle = list(self._channels)
        self.stop()


def current() -> Engine:
    """Return this process's engine, and start it if need be."""
    global _engine
    if (engine := _engine) and engine.running:
        return engine
    with _lock:
        if not (_engine and _engine.running):
            _engine = Engine(command.find())
        return _engine


def available() -> bool:
    """Return whether to use the engine for something that NumPy could do too."""
    global _given_up
    if command.chosen() == "off" or (_given_up and not (_engine and _engine.running)):
        return False
    try:
        current()
    except command.NoEngineError:
        return False
    except EngineError as error:
        if command.chosen():
            raise
        _given_up = True
        warnings.warn(f"reading with NumPy alone, since {error}", RuntimeWarning, stacklevel=3)
        return False
    return True


@atexit.register
def _stop() -> None:
    if _engine:
        _engine.stop()


def _before_fork() -> None:
    _lock.acquire()
    loans.make_private()


def _after_fork_in_child() -> None:
    global _engine, _lock
    if _engine:
        _engine.disown()
    _engine, _lock = None, threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork, after_in_parent=lambda: _lock.release(), after_in_child=_after_fork_in_child
    )
