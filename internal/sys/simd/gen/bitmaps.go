package main

import (
	"sync"

	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	. "github.com/mmcloughlin/avo/reg"
)

func bitmapKernels() {
	uint8ToFloat32()
	packBits()
	unpackBits()
	squeeze()
	expand()
}

func uint8ToFloat32() {
	TEXT("uint8ToFloat32AVX2", NOSPLIT, "func(dst *float32, src *byte, n int)")
	dst, src := argument("dst"), argument("src")
	// For every byte x, x*3 * float32(1/765) rounds as x/255 does.
	three, fraction := splat(0x4040000040400000, YMM()), splat(0x3aab56013aab5601, YMM())
	loop(argument("n"), 16, func(i GPVirtual) {
		for half := range 2 {
			v := YMM()
			VPMOVZXBD(indexed(src, i).Offset(8*half), v)
			VCVTDQ2PS(v, v)
			VMULPS(three, v, v)
			VMULPS(fraction, v, v)
			VMOVUPS(v, at(dst, 32*half).Idx(i, 4))
		}
	})
	finish()
}

func packBits() {
	TEXT("packBitsAVX2", NOSPLIT, "func(dst, src *byte, n int)")
	dst, src, zero := argument("dst"), argument("src"), zeroed(YMM())
	loop(argument("n"), 32, func(i GPVirtual) {
		v, mask := YMM(), GP32()
		VPCMPEQB(indexed(src, i), zero, v)
		VPMOVMSKB(v, mask)
		NOTL(mask)
		MOVL(mask, at(dst, 0))
		ADDQ(U8(4), dst)
	})
	finish()
}

// bitSpreader returns what loads 32 bits into as many bytes, each of which is zero unless its bit is set.
func bitSpreader() func(bits Mem) VecVirtual {
	repeat, ownBit := YMM(), splat(0x8040201008040201, YMM())
	VMOVDQU(eightEach(), repeat)
	return func(bits Mem) VecVirtual {
		v := YMM()
		VPBROADCASTD(bits, v)
		VPSHUFB(repeat, v, v)
		VPAND(ownBit, v, v)
		return v
	}
}

// eightEach is eight bytes of 0, eight of 1, and so on.
var eightEach = sync.OnceValue(func() Mem {
	return dwords("eightEach", func(i int) int { return i / 2 * 0x01010101 })
})

func unpackBits() {
	TEXT("unpackBitsAVX2", NOSPLIT, "func(dst, src *byte, n int)")
	dst, src, spread, ones := argument("dst"), argument("src"), bitSpreader(), splat(0x0101010101010101, YMM())
	loop(argument("n"), 32, func(i GPVirtual) {
		v := spread(at(src, 0))
		VPMINUB(ones, v, v)
		VMOVDQU(v, indexed(dst, i))
		ADDQ(U8(4), src)
	})
	finish()
}

// shuffleByMask shuffles v by the table's entry for a bitmap's byte, and adds
// the byte's set bits to count.
func shuffleByMask(v Register, bitmap Mem, table, count GPVirtual) {
	mask := GP64()
	MOVBLZX(bitmap, mask.As32())
	VPSHUFB(at(table, 0).Idx(mask, 8), v, v)
	POPCNTL(mask.As32(), mask.As32())
	ADDQ(mask, count)
}

func squeeze() {
	TEXT("squeezeAVX2", NOSPLIT, "func(values, src, bitmap *byte, groups int, table *[257][8]byte) int")
	values, src, bitmap, table, used := argument("values"), argument("src"), argument("bitmap"), argument("table"), GP64()
	XORL(used.As32(), used.As32())
	// Each store starts no further into values than its load did into src.
	loop(argument("groups"), 1, func(i GPVirtual) {
		v := XMM()
		VMOVQ(at(src, 0).Idx(i, 8), v)
		to := GP64()
		LEAQ(indexed(values, used), to)
		shuffleByMask(v, indexed(bitmap, i), table, used)
		VMOVQ(v, at(to, 0))
	})
	Store(used, ReturnIndex(0))
	RET()
}

func expand() {
	TEXT("expandAVX2", NOSPLIT, "func(dst, src *byte, size, at, groups int, table *[257][8]byte) int")
	dst, src, bitmap, table := argument("dst"), argument("src"), argument("src"), argument("table")
	next, groups, lastFour, lastOne := argument("at"), argument("groups"), argument("size"), argument("size")
	SUBQ(U8(32), lastFour)
	SUBQ(U8(8), lastOne)
	v := XMM()

	Label("four")
	CMPQ(groups, U8(4))
	JLT(LabelRef("one"))
	CMPQ(next, lastFour)
	JGT(LabelRef("one"))
	for i := range 4 {
		VMOVQ(indexed(src, next), v)
		shuffleByMask(v, at(bitmap, i), table, next)
		VMOVQ(v, at(dst, 8*i))
	}
	ADDQ(U8(4), bitmap)
	ADDQ(U8(32), dst)
	SUBQ(U8(4), groups)
	JMP(LabelRef("four"))

	// Near the end, load no later than the last eight bytes, and shift.
	Label("one")
	TESTQ(groups, groups)
	JZ(LabelRef("done"))
	word := GP64()
	MOVQ(next, word)
	CMPQ(next, lastOne)
	CMOVQGT(lastOne, word)
	MOVQ(next, RCX)
	SUBQ(word, RCX)
	SHLL(U8(3), ECX)
	MOVQ(indexed(src, word), word)
	SHRQ(CL, word)
	VMOVQ(word, v)
	shuffleByMask(v, at(bitmap, 0), table, next)
	VMOVQ(v, at(dst, 0))
	INCQ(bitmap)
	ADDQ(U8(8), dst)
	DECQ(groups)
	JMP(LabelRef("one"))

	Label("done")
	Store(next, ReturnIndex(0))
	RET()
}
