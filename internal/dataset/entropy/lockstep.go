package entropy

import (
	"cmp"
	"math/bits"
	"slices"

	"github.com/larderdb/larder/internal/sys/simd"
)

// Limits on a group of streams that are decoded in lockstep.
const (
	// maxSpread is how many times longer than the last the first may be, so that
	// few lanes are idle.
	maxSpread = 2
	// maxReach is the furthest neighbour. Keeping that many rows takes 8 MiB.
	maxReach = 1<<15 - 1
	// maxGroupBytes bounds the coded bytes, which are copied.
	maxGroupBytes = 256 << 20
)

// Job is one array for [Model.DecodeAll] to decode, as [Model.Decode] would.
type Job struct {
	Dst, Src []byte
	Row      int
}

// Lockstep is the working memory of [Model.DecodeAll]. The zero value is ready for use.
type Lockstep struct {
	queue []queued
	lanes simd.Lanes
	// rows has the latest elements of every lane: element i at i%len(rows), which is a power of two.
	rows []simd.Row
	tile *simd.Tile
}

// queued is a job and what decides its group.
type queued struct {
	job, length int
	// The distances of the neighbours, or 0 for none.
	predictor, context int
}

// Interleaves reports whether [Model.DecodeAll] is any faster than [Model.Decode].
func (m *Model) Interleaves() bool { return m.interleaves }

func (m *Model) fitsLanes() bool {
	symbols := 0
	for _, t := range m.tables {
		symbols += len(t.symbols)
	}
	// Training never makes a model with both columns and a context.
	simple := m.period == 1 || m.context.Neighbour == Neighbour{}
	return simple && m.width <= 4 && symbols <= simd.MaxSymbols && slices.Max(m.context.classes[:]) < simd.MaxClasses
}

func (m *Model) newLaneTables() *simd.Tables {
	tables := make([][]simd.Symbol, len(m.tables))
	for i, t := range m.tables {
		for _, s := range t.symbols {
			tables[i] = append(tables[i], simd.Symbol{Base: uint32(s.base), Bits: s.bits, Shift: s.shift, Freq: s.freq})
		}
	}
	return simd.NewTables(tables, m.width, &m.context.classes, m.context.shift)
}

// DecodeAll does all the jobs, those of like shape in lockstep. After an error
// it returns a job that has failed, and any of the others may be undone.
func (m *Model) DecodeAll(jobs []Job, l *Lockstep) (failed int, err error) {
	l.queue = l.queue[:0]
	for i, j := range jobs {
		l.queue = append(l.queue, queued{i, len(j.Dst) / m.width, m.predictor.reach(j.Row), m.context.reach(j.Row)})
	}
	slices.SortFunc(l.queue, func(a, b queued) int {
		if a.predictor != b.predictor || a.context != b.context {
			return cmp.Or(a.predictor-b.predictor, a.context-b.context)
		}
		return cmp.Or(b.length-a.length, a.job-b.job)
	})
	for queue := l.queue; len(queue) > 0; {
		group := m.nextGroup(queue, jobs)
		if len(group) >= simd.MinLanes() {
			failed, err = m.decodeGroup(group, jobs, l)
		} else {
			group, failed = queue[:1], queue[0].job
			err = m.Decode(jobs[failed].Dst, jobs[failed].Src, jobs[failed].Row)
		}
		if err != nil {
			return failed, err
		}
		queue = queue[len(group):]
	}
	return 0, nil
}

// reach is the neighbour's distance, or 0 if there is no such neighbour.
func (n Neighbour) reach(row int) int {
	if n == (Neighbour{}) {
		return 0
	}
	return n.distance(row)
}

// nextGroup returns the jobs at the head of the queue that can run together.
func (m *Model) nextGroup(queue []queued, jobs []Job) []queued {
	first, size := queue[0], 0
	if !m.interleaves || max(first.predictor, first.context) > maxReach {
		return nil
	}
	queue = queue[:min(len(queue), simd.MaxLanes)]
	for k, q := range queue {
		size += len(jobs[q.job].Src)
		alike := q.predictor == first.predictor && q.context == first.context && q.length >= first.length/maxSpread
		x, words := splitHead(jobs[q.job].Src)
		regular := q.length > 0 && (x >= low || len(words) == 0) // as every body is that a writer makes
		if !alike || !regular || size > maxGroupBytes {
			return queue[:k]
		}
	}
	return queue
}

// decodeGroup gives each job a lane. The longest is first, so the lanes that are
// still busy are always the first ones.
func (m *Model) decodeGroup(group []queued, jobs []Job, l *Lockstep) (failed int, err error) {
	t, lanes, first := m.laneTables(), &l.lanes, group[0]
	l.load(group, jobs)
	column := 0
	for start := 0; lanes.Len() > 0; start += simd.TileRows {
		// Decode a tile's worth of rows, and retire each lane after its last element.
		begun := group[:lanes.Len()]
		for i := start; i < start+simd.TileRows && lanes.Len() > 0; i++ {
			lanes.Step(t, column, l.row(i), l.neighbours(i, first.predictor), l.neighbours(i, first.context))
			if column++; column == m.period {
				column = 0
			}
			for lanes.Len() > 0 && group[lanes.Len()-1].length == i+1 {
				if !ended(lanes.Retire()) {
					return group[lanes.Len()].job, errState
				}
			}
		}
		// Hand the rows out to their jobs.
		rows := (*[simd.TileRows]simd.Row)(l.rows[start&(len(l.rows)-1):])
		for k, q := range begun {
			if k%simd.TileLanes == 0 {
				l.tile.Transpose(rows, k, min(q.length-start, simd.TileRows), m.width)
			}
			copy(jobs[q.job].Dst[start*m.width:], l.tile[k%simd.TileLanes][:simd.TileRows*m.width])
		}
	}
	return 0, nil
}

// load puts each job at the start of its lane, and makes room for the rows.
func (l *Lockstep) load(group []queued, jobs []Job) {
	if l.tile == nil {
		l.tile = new(simd.Tile)
	}
	l.lanes.Reset()
	for _, q := range group {
		l.lanes.Add(splitHead(jobs[q.job].Src))
	}

	n := max(1<<bits.Len(uint(max(group[0].predictor, group[0].context))), simd.TileRows)
	l.rows = slices.Grow(l.rows[:0], n)[:n]
	clear(l.rows) // they may hold wider elements, which would spill into others in a tile
}

// zeros stands for the neighbours that are not there. It never changes.
var zeros = new(simd.Row)

// row returns element i of every lane.
func (l *Lockstep) row(i int) *simd.Row { return &l.rows[i&(len(l.rows)-1)] }

// neighbours returns the row that distance before i, or zeros if there is none.
func (l *Lockstep) neighbours(i, distance int) *simd.Row {
	if distance == 0 || distance > i {
		return zeros
	}
	return l.row(i - distance)
}
