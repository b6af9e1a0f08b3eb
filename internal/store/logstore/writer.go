package logstore

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/larderdb/larder/internal/store"
	"github.com/larderdb/larder/internal/store/logindex"
	"github.com/larderdb/larder/internal/store/seal"
	"github.com/larderdb/larder/internal/sys/vfs"
	"github.com/larderdb/larder/kv"
)

// Writer appends to a log store. It implements store.Writer. Its exported methods take
// mu, and the others need it held.
type Writer struct {
	format    *Format
	capacity  int
	fixedSize bool // the caller chose capacity
	described kv.Info
	place     string // the file's path, whatever directory the program changes to

	mu sync.Mutex
	file
	table // its end counts the buffer too
	lock  io.Closer
	in    vfs.File
	out   vfs.WriteFile

	buf        []byte // whole batches that the file does not have yet
	dirty      bool   // there are records that are not synced
	markDirty  bool   // the last mark is not synced
	lastSynced int64  // bytes between the last two marks
	indexAfter int    // records to wait for after a failure to save the index
	lenAtOpen  int    // records that the store had before this writer
	failed     error  // ErrClosed, or the write or sync that failed
	closed     bool

	sum     [seal.Size]byte
	hashes  []uint32
	seen    map[uint32]struct{}
	matches []int64
	probe   Frame
	sample  [markIDSize]byte
}

// Write implements kv.Writer.
func (w *Writer) Write(key, value []byte) error {
	return w.WriteBatch([]kv.Record{{Key: key, Value: value}})
}

// WriteBatch implements kv.Writer.
func (w *Writer) WriteBatch(records []kv.Record) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.failed != nil {
		return w.failed
	}
	if err := store.CheckBatch(&w.described, records); err != nil {
		return err
	}
	if err := w.checkKeys(records); err != nil {
		return err
	}
	limit := w.spillSize()
	for i, r := range records {
		more := i < len(records)-1
		var sum []byte
		if w.checked {
			sum = binary.LittleEndian.AppendUint32(w.sum[:0], seal.Sum(r.Key, r.Value, more))
		}
		before := len(w.buf)
		if need := len(r.Key) + len(r.Value) + 64; need > cap(w.buf)-before {
			w.buf = slices.Grow(w.buf, max(need, min(3*before, limit+limit/8-before)))
		}
		w.buf = w.framing.Append(w.buf, r.Key, r.Value, sum, more)
		w.add(w.end, r.Key, w.hashes[i])
		w.end, w.dirty = w.end+int64(len(w.buf)-before), true
	}
	if w.indexIsOverdue() {
		return w.flush()
	}
	if len(w.buf) >= limit {
		return w.spill()
	}
	return nil
}

// spillSize returns the size at which the buffer goes to the file. Unless the
// caller has set one it follows the bytes between syncs: small, so that the disk is
// at work before the next, or else large, which the kernel caches in huge pages.
func (w *Writer) spillSize() int {
	if w.fixedSize {
		return w.capacity
	}
	const (
		least         = 192 << 10 // below this, a write is not worth setting the disk to work
		spillsPerSync = 12        // so that little is left for the sync to wait for
		bulkLoad      = 16 << 20  // bytes between syncs, from which the buffer grows faster
	)
	between := max(w.end-w.markEnd, w.lastSynced)
	size := max(least, between/spillsPerSync, (between-bulkLoad)/2)
	return int(min(size, int64(w.capacity)))
}

// read leaves the record at off in w.probe, from the file or from the buffer.
func (w *Writer) read(off int64) (err error) {
	if written := w.end - int64(len(w.buf)); off >= written {
		err = w.framing.Parse(&w.probe, w.buf[off-written:], true)
	} else {
		win := window{r: w.r, size: written, chunk: minRead}
		if err = win.frame(w.framing, &w.probe, off); win.err != nil {
			return win.err
		}
	}
	if err == nil && w.checked {
		var ok bool
		if w.probe.Value, ok = seal.Open(w.probe.Key, w.probe.Value, w.probe.More); !ok {
			err = errChecksum
		}
	}
	if err != nil {
		return w.damaged(off, nil, err.Error())
	}
	return nil
}

// Reserved implements store.Writer.
func (w *Writer) Reserved() ([]kv.Record, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.failed != nil {
		return nil, w.failed
	}
	var records []kv.Record
	for _, off := range w.reserved {
		if err := w.read(off); err != nil {
			return nil, err
		}
		records = append(records, cloneRecord(w.probe.Key, w.probe.Value))
	}
	return records, nil
}

// Len implements store.Writer.
func (w *Writer) Len() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.len()
}

// Info implements kv.Describer.
func (w *Writer) Info() kv.Info {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.info(w.format, w.end)
}

// fail ends the writer for good, if err is not nil.
func (w *Writer) fail(err error) error {
	if err != nil {
		w.failed = fmt.Errorf("%s: the writer has failed, and what was not flushed may be lost: %w", w.path, err)
	}
	return w.failed
}

// spill passes the buffer to the file.
func (w *Writer) spill() error {
	if len(w.buf) == 0 {
		return nil
	}
	if err := w.checkContent(); err != nil {
		return w.fail(err)
	}
	if _, err := w.out.Write(w.buf); err != nil {
		return w.fail(err)
	}
	w.buf = w.buf[:0]
	if cap(w.buf) > max(2*w.capacity, scanChunk) {
		w.buf = nil // a huge batch does not pin its memory
	}
	return nil
}

// Flush implements kv.Writer.
func (w *Writer) Flush() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.failed != nil {
		return w.failed
	}
	return w.flush()
}

func (w *Writer) flush() error {
	if err := w.syncAndCheck(); err != nil {
		return err
	}
	if w.indexIsDue() {
		return w.checkpoint(logindex.Effort{Most: maxUnindexed})
	}
	return nil
}

// syncAndCheck is sync, and then makes sure that the records are where readers will look.
func (w *Writer) syncAndCheck() error {
	var err error
	if w.dirty {
		err = w.sync()
	} else {
		err = w.fail(w.checkContent())
	}
	if err != nil {
		return err
	}
	return w.fail(w.checkName())
}

// sync makes the records durable, and only then marks them so.
func (w *Writer) sync() error {
	if err := w.spill(); err != nil {
		return err
	}
	if err := w.out.Sync(); err != nil {
		return w.fail(err)
	}
	w.dirty, w.markDirty = false, w.checked
	if !w.checked {
		return nil
	}
	return w.writeMark()
}

// writeMark appends a mark, which as a rule can wait for the next sync. In a file of
// chunks it fills up the last one and is synced at once, so that no later write
// touches a chunk that holds flushed records.
func (w *Writer) writeMark() error {
	m := mark{w.id, w.tally()}
	frame := m.frame(w.framing, 0)
	chunks, chunked := w.out.(vfs.Chunked)
	if chunked {
		size := int64(chunks.ChunkSize())
		frame = m.frame(w.framing, int((size-(w.end+int64(len(frame)))%size)%size))
	}
	w.buf, w.end = append(w.buf, frame...), w.end+int64(len(frame))
	w.marked, w.markEnd, w.lastSynced = m.tally, w.end, w.end-w.markEnd
	if err := w.spill(); err != nil || !chunked {
		return err
	}
	w.markDirty = false
	return w.fail(w.out.Sync())
}

// Close implements kv.Writer.
func (w *Writer) Close() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.closed {
		return nil
	}
	err := w.failed
	if err == nil {
		err = w.syncAndCheck()
	}
	if err == nil && w.markDirty {
		err = w.fail(w.out.Sync())
	}
	// Closing may change the file's time, which a plain file's index names.
	err, w.out = errors.Join(err, w.out.Close()), nil
	if added := w.len() - w.lenAtOpen; err == nil && (w.end > w.indexed() || added > 0 && w.base.Segments() > 1) {
		err = w.checkpoint(logindex.Effort{Added: added})
	}
	w.closed, w.failed, w.buf = true, fmt.Errorf("%s: %w", w.path, kv.ErrClosed), nil
	return errors.Join(err, w.release())
}

func (w *Writer) closeInput() {
	w.unrefIndex()
	w.base, w.keys = nil, nil
	if w.in != nil {
		_ = w.in.Close() // it was only read
		w.in = nil
	}
}

func (w *Writer) release() (err error) {
	w.closeInput()
	if w.out != nil {
		err = w.out.Close()
	}
	return errors.Join(err, w.lock.Close())
}
