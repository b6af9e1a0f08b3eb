package reader

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/larderdb/larder/internal/dataset/catalog"
	"github.com/larderdb/larder/internal/dataset/shards"
	"github.com/larderdb/larder/internal/store"
	"github.com/larderdb/larder/kv"
)

// shard is one store. It is shared by the views that have it, and closed when the
// last of them goes.
type shard struct {
	source        *source
	path, backend string
	listing       store.Shard // when it was first seen
	views         atomic.Int64

	contents atomic.Pointer[contents] // nil until it is opened

	// mu is held to open or refresh. The store learns of new records before the
	// contents do, so a lookup by key, which may find them, holds it for reading.
	mu      sync.RWMutex
	store   store.Reader
	cancel  context.CancelFunc
	catalog catalog.Catalog
	book    *book
}

// contents is what a shard held when it was last opened or refreshed.
type contents struct {
	store    store.Reader
	book     *book // nil if there is no schema yet
	info     kv.Info
	records  int
	level    int // of the newest encoding
	metadata map[string]string
}

func newShard(s *source, listing store.Shard) *shard {
	return &shard{source: s, path: listing.Path, backend: listing.Backend, listing: listing}
}

// lazy reports whether the shard can wait to be opened until it is read.
func (s *shard) lazy() bool { return s.listing.ID != "" }

// open returns the shard's contents, and opens it if this is the first call.
func (s *shard) open(ctx context.Context) (*contents, error) {
	if c := s.contents.Load(); c != nil {
		return c, nil
	}
	return s.openWith(ctx, nil)
}

// openWith is open. If it opens the store, it calls first, unless that is nil,
// before anything is read.
func (s *shard) openWith(ctx context.Context, first func(store.Reader) error) (*contents, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if c := s.contents.Load(); c != nil {
		return c, nil
	}

	// The store outlives ctx, which only governs opening it.
	life, cancel := context.WithCancel(s.source.ctx)
	stop := context.AfterFunc(ctx, cancel)
	c, err := s.load(life, first)
	if !stop() {
		err = ctx.Err()
	}
	if s.source.closed.Load() || err == nil && !s.source.track(s) {
		err = s.source.errClosed()
	}
	if err != nil {
		if s.store != nil {
			_ = s.store.Close()
		}
		cancel()
		return nil, err
	}
	s.cancel = cancel
	s.contents.Store(c)
	return c, nil
}

func (s *shard) load(ctx context.Context, first func(store.Reader) error) (*contents, error) {
	s.store, s.catalog, s.book = nil, catalog.Catalog{}, nil
	r, err := shards.Open(ctx, s.listing, s.source.config.ReadOptions)
	if err != nil {
		return nil, err
	}
	if s.store = r; first != nil {
		if err := first(r); err != nil {
			return nil, err
		}
	}
	if err := s.catalog.Load(s.path, r); err != nil {
		return nil, err
	}
	c, err := s.describe()
	if err == nil && s.lazy() && (c.info.ID != s.listing.ID || c.records != s.listing.Records) {
		cause := fmt.Sprintf("it is listed as store %s with %d records, but is store %s with %d", s.listing.ID, s.listing.Records, c.info.ID, c.records)
		return nil, &kv.CorruptError{Path: s.path, Offset: -1, Cause: cause}
	}
	return c, err
}

// refresh moves an open shard on to what has been written since, if its backend can.
func (s *shard) refresh(ctx context.Context) (*contents, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	old := s.contents.Load()
	live, ok := s.store.(kv.Refresher)
	if !ok {
		return old, nil
	}
	if err := live.Refresh(ctx); err != nil {
		return nil, err
	}
	if s.store.Len() == old.records && s.store.Info() == old.info {
		return old, nil
	}
	if err := s.catalog.Update(s.path, s.store); err != nil {
		return nil, err
	}
	c, err := s.describe()
	if err == nil {
		s.contents.Store(c)
	}
	return c, err
}

// describe parses what the catalog has gained, and then drops the catalog's own
// copies in favour of shared ones.
func (s *shard) describe() (_ *contents, err error) {
	if s.book == nil && s.catalog.Schema != nil {
		if s.book, err = s.source.books.root(s.catalog.Schema); err != nil {
			return nil, undecodable(s.path, nil, err)
		}
		s.catalog.Schema = s.book.Schema()
	}
	if s.book != nil {
		for _, e := range s.catalog.Encodings {
			b, err := s.source.books.extend(s.book, e)
			if err != nil {
				return nil, undecodable(s.path, nil, err)
			}
			s.book, s.catalog.Encodings = b, s.catalog.Encodings[1:]
		}
		s.catalog.Encodings = nil
	}
	s.catalog.Metadata = s.source.share(s.catalog.Metadata)

	c := &contents{
		store: s.store, info: s.store.Info(), records: s.store.Len(), book: s.book,
		level: s.catalog.Recipes[s.catalog.LastEncoding()].Level, metadata: s.catalog.Metadata,
	}
	if c.book == nil && c.records > 0 {
		return nil, fmt.Errorf("%s: %w", s.path, ErrNoSchema)
	}
	return c, nil
}

// undecodable reports bytes that passed their checksum, or had none, but make no sense.
func undecodable(path string, key []byte, err error) error {
	if errors.Is(err, kv.ErrVersion) || errors.Is(err, kv.ErrTooLarge) {
		return fmt.Errorf("%s: %w", path, err)
	}
	return &kv.CorruptError{Path: path, Offset: -1, Key: string(key), Cause: err.Error()}
}

// release drops one view's hold on the shard.
func (s *shard) release() {
	if s.views.Add(-1) == 0 && s.source.untrack(s) {
		_ = s.store.Close() // nothing was written, so nothing can be lost
		s.cancel()
	}
}
