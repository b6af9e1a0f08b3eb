package netio

import "sync"

const (
	// A run is reads of at most maxSmallRead bytes, each starting within maxGap of
	// the end of the last. From its minRun-th read on, as much is read ahead as the
	// run has covered, up to maxAhead.
	maxSmallRead = 64 << 10
	maxGap       = 4 << 10
	minRun       = 8
	maxAhead     = 4 << 20
)

// ReadAhead turns a run of small reads through a remote file into a few large
// ones. Other reads pass through unchanged. The zero value is ready, and it is
// safe for concurrent use.
type ReadAhead struct {
	mu           sync.Mutex
	reads        int   // in the run
	first, start int64 // where the run and its last read began
	end          int64 // of the last read
	buf          []byte
	bufAt        int64
}

// ReadAt is io.ReaderAt on the file that read reads.
func (a *ReadAhead) ReadAt(p []byte, off int64, read func([]byte, int64) (int, error)) (int, error) {
	a.mu.Lock()
	if len(p) > maxSmallRead || off <= a.start || off > a.end+maxGap {
		a.reads, a.first, a.buf = 0, off, nil
	}
	a.reads, a.start, a.end = a.reads+1, off, off+int64(len(p))
	if a.reads < minRun {
		a.mu.Unlock()
		return read(p, off)
	}
	defer a.mu.Unlock()
	if a.buf == nil || a.end > a.bufAt+int64(len(a.buf)) {
		buf := make([]byte, int64(len(p))+min(a.end-a.first, maxAhead))
		n, err := read(buf, off)
		if n < len(p) {
			return copy(p, buf[:n]), err
		}
		a.buf, a.bufAt = buf[:n], off
	}
	return copy(p, a.buf[off-a.bufAt:]), nil
}
