package logstore

import (
	"bytes"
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

// Writer appends to a log store. It implements store.Writer.
type Writer struct {
	format    *Format
	capacity  int
	fixedSize bool // the caller chose capacity
	described kv.Info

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
	between := max(w.end-w.markEnd, w.lastSynced)
	return int(min(max(192<<10, between/12, between/2-8<<20), int64(w.capacity)))
}

// checkKeys fills w.hashes, and refuses a key that the store or the batch has already.
func (w *Writer) checkKeys(records []kv.Record) error {
	w.hashes = w.hashes[:0]
	if len(w.seen) > 4096 || w.seen == nil {
		w.seen = make(map[uint32]struct{})
	} else if len(w.seen) > 0 {
		clear(w.seen)
	}
	distinct := true // as keys that rise are
	for i := 1; i < len(records) && distinct; i++ {
		distinct = bytes.Compare(records[i-1].Key, records[i].Key) < 0
	}
	for i, r := range records {
		if len(r.Key) == 0 {
			w.hashes = append(w.hashes, 0)
			continue
		}
		hash := logindex.Hash(r.Key)
		w.hashes = append(w.hashes, hash)
		has, err := w.has(r.Key, hash)
		if err != nil {
			return err
		}
		if !distinct && !has {
			before := len(w.seen)
			if w.seen[hash] = struct{}{}; len(w.seen) == before {
				has = slices.ContainsFunc(records[:i], func(e kv.Record) bool { return bytes.Equal(e.Key, r.Key) })
			}
		}
		if has {
			return store.KeyError(w.path, r.Key, kv.ErrKeyExists)
		}
	}
	return nil
}

// Has implements store.Writer.
func (w *Writer) Has(key []byte) (bool, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.failed != nil || len(key) == 0 {
		return false, w.failed
	}
	return w.has(key, logindex.Hash(key))
}

func (w *Writer) has(key []byte, hash uint32) (bool, error) {
	if w.bound.Below(key) && !seal.IsReserved(key) {
		return false, nil
	}
	if w.base == nil {
		w.matches = w.keys.AppendMatches(w.matches[:0], hash, w.end)
	} else if w.guard(func() (err error) {
		w.matches, err = w.appendMatches(w.matches[:0], hash)
		return err
	}) != nil {
		if err := w.rescan(); err != nil {
			return false, err
		}
		return w.has(key, hash)
	}
	for _, off := range w.matches {
		if err := w.read(off); err != nil || bytes.Equal(w.probe.Key, key) {
			return err == nil, err
		}
	}
	return false, nil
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
	if _, err := w.out.Write(w.buf); err != nil {
		return w.fail(err)
	}
	if w.buf = w.buf[:0]; cap(w.buf) > max(2*w.capacity, scanChunk) {
		w.buf = nil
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
	if err := w.sync(); err != nil {
		return err
	}
	if w.indexIsDue() {
		return w.checkpoint(logindex.Effort{Most: maxUnindexed})
	}
	return nil
}

// sync makes the records durable, and only then marks them so.
func (w *Writer) sync() error {
	if !w.dirty {
		return nil
	}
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
		err = w.sync()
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
	w.table.unref()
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
