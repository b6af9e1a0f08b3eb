package s3

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"io/fs"
	"path"

	"golang.org/x/sync/errgroup"

	"github.com/larderdb/larder/internal/store"
	"github.com/larderdb/larder/internal/store/seal"
	"github.com/larderdb/larder/internal/store/shardcache"
	"github.com/larderdb/larder/kv"
)

// findEarlier takes up from the shards that have the writer's name. The listing
// also shows at once whether the bucket and the credentials are right.
func (w *writer) findEarlier(ctx context.Context, mode kv.Mode) error {
	listed, _, err := w.folder.shards(ctx, w.last.writer+"-")
	if err != nil {
		return err
	}
	var earlier []earlierShard
	var newest store.Shard
	for _, shard := range listed {
		if n, ok := parseShardName(path.Base(shard.Path)); ok && n.writer == w.last.writer {
			if earlier = append(earlier, earlierShard{Shard: shard}); n.serial >= w.last.serial {
				w.last, newest = n, shard
			}
		}
	}
	switch {
	case len(earlier) == 0:
		return w.folder.checkNotObject(ctx)
	case mode == kv.Create:
		return fmt.Errorf("%s: %w: writer %q has shards there", w.folder.url(), kv.ErrExists, w.last.writer)
	}
	w.unread = earlier
	for _, shard := range earlier {
		w.sealed, w.bytes = w.sealed+shard.Records, w.bytes+shard.Size
	}
	return scan(ctx, newest, kv.ReservedPrefix, w.remember)
}

// checkNotObject refuses a URL that names one object, which shards under it would
// hide from readers.
func (o object) checkNotObject(ctx context.Context) error {
	if o.key == "" {
		return nil
	}
	_, err := o.stat(ctx)
	if err == nil {
		return fmt.Errorf("%s: it is one object, which cannot be changed in place; write to a prefix of shards", o.url())
	} else if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) { // a writer need not be allowed to read
		return nil
	}
	return err
}

func scan(ctx context.Context, shard store.Shard, prefix string, visit func(kv.Record)) error {
	r, err := openReader(ctx, shard, kv.ReadOptions{})
	if err != nil {
		return err
	}
	defer r.Close()
	for record, err := range r.Scan([]byte(prefix)) {
		if err != nil {
			return err
		}
		visit(record)
	}
	return nil
}

// keySet holds keys as 128-bit hashes, too long for two to be the same.
type keySet map[[2]uint64]struct{}

var seeds = [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()}

func hashKey(key []byte) [2]uint64 {
	return [2]uint64{maphash.Bytes(seeds[0], key), maphash.Bytes(seeds[1], key)}
}

func (w *writer) remember(r kv.Record) {
	if len(r.Key) > 0 {
		w.keys[hashKey(r.Key)] = struct{}{}
	}
	if seal.IsReserved(r.Key) {
		w.reserved = append(w.reserved, kv.Record{Key: bytes.Clone(r.Key), Value: bytes.Clone(r.Value)})
	}
}

func (w *writer) has(key []byte) (bool, error) {
	if len(key) == 0 {
		return false, nil
	}
	if len(w.unread) > 0 && !seal.IsReserved(key) {
		if err := w.readEarlier(key); err != nil {
			return false, err
		}
	}
	_, has := w.keys[hashKey(key)]
	return has, nil
}

// earlierShard is a shard of the writer's name whose keys it has not loaded.
type earlierShard struct {
	store.Shard
	bound store.KeyBound
}

// parallelBounds is how many earlier shards are asked for their bounds at once.
const parallelBounds = 8

// readEarlier loads the keys of the earlier shards that may have key. None may if
// it is above them all, as a key that starts with the time is. Shards that have
// been pruned do not count.
func (w *writer) readEarlier(key []byte) error {
	if w.bound == nil {
		if err := w.readBounds(); err != nil {
			return err
		}
	} else if w.bound.Below(key) {
		return nil
	}
	var left []earlierShard
	var bound store.KeyBound
	for _, shard := range w.unread {
		if shard.bound.Below(key) {
			left = append(left, shard)
			bound.Raise(shard.bound[:])
		} else if err := scan(w.ctx, shard.Shard, "", w.remember); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	w.unread, w.bound = left, &bound
	return nil
}

func (w *writer) readBounds() error {
	group, ctx := errgroup.WithContext(w.ctx)
	group.SetLimit(parallelBounds)
	for i := range w.unread {
		shard := &w.unread[i]
		group.Go(func() error {
			if ctx.Err() != nil {
				return nil
			}
			r, err := openReader(ctx, shard.Shard, kv.ReadOptions{})
			if err != nil {
				return err
			}
			defer r.Close()
			if shard.bound, err = r.(*shardcache.Reader).ReadKeyBound(); errors.Is(err, fs.ErrNotExist) {
				return nil
			}
			return err
		})
	}
	return group.Wait()
}
