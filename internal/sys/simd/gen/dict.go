package main

import (
	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	. "github.com/mmcloughlin/avo/reg"
)

// firstLanes returns a mask of the first n lanes, or of the first most if that is fewer.
func firstLanes(n Register, most int) OpmaskVirtual {
	count, bits, mask := GP64(), GP64(), K()
	MOVL(U32(most), count.As32())
	CMPQ(n, count)
	CMOVQLT(n, count)
	MOVQ(I32(-1), bits)
	BZHIQ(count, bits, bits)
	KMOVQ(bits, mask)
	return mask
}

// dict decodes 16 codes at a time. Masks keep every load and store inside its slice.
func dict() {
	TEXT("dictAVX512", NOSPLIT, "func(dst *uint32, n int, src *byte, size, at int, d *struct{}) int")
	dst, left, src, next, d := argument("dst"), argument("n"), argument("src"), argument("at"), argument("d")
	size, values := argument("size"), load(field(d, "Dict_Values"))
	seven := dwords("seven", func(int) int { return 7 })
	lowByte := dwords("lowByte", func(i int) int { return i % 4 * 0x04040404 })
	fourBytes := dwords("fourBytes", func(int) int { return 0x03020100 })
	column, bit := GP64(), GP64()
	XORL(column.As32(), column.As32())
	XORL(bit.As32(), bit.As32())
	lanes := func(table string) Mem { return at(load(field(d, "Dict_"+table)), 0).Idx(column, 4) }

	// Sixteen codes lie within 32 bytes.
	Label("loop")
	first, rest, packed := GP64(), GP64(), ZMM()
	MOVQ(bit, first)
	SHRQ(U8(3), first)
	MOVQ(size, rest)
	SUBQ(first, rest)
	VMOVDQU8_Z(indexed(src, first), firstLanes(rest, 32), packed)

	// Each lane takes the four bytes that its code starts in, and shifts.
	starts, offset, offsets, code := lanes("Starts"), GP32(), ZMM(), ZMM()
	MOVL(bit.As32(), offset)
	ANDL(U8(7), offset)
	SUBL(starts, offset)
	VPBROADCASTD(offset, offsets)
	VPADDD(starts, offsets, offsets)
	step := GP64()
	MOVL(starts.Offset(4*16), step.As32())
	SUBL(starts, step.As32())
	ADDQ(step, bit)
	VPSRLD(U8(3), offsets, code)
	VPSHUFB(lowByte, code, code)
	VPADDD(fourBytes, code, code)
	VPERMB(packed, code, code)
	VPANDD(seven, offsets, offsets)
	VPSRLVD(offsets, code, code)
	VPANDD(lanes("Masks"), code, code)

	// The values come from the lists, or else from after the codes.
	wanted, unlisted, pending, value := firstLanes(left, 16), K(), K(), zeroed(ZMM())
	const notLess = 5
	VPCMPUD(U8(notLess), lanes("Counts"), code, wanted, unlisted)
	VPADDD(lanes("Firsts"), code, code)
	KMOVW(wanted, pending)
	VPGATHERDD(at(values, 0).Idx(code, 4), pending, value)
	spelled, count := GP64(), GP64()
	LEAQ(indexed(src, next), spelled)
	KMOVW(unlisted, count.As32())
	POPCNTL(count.As32(), count.As32())
	LEAQ(at(next, 0).Idx(count, 4), next)
	CMPQ(next, size)
	JGT(LabelRef("done"))
	VPEXPANDD(at(spelled, 0), unlisted, value)
	VMOVDQU32(value, wanted, at(dst, 0))

	wrapped := GP64()
	ADDQ(field(d, "Dict_Step"), column)
	MOVQ(column, wrapped)
	SUBQ(field(d, "Dict_Period"), wrapped)
	CMOVQGE(wrapped, column)
	ADDQ(U8(4*16), dst)
	SUBQ(U8(16), left)
	JGT(LabelRef("loop"))

	Label("done")
	Store(next, ReturnIndex(0))
	finish()
}
