package reader

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/larderdb/larder/internal/dataset/shards"
	"github.com/larderdb/larder/kv"
)

// source is what a Dataset shares with those pinned from it: the folder, its open shards
// and what has been parsed from them.
type source struct {
	path   string
	config config
	folder *shards.Folder

	ctx    context.Context // ends at close
	cancel context.CancelFunc
	closed atomic.Bool

	// turn is a lock that a context can give up on. It guards latest and uncached.
	turn chan struct{}
	// latest is the newest version, with a reference. It is ahead of the Dataset's if a
	// read has had to look for a shard that an edit replaced.
	latest *version
	// uncached counts the shards that had to be opened since the cache was saved.
	uncached int

	codebooks codebooks
	keys      shardIndex

	mu          sync.Mutex       // guards the fields below
	handles     map[*handle]bool // those whose stores are open
	description *description     // the last that a shard had
}

func newSource(ctx context.Context, path string, c config) (*source, error) {
	folder, err := shards.OpenFolder(ctx, path)
	if err != nil {
		return nil, err
	}
	folder.Backend = c.backend
	folder.Incremental = true
	s := &source{path: path, config: c, folder: folder, turn: make(chan struct{}, 1), handles: map[*handle]bool{}}
	s.ctx, s.cancel = context.WithCancel(context.WithoutCancel(ctx))
	s.latest = (&version{source: s}).derive(nil)
	return s, nil
}

func (s *source) errClosed() error { return fmt.Errorf("%s: %w", s.path, kv.ErrClosed) }

func (s *source) takeTurn(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	select {
	case s.turn <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s *source) endTurn() { <-s.turn }

// track notes an open store, so that close finds it. It fails after close.
func (s *source) track(h *handle) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed.Load() {
		return false
	}
	s.handles[h] = true
	return true
}

// untrack reports whether it falls to the caller to close the store.
func (s *source) untrack(h *handle) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	tracked := s.handles[h]
	delete(s.handles, h)
	return tracked
}

// share returns d, or an equal description that another shard already has.
func (s *source) share(d description) *description {
	s.mu.Lock()
	defer s.mu.Unlock()
	last := s.description
	sameMetadata := last != nil && maps.Equal(d.Metadata, last.Metadata)
	if sameMetadata {
		d.Metadata = last.Metadata
	}
	if !sameMetadata || d.schema != last.schema || d.Level != last.Level || !slices.Equal(d.Chains, last.Chains) {
		s.description = &d
	}
	return s.description
}

// close closes every store, whoever is reading it.
func (s *source) close() error {
	s.mu.Lock()
	s.closed.Store(true)
	open := s.handles
	s.handles = nil
	s.mu.Unlock()

	s.cancel()
	var errs []error
	for h := range open {
		evictable.remove(h.shard)
		errs = append(errs, h.store.Close())
	}
	return errors.Join(errs...)
}
