package btree

import (
	"bytes"
	"cmp"
	"slices"
)

const outOfOrder = "a key is out of order"

// Visitor is called by Check. Its functions may be nil.
type Visitor struct {
	// Page is called before what is under the page. least is the key that its parent has for it.
	Page func(p Page, least []byte) error
	// Entry is called in key order.
	Entry func(e Entry, ref int) error
	// Unordered is set for a tree whose keys are not ordered as bytes.
	Unordered bool
}

// Check visits the whole tree, and fails unless a search would find every key.
func (t *Tree) Check(v Visitor) error {
	if t.Root == Empty {
		return nil
	}
	c := checker{Tree: t, Visitor: v, budget: len(t.Data)/t.PageSize + 1}
	return c.check(t.Root, 0, nil)
}

type checker struct {
	*Tree
	Visitor
	budget int    // pages left, since a tree has no more than its file
	last   []byte // the last entry's key
	floor  []byte // no key from here on is less
}

func (c *checker) check(offset, depth int, least []byte) error {
	p, err := c.page(offset, depth)
	if c.budget--; err == nil && c.budget < 0 {
		err = c.damage(offset, "the pages form a cycle")
	}
	if err == nil && c.Page != nil {
		err = c.Page(p, least)
	}
	for i := 0; err == nil && i < p.Count; i++ {
		if p.Leaf {
			err = c.checkEntry(p, i)
		} else {
			err = c.checkChild(p, i, depth)
		}
	}
	return err
}

func (c *checker) checkChild(p Page, i, depth int) error {
	least, offset, err := c.child(p, i)
	if err != nil {
		return err
	}
	if i > 0 && !c.Unordered {
		if bytes.Compare(c.last, least) >= 0 {
			return c.damage(p.Start, outOfOrder)
		}
		c.floor = least
	}
	return c.check(offset, depth+1, least)
}

func (c *checker) checkEntry(p Page, i int) error {
	e, ref, err := c.entry(p, i)
	if err != nil {
		return err
	}
	if !c.Unordered && (bytes.Compare(c.last, e.Key) >= 0 || bytes.Compare(e.Key, c.floor) < 0) {
		return c.damage(ref, outOfOrder)
	}
	c.last, c.floor = e.Key, nil
	if c.Entry == nil {
		return nil
	}
	return c.Entry(e, ref)
}

// Keys calls fn for every key in order, with a reference for At.
func (t *Tree) Keys(fn func(key []byte, ref uint64)) error {
	return t.Check(Visitor{Entry: func(e Entry, ref int) error {
		if e.Nested {
			return t.nested(e)
		}
		fn(e.Key, uint64(ref))
		return nil
	}})
}

// Salvage returns references to the entries that can be reached from the root,
// and to those that intact accepts in any other leaf of the file. They are in
// key order, one for each key.
func (t *Tree) Salvage(intact func(key, value []byte) bool) []uint64 {
	// Of the entries with one key, the one of the least rank is kept.
	const reachedIntact, strayIntact, reachedOnly = 0, 1, 2
	type candidate struct{ ref, rank int }
	var found []candidate
	seen := map[int]bool{}
	var visit func(offset, depth int, reached bool)
	visit = func(offset, depth int, reached bool) {
		p, err := t.page(offset, depth)
		if err != nil || seen[offset] {
			return
		}
		seen[offset] = true
		for i := range p.Count {
			if !p.Leaf {
				if _, child, err := t.child(p, i); err == nil && reached {
					visit(child, depth+1, true)
				}
				continue
			}
			e, ref, err := t.entry(p, i)
			switch good := err == nil && !e.Nested && intact(e.Key, t.Data[e.Start:e.End]); {
			case good && reached:
				found = append(found, candidate{ref, reachedIntact})
			case good:
				found = append(found, candidate{ref, strayIntact})
			case err == nil && reached && !e.Nested:
				found = append(found, candidate{ref, reachedOnly})
			}
		}
	}
	if t.Root != Empty {
		visit(t.Root, 0, true)
	}
	for offset := 0; offset < len(t.Data); offset += t.PageSize {
		visit(offset, 0, false)
	}
	byKey := func(a, b candidate) int {
		x, _ := t.Layout.Entry(a.ref)
		y, _ := t.Layout.Entry(b.ref)
		return bytes.Compare(x.Key, y.Key)
	}
	slices.SortFunc(found, func(a, b candidate) int { return cmp.Or(byKey(a, b), a.rank-b.rank) })
	found = slices.CompactFunc(found, func(a, b candidate) bool { return byKey(a, b) == 0 })
	refs := make([]uint64, len(found))
	for i, c := range found {
		refs[i] = uint64(c.ref)
	}
	return refs
}

// Ledger checks that no page has two uses. A writer that took a live page for a
// free one would destroy its records.
type Ledger struct {
	tree *Tree
	used []bool
}

// NewLedger returns a ledger for a file of so many pages, whose first two are
// the engine's meta pages.
func (t *Tree) NewLedger(pages int) *Ledger {
	used := make([]bool, max(pages, 2))
	used[0], used[1] = true, true
	return &Ledger{t, used}
}

// Claim claims the pages that hold the bytes at [start, end).
func (l *Ledger) Claim(start, end int) error {
	for n := start / l.tree.PageSize; n*l.tree.PageSize < end; n++ {
		if err := l.ClaimPage(uint64(n)); err != nil {
			return err
		}
	}
	return nil
}

// ClaimPage claims one page by its number.
func (l *Ledger) ClaimPage(n uint64) error {
	if n >= uint64(len(l.used)) {
		return l.tree.damage(-1, "a page that is listed does not exist")
	}
	if l.used[n] {
		return l.tree.damage(int(n)*l.tree.PageSize, "the page has two uses")
	}
	l.used[n] = true
	return nil
}
