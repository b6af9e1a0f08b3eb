package parquet

import (
	"cmp"
	"io"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/internal/files/arrowconv"
)

const (
	defaultGroupSize = 32 << 20
	// Encoding takes many times the size of a batch, so batches are kept small.
	writeSize = 1 << 20
)

// Write writes the rest of src as a Parquet file. Levels 1 to 3 compress with
// Snappy and higher ones with zstd. ChunkSize is the size of a row group before
// it is encoded.
func Write(w io.Writer, src format.Source, opts format.Options) (err error) {
	defer arrowconv.Recover(&err)
	encoder, err := arrowconv.NewEncoder(src, opts)
	if err != nil {
		return err
	}
	props, err := properties(encoder.Schema, opts.Level)
	if err != nil {
		return err
	}
	unclosable := struct{ io.Writer }{w}
	out, err := pqarrow.NewFileWriter(encoder.Schema, unclosable, props, pqarrow.NewArrowWriterProperties(pqarrow.WithStoreSchema()))
	if err != nil {
		return err
	}
	groupSize, filled := cmp.Or(opts.ChunkSize, defaultGroupSize), 0
	err = encoder.Encode(min(groupSize, writeSize), func(batch arrow.RecordBatch, size int) error {
		if filled >= groupSize {
			if err := out.NewBufferedRowGroupChecked(); err != nil {
				return err
			}
			filled = 0
		}
		filled += size
		return out.WriteBuffered(batch)
	})
	if err != nil {
		return err
	}
	return out.Close()
}

func properties(schema *arrow.Schema, level int) (*parquet.WriterProperties, error) {
	var settings []parquet.WriterProperty
	if zstd := arrowconv.ZstdLevel(level); zstd > 0 {
		settings = append(settings, parquet.WithCompression(compress.Codecs.Zstd), parquet.WithCompressionLevel(zstd))
	} else if level > 0 {
		settings = append(settings, parquet.WithCompression(compress.Codecs.Snappy))
	}
	columns, err := pqarrow.ToParquet(schema, nil, pqarrow.DefaultWriterProps())
	if err != nil {
		return nil, err
	}
	for _, column := range columns.Columns() {
		// A dictionary would take all NaNs for one, and floats seldom repeat.
		if t := column.PhysicalType(); t == parquet.Types.Float || t == parquet.Types.Double {
			settings = append(settings, parquet.WithDictionaryFor(column.Path(), false))
		}
	}
	return parquet.NewWriterProperties(settings...), nil
}
