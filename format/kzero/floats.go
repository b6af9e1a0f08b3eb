package kzero

import (
	"encoding/binary"
	"io"
	"math"
	"slices"
)

// floatScalars are the scalars of TrueZero's float layouts, in order. One version lists
// all of ScalarNames, but writes just these.
var floatScalars = slices.Concat(scalarNames[:12], []string{"zero_v", "net_v"})

// Floats reports whether the set has a layout that TrueZero wrote in October 2023. A
// position then has [FloatPlanes] numbers in place of bool planes, [FloatInputScalars]
// input scalars and 14 named ones, and until the final position its Result.Value is the
// network's value with the winner's sign. A [Writer] cannot write such a set.
func (r *Reader) Floats() bool { return r.floatPlanes > 0 }

// recogniseFloats takes up the float layout if that, and not the layout of the .json,
// gives the first position the size that the .off does.
func (r *Reader) recogniseFloats(bin, off io.ReaderAt) {
	var second [8]byte
	if _, err := off.ReadAt(second[:], 8); err != nil || r.want.Positions < 2 {
		return
	}
	fits := func(layout *rules) bool {
		var moves [4]byte
		_, err := bin.ReadAt(moves[:], int64(4*slices.Index(layout.ScalarNames, "available_mv_count")))
		size := float64(layout.fixedSize()) + 8*float64(math.Float32frombits(binary.LittleEndian.Uint32(moves[:])))
		return err == nil && size == float64(binary.LittleEndian.Uint64(second[:]))
	}
	floats := r.rules
	floats.ScalarNames = slices.Clone(floatScalars)
	floats.columns, _ = newColumns(floatScalars) // they have all that it demands
	floats.packedSize, floats.floatPlanes, floats.inputs = 0, FloatPlanes, FloatInputScalars
	if !fits(&r.rules) && fits(&floats) {
		r.rules = floats
	}
}
