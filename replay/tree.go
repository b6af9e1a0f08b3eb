package replay

import (
	"math"

	"github.com/larderdb/larder/internal/sys/prefetch"
)

// fan is how many children a node has. Their sums fill one cache line.
const fan = 8

// subtotal sums up some masses. Only those above zero count.
type subtotal struct {
	sum float64
	// leastBits is 1 less than the bits of the least mass. Positive floats compare as their
	// bits do, and taking 1 away sends zero to the top, where the negative ones are.
	leastBits uint32
}

func (s subtotal) least() float32 { return math.Float32frombits(s.leastBits + 1) }

// sumTree holds the subtotals of some leaves, and of each run of 8, of 64 and so on.
//
// Each is always worked out afresh from its parts. So errors do not build up, and the
// draws follow from the leaves alone, as resuming needs.
type sumTree struct {
	levels  []level // from the leaves to the root
	changed []int   // the leaves that were set since the last call of settle
}

// level is the subtotals at one height, padded to whole nodes. A search needs only the sums.
type level struct {
	sums      []float64
	leastBits []uint32
}

// newSumTree returns a tree of empty leaves.
func newSumTree(leaves int) sumTree {
	var t sumTree
	for count := max(leaves, 1); ; count = (count + fan - 1) / fan {
		padded := (count + fan - 1) / fan * fan
		l := level{make([]float64, padded), make([]uint32, padded)}
		for i := range l.leastBits {
			l.leastBits[i] = math.MaxUint32
		}
		if t.levels = append(t.levels, l); count == 1 {
			return t
		}
	}
}

func (l *level) at(i int) subtotal     { return subtotal{l.sums[i], l.leastBits[i]} }
func (l *level) put(i int, s subtotal) { l.sums[i], l.leastBits[i] = s.sum, s.leastBits }

func (l *level) prefetch(i int) {
	prefetch.Value(&l.sums[i])
	prefetch.Value(&l.leastBits[i])
}

// children returns the sums under a node of the level above.
func (l *level) children(node int) *[fan]float64 { return (*[fan]float64)(l.sums[node*fan:]) }

// sumUp returns the subtotal of a node of the level above.
func (l *level) sumUp(node int) subtotal {
	return sumOf(l.children(node), (*[fan]uint32)(l.leastBits[node*fan:]))
}

func sumOf(s *[fan]float64, l *[fan]uint32) subtotal {
	return subtotal{s[0] + s[1] + s[2] + s[3] + s[4] + s[5] + s[6] + s[7], min(l[0], l[1], l[2], l[3], l[4], l[5], l[6], l[7])}
}

func (t *sumTree) leaves() *level { return &t.levels[0] }

func (t *sumTree) total() subtotal { return t.levels[len(t.levels)-1].at(0) }

// set changes a leaf. The sums above it are out of date until settle is called.
func (t *sumTree) set(leaf int, s subtotal) {
	t.leaves().put(leaf, s)
	t.changed = append(t.changed, leaf)
}

// settle works out the sums above the leaves that were set, or with all set, every sum.
func (t *sumTree) settle(all bool) {
	for height := 1; height < len(t.levels); height++ {
		below, here := &t.levels[height-1], &t.levels[height]
		nodes := len(below.sums) / fan
		if all = all || nodes <= len(t.changed); all {
			for node := range nodes {
				here.put(node, below.sumUp(node))
			}
			continue
		}
		for i, child := range t.changed {
			t.changed[i] = child / fan
			here.put(child/fan, below.sumUp(child/fan))
		}
	}
	t.changed = t.changed[:0]
}

// descent is a search on its way down.
type descent struct {
	node int     // in its level
	rest float64 // how far into that node's sum the search's end lies
}

// descend takes searches from the root to their leaves. The total must be above zero.
// All go down a level together, so that their waits for memory overlap.
func (t *sumTree) descend(all []descent) {
	for height := len(t.levels) - 2; height >= 0; height-- {
		l := &t.levels[height]
		for i := 0; height == 0 && i < len(all); i++ {
			prefetch.Value(l.children(all[i].node))
		}
		for i := range all {
			all[i].enter(l.children(all[i].node))
		}
	}
}

// enter moves on to the first child whose running sum is above d.rest. However the sums
// have rounded, that child's own is above zero.
func (d *descent) enter(sums *[fan]float64) {
	var before [fan]float64
	child, running := 0, 0.0
	for i, sum := range sums {
		before[i] = running
		running += sum
		child += oneIf(d.rest >= running) // a branch would often be mispredicted
	}
	for child == fan || sums[child] == 0 {
		child--
	}
	d.node, d.rest = d.node*fan+child, d.rest-before[child]
}

func oneIf(holds bool) int {
	if holds {
		return 1
	}
	return 0
}
