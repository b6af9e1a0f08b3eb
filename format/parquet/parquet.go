// Package parquet reads and writes Parquet files.
//
// A row is a sample and a column is a field. Lists are dimensions, the members
// of a struct are fields with dotted names, and a field of fixed shape is a
// column that Arrow's libraries read as a fixed-shape tensor. Nulls and lists of
// unequal lists get companion fields, FIELD.valid and FIELD.lengths, which [Write] turns
// back; [format.Notes] tells of them.
//
// A source holds a page of each column in memory, however large a row group is.
// It is not safe for concurrent use, and each sample is valid until the next is
// asked for.
package parquet

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/metadata"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/internal/files/arrayio"
	"github.com/larderdb/larder/internal/files/arrowconv"
	"github.com/larderdb/larder/internal/files/filetype"
	"github.com/larderdb/larder/kv"
)

const (
	schemaKey = "ARROW:schema"
	// A read decodes about readSize bytes, and at most readRows rows.
	readSize = 4 << 20
	readRows = 4096
)

// ReadOptions say what to read. The zero value reads all.
type ReadOptions struct {
	// Fields names the fields to read. The others may be of any type. A struct's
	// name stands for its members.
	Fields []string
	// MaskNulls lets integers and bools be null too.
	MaskNulls bool
}

// Sniff reports whether head starts a Parquet file.
func Sniff(head []byte) bool {
	// A page header or the footer follows, and both start with a control character.
	return len(head) > 4 && string(head[:4]) == "PAR1" && head[4] < ' ' && !strings.Contains("\t\r\n", string(head[4:5]))
}

// Open opens a Parquet file. To settle the schema, it reads the columns that may have
// nulls or uneven lists.
func Open(path string, opts ReadOptions) (format.Source, error) {
	f, _, err := arrayio.OpenRegular(path)
	if err != nil {
		return nil, err
	}
	src, err := open(f, opts)
	if err != nil {
		f.Close()
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return src, nil
}

func open(f *os.File, opts ReadOptions) (_ format.Source, err error) {
	defer arrowconv.Recover(&err)
	info, err := f.Stat()
	if err != nil {
		return nil, err
	}
	limit := arrowconv.LimitFor(info.Size())
	props := parquet.NewReaderProperties(limit)
	props.BufferedStreamEnabled, props.PageStreamingEnabled = true, true
	props.MaxCompressedPageSize, props.MaxUncompressedPageSize = info.Size(), min(int64(limit), math.MaxInt32)
	footer, err := readFooter(f, info.Size())
	if err != nil {
		head, _ := io.ReadAll(io.NewSectionReader(f, 0, filetype.HeadSize))
		if !bytes.HasPrefix(head, []byte("PAR")) { // PAR1, or PARE if it is encrypted
			return nil, filetype.NotA("a Parquet file", head)
		}
		return nil, fmt.Errorf("the footer cannot be read, so the file is truncated, damaged or encrypted: %w", err)
	}
	out := arrowconv.File{Path: f.Name(), Metadata: map[string]string{}, Limit: limit, Closer: f}
	for _, pair := range footer.KeyValueMetadata() {
		out.Metadata[pair.Key] = pair.GetValue()
	}
	for _, group := range footer.RowGroups {
		if out.Rows += int(group.NumRows); group.NumRows < 0 || out.Rows < 0 {
			return nil, fmt.Errorf("a row group has %d rows", group.NumRows)
		}
	}

	// The library is kept from seeing the writer's Arrow schema: it would refuse
	// the whole file for one type that it lacks, and lose what is said of nested ones.
	footer.FileMetaData.KeyValueMetadata = nil
	if out.Declared, err = pqarrow.FromParquet(footer.Schema, &pqarrow.ArrowReadProperties{}, nil); err != nil {
		return nil, err
	}
	if text, ok := out.Metadata[schemaKey]; ok {
		delete(out.Metadata, schemaKey)
		switch declared, err := parseSchema(text); {
		case errors.Is(err, kv.ErrTooLarge):
			return nil, fmt.Errorf("the Arrow schema in the footer: %w", err)
		case err != nil:
			out.Notes = append(out.Notes, fmt.Sprintf("the Arrow schema in the footer cannot be read (%v), so the columns have Parquet's own types: a 128-bit integer is 16 bytes, and a tensor a list; --fields can leave one out", err))
		case slices.EqualFunc(out.Declared.Fields(), declared.Fields(), func(a, b arrow.Field) bool { return a.Name == b.Name }):
			out.Declared = declared // unless another program changed the columns and kept the footer
		}
	}

	if footer, err = int96AsBytes(footer); err != nil {
		return nil, err
	}
	footer.SetSourceFileSize(info.Size())
	pages, err := file.NewParquetReader(f, file.WithReadProps(props), file.WithMetadata(footer))
	if err != nil {
		return nil, err
	}
	columns, err := pqarrow.NewFileReader(pages, pqarrow.ArrowReadProperties{BatchSize: readRows}, limit)
	if err != nil {
		return nil, err
	}
	if out.Schema, err = columns.Schema(); err != nil {
		return nil, err
	}
	out.HasNoNulls = func(column int) bool { return hasNoNulls(footer, &columns.Manifest.Fields[column]) }
	out.Scan = func(wanted []int) arrowconv.Batches {
		r := &reader{raw: f, file: columns, wanted: wanted, limit: limit, rows: 1}
		return r.read
	}
	return arrowconv.NewSource(out, arrowconv.Options(opts))
}

// hasNoNulls reports whether the footer rules out nulls anywhere in a column.
func hasNoNulls(footer *metadata.FileMetaData, column *pqarrow.SchemaField) bool {
	for _, leaf := range leavesOf(column) {
		for _, group := range footer.RowGroups {
			stats := group.Columns[leaf].MetaData.Statistics
			counted := stats != nil && stats.NullCount != nil && *stats.NullCount == 0
			if !counted && footer.Schema.Column(leaf).MaxDefinitionLevel() > 0 {
				return false
			}
		}
	}
	return true
}

// leavesOf returns the numbers of the Parquet columns that hold an Arrow column.
func leavesOf(f *pqarrow.SchemaField) (leaves []int) {
	if len(f.Children) == 0 && f.IsLeaf() {
		return []int{f.ColIndex}
	}
	for i := range f.Children {
		leaves = append(leaves, leavesOf(&f.Children[i])...)
	}
	return leaves
}

func parseSchema(text string) (*arrow.Schema, error) {
	data, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(text, "="))
	if err != nil {
		return nil, err
	}
	size := int64(len(data))
	if err := arrowconv.Verify(bytes.NewReader(data), size); err != nil {
		return nil, err
	}
	stream, err := ipc.NewReader(bytes.NewReader(data), ipc.WithMetadataSizeLimit(size), ipc.WithBodySizeLimit(size))
	if err != nil {
		return nil, err
	}
	return stream.Schema(), nil
}
