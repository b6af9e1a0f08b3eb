package reader

import "slices"

// staging is the working memory for rows that are scattered over remote or tree stores.
// Such a store is fast only when it is asked for many records at once, so each one's
// are first copied aside together, and then all are decoded in the batch's order.
type staging struct {
	stage   []byte
	staged  []stagedRow
	group   []int // the rows of the store that is being asked
	numbers []int // and their numbers there
}

// stagedRow says that a row's key is stage[key:payload] and its payload stage[payload:end].
type stagedRow struct {
	done              bool
	key, payload, end int
}

func (g *gatherer) lendStaged() error {
	g.stage = g.stage[:0]
	g.staged = slices.Grow(g.staged[:0], len(g.local))[:len(g.local)]
	clear(g.staged)
	for first, h := range g.handles {
		if g.staged[first].done {
			continue
		}
		g.group, g.numbers = g.group[:0], g.numbers[:0]
		for row := first; row < len(g.handles); row++ {
			if g.handles[row] == h {
				g.group = append(g.group, row)
				g.numbers = append(g.numbers, g.local[row])
			}
		}
		g.asked = h
		if err := h.store.Lend(g.numbers, g.onStage); err != nil {
			return err
		}
	}
	for row, r := range g.staged {
		if err := g.add(g.handles[row], g.stage[r.key:r.payload], g.stage[r.payload:r.end]); err != nil {
			return err
		}
	}
	return nil
}

func (g *gatherer) addToStage(i int, key, payload []byte) error {
	start := len(g.stage)
	g.stage = append(g.stage, key...)
	g.stage = append(g.stage, payload...)
	g.staged[g.group[i]] = stagedRow{done: true, key: start, payload: start + len(key), end: len(g.stage)}
	return nil
}
