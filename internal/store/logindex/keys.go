package logindex

import (
	"sync"
	"unsafe"

	"github.com/larderdb/larder/internal/sys/crc"
	"github.com/larderdb/larder/internal/sys/prefetch"
)

// Hash returns the hash that a key is filed under: its CRC-32, mixed so that
// keys which count upward spread evenly.
func Hash(key []byte) uint32 {
	h := crc.Update(0, key) * 0x9E3779B1
	return (h ^ h>>15) * 0x85EBCA6B
}

// home returns the first of n slots that hash may be in. It rises with hash.
func home(hash uint32, n int) int { return int(uint64(hash) * uint64(n) >> 32) }

type slot struct {
	hash uint32
	next int64 // offset+1, and 0 in an empty slot
}

// Keys is the hash table, in memory, of the records that no index covers yet.
// It is laid out as an index's is. The zero value is empty, and it is safe for
// concurrent use.
type Keys struct {
	mu    sync.RWMutex
	slots []slot
	homes int
	count int
	// pending is what has been added since the table was last read.
	pending []slot
}

const (
	maxPending = 1 << 16
	// maxSpill is how many slots can be pushed past the last home before the table is copied.
	maxSpill = 64
)

// Add files an offset, which must be past all earlier ones, under hash.
func (k *Keys) Add(hash uint32, off int64) {
	k.mu.Lock()
	if k.pending = append(k.pending, slot{hash, off + 1}); len(k.pending) == maxPending {
		k.settle()
	}
	k.mu.Unlock()
}

// capacity returns the most keys that a table of so many homes may hold.
func capacity(homes int) int { return homes - homes/4 }

// Grow makes room for n more keys at once.
func (k *Keys) Grow(n int) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if all := k.count + len(k.pending) + n; all > capacity(k.homes) {
		k.resize(all + all/2)
	}
}

func (k *Keys) resize(homes int) {
	old := k.slots
	k.homes, k.slots = homes, make([]slot, homes, homes+maxSpill)
	for _, s := range old {
		if s.next != 0 {
			k.insert(s)
		}
	}
}

// settle moves the pending slots into the table. Their cache misses overlap.
func (k *Keys) settle() {
	if k.count += len(k.pending); k.count > capacity(k.homes) {
		homes := max(64, k.homes)
		for k.count > capacity(homes) {
			homes *= 2
		}
		k.resize(homes)
	}
	const ahead = 8
	for i, s := range k.pending {
		if i+ahead < len(k.pending) {
			next := &k.slots[home(k.pending[i+ahead].hash, k.homes)]
			prefetch.Bytes(unsafe.Slice((*byte)(unsafe.Pointer(next)), 1))
		}
		k.insert(s)
	}
	k.pending = k.pending[:0]
}

// lockSettled takes the lock for reading, once all that was added before is in the table.
func (k *Keys) lockSettled() {
	if k.mu.RLock(); len(k.pending) > 0 {
		k.mu.RUnlock()
		k.mu.Lock()
		k.settle()
		k.mu.Unlock()
		k.mu.RLock()
	}
}

func (k *Keys) insert(s slot) {
	i := home(s.hash, k.homes)
	for i < len(k.slots) && k.slots[i].next != 0 && k.slots[i].hash <= s.hash {
		i++
	}
	for ; i < len(k.slots); i++ {
		if s, k.slots[i] = k.slots[i], s; s.next == 0 {
			return
		}
	}
	k.slots = append(k.slots, s)
}

// AppendMatches appends, in rising order, the offsets below end that are filed
// under hash.
func (k *Keys) AppendMatches(dst []int64, hash uint32, end int64) []int64 {
	k.lockSettled()
	for _, s := range k.slots[home(hash, k.homes):] {
		if s.next == 0 || s.hash > hash {
			break
		}
		if s.hash == hash && s.next <= end {
			dst = append(dst, s.next-1)
		}
	}
	k.mu.RUnlock()
	return dst
}
