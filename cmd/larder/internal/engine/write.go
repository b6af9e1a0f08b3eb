package engine

import (
	"fmt"
	"sync/atomic"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/kv"
	"github.com/larderdb/larder/writer"
)

func init() {
	function("writer.open", openWriter)
	method("writer.put", put)
	method("writer.put_batch", putBatch)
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
}

func openWriter(c *call, args struct {
	writerSettings
	Path      filePath
	Append    bool
	Shards    *string
	ShardSize int64 `json:"shard_size"`
}) (any, error) {
	mode, options := kv.Create, args.options()
	if args.Append {
		mode = kv.Append
	}
	if args.Shards != nil {
		options = append(options, writer.Shards(*args.Shards, args.ShardSize))
	}
	w, err := writer.OpenContext(c.ctx, string(args.Path), mode, options...)
	if err != nil {
		return nil, err
	}
	c.keep(&datasetWriter{Writer: w, path: string(args.Path)})
	return nil, nil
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
	samples, err := c.samples(w.schema())
	if err != nil {
		return nil, fmt.Errorf("%s: %w", w.path, err)
	}
	keys := c.array("keys") // with no items if there are none
	records := make([]writer.Record, len(samples))
	for i, sample := range samples {
		records[i] = writer.Record{Key: string(keys.Item(i)), Sample: sample}
	}
	return nil, w.PutBatch(records)
}
