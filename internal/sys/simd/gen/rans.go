package main

import (
	"fmt"

	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	. "github.com/mmcloughlin/avo/reg"
)

// The size of package simd's Row, and of a lane's part of its Tile.
const (
	rowSize      = 4 * 64
	tileLaneSize = 4 * 64
)

// less is a predicate of VPCMPUD.
const less = U8(1)

// dwords defines a constant vector of 32-bit lanes.
func dwords(name string, lane func(i int) int) Mem {
	m := GLOBL(name, RODATA|NOPTR)
	for i := range 16 {
		DATA(4*i, U32(lane(i)))
	}
	return m
}

// pairings are the permutations of two vectors that interleave and separate their lanes.
type pairings struct{ evens, odds, zipLow, zipHigh Mem }

func ransKernels() {
	p := pairings{
		evens:   dwords("evens", func(i int) int { return 2 * i }),
		odds:    dwords("odds", func(i int) int { return 2*i + 1 }),
		zipLow:  dwords("zipLow", func(i int) int { return i/2 + i%2*16 }),
		zipHigh: dwords("zipHigh", func(i int) int { return 8 + i/2 + i%2*16 }),
	}
	step(p)
	for _, width := range widths[:3] {
		transpose(p, width)
	}
}

// vector loads 64 bytes.
func vector(m Mem) VecVirtual {
	v := ZMM()
	VMOVDQU32(m, v)
	return v
}

// apply returns a new vector with the result of an instruction.
func apply(instruction func(...Op), operands ...Op) VecVirtual {
	v := ZMM()
	instruction(append(operands, v)...)
	return v
}

// permute picks lanes from a and b.
func permute(indices Mem, a, b VecVirtual) VecVirtual {
	v := vector(indices)
	VPERMI2D(b, a, v)
	return v
}

// gather loads an element of a table into every lane.
func gather(instruction func(_, _, _ Op), table, index Register, size uint8) VecVirtual {
	v, all := zeroed(ZMM()), K()
	KXNORW(K0, K0, all)
	instruction(Mem{Base: table, Index: index, Scale: size}, all, v)
	return v
}

// lanes is 16 streams. Each state is split into halves, so that all arithmetic
// is on 32-bit lanes.
type lanes struct {
	high, low VecVirtual
	at, end   VecVirtual
	word      VecVirtual // the one at at, loaded ahead
	one       VecVirtual
}

// shiftRight drops the states' n lowest bits, at most 32.
func (l *lanes) shiftRight(n, thirtyTwo VecVirtual) {
	VPSRLVD(n, l.low, l.low)
	VPORD(apply(VPSLLVD, apply(VPSUBD, n, thirtyTwo), l.high), l.low, l.low)
	VPSRLVD(n, l.high, l.high)
}

// lowBits returns the states' n lowest bits, at most 32.
func (l *lanes) lowBits(n VecVirtual) VecVirtual {
	return apply(VPANDD, l.low, apply(VPSUBD, l.one, apply(VPSLLVD, n, l.one)))
}

// hungry returns the lanes that need a word and have one left.
func (l *lanes) hungry() OpmaskVirtual {
	k := K()
	VPCMPUD(less, l.end, l.at, k)
	VPTESTNMD(l.high, l.high, k, k)
	return k
}

// refill shifts a word into the states of those lanes.
func (l *lanes) refill(k OpmaskVirtual) {
	VMOVDQA32(l.low, k, l.high)
	VMOVDQA32(l.word, k, l.low)
	VPADDD(l.one, l.at, k, l.at)
}

// advance sets each state x to freq*(x>>precision) + offset. With x>>precision
// as a<<32 + b<<(32-precision) + c, the products of the three fit in 32 bits.
func (l *lanes) advance(freq, offset, precision, mask, thirtyTwo VecVirtual) {
	a := apply(VPMULLD, freq, apply(VPSRLVD, precision, l.high))
	b := apply(VPMULLD, freq, apply(VPANDD, mask, l.high))
	c := apply(VPADDD, offset, apply(VPMULLD, freq, apply(VPSRLVD, precision, l.low)))
	VPADDD(apply(VPSRLVD, precision, b), a, l.high)
	VPADDD(apply(VPSLLVD, apply(VPSUBD, precision, thirtyTwo), b), c, l.low)
	carry := K()
	VPCMPUD(less, c, l.low, carry)
	VPADDD(l.one, l.high, carry, l.high)
}

func step(p pairings) {
	TEXT("stepAVX512", NOSPLIT, "func(l, t *struct{}, views *[32]uint32, out, predictor, context *[64]uint32, n int)")
	state, t, views := argument("l"), argument("t"), argument("views")
	out, predictor, context := argument("out"), argument("predictor"), argument("context")
	words, packed := load(field(state, "Lanes_Words")), load(field(t, "Tables_Packed"))
	slots, symbols := load(field(t, "Tables_Slots")), load(field(t, "Tables_Symbols"))
	constant := func(value uint32) VecVirtual {
		r := GP32()
		MOVL(U32(value), r)
		return apply(VPBROADCASTD, r)
	}
	one, thirtyTwo, low4, low8, low12 := constant(1), constant(32), constant(0xf), constant(0xff), constant(0xfff)
	classOf := byteTable(field(t, "Tables_Classes"))
	contextShift, elementMask := apply(VPBROADCASTD, field(t, "Tables_ContextShift")), apply(VPBROADCASTD, field(t, "Tables_ElementMask"))

	loop(argument("n"), 16, func(i GPVirtual) {
		lane := func(m Mem) Mem { return m.Idx(i, 4) }
		x := field(state, "Lanes_States").Idx(i, 8)
		first, second := vector(x), vector(x.Offset(64))
		l := lanes{
			low: permute(p.evens, first, second), high: permute(p.odds, first, second),
			at: vector(lane(field(state, "Lanes_At"))), end: vector(lane(field(state, "Lanes_End"))), one: one,
		}
		l.word = gather(VPGATHERDD, words, l.at, 4)

		Comment("Find each lane's table, and its slot there.")
		view := classOf(apply(VPSRLVD, contextShift, vector(lane(at(context, 0)))))
		VPERMI2D(at(views, 64), vector(at(views, 0)), view)
		precision := apply(VPANDD, low4, view)
		mask := apply(VPSUBD, one, apply(VPSLLVD, precision, one))
		slot := apply(VPADDD, apply(VPSRLD, U8(4), view), apply(VPANDD, mask, l.low))
		value := ZMM()

		Comment("One entry has all of a byte's symbol, unless that has extra bits.")
		TESTQ(packed, packed)
		JZ(LabelRef("general"))
		entry, missing := gather(VPGATHERDD, packed, slot, 4), K()
		VPTESTNMD(entry, entry, missing)
		KORTESTW(missing, missing)
		JNZ(LabelRef("general"))
		l.advance(apply(VPSRLD, U8(20), entry), apply(VPANDD, low12, apply(VPSRLD, U8(8), entry)), precision, mask, thirtyTwo)
		l.refill(l.hungry())
		VMOVDQA32(entry, value)
		JMP(LabelRef("store"))

		Label("general")
		entry = gather(VPGATHERDD, slots, slot, 4)
		index, upper := apply(VPSRLD, U8(12), entry), YMM()
		VEXTRACTI64X4(U8(1), index, upper)
		first, second = gather(VPGATHERDQ, symbols, index.AsY(), 8), gather(VPGATHERDQ, symbols, upper, 8)
		base, details := permute(p.evens, first, second), permute(p.odds, first, second)
		l.advance(apply(VPSRLD, U8(16), details), apply(VPANDD, low12, entry), precision, mask, thirtyTwo)
		refilled := l.hungry()
		l.refill(refilled)

		Comment("Take the extra bits. Seldom does a lane need a second word for them.")
		bits := apply(VPANDD, low8, details)
		VPSLLVD(apply(VPANDD, low8, apply(VPSRLD, U8(8), details)), l.lowBits(bits), value)
		VPADDD(base, value, value)
		l.shiftRight(bits, thirtyTwo)
		hungry := l.hungry()
		VPTESTMD(bits, bits, hungry, hungry)
		KTESTW(hungry, refilled)
		JZ(LabelRef("loaded"))
		VMOVDQA32(gather(VPGATHERDD, words, l.at, 4), l.word)
		Label("loaded")
		l.refill(hungry)

		Label("store")
		VPADDD(lane(at(predictor, 0)), value, value)
		VMOVDQU32(apply(VPANDD, elementMask, value), lane(at(out, 0)))
		VMOVDQU32(l.at, lane(field(state, "Lanes_At")))
		VMOVDQU32(permute(p.zipLow, l.low, l.high), x)
		VMOVDQU32(permute(p.zipHigh, l.low, l.high), x.Offset(64))
	})
	finish()
}

// transpose turns squares of 16 by 16. Interleaving each row with the one eight
// further on, four times over, does that.
func transpose(p pairings, width int) {
	TEXT(fmt.Sprintf("transpose%dAVX512", 8*width), NOSPLIT, "func(tile *struct{}, rows *uint32, n int)")
	tile, rows := argument("tile"), argument("rows")
	low, high := vector(p.zipLow), vector(p.zipHigh)
	store := map[int]func(...Op){1: VPMOVDB, 2: VPMOVDW, 4: VMOVDQU32}[width]
	loop(argument("n"), 16, func(i GPVirtual) {
		var square []VecVirtual
		for k := range 16 {
			square = append(square, vector(at(rows, k*rowSize)))
		}
		for range 4 {
			var zipped []VecVirtual
			for k := range 8 {
				first := apply(VMOVDQA32, square[k])
				VPERMT2D(square[k+8], low, first)
				VPERMT2D(square[k+8], high, square[k])
				zipped = append(zipped, first, square[k])
			}
			square = zipped
		}
		for k, v := range square {
			store(v, at(tile, k*tileLaneSize).Idx(i, uint8(width)))
		}
		ADDQ(U32(16*rowSize), rows)
	})
	finish()
}
