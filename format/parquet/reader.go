package parquet

import (
	"bufio"
	"context"
	"fmt"
	"hash/crc32"
	"io"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	"github.com/apache/thrift/lib/go/thrift"

	"github.com/larderdb/larder/internal/files/arrowconv"
)

// reader decodes a few rows at a time, one row group after another.
type reader struct {
	raw     io.ReaderAt
	file    *pqarrow.FileReader
	wanted  []int // the columns
	limit   arrowconv.Limit
	group   int // the next row group
	left    int64
	rows    int64 // how many to read next
	most    int64 // how many the row group's sizes allow
	columns []*pqarrow.ColumnReader
	batch   []arrow.Array
}

func (r *reader) read() ([]arrow.Array, error) {
	for _, a := range r.batch {
		a.Release()
	}
	r.batch = r.batch[:0]
	for r.left == 0 {
		if err := r.nextGroup(); err != nil {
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

func (r *reader) nextGroup() error {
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
	for _, i := range r.wanted {
		for _, leaf := range leavesOf(&r.file.Manifest.Fields[i]) {
			chunk := group.Columns[leaf].MetaData
			leaves[leaf] = true
			size += max(float64(chunk.TotalUncompressedSize), 8*float64(chunk.NumValues))
			start := chunk.DataPageOffset
			if dictionary := chunk.GetDictionaryPageOffset(); dictionary > 0 {
				start = min(start, dictionary)
			}
			if err := verifyPages(io.NewSectionReader(r.raw, start, chunk.TotalCompressedSize)); err != nil {
				return fmt.Errorf("column %q, row group %d: %w", r.file.Manifest.Fields[i].Field.Name, r.group-1, err)
			}
		}
		column, err := r.file.GetFieldReader(context.Background(), i, leaves, []int{r.group - 1})
		if err != nil {
			return fmt.Errorf("column %q: %w", r.file.Manifest.Fields[i].Field.Name, err)
		}
		r.columns = append(r.columns, column)
	}
	r.left, r.most = group.NumRows, int64(max(1, min(readRows, readSize*float64(group.NumRows)/size)))
	return nil
}

// verifyPages checks the checksums of a column chunk's pages, which the library ignores.
// A writer gives one to every page or to none. A header that does not parse is left for
// the library to report.
func verifyPages(chunk io.Reader) error {
	const sizeMember, checksumMember = 3, 4 // of PageHeader, as parquet.thrift numbers them
	ctx, in := context.Background(), bufio.NewReader(chunk)
	headers := thrift.NewTCompactProtocolConf(&thrift.StreamTransport{Reader: in}, nil)
	for page := 0; ; page++ {
		members := map[int16]int32{}
		err := readStruct(ctx, headers, func(id int16, kind thrift.TType) (err error) {
			if kind != thrift.I32 {
				return headers.Skip(ctx, kind)
			}
			members[id], err = headers.ReadI32(ctx)
			return err
		})
		want, checked := members[checksumMember]
		if err != nil || !checked {
			return nil //nolint:nilerr // the end of the chunk, or the library's to report
		}
		sum := crc32.NewIEEE()
		if _, err := io.CopyN(sum, in, int64(members[sizeMember])); err != nil {
			return fmt.Errorf("page %d is cut short: %v", page, err.Error())
		}
		if sum.Sum32() != uint32(want) {
			return fmt.Errorf("page %d fails its checksum, so the file is damaged", page)
		}
	}
}
