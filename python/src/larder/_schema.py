"""Element types, fields, and the JSON of reserved records."""

import json
from dataclasses import dataclass
from typing import Any

import numpy as np

from larder._errors import MalformedError

MAX_RANK = 64
MAX_SAMPLE_SIZE = (1 << 31) - 1

# The bytes in an element, in the order of the dtypes' numbers. Codecs see text and bytes as elements of one byte.
WIDTHS = {
    "bool": 1,
    "int8": 1,
    "int16": 2,
    "int32": 4,
    "int64": 8,
    "uint8": 1,
    "uint16": 2,
    "uint32": 4,
    "uint64": 8,
    "float16": 2,
    "bfloat16": 2,
    "float32": 4,
    "float64": 8,
    "string": 1,
    "bytes": 1,
}
DTYPES = dict(enumerate(WIDTHS, start=1))
VARIABLE = ("string", "bytes")
OPEN = "any"


@dataclass(frozen=True)
class Field:
    """One named tensor of every record."""

    name: str
    dtype: str
    """The stored type, such as "uint8", "bfloat16" or "string". With "any", each record has its own type and shape."""
    shape: tuple[int, ...]
    """A length of -1 varies by record."""

    def __str__(self) -> str:
        return f"{self.name!r} {self.dtype}{list(self.shape)}"


Schema = tuple[Field, ...]


def parse_json(text: bytes | str) -> Any:
    """Parse UTF-8 JSON."""
    try:
        return json.loads(text if isinstance(text, str) else text.decode())
    except (ValueError, RecursionError) as error:
        raise MalformedError(f"bad JSON: {error}") from None


def parse_schema(text: bytes) -> Schema:
    """Parse the payload of a store's schema record."""
    entries = parse_json(text)
    if not isinstance(entries, list) or not 1 <= len(entries) <= 1 << 16:
        raise MalformedError("the schema is not a list of 1 to 65,536 fields")
    schema = tuple(_parse_field(entry) for entry in entries)
    if len({field.name for field in schema}) < len(schema):
        raise MalformedError("the schema repeats a field's name")
    return schema


def dtype_name(dtype: Any) -> str:
    """Return Larder's name for a dtype that is given by name, or as NumPy's, PyTorch's or Python's type."""
    if (name := str(dtype).removeprefix("torch.")) in (*WIDTHS, OPEN):
        return name
    known = np.dtype(dtype)
    name = {"U": "string", "T": "string", "S": "bytes"}.get(known.kind, known.name)
    if dtype is None or name not in WIDTHS:
        raise TypeError(f"Larder does not store the dtype {dtype!r}; it has {', '.join(WIDTHS)} and {OPEN}")
    return name


def from_engine(fields: list[dict[str, Any]] | None) -> Schema:
    """Return a schema that the engine has sent."""
    return tuple(Field(field["name"], field["dtype"], tuple(field["shape"] or ())) for field in fields or ())


def _parse_field(entry: object) -> Field:
    match entry:
        case {"name": str(name), "dtype": str(dtype), "shape": list(shape)} if name:
            if dtype not in WIDTHS and dtype != OPEN:
                raise MalformedError(f"field {name!r} has the unknown dtype {dtype!r}")
            if len(shape) > (0 if dtype == OPEN else MAX_RANK) or not all(type(n) is int and n >= -1 for n in shape):
                raise MalformedError(f"field {name!r} has a bad shape")
            return Field(name, dtype, tuple(shape))
    raise MalformedError("a field of the schema lacks a name, a dtype or a shape")


def parse_metadata(text: bytes) -> dict[str, str]:
    """Parse the payload of a metadata record."""
    entries = parse_json(text)
    if not isinstance(entries, dict) or not all(isinstance(value, str) for value in entries.values()):
        raise MalformedError("the metadata is not an object of strings")
    return entries
