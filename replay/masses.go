package replay

import (
	"math"
	"math/bits"
	"unsafe"

	"github.com/larderdb/larder/internal/dataset/episodes"
	"github.com/larderdb/larder/internal/sys/prefetch"
)

// pageSize is the most steps in a page. A draw and an update each go through one page,
// so a larger one costs time, and a smaller one memory. The format page fixes it.
const pageSize = 64

// leftOut is the mass of a step that may not be drawn, whatever priority it is given.
const leftOut = -1

// masses holds how likely each step of a window is, in about five bytes a step.
//
// The steps lie in pages, under a binary tree of sums. Pages are cut by id, so a window
// shares all but those at its edges with the window before. Each sum is always worked
// out afresh from its parts: errors do not build up, and the draws follow from the
// masses alone, as resuming needs.
type masses struct {
	window    *window
	pages     []page
	firstPage []int // of each of the window's ranges
	// tree has its root at 1, the children of i at 2i and 2i+1, and the pages in its
	// second half.
	tree []subtotal
}

// page is the steps of one range whose ids have the same quotient by pageSize.
type page struct {
	first  spot
	masses []float32
}

// subtotal sums up some masses. Only those above zero count.
type subtotal struct {
	sum float64
	// leastBits is 1 less than the bits of the least mass. Positive floats compare as their
	// bits do, and taking 1 away sends zero to the top, where the negative ones are.
	leastBits uint32
}

// noMasses is the subtotal of none.
var noMasses = subtotal{0, math.MaxUint32}

func (a subtotal) least() float32 { return math.Float32frombits(a.leastBits + 1) }

func (a subtotal) plus(b subtotal) subtotal {
	return subtotal{a.sum + b.sum, min(a.leastBits, b.leastBits)}
}

func (p *page) subtotal() subtotal {
	total := noMasses
	for _, mass := range p.masses {
		if mass > 0 {
			total = total.plus(subtotal{float64(mass), math.Float32bits(mass) - 1})
		}
	}
	return total
}

// toMass rounds to a float32, but never to zero or infinity.
func toMass(x float64) float32 {
	if x <= 0 {
		return float32(x)
	}
	return float32(min(max(x, math.SmallestNonzeroFloat32), math.MaxFloat32))
}

// filler gives masses to the steps that enter a window.
type filler interface {
	// add sees that *mass is set, by the time that flush has returned.
	add(record int, mass *float32) error
	flush() error
}

// newMasses returns the masses of w. They are those of old, which may be nil, where it
// has the step. Once it has succeeded, old must not be used.
func newMasses(w *window, old *masses, fill filler) (*masses, error) {
	m := &masses{window: w, firstPage: make([]int, len(w.ranges))}
	count := 0
	for i, r := range w.ranges {
		m.firstPage[i] = count
		count += int((r.ID+int64(r.Steps)-1)/pageSize-r.ID/pageSize) + 1
	}
	m.pages, m.tree = make([]page, 0, count), make([]subtotal, 2<<bits.Len(uint(max(count, 1)-1)))

	// Cut the ranges into pages, and take over those that old has whole.
	leaves := m.leaves()
	var changed []int
	for i, r := range w.ranges {
		for first := (spot{index: i}); first.offset < r.Steps; {
			id := w.id(first)
			p, steps := page{first: first}, min(pageSize-int(id%pageSize), r.Steps-first.offset)
			if at, offset, ok := old.locate(id); ok && offset == 0 && len(old.pages[at].masses) == steps {
				p.masses, leaves[len(m.pages)] = old.pages[at].masses, old.leaves()[at]
			} else {
				p.masses, changed = make([]float32, steps), append(changed, len(m.pages))
			}
			m.pages = append(m.pages, p)
			first.offset += steps
		}
	}

	// Fill the others step by step.
	for _, i := range changed {
		p := &m.pages[i]
		for k := range p.masses {
			if mass := old.mass(w.id(p.first) + int64(k)); mass != nil {
				p.masses[k] = *mass
			} else if err := fill.add(w.record(p.first)+k, &p.masses[k]); err != nil {
				return nil, err
			}
		}
	}
	if err := fill.flush(); err != nil {
		return nil, err
	}

	for _, i := range changed {
		leaves[i] = m.pages[i].subtotal()
	}
	for i := count; i < len(leaves); i++ {
		leaves[i] = noMasses
	}
	for node := len(leaves) - 1; node > 0; node-- {
		m.tree[node] = m.tree[2*node].plus(m.tree[2*node+1])
	}
	return m, nil
}

func (m *masses) leaves() []subtotal { return m.tree[len(m.tree)/2:] }

func (m *masses) total() subtotal { return m.tree[1] }

// locate returns the page of the step that has an id, and its offset there. m may be nil.
func (m *masses) locate(id int64) (page, offset int, ok bool) {
	if m == nil {
		return 0, 0, false
	}
	s, ok := m.window.find(id)
	if !ok {
		return 0, 0, false
	}
	page = m.firstPage[s.index] + int(id/pageSize-m.window.ranges[s.index].ID/pageSize)
	return page, s.offset - m.pages[page].first.offset, true
}

// mass returns the mass of the step that has an id, or nil. m may be nil.
func (m *masses) mass(id int64) *float32 {
	if page, offset, ok := m.locate(id); ok {
		return &m.pages[page].masses[offset]
	}
	return nil
}

// set changes a step's mass, unless the step has gone or is left out.
func (m *masses) set(id int64, mass float32) (changed bool) {
	page, offset, ok := m.locate(id)
	if !ok || m.pages[page].masses[offset] == leftOut {
		return false
	}
	m.pages[page].masses[offset] = mass
	node := len(m.tree)/2 + page
	m.tree[node] = m.pages[page].subtotal()
	for node /= 2; node > 0; node /= 2 {
		m.tree[node] = m.tree[2*node].plus(m.tree[2*node+1])
	}
	return true
}

// search is one draw. The random word is given, and the step and its mass are found.
type search struct {
	word uint64
	spot
	mass float32

	node int     // of the tree
	rest float64 // how far into that node's sum the step lies
}

// search finds the steps that lie at their words' fractions of the total, which must be
// above zero. However the sums have rounded, their masses are above zero too.
func (m *masses) search(all []search) {
	for i := range all {
		all[i].node, all[i].rest = 1, episodes.Fraction(all[i].word)*m.total().sum
	}

	// All go down a level together, so that their waits for memory overlap.
	for width := 1; width < len(m.tree)/2; width *= 2 {
		for i := range all {
			s := &all[i]
			children := m.tree[2*s.node : 2*s.node+2]
			// A branch here would be mispredicted half of the time.
			right := oneIf(s.rest >= children[0].sum) & oneIf(children[1].sum > 0)
			s.rest -= math.Float64frombits(math.Float64bits(children[0].sum) & -uint64(right))
			s.node = 2*s.node + right
		}
	}
	for i := range all {
		masses := m.pages[all[i].node-len(m.tree)/2].masses
		prefetch.Bytes(unsafe.Slice((*byte)(unsafe.Pointer(&masses[0])), massSize*len(masses)))
	}

	for i := range all {
		s := &all[i]
		p, rest, chosen := &m.pages[s.node-len(m.tree)/2], s.rest, 0
		for k, mass := range p.masses {
			if mass <= 0 {
				continue
			}
			chosen = k
			rest -= float64(mass)
			if rest < 0 {
				break
			}
		}
		s.spot, s.mass = spot{p.first.index, p.first.offset + chosen}, p.masses[chosen]
	}
}

func oneIf(holds bool) int {
	if holds {
		return 1
	}
	return 0
}
