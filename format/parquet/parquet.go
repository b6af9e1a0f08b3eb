// Package parquet reads and writes Parquet files.
//
// A row is a sample and a column is a field. Lists are dimensions, the members
// of a struct are fields with dotted names, and a field of fixed shape is a
// column that Arrow's libraries read as a fixed-shape tensor. A null is an error.
//
// A source holds a page of each column in memory, however large a row group is.
// It is not safe for concurrent use, and each sample is valid until the next is
// asked for.
package parquet

import (
	"bytes"
	"context"
	"encoding/base64"
	"fmt"
	"io"
	"math"
	"os"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/internal/files/arrayio"
	"github.com/larderdb/larder/internal/files/arrowconv"
	"github.com/larderdb/larder/internal/files/filetype"
)

const (
	schemaKey = "ARROW:schema"
	// A read decodes about readSize bytes, and at most readRows rows.
	readSize = 4 << 20
	readRows = 4096
)

// ReadOptions say what to read. The zero value reads all.
type ReadOptions struct {
	// Fields names the fields to read. The others may be of any type, and null.
	Fields []string
}

// Sniff reports whether head starts a Parquet file.
func Sniff(head []byte) bool {
	// A page header or the footer follows, and both start with a control character.
	return len(head) > 4 && string(head[:4]) == "PAR1" && head[4] < ' ' && !strings.Contains("\t\r\n", string(head[4:5]))
}

// Open opens a Parquet file.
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
	var pages *file.Reader
	if err = verifyFooter(f, info.Size()); err == nil {
		pages, err = file.NewParquetReader(f, file.WithReadProps(props))
	}
	if err != nil {
		head, _ := io.ReadAll(io.NewSectionReader(f, 0, filetype.HeadSize))
		if !bytes.HasPrefix(head, []byte("PAR")) { // PAR1, or PARE if it is encrypted
			return nil, filetype.NotA("a Parquet file", head)
		}
		return nil, fmt.Errorf("the footer cannot be read, so the file is truncated, damaged or encrypted: %w", err)
	}
	metadata := map[string]string{}
	for _, pair := range pages.MetaData().KeyValueMetadata() {
		metadata[pair.Key] = pair.GetValue()
	}
	// The library is kept from seeing the writer's Arrow schema: it would refuse
	// the whole file for one type that it lacks, and lose what is said of nested ones.
	pages.MetaData().FileMetaData.KeyValueMetadata = nil
	r := &reader{limit: limit, rows: 1}
	if r.file, err = pqarrow.NewFileReader(pages, pqarrow.ArrowReadProperties{BatchSize: readRows}, limit); err != nil {
		return nil, err
	}
	schema, err := r.file.Schema()
	if err != nil {
		return nil, err
	}
	declared := schema
	if text, ok := metadata[schemaKey]; ok {
		if declared, err = parseSchema(text); err != nil {
			return nil, fmt.Errorf("the Arrow schema in the footer: %w", err)
		}
		if !slices.EqualFunc(schema.Fields(), declared.Fields(), func(a, b arrow.Field) bool { return a.Name == b.Name }) {
			declared = schema // another program changed the columns and kept the footer
		}
		delete(metadata, schemaKey)
	}
	rows := int64(0)
	for _, group := range pages.MetaData().RowGroups {
		if rows += group.NumRows; group.NumRows < 0 || rows < 0 {
			return nil, fmt.Errorf("a row group has %d rows", group.NumRows)
		}
	}
	return arrowconv.NewSource(arrowconv.File{
		Path: f.Name(), Schema: schema, Declared: declared, Metadata: metadata,
		Rows: int(rows), Limit: limit, Read: r.read, Closer: f,
	}, opts.Fields)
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

// reader decodes a few rows at a time, one row group after another.
type reader struct {
	file    *pqarrow.FileReader
	limit   arrowconv.Limit
	group   int // the next row group
	left    int64
	rows    int64 // how many to read next
	most    int64 // how many the row group's sizes allow
	columns []*pqarrow.ColumnReader
	batch   []arrow.Array
}

func (r *reader) read(columns []int) ([]arrow.Array, error) {
	for _, a := range r.batch {
		a.Release()
	}
	r.batch = r.batch[:0]
	for r.left == 0 {
		if err := r.nextGroup(columns); err != nil {
			return nil, err
		}
	}
	rows, size := min(r.rows, r.most, r.left), uint64(1)
	for _, column := range r.columns {
		chunks, err := column.NextBatch(rows)
		if err != nil {
			return nil, fmt.Errorf("column %q: %w", column.Field().Name, err)
		}
		if int64(chunks.Len()) != rows {
			return nil, fmt.Errorf("column %q is damaged: it ends before its row group does", column.Field().Name)
		}
		a := chunks.Chunk(0)
		if len(chunks.Chunks()) == 1 {
			a.Retain()
		} else if a, err = array.Concatenate(chunks.Chunks(), r.limit); err != nil {
			return nil, err
		}
		chunks.Release()
		r.batch, size = append(r.batch, a), size+a.Data().SizeInBytes()
	}
	// The footer cannot tell how large a dictionary's values grow, so reads start
	// small and follow what they find.
	r.left -= rows
	r.rows = max(1, min(4*r.rows, readRows, rows*readSize/int64(size)))
	return r.batch, nil
}

func (r *reader) nextGroup(columns []int) error {
	for _, column := range r.columns {
		column.Release()
	}
	r.columns = r.columns[:0]
	footer := r.file.ParquetReader().MetaData()
	if r.group == len(footer.RowGroups) {
		return io.EOF
	}
	group := footer.RowGroups[r.group]
	if r.group++; group.NumRows == 0 {
		return nil
	}
	leaves, size := map[int]bool{}, 1.0
	var include func(f *pqarrow.SchemaField)
	include = func(f *pqarrow.SchemaField) {
		if len(f.Children) == 0 && f.IsLeaf() {
			chunk := group.Columns[f.ColIndex].MetaData
			leaves[f.ColIndex] = true
			size += max(float64(chunk.TotalUncompressedSize), 8*float64(chunk.NumValues))
		}
		for i := range f.Children {
			include(&f.Children[i])
		}
	}
	for _, i := range columns {
		include(&r.file.Manifest.Fields[i])
		column, err := r.file.GetFieldReader(context.Background(), i, leaves, []int{r.group - 1})
		if err != nil {
			return fmt.Errorf("column %q: %w", r.file.Manifest.Fields[i].Field.Name, err)
		}
		r.columns = append(r.columns, column)
	}
	r.left, r.most = group.NumRows, int64(max(1, min(readRows, readSize*float64(group.NumRows)/size)))
	return nil
}
