package onnx

import (
	"errors"
	"fmt"
	"io"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/files/arrayio"
	"github.com/larderdb/larder/kv"
)

// Field numbers, from onnx.proto.
const (
	modelIRVersion       = 1
	modelProducer        = 2
	modelProducerVersion = 3
	modelGraph           = 7
	modelOpset           = 8
	modelMetadata        = 14

	opsetVersion = 2

	graphName        = 2
	graphInitializer = 5
	graphSparse      = 15

	sparseValues = 1

	tensorDims     = 1
	tensorType     = 2
	tensorSegment  = 3
	tensorFloats   = 4
	tensorInt32s   = 5
	tensorStrings  = 6
	tensorInt64s   = 7
	tensorName     = 8
	tensorRaw      = 9
	tensorDoubles  = 10
	tensorUint64s  = 11
	tensorExternal = 13
	tensorLocation = 14
	tensorMetadata = 16

	entryKey   = 1
	entryValue = 2
)

// dataTypes are the values of TensorProto.DataType.
var dataTypes = map[tensor.DType]uint64{
	tensor.Float32: 1, tensor.Uint8: 2, tensor.Int8: 3, tensor.Uint16: 4, tensor.Int16: 5,
	tensor.Int32: 6, tensor.Int64: 7, tensor.String: 8, tensor.Bool: 9, tensor.Float16: 10,
	tensor.Float64: 11, tensor.Uint32: 12, tensor.Uint64: 13, tensor.BFloat16: 16,
}

// maxTextSize is the most bytes in a name or a metadata entry.
const maxTextSize = 64 << 20

// field is one field of a protobuf message.
type field struct {
	number protowire.Number
	kind   protowire.Type
	value  uint64 // of a varint
	// The encoded value is size bytes at offset, without any length before it.
	offset, size int64
}

func (f field) isBytes(number protowire.Number) bool {
	return f.number == number && f.kind == protowire.BytesType
}

func (f field) isVarint(number protowire.Number) bool {
	return f.number == number && f.kind == protowire.VarintType
}

// message walks a message's fields without reading their contents.
type message struct {
	file     arrayio.File
	pos, end int64
	buf      []byte // a piece of the file, from bufAt
	bufAt    int64
}

func wholeFile(file arrayio.File) *message { return &message{file: file, end: file.Size()} }

// open returns the message, or the packed values, that a field holds.
func (m *message) open(f field) *message {
	return &message{file: m.file, pos: f.offset, end: f.offset + f.size}
}

// peek returns the bytes from pos on: at least enough for one number.
func (m *message) peek() (_ []byte, err error) {
	if have := m.bufAt + int64(len(m.buf)); have < min(m.pos+10, m.end) {
		size := int64(min(max(2*cap(m.buf), 256), 64<<10))
		if m.buf, err = m.file.Append(m.buf[:0], m.pos, min(m.end-m.pos, size)); err != nil {
			return nil, err
		}
		m.bufAt = m.pos
	}
	if m.pos >= m.end {
		return nil, nil
	}
	return m.buf[m.pos-m.bufAt:], nil
}

// number reads a varint or a fixed-size number.
func (m *message) number(kind protowire.Type) (v uint64, err error) {
	b, err := m.peek()
	if err != nil {
		return 0, err
	}
	var n int
	switch kind {
	case protowire.VarintType:
		v, n = protowire.ConsumeVarint(b)
	case protowire.Fixed64Type:
		v, n = protowire.ConsumeFixed64(b)
	case protowire.Fixed32Type:
		var v32 uint32
		v32, n = protowire.ConsumeFixed32(b)
		v = uint64(v32)
	default:
		return 0, fmt.Errorf("damaged at offset %d: wire type %d is not one that ONNX uses", m.pos, kind)
	}
	if n < 0 {
		return 0, fmt.Errorf("truncated or damaged at offset %d: a number does not end", m.pos)
	}
	m.pos += int64(n)
	return v, nil
}

// next returns the next field, or io.EOF.
func (m *message) next() (f field, err error) {
	if m.pos == m.end {
		return f, io.EOF
	}
	tag, err := m.number(protowire.VarintType)
	if err != nil {
		return f, err
	}
	if f.number, f.kind = protowire.DecodeTag(tag); f.number < 1 {
		return f, fmt.Errorf("damaged at offset %d: a field has no number", m.pos)
	}
	if f.kind != protowire.BytesType {
		f.offset = m.pos
		f.value, err = m.number(f.kind)
		f.size = m.pos - f.offset
		return f, err
	}
	size, err := m.number(protowire.VarintType)
	if err != nil {
		return f, err
	}
	if size > uint64(m.end-m.pos) {
		return f, arrayio.Truncated(fmt.Sprintf("the field at offset %d", m.pos), int64(min(size, 1<<62)), m.end-m.pos)
	}
	f.offset, f.size = m.pos, int64(size)
	m.pos += f.size
	return f, nil
}

// each calls visit with each field that is left.
func (m *message) each(visit func(field) error) error {
	for {
		f, err := m.next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if err := visit(f); err != nil {
			return err
		}
	}
}

func (m *message) text(f field) (string, error) {
	if f.size > maxTextSize {
		return "", &kv.LimitError{What: "text size", Size: f.size, Limit: maxTextSize}
	}
	b, err := m.file.Append(nil, f.offset, f.size)
	return string(b), err
}

// entry adds a StringStringEntryProto to a map.
func (m *message) entry(f field, into map[string]string, count *arrayio.MetadataCount) error {
	var key, value string
	err := m.open(f).each(func(f field) (err error) {
		if f.isBytes(entryKey) {
			key, err = m.text(f)
		} else if f.isBytes(entryValue) {
			value, err = m.text(f)
		}
		return err
	})
	if err != nil {
		return err
	}
	into[key] = value
	return count.Add(key, value)
}
