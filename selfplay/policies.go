package selfplay

import (
	"math"
	"slices"
	"unsafe"

	"github.com/larderdb/larder/internal/dataset/cast"
	"github.com/larderdb/larder/internal/dataset/episodes"
	"github.com/larderdb/larder/internal/sys/simd"
)

// This file has the builder's work on moves and their weights.

func (b *builder) checkMoves() error {
	r, policySize := &b.rows, b.rows.PolicySize()
	if i := outOfRange(r.moves, policySize); i >= 0 {
		next, _ := slices.BinarySearch(r.moveEnds, i+1)
		return episodes.Broken(b.dataset.path, string(r.source.Key(next-1)), "move index %d is out of range for a policy of %d", r.moves[i], policySize)
	}
	return nil
}

// outOfRange returns the index of the first move that a policy has no room for, or -1.
func outOfRange(moves []uint32, policySize int) int {
	if simd.AllBelow(moves, uint32(policySize)) {
		return -1
	}
	return slices.IndexFunc(moves, func(move uint32) bool { return move >= uint32(policySize) })
}

// addPolicies pads the policies to one width, and makes them dense if that is wanted.
func (b *builder) addPolicies() {
	r, out, rows, width := &b.rows, &b.batch, len(b.batch.Valid), 0
	for row, end := range r.moveEnds[1:] {
		width = max(width, end-r.moveEnds[row])
	}
	out.Width = width
	out.Moves = cast.Room[int32](b.memory, &b.own.moves, rows*width)
	out.Policy = cast.Room[float32](b.memory, &b.own.policy, rows*width)
	// Every move is below 2^24, so it reads the same as an int32, and all ones read as -1.
	simd.Pad(asBits(out.Moves), r.moves, r.moveEnds, width, math.MaxUint32)
	simd.Pad(asBits(out.Policy), asBits(r.weights), r.moveEnds, width, 0)
	if b.dense {
		b.addDensePolicies()
	}
}

func (b *builder) addDensePolicies() {
	r, out, policySize := &b.rows, &b.batch, b.rows.PolicySize()
	out.DensePolicy = cast.Room[float32](b.memory, &b.own.dense, len(out.Valid)*policySize)
	clear(out.DensePolicy)
	for row := range out.Valid {
		dense := rowOf(out.DensePolicy, row, policySize)
		moves, weights := r.policy(row)
		for i, move := range moves {
			dense[move] += weights[i]
		}
	}
}

func asBits[T int32 | float32](s []T) []uint32 {
	return unsafe.Slice((*uint32)(unsafe.Pointer(unsafe.SliceData(s))), len(s))
}
