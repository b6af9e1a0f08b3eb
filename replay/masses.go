package replay

import (
	"math"

	"github.com/larderdb/larder/internal/dataset/episodes"
	"github.com/larderdb/larder/internal/sys/prefetch"
)

// pageSize is the places in a page. The format page fixes it.
const pageSize = fan * fan

// leftOut is the mass of a step that may not be drawn, whatever priority it is given.
const leftOut = -1

// masses holds how likely each step of a window is, in about six bytes a step.
//
// The steps lie in pages, whose groups are the leaves of a tree of sums. Pages are cut by
// id, so a window shares all but those at its edges with the window before.
type masses struct {
	window    *window
	pages     []page
	firstPage []int // of each of the window's ranges
	sumTree

	// Working memory.
	descents []descent
	places   []int // counted from the first page's
}

// page is the steps of one range whose ids have the same quotient by pageSize. The
// remainder is a step's place, and the places of no step have the mass 0.
type page struct {
	masses   *[pageSize]float32
	origin   spot  // of place 0, which may lie before the range
	from, to uint8 // the places that have steps
}

// group is the masses under one leaf.
type group [fan]float32

func (m *masses) group(leaf int) *group {
	return (*group)(m.pages[uint(leaf)/fan].masses[uint(leaf)%fan*fan:])
}

// widen gives the masses as they count in sums.
func (g *group) widen(sums *[fan]float64) {
	for i, mass := range g {
		bits := int32(math.Float32bits(mass))
		sums[i] = float64(math.Float32frombits(uint32(max(bits, 0))))
	}
}

func (g *group) subtotal() subtotal {
	var sums [fan]float64
	var leastBits [fan]uint32
	g.widen(&sums)
	for i, mass := range g {
		leastBits[i] = math.Float32bits(mass) - 1
	}
	return sumOf(&sums, &leastBits)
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
	m.pages, m.sumTree = make([]page, 0, count), newSumTree(count*fan)

	// Cut the ranges into pages, and take over those that old has whole.
	var fresh []int
	for i, r := range w.ranges {
		for offset := -int(r.ID % pageSize); offset < r.Steps; offset += pageSize {
			p := page{origin: spot{i, offset}, from: uint8(max(-offset, 0)), to: uint8(min(r.Steps-offset, pageSize))}
			if at, ok := old.locate(w.id(p.origin) + int64(p.from)); ok && old.pages[at].from == p.from && old.pages[at].to == p.to {
				p.masses = old.pages[at].masses
				for k := range fan {
					m.leaves().put(len(m.pages)*fan+k, old.leaves().at(at*fan+k))
				}
			} else {
				p.masses, fresh = new([pageSize]float32), append(fresh, len(m.pages))
			}
			m.pages = append(m.pages, p)
		}
	}

	// Fill the others step by step.
	for _, i := range fresh {
		p := &m.pages[i]
		for place := int(p.from); place < int(p.to); place++ {
			if at, ok := old.locate(w.id(p.origin) + int64(place)); ok {
				p.masses[place] = old.pages[at].masses[place]
			} else if err := fill.add(w.record(p.origin)+place, &p.masses[place]); err != nil {
				return nil, err
			}
		}
	}
	if err := fill.flush(); err != nil {
		return nil, err
	}

	for _, i := range fresh {
		for leaf := i * fan; leaf < (i+1)*fan; leaf++ {
			m.leaves().put(leaf, m.group(leaf).subtotal())
		}
	}
	m.settle(true)
	return m, nil
}

// locate returns the page of the step that has an id. m may be nil.
func (m *masses) locate(id int64) (page int, ok bool) {
	if m == nil {
		return 0, false
	}
	s, ok := m.window.find(id)
	if !ok {
		return 0, false
	}
	return m.firstPage[s.index] + int(id/pageSize-m.window.ranges[s.index].ID/pageSize), true
}

// update gives the steps that have some ids new masses, and tells changed of each. It
// skips those that have gone or are left out.
func (m *masses) update(ids []int64, values []float64, changed func(i int)) {
	// Each loop asks for the memory that the next needs, so that the waits overlap.
	m.places = resize(m.places, len(ids))
	for i, id := range ids {
		m.places[i] = -1
		if page, ok := m.locate(id); ok {
			m.places[i] = page*pageSize + int(id%pageSize)
			prefetch.Value(&m.pages[page])
		}
	}
	for _, place := range m.places {
		if place >= 0 {
			prefetch.Value(m.group(place / fan))
			m.leaves().prefetch(place / fan)
		}
	}
	for i, place := range m.places {
		if place < 0 {
			continue
		}
		if g := m.group(place / fan); g[place%fan] != leftOut {
			g[place%fan] = toMass(values[i])
			m.set(place/fan, g.subtotal())
			changed(i)
		}
	}
	m.settle(false)
}

// search finds the steps that lie at some words' fractions of the total, which must be
// above zero, and their masses, which are above zero too.
func (m *masses) search(words []uint64, spots []spot, found []float64) {
	m.descents = resize(m.descents, len(words))
	for i, word := range words {
		m.descents[i] = descent{rest: episodes.Fraction(word) * m.total().sum}
	}
	m.descend(m.descents)
	for _, d := range m.descents {
		prefetch.Value(&m.pages[d.node/fan])
	}
	for _, d := range m.descents {
		prefetch.Value(m.group(d.node))
	}
	var sums [fan]float64
	for i, d := range m.descents {
		m.group(d.node).widen(&sums)
		d.enter(&sums)
		p, place := &m.pages[uint(d.node)/pageSize], int(uint(d.node)%pageSize)
		spots[i], found[i] = spot{p.origin.index, p.origin.offset + place}, sums[place%fan]
	}
}
