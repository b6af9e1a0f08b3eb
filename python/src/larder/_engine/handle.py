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
from larder._engine.channel import BrokenChannelError, Channel, Reply
from larder._engine.layout import Entry
from larder._engine.process import Engine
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
    fields: Sequence[Entry] = ()


class Pending:
    """A call under way. Dropping it cancels the call."""

    __slots__ = ("__weakref__", "_channel", "_request", "engine")

    def __init__(self, request: Request, engine: Engine, result: int = 0) -> None:
        self._channel: Channel | None = None
        self._request, self.engine = request, engine  # The request keeps its handles alive.
        operation, target, args, arrays, entries = request
        number = target.number(engine) if target else 0
        text = json.dumps(args, default=self._plain, allow_nan=False).encode() if args else b""
        if arrays:
            entries = [*entries, *[Entry(name, "array", [values.tensor(name, each)]) for name, each in arrays.items()]]
        self._channel = channel = engine.take()
        # Unlike __del__, this runs no code for a call that has ended, where a Ctrl-C would be swallowed.
        channel.watcher = weakref.ref(self, lambda _: engine.discard(channel))
        try:
            # A function may open a store that this process has just let go of.
            channel.send(operation, number, result, text, entries, 0 if target else engine.releases)
        except BaseException as error:
            self._give_up(error)
            raise

    def _plain(self, value: Any) -> Any:
        if isinstance(value, Handle):
            return value.number(self.engine)
        if isinstance(value, np.generic | np.ndarray):
            return value.tolist()
        raise TypeError(f"{value!r} cannot be a setting")

    def result(self) -> Reply:
        """Wait for the reply, which can be taken once. A forked child makes the call again, in its own engine."""
        if not self.engine.running:
            self.cancel()
            return Pending(self._request, process.current()).result()
        channel = self._channel
        assert channel
        try:
            reply, lent = channel.receive(loans.possible())
        except BaseException as error:
            self._give_up(error)
            raise
        self._channel = channel.watcher = None
        self.engine.give_back(channel, lent)
        if isinstance(reply, Reply):
            return reply
        try:
            raise reply
        finally:
            del reply  # Or the exception and this frame would keep each other, and the caller's handles, alive.

    def _give_up(self, error: BaseException) -> None:
        """Cancel the call, and say why if the engine has broken it off."""
        self.cancel()
        if isinstance(error, BrokenChannelError):
            raise self.engine.failure() from None

    def cancel(self) -> None:
        """Give up on the call. It may or may not have had its effect."""
        channel, self._channel = self._channel, None
        if channel:
            self.engine.discard(channel)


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
        reply = Pending(self.recipe, engine, made.number).result()
        self._object = made
        return reply

    def start(self, operation: str, args: Args = None, arrays: Arrays = None, fields: Sequence[Entry] = ()) -> Pending:
        """Start a method of the object, so that the engine works while the caller does."""
        return Pending(Request(operation, self, args, arrays, fields), process.current())

    def call(self, operation: str, args: Args = None, arrays: Arrays = None, fields: Sequence[Entry] = ()) -> Reply:
        """Call a method of the object."""
        return self.start(operation, args, arrays, fields).result()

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
    return Pending(Request(operation, None, args, arrays, fields), process.current()).result()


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
