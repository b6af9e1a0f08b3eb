package reader

import (
	"context"
	"iter"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/larderdb/larder/internal/dataset/keytable"
	"github.com/larderdb/larder/internal/store/logindex"
	"github.com/larderdb/larder/internal/sys/vfs"
)

const (
	// minIndexedParts is the number of shards from which asking each for a key is slow.
	minIndexedParts = 16
	// maxIndexedRecords leaves out shards so large that there can be few of them, and
	// maxIndexedKeys bounds the index, and its cache, to 64 MB.
	maxIndexedRecords = 1 << 16
	maxIndexedKeys    = 1 << 24
	// Asking a shard for a key takes about as long as indexing askCost keys, and opening
	// it as indexing openCost. The index is made once asking has cost as much as that will.
	askCost  = 8
	openCost = 2048

	// keysName names the cache of key hashes. A change of layout or hash needs a new name.
	keysName = "keys-1"
)

// shardIndex tells which of a local folder's shards may have a key. All versions share it.
type shardIndex struct {
	spent atomic.Int64 // on lookups without it

	mu      sync.Mutex // held to extend current
	current *hashedShards
}

// hashedShards is the key hashes of some files. It only grows.
type hashedShards struct {
	slots map[fileVersion]int // guarded by shardIndex.mu
	names map[string]bool     // of those files; guarded by shardIndex.mu

	mu    sync.RWMutex // guards table
	table keytable.Table
}

// keyRoutes joins a shardIndex to one version.
type keyRoutes struct {
	hashed *hashedShards
	parts  [][]int // by slot, the parts that are in that file
	others []int   // the parts that are not indexed, in order
}

// savedKeys is one entry in the cache of key hashes.
type savedKeys struct {
	File   fileVersion
	Hashes []uint32
}

// partsFor yields, in order, the parts that may have a key.
func (v *version) partsFor(key []byte) iter.Seq[int] {
	return func(yield func(int) bool) {
		routes := v.keyRoutes()
		if routes == nil {
			for i := range v.parts {
				if !yield(i) {
					return
				}
			}
			return
		}
		matches, others := routes.matches(make([]int, 0, 4), key), routes.others
		for len(matches) > 0 || len(others) > 0 {
			next := &others
			if len(others) == 0 || len(matches) > 0 && matches[0] < others[0] {
				next = &matches
			}
			if !yield((*next)[0]) {
				return
			}
			*next = (*next)[1:]
		}
	}
}

// matches appends the indexed parts that may have a key to found, in order.
func (r *keyRoutes) matches(found []int, key []byte) []int {
	r.hashed.mu.RLock()
	defer r.hashed.mu.RUnlock()
	for slot := range r.hashed.table.Find(logindex.Hash(key)) {
		if slot < len(r.parts) {
			found = append(found, r.parts[slot]...)
		}
	}
	slices.Sort(found)
	return found
}

// keyRoutes returns nil while it is better to ask every shard.
func (v *version) keyRoutes() *keyRoutes {
	if routes := v.keys.Load(); routes != nil || len(v.parts) < minIndexedParts || vfs.Scheme(v.source.path) != "" {
		return routes
	}
	x := &v.source.keys
	cost := askCost
	if v.parts[len(v.parts)/2].shard.handle.Load() == nil {
		cost = openCost
	}
	if x.spent.Add(int64(cost*len(v.parts))) < int64(min(v.len(), maxIndexedKeys)) {
		return nil
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	if v.keys.Load() == nil {
		v.keys.Store(x.route(v))
	}
	return v.keys.Load()
}

// route indexes v's new shards, and returns its routes. It needs x.mu.
func (x *shardIndex) route(v *version) *keyRoutes {
	// The table cannot forget a shard, so it starts afresh once most of it is stale.
	if x.current == nil || len(x.current.slots) > 2*len(v.parts)+maxEager {
		x.current = &hashedShards{slots: map[fileVersion]int{}, names: map[string]bool{}}
	}
	hashed := x.current
	var fresh []*part
	room := maxIndexedKeys - hashed.table.Len()
	for i := range v.parts {
		p := &v.parts[i]
		// A shard that is growing is indexed once, and again when it has stopped.
		if _, done := hashed.slots[p.file()]; done || hashed.names[p.entry.Name] && !p.entry.Closed {
			continue
		}
		if records := p.summary.Records; records > 0 && records <= min(maxIndexedRecords, room) {
			fresh = append(fresh, p)
			room -= records
		}
	}
	found := v.source.hashKeys(v.source.ctx, fresh)
	hashed.mu.Lock()
	for _, keys := range found {
		if _, done := hashed.slots[keys.File]; !done && hashed.table.Add(len(hashed.slots), keys.Hashes) {
			hashed.slots[keys.File] = len(hashed.slots)
			hashed.names[keys.File.Name] = true
		}
	}
	hashed.mu.Unlock()

	routes := &keyRoutes{hashed: hashed, parts: make([][]int, len(hashed.slots))}
	for i := range v.parts {
		if slot, ok := hashed.slots[v.parts[i].file()]; ok {
			routes.parts[slot] = append(routes.parts[slot], i)
		} else {
			routes.others = append(routes.others, i)
		}
	}
	return routes
}

// hashKeys returns the key hashes of those parts' shards that can tell them. For many
// shards it uses the folder's cache.
func (s *source) hashKeys(ctx context.Context, parts []*part) []savedKeys {
	var saved []savedKeys
	if len(parts) > maxEager && !s.folder.ReadCache(ctx, keysName, &saved) {
		saved = nil
	}
	cached := make(map[fileVersion][]uint32, len(saved))
	for _, keys := range saved {
		cached[keys.File] = keys.Hashes
	}

	found := make([]savedKeys, len(parts))
	opened := 0
	var group errgroup.Group
	group.SetLimit(parallelOpens)
	for i, p := range parts {
		if hashes, ok := cached[p.file()]; ok {
			found[i] = savedKeys{p.file(), hashes}
			continue
		}
		opened++
		group.Go(func() error {
			// A shard that fails here is asked for each key, and reports its fault then.
			if h, err := p.shard.open(ctx, nil); err == nil {
				defer h.Unref()
				if hashes, ok := keytable.Hashes(h.store); ok {
					found[i] = savedKeys{p.file(), hashes}
				}
			}
			return nil
		})
	}
	_ = group.Wait()
	found = slices.DeleteFunc(found, func(keys savedKeys) bool { return keys.File.Name == "" })
	if len(found) > maxEager && opened > len(parts)/staleShare {
		s.folder.WriteCache(keysName, found, s.config.SkipSavingIndex)
	}
	return found
}
