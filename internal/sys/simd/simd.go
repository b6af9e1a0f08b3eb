// Package simd holds the inner loops of the codecs and of batch conversion.
//
// Each has a plain Go form, and on amd64 processors with AVX2 or AVX-512 an
// assembly form that gives the same result. The module in gen writes the
// assembly, and the build tag purego leaves it out.
// No function touches memory outside its slices, so input may end at the edge
// of a mapping. A slice that is too short panics, as indexing it would.
package simd

//go:generate go run -C gen . -out ../kernels_amd64.s -pkg simd

import (
	"encoding/binary"
	"math/bits"
	"slices"
	"unsafe"
)

// A kernel, such as packBitsKernel, does a leading part of the work and returns
// how many elements that was. Its plain twin does the rest, which without
// assembly is everything.

// Word is an element's bits.
type Word interface {
	uint8 | uint16 | uint32 | uint64
}

// Words returns a view of little-endian bytes as whole words.
func Words[T Word](data []byte) []T {
	n := len(data) / int(unsafe.Sizeof(T(0)))
	if n == 0 {
		return nil
	}
	return unsafe.Slice((*T)(unsafe.Pointer(&data[0])), n)
}

// Uint8ToFloat32 sets dst[i] to float32(src[i])/255 for each byte of src.
func Uint8ToFloat32(dst []float32, src []byte) {
	dst = slices.Clip(dst)[:len(src)]
	n := uint8ToFloat32Kernel(dst, src)
	uint8ToFloat32Plain(dst[n:], src[n:])
}

var unit = func() (table [256]float32) {
	for i := range table {
		table[i] = float32(i) / 255
	}
	return table
}()

func uint8ToFloat32Plain(dst []float32, src []byte) {
	dst = dst[:len(src)]
	for i, b := range src {
		dst[i] = unit[b]
	}
}

// PackBits sets bit i of dst, lowest bit first, if src[i] is not zero. It
// writes (len(src)+7)/8 bytes, whose spare bits are zero.
func PackBits(dst, src []byte) {
	dst = slices.Clip(dst)[:(len(src)+7)/8]
	n := packBitsKernel(dst, src)
	packBitsPlain(dst[n/8:], src[n:])
}

const ones = 0x0101010101010101

// nonZero turns each byte that is not 0 into 1.
func nonZero(v uint64) uint64 { return (v&(0x7f*ones) + 0x7f*ones | v) >> 7 & ones }

func packBitsPlain(dst, src []byte) {
	for i := range len(src) / 8 {
		dst[i] = byte(nonZero(binary.LittleEndian.Uint64(src[8*i:])) * 0x0102040810204080 >> 56)
	}
	if rest := src[len(src)&^7:]; len(rest) > 0 {
		var last byte
		for i, b := range rest {
			last |= min(b, 1) << i
		}
		dst[len(src)/8] = last
	}
}

// UnpackBits sets each dst[i] to bit i of src, lowest bit first. It reads
// (len(dst)+7)/8 bytes.
func UnpackBits(dst, src []byte) {
	src = slices.Clip(src)[:(len(dst)+7)/8]
	n := unpackBitsKernel(dst, src)
	unpackBitsPlain(dst[n:], src[n/8:])
}

func unpackBitsPlain(dst, src []byte) {
	for i, b := range src[:len(dst)/8] {
		binary.LittleEndian.PutUint64(dst[8*i:], nonZero(uint64(b)*ones&0x8040201008040201))
	}
	for i := len(dst) &^ 7; i < len(dst); i++ {
		dst[i] = src[i/8] >> (i % 8) & 1
	}
}

// AllBools reports whether every byte is 0 or 1.
func AllBools(src []byte) bool {
	var seen uint64
	for ; len(src) >= 32; src = src[32:] {
		w := (*[4]uint64)(unsafe.Pointer(&src[0]))
		seen |= w[0] | w[1] | w[2] | w[3]
	}
	for _, b := range src {
		seen |= uint64(b)
	}
	return seen&^ones == 0
}

// AllBelow reports whether every value is less than limit, which is at most 2^31.
func AllBelow(values []uint32, limit uint32) bool {
	// A value that is too large has its top bit set, or gets that from the bias.
	const both = 1<<32 | 1
	bias, seen := uint64(1<<31-limit)*both, uint64(0)
	for ; len(values) >= 8; values = values[8:] {
		w := (*[4]uint64)(unsafe.Pointer(&values[0]))
		seen |= w[0] | w[1] | w[2] | w[3] | (w[0] + bias) | (w[1] + bias) | (w[2] + bias) | (w[3] + bias)
	}
	return seen&(1<<31*both) == 0 && (len(values) == 0 || slices.Max(values) < limit)
}

// Squeeze appends to dst a bitmap of the bytes of src that are not zero, as
// [PackBits] makes it, and then those bytes.
func Squeeze(dst, src []byte) []byte {
	start, mapSize := len(dst), (len(src)+7)/8
	dst = slices.Grow(dst, mapSize+len(src))[:start+mapSize+len(src)]
	bitmap, values := dst[start:start+mapSize], dst[start+mapSize:]
	PackBits(bitmap, src)
	n, used := squeezeKernel(values, src, bitmap)
	used += squeezePlain(values[used:], src[n:])
	return dst[:start+mapSize+used]
}

func squeezePlain(values, src []byte) (used int) {
	for _, b := range src {
		values[used] = b
		used += (int(b) + 255) >> 8
	}
	return used
}

// Expand is the inverse of [Squeeze]. It fills dst, and reports whether src has
// just the bytes that its bitmap calls for.
func Expand(dst, src []byte) bool {
	at := (len(dst) + 7) / 8
	if at > len(src) {
		return false
	}
	n, at := expandKernel(dst, src, at)
	if at > len(src) {
		return false
	}
	return expandPlain(dst[n:], src[n/8:], src[at:])
}

func expandPlain(dst, bitmap, values []byte) bool {
	clear(dst)
	for i := 0; i < len(dst); i += 8 {
		mask := bitmap[i/8]
		if bits.OnesCount8(mask) > len(values) || i+bits.Len8(mask) > len(dst) {
			return false
		}
		if mask == 0xff {
			binary.LittleEndian.PutUint64(dst[i:], binary.LittleEndian.Uint64(values))
			values = values[8:]
			continue
		}
		for ; mask != 0; mask &= mask - 1 {
			dst[i+bits.TrailingZeros8(mask)] = values[0]
			values = values[1:]
		}
	}
	return len(values) == 0
}
