"""Write and read Larder datasets as NumPy arrays, also from many processes at once.

    with larder.writer("train.bin", level=1) as w:
        w.put("cat/0001", {"image": pixels, "label": 3})

    with larder.open("train.bin") as ds:
        for batch in ds.batches(256, shuffle=True, seed=1):
            train(batch["image"], batch["label"])

Every array that the package returns belongs to the caller. The work is done by the engine: the `larder` command, which
the package runs as a child process. Without it, NumPy alone reads local BinFile datasets.
"""

from larder import replay, selfplay
from larder._batch import Batch, Ragged
from larder._conversion import Conversion
from larder._dataset import Dataset, open
from larder._edit import EditResult, compact, delete, prune, update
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
from larder._views import View, mix
from larder._writer import Writer, writer

__all__ = [
    "BackendError",
    "Batch",
    "Batches",
    "Conversion",
    "CorruptError",
    "Dataset",
    "EditResult",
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
    "View",
    "Writer",
    "__version__",
    "compact",
    "delete",
    "mix",
    "open",
    "prune",
    "replay",
    "selfplay",
    "update",
    "writer",
]
