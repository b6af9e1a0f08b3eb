package treestore

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"slices"
	"sync"

	"github.com/larderdb/larder/internal/store"
	"github.com/larderdb/larder/internal/store/seal"
	"github.com/larderdb/larder/kv"
)

const (
	defaultBufferSize = 8 << 20
	// recordCost is roughly the memory that a pending record takes beyond its
	// bytes, here and in the engine's transaction.
	recordCost = 128
)

type writer struct {
	driver     *Driver
	bufferSize int
	// place is the absolute path of a file that the engine keeps open, and file describes it.
	place string
	file  fs.FileInfo

	mu       sync.Mutex
	info     kv.Info
	engine   Engine // nil after Close
	lock     io.Closer
	failed   error
	tally    tally
	reserved map[string][]byte
	// greatest is the greatest key of a keyed record. A greater one is new with
	// no search, so a load in key order never searches.
	greatest []byte
	// keys is left alone until a key comes out of order and sets filtering. It has
	// every key past unfiltered, which is the greatest committed before then.
	keys       filter
	filtering  bool
	unfiltered []byte
	serial     uint64 // of the next keyless record
	hidden     [keylessSize]byte

	txn     Txn
	txnSize int // bytes of the callers' keys and values in txn
	// pending holds the keys of the first indexed spans of txn. It catches up
	// only when a key may be a repeat.
	pending map[string]struct{}
	indexed int
}

func (w *writer) Write(key, value []byte) error {
	return w.WriteBatch([]kv.Record{{Key: key, Value: value}})
}

func (w *writer) WriteBatch(records []kv.Record) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if err := w.usable(); err != nil {
		return err
	}
	if err := w.admit(records); err != nil {
		return err
	}
	size := 0
	for _, r := range records {
		size += len(r.Key) + len(r.Value)
	}
	if w.txnSize+size > cmp.Or(w.info.MaxBatchSize, math.MaxInt) ||
		len(w.txn.Spans)+len(records) > cmp.Or(w.driver.MaxBatchRecords, math.MaxInt) {
		if err := w.commit(); err != nil {
			return err
		}
	}
	w.txnSize += size
	for _, r := range records {
		w.add(r.Key, r.Value)
	}
	if len(w.txn.Data)+recordCost*len(w.txn.Spans) >= w.bufferSize {
		return w.commit()
	}
	return nil
}

func (w *writer) usable() error {
	if w.engine == nil {
		return fmt.Errorf("%s: %w", w.info.Path, kv.ErrClosed)
	}
	return w.failed
}

// admit returns an error unless every record can be added.
func (w *writer) admit(records []kv.Record) error {
	if err := store.CheckBatch(&w.info, records); err != nil {
		return err
	}
	if limit := w.driver.MaxBatchRecords; limit > 0 && len(records) > limit {
		return fmt.Errorf("%s: %w", w.info.Path, &kv.LimitError{What: "batch length", Size: int64(len(records)), Limit: int64(limit)})
	}
	var previous []byte
	ascending := true
	for _, r := range records {
		if len(r.Key) == 0 {
			continue
		}
		if exists, err := w.has(r.Key); err != nil {
			return err
		} else if exists {
			return store.KeyError(w.info.Path, r.Key, kv.ErrKeyExists)
		}
		ascending = ascending && bytes.Compare(previous, r.Key) < 0
		previous = r.Key
	}
	if ascending {
		return nil
	}
	seen := make(map[string]bool, len(records))
	for _, r := range records {
		if len(r.Key) > 0 && seen[string(r.Key)] {
			return store.KeyError(w.info.Path, r.Key, kv.ErrKeyExists)
		}
		seen[string(r.Key)] = true
	}
	return nil
}

func (w *writer) Has(key []byte) (bool, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if err := w.usable(); err != nil || len(key) == 0 || len(key) > w.info.MaxKeySize {
		return false, err
	}
	return w.has(key)
}

// has also refuses the engine's own keys, so that a caller who asks first learns of that.
func (w *writer) has(key []byte) (exists bool, err error) {
	if p := w.driver.EnginePrefix; p != "" && len(key) >= len(p) && string(key[:len(p)]) == p {
		return false, store.KeyError(w.info.Path, key, fmt.Errorf("keys that start with %q belong to the engine", p))
	}
	if seal.IsReserved(key) {
		_, exists = w.reserved[string(key)]
		return exists, nil
	}
	if bytes.Compare(key, w.greatest) > 0 {
		return false, nil
	}
	if !w.filtering {
		w.filtering = true
		for _, span := range w.txn.Spans {
			w.keys.add(w.txn.Key(span))
		}
	}
	if bytes.Compare(key, w.unfiltered) > 0 && !w.keys.mayHave(key) {
		return false, nil
	}
	for _, span := range w.txn.Spans[w.indexed:] {
		w.pending[string(w.txn.Key(span))] = struct{}{}
	}
	w.indexed = len(w.txn.Spans)
	if _, exists = w.pending[string(key)]; exists {
		return true, nil
	}
	err = w.call(func() (err error) {
		exists, err = w.engine.Has(key)
		return err
	})
	return exists, err
}

// add counts a new record and puts it in the transaction.
func (w *writer) add(key, value []byte) {
	switch {
	case len(key) == 0:
		binary.BigEndian.PutUint64(w.hidden[copy(w.hidden[:], keylessPrefix):], w.serial)
		key = w.hidden[:]
		w.serial++
	case kindOf(key) == reserved:
		w.reserved[string(key)] = bytes.Clone(value)
	case kindOf(key) == keyed:
		w.remember(key)
	}
	span := w.encode(key, value)
	w.txn.Spans = append(w.txn.Spans, span)
	w.tally.add(w.txn.Key(span))
}

// remember notes the key of a keyed record.
func (w *writer) remember(key []byte) {
	if w.filtering {
		w.keys.add(key)
	}
	if bytes.Compare(key, w.greatest) > 0 {
		w.greatest = append(w.greatest[:0], key...)
	}
}

// encode appends a record's stored form to the transaction's data.
func (w *writer) encode(key, value []byte) Span {
	data := w.txn.Data
	start, split := len(data), len(data)+len(key)
	if need := len(key) + len(value) + seal.Size; cap(data)-start < need {
		data = slices.Grow(data, max(need, start)) // append alone grows large slices too slowly
	}
	data = append(data, key...)
	if w.info.ID != "" {
		data = seal.Append(data, data[start:], value, false)
	} else {
		data = append(data, value...)
	}
	w.txn.Data = data
	return Span{uint64(start), uint64(split), uint64(len(data))}
}

// lift makes a load of keyless records an append, although the reserved records
// sort after them: it has the engine take those out and put them back.
func (w *writer) lift() {
	txn := &w.txn
	txn.Lift = nil
	if !w.driver.Lifts || w.serial == 0 || string(w.greatest) >= pastKeyless {
		return
	}
	size := 0
	for key, value := range w.reserved {
		size += len(key) + len(value)
	}
	if size > len(txn.Data)/4 {
		return
	}
	txn.Lift = []byte(pastKeyless)
	txn.Spans = slices.DeleteFunc(txn.Spans, func(s Span) bool { return string(txn.Key(s)) >= pastKeyless })
	for key, value := range w.reserved {
		if key >= pastKeyless {
			txn.Spans = append(txn.Spans, w.encode([]byte(key), value))
		}
	}
}

func (w *writer) commit() error {
	txn := &w.txn
	if len(txn.Spans) == 0 {
		return nil
	}
	if !w.filtering {
		w.unfiltered = append(w.unfiltered[:0], w.greatest...)
	}
	w.lift()
	order := func(a, b Span) int { return bytes.Compare(txn.Key(a), txn.Key(b)) }
	slices.SortFunc(txn.Spans, order)
	if w.info.ID != "" {
		span := w.encode([]byte(tallyKey), w.tally.encode())
		i, _ := slices.BinarySearchFunc(txn.Spans, span, order)
		txn.Spans = slices.Insert(txn.Spans, i, span)
		txn.Entries = w.tally.entries()
	}
	err := w.call(func() error {
		if err := w.checkPlace(); err != nil {
			return err // the engine may write to what has taken the path
		}
		return w.engine.Commit(txn)
	})
	if cap(txn.Data)/4 > w.bufferSize {
		txn.Data = nil // a huge batch does not pin its memory
	}
	txn.Data, txn.Spans = txn.Data[:0], txn.Spans[:0]
	w.txnSize, w.indexed, w.info.Bytes = 0, 0, 0
	clear(w.pending)
	return err
}

// call runs fn on the engine. An error fails the writer for good.
func (w *writer) call(fn func() error) error {
	if err := guard(w.info.Path, nil, fn); err != nil {
		w.failed = fmt.Errorf("%s: the writer has failed: %w", w.info.Path, err)
	}
	return w.failed
}

func (w *writer) Flush() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if err := w.usable(); err != nil {
		return err
	}
	return w.flush()
}

// flush commits, and then makes sure that the records are where readers will look.
func (w *writer) flush() error {
	if err := w.commit(); err != nil {
		return err
	}
	return w.call(w.checkPlace)
}

// checkPlace returns store.ErrGone if the writer's path no longer leads to its store.
func (w *writer) checkPlace() error {
	if w.file == nil {
		return nil // it is still being opened
	}
	now, err := os.Stat(w.place)
	if errors.Is(err, fs.ErrNotExist) || err == nil && !os.SameFile(w.file, now) {
		return store.ErrGone
	}
	return err
}

// closeEngine abandons an engine whose directory has gone. Closing Badger makes files by
// name: it would put them in another store, or retry for ever.
func (w *writer) closeEngine() error {
	if w.file != nil && w.file.IsDir() && errors.Is(w.checkPlace(), store.ErrGone) {
		return nil
	}
	return w.engine.Close()
}

func (w *writer) Close() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.engine == nil {
		return nil
	}
	err := w.failed
	if err == nil {
		err = w.flush()
	}
	if closeErr := guard(w.info.Path, nil, w.closeEngine); closeErr != nil {
		err = errors.Join(err, fmt.Errorf("%s: %w", w.info.Path, closeErr))
	}
	w.engine, w.txn, w.pending, w.keys = nil, Txn{}, nil, filter{}
	w.info.Bytes = 0
	return errors.Join(err, w.lock.Close())
}

func (w *writer) Info() kv.Info {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.info.Bytes == 0 { // not measured since the files last changed
		w.info.Bytes = DiskSize(w.info.Path)
	}
	info := w.info
	info.Bytes += int64(len(w.txn.Data))
	return info
}

func (w *writer) Len() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.tally.records
}

func (w *writer) Reserved() ([]kv.Record, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if err := w.usable(); err != nil {
		return nil, err
	}
	var records []kv.Record
	for key, value := range w.reserved {
		records = append(records, clone([]byte(key), value))
	}
	slices.SortFunc(records, func(a, b kv.Record) int { return bytes.Compare(a.Key, b.Key) })
	return records, nil
}
