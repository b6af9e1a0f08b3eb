package reader

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/larderdb/larder/internal/dataset/catalog"
	"github.com/larderdb/larder/internal/dataset/shards"
	"github.com/larderdb/larder/internal/store"
	"github.com/larderdb/larder/internal/store/logstore"
	"github.com/larderdb/larder/internal/sys/refs"
	"github.com/larderdb/larder/kv"
)

// handle is a shard's open store. Each read holds a reference.
type handle struct {
	refs.Count
	codebook atomic.Pointer[codebook] // nil while there is no schema
	log      *logstore.Reader         // the store, if it is a local log
	store    store.Reader
	shard    *shard
	catalog  *catalog.Catalog // guarded by shard.mu
}

// openHandle opens a shard's store and reads its catalog. It needs s.mu.
func openHandle(ctx context.Context, s *shard, first func(store.Reader) error) (*handle, error) {
	// The store outlives ctx, which only governs opening it.
	life, cancel := context.WithCancel(s.source.ctx)
	stop := context.AfterFunc(ctx, cancel)
	h := &handle{shard: s, catalog: new(catalog.Catalog)}
	err := h.load(life, first)
	if !stop() {
		err = ctx.Err()
	}
	if s.source.closed.Load() || err == nil && !s.source.track(h) {
		err = s.source.errClosed()
	}
	if err != nil {
		if h.store != nil {
			_ = h.store.Close()
		}
		cancel()
		return nil, err
	}
	h.Init(func() {
		if s.source.untrack(h) {
			_ = h.store.Close() // nothing was written, so nothing can be lost
		}
		cancel()
	})
	return h, nil
}

func (h *handle) load(ctx context.Context, first func(store.Reader) error) error {
	s := h.shard
	r, err := shards.Open(ctx, s.listing, s.source.config.ReadOptions)
	if err != nil {
		return err
	}
	h.store = r
	h.log, _ = r.(*logstore.Reader)
	if first != nil {
		if err := first(r); err != nil {
			return err
		}
	}
	if err := h.catalog.Load(h.path(), r); err != nil {
		return err
	}
	// A lineage that was copied from another store has no origins.
	if h.catalog.HasLineage && s.lineage.Load() == nil && (s.summary == nil || s.summary.ID == r.Info().ID) {
		lineage, err := shards.ReadLineage(r)
		if err != nil {
			return err
		}
		if len(lineage.Origins) > 0 {
			s.lineage.Store(&lineage)
		}
	}
	return nil
}

func (h *handle) path() string { return h.shard.listing.Path }

// summarize parses what the catalog has gained, and says what the store now holds. It
// needs shard.mu.
func (h *handle) summarize() (*summary, error) {
	book, err := h.updateCodebook()
	if err != nil {
		return nil, undecodable(h.path(), nil, err)
	}
	info := h.store.Info()
	s := &summary{
		ID: info.ID, Records: h.store.Len(), Bytes: info.Bytes, KeyOrder: info.KeyOrder,
		Clean: shards.EndsCleanly(h.store), Edited: h.shard.lineage.Load() != nil, Previous: h.catalog.Previous,
	}
	d := description{Metadata: h.catalog.Metadata, Level: h.catalog.Recipes[h.catalog.LastEncoding()].Level}
	if book != nil {
		d.schema = book.root()
		d.Chains = book.chains
	} else if s.Records > 0 {
		return nil, fmt.Errorf("%s: %w", h.path(), ErrNoSchema)
	}
	s.description = h.shard.source.share(d)
	h.catalog.Metadata = s.description.Metadata
	return s, nil
}

// updateCodebook moves the schema and new encodings from the catalog into a codebook
// that other shards share.
func (h *handle) updateCodebook() (book *codebook, err error) {
	shared := &h.shard.source.codebooks
	if h.catalog.Schema == nil {
		return nil, nil
	}
	if book = h.codebook.Load(); book == nil {
		if book, err = shared.root(h.catalog.Schema); err != nil {
			return nil, err
		}
		h.catalog.Schema = book.Schema()
	}
	for _, e := range h.catalog.Encodings {
		if book, err = shared.extend(book, e); err != nil {
			return nil, err
		}
	}
	h.catalog.Encodings = nil
	h.codebook.Store(book)
	return book, nil
}

func (h *handle) decode(key, payload []byte) (Sample, error) {
	sample, err := h.codebook.Load().decoder.Sample(payload)
	if err != nil {
		return nil, undecodable(h.path(), key, err)
	}
	return sample, nil
}

// undecodable reports bytes that passed their checksum, or had none, but make no sense.
func undecodable(path string, key []byte, err error) error {
	if errors.Is(err, kv.ErrVersion) || errors.Is(err, kv.ErrTooLarge) {
		return fmt.Errorf("%s: %w", path, err)
	}
	return &kv.CorruptError{Path: path, Offset: -1, Key: string(key), Cause: err.Error()}
}
