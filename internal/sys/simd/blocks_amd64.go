//go:build !purego

package simd

import "encoding/binary"

// unpacker has the vectors that spread codes of one size over a vector's lanes.
// The lanes have 16 bits if elements are bytes, and otherwise 32.
type unpacker struct {
	shuffle [32]byte // brings each lane the bytes that hold its code
	shift   [32]byte // right; for 16-bit lanes, as a factor of which the high half is kept
	mask    [32]byte
	bias    [32]byte
}

// blockTable has an unpacker and the size of a code for each class of block.
// The assembly counts on the unpackers being first.
type blockTable struct {
	unpackers [16]unpacker
	bits      [16]byte
}

// blockTables is by the width of an element.
var blockTables = [...]*blockTable{1: newBlockTable(1), 2: newBlockTable(2), 4: newBlockTable(4)}

func newBlockTable(width int) *blockTable {
	t := &blockTable{bits: classBits[width]}
	laneSize := min(2*width, 4)
	for class, size := range t.bits {
		u, bits := &t.unpackers[class], int(size)
		for lane := range 32 / laneSize {
			first := lane * bits
			if width == 4 && lane >= 4 {
				first -= bits / 2 * 8 // the upper half is loaded from further on
			}
			from, shift := first/8, uint32(first%8)
			if width == 1 {
				if shift == 0 { // no 16-bit factor shifts by nothing
					from, shift = from-1, 8
				}
				shift = 1 << (16 - shift)
			}
			put := func(vector *[32]byte, value uint32) {
				copy(vector[lane*laneSize:], binary.LittleEndian.AppendUint32(nil, value)[:laneSize])
			}
			put(&u.shuffle, (uint32(from&15)*0x01010101+0x03020100)&0x0f0f0f0f)
			put(&u.shift, shift)
			put(&u.mask, 1<<bits-1)
			put(&u.bias, uint32(bias(bits)))
		}
	}
	return t
}

// multishiftTable is for 16-bit elements and AVX-512. Its shuffles bring each 64-bit
// lane four codes, and its shifts say at which bit of that lane each byte starts.
var multishiftTable = func() *blockTable {
	t := &blockTable{bits: classBits[2]}
	for class, size := range t.bits {
		u, bits := &t.unpackers[class], int(size)
		for i := range 32 {
			first := i / 8 * 4 * bits
			u.shuffle[i] = byte(first/8 + i%8)
			u.shift[i] = byte(first%8 + i%8/2*bits + i%2*8)
			u.mask[i] = byte((uint(1)<<bits - 1) >> (i % 2 * 8))
			u.bias[i] = byte(bias(bits) >> (i % 2 * 8))
		}
	}
	return t
}()

// unpackBlocksKernel returns how many blocks it has decoded, and from how many
// bytes. It may load any of src.
func unpackBlocksKernel(dst, src, classes []byte, width int) (blocks, used int) {
	pairs := len(dst) >> bitsOfWidth(width) / (2 * blockLen)
	switch {
	case !useAVX2 || pairs == 0:
		return 0, 0
	case width == 1:
		pairs, used = unpackBlocks8AVX2(&dst[0], &src[0], len(src), &classes[0], pairs, blockTables[1])
	case width == 2 && useAVX512:
		pairs, used = unpackBlocks16AVX512(&dst[0], &src[0], len(src), &classes[0], pairs, multishiftTable)
	case width == 2:
		pairs, used = unpackBlocks16AVX2(&dst[0], &src[0], len(src), &classes[0], pairs, blockTables[2])
	case width == 4:
		pairs, used = unpackBlocks32AVX2(&dst[0], &src[0], len(src), &classes[0], pairs, blockTables[4])
	default:
		return 0, 0
	}
	return 2 * pairs, used
}

func unpackCodesKernel(dst, src []byte, bits int, base byte) int {
	// Each 16 codes are loaded as 16 bytes, which must all be in src.
	n := whole(len(dst), 32)
	for n > 0 && (n-16)/8*bits+16 > len(src) {
		n -= 32
	}
	if n > 0 {
		unpackCodesAVX2(&dst[0], &src[0], n, bits, int(base), &blockTables[1].unpackers[bits])
	}
	return n
}

// These stop before the first pair of blocks that ends within a load of src's end.

//go:noescape
func unpackBlocks16AVX512(dst, src *byte, size int, classes *byte, pairs int, table *blockTable) (done, used int)

//go:noescape
func unpackBlocks8AVX2(dst, src *byte, size int, classes *byte, pairs int, table *blockTable) (done, used int)

//go:noescape
func unpackBlocks16AVX2(dst, src *byte, size int, classes *byte, pairs int, table *blockTable) (done, used int)

//go:noescape
func unpackBlocks32AVX2(dst, src *byte, size int, classes *byte, pairs int, table *blockTable) (done, used int)

//go:noescape
func unpackCodesAVX2(dst, src *byte, n, bits, base int, u *unpacker)
