package reader

import (
	"container/list"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/larderdb/larder/internal/dataset/ledger"
	"github.com/larderdb/larder/internal/dataset/shards"
	"github.com/larderdb/larder/internal/store"
	"github.com/larderdb/larder/internal/sys/refs"
	"github.com/larderdb/larder/kv"
)

// shard is one store, which is opened when it is read and may be closed again to make
// room for others. Each version that has it holds a reference.
type shard struct {
	// handle is nil unless the store is open. The shard holds a reference to it.
	handle atomic.Pointer[handle]
	// used is set by each read, and cleared as the shard ages in evictable.
	used atomic.Bool
	// gone is set once the store is no longer at its path. Reads then go to successor.
	gone      atomic.Bool
	successor atomic.Pointer[place]

	refs.Count
	source  *source
	listing store.Shard
	lineage atomic.Pointer[ledger.Lineage] // nil unless an edit made it and it has been opened
	queued  *list.Element                  // guarded by evictable.mu

	// mu is held to open or refresh. The store learns of new records before the codebook
	// does, so a lookup by key, which may find them, holds it for reading.
	mu sync.RWMutex
	// summary is the most that the store is known to hold. It is nil until that is known.
	summary *summary
}

// newShard returns a shard with one reference. known may be nil.
func newShard(src *source, listing store.Shard, known *summary) *shard {
	// Whether a closed shard is whole is checked for each listing, not for each opening.
	listing.Closed = false
	s := &shard{source: src, listing: listing, summary: known}
	s.Init(func() {
		s.close()
		if next := s.successor.Load(); next != nil {
			next.shard.Unref()
		}
	})
	return s
}

// ref returns the handle with a reference, or nil if the store is not open.
func (s *shard) ref() *handle {
	h := s.handle.Load()
	if h == nil || !h.TryRef() {
		return nil
	}
	if !s.used.Load() {
		s.used.Store(true)
	}
	return h
}

// open returns the handle with a reference. If it has to open the store it calls first,
// unless that is nil, before anything is read.
func (s *shard) open(ctx context.Context, first func(store.Reader) error) (*handle, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if h := s.ref(); h != nil {
		return h, nil
	}
	if s.gone.Load() {
		return nil, fmt.Errorf("%s: %w", s.listing.Path, fs.ErrNotExist)
	}
	evictable.makeRoom()
	h, err := openHandle(ctx, s, first)
	if err != nil {
		return nil, err
	}
	now, err := h.summarize()
	if err == nil {
		err = s.checkSame(now)
	}
	if err != nil {
		h.Unref()
		return nil, err
	}
	s.summary = now
	h.Ref()
	s.handle.Store(h)
	if now.reopenable() {
		evictable.add(s)
	}
	return h, nil
}

// checkSame returns an error unless a store that has just been opened has the records
// that the shard is known for. It needs mu.
func (s *shard) checkSame(now *summary) error {
	known := s.summary
	switch {
	case known == nil:
		return nil
	case s.listing.ID != "" && (now.ID != known.ID || now.Records != known.Records):
		cause := fmt.Sprintf("it is listed as store %s with %d records, but is store %s with %d", known.ID, known.Records, now.ID, now.Records)
		return &kv.CorruptError{Path: s.listing.Path, Offset: -1, Cause: cause}
	case now.ID != known.ID:
		return fmt.Errorf("%s: another store has replaced the one that was listed: %w", s.listing.Path, fs.ErrNotExist)
	case now.Records < known.Records:
		return errCut(s.listing.Path, now, known.Records)
	}
	return nil
}

func errCut(path string, now *summary, had int) error {
	return shards.CutError(path, now.Bytes, had, now.Records)
}

// refresh returns what the store holds now. The error matches fs.ErrNotExist if another
// store has its name, or none.
func (s *shard) refresh(ctx context.Context) (*summary, error) {
	wasOpen := s.handle.Load()
	h, err := s.open(ctx, nil)
	if err != nil {
		return nil, err
	}
	defer h.Unref()
	s.mu.Lock()
	defer s.mu.Unlock()
	live, ok := h.store.(kv.Refresher)
	if !ok || h != wasOpen {
		return s.summary, nil
	}
	if err := live.Refresh(ctx); err != nil {
		return nil, err
	}
	if err := h.catalog.Update(s.listing.Path, h.store); err != nil {
		return nil, err
	}
	now, err := h.summarize()
	if err == nil {
		s.summary = now
	}
	return now, err
}

// close closes the store once the reads under way have ended.
func (s *shard) close() {
	evictable.remove(s)
	if h := s.handle.Swap(nil); h != nil {
		h.Unref()
	}
}

// isGone reports whether an error of a store means that its file has been removed.
func isGone(err error) bool {
	return err != nil && (errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ESTALE))
}

// markGone sends later reads to the store's successor.
func (s *shard) markGone() {
	s.gone.Store(true)
	s.close()
}
