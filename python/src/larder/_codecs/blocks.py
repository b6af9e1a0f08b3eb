"""blocks: each 16 signed elements have codes of just the bits that they need."""

import numpy as np

from larder._errors import MalformedError
from larder._spans import Array, Spans, ranges, sums, unaligned

_BLOCK = 16

# By the width of an element, the bits in a code for each class of block.
_CLASS_BITS = {
    1: np.array([0, 1, 2, 3, 4, 5, 6, 7, 8, 8, 8, 8, 8, 8, 8, 8]),
    2: np.array([0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 16]),
    4: np.array([0, 1, 2, 3, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 32]),
    8: np.array([0, 1, 2, 4, 6, 8, 10, 12, 14, 16, 20, 24, 32, 40, 48, 64]),
}
_MASKS = np.array([(1 << bits) - 1 for bits in range(65)], np.uint64)
_BIASES = np.array([1 << bits >> 1 for bits in range(65)], np.uint64)


def blocks(bodies: Spans, sizes: Array, width: int) -> Array:
    """Undo `blocks`."""
    lengths = sizes // width
    counts = (lengths + _BLOCK - 1) // _BLOCK
    codes, classes = bodies.cut(bodies.sizes - (counts + 1) // 2)
    if codes.sizes.min() < 0:
        raise MalformedError("a blocks body is shorter than its classes")
    pairs = classes.pack()
    nibbles = unpad(np.stack([pairs & 15, pairs >> 4], axis=1), 2 * classes.sizes, counts)
    bits = _CLASS_BITS[width].take(nibbles)

    # Only a record's last block may be short.
    filled = np.full(len(bits), _BLOCK)
    filled[counts.cumsum() - 1] = lengths - (counts - 1) * _BLOCK
    block_sizes = (filled * bits + 7) >> 3
    if not np.array_equal(sums(block_sizes, counts), codes.sizes):
        raise MalformedError("a blocks body has more or fewer bytes than its classes say")

    starts = block_sizes.cumsum() - block_sizes
    halves = unpack_eights(codes.pack(), np.stack([starts, starts + bits], axis=1).reshape(-1), bits.repeat(2), width)
    elements = halves.reshape(-1, _BLOCK) - _BIASES.astype(halves.dtype).take(bits)[:, None]
    return unpad(elements, _BLOCK * counts, lengths).view(np.uint8)


def unpack_eights(data: Array, starts: Array, bits: Array, width: int) -> Array:
    """Return a row of eight codes from each start, with the bits given for it. Those past the end are zeros."""
    words = unaligned(np.concatenate([data, np.zeros(_BLOCK * 8, np.uint8)]), "<u8")
    masks, steps = _MASKS.take(bits), bits.astype(np.uint64)
    codes = np.empty((len(starts), 8), f"<u{width}")
    if bits.max() <= 8:  # Then one word has all eight.
        word = words[starts]
        for i in range(8):
            codes[:, i] = word & masks
            word >>= steps
        return codes
    for i in range(8):
        first = i * bits
        codes[:, i] = words[starts + (first >> 3)] >> (first & 7).view(np.uint64) & masks
    return codes


def unpad(values: Array, padded: Array, lengths: Array) -> Array:
    """Return the first `lengths` values of each run, of runs that have `padded` values and lie end to end."""
    values = values.reshape(-1)
    if np.array_equal(padded, lengths):
        return values
    return np.delete(values, ranges(padded.cumsum() - padded + lengths, padded - lengths))
