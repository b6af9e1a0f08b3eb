package games

import (
	"unsafe"

	"github.com/larderdb/larder/internal/sys/simd"
)

func boolBytes(bools []bool) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(bools))), len(bools))
}

// Pack stores bools in dst, eight to a byte and lowest bit first.
func Pack(dst []byte, bools []bool) { simd.PackBits(dst, boolBytes(bools)) }

// Unpack is the inverse of Pack. It fills all of bools.
func Unpack(bools []bool, packed []byte) { simd.UnpackBits(boolBytes(bools), packed) }
