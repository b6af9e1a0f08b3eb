"""A field's chain of codecs, and the definition that names one for each field."""

from collections.abc import Callable

import numpy as np
import zstandard

from larder._codecs import bitmaps, filters
from larder._codecs.blocks import blocks
from larder._codecs.dictionary import Dictionary
from larder._codecs.entropy import Entropy
from larder._codecs.planes import Planes
from larder._cursor import Cursor
from larder._errors import MalformedError
from larder._schema import OPEN, WIDTHS, Field, Schema
from larder._spans import Array, Spans, groups

_DELTA, _ROWDELTA, _SHUFFLE, _BITPACK, _SPARSE, _DICT, _ENTROPY, _ZSTD = range(1, 9)
_BLOCKS, _PLANES = 10, 11
_TRAINED: dict[int, type[Dictionary | Entropy | Planes]] = {_DICT: Dictionary, _ENTROPY: Entropy, _PLANES: Planes}
_MAX_CODECS = 8
_ZSTD_MAX_RATIO = 32768

# A packer's output has at most this many bytes for each of its input, and this many more.
_PACK_GROWTH, _PACK_HEADERS = 3, 32

# Packers take several times a batch's size in temporary arrays, so a large batch is decoded in parts of this size.
_PART_SIZE = 4 << 20


class Chain:
    """Undoes one field's codecs."""

    def __init__(self, field: Field, definition: memoryview) -> None:
        self._filters: list[int] = []
        # It takes the bodies, their data's sizes, the width of an element, and the rows' lengths.
        self._unpack: Callable[[Spans, Array, int, Array], Array] | None = None
        self._zstd = False
        cursor = Cursor(definition)
        numbers: list[int] = []
        while cursor.left:
            number = cursor.word(1)
            if not (_DELTA <= number <= _ZSTD or number in (_BLOCKS, _PLANES)):
                raise MalformedError(f"field {field.name!r} has the unknown codec {number}")
            if not _may_follow(field, numbers, number):
                raise MalformedError(f"field {field.name!r} cannot have the codecs {[*numbers, number]}")
            numbers.append(number)
            parameters = Cursor(cursor.take(cursor.uv()))
            self._add(field, number, parameters)
            parameters.finish()

    def _add(self, field: Field, number: int, parameters: Cursor) -> None:
        if number <= _SHUFFLE:
            self._filters.append(number)
        elif number == _BITPACK:
            self._unpack = lambda bodies, sizes, *_: bitmaps.bitpack(bodies, sizes)
        elif number == _SPARSE:
            self._unpack = lambda bodies, sizes, *_: bitmaps.sparse(bodies, sizes)
        elif number == _BLOCKS:
            self._unpack = lambda bodies, sizes, width, _: blocks(bodies, sizes, width)
        elif number == _ZSTD:
            self._zstd = True
            parameters.take(1)
        else:
            width = 1 if _SHUFFLE in self._filters else WIDTHS[field.dtype]
            tables = _TRAINED[number](parameters, width)
            self._unpack = lambda bodies, sizes, _, rows: tables.decode(bodies, sizes, rows)

    def decode(self, bodies: Spans, sizes: Array, width: int, rows: Array) -> Array:
        """Return the records' data, end to end.

        Record i has `sizes[i]` bytes, which is not 0, in elements of `width` bytes and rows of `rows[i]` elements.
        """
        ends = sizes.cumsum()
        if ends[-1] <= _PART_SIZE:
            return self._decode(bodies, sizes, width, rows)
        parts = groups(ends // _PART_SIZE)
        return np.concatenate([self._decode(bodies.pick(part), sizes[part], width, rows[part]) for part in parts])

    def _decode(self, bodies: Spans, sizes: Array, width: int, rows: Array) -> Array:
        if self._zstd:
            bodies = _decompress(bodies, sizes * _PACK_GROWTH + _PACK_HEADERS if self._unpack else sizes)
        if self._unpack:
            data = self._unpack(bodies, sizes, 1 if _SHUFFLE in self._filters else width, rows)
        elif np.array_equal(bodies.sizes, sizes):
            data = bodies.pack()
        else:
            raise MalformedError("a body has the wrong size for its shape")
        for place, number in reversed(list(enumerate(self._filters))):
            seen = 1 if _SHUFFLE in self._filters[:place] else width
            if number == _DELTA:
                data = filters.delta(data, sizes, seen)
            elif number == _ROWDELTA:
                data = filters.rowdelta(data, sizes, seen, rows)
            else:
                data = filters.shuffle(data, sizes, seen)
        return data


def _may_follow(field: Field, earlier: list[int], number: int) -> bool:
    last = earlier[-1] if earlier else 0
    if len(earlier) == _MAX_CODECS or last in (_ENTROPY, _ZSTD) or (last >= _BITPACK and number != _ZSTD):
        return False
    if number == _ROWDELTA:
        return _SHUFFLE not in earlier
    if number == _BITPACK:
        return not earlier and field.dtype == "bool"
    return field.dtype != OPEN or number not in _TRAINED


def _decompress(bodies: Spans, limits: Array) -> Spans:
    decompressor = zstandard.ZstdDecompressor()
    contents = []
    try:
        for frame, limit in zip(bodies.views(), limits.tolist(), strict=True):
            if not 0 < zstandard.frame_content_size(frame) <= min(limit, _ZSTD_MAX_RATIO * len(frame)):
                raise MalformedError("a zstd frame does not state a size that fits its field")
            contents.append(decompressor.decompress(frame, allow_extra_data=False))
    except zstandard.ZstdError as error:
        raise MalformedError(f"zstd: {error}") from None
    return Spans.join(contents)


def parse_definition(schema: Schema, definition: bytes) -> list[Chain | None]:
    """Return each field's chain, or None where it is raw."""
    cursor = Cursor(definition)
    chains = [Chain(field, chain) if (chain := cursor.take(cursor.uv())) else None for field in schema]
    cursor.finish()
    return chains
