package arrowconv

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	flatbuffers "github.com/google/flatbuffers/go"

	"github.com/larderdb/larder/kv"
)

// The Arrow library allocates for the counts in a file's metadata before it reads
// what they count, and running out of memory cannot be recovered from. So each
// count is first held against the size of the metadata that it stands in.

const (
	// FileMagic starts and ends a file, as opposed to a stream.
	FileMagic = "ARROW1"
	// MaxMetadataSize bounds one message's metadata, and the footer.
	MaxMetadataSize = 64 << 20
	// MaxNesting bounds the depth of a schema.
	MaxNesting = 256
)

var errCount = errors.New("a count is larger than the metadata could hold")

// Verify checks the counts in all of a file's or stream's metadata. It leaves a
// length that reaches past the end for the library to report.
func Verify(r io.ReaderAt, size int64) error {
	read := func(off, n int64) []byte {
		if off < 0 || n < 0 || n > min(size-off, MaxMetadataSize) {
			return nil
		}
		b := make([]byte, n)
		got, _ := r.ReadAt(b, off)
		return b[:got]
	}
	length := func(off int64) int64 {
		if b := read(off, 4); len(b) == 4 {
			return int64(int32(binary.LittleEndian.Uint32(b)))
		}
		return 0
	}
	// message returns where the next one starts, or 0.
	message := func(off int64) (next int64, err error) {
		if length(off) == -1 { // old streams lack this marker
			off += 4
		}
		if length(off) == 0 && off+4 < size { // the end of a stream, which another may follow
			return off + 4, nil
		}
		b := read(off+4, length(off))
		if len(b) == 0 {
			return 0, nil
		}
		body, err := verifyMessage(b)
		if err != nil {
			return 0, fmt.Errorf("the metadata at offset %d: %w", off, err)
		}
		if body < 0 || body > size {
			return 0, nil
		}
		return off + 4 + int64(len(b)) + body, nil
	}
	if !bytes.Equal(read(0, int64(len(FileMagic))), []byte(FileMagic)) {
		off, err := message(0)
		for off > 0 {
			off, err = message(off)
		}
		return err
	}
	end := size - int64(len(FileMagic)) - 4
	footer := read(end-length(end), length(end))
	if len(footer) == 0 {
		return nil
	}
	blocks, err := verifyFooter(footer)
	if err != nil {
		return fmt.Errorf("the footer: %w", err)
	}
	for _, off := range blocks {
		if _, err := message(off); err != nil {
			return err
		}
	}
	return nil
}

// flat is a FlatBuffers table. Its methods take the number of a member, as
// Arrow's Schema.fbs, Message.fbs and File.fbs order them, and panic on damage.
type flat struct {
	flatbuffers.Table
	room *int // the bytes that vectors may still claim; tables can be shared, so it is one sum
}

func root(b []byte) flat {
	room := 4 * len(b)
	return flat{flatbuffers.Table{Bytes: b, Pos: flatbuffers.GetUOffsetT(b)}, &room}
}

func slot(member int) flatbuffers.VOffsetT { return flatbuffers.VOffsetT(4 + 2*member) }

func (t flat) at(pos flatbuffers.UOffsetT) flat {
	t.Pos = t.Indirect(pos)
	return t
}

func (t flat) child(member int) (flat, bool) {
	if o := t.Offset(slot(member)); o != 0 {
		return t.at(t.Pos + flatbuffers.UOffsetT(o)), true
	}
	return t, false
}

// each calls visit, if it is not nil, with the position of each element of a vector.
func (t flat) each(member, size int, visit func(flatbuffers.UOffsetT)) {
	o := flatbuffers.UOffsetT(t.Offset(slot(member)))
	if o == 0 {
		return
	}
	n := t.VectorLen(o)
	t.claim(int64(n), size)
	for i := 0; i < n && visit != nil; i++ {
		visit(t.Vector(o) + flatbuffers.UOffsetT(i*size))
	}
}

func (t flat) claim(n int64, size int) {
	if n < 0 || n > int64(*t.room/size) {
		panic(errCount)
	}
	*t.room -= int(n) * size
}

func verifyFooter(b []byte) (blocks []int64, err error) {
	defer Recover(&err)
	const schema, dictionaries, batches, metadata = 1, 2, 3, 4
	t := root(b)
	if s, ok := t.child(schema); ok {
		s.verifySchema()
	}
	t.each(metadata, 4, nil)
	for _, member := range []int{dictionaries, batches} {
		t.each(member, 24, func(pos flatbuffers.UOffsetT) { blocks = append(blocks, t.GetInt64(pos)) })
	}
	return blocks, nil
}

func verifyMessage(b []byte) (body int64, err error) {
	defer Recover(&err)
	const headerType, header, bodyLength, metadata = 1, 2, 3, 4
	const isSchema, isDictionary, isBatch = 1, 2, 3
	t := root(b)
	t.each(metadata, 4, nil)
	if h, ok := t.child(header); ok {
		switch t.GetByteSlot(slot(headerType), 0) {
		case isSchema:
			h.verifySchema()
		case isDictionary:
			if data, ok := h.child(1); ok {
				data.verifyBatch()
			}
		case isBatch:
			h.verifyBatch()
		}
	}
	return t.GetInt64Slot(slot(bodyLength), 0), nil
}

func (t flat) verifySchema() {
	const fields, metadata = 1, 2
	t.each(metadata, 4, nil)
	t.each(fields, 4, func(pos flatbuffers.UOffsetT) { t.at(pos).verifyField(1) })
}

func (t flat) verifyField(depth int) {
	const typeType, typ, children, metadata = 2, 3, 5, 6
	const isUnion, typeIDs = 14, 1
	if depth > MaxNesting {
		panic(&kv.LimitError{What: "nesting", Size: int64(depth), Limit: MaxNesting})
	}
	if union, ok := t.child(typ); ok && t.GetByteSlot(slot(typeType), 0) == isUnion {
		union.each(typeIDs, 4, nil)
	}
	t.each(metadata, 4, nil)
	t.each(children, 4, func(pos flatbuffers.UOffsetT) { t.at(pos).verifyField(depth + 1) })
}

func (t flat) verifyBatch() {
	const nodes, buffers, variadicCounts = 1, 2, 4
	t.each(nodes, 16, nil)
	t.each(buffers, 16, nil)
	t.each(variadicCounts, 8, func(pos flatbuffers.UOffsetT) { t.claim(t.GetInt64(pos), 16) })
}
