package parquet

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"io"

	"github.com/apache/thrift/lib/go/thrift"

	"github.com/larderdb/larder/internal/files/arrowconv"
	"github.com/larderdb/larder/kv"
)

// The members of FileMetaData and SchemaElement, as parquet.thrift numbers them.
const schemaMember, childrenMember = 2, 5

// verifyFooter checks that the schema's elements make a tree. The library allocates
// for a group's children before it looks for them, and running out of memory cannot
// be recovered from. A footer that does not parse is left for the library to report.
func verifyFooter(r io.ReaderAt, size int64) error {
	var length [4]byte
	_, _ = r.ReadAt(length[:], size-8)
	n := int64(binary.LittleEndian.Uint32(length[:]))
	if n > size-8 {
		return nil
	}
	footer := make([]byte, n)
	if _, err := r.ReadAt(footer, size-8-n); err != nil {
		return err
	}
	children := childCounts(footer)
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

// childCounts returns each schema element's number of children, as far as the footer parses.
func childCounts(footer []byte) (counts []int) {
	ctx := context.Background()
	in := thrift.NewTCompactProtocolConf(&thrift.TMemoryBuffer{Buffer: bytes.NewBuffer(footer)}, nil)
	_ = readStruct(ctx, in, schemaMember, thrift.LIST, func() error {
		_, n, err := in.ReadListBegin(ctx)
		for counts = nil; err == nil && len(counts) < n; {
			var count int32
			err = readStruct(ctx, in, childrenMember, thrift.I32, func() (err error) {
				count, err = in.ReadI32(ctx)
				return err
			})
			counts = append(counts, int(count))
		}
		return err
	})
	return counts
}

// readStruct has read take one member of a struct, and skips the others.
func readStruct(ctx context.Context, in thrift.TProtocol, member int16, kind thrift.TType, read func() error) error {
	_, err := in.ReadStructBegin(ctx)
	for err == nil {
		var found thrift.TType
		var id int16
		switch _, found, id, err = in.ReadFieldBegin(ctx); {
		case err != nil:
		case found == thrift.STOP:
			return in.ReadStructEnd(ctx)
		case id == member && found == kind:
			err = read()
		default:
			err = in.Skip(ctx, found)
		}
	}
	return err
}
