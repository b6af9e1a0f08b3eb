package main

import (
	"fmt"

	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	. "github.com/mmcloughlin/avo/reg"
)

func sumKernels() {
	for _, width := range widths {
		prefixSum(width)
		nearSum(width)
		combine("add", add[width], width, XMM)
		combine("addWide", add[width], width, YMM)
		combine("subtract", subtract[width], width, YMM)
	}
}

// prefixSum sums each half of a vector by itself, and then joins the halves. Only
// one addition waits for the previous vector.
func prefixSum(width int) {
	TEXT(fmt.Sprintf("prefixSum%dAVX2", 8*width), NOSPLIT, "func(dst, src *byte, n int)")
	dst, src, add := argument("dst"), argument("src"), add[width]
	var lastElement uint64 // as a shuffle, it spreads a half's last element over that half
	for i := range 8 {
		lastElement |= uint64(16-width+i%width) << (8 * i)
	}
	last, total, zero := splat(lastElement, YMM()), zeroed(YMM()), zeroed(YMM())
	loop(argument("n"), 32, func(i GPVirtual) {
		v, moved, swapped := YMM(), YMM(), YMM()
		VMOVDQU(indexed(src, i), v)
		for distance := width; distance < 16; distance *= 2 {
			VPSLLDQ(U8(distance), v, moved)
			add(moved, v, v)
		}
		halves := YMM()
		VPSHUFB(last, v, halves)
		VPERM2I128(U8(1), halves, halves, swapped)
		VPBLENDD(U8(0xf0), swapped, zero, moved)
		add(total, v, v)
		add(moved, v, v)
		VMOVDQU(v, indexed(dst, i))
		add(swapped, halves, halves)
		add(halves, total, total)
	})
	finish()
}

// nearSum is prefixSum for any lag of up to 16 bytes, which the shuffles express.
func nearSum(width int) {
	TEXT(fmt.Sprintf("nearSum%dAVX2", 8*width), NOSPLIT, "func(data *byte, n int, shuffles *[4][16]byte)")
	data, table, previous := argument("data"), argument("shuffles"), zeroed(XMM())
	var shuffles [4]VecVirtual
	for k := range shuffles {
		shuffles[k] = XMM()
		VMOVDQU(at(table, 16*k), shuffles[k])
	}
	loop(argument("n"), 16, func(i GPVirtual) {
		v, moved := XMM(), XMM()
		VMOVDQU(indexed(data, i), v)
		for _, s := range shuffles[:3] {
			VPSHUFB(s, v, moved)
			add[width](moved, v, v)
		}
		VPSHUFB(shuffles[3], previous, previous)
		add[width](v, previous, previous)
		VMOVDQU(previous, indexed(data, i))
	})
	RET()
}

// combine sets dst to a op b, a vector at a time and in order.
func combine(name string, op func(...Op), width int, vector func() VecVirtual) {
	TEXT(fmt.Sprintf("%s%dAVX2", name, 8*width), NOSPLIT, "func(dst, a, b *byte, n int)")
	dst, a, b, v := argument("dst"), argument("a"), argument("b"), vector()
	loop(argument("n"), int(v.Size()), func(i GPVirtual) {
		VMOVDQU(indexed(a, i), v)
		op(indexed(b, i), v, v)
		VMOVDQU(v, indexed(dst, i))
	})
	finish()
}
