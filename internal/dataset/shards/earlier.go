package shards

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"io/fs"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/larderdb/larder/internal/dataset/keytable"
	"github.com/larderdb/larder/internal/store"
	"github.com/larderdb/larder/internal/store/logindex"
	"github.com/larderdb/larder/internal/store/seal"
	"github.com/larderdb/larder/kv"
)

const (
	// parallelOpens is how many shards are opened or described at once.
	parallelOpens = 8
	// maxOpenEarlier is how many of its earlier shards a writer keeps open.
	maxOpenEarlier = 256
)

// earlier finds keys among the records that a writer's name has in closed shards. A
// shard's keys are loaded when a key first comes that is not above them all, so keys
// that rise, as ids that start with the time do, cost one comparison.
type earlier struct {
	folder *Folder
	writer string
	shards []*earlierShard

	// pending are the shards whose keys are not loaded. bound covers the first bounded.
	pending []*earlierShard
	bounded int
	bound   store.KeyBound

	// A loaded shard's keys are in one of three places.
	table  keytable.Table  // by index in shards; the shard confirms a match
	exact  keySet          // where asking the shard would take a request, or not settle it
	others []*earlierShard // still in the shard, which is asked for every key

	open []*earlierShard // those with a reader, the longest open first
}

type earlierShard struct {
	ownShard
	index   int
	bound   store.KeyBound
	reader  store.Reader // nil unless it has been needed since the last roll
	settled bool         // it need not be asked: it is gone, or its keys are in exact
}

// keySet holds keys as 128-bit hashes, too long for two to be the same.
type keySet map[[2]uint64]struct{}

var seeds = [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()}

func hashKey(key []byte) [2]uint64 {
	return [2]uint64{maphash.Bytes(seeds[0], key), maphash.Bytes(seeds[1], key)}
}

func (s keySet) add(key []byte) { s[hashKey(key)] = struct{}{} }

func (s keySet) has(key []byte) bool {
	if len(s) == 0 {
		return false
	}
	_, has := s[hashKey(key)]
	return has
}

func (e *earlier) add(own ownShard) {
	s := &earlierShard{ownShard: own, index: len(e.shards)}
	e.shards = append(e.shards, s)
	e.pending = append(e.pending, s)
}

// close lets go of the files, so that pruning them frees their space.
func (e *earlier) close() {
	for _, s := range e.open {
		s.close()
	}
	e.open = nil
}

func (s *earlierShard) close() {
	_ = s.reader.Close() // it was only read
	s.reader = nil
}

// has reports whether the writer has used a key. Records that were pruned do not count.
func (e *earlier) has(ctx context.Context, key []byte) (has bool, err error) {
	if len(key) == 0 {
		return false, nil
	}
	if len(e.shards) == 0 || seal.IsReserved(key) {
		return e.exact.has(key), nil
	}
	for range maxTries {
		// A shard that is gone may have been merged into another.
		if has, err = e.find(ctx, key); !errors.Is(err, fs.ErrNotExist) {
			break
		}
		if changed, listErr := e.followEdits(ctx); !changed {
			return false, errors.Join(err, listErr)
		}
	}
	return has, err
}

func (e *earlier) find(ctx context.Context, key []byte) (bool, error) {
	if err := e.loadFor(ctx, key); err != nil {
		return false, err
	}
	if e.table.Len() > 0 {
		for i := range e.table.Find(logindex.Hash(key)) {
			if has, err := e.ask(ctx, e.shards[i], key); has || err != nil {
				return has, err
			}
		}
	}
	for _, s := range e.others {
		if has, err := e.ask(ctx, s, key); has || err != nil {
			return has, err
		}
	}
	return e.exact.has(key), nil
}

// loadFor loads the keys of the pending shards that may have key.
func (e *earlier) loadFor(ctx context.Context, key []byte) error {
	if err := e.readBounds(ctx); err != nil || len(e.pending) == 0 || e.bound.Below(key) {
		return err
	}
	var err error
	e.bound = store.KeyBound{}
	e.pending = slices.DeleteFunc(e.pending, func(s *earlierShard) bool {
		if err == nil && !s.bound.Below(key) {
			if err = e.load(ctx, s); err == nil {
				return true
			}
		}
		e.bound.Raise(s.bound[:])
		return false
	})
	e.bounded = len(e.pending)
	return err
}

// readBounds makes bound cover all pending shards.
func (e *earlier) readBounds(ctx context.Context) error {
	fresh := e.pending[e.bounded:]
	if len(fresh) == 0 {
		return nil
	}
	var group errgroup.Group
	group.SetLimit(parallelOpens)
	for _, s := range fresh {
		group.Go(func() error { return s.readBound(ctx) })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	for _, s := range fresh {
		e.bound.Raise(s.bound[:])
	}
	e.bounded = len(e.pending)
	return nil
}

func (s *earlierShard) readBound(ctx context.Context) error {
	if s.bound != (store.KeyBound{}) {
		return nil
	}
	r, err := Open(ctx, s.Shard, kv.ReadOptions{})
	if err != nil {
		return err
	}
	defer r.Close()
	switch r := r.(type) {
	case interface {
		ReadKeyBound() (store.KeyBound, error)
	}: // a remote shard
		s.bound, err = r.ReadKeyBound()
	case store.KeyFinder:
		s.bound = r.KeyBound()
	default:
		s.bound.Raise(slices.Repeat([]byte{0xFF}, len(s.bound)))
	}
	return err
}

func (e *earlier) reader(ctx context.Context, s *earlierShard) (store.Reader, error) {
	if s.reader != nil {
		return s.reader, nil
	}
	r, err := Open(ctx, s.Shard, kv.ReadOptions{})
	if err != nil {
		return nil, err
	}
	if len(e.open) == maxOpenEarlier {
		e.open[0].close()
		e.open = e.open[1:]
	}
	s.reader = r
	e.open = append(e.open, s)
	return r, nil
}

func (e *earlier) load(ctx context.Context, s *earlierShard) error {
	r, err := e.reader(ctx, s)
	if err != nil {
		return err
	}
	if e.folder.objects {
		return e.loadExact(s, r)
	}
	if hashes, ok := keytable.Hashes(r); !ok || !e.table.Add(s.index, hashes) {
		e.others = append(e.others, s)
	}
	return nil
}

// loadExact reads a shard through, for the keys of the writer's own records.
func (e *earlier) loadExact(s *earlierShard, r store.Reader) error {
	number, foreign := 0, s.foreign
	for record, err := range r.Scan(nil) {
		if err != nil {
			return err
		}
		for len(foreign) > 0 && number >= foreign[0].At+foreign[0].Records {
			foreign = foreign[1:]
		}
		if len(foreign) == 0 || number < foreign[0].At {
			e.exact.add(record.Key)
		}
		number++
	}
	s.settled = true
	return nil
}

// ask reports whether a shard has the key in one of the writer's own records.
func (e *earlier) ask(ctx context.Context, s *earlierShard, key []byte) (bool, error) {
	if s.settled || s.bound.Below(key) {
		return false, nil
	}
	r, err := e.reader(ctx, s)
	if err != nil {
		return false, err
	}
	has, err := Has(r, key)
	if !has || len(s.foreign) == 0 {
		return has, err
	}
	if err := e.loadExact(s, r); err != nil {
		return false, err
	}
	return e.exact.has(key), nil
}

// followEdits gives up the shards that are gone, and takes in those that edits have
// made of them. It reports whether any was gone.
func (e *earlier) followEdits(ctx context.Context) (changed bool, err error) {
	own, _, err := e.folder.shardsOf(ctx, e.writer)
	if err != nil {
		return false, fmt.Errorf("looking for the writer's earlier shards: %w", err)
	}
	e.close()
	unknown := make(map[string]bool, len(own))
	for _, s := range own {
		unknown[s.Name] = true
	}
	settled := 0
	for _, s := range e.shards {
		if !unknown[s.Name] && !s.settled {
			s.settled = true
			changed = true
		}
		if s.settled {
			settled++
		}
		delete(unknown, s.Name)
	}
	isSettled := func(s *earlierShard) bool { return s.settled }
	e.others = slices.DeleteFunc(e.others, isSettled)
	e.pending = slices.DeleteFunc(e.pending, isSettled)
	e.bounded = 0

	// The table cannot forget a shard, so it starts afresh once most of it is stale.
	if 2*settled > len(e.shards) {
		left := slices.DeleteFunc(e.shards, isSettled)
		*e = earlier{folder: e.folder, writer: e.writer, exact: e.exact}
		for _, s := range left {
			e.add(s.ownShard)
		}
	}
	for _, s := range own {
		if s.Output && unknown[s.Name] {
			e.add(s)
		}
	}
	return changed, nil
}
