package reader

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/larderdb/larder/internal/dataset/catalog"
	"github.com/larderdb/larder/internal/dataset/runs"
	"github.com/larderdb/larder/internal/dataset/shards"
	"github.com/larderdb/larder/internal/sys/refs"
)

// version is a dataset at one moment. It never changes, and holds a reference to each
// of its shards.
type version struct {
	refs.Count
	source *source
	parts  []part
	// starts has the number of each part's first record, and then the total.
	starts   []int
	byNumber runs.Index[int]
	bytes    int64
	single   bool // whether the dataset is one store, and not a folder

	// schema is nil if no shard has one. It is settled once a shard with records
	// has it; until then it may change.
	schema     *codebook
	schemaPath string
	settled    bool
	// fallback describes a pinned version none of whose own shards has been asked.
	fallback []*description

	// produced counts the records that have ever been appended.
	produced int

	// These are made when they are first needed.
	keys     atomic.Pointer[keyRoutes]
	placesMu sync.Mutex // guards places
	places   map[string][]place
}

// place is a run of records in a shard.
type place struct {
	shard           *shard
	offset, records int
	// part is the index of the part that has the run, in the version that found it.
	part int
}

// part is the records that a version has of one store.
type part struct {
	// The records start at offset 0 in the shard, unless the version is of a snapshot and
	// an edit has since merged the store into a larger one.
	place
	id      string
	bytes   int64
	entry   *shards.Entry // of the shard, as it was listed
	summary *summary      // of the shard, as of entry
}

func (p *part) file() fileVersion { return fileVersion{p.entry.Name, p.entry.Stamp} }

// derive returns a version of other parts with v's schema. The caller has its first
// reference, and passes on to it one reference to each shard.
func (v *version) derive(parts []part) *version {
	next := &version{
		source: v.source, parts: parts, starts: make([]int, len(parts)+1), single: v.single,
		schema: v.schema, schemaPath: v.schemaPath, settled: v.settled, produced: v.produced,
	}
	for i := range parts {
		parts[i].part = i
		next.starts[i+1] = next.starts[i] + parts[i].records
		next.bytes += parts[i].bytes
	}
	next.byNumber = runs.New(next.starts)
	next.Init(func() {
		for i := range parts {
			parts[i].shard.Unref()
		}
	})
	return next
}

func (v *version) len() int { return v.starts[len(v.parts)] }

// locate returns the part that has a record, which must exist.
func (v *version) locate(number int) int { return v.byNumber.Find(number) }

// open returns the store that has a run of records, with a reference, and where they
// start in it. If their shard is gone, that is the store which an edit moved them to.
func (v *version) open(ctx context.Context, at place) (h *handle, offset int, err error) {
	for h = at.shard.ref(); h == nil; {
		if h, err = at.shard.open(ctx, nil); isGone(err) {
			at, err = v.source.follow(ctx, at)
		}
		if err != nil {
			return nil, 0, err
		}
	}
	if book := h.codebook.Load(); at.records > 0 && !v.fits(book) {
		h.Unref()
		return nil, 0, v.mismatch(h.path(), book)
	}
	return h, at.offset, nil
}

// read calls use with what open returns. If a remote store turns out to be gone only
// then, it calls use again with the successor.
func (v *version) read(ctx context.Context, at place, use func(h *handle, offset int) error) error {
	for {
		h, offset, err := v.open(ctx, at)
		if err != nil {
			return err
		}
		if err := h.do(offset, use); !isGone(err) {
			return err
		}
		h.shard.markGone()
	}
}

// do calls use, and drops the caller's reference even if that panics.
func (h *handle) do(offset int, use func(h *handle, offset int) error) error {
	defer h.Unref()
	return use(h, offset)
}

func (v *version) fits(b *codebook) bool { return v.schema != nil && b.fields == v.schema.fields }

func (v *version) mismatch(path string, b *codebook) error {
	return fmt.Errorf("%s: %w: %s", path, ErrSchemaMismatch, catalog.Difference("it", b.Schema(), v.schemaPath, v.schema.Schema()))
}

// descriptions returns what the shards say of the dataset, in their order. With
// withRecords it leaves out empty shards, unless all are empty.
func (v *version) descriptions(withRecords bool) (list []*description) {
	for i := range v.parts {
		d := v.parts[i].summary.description
		if d == nil || withRecords && v.parts[i].records == 0 && v.len() > 0 {
			continue
		}
		if len(list) == 0 || list[len(list)-1] != d {
			list = append(list, d)
		}
	}
	if list == nil {
		return v.fallback
	}
	return list
}
