package reader

import (
	"context"
	"fmt"
	"sync/atomic"

	"github.com/larderdb/larder/internal/dataset/catalog"
	"github.com/larderdb/larder/internal/store"
)

// view is a dataset at one moment. It never changes, and its shards stay open
// while anything holds it.
type view struct {
	source *source
	parts  []part
	// starts has the number of each part's first record, and then the total.
	starts []int
	// ready has the contents of each part that has been opened and checked. They lie
	// side by side because a shuffled batch may touch as many parts as it has records.
	ready []atomic.Pointer[contents]

	// schema is nil if no shard has one. It is settled once a shard with records
	// has it; until then it may change.
	schema     *book
	schemaPath string
	settled    bool

	// inherited speaks for a pinned view whose own shards are all still far away.
	inherited []*contents

	// added counts the records that have ever joined the dataset. Pruning does not
	// lower it.
	added int
	holds atomic.Int64
}

// part is the records of a shard that a view has.
type part struct {
	shard   *shard
	listing store.Shard
	id      string
	records int
	bytes   int64
	// described is set if Metadata and Info may ask the shard.
	described bool
}

// derive returns a view of other parts with v's schema. The caller holds it, and
// passes on to it one hold on each shard.
func (v *view) derive(parts []part) *view {
	next := &view{
		source: v.source, parts: parts, starts: make([]int, len(parts)+1), ready: make([]atomic.Pointer[contents], len(parts)),
		schema: v.schema, schemaPath: v.schemaPath, settled: v.settled, added: v.added,
	}
	for i, p := range parts {
		next.starts[i+1] = next.starts[i] + p.records
	}
	next.holds.Store(1)
	return next
}

func (v *view) len() int { return v.starts[len(v.parts)] }

// retain adds a hold, unless the last one has gone.
func (v *view) retain() bool {
	for n := v.holds.Load(); n > 0; n = v.holds.Load() {
		if v.holds.CompareAndSwap(n, n+1) {
			return true
		}
	}
	return false
}

func (v *view) release() {
	if v.holds.Add(-1) == 0 {
		for _, p := range v.parts {
			p.shard.release()
		}
	}
}

// locate returns the part that has a record, which must exist. Shuffled numbers
// defeat branch prediction, so the search uses arithmetic instead.
func (v *view) locate(number int) int {
	at := 0
	for n := len(v.parts); n > 1; n -= n / 2 {
		at += n / 2 &^ ((number - v.starts[at+n/2]) >> 63)
	}
	return at
}

// open returns the contents of part i, which has records.
func (v *view) open(ctx context.Context, i int) (*contents, error) {
	if c := v.ready[i].Load(); c != nil {
		return c, nil
	}
	s := v.parts[i].shard
	c, err := s.open(ctx)
	if err != nil {
		return nil, err
	}
	if !v.fits(c.book) {
		return nil, v.mismatch(s.path, c.book)
	}
	v.ready[i].Store(c)
	return c, nil
}

func (v *view) fits(b *book) bool { return v.schema != nil && b.fields == v.schema.fields }

func (v *view) mismatch(path string, b *book) error {
	return fmt.Errorf("%s: %w: %s", path, ErrSchemaMismatch, catalog.Difference("it", b.Schema(), v.schemaPath, v.schema.Schema()))
}

// described returns the contents of the shards that speak for the dataset.
func (v *view) described() (list []*contents) {
	for _, p := range v.parts {
		if p.described {
			list = append(list, p.shard.contents.Load())
		}
	}
	if list == nil {
		return v.inherited
	}
	return list
}
