"""The package's exceptions.

Each can be made from a message alone, which is how PyTorch carries one out of a worker process.
"""


class Error(Exception):
    """The base of the package's errors."""


class CorruptError(Error):
    """A store is damaged."""

    path: str | None = None
    """The damaged file."""
    offset: int | None = None
    """Where the damaged record starts in it."""


class VersionError(Error):
    """A later release of Larder wrote a store, a set of games or a resume state."""


class BackendError(Error):
    """A store needs the engine, or a backend that the engine was built without. The message says what to do."""


class SchemaError(Error):
    """A store is no dataset, its shards' fields differ, or it holds no games where games were wanted."""


class SnapshotError(Error):
    """The records of a snapshot or a resume state are not in the dataset."""


class InputError(Error, ValueError):
    """A sample or a setting was refused, and nothing was changed."""


class KeyExistsError(InputError):
    """The store already has a record with that key."""


class LockedError(Error, OSError):
    """Another writer has the store open."""


class EngineError(Error):
    """The engine is missing, has another version, or has died. The message says what to do."""


class MalformedError(Exception):
    """Bytes break the format. The caller that knows their place turns this into a `CorruptError`."""


def corrupt(path: str, offset: int, cause: object) -> CorruptError:
    """Return the error for damage at a place."""
    error = CorruptError(f"{path!r} is damaged at byte {offset}: {cause}; `larder repair` saves what is intact")
    error.path, error.offset = path, offset
    return error


def newer(what: str, version: int) -> VersionError:
    """Return the error for something whose version is past 1."""
    return VersionError(f"{what} has version {version}, and this release reads version 1; upgrade the larder package")
