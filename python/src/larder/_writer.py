"""Appends samples to a dataset."""

import atexit
import contextlib
import math
import os
import sys
import threading
import time
import weakref
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from larder import _engine
from larder._backlog import MAX_BYTES, Backlog, SeenKeys
from larder._schema import Field, dtype_name, from_engine
from larder._state import integer, whole

if TYPE_CHECKING:
    from typing import Self

Key = str | bytes | None
Declared = Iterable[Field] | Mapping[str, Any]

# A put that comes later than this after the last is not held back: beside such a pause, a call costs little.
_HURRY_SECONDS = 0.001


def writer(
    path: str | os.PathLike[str],
    mode: Literal["create", "append"] = "create",
    *,
    level: int | None = None,
    schema: Declared | None = None,
    metadata: Mapping[str, str] | None = None,
    shards: str | None = None,
    shard_size: int | None = None,
    flush_every: float | None = None,
    codecs: Mapping[str, str] | None = None,
    precision: Mapping[str, Any] | None = None,
    backend: str | None = None,
    overwrite: bool = False,
) -> "Writer":
    """Open a dataset for writing.

    Args:
        path: A store, a folder of shards, or an s3:// or hdfs:// URL.
        mode: "create" makes a new dataset, and "append" adds to one or makes it.
        level: 0 stores raw, 1-3 decode at gigabytes a second, 4-6 balance, and 7-9 are smallest. By default a new
            store is raw, and an existing one goes on as it was last written.
        schema: `Field`s, a dataset's `schema`, or a dict such as `{"tokens": ("uint16", [-1]), "label": "uint8"}`,
            in which -1 is a length that varies. By default the first sample gives it, with every length fixed.
        metadata: Text to store with the dataset.
        shards: Makes the path a folder that many writers share, and names this one's shards. "" is a random name.
        shard_size: The bytes at which a shard is closed and the next begun.
        flush_every: The most seconds that a sample waits for a flush. By default only `flush` and `close` make one.
        codecs: A chain such as "delta+zstd" for some fields, in place of the level's choice.
        precision: A narrower float dtype to store some fields in.
        backend: Such as "bolt". By default an existing store's content tells, and a new one's extension.
        overwrite: Whether "create" may replace what is at the path.
    """
    if mode not in ("create", "append"):
        raise ValueError(f'mode must be "create" or "append", not {mode!r}')
    if not isinstance(shards, str | None):
        raise TypeError(f'shards is this writer\'s name in the folder, such as "worker-3", not {shards!r}')
    if shard_size is not None and shards is None:
        raise ValueError("shard_size needs shards, which names this writer in the folder")
    if not 0 <= (flush_every or 0) < math.inf:
        raise ValueError(f"flush_every must be a number of seconds, not {flush_every!r}")
    args = writer_settings(level=level, schema=schema, metadata=metadata, codecs=codecs, backend=backend)
    args |= {
        "path": _engine.file_path(path),
        "append": mode == "append",
        "name": shards,
        "flush_every": float(flush_every or 0),
        "shard_size": whole("shard_size", shard_size or 0, 0),
        "precision": {name: dtype_name(dtype) for name, dtype in (precision or {}).items()},
        "overwrite": bool(overwrite),
    }
    handle, reply = _engine.create("writer.open", args)
    # Other backends have rules of their own for keys, and the engine's timer cannot flush what Python holds.
    return Writer(path, handle, backlog=reply.value["binfile"] and not flush_every, empty=reply.value["empty"])


def writer_settings(
    *,
    level: int | None = None,
    schema: Declared | None = None,
    metadata: Mapping[str, str] | None = None,
    codecs: Mapping[str, str] | None = None,
    backend: str | None = None,
) -> dict[str, Any]:
    """Return the arguments that the engine takes as `writerSettings`."""
    return {
        "level": None if level is None else whole("level", level, 0, 9),
        "schema": None if schema is None else [vars(field) for field in _declared(schema)],
        "metadata": _texts("metadata", metadata or {}),
        "codecs": _texts("codecs", codecs or {}),
        "backend": backend,
    }


def _declared(schema: Declared) -> list[Field]:
    """Return the fields of a schema in any of the ways that it can be written."""
    fields = []
    for name, field in schema.items() if isinstance(schema, Mapping) else ((None, field) for field in schema):
        if isinstance(field, Field):
            name, dtype, shape = name or field.name, field.dtype, field.shape
        elif name is None:
            raise TypeError(f"a schema is a list of larder.Field, or a dict of (dtype, shape); it has {field!r}")
        else:
            dtype, shape = field if isinstance(field, tuple | list) and len(field) == 2 else (field, ())
        lengths = [-1 if length is None else integer(f"a length of {name!r}", length) for length in np.ravel(shape)]
        fields.append(Field(name, dtype_name(dtype), tuple(lengths)))
    return fields


def _texts(what: str, entries: Mapping[str, str]) -> dict[str, str]:
    for name, value in entries.items():
        if not isinstance(name, str) or not isinstance(value, str):
            raise TypeError(f"the names and values of {what} are text, unlike {name!r}: {value!r}")
        (name + value).encode()  # JSON would change a lone surrogate silently.
    return dict(entries)


class BaseWriter:
    """What every kind of writer has. Its Go object needs the methods Flush and Close.

    Like a file, it is closed when it is dropped and when Python ends.
    """

    _open: _engine.Handle | None = None

    def __init__(self, path: str | os.PathLike[str], handle: _engine.Handle) -> None:
        self.path = _engine.located(path)
        """The absolute path, or the URL."""
        self._open = handle.only_here(f"the writer of {self.path!r}")
        self._process = os.getpid()
        _writers.add(self)

    @property
    def _handle(self) -> _engine.Handle:
        if (handle := self._open) is None:
            raise ValueError(f"the writer of {self.path!r} is closed")
        return handle

    def flush(self) -> None:
        """Return once all that was written would survive a power cut, and live readers can see it."""
        self._handle.call("flush")

    def close(self) -> None:
        """Flush, and release the store. It is safe to call twice, and does nothing to a parent process's writer."""
        handle, self._open = self._open, None
        # By the time that Python tears down its objects, the engine has closed all writers.
        if handle and self._process == os.getpid() and not sys.is_finalizing():
            handle.call("close")

    def __del__(self) -> None:
        if self._open and self._open.is_live:
            self.close()

    def __enter__(self) -> "Self":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<larder.{type(self).__name__} {self.path!r}{'' if self._open else ', closed'}>"


class Writer(BaseWriter):
    """Appends to one store, or to its own shards in a folder. Threads may share it.

    What is given is copied at once. A sample that is refused raises from the call that gave it, and the writer goes on.
    """

    def __init__(self, path: str | os.PathLike[str], handle: _engine.Handle, *, backlog: bool, empty: bool) -> None:
        super().__init__(path, handle)
        # Guards what follows.
        self._lock = threading.RLock()
        self._wants_backlog = backlog  # It is made once there is a schema.
        self._backlog: Backlog | None = None
        self._keys = SeenKeys() if backlog and empty else None
        self._last_put = 0.0

    def put(self, key: Key, sample: Mapping[str, Any]) -> None:
        """Append one sample. The key may be None."""
        handle, key = self._live_handle(), key if type(key) is bytes else _key(key)
        with self._lock:
            is_new = not key or (self._keys is not None and self._keys.add(key))
            backlog, now = self._backlog, time.monotonic()
            in_a_hurry, self._last_put = now - self._last_put < _HURRY_SECONDS, now
            if backlog and is_new and in_a_hurry and self._open and backlog.add(key, sample):
                if backlog.size >= MAX_BYTES:
                    backlog.send(handle)
                return
        # Without the lock, the engine encodes the samples of several threads at once.
        self._call("writer.put", None, {"key": key}, _engine.sample(sample))
        if self._wants_backlog:
            with self._lock:
                self._backlog, self._wants_backlog = self._backlog or Backlog(tuple(self.schema.values())), False

    def _live_handle(self) -> _engine.Handle:
        """Return the handle, or raise if this process cannot use it. A forked child must not wait for the lock."""
        if (handle := self._open) and handle.is_live:
            return handle
        self._handle.call("flush")  # This fails, and says why.
        return self._handle

    def _call(self, operation: str, *args: Any) -> _engine.Reply:
        """Make a call, after all that was put before it."""
        handle = self._live_handle()
        with self._lock:
            if self._backlog:
                self._backlog.send(handle)
        return handle.call(operation, *args)

    def put_batch(self, fields: Mapping[str, Any], keys: Sequence[Key] | None = None) -> None:
        """Append many samples, all or none, also across a crash.

        Each field has a row for each sample: it is an array, a list or a `Ragged`, as in a `Batch` that was read.
        """
        entries, count = _engine.columns(fields)
        if isinstance(keys, str | bytes):
            raise TypeError(f"keys is a list with a key for each sample, not {keys!r}")
        if keys is not None and len(keys) != count:
            raise ValueError(f"there are {len(keys)} keys for {count} samples")
        if keys is not None:
            with self._lock:
                self._keys = None  # Noting each would cost more than storing it.
            keys = list(keys) if set(map(type, keys)) == {bytes} else list(map(_key, keys))
        self._call("writer.put_batch", None, {"keys": keys or []}, entries)

    def flush(self) -> None:
        """Return once all that was put would survive a power cut, and live readers can see it."""
        self._call("flush")

    def close(self) -> None:
        """Flush, and release the store. It is safe to call twice, and does nothing to a parent process's writer."""
        if not (self._open and self._open.is_live):
            return super().close()
        with self._lock:
            try:
                if self._backlog and self._open:
                    self._backlog.send(self._open)
            finally:
                super().close()

    def add_metadata(self, entries: Mapping[str, str]) -> None:
        """Store text with the dataset. An entry replaces an earlier one of the same name."""
        self._call("writer.add_metadata", _texts("metadata", entries))

    @property
    def metadata(self) -> dict[str, str]:
        """The store's metadata."""
        return self._handle.call("writer.metadata").value or {}

    @property
    def schema(self) -> dict[str, Field]:
        """The fields, by name. There are none until they are declared or a sample is put."""
        return {field.name: field for field in from_engine(self._handle.call("writer.schema").value)}


_writers: "weakref.WeakSet[BaseWriter]" = weakref.WeakSet()


@atexit.register  # After the engine's own hook, and so run before it.
def _close_writers() -> None:
    with contextlib.ExitStack() as all_of_them:  # One that fails does not stop the others.
        for each in list(_writers):
            all_of_them.callback(each.__del__)


def _key(key: Key) -> bytes:
    if isinstance(key, str):
        return key.encode(errors="surrogateescape")
    if not isinstance(key, bytes | None):
        raise TypeError(f"a key is str, bytes or None, not {type(key).__name__}")
    return key or b""
