"""Which fields a read gives, and how it changes them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from larder._schema import dtype_name
from larder._state import integer


@dataclass(frozen=True)
class Conversion:
    """Changes a field as it is read, in the engine.

    - `Conversion("float32", divide=255, shape=[1, 28, 28])` gives images from 0 to 1, with an axis of channels.
    - `Conversion("int64", pad=-100, shape=[512], truncate=True)` gives tokens as one array of `[records, 512]`.
    """

    dtype: Any = None
    """The type to give. A value that it cannot hold is an error."""
    divide: float | None = None
    """What to divide each value by. The type must be a float."""
    shape: Sequence[int] | int | None = None
    """Each record's new shape. With `pad` it is the shape to pad to, in which -1 is the longest in the batch."""
    pad: float | None = None
    """The value to fill the end of each axis with, which makes a ragged field one array."""
    truncate: bool = False
    """Whether a record that is longer than `shape` is cut. Otherwise it is an error."""

    def __post_init__(self) -> None:
        if self.dtype is not None:
            object.__setattr__(self, "dtype", dtype_name(self.dtype))
        if self.shape is not None:
            object.__setattr__(self, "shape", tuple(integer("a length", n) for n in np.ravel(self.shape).tolist()))
        if self.divide == 0:
            raise ValueError("cannot divide by 0")
        if isinstance(self.pad, bool) and self.dtype not in (None, "bool"):
            raise TypeError(f"pad is the value to fill with, such as 0, not {self.pad}")
        if self.pad is not None and not isinstance(self.pad, float) and float(self.pad) != self.pad:
            raise ValueError(f"cannot pad with {self.pad!r}: it must be a number that float64 holds")
        if self.truncate and (self.pad is None or self.shape is None):
            raise ValueError("truncate needs the shape to cut to, and pad for the records that are shorter")


class Selection(NamedTuple):
    """The fields to read, in order, and the conversions of some of them."""

    names: tuple[str, ...]
    conversions: tuple[tuple[str, Conversion], ...] = ()

    def for_engine(self) -> dict[str, Any]:
        """Return the arguments of the engine's "reading.open"."""
        convert = {}
        for name, conversion in self.conversions:
            given = {setting: value for setting, value in vars(conversion).items() if value is not None}
            convert[name] = given | {
                setting: str(float(given[setting])) for setting in given.keys() & {"divide", "pad"}
            }
        return {"fields": self.names, "convert": convert}
