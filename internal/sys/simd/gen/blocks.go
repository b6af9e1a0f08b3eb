package main

import (
	"fmt"

	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	. "github.com/mmcloughlin/avo/reg"
)

// log2 of the size of package simd's unpacker.
const unpackerShift = 7

func blockKernels() {
	for _, width := range widths[:3] {
		unpackBlocks("AVX2", width, 16, byShuffles(width))
	}
	unpackBlocks("AVX512", 2, 32, byMultishift)
	unpackCodes()
}

// unpack turns the bytes in v into codes, as the unpacker at u says: 16 in
// 16-bit lanes if elements are bytes, and otherwise 8 in 32-bit lanes.
func unpack(v VecVirtual, u Register, width int) {
	VPSHUFB(field(u, "unpacker_shuffle"), v, v)
	if width == 1 {
		VPMULHUW(field(u, "unpacker_shift"), v, v)
	} else {
		VPSRLVD(field(u, "unpacker_shift"), v, v)
	}
	VPAND(field(u, "unpacker_mask"), v, v)
}

// narrow packs two vectors into the first, in order.
func narrow(pack func(...Op), first, second VecVirtual) {
	pack(second, first, first)
	VPERMQ(U8(0b11_01_10_00), first, first)
}

// pairDecoder decodes two blocks to dst.
type pairDecoder func(dst GPVirtual, blocks, unpackers, bits [2]GPVirtual)

// byShuffles is the pairDecoder for AVX2.
func byShuffles(width int) pairDecoder {
	return func(dst GPVirtual, blocks, unpackers, bits [2]GPVirtual) {
		// Eight codes take as many bytes as each has bits.
		var vectors []VecVirtual
		for k, block := range blocks {
			for _, from := range []Mem{at(block, 0), indexed(block, bits[k])}[:min(width, 2)] {
				v := YMM()
				VBROADCASTI128(from, v)
				if width == 4 { // the upper four codes may lie past those 16 bytes
					middle := GP64()
					MOVQ(bits[k], middle)
					SHRQ(U8(1), middle)
					if from.Index != nil {
						ADDQ(from.Index, middle)
					}
					VINSERTI128(U8(1), indexed(block, middle), v, v)
				}
				unpack(v, unpackers[k], width)
				subtract[min(2*width, 4)](field(unpackers[k], "unpacker_bias"), v, v)
				vectors = append(vectors, v)
			}
		}
		for k := range width {
			v := vectors[k]
			if width < 4 {
				v = vectors[2*k]
				narrow(map[int]func(...Op){1: VPACKSSWB, 2: VPACKSSDW}[width], v, vectors[2*k+1])
			}
			VMOVDQU(v, at(dst, 32*k))
		}
	}
}

// byMultishift is the pairDecoder for 16-bit elements and AVX-512. Each 64-bit lane gets four codes.
func byMultishift(dst GPVirtual, blocks, unpackers, _ [2]GPVirtual) {
	for k, u := range unpackers {
		v, shifts := YMM(), YMM()
		VMOVDQU(field(u, "unpacker_shuffle"), v)
		VMOVDQU(field(u, "unpacker_shift"), shifts)
		VPERMB(at(blocks[k], 0), v, v)
		VPMULTISHIFTQB(v, shifts, v)
		VPAND(field(u, "unpacker_mask"), v, v)
		VPSUBW(field(u, "unpacker_bias"), v, v)
		VMOVDQU(v, at(dst, 32*k))
	}
}

// unpackBlocks decodes the two blocks of each byte of classes.
func unpackBlocks(extension string, width, loadSize int, decode pairDecoder) {
	TEXT(fmt.Sprint("unpackBlocks", 8*width, extension), NOSPLIT,
		"func(dst, src *byte, size int, classes *byte, pairs int, table *struct{}) (done, used int)")
	dst, src, classes, table := argument("dst"), argument("src"), argument("classes"), argument("table")
	last := argument("size") // the last place from which a load is safe
	LEAQ(indexed(src, last).Offset(-loadSize), last)
	pairs, done := argument("pairs"), GP64()
	XORL(done.As32(), done.As32())

	Label("loop")
	unpackers, bits := [2]GPVirtual{GP64(), GP64()}, [2]GPVirtual{GP64(), GP64()}
	MOVBLZX(indexed(classes, done), unpackers[0].As32())
	MOVL(unpackers[0].As32(), unpackers[1].As32())
	ANDL(U8(15), unpackers[0].As32())
	SHRL(U8(4), unpackers[1].As32())
	for k, u := range unpackers {
		MOVBLZX(field(table, "blockTable_bits").Idx(u, 1), bits[k].As32())
		SHLL(U8(unpackerShift), u.As32())
		ADDQ(table, u)
	}
	second, end := GP64(), GP64()
	LEAQ(at(src, 0).Idx(bits[0], 2), second)
	LEAQ(at(second, 0).Idx(bits[1], 2), end)
	CMPQ(end, last)
	JHI(LabelRef("done"))

	decode(dst, [2]GPVirtual{src, second}, unpackers, bits)
	MOVQ(end, src)
	ADDQ(U32(32*width), dst)
	INCQ(done)
	CMPQ(done, pairs)
	JLT(LabelRef("loop"))

	Label("done")
	SUBQ(argument("src"), src)
	Store(done, Return("done"))
	Store(src, Return("used"))
	finish()
}

func unpackCodes() {
	TEXT("unpackCodesAVX2", NOSPLIT, "func(dst, src *byte, n, bits, base int, u *struct{})")
	dst, src, bits, u, base := argument("dst"), argument("src"), argument("bits"), argument("u"), YMM()
	VMOVQ(argument("base"), base.AsX())
	VPBROADCASTB(base.AsX(), base)
	loop(argument("n"), 32, func(i GPVirtual) {
		first, second := YMM(), YMM()
		VBROADCASTI128(at(src, 0), first)
		VBROADCASTI128(at(src, 0).Idx(bits, 2), second)
		unpack(first, u, 1)
		unpack(second, u, 1)
		narrow(VPACKUSWB, first, second)
		VPADDB(base, first, first)
		VMOVDQU(first, indexed(dst, i))
		LEAQ(at(src, 0).Idx(bits, 4), src)
	})
	finish()
}
