package record

import (
	"fmt"
	"math"
	"math/bits"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/kv"
)

// header is what a payload says about a field whose size varies.
type header struct {
	length int // the ragged dimension, if the field has a step

	// The rest is for any other field.
	dtype       tensor.DType
	rank        int
	count, size int // elements and their bytes
	// dims starts with the stored dimensions, which the items' sizes follow.
	dims []byte
}

// parse reads the header that starts at a place in a payload, and returns where it ends.
func (h *header) parse(f *field, payload []byte, at int) (end int, err error) {
	h.dtype, h.rank = f.DType, len(f.Shape)
	open := f.DType == 0
	if open {
		if len(payload)-at < 2 {
			return 0, errShort
		}
		h.dtype, h.rank, at = tensor.DType(payload[at]), int(payload[at+1]), at+2
		if !h.dtype.Valid() || h.rank > tensor.MaxRank {
			return 0, fmt.Errorf("dtype number %d with rank %d is not valid", h.dtype, h.rank)
		}
	}
	h.dims = payload[at:]
	empty, count := false, uint64(1)
	for axis := range h.rank {
		d := format.Ragged
		if !open {
			d = f.Shape[axis]
		}
		if d == format.Ragged {
			if d, at = uvarint(payload, at); d < 0 {
				return 0, errShort
			}
		}
		var carry uint64
		if carry, count = bits.Mul64(count, uint64(max(d, 1))); carry != 0 || count > math.MaxInt/8 {
			return 0, tooLarge(0, math.MaxInt)
		}
		empty = empty || d == 0
	}
	if empty {
		count = 0
	}
	h.count, h.size = int(count), int(count)*h.dtype.Size()
	if h.dtype.IsVariable() {
		for range h.count {
			var n int
			if n, at = uvarint(payload, at); n < 0 {
				return 0, errShort
			}
			if n > MaxSize-h.size {
				return 0, tooLarge(h.size, n)
			}
			h.size += n
		}
	}
	return at, nil
}

// badLength returns the error for a ragged dimension that is missing or above maxLength.
func (f *field) badLength(length int) error {
	if length < 0 {
		return errShort
	}
	size := int64(min(length, MaxSize)) * int64(f.entry)
	return &kv.LimitError{What: "sample size", Size: max(size, int64(length)), Limit: MaxSize}
}

// uvarint reads the number at a place in src, and returns where it ends. The number is
// negative if none that fits an int is there. It is small enough to be inlined.
func uvarint(src []byte, at int) (n, end int) {
	for shift := 0; uint(at) < uint(len(src)) && shift < 63; shift += 7 {
		b := src[at]
		at++
		if n |= int(b&0x7f) << (shift & 63); b < 0x80 {
			return n, at
		}
	}
	return -1, at
}
