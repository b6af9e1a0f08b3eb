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

// Draw is what is at one position of a [Mix]: a source, which pass over it, and
// the record's number in it.
type Draw struct {
	Source, Pass, Number int
	key                  uint64 // of the pass
}

// mixRounds is half of an epoch's rounds. Neighbours in a shuffled batch lie in
// different passes, so each record pays for its own keys, and an epoch's shuffle
// comes on top.
const mixRounds = 4

// Draws returns what is at each position, in buf if there is room. Each step is a
// loop of its own, so that the processor can overlap the work of many positions.
func (m *Mix) Draws(buf []Draw, positions []int) []Draw {
	draws := slices.Grow(buf[:0], len(positions))[:len(positions)]
	length := uint64(m.Len())
	for i, position := range positions {
		source, place := m.locate(uint64(position) % length)
		draws[i].Source, draws[i].Number = source, int(uint64(position)/length*m.sources[source].count+place)
	}
	for i := range draws {
		d, s := &draws[i], &m.sources[draws[i].Source]
		d.Pass, d.Number = int(uint64(d.Number)/s.size), int(uint64(d.Number)%s.size)
		d.key = draw(s.key, d.Pass)
	}
	m.scramble(draws)
	for i := range draws {
		for uint64(draws[i].Number) >= m.sources[draws[i].Source].size {
			m.scramble(draws[i : i+1])
		}
	}
	return draws
}

// locate returns the source of a place in an epoch, and how many earlier places it
// has. It halves the sources until one is left. Each half's places are spread evenly
// among the other's.
func (m *Mix) locate(place uint64) (source int, earlier uint64) {
	first, last := 0, len(m.sources)
	for last-first > 1 {
		middle := (first + last) / 2
		left, all := m.before[middle]-m.before[first], m.before[last]-m.before[first]
		high, low := bits.Mul64(place, left)
		lefts, remainder := bits.Div64(high, low, all)
		// Shuffled places defeat branch prediction, so a mask chooses the half.
		right := int(remainder+left-all) >> 63
		place = lefts + (place-2*lefts)&uint64(right)
		first, last = first+(middle-first)&right, middle+(last-middle)&right
	}
	return first, place
}

func (m *Mix) scramble(draws []Draw) {
	for r := uint64(0); r < mixRounds; r += 2 {
		for i := range draws {
			d, h := &draws[i], m.sources[draws[i].Source].halves
			d.Number = int(h.highRound(d.key+(r+1)*golden, h.lowRound(d.key+r*golden, uint64(d.Number))))
		}
	}
}
