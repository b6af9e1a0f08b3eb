"""planes: elements are split by byte, and each plane is plain, in a window of near values, or in a list."""

import numpy as np

from larder._codecs import bitmaps
from larder._codecs.blocks import unpack_eights, unpad
from larder._cursor import Cursor, Cursors
from larder._errors import MalformedError
from larder._spans import Array, Spans, ranges, sums

_LIST_LENGTH = 256


class Planes:
    """How one field's planes are stored."""

    def __init__(self, parameters: Cursor, width: int) -> None:
        self._width = width
        self._rotated = parameters.bounded("the planes' rotation", 0, min(width - 1, 1))
        self._plain = parameters.word(1)
        self._list: Array | None = None
        if parameters.left:
            low, high = np.frombuffer(parameters.take(2 * _LIST_LENGTH), np.uint8).reshape(2, -1).astype("<u2")
            self._list = low | high << 8
        if self._plain >> width or (self._list is not None and (width == 1 or self._plain & 0b11)):
            raise MalformedError(f"the planes do not suit elements of {width} bytes")

    def decode(self, bodies: Spans, sizes: Array, _rows: Array) -> Array:
        """Return the records' data, end to end."""
        lengths = sizes // self._width
        if (lengths > 8 * bodies.sizes).any():
            raise MalformedError("a planes body is too short for its shape")
        data, cursors = np.empty((lengths.sum(), self._width), np.uint8), Cursors(bodies)
        for j in reversed(range(0 if self._list is None else 2, self._width)):
            data[:, j] = cursors.take(lengths).pack() if self._plain >> j & 1 else _window(cursors, lengths)
        if self._list is not None:
            data.view("<u2")[:, 0] = _listed(cursors, lengths, self._list)
        cursors.finish()
        if self._rotated:
            top = data.view("<u2")[:, -1]
            top[:] = top >> 1 | top << 15
        return data.reshape(-1)


def _window(cursors: Cursors, lengths: Array) -> Array:
    """Read a plane of codes, and then patch it."""
    head = cursors.take(np.full(len(lengths), 2)).pack()
    bits, bases = head[::2].astype(np.int64), head[1::2]
    if bits.max() > 8:
        raise MalformedError("a plane has codes of more than 8 bits")
    codes, eights = cursors.take((lengths * bits + 7) >> 3), (lengths + 7) >> 3
    steps = bits.repeat(eights)
    starts = (codes.sizes.cumsum() - codes.sizes).repeat(eights) + ranges(np.zeros_like(eights), eights) * steps
    plane = unpad(unpack_eights(codes.pack(), starts, steps, 1), 8 * eights, lengths) + bases.repeat(lengths)

    counts = np.minimum(cursors.uv(), cursors.rest.sizes + 1)  # Still too many if it was, but it cannot overflow.
    patches = cursors.take(2 * counts).pack()
    gaps = patches[::2]
    reach = sums(gaps, counts)
    if (reach >= lengths).any():
        raise MalformedError("a patch lies past the last element")
    # One running sum serves all records, once each is moved to its own start.
    unreached = lengths - reach
    plane[gaps.cumsum(dtype=np.int64) + (unreached.cumsum() - unreached).repeat(counts)] = patches[1::2]
    return np.asarray(plane)


def _listed(cursors: Cursors, lengths: Array, values: Array) -> Array:
    """Read the elements' lowest 16 bits."""
    unlisted = bitmaps.bitpack(cursors.take((lengths + 7) >> 3), lengths)
    high = cursors.take(sums(unlisted, lengths)).pack()
    codes = cursors.take(lengths).pack()
    (places,) = unlisted.view(bool).nonzero()
    elements = values.take(codes)
    elements[places] = high.astype("<u2") << 8 | codes.take(places)
    return elements
