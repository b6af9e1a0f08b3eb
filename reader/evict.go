package reader

import (
	"container/list"
	"sync"

	"github.com/larderdb/larder/internal/sys/region"
)

// evictable has the process's open shards that can be opened again. Mappings and
// descriptors are limited for the process, so all its datasets share one queue.
var evictable evictionQueue

// evictionQueue closes the shards that have gone longest without a read. It gives each a
// second chance, so that a read need only set a flag.
type evictionQueue struct {
	mu     sync.Mutex // taken after a shard's
	shards list.List
}

// maxEvictions bounds what one opening closes. A shard that is being read frees nothing
// until the read ends, so closing until there is room could close them all.
const maxEvictions = 4

func (q *evictionQueue) add(s *shard) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if s.queued == nil && !s.source.closed.Load() {
		s.queued = q.shards.PushBack(s)
	}
}

func (q *evictionQueue) remove(s *shard) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if s.queued != nil {
		q.shards.Remove(s.queued)
		s.queued = nil
	}
}

// makeRoom closes some shards if the process is short of mappings or descriptors.
func (q *evictionQueue) makeRoom() {
	for i := 0; i < maxEvictions && region.Crowded(); i++ {
		if s := q.oldest(); s != nil {
			s.close()
		}
	}
}

// oldest returns the first shard that has not been read since it was last passed over.
func (q *evictionQueue) oldest() *shard {
	q.mu.Lock()
	defer q.mu.Unlock()
	for left := q.shards.Len(); q.shards.Len() > 0; left-- {
		s := q.shards.Front().Value.(*shard)
		if !s.used.Swap(false) || left == 0 {
			return s
		}
		q.shards.MoveToBack(s.queued)
	}
	return nil
}
