"""Read Larder datasets into NumPy arrays, also while Go is writing them.

    with larder.open("train.bin") as ds:
        for batch in ds.batches(256, shuffle=True, seed=1):
            train(batch["image"], batch["label"])

The package only reads: it never changes, creates or locks a file. Every array that it returns belongs to the caller.
Module `larder.selfplay` samples the newest positions of self-play games.
"""

from larder import selfplay
from larder._batch import Batch, Ragged
from larder._dataset import Dataset, open
from larder._epoch import Batches
from larder._errors import (
    BackendError,
    CorruptError,
    EngineError,
    Error,
    InputError,
    KeyExistsError,
    LockedError,
    SchemaError,
    SnapshotError,
    VersionError,
)
from larder._schema import Field
from larder._state import Extent, State
from larder._version import __version__
from larder._writer import Writer, writer

__all__ = [
    "BackendError",
    "Batch",
    "Batches",
    "CorruptError",
    "Dataset",
    "EngineError",
    "Error",
    "Extent",
    "Field",
    "InputError",
    "KeyExistsError",
    "LockedError",
    "Ragged",
    "SchemaError",
    "SnapshotError",
    "State",
    "VersionError",
    "Writer",
    "__version__",
    "open",
    "selfplay",
    "writer",
]
