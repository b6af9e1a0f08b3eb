// Package keytable tells which of many shards may have a key, in one step and in four
// bytes of memory for each key.
package keytable

import (
	"iter"

	"github.com/larderdb/larder/internal/store"
)

// The top bits of a key's hash choose a bucket. An entry in it has the hash's next
// bits, and then the number of the shard.
const (
	bucketBits = 16
	shardBits  = 20
	shardMask  = 1<<shardBits - 1
)

// maxKeys bounds a table to about 256 MB. At that size a bucket has a thousand entries,
// and one lookup in four names a shard that lacks the key.
const maxKeys = 60 << 20

// Table holds the hashes of the keys of numbered shards. The zero value is empty. Find
// may run beside Find, but not beside Add.
type Table struct {
	// few has all the keys until there are more than fewKeys, and buckets from then on.
	few     []key
	buckets *[1 << bucketBits][]uint32
	keys    int
}

// fewKeys is how many are searched in turn, which spares a small folder the 1.5 MB of
// empty buckets.
const fewKeys = 512

type key struct{ hash, shard uint32 }

func split(hash uint32) (bucket, tag uint32) {
	return hash >> (32 - bucketBits), (hash << bucketBits) &^ shardMask
}

// Len returns the number of keys.
func (t *Table) Len() int { return t.keys }

// Add files the hashes of a shard's keys, unless there is no room for them.
func (t *Table) Add(shard int, hashes []uint32) (added bool) {
	if shard > shardMask || t.keys+len(hashes) > maxKeys {
		return false
	}
	t.keys += len(hashes)
	if t.buckets == nil && t.keys > fewKeys {
		t.buckets = new([1 << bucketBits][]uint32)
		for _, k := range t.few {
			t.file(k)
		}
		t.few = nil
	}
	for _, hash := range hashes {
		t.file(key{hash, uint32(shard)})
	}
	return true
}

func (t *Table) file(k key) {
	if t.buckets == nil {
		t.few = append(t.few, k)
		return
	}
	bucket, tag := split(k.hash)
	t.buckets[bucket] = append(t.buckets[bucket], tag|k.shard)
}

// Find yields every shard that has a key with the hash, and now and then another.
func (t *Table) Find(hash uint32) iter.Seq[int] {
	return func(yield func(int) bool) {
		for _, k := range t.few {
			if k.hash == hash && !yield(int(k.shard)) {
				return
			}
		}
		if t.buckets == nil {
			return
		}
		bucket, tag := split(hash)
		for _, entry := range t.buckets[bucket] {
			if entry&^shardMask == tag && !yield(int(entry&shardMask)) {
				return
			}
		}
	}
}

// Hashes returns the logindex.Hash of each of a store's keys, if it can tell them
// without reading its records.
func Hashes(r store.Reader) (hashes []uint32, ok bool) {
	hasher, ok := r.(store.KeyHasher)
	if !ok {
		return nil, false
	}
	hashes, err := hasher.KeyHashes(make([]uint32, 0, r.Len()))
	return hashes, err == nil // if not, a lookup in the store reports why
}
