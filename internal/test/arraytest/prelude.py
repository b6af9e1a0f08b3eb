"""Runs before each script with which the array formats' tests consult Python."""

import base64
import json
from typing import Any

import numpy as np

NUMBERS = ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8"]


def sample(dtype: Any, *shape: int) -> Any:
    """Return an array of arbitrary finite values, the same each time."""
    dtype = np.dtype(dtype)
    random = np.random.default_rng(len(shape))
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        native = dtype.newbyteorder("=")
        values = random.integers(limits.min, limits.max, shape, native, endpoint=True)
        return np.asarray(values).astype(dtype)
    if dtype.kind == "b":
        return np.asarray(random.random(shape) < 0.5)
    return np.asarray(random.normal(size=shape) * 100).astype(dtype)


def report(name: str, array: Any, dtype: str | None = None) -> None:
    """Hand an array to the Go test. An array of objects needs a dtype."""
    array = np.asarray(array)
    text = {"U": "string", "S": "bytes", "V": "bytes"}
    if array.dtype.name != "bfloat16":
        dtype = dtype or text.get(array.dtype.kind)
    value: dict[str, Any] = {"dtype": dtype or array.dtype.name, "shape": array.shape}
    if dtype:
        items = [x.encode() if isinstance(x, str) else bytes(x) for x in array.flat]
        value["items"] = [base64.b64encode(item).decode() for item in items]
    else:
        if array.dtype.byteorder == ">":
            array = array.byteswap()
        value["base64"] = base64.b64encode(array.tobytes()).decode()
    print(json.dumps({name: value}))
