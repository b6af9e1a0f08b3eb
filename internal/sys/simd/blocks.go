package simd

import (
	"encoding/binary"
	"math/bits"
	"slices"
	"unsafe"
)

// blockLen is the number of elements that share a size of code.
const blockLen = 16

// MaxBlockElementsPerByte is the most elements that a byte from [PackBlocks] holds.
const MaxBlockElementsPerByte = 2 * blockLen

// classBits has, by the width of an element, the bits in a code for each class of block.
var classBits = [...][16]byte{
	1: {0, 1, 2, 3, 4, 5, 6, 7, 8, 8, 8, 8, 8, 8, 8, 8},
	2: {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 16},
	4: {0, 1, 2, 3, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 32},
	8: {0, 1, 2, 4, 6, 8, 10, 12, 14, 16, 20, 24, 32, 40, 48, 64},
}

// classFor has, by width, the first class whose codes have at least so many bits.
var classFor = func() (table [len(classBits)][65]byte) {
	for width, sizes := range classBits {
		for needed := range table[width] {
			class, _ := slices.BinarySearch(sizes[:], byte(needed))
			table[width][needed] = byte(class)
		}
	}
	return table
}()

// bias is what is added to a signed element to make it a code of that many bits.
func bias(bits int) uint64 {
	if bits == 0 {
		return 0
	}
	return 1 << ((bits - 1) & 63)
}

// codeBytes returns the size of n codes.
func codeBytes(n, bits int) int { return (n*bits + 7) / 8 }

// classBytes returns the size of the classes of n elements' blocks.
func classBytes(n int) int { return (n + 2*blockLen - 1) / (2 * blockLen) }

// PackBlocks appends signed elements in blocks of 16, each with just the bits
// that its largest element needs, and then four bits for each block that say
// how many those are.
func PackBlocks(dst, src []byte, width int) []byte {
	// The classes wait beyond the most that codes can take, and the slack lets
	// codes be stored as whole words.
	const slack = 8
	start, count := len(dst), classBytes(len(src)/width)
	dst = slices.Grow(dst, len(src)+slack+count)[:start+len(src)+slack+count]
	codes, classes := dst[start:len(dst)-count], dst[len(dst)-count:]
	clear(classes)
	var size int
	switch width {
	case 1:
		size = packByteBlocks(codes, classes, src)
	case 2:
		size = packBlocks(codes, classes, Words[uint16](src))
	case 4:
		size = packBlocks(codes, classes, Words[uint32](src))
	default:
		size = packBlocks(codes, classes, Words[uint64](src))
	}
	return append(dst[:start+size], classes...)
}

func packBlocks[T Word](codes, classes []byte, src []T) (size int) {
	width := unsafe.Sizeof(T(0))
	for k := 0; k*blockLen < len(src); k++ {
		block := src[k*blockLen : min((k+1)*blockLen, len(src))]
		// An element needs the bits up to the highest that differs from the one below it.
		var changes T
		for _, v := range block {
			changes |= v ^ v<<1
		}
		class := classFor[width][bits.Len64(uint64(changes))]
		classes[k/2] |= class << (k % 2 * 4)
		n := uint(classBits[width][class])
		offset := T(bias(int(n)))

		pending, have := uint64(0), uint(0)
		for _, v := range block {
			code := uint64(v + offset)
			pending |= code << (have & 63)
			if have += n; have >= 64 {
				binary.LittleEndian.PutUint64(codes[size:], pending)
				size += 8
				have -= 64
				pending = code >> (n - have)
			}
		}
		binary.LittleEndian.PutUint64(codes[size:], pending)
		size += int(have+7) / 8
	}
	return size
}

// packByteBlocks is packBlocks for bytes, of which it takes eight at once.
func packByteBlocks(codes, classes, src []byte) (size int) {
	whole := len(src) / (2 * blockLen) * 2 // the blocks that fill bytes of classes
	for k := range whole {
		block := src[k*blockLen:][:blockLen]
		a, b := binary.LittleEndian.Uint64(block), binary.LittleEndian.Uint64(block[8:])
		changes := a ^ a<<1&^ones | (b ^ b<<1&^ones)
		changes |= changes >> 32
		changes |= changes >> 16
		n := bits.Len8(byte(changes | changes>>8))
		classes[k/2] |= byte(n) << (k % 2 * 4)
		offset := bias(n) * ones
		binary.LittleEndian.PutUint64(codes[size:], packers[n].pack(addBytes(a, offset)))
		binary.LittleEndian.PutUint64(codes[size+n:], packers[n].pack(addBytes(b, offset)))
		size += 2 * n
	}
	return size + packBlocks(codes[size:], classes[whole/2:], src[whole*blockLen:])
}

// UnpackBlocks is the inverse of [PackBlocks]. It fills dst, and reports whether
// src has just the bytes that its classes call for.
func UnpackBlocks(dst, src []byte, width int) bool {
	size := len(src) - classBytes(len(dst)/width)
	if size < 0 {
		return false
	}
	blocks, used := unpackBlocksKernel(dst, src, src[size:], width)
	return unpackBlocksPlain(dst, src, width, blocks, used)
}

// unpackBlocksPlain goes on after the first blocks, which took used bytes.
func unpackBlocksPlain(dst, src []byte, width, blocks, used int) bool {
	size := len(src) - classBytes(len(dst)/width)
	classes := src[size:]
	for k := blocks; k*blockLen*width < len(dst) && used <= size; k++ {
		block := dst[k*blockLen*width : min((k+1)*blockLen*width, len(dst))]
		bits := int(classBits[width][classes[k/2]>>(k%2*4)&15])
		switch width {
		case 1:
			unpackCodesPlain(block, src[used:], bits, -byte(bias(bits)))
		case 2:
			unpackBlock(Words[uint16](block), src[used:], bits)
		case 4:
			unpackBlock(Words[uint32](block), src[used:], bits)
		default:
			unpackBlock(Words[uint64](block), src[used:], bits)
		}
		used += codeBytes(len(block)>>(bitsOfWidth(width)), bits)
	}
	return used == size
}

// bitsOfWidth returns the shift that divides by a width.
func bitsOfWidth(width int) int { return bits.TrailingZeros(uint(width)) }

// unpackBlock needs each code to lie within eight bytes, as those of every class do.
func unpackBlock[T Word](dst []T, src []byte, bits int) {
	mask, offset := T(1)<<bits-1, T(bias(bits))
	for i := range dst {
		first := uint(i * bits)
		dst[i] = T(loadPadded(src, int(first/8))>>(first%8))&mask - offset
	}
}

// loadPadded reads the eight bytes at an offset, with zeros for any past the end.
func loadPadded(src []byte, at int) uint64 {
	if at+8 <= len(src) {
		return binary.LittleEndian.Uint64(src[at:])
	}
	var word [8]byte
	copy(word[:], src[min(at, len(src)):])
	return binary.LittleEndian.Uint64(word[:])
}

// packer moves the low bits of a word's eight bytes together, or apart: first
// within pairs of bytes, then within pairs of those, and then all.
type packer struct {
	gap            uint   // the unused bits in a byte
	one, two, four uint64 // the codes of the first byte of each 2, the first two of each 4, and the first four
}

// packers is by the bits in a code.
var packers = func() (table [9]packer) {
	for n := range table {
		table[n] = packer{uint(8 - n), (1<<n - 1) * 0x0001000100010001, (1<<(2*n) - 1) * 0x0000000100000001, 1<<(4*n) - 1}
	}
	return table
}()

func (p *packer) pack(v uint64) uint64 {
	v = v&p.one | v&(p.one<<8)>>(p.gap&63)
	v = v&p.two | v&(p.two<<16)>>(2*p.gap&63)
	return v&p.four | v&(p.four<<32)>>(4*p.gap&63)
}

func (p *packer) unpack(v uint64) uint64 {
	v = v&p.four | v<<(4*p.gap&63)&(p.four<<32)
	v = v&p.two | v<<(2*p.gap&63)&(p.two<<16)
	return v&p.one | v<<(p.gap&63)&(p.one<<8)
}

// PackCodes appends the low bits, 0 to 8, of each byte of src less base. They
// are packed lowest bit first, and padded with zeros to a whole byte.
func PackCodes(dst, src []byte, bits int, base byte) []byte {
	end := len(dst) + codeBytes(len(src), bits)
	p, offset := &packers[bits], uint64(-base)*ones
	for i := 0; i < len(src); i += 8 {
		codes := addBytes(loadPadded(src, i), offset)
		if left := len(src) - i; left < 8 {
			codes &= 1<<(8*left) - 1
		}
		dst = binary.LittleEndian.AppendUint64(dst, p.pack(codes))[:len(dst)+bits]
	}
	return dst[:end]
}

// UnpackCodes fills dst with base plus each code that [PackCodes] put at the
// start of src. It is faster if src goes on after them.
func UnpackCodes(dst, src []byte, bits int, base byte) {
	n := unpackCodesKernel(dst, src, bits, base)
	unpackCodesPlain(dst[n:], src[n/8*bits:], bits, base)
}

func unpackCodesPlain(dst, src []byte, bits int, base byte) {
	p, offset := &packers[bits], uint64(base)*ones
	for at := 0; len(dst) > 0; at += bits {
		word := addBytes(p.unpack(loadPadded(src, at)), offset)
		if len(dst) < 8 {
			for i := range dst {
				dst[i] = byte(word >> (8 * i))
			}
			return
		}
		binary.LittleEndian.PutUint64(dst, word)
		dst = dst[8:]
	}
}

// IndexOutside returns the place of the first byte that, less base, does not fit
// in that many bits, or len(src) if all do.
func IndexOutside(src []byte, size int, base byte) int {
	excess, offset := uint64(byte(0xff)<<size)*ones, uint64(-base)*ones
	for i := 0; i < len(src); i += 8 {
		if found := addBytes(loadPadded(src, i), offset) & excess; found != 0 {
			return min(i+bits.TrailingZeros64(found)/8, len(src))
		}
	}
	return len(src)
}
