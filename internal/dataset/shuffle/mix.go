package shuffle

import (
	"cmp"
	"math"
	"math/bits"
	"slices"
)

// Apportion divides total in proportion to the weights, which are finite, not
// negative, and not all zero. What rounding down leaves over goes to the largest
// remainders, and among equal ones to the first.
func Apportion(weights []float64, total int) []int {
	var all float64
	for _, w := range weights {
		all += w
	}
	counts, remainders := make([]int, len(weights)), make([]float64, len(weights))
	var order []int
	left := total
	for i, w := range weights {
		exact := float64(w / all * float64(total)) // the conversion forbids a fused multiply-add
		counts[i] = min(int(exact), left)
		remainders[i] = exact - math.Floor(exact)
		left -= counts[i]
		if w > 0 {
			order = append(order, i)
		}
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(remainders[b], remainders[a]) })
	for i := range left {
		counts[order[i%len(order)]]++
	}
	return counts
}

// Mix is an endless sequence of records from several sources. Each epoch of it
// has the same count from each source, evenly spread. A source is read in passes,
// each in an order of its own, and a pass goes on from one epoch into the next.
// A Mix is safe for concurrent use.
type Mix struct {
	before  []uint64 // by source, the sum of the counts before it; and then the total
	sources []mixSource
}

type mixSource struct {
	key   uint64
	size  uint64
	count uint64
	halves
}

// NewMix returns the mix that takes counts[i] records in each epoch from a source
// of sizes[i]. A source with a count has records.
func NewMix(seed uint64, sizes, counts []int) *Mix {
	m := &Mix{before: make([]uint64, len(sizes)+1), sources: make([]mixSource, len(sizes))}
	for i, size := range sizes {
		m.before[i+1] = m.before[i] + uint64(counts[i])
		m.sources[i] = mixSource{
			key: deriveKey(seed, 0, mixStream, 0, uint64(i)), size: uint64(size), count: uint64(counts[i]),
			halves: halve(uint64(max(size, 1))),
		}
	}
	return m
}

// Len returns the length of an epoch.
func (m *Mix) Len() int { return int(m.before[len(m.sources)]) }

// At returns what is at a position of the sequence: a source, which pass over it,
// and the record's number in it.
func (m *Mix) At(position int) (source, pass, number int) {
	length := uint64(m.Len())
	epoch, place := uint64(position)/length, uint64(position)%length

	// Halve the sources until one is left. Each half's places are spread evenly
	// among the other's, and place counts those of the half that it falls in.
	first, last := 0, len(m.sources)
	for last-first > 1 {
		middle := (first + last) / 2
		left, all := m.before[middle]-m.before[first], m.before[last]-m.before[first]
		high, low := bits.Mul64(place, left)
		lefts, remainder := bits.Div64(high, low, all)
		if remainder+left >= all {
			place, last = lefts, middle
		} else {
			place, first = place-lefts, middle
		}
	}

	s := &m.sources[first]
	drawn := epoch*s.count + place
	pass = int(drawn / s.size)
	return first, pass, int(s.permute(draw(s.key, pass), drawn%s.size))
}

// mixRounds is half of an epoch's rounds. Neighbours in a shuffled batch lie in
// different passes, so each record pays for its own keys, and an epoch's shuffle
// comes on top.
const mixRounds = 4

func (s *mixSource) permute(key, x uint64) uint64 {
	for {
		for r := 0; r < mixRounds; r += 2 {
			x = s.lowRound(key+uint64(r)*golden, x)
			x = s.highRound(key+uint64(r+1)*golden, x)
		}
		if x < s.size {
			return x
		}
	}
}
