package engine

import (
	"cmp"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/store"
	"github.com/larderdb/larder/kv"
	"github.com/larderdb/larder/writer"
)

func init() {
	function("writer.open", openWriter)
	method("writer.put", put)
	method("writer.put_batch", putBatch)
	method("writer.put_each", putEach)
	method("writer.add_metadata", func(_ *call, w *datasetWriter, entries map[string]string) (any, error) {
		return nil, w.AddMetadata(entries)
	})
	method("writer.metadata", func(_ *call, w *datasetWriter, _ none) (any, error) { return w.Metadata(), nil })
	method("writer.schema", func(_ *call, w *datasetWriter, _ none) (any, error) { return w.Schema(), nil })
	// These serve every kind of writer.
	method("flush", func(_ *call, w interface{ Flush() error }, _ none) (any, error) { return nil, w.Flush() })
	method("close", func(_ *call, w interface{ Close() error }, _ none) (any, error) { return nil, w.Close() })
}

// writerSettings are what every kind of writer takes. Python's writer_settings makes them.
type writerSettings struct {
	Level     *int
	Schema    format.Schema
	Metadata  map[string]string
	Codecs    map[string]string
	Precision map[string]tensor.DType
	Backend   string
	Overwrite bool
}

func (s writerSettings) options() []writer.Option {
	options := []writer.Option{writer.Metadata(s.Metadata), writer.Format(format.Options{Precision: s.Precision})}
	if s.Level != nil {
		options = append(options, writer.Level(*s.Level))
	}
	if s.Schema != nil {
		options = append(options, writer.Schema(s.Schema))
	}
	for field, chain := range s.Codecs {
		options = append(options, writer.Codec(field, chain))
	}
	if s.Backend != "" {
		options = append(options, writer.Backend(s.Backend))
	}
	if s.Overwrite {
		options = append(options, writer.Overwrite())
	}
	return options
}

// datasetWriter is the object behind larder.writer.
type datasetWriter struct {
	*writer.Writer
	path  string
	fixed atomic.Pointer[format.Schema] // the schema, once there is one

	// mu guards taken, which counts the samples that putEach has dealt with.
	mu    sync.Mutex
	taken int
}

func openWriter(c *call, args struct {
	actorSettings
	Append bool
}) (any, error) {
	mode, options := kv.Create, args.options()
	if args.Append {
		mode = kv.Append
	}
	w, err := writer.OpenContext(c.ctx, string(args.Path), mode, options...)
	if err != nil {
		return nil, err
	}
	c.keep(&datasetWriter{Writer: w, path: string(args.Path)})

	// Keys are unique among all shards of one name, so only the first can start empty.
	info, records := w.Store()
	empty := records == 0 && (args.Name == nil || strings.HasSuffix(info.Path, "-000001.bin"))
	return map[string]bool{"binfile": info.Backend == store.BinFile, "empty": empty}, nil
}

// schema is [writer.Writer.Schema] without a lock and a copy for each sample.
func (w *datasetWriter) schema() format.Schema {
	if fixed := w.fixed.Load(); fixed != nil {
		return *fixed
	}
	schema := w.Schema()
	if schema != nil {
		w.fixed.Store(&schema)
	}
	return schema
}

func put(c *call, w *datasetWriter, _ none) (any, error) {
	sample, err := c.sample(w.schema())
	if err != nil {
		return nil, fmt.Errorf("%s: %w", w.path, err)
	}
	return nil, w.Put(string(c.array("key").Bytes()), sample)
}

func putBatch(c *call, w *datasetWriter, _ none) (any, error) {
	columns, err := c.columns(w.schema())
	if err != nil {
		return nil, fmt.Errorf("%s: %w", w.path, err)
	}
	return nil, w.PutColumns(c.texts("keys"), columns)
}

// putEach appends Python's backlog a sample at a time, as it was put. First is how
// many samples came in the backlogs before it: after Ctrl-C, Python sends one again.
func putEach(c *call, w *datasetWriter, args struct{ First int }) (any, error) {
	columns, err := c.columns(nil)
	if err != nil {
		return nil, err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	keys, sample := c.texts("keys"), make(format.Sample, len(columns))
	for i := max(0, w.taken-args.First); i < len(keys); i++ {
		setRow(sample, columns, i)
		err = cmp.Or(err, w.Put(keys[i], sample))
	}
	w.taken = max(w.taken, args.First+len(keys))
	return nil, err
}
