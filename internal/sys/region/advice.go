package region

import (
	"sync"
	"sync/atomic"
)

// The kernel reads a mapped file in pieces of a middling size, which suits neither
// kind of random reader. Files that memory can hold are best read in huge pages,
// which come at the disk's full speed and then spare the TLB. Of larger files each
// record is best read by itself, and many at once.

// mapped is the bytes of all regions, since a dataset may be many files.
var mapped atomic.Int64

// roomy is the most mapped bytes that are taken to stay in memory.
var roomy = sync.OnceValue(func() int64 { return memoryLimit() / 2 })

// busyReads is how many records a region serves before it is worth advice.
const busyReads = 16

// Expect says that n more records are about to be read. It reports whether they
// may be out of memory for good, so that it can pay to [Region.Fetch] them.
func (r *Region) Expect(n int) (fetch bool) {
	if r.Data == nil || r.reads.Load() < busyReads && r.reads.Add(int64(n)) < busyReads {
		return false
	}
	fits := mapped.Load() <= roomy()
	if r.huge.Load() != fits && r.huge.Swap(fits) != fits {
		adviseHuge(r.Data, fits)
	}
	return !fits
}

// Fetch starts reading n mapped bytes at off from the disk, and does not wait.
func (r *Region) Fetch(off, n int64) { adviseNeeded(r.Data, off, min(off+n, int64(len(r.Data)))) }
