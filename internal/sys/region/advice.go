package region

import (
	"sync"
	"sync/atomic"
	"time"
)

// Left alone, the kernel reads a mapped file in pieces of a middling size, which
// suits no shuffled reader. Data that will stay in memory until all of it has been
// used is best read in bulk: huge pages come at the disk's full speed, and then spare
// the TLB. Otherwise each record is best fetched by itself, and many at once.
//
// Advice changes only speed, so all that is here may be a guess, and no refusal by
// the kernel is an error.

// The advice that a mapping can have.
const (
	adviceNone int32 = iota
	adviceBulk
	adviceScattered
)

// busyReads is how many records a region serves before it is worth huge pages.
const busyReads = 16

// Bulk says that n more records are about to be read, and that the bytes around them
// will be wanted too.
func (r *Region) Bulk(n int) {
	if r.advice.Load() != adviceBulk && (r.reads.Load() >= busyReads || r.reads.Add(int32(min(n, busyReads))) >= busyReads) {
		r.advise(adviceBulk)
	}
}

// fetchStep is the least that Linux reads for one request, which it cuts to the
// device's read-ahead.
const fetchStep = 128 << 10

// Fetch starts reading n bytes at off from the disk, and does not wait. From then on
// the kernel reads no more of the region than is asked for.
func (r *Region) Fetch(off, n int64) {
	r.advise(adviceScattered)
	for end := off + n; off < end; off += fetchStep {
		r.fetch(off, min(off+fetchStep, end))
	}
}

// Scattered reports whether Fetch, not Bulk, gave the latest advice.
func (r *Region) Scattered() bool { return r.advice.Load() == adviceScattered }

func (r *Region) advise(advice int32) {
	if r.advice.Load() != advice && r.advice.Swap(advice) != advice && r.unmap != nil {
		adviseMapping(r.Data, advice)
	}
}

const (
	// pollReads is how many records a Watch lets pass between two system calls.
	// Warm reads are so quick that it lets more of them pass.
	pollReads, warmPollReads = 256, 1024
	// quietPolls is how many polls in a row must find the disk unused for the process
	// to be warm.
	quietPolls = 4
	// roomLife is how long a measure of free memory is trusted.
	roomLife = 250 * time.Millisecond
)

// disk is what is known of the process's use of the disk and of memory.
var disk struct {
	blocks atomic.Int64 // read by the process, at the last poll
	quiet  atomic.Int32 // polls since that last rose
	room   atomic.Int64 // bytes that can be expected to stay in memory

	mu       sync.Mutex // for measuring room
	measured time.Time
}

// assumeCold is for a file that has just been opened.
func assumeCold() {
	disk.quiet.Store(0)
	measureRoom()
}

// measureRoom takes half of the memory that no program holds, since the rest of the
// system needs a page cache too.
func measureRoom() {
	disk.mu.Lock()
	defer disk.mu.Unlock()
	if time.Since(disk.measured) > roomLife {
		disk.room.Store(availableMemory() / 2)
		disk.measured = time.Now()
	}
}

// Watch tells one goroutine whether reads are coming from the disk. The zero value is ready.
type Watch struct{ unpolled int }

// Cold says that n records are about to be read, and reports whether the process has
// lately read from the disk.
func (w *Watch) Cold(n int) bool {
	due := pollReads
	if disk.quiet.Load() >= quietPolls {
		due = warmPollReads
	}
	if w.unpolled += n; w.unpolled >= due {
		w.unpolled = 0
		poll()
	}
	return disk.quiet.Load() < quietPolls
}

func poll() {
	if blocks := blocksRead(); blocks != disk.blocks.Load() {
		disk.blocks.Store(blocks)
		assumeCold()
	} else if disk.quiet.Load() < quietPolls {
		disk.quiet.Add(1)
	}
}

// Room returns the bytes that can be expected to stay in memory.
func Room() int64 { return disk.room.Load() }

// Fits reports whether a dataset of n bytes, and all that is mapped, can stay in memory.
func Fits(n int64) bool { return max(n, held.bytes.Load()) <= Room() }

// SetRoom has a test or a benchmark read as if only n bytes could stay in memory.
func SetRoom(n int64) (restore func()) {
	set := func(measured time.Time) {
		disk.mu.Lock()
		defer disk.mu.Unlock()
		disk.room.Store(n)
		disk.measured = measured
	}
	set(time.Now().AddDate(1, 0, 0))
	return func() {
		set(time.Time{})
		measureRoom()
	}
}
