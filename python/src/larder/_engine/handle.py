"""Calls to the engine, and the Go objects that they make."""

import base64
import json
import os
import re
import weakref
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from larder._engine import loans, process, values
from larder._engine.channel import BrokenChannelError, Channel
from larder._engine.layout import Entry
from larder._engine.process import Engine
from larder._engine.reply import Reply
from larder._errors import EngineError
from larder._paths import absolute

Args = Mapping[str, Any] | None
Arrays = Mapping[str, Any] | None


class Request(NamedTuple):
    """A call, which can be made again in another engine."""

    operation: str
    target: "Handle | None" = None
    args: Args = None
    """JSON data, in which NumPy's numbers and handles may stand."""
    arrays: Arrays = None


def _send(
    engine: Engine, operation: str, target: int, args: Args, arrays: Arrays, fields: Sequence[Entry], result: int = 0
) -> Channel:
    """Start a call, and return the channel that its reply will come on."""
    text = _to_json(args, engine) if args else b""
    if arrays:
        fields = [*fields, *[Entry(name, "array", [values.tensor(name, each)]) for name, each in arrays.items()]]
    channel = engine.take()
    try:
        # A function may open a store that this process has just let go of.
        channel.send(operation, target, result, text, fields, 0 if target else engine.releases)
    except BaseException as error:
        _give_up(engine, channel, error)
        raise
    return channel


def _to_json(args: Args, engine: Engine) -> bytes:
    def plain(value: Any) -> Any:
        if isinstance(value, Handle):
            return value.number(engine)
        if isinstance(value, np.generic | np.ndarray):
            return value.tolist()
        raise TypeError(f"{value!r} cannot be a setting")

    return json.dumps(args, default=plain, allow_nan=False).encode()


def _receive(engine: Engine, channel: Channel) -> Reply:
    """Wait for the end of a call."""
    try:
        reply, lent = channel.receive(loans.possible)
    except BaseException as error:
        _give_up(engine, channel, error)
        raise
    channel.watcher = None
    engine.give_back(channel, lent)
    if isinstance(reply, Reply):
        return reply
    try:
        raise reply
    finally:
        del reply  # Or the exception and this frame would keep each other, and the caller's handles, alive.


def _give_up(engine: Engine, channel: Channel, error: BaseException) -> None:
    """Cancel a call, which may or may not have had its effect, and say why if the engine has broken it off."""
    engine.discard(channel)
    if isinstance(error, BrokenChannelError):
        raise engine.failure() from None


class Pending:
    """A method's call that is under way. Dropping it cancels the call."""

    __slots__ = ("__weakref__", "_args", "_channel", "_engine", "_operation", "_target")

    def __init__(self, target: "Handle", operation: str, args: Args) -> None:
        self._target, self._operation, self._args = target, operation, args
        self._engine = engine = process.current()
        self._channel = channel = _send(engine, operation, target.number(engine), args, None, ())
        # Unlike __del__, this runs no code for a call that has ended, where a Ctrl-C would be swallowed.
        channel.watcher = weakref.ref(self, lambda _: engine.discard(channel))

    def result(self) -> Reply:
        """Wait for the reply, which can be taken once. A forked child makes the call again, in its own engine."""
        channel = self._channel
        del self._channel
        if self._engine.running:
            return _receive(self._engine, channel)
        self._engine.discard(channel)
        return self._target.call(self._operation, self._args)


class _Object:
    """One Go object in one engine, which is released with this."""

    __slots__ = ("engine", "number")

    def __init__(self, engine: Engine) -> None:
        self.engine, self.number = engine, next(engine.numbers)

    def __del__(self) -> None:
        self.engine.release(self.number)


class Handle:
    """Stands for a Go object, which is closed when the handle is dropped.

    After pickling, a fork or the engine's death, the object is made again from `recipe` when it is next called. The
    handle keeps those in its recipe alive.
    """

    def __init__(self, recipe: Request) -> None:
        self.recipe = recipe
        """The call that makes the object. Replace it if another would make it more exactly."""
        self._object: _Object | None = None
        self._only_here = ""

    def only_here(self, what: str) -> "Handle":
        """Forbid making the object again, as for a writer. `what` names it in errors."""
        self._only_here = what
        return self

    @property
    def is_live(self) -> bool:
        """Whether the object is in this process's engine."""
        return self._object is not None and self._object.engine.running

    def number(self, engine: Engine) -> int:
        """Return the object's number in an engine, and make it there if need be."""
        made = self._object
        if made is None or made.engine is not engine:
            if self._only_here:
                cause = "a forked process must open its own, and so must one whose engine has ended"
                raise EngineError(f"{self._only_here} is not open in this process's engine: {cause}")
            with engine.remaking:  # Or one thread could release the object that another is about to call.
                if self._object is made:
                    self._make(engine)
            return self.number(engine)
        return made.number

    def _make(self, engine: Engine) -> Reply:
        made = _Object(engine)
        operation, target, args, arrays = self.recipe
        number = target.number(engine) if target else 0
        reply = _receive(engine, _send(engine, operation, number, args, arrays, (), made.number))
        self._object = made
        return reply

    def start(self, operation: str, args: Args = None) -> Pending:
        """Start a method of the object, so that the engine works while the caller does."""
        return Pending(self, operation, args)

    def call(self, operation: str, args: Args = None, arrays: Arrays = None, fields: Sequence[Entry] = ()) -> Reply:
        """Call a method of the object."""
        engine = process.current()
        return _receive(engine, _send(engine, operation, self.number(engine), args, arrays, fields))

    def create(self, operation: str, args: Args = None, arrays: Arrays = None) -> tuple["Handle", Reply]:
        """Call a method that keeps a new object."""
        handle = Handle(Request(operation, self, args, arrays))
        return handle, handle._make(process.current())

    def __reduce__(self) -> tuple[Any, ...]:
        if self._only_here:
            raise TypeError(f"{self._only_here} cannot be pickled or copied: each process opens its own")
        return Handle, (self.recipe,)


def call(operation: str, args: Args = None, arrays: Arrays = None, fields: Sequence[Entry] = ()) -> Reply:
    """Call a function."""
    engine = process.current()
    return _receive(engine, _send(engine, operation, 0, args, arrays, fields))


def create(operation: str, args: Args = None, arrays: Arrays = None) -> tuple[Handle, Reply]:
    """Call a function that keeps a new object."""
    handle = Handle(Request(operation, None, args, arrays))
    return handle, handle._make(process.current())


def located(path: str | os.PathLike[str]) -> str:
    """Return a URL as it is, and a local path so that it holds in any working directory."""
    path = os.fsdecode(path)
    return path if re.match(r"[A-Za-z][A-Za-z0-9+.-]+://", path) else absolute(path)


def file_path(path: str | os.PathLike[str]) -> str:
    """Return a path or a URL as the argument that the engine takes as a `filePath`.

    For a URL, the engine is also given this process's present environment, which holds the server's settings.
    """
    path = located(path)
    if not os.path.isabs(path):
        call("engine.environment", None, {"entries": [f"{name}={value}" for name, value in os.environ.items()]})
    return base64.b64encode(os.fsencode(path)).decode()
