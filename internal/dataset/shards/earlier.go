package shards

import (
	"context"
	"errors"
	"io/fs"
	"slices"

	"github.com/larderdb/larder/internal/store"
	"github.com/larderdb/larder/internal/store/seal"
	"github.com/larderdb/larder/kv"
)

// earlier finds keys in a writer's closed shards. While keys rise, as ids that
// start with the time do, a lookup costs one comparison however many there are.
type earlier struct {
	shards  []earlierShard
	bounded int            // the first shards, which bound bounds
	bound   store.KeyBound // of all those
}

type earlierShard struct {
	store.Shard
	bound  store.KeyBound
	reader store.Reader // nil unless it has been needed since the last roll
}

func (e *earlier) add(s store.Shard) { e.shards = append(e.shards, earlierShard{Shard: s}) }

// close lets go of the files, so that pruning them frees their space.
func (e *earlier) close() {
	for i := range e.shards {
		e.shards[i].close()
	}
}

func (e *earlier) has(ctx context.Context, key []byte) (bool, error) {
	if len(e.shards) == 0 || len(key) == 0 || seal.IsReserved(key) {
		return false, nil
	}
	for ; e.bounded < len(e.shards); e.bounded++ {
		s := &e.shards[e.bounded]
		if err := s.readBound(ctx); err != nil {
			return false, err
		}
		e.bound.Raise(s.bound[:])
	}
	if e.bound.Below(key) {
		return false, nil
	}
	for i := range slices.Backward(e.shards) {
		if has, err := e.shards[i].has(ctx, key); has || err != nil {
			return has, err
		}
	}
	return false, nil
}

// open leaves reader nil if the shard has been pruned.
func (s *earlierShard) open(ctx context.Context) (err error) {
	if s.reader == nil && s.Path != "" {
		if s.reader, err = Open(ctx, s.Shard, kv.ReadOptions{}); errors.Is(err, fs.ErrNotExist) {
			s.Path, err = "", nil
		}
	}
	return err
}

func (s *earlierShard) close() {
	if s.reader != nil {
		_ = s.reader.Close() // it was only read
		s.reader = nil
	}
}

func (s *earlierShard) readBound(ctx context.Context) error {
	if err := s.open(ctx); s.reader == nil {
		return err
	}
	defer s.close()
	if finder, ok := s.reader.(store.KeyFinder); ok {
		s.bound = finder.KeyBound()
	} else {
		s.bound.Raise(slices.Repeat([]byte{0xFF}, len(s.bound)))
	}
	return nil
}

func (s *earlierShard) has(ctx context.Context, key []byte) (bool, error) {
	if s.bound.Below(key) {
		return false, nil
	}
	if err := s.open(ctx); s.reader == nil {
		return false, err
	}
	if finder, ok := s.reader.(store.KeyFinder); ok {
		return finder.Has(key)
	}
	_, err := s.reader.Get(key)
	if errors.Is(err, kv.ErrNotFound) {
		return false, nil
	}
	return err == nil, err
}
