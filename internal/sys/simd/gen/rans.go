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

// constant fills a vector with a 32-bit value.
func constant(value uint32) VecVirtual {
	r := GP32()
	MOVL(U32(value), r)
	return apply(VPBROADCASTD, r)
}

// stepper is what the phases of a step share.
type stepper struct {
	state, tables, n Register
	one, thirtyTwo   VecVirtual
}

// each emits a loop over the lanes, 16 at a time.
func (s *stepper) each(label string, body func(l *lanes)) {
	namedLoop(label, s.n, 16, func(i GPVirtual) { body(&lanes{stepper: s, first: i}) })
}

// lowBits returns the n lowest bits, at most 32, of each lane of v.
func (s *stepper) lowBits(v Op, n VecVirtual) VecVirtual {
	return apply(VPANDD, v, apply(VPSUBD, s.one, apply(VPSLLVD, n, s.one)))
}

// lanes is 16 streams. Each state is in two halves, so that all arithmetic is on 32-bit lanes.
type lanes struct {
	*stepper
	first              GPVirtual
	high, low, at, end VecVirtual
}

// field addresses these lanes in a row of package simd's laneRows.
func (l *lanes) field(name string) Mem { return field(l.state, "laneRows_"+name).Idx(l.first, 4) }

// shiftRight drops the states' n lowest bits, at most 32.
func (l *lanes) shiftRight(n VecVirtual) {
	VPSRLVD(n, l.low, l.low)
	VPORD(apply(VPSLLVD, apply(VPSUBD, n, l.thirtyTwo), l.high), l.low, l.low)
	VPSRLVD(n, l.high, l.high)
}

// loadWords loads every lane's next word ahead of its need.
func (l *lanes) loadWords(at VecVirtual) {
	VMOVDQU32(gather(VPGATHERDD, argument("words"), at, 4), l.field("word"))
	VMOVDQU32(at, l.field("wordAt"))
}

// refill shifts a word into each state that is low and has one left.
func (l *lanes) refill(label string) {
	hungry, stale := K(), K()
	VPCMPUD(less, l.end, l.at, hungry)
	VPTESTNMD(l.high, l.high, hungry, hungry)
	VPCMPUD(unequal, l.field("wordAt"), l.at, stale)
	KTESTW(hungry, stale)
	JZ(LabelRef(label))
	l.loadWords(l.at)
	Label(label)
	VMOVDQA32(l.low, hungry, l.high)
	VMOVDQU32(l.field("word"), hungry, l.low)
	VPADDD(l.one, l.at, hungry, l.at)
}

// advance sets each state x to freq*(x>>precision) + offset. With x>>precision
// as a<<32 + b<<(32-precision) + c, the products of the three fit in 32 bits.
func (l *lanes) advance(freq, offset VecVirtual) {
	precision := vector(l.field("precisions"))
	a := apply(VPMULLD, freq, apply(VPSRLVD, precision, l.high))
	b := apply(VPMULLD, freq, l.lowBits(l.high, precision))
	c := apply(VPADDD, offset, apply(VPMULLD, freq, apply(VPSRLVD, precision, l.low)))
	VPADDD(apply(VPSRLVD, precision, b), a, l.high)
	VPADDD(apply(VPSLLVD, apply(VPSUBD, precision, l.thirtyTwo), b), c, l.low)
	carry := K()
	VPCMPUD(less, c, l.low, carry)
	VPADDD(l.one, l.high, carry, l.high)
}

// update emits a loop that loads 16 lanes, has decode find their residuals, and stores all.
func (s *stepper) update(label string, decode func(l *lanes) (residuals VecVirtual)) {
	out, predictor := argument("out"), argument("predictor")
	elementMask := apply(VPBROADCASTD, field(s.tables, "Tables_elementMask"))
	s.each(label, func(l *lanes) {
		l.low, l.high = vector(l.field("low")), vector(l.field("high"))
		l.at, l.end = vector(l.field("at")), vector(l.field("end"))
		values := apply(VPADDD, at(predictor, 0).Idx(l.first, 4), decode(l))
		VMOVDQU32(apply(VPANDD, elementMask, values), at(out, 0).Idx(l.first, 4))
		VMOVDQU32(l.at, l.field("at"))
		VMOVDQU32(l.low, l.field("low"))
		VMOVDQU32(l.high, l.field("high"))
	})
}

// step takes all lanes through each phase before the next, because the processor
// cannot see far past a gather.
func step(p pairings) {
	TEXT("stepAVX512", NOSPLIT, "func(l *struct{}, words *uint32, t *struct{}, views *[32]uint32, out, predictor, context *[64]uint32, n int, loadWords bool)")
	s := stepper{
		state: argument("l"), tables: argument("t"), n: argument("n"), one: constant(1), thirtyTwo: constant(32),
	}
	low8, low12 := constant(0xff), constant(0xfff)
	s.findSlots()

	loadWords := Load(Param("loadWords"), GP8())
	TESTB(loadWords, loadWords)
	JZ(LabelRef("ready"))
	s.each("words", func(l *lanes) { l.loadWords(vector(l.field("at"))) })
	Label("ready")

	Comment("One entry has all of a byte's symbol, unless that has extra bits.")
	packed, least, missing := load(field(s.tables, "Tables_packed")), apply(VMOVDQA32, s.one), K()
	TESTQ(packed, packed)
	JZ(LabelRef("general"))
	s.each("packed", func(l *lanes) {
		entry := gather(VPGATHERDD, packed, vector(l.field("slots")), 4)
		VMOVDQU32(entry, l.field("entries"))
		VPMINUD(entry, least, least)
	})
	VPTESTNMD(least, least, missing)
	KORTESTW(missing, missing)
	JNZ(LabelRef("general"))
	s.update("bytes", func(l *lanes) VecVirtual {
		entry := vector(l.field("entries"))
		l.advance(apply(VPSRLD, U8(20), entry), apply(VPANDD, low12, apply(VPSRLD, U8(8), entry)))
		l.refill("byteLoaded")
		return entry
	})
	finish()

	Label("general")
	s.findSymbols(p)
	s.update("elements", func(l *lanes) VecVirtual {
		details := vector(l.field("details"))
		l.advance(apply(VPSRLD, U8(16), details), apply(VPANDD, l.field("entries"), low12))
		l.refill("symbolLoaded")
		bits, shift := apply(VPANDD, low8, details), apply(VPANDD, low8, apply(VPSRLD, U8(8), details))
		extra := apply(VPSLLVD, shift, l.lowBits(l.low, bits))
		l.shiftRight(bits)
		l.refill("extraLoaded")
		return apply(VPADDD, l.field("bases"), extra)
	})
	finish()
}

// findSlots finds each lane's table, and its slot there.
func (s *stepper) findSlots() {
	views, context, low4 := argument("views"), argument("context"), constant(0xf)
	classOf := byteTable(field(s.tables, "Tables_classes"))
	shift, firstViews := apply(VPBROADCASTD, field(s.tables, "Tables_contextShift")), vector(at(views, 0))
	s.each("find", func(l *lanes) {
		view := classOf(apply(VPSRLVD, shift, vector(at(context, 0).Idx(l.first, 4))))
		VPERMI2D(at(views, 64), firstViews, view)
		precision := apply(VPANDD, low4, view)
		slot := apply(VPADDD, apply(VPSRLD, U8(4), view), l.lowBits(l.field("low"), precision))
		VMOVDQU32(slot, l.field("slots"))
		VMOVDQU32(precision, l.field("precisions"))
	})
}

// findSymbols loads each slot's entry, and then the two halves of its symbol.
func (s *stepper) findSymbols(p pairings) {
	slots, symbols := load(field(s.tables, "Tables_slots")), load(field(s.tables, "Tables_symbols"))
	s.each("entries", func(l *lanes) {
		VMOVDQU32(gather(VPGATHERDD, slots, vector(l.field("slots")), 4), l.field("entries"))
	})
	s.each("symbols", func(l *lanes) {
		index, upper := apply(VPSRLD, U8(12), l.field("entries")), YMM()
		VEXTRACTI64X4(U8(1), index, upper)
		first, second := gather(VPGATHERDQ, symbols, index.AsY(), 8), gather(VPGATHERDQ, symbols, upper, 8)
		VMOVDQU32(permute(p.evens, first, second), l.field("bases"))
		VMOVDQU32(permute(p.odds, first, second), l.field("details"))
	})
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
