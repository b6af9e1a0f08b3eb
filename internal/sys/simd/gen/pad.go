package main

import (
	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/reg"
)

// pad takes as many steps in every row, so that no branch depends on a row's length.
func pad() {
	TEXT("padAVX2", NOSPLIT, "func(dst, src *uint32, offsets *int, rows, width, fill int)")
	dst, src, offsets, width := argument("dst"), argument("src"), argument("offsets"), argument("width")
	fill, places, eight := YMM(), YMM(), splat(0x0000000800000008, YMM())
	VMOVQ(argument("fill"), fill.AsX())
	VPBROADCASTD(fill.AsX(), fill)
	VMOVDQU(dwords("places", func(i int) int { return i }), places)
	namedLoop("row", argument("rows"), 1, func(row GPVirtual) {
		start, length, from, left := load(at(offsets, 0).Idx(row, 8)), load(at(offsets, 8).Idx(row, 8)), GP64(), YMM()
		SUBQ(start, length)
		LEAQ(at(src, 0).Idx(start, 4), from)
		VMOVQ(length, left.AsX())
		VPBROADCASTD(left.AsX(), left)
		loop(width, 8, func(i GPVirtual) {
			inside, v := YMM(), YMM()
			VPCMPGTD(places, left, inside)
			VPMASKMOVD(at(from, 0).Idx(i, 4), inside, v)
			VPANDN(fill, inside, inside)
			VPOR(inside, v, v)
			VMOVDQU(v, at(dst, 0).Idx(i, 4))
			VPSUBD(eight, left, left)
		})
		LEAQ(at(dst, 0).Idx(width, 4), dst)
	})
	finish()
}
