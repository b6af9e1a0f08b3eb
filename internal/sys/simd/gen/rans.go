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

// Predicates of VPCMPUD.
const (
	less    = U8(1)
	unequal = U8(4)
)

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
	one       VecVirtual

	words        Register
	word, wordAt Mem // what is loaded ahead, and from where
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

// loadWords loads every lane's next word.
func (l *lanes) loadWords() {
	VMOVDQU32(gather(VPGATHERDD, l.words, l.at, 4), l.word)
	VMOVDQU32(l.at, l.wordAt)
}

// refill shifts a word into each state that is low and has one left.
func (l *lanes) refill(label string) {
	hungry, stale := K(), K()
	VPCMPUD(less, l.end, l.at, hungry)
	VPTESTNMD(l.high, l.high, hungry, hungry)
	VPCMPUD(unequal, l.wordAt, l.at, stale)
	KTESTW(hungry, stale)
	JZ(LabelRef(label))
	l.loadWords()
	Label(label)
	VMOVDQA32(l.low, hungry, l.high)
	VMOVDQU32(l.word, hungry, l.low)
	VPADDD(l.one, l.at, hungry, l.at)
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
	TEXT("stepAVX512", NOSPLIT, "func(l, t *struct{}, views *[32]uint32, out, predictor, context *[64]uint32, n int, loadWords bool)")
	state, t, views := argument("l"), argument("t"), argument("views")
	out, predictor, context := argument("out"), argument("predictor"), argument("context")
	words, packed := load(field(state, "Lanes_Words")), load(field(t, "Tables_packed"))
	slots, symbols := load(field(t, "Tables_slots")), load(field(t, "Tables_symbols"))
	loadWords := Load(Param("loadWords"), GP8())
	constant := func(value uint32) VecVirtual {
		r := GP32()
		MOVL(U32(value), r)
		return apply(VPBROADCASTD, r)
	}
	one, thirtyTwo, low4, low8, low12 := constant(1), constant(32), constant(0xf), constant(0xff), constant(0xfff)
	classOf := byteTable(field(t, "Tables_classes"))
	contextShift, elementMask := apply(VPBROADCASTD, field(t, "Tables_contextShift")), apply(VPBROADCASTD, field(t, "Tables_elementMask"))

	// Gathers take long, and the processor cannot see far past one. So those of
	// all lanes are prepared first.
	n, precisions, slotsOf := argument("n"), AllocLocal(rowSize), AllocLocal(rowSize)
	namedLoop("find", n, 16, func(i GPVirtual) {
		x := field(state, "Lanes_States").Idx(i, 8)
		view := classOf(apply(VPSRLVD, contextShift, vector(at(context, 0).Idx(i, 4))))
		VPERMI2D(at(views, 64), vector(at(views, 0)), view)
		precision := apply(VPANDD, low4, view)
		l := lanes{low: permute(p.evens, vector(x), vector(x.Offset(64))), one: one}
		VMOVDQU32(apply(VPADDD, apply(VPSRLD, U8(4), view), l.lowBits(precision)), slotsOf.Idx(i, 4))
		VMOVDQU32(precision, precisions.Idx(i, 4))
	})

	loop(n, 16, func(i GPVirtual) {
		lane := func(m Mem) Mem { return m.Idx(i, 4) }
		x := field(state, "Lanes_States").Idx(i, 8)
		first, second := vector(x), vector(x.Offset(64))
		l := lanes{
			low: permute(p.evens, first, second), high: permute(p.odds, first, second),
			at: vector(lane(field(state, "Lanes_At"))), end: vector(lane(field(state, "Lanes_End"))), one: one,
			words: words, word: lane(field(state, "Lanes_word")), wordAt: lane(field(state, "Lanes_wordAt")),
		}
		slot, precision := vector(lane(slotsOf)), vector(lane(precisions))
		mask := apply(VPSUBD, one, apply(VPSLLVD, precision, one))
		TESTB(loadWords, loadWords)
		JZ(LabelRef("ready"))
		l.loadWords()
		Label("ready")
		value := ZMM()

		Comment("One entry has all of a byte's symbol, unless that has extra bits.")
		TESTQ(packed, packed)
		JZ(LabelRef("general"))
		entry, missing := gather(VPGATHERDD, packed, slot, 4), K()
		VPTESTNMD(entry, entry, missing)
		KORTESTW(missing, missing)
		JNZ(LabelRef("general"))
		l.advance(apply(VPSRLD, U8(20), entry), apply(VPANDD, low12, apply(VPSRLD, U8(8), entry)), precision, mask, thirtyTwo)
		l.refill("byteLoaded")
		VMOVDQA32(entry, value)
		JMP(LabelRef("store"))

		Label("general")
		entry = gather(VPGATHERDD, slots, slot, 4)
		index, upper := apply(VPSRLD, U8(12), entry), YMM()
		VEXTRACTI64X4(U8(1), index, upper)
		first, second = gather(VPGATHERDQ, symbols, index.AsY(), 8), gather(VPGATHERDQ, symbols, upper, 8)
		base, details := permute(p.evens, first, second), permute(p.odds, first, second)
		l.advance(apply(VPSRLD, U8(16), details), apply(VPANDD, low12, entry), precision, mask, thirtyTwo)
		l.refill("symbolLoaded")

		Comment("Take the extra bits.")
		bits := apply(VPANDD, low8, details)
		VPSLLVD(apply(VPANDD, low8, apply(VPSRLD, U8(8), details)), l.lowBits(bits), value)
		VPADDD(base, value, value)
		l.shiftRight(bits, thirtyTwo)
		l.refill("extraLoaded")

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
