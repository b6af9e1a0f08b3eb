package check

import (
	"hash/maphash"
	"slices"

	"github.com/larderdb/larder/internal/store"
	"github.com/larderdb/larder/internal/store/seal"
)

// maxRepeats is the most that a Report lists. A copied shard repeats every key.
const maxRepeats = 1000

// keySet holds the hashes of keys, so that only a dataset in which two are equal
// has to be read again.
type keySet struct {
	seed   maphash.Seed
	hashes []uint64
}

func newKeySet() keySet { return keySet{seed: maphash.MakeSeed()} }

func (k *keySet) add(key []byte) {
	if len(key) > 0 {
		k.hashes = append(k.hashes, maphash.Bytes(k.seed, key))
	}
}

// repeated returns, sorted, the hashes that were added more than once.
func (k *keySet) repeated() (hashes []uint64) {
	slices.Sort(k.hashes)
	for i := 1; i < len(k.hashes); i++ {
		if k.hashes[i] == k.hashes[i-1] {
			hashes = append(hashes, k.hashes[i])
		}
	}
	return slices.Compact(hashes)
}

func (r *run) findRepeats() error {
	suspects := r.keys.repeated()
	if len(suspects) == 0 {
		return nil
	}
	first := make(map[string]string)
	for _, shard := range r.list {
		_, err := r.walk(shard, r.unproven[shard.Path], func(p store.Piece) error {
			if p.Damage != nil || len(p.Key) == 0 || seal.IsReserved(p.Key) {
				return nil
			}
			if _, ok := slices.BinarySearch(suspects, maphash.Bytes(r.keys.seed, p.Key)); !ok {
				return nil
			}
			if path, ok := first[string(p.Key)]; !ok {
				first[string(p.Key)] = shard.Path
			} else if r.report.Repeated++; r.report.Repeated <= maxRepeats {
				r.report.Repeats = append(r.report.Repeats, Repeat{string(p.Key), shard.Path, path})
			}
			return nil
		})
		if err != nil && !r.left(shard, err) {
			return err
		}
	}
	return nil
}
