// Package shuffle computes the order of an epoch. Any position of it can be
// computed alone, in memory that does not grow with the number of records.
//
// The functions are part of the format: docs/order-format.md specifies them,
// and testdata/shuffle.json pins their results.
package shuffle

import (
	"cmp"
	"math/bits"
	"slices"
)

// Version numbers the functions of this package in resume states.
const Version = 1

const (
	golden = 0x9e3779b97f4a7c15
	// A Feistel network mixes small sets badly, so up to tableSize numbers are
	// sorted by their hashes instead.
	tableSize = 256
	rounds    = 8
)

// mix is the output function of SplitMix64.
func mix(x uint64) uint64 {
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}

// draw returns output i of a SplitMix64 generator that starts at key.
func draw(key uint64, i int) uint64 { return mix(key + uint64(i+1)*golden) }

// deriveKey folds words into the key of one permutation.
func deriveKey(words ...uint64) (key uint64) {
	for _, w := range words {
		key = mix((key + golden) ^ w)
	}
	return key
}

// permutation is a keyed one-to-one map of [0, n) onto itself.
type permutation struct {
	n     uint64
	table [tableSize]uint8 // if n <= tableSize
	// Otherwise it is a Feistel network.
	halves
	keys [rounds]uint64
}

// halves splits a number into its lowBits low bits and a high part below highs.
// The two ranges cover n with less than one high step to spare.
type halves struct {
	lowBits uint
	highs   uint64
}

func halve(n uint64) halves {
	lowBits := uint(bits.Len64(n-1)) / 2
	return halves{lowBits: lowBits, highs: (n-1)>>lowBits + 1}
}

// lowRound changes the low half of x by the high one.
func (h halves) lowRound(key, x uint64) uint64 {
	shift := h.lowBits & 63
	return x ^ mix(key+x>>shift)&(1<<shift-1)
}

// highRound changes the high half of x by the low one.
func (h halves) highRound(key, x uint64) uint64 {
	low := x & (1<<(h.lowBits&63) - 1)
	x = x>>(h.lowBits&63) + (mix(key+low)>>32)*h.highs>>32
	// The minimum is x modulo highs, since the difference wraps if x is less.
	return min(x, x-h.highs)<<(h.lowBits&63) | low
}

func (p *permutation) init(key uint64, n int) {
	p.n = uint64(n)
	if n <= tableSize {
		var hashes [tableSize]uint64
		for i := range n {
			p.table[i], hashes[i] = uint8(i), draw(key, i)
		}
		slices.SortFunc(p.table[:n], func(a, b uint8) int { return cmp.Compare(hashes[a], hashes[b]) })
		return
	}
	p.halves = halve(p.n)
	for i := range p.keys {
		p.keys[i] = draw(key, i)
	}
}

// apply replaces each number, which must be below n, with its image.
func (p *permutation) apply(numbers []int) {
	if p.n <= tableSize {
		for i, x := range numbers {
			numbers[i] = int(p.table[x])
		}
		return
	}
	p.scramble(numbers)
	for i := range numbers {
		for uint64(numbers[i]) >= p.n {
			p.scramble(numbers[i : i+1])
		}
	}
}

// scramble runs the Feistel network. The rounds are the outer loop so that the
// processor can overlap the multiplications of different numbers.
func (p *permutation) scramble(numbers []int) {
	h := p.halves
	for r := 0; r < rounds; r += 2 {
		lowKey, highKey := p.keys[r], p.keys[r+1]
		for i, x := range numbers {
			numbers[i] = int(h.highRound(highKey, h.lowRound(lowKey, uint64(x))))
		}
	}
}
