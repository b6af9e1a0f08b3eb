package main

import (
	"fmt"
	"slices"

	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	. "github.com/mmcloughlin/avo/reg"
)

func planeKernels() {
	for _, width := range widths[1:] {
		join(width)
		split(width)
	}
	lookUpAVX2()
	lookUpAVX512()
}

// planePointers loads where each of the first planes starts.
func planePointers(width int) (planes []GPVirtual) {
	const sliceSize = 24
	headers := argument("planes")
	for j := range width {
		planes = append(planes, load(at(headers, sliceSize*j)))
	}
	return planes
}

// rotation returns what turns 16-bit lanes by the argument "turn": first as the
// one shift does, and with the rest coming round as the other does.
func rotation(shift, comeRound func(...Op)) func(v VecVirtual) {
	turn, rest, by, byRest := argument("turn"), GP64(), XMM(), XMM()
	MOVQ(U32(16), rest)
	SUBQ(turn, rest)
	VMOVQ(turn, by)
	VMOVQ(rest, byRest)
	return func(v VecVirtual) {
		round := YMM()
		comeRound(byRest, v, round)
		shift(by, v, v)
		VPOR(round, v, v)
	}
}

// join zips planes into 16-bit parts, those into 32-bit parts, and so on.
func join(width int) {
	TEXT(fmt.Sprintf("join%dAVX2", 8*width), NOSPLIT, "func(data *byte, planes *[8][]byte, n, turn int)")
	data, planes, rotate := argument("data"), planePointers(width), rotation(VPSRLW, VPSLLW)
	loop(argument("n"), 32, func(i GPVirtual) {
		var parts [][]VecVirtual // by part of an element, the vectors that hold it
		for _, plane := range planes {
			v := YMM()
			VMOVDQU(indexed(plane, i), v)
			parts = append(parts, []VecVirtual{v})
		}
		for size := 1; size < width; size *= 2 {
			var zipped [][]VecVirtual
			for pair := range slices.Chunk(parts, 2) {
				var vectors []VecVirtual
				for k := range size {
					low, high := YMM(), YMM()
					zipLow[size](pair[1][k], pair[0][k], low)
					zipHigh[size](pair[1][k], pair[0][k], high)
					vectors = append(vectors, low, high)
				}
				zipped = append(zipped, vectors)
			}
			parts = zipped
			if size == 1 {
				for _, v := range parts[len(parts)-1] {
					rotate(v)
				}
			}
		}
		// The vectors' low halves hold the first 16 elements, and their high halves the rest.
		for k := 0; k < width; k += 2 {
			for half, selector := range []U8{0x20, 0x31} {
				v := YMM()
				VPERM2I128(selector, parts[0][k+1], parts[0][k], v)
				VMOVDQU(v, at(data, 16*(half*width+k)).Idx(i, uint8(width)))
			}
		}
	})
	finish()
}

// split takes join's steps backwards.
func split(width int) {
	TEXT(fmt.Sprintf("split%dAVX2", 8*width), NOSPLIT, "func(data *byte, planes *[8][]byte, n, turn int)")
	data, planes, rotate := argument("data"), planePointers(width), rotation(VPSLLW, VPSRLW)
	lowByte, lowWord := splat(0x00ff00ff00ff00ff, YMM()), splat(0x0000ffff0000ffff, YMM())
	// unzip returns the even and the odd parts, of size bytes, of a and then b.
	unzip := func(a, b VecVirtual, size int) (even, odd VecVirtual) {
		even, odd = YMM(), YMM()
		if size == 4 {
			VSHUFPS(U8(0b10_00_10_00), b, a, even)
			VSHUFPS(U8(0b11_01_11_01), b, a, odd)
			return even, odd
		}
		mask, shift, pack := lowByte, VPSRLW, VPACKUSWB
		if size == 2 {
			mask, shift, pack = lowWord, VPSRLD, VPACKUSDW
		}
		VPAND(mask, a, even)
		VPAND(mask, b, odd)
		pack(odd, even, even)
		shift(U8(8*size), a, a)
		shift(U8(8*size), b, b)
		pack(b, a, odd)
		return even, odd
	}
	loop(argument("n"), 32, func(i GPVirtual) {
		parts := [][]VecVirtual{nil}
		for k := range width {
			v := YMM()
			VBROADCASTI128(at(data, 16*k).Idx(i, uint8(width)), v)
			VINSERTI128(U8(1), at(data, 16*(width+k)).Idx(i, uint8(width)), v, v)
			parts[0] = append(parts[0], v)
		}
		for size := width / 2; size > 0; size /= 2 {
			if size == 1 {
				for _, v := range parts[len(parts)-1] {
					rotate(v)
				}
			}
			var unzipped [][]VecVirtual
			for _, vectors := range parts {
				var evens, odds []VecVirtual
				for pair := range slices.Chunk(vectors, 2) {
					even, odd := unzip(pair[0], pair[1], size)
					evens, odds = append(evens, even), append(odds, odd)
				}
				unzipped = append(unzipped, evens, odds)
			}
			parts = unzipped
		}
		for j, plane := range planes {
			VMOVDQU(parts[j][0], indexed(plane, i))
		}
	})
	finish()
}

// byteTable loads a table of 256 bytes, and returns what looks up each byte of a
// vector in it.
func byteTable(table Mem) func(index VecVirtual) VecVirtual {
	var quarters [4]VecVirtual
	for k := range quarters {
		quarters[k] = ZMM()
		VMOVDQU64(table.Offset(64*k), quarters[k])
	}
	return func(index VecVirtual) VecVirtual {
		low, high, isHigh := ZMM(), ZMM(), K()
		VMOVDQA64(index, low)
		VMOVDQA64(index, high)
		VPERMI2B(quarters[1], quarters[0], low)
		VPERMI2B(quarters[3], quarters[2], high)
		VPMOVB2M(index, isHigh)
		VMOVDQU8(high, isHigh, low)
		return low
	}
}

// lookUpAVX2 shuffles by each sixteenth of the list in turn. A shuffle gives zero
// for a code that lies in another.
func lookUpAVX2() {
	TEXT("lookUpAVX2", NOSPLIT, "func(low, high, codes, bitmap, rest *byte, n int, list *struct{}, table *[257][8]byte) int")
	low, high, codes, bitmap, rest := argument("low"), argument("high"), argument("codes"), argument("bitmap"), argument("rest")
	list, table, spread, used := argument("list"), argument("table"), bitSpreader(), GP64()
	sixteen, toTop, zero := splat(0x1010101010101010, YMM()), splat(0x7070707070707070, YMM()), zeroed(YMM())
	XORL(used.As32(), used.As32())
	loop(argument("n"), 32, func(i GPVirtual) {
		code, l, h := YMM(), zeroed(YMM()), zeroed(YMM())
		VMOVDQU(indexed(codes, i), code)
		for part := range 16 {
			index := YMM()
			VPADDUSB(toTop, code, index)
			for k, found := range []VecVirtual{l, h} {
				v := YMM()
				VBROADCASTI128(field(list, []string{"List_Low", "List_High"}[k]).Offset(16*part), v)
				VPSHUFB(index, v, v)
				VPOR(v, found, found)
			}
			VPSUBB(sixteen, code, code) // after all 16 it is as it was
		}

		var eights [4]VecVirtual
		for k := range eights {
			eights[k] = YMM()
			VMOVQ(indexed(rest, used), eights[k].AsX())
			shuffleByMask(eights[k].AsX(), at(bitmap, k), table, used)
		}
		spelled, listed := eights[0], spread(at(bitmap, 0))
		VPUNPCKLQDQ(eights[1].AsX(), spelled.AsX(), spelled.AsX())
		VPUNPCKLQDQ(eights[3].AsX(), eights[2].AsX(), eights[2].AsX())
		VINSERTI128(U8(1), eights[2].AsX(), spelled, spelled)
		VPCMPEQB(zero, listed, listed)
		VPBLENDVB(listed, l, code, l)
		VPBLENDVB(listed, h, spelled, h)
		VMOVDQU(l, indexed(low, i))
		VMOVDQU(h, indexed(high, i))
		ADDQ(U8(4), bitmap)
	})
	Store(used, ReturnIndex(0))
	finish()
}

func lookUpAVX512() {
	TEXT("lookUpAVX512", NOSPLIT, "func(low, high, codes, bitmap, rest *byte, n int, list *struct{}) int")
	low, high, codes, bitmap, rest := argument("low"), argument("high"), argument("codes"), argument("bitmap"), argument("rest")
	list, used := argument("list"), GP64()
	lowOf, highOf := byteTable(field(list, "List_Low")), byteTable(field(list, "List_High"))
	XORL(used.As32(), used.As32())
	loop(argument("n"), 64, func(i GPVirtual) {
		code, spelled, unlisted, flags := ZMM(), ZMM(), K(), load(at(bitmap, 0))
		VMOVDQU64(indexed(codes, i), code)
		VMOVDQU64(indexed(rest, used), spelled)
		KMOVQ(flags, unlisted)
		l, h := lowOf(code), highOf(code)
		VMOVDQU8(code, unlisted, l)
		VPEXPANDB(spelled, unlisted, h)
		VMOVDQU64(l, indexed(low, i))
		VMOVDQU64(h, indexed(high, i))
		POPCNTQ(flags, flags)
		ADDQ(flags, used)
		ADDQ(U8(8), bitmap)
	})
	Store(used, ReturnIndex(0))
	finish()
}
