"""Where a request's arrays lie in the shared memory. The engine's layout.go describes the forms."""

import functools
import json
from collections.abc import Sequence
from typing import Any, NamedTuple

_ALIGNMENT = 64


class Tensor(NamedTuple):
    """A tensor on its way to the engine."""

    dtype: str
    shape: tuple[int, ...]
    loose: bool
    """Whether it was made of plain Python numbers, and so may take the dtype of its field."""
    data: bytes | memoryview


class Entry(NamedTuple):
    """A named value on its way to the engine."""

    name: str
    form: str
    tensors: Sequence[Tensor]


def pack(entries: Sequence[Entry]) -> tuple[bytes, list[tuple[int, bytes | memoryview]], int]:
    """Return the layout of some entries, the bytes to copy with their places, and where those end."""
    described, pieces, end = [], [], 0
    for name, form, tensors in entries:
        placed = []
        for dtype, shape, loose, data in tensors:
            placed.append((dtype, shape, loose, end))
            pieces.append((end, data))
            end += len(data) + -len(data) % _ALIGNMENT
        described.append((name, form, tuple(placed)))
    return _layout_text(tuple(described)), pieces, end


@functools.lru_cache(maxsize=32)
def _layout_text(described: tuple[Any, ...]) -> bytes:
    keys = "dtype", "shape", "loose", "at"
    entries = [
        {"name": name, "form": form, "tensors": [dict(zip(keys, each, strict=True)) for each in placed]}
        for name, form, placed in described
    ]
    return json.dumps(entries).encode()
