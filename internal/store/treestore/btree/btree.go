// Package btree reads the B+tree in a mapped bbolt or LMDB file.
//
// Both engines trust their pages: on a damaged one they loop, abort the process
// or follow a wild pointer. So they commit, lock and pin snapshots, and reads
// come through here, where every offset is checked. A record's offset also makes
// an 8-byte reference that is read with no search.
package btree

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/larderdb/larder/kv"
)

// maxDepth is far more levels than a real tree has. It ends cycles of pages.
const maxDepth = 48

// Page is a branch or a leaf, at [Start, End) in the file.
type Page struct {
	Start, End int
	Count      int
	Leaf       bool
}

// Entry is a record in a leaf. Its value is at [Start, End) in the file.
type Entry struct {
	Key        []byte
	Start, End int
	// Nested is set if the value stands for another tree.
	Nested bool
}

// Layout decodes an engine's pages. Each method reports false unless all that
// it returns lies inside the file.
type Layout interface {
	// Page decodes the header of the page at an offset.
	Page(offset int) (Page, bool)
	// Child returns the least key and the offset of a branch's child.
	Child(p Page, i int) (key []byte, offset int, ok bool)
	// Ref returns the offset of a leaf's entry.
	Ref(p Page, i int) (ref int, ok bool)
	// Entry decodes the entry at ref.
	Entry(ref int) (Entry, bool)
}

// Empty is the Root of a tree with no pages.
const Empty = -1

// Tree is one tree in a file. Its methods are those of treestore.Snapshot.
type Tree struct {
	Layout Layout
	// Path names the file in errors, and Data is its content.
	Path string
	Data []byte
	// PageSize is the unit in which pages are laid out.
	PageSize int
	// Root is the offset of the top page.
	Root int
	// Nested is the engine's word for a tree inside a tree.
	Nested string
}

func (t *Tree) damage(offset int, cause string) error {
	return &kv.CorruptError{Path: t.Path, Offset: int64(offset), Cause: cause}
}

func (t *Tree) page(offset, depth int) (Page, error) {
	p, ok := t.Layout.Page(offset)
	switch {
	case offset >= len(t.Data):
		return p, t.damage(offset, "a page lies past the end of the file")
	case !ok || p.Count == 0 && (depth > 0 || !p.Leaf):
		return p, t.damage(offset, "the page's header is not valid")
	case depth > maxDepth:
		return p, t.damage(offset, "the pages form a cycle")
	}
	return p, nil
}

func (t *Tree) child(p Page, i int) (key []byte, offset int, err error) {
	key, offset, ok := t.Layout.Child(p, i)
	if !ok {
		return nil, 0, t.damage(p.Start, "the page has an entry that is not valid")
	}
	return key, offset, nil
}

func (t *Tree) entry(p Page, i int) (e Entry, ref int, err error) {
	ref, ok := t.Layout.Ref(p, i)
	if ok {
		e, ok = t.Layout.Entry(ref)
	}
	if !ok {
		return e, 0, t.damage(p.Start, "the page has an entry that is not valid, or that lies past the end of the file")
	}
	return e, ref, nil
}

func (t *Tree) value(e Entry) ([]byte, error) {
	if e.Nested {
		return nil, t.nested(e)
	}
	return t.Data[e.Start:e.End:e.End], nil
}

func (t *Tree) nested(e Entry) error {
	if bytes.HasPrefix(e.Key, []byte(kv.ReservedPrefix)) {
		return t.damage(e.Start, "a record's flags are not valid")
	}
	return fmt.Errorf("%s: %w: key %.200q is a %s, and Larder reads only keys and values", t.Path, errors.ErrUnsupported, e.Key, t.Nested)
}

// search returns the child of a branch that would hold key, or the first entry
// of a leaf that is not less than key.
func (t *Tree) search(p Page, key []byte) (int, error) {
	if p.Leaf {
		lo, hi := 0, p.Count
		for lo < hi {
			mid := (lo + hi) / 2
			e, _, err := t.entry(p, mid)
			if err != nil {
				return 0, err
			}
			if bytes.Compare(e.Key, key) < 0 {
				lo = mid + 1
			} else {
				hi = mid
			}
		}
		return lo, nil
	}
	lo, hi := 1, p.Count
	for lo < hi {
		mid := (lo + hi) / 2
		least, _, err := t.child(p, mid)
		if err != nil {
			return 0, err
		}
		if bytes.Compare(least, key) <= 0 {
			lo = mid + 1
		} else {
			hi = mid
		}
	}
	return lo - 1, nil
}

// Get returns the value of key.
func (t *Tree) Get(key []byte) (value []byte, found bool, err error) {
	for offset, depth := t.Root, 0; offset != Empty; depth++ {
		p, err := t.page(offset, depth)
		if err != nil {
			return nil, false, err
		}
		i, err := t.search(p, key)
		if err != nil || i == p.Count {
			return nil, false, err
		}
		if p.Leaf {
			e, _, err := t.entry(p, i)
			if err != nil || !bytes.Equal(e.Key, key) {
				return nil, false, err
			}
			value, err = t.value(e)
			return value, err == nil, err
		}
		if _, offset, err = t.child(p, i); err != nil {
			return nil, false, err
		}
	}
	return nil, false, nil
}

// At returns the record behind a reference from Keys or Salvage.
func (t *Tree) At(ref uint64) (key, value []byte, err error) {
	e, ok := t.Layout.Entry(int(ref))
	if !ok {
		return nil, nil, t.damage(int(ref), "the entry is not valid")
	}
	value, err = t.value(e)
	return e.Key, value, err
}

// Range calls fn in key order, starting at from, until fn returns false.
func (t *Tree) Range(from []byte, fn func(key, value []byte) bool) error {
	if t.Root == Empty {
		return nil
	}
	var last []byte
	var visit func(offset, depth int, from []byte) (bool, error)
	visit = func(offset, depth int, from []byte) (more bool, err error) {
		p, err := t.page(offset, depth)
		i := 0
		if err == nil && len(from) > 0 {
			i, err = t.search(p, from)
		}
		for more = err == nil; more && i < p.Count; i, from = i+1, nil {
			if !p.Leaf {
				if _, offset, err = t.child(p, i); err != nil {
					return false, err
				}
				more, err = visit(offset, depth+1, from)
				continue
			}
			e, ref, err := t.entry(p, i)
			if err != nil {
				return false, err
			}
			if bytes.Compare(last, e.Key) >= 0 {
				return false, t.damage(ref, outOfOrder)
			}
			value, err := t.value(e)
			if err != nil {
				return false, err
			}
			last, more = e.Key, fn(e.Key, value)
		}
		return more, err
	}
	_, err := visit(t.Root, 0, from)
	return err
}
