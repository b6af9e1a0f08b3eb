package parquet

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/apache/arrow-go/v18/parquet/metadata"
	"github.com/apache/thrift/lib/go/thrift"

	"github.com/larderdb/larder/internal/files/arrowconv"
	"github.com/larderdb/larder/kv"
)

// The members of FileMetaData and SchemaElement, as parquet.thrift numbers them.
const schemaMember, childrenMember, logicalTypeMember = 2, 5, 10

// lastLogicalType is the last member of the union LogicalType that the library knows.
const lastLogicalType = 18

// readFooter returns the metadata at the end of a file.
func readFooter(r io.ReaderAt, size int64) (*metadata.FileMetaData, error) {
	var tail [8]byte // the footer's length, and the magic number
	if _, err := r.ReadAt(tail[:], max(size-8, 0)); err != nil {
		return nil, err
	}
	n := int64(binary.LittleEndian.Uint32(tail[:]))
	if string(tail[4:]) != "PAR1" || n > size-8 {
		return nil, errors.New("the file does not end in a footer's length and PAR1")
	}
	footer := make([]byte, n)
	if _, err := r.ReadAt(footer, size-8-n); err != nil {
		return nil, err
	}
	children, unknown := scanSchema(footer)
	if err := verifyTree(children); err != nil {
		return nil, err
	}
	// The format asks readers to ignore a logical type that they do not know.
	for _, span := range slices.Backward(unknown) {
		footer = slices.Delete(footer, span[0], span[1])
	}
	return metadata.NewFileMetaData(footer, nil)
}

// int96AsBytes returns the footer with INT96 columns declared as bytes, which are encoded
// alike. The library reads such timestamps only in the years 1677 to 2262.
func int96AsBytes(footer *metadata.FileMetaData) (*metadata.FileMetaData, error) {
	const int96, fixedBytes = 3, 7 // of the enum Type
	found := false
	for _, element := range footer.FileMetaData.Schema {
		if element.Type != nil && *element.Type == int96 {
			*element.Type, element.TypeLength, found = fixedBytes, new(int32(arrowconv.Int96Size)), true
		}
	}
	if !found {
		return footer, nil
	}
	for _, group := range footer.RowGroups {
		for _, chunk := range group.Columns {
			if chunk.MetaData.Type == int96 {
				chunk.MetaData.Type = fixedBytes
			}
		}
	}
	data, err := footer.Serialize(context.Background())
	if err != nil {
		return nil, err
	}
	return metadata.NewFileMetaData(data, nil)
}

// verifyTree checks that the schema's elements, with so many children each, make a tree.
// The library allocates for a group's children before it looks for them, and running out
// of memory cannot be recovered from.
func verifyTree(children []int) error {
	var open []int // how many children each enclosing group still has to come
	for i, count := range children {
		if count > len(children)-1-i {
			return fmt.Errorf("a group of its schema has %d members, which is more than there are", count)
		}
		for len(open) > 0 && open[len(open)-1] <= 0 {
			open = open[:len(open)-1]
		}
		if len(open) > 0 {
			open[len(open)-1]--
		}
		if open = append(open, count); len(open) > arrowconv.MaxNesting {
			return &kv.LimitError{What: "nesting", Size: int64(len(open)), Limit: arrowconv.MaxNesting}
		}
	}
	return nil
}

// scanSchema returns each schema element's number of children, and the spans of the footer
// that hold unknown logical types. A footer that does not parse is left for the library
// to report.
func scanSchema(footer []byte) (children []int, unknown [][2]int) {
	ctx, rest := context.Background(), bytes.NewBuffer(footer)
	in := thrift.NewTCompactProtocolConf(&thrift.TMemoryBuffer{Buffer: rest}, nil)
	offset := func() int { return len(footer) - rest.Len() }
	element := func() error {
		var count int32
		start := offset() // of the member
		err := readStruct(ctx, in, func(id int16, kind thrift.TType) (err error) {
			switch {
			case id == childrenMember && kind == thrift.I32:
				count, err = in.ReadI32(ctx)
			case id == logicalTypeMember && kind == thrift.STRUCT:
				known := false
				err = readStruct(ctx, in, func(id int16, kind thrift.TType) error {
					known = id <= lastLogicalType
					return in.Skip(ctx, kind)
				})
				if !known {
					unknown = append(unknown, [2]int{start, offset()})
				}
			default:
				err = in.Skip(ctx, kind)
			}
			start = offset()
			return err
		})
		children = append(children, int(count))
		return err
	}
	_ = readStruct(ctx, in, func(id int16, kind thrift.TType) error {
		if id != schemaMember || kind != thrift.LIST {
			return in.Skip(ctx, kind)
		}
		_, n, err := in.ReadListBegin(ctx)
		for children = nil; err == nil && len(children) < n; {
			err = element()
		}
		return err
	})
	return children, unknown
}

// readStruct has read take or skip each member of a struct.
func readStruct(ctx context.Context, in thrift.TProtocol, read func(id int16, kind thrift.TType) error) error {
	_, err := in.ReadStructBegin(ctx)
	for err == nil {
		var kind thrift.TType
		var id int16
		switch _, kind, id, err = in.ReadFieldBegin(ctx); {
		case err != nil:
		case kind == thrift.STOP:
			return in.ReadStructEnd(ctx)
		default:
			err = read(id, kind)
		}
	}
	return err
}
