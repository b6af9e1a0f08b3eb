// Package writer appends samples to a dataset.
//
// A sample is a set of named tensors, stored as one record under an optional
// key. All samples of a dataset fit one schema, which is declared with [Schema]
// or taken from the first sample. A sample that does not fit, or whose key is
// taken, is refused, and the Writer goes on.
//
// A [Writer] is safe for concurrent use, and goroutines encode their samples in
// parallel. It copies what it is given, so callers may reuse their buffers as
// soon as a call returns.
//
// BinFile is the backend unless the path or [Backend] asks for another. Link
// another by importing its package, or package backends/all.
package writer

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"sync/atomic"

	_ "github.com/larderdb/larder/backends/binfile" // always linked
	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/dataset/catalog"
	"github.com/larderdb/larder/internal/dataset/shards"
	"github.com/larderdb/larder/internal/store"
	"github.com/larderdb/larder/kv"
)

// Sample is one record's tensors, by field name.
type Sample = format.Sample

// Record is a sample and its key. An empty Key means that it has none.
type Record = format.Record

// tensorField is the field that PutTensor writes.
const tensorField = "tensor"

// Writer appends samples to one store, or to its own shards in a folder.
type Writer struct {
	path   string
	config config
	store  store.Writer
	timer  *flushTimer // nil without FlushEvery

	// settled is the plan for all further records. Once it is set, writes take no
	// lock here. Until then they go through begin.
	settled atomic.Pointer[plan]
	samples sync.Pool // of *sampleBuffer

	mu      sync.Mutex
	idle    sync.Cond // signalled when training ends
	catalog catalog.Catalog
	raw     *plan // nil until the schema is fixed
	trainer trainer
	err     error // kv.ErrClosed, or why records that were accepted are lost
}

// Open opens the dataset at path for writing. [kv.Create] makes a new one, and
// [kv.Append] adds to one or makes it.
func Open(path string, mode kv.Mode, options ...Option) (*Writer, error) {
	return OpenContext(context.Background(), path, mode, options...)
}

// OpenContext is [Open] with a context, which governs only the opening. So a
// program that is interrupted can still flush and close.
func OpenContext(ctx context.Context, path string, mode kv.Mode, options ...Option) (*Writer, error) {
	config, err := newConfig(options)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	w := &Writer{path: path, config: config}
	w.idle.L = &w.mu

	// All that can be refused without the store comes first, since opening it may
	// replace another.
	declared, err := w.declare(ctx, mode)
	if err != nil {
		return nil, err
	}
	w.store, err = shards.OpenWriter(ctx, path, mode, shards.WriteOptions{
		Backend:      config.backend,
		WriteOptions: kv.WriteOptions{Overwrite: config.overwrite, Checked: true, BufferSize: config.ChunkSize},
		Sharding:     config.sharding,
		Dataset:      true,
	})
	if err != nil {
		return nil, err
	}
	if err = w.load(declared); err == nil {
		err = w.AddMetadata(config.Metadata)
	}
	if err != nil {
		return nil, errors.Join(err, w.store.Close())
	}
	if config.flushEvery > 0 {
		w.timer = newFlushTimer(config.flushEvery, w.Flush)
	}
	return w, nil
}

// Put appends one sample. An empty key means that the record has none.
func (w *Writer) Put(key string, sample Sample) error {
	return w.put(key, sample, nil)
}

// PutTensor appends a sample whose one field, "tensor", is t. In a dataset that
// has no schema yet it leaves that field's dtype and shape open, so that every
// record can have its own.
func (w *Writer) PutTensor(key string, t tensor.Tensor) error {
	return w.put(key, Sample{tensorField: t}, openSchema)
}

var openSchema = format.Schema{{Name: tensorField}}

func (w *Writer) put(key string, sample Sample, schema format.Schema) error {
	return w.timer.around(func() error {
		if p := w.settled.Load(); p != nil {
			return p.writeOne(w.store, key, sample)
		}
		return w.begin([]Record{{Key: key, Sample: sample}}, schema)
	})
}

// PutBatch appends all of the records or none, also across a crash.
func (w *Writer) PutBatch(records []Record) error {
	return w.timer.around(func() error {
		if p := w.settled.Load(); p != nil {
			return p.write(w.store, records)
		}
		return w.begin(records, nil)
	})
}

// AddMetadata stores entries with the dataset. An entry replaces an earlier one
// of the same name. Names and values are UTF-8 text.
func (w *Writer) AddMetadata(entries map[string]string) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.err != nil {
		return w.err
	}
	records, err := w.catalog.MetadataRecords(entries)
	if err != nil {
		return fmt.Errorf("%s: %w", w.path, err)
	}
	return w.timer.around(func() error { return w.reserve(records...) })
}

// Metadata returns a copy of the store's metadata.
func (w *Writer) Metadata() map[string]string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return maps.Clone(w.catalog.Metadata)
}

// Schema returns the dataset's schema, or nil if it has none yet.
func (w *Writer) Schema() format.Schema {
	w.mu.Lock()
	defer w.mu.Unlock()
	return catalog.CloneSchema(w.catalog.Schema)
}

// Store describes the store or shard that is being written, and returns how many
// records have been passed to it, flushed or not.
func (w *Writer) Store() (info kv.Info, records int) { return w.store.Info(), w.store.Len() }

// Flush returns once all that was put would survive a power cut, and live
// readers can see it. It never waits for an encoding to be trained.
func (w *Writer) Flush() error {
	w.mu.Lock()
	err := w.err
	if err == nil {
		err = w.releaseEarly()
	}
	w.mu.Unlock()
	if err == nil {
		err = w.store.Flush()
	}
	w.timer.note(err)
	return err
}

// Close flushes and releases the store. It is safe to call twice, and on the nil
// that a failed Open returns.
func (w *Writer) Close() error {
	if w == nil {
		return nil
	}
	w.timer.stop()
	w.mu.Lock()
	defer w.mu.Unlock()
	w.awaitTraining()
	if errors.Is(w.err, kv.ErrClosed) {
		return nil
	}
	err := w.err
	if err == nil {
		err = w.releaseLast()
	}
	w.err = fmt.Errorf("%s: %w", w.path, kv.ErrClosed)
	w.settled.Store(nil)
	w.trainer = trainer{}
	if closeErr := w.store.Close(); err == nil {
		err = closeErr
	}
	return err
}

// reserve writes reserved records and notes them in the catalog.
func (w *Writer) reserve(records ...kv.Record) error {
	if len(records) == 0 {
		return nil
	}
	if err := w.store.WriteBatch(records); err != nil {
		return err
	}
	return w.catalog.Add(w.path, records...)
}
