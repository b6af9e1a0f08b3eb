package region

import "sync"

// A dataset beyond memory may still be read a part at a time: in order, shard by
// shard, or in a window of its newest records. The recent reads show that, by
// falling again and again into the same few blocks.
const (
	blockSize   = 32 << 20
	recentReads = 256
)

// block is a stretch of blockSize bytes of a file, or less at its end.
type block struct {
	region *Region
	number int64
}

func (b block) size() int64 {
	return min(max(int64(len(b.region.Data))-b.number*blockSize, 0), blockSize)
}

// history is the blocks of the recent reads.
type history struct {
	mu     sync.Mutex
	ring   [recentReads]block
	reads  int           // ever
	counts map[block]int // of the blocks in ring
	lone   int           // blocks that are in ring once
	bytes  int64         // in the blocks of counts
}

var recent = history{counts: map[block]int{}}

// Clustered notes a read at about off. It reports whether the recent reads of the
// process keep to a part of the data that can stay in memory.
func (r *Region) Clustered(off int64) bool {
	return recent.add(block{r, off / blockSize}) <= Room()
}

// add notes a read, and returns the bytes that reads are keeping to.
func (h *history) add(b block) int64 {
	h.mu.Lock()
	defer h.mu.Unlock()
	slot := &h.ring[h.reads%recentReads]
	if h.reads >= recentReads {
		h.count(*slot, -1)
	}
	*slot = b
	h.reads++
	h.count(b, +1)

	// The share of reads that are alone in their block is the chance that the next
	// falls into a new one. If that is high, the blocks seen tell nothing of the rest.
	const unbounded = 1<<63 - 1
	if h.lone > min(h.reads, recentReads)/4 {
		return unbounded
	}
	return h.bytes
}

func (h *history) count(b block, change int) {
	before := h.counts[b]
	after := before + change
	h.counts[b] = after
	switch {
	case before == 0:
		h.bytes += b.size()
	case after == 0:
		h.bytes -= b.size()
		delete(h.counts, b)
	}
	switch {
	case after == 1:
		h.lone++
	case before == 1:
		h.lone--
	}
}
