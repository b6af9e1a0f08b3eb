package onnx

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/files/arrayio"
	"github.com/larderdb/larder/kv"
)

// tensorProto is a TensorProto without its values.
type tensorProto struct {
	whole      field
	name       string
	shape      []int
	dataType   uint64
	raw        field // its number is 0 if there is none
	segmented  bool
	isExternal bool
	external   map[string]string
	metadata   map[string]string
	sizes      [tensorUint64s + 1]int64 // the bytes in each field that may hold values
	strings    int
}

func parseTensor(m *message, count *arrayio.MetadataCount) (*tensorProto, error) {
	t := &tensorProto{whole: field{offset: m.pos, size: m.end - m.pos}, external: map[string]string{}, metadata: map[string]string{}}
	return t, m.each(func(f field) (err error) {
		switch {
		case f.number == tensorDims:
			err = t.addDims(m.open(f))
		case f.isVarint(tensorType):
			t.dataType = f.value
		case f.isBytes(tensorSegment):
			t.segmented = true
		case f.isBytes(tensorName):
			t.name, err = m.text(f)
		case f.isBytes(tensorRaw):
			t.raw = f
		case f.isBytes(tensorExternal):
			err = m.entry(f, t.external, count)
		case f.isVarint(tensorLocation):
			t.isExternal = f.value == 1
		case f.isBytes(tensorMetadata):
			err = m.entry(f, t.metadata, count)
		case f.isBytes(tensorStrings):
			t.strings++
			t.sizes[tensorStrings] += f.size
		case int(f.number) < len(t.sizes):
			t.sizes[f.number] += f.size
		}
		return err
	})
}

// addDims reads dimensions, of which a field that is not packed has one.
func (t *tensorProto) addDims(dims *message) error {
	for dims.pos < dims.end {
		d, err := dims.number(protowire.VarintType)
		if err != nil {
			return err
		}
		if t.shape = append(t.shape, int(d)); len(t.shape) > tensor.MaxRank {
			return &kv.LimitError{What: "rank", Size: int64(len(t.shape)), Limit: tensor.MaxRank}
		}
	}
	return nil
}

// locate finds a tensor's values, in whichever of their places they are.
func (r *reader) locate(t *tensorProto) (info format.Info, _ arrayio.ReadFunc, _ error) {
	info = format.Info{Field: format.Field{Name: t.name, Shape: t.shape}, Writer: r.producer}
	for dtype, code := range dataTypes {
		if code == t.dataType {
			info.DType = dtype
		}
	}
	size, err := arrayio.ByteSize(t.shape, max(info.DType.Size(), 1))
	start := func() *message { return wholeFile(r.file).open(t.whole) }
	var data arrayio.Data
	switch info.StoredSize = size; {
	case t.dataType == 14 || t.dataType == 15:
		err = errors.New("it is complex, which Larder does not hold")
	case info.IsOpen():
		err = fmt.Errorf("ONNX data type %d is not one that Larder holds", t.dataType)
	case t.segmented:
		err = errors.New("it is one segment of a larger tensor")
	case err != nil:
	case info.DType == tensor.String:
		if int64(t.strings) != size {
			return info, nil, fmt.Errorf("shape %v holds %d strings, but there are %d", t.shape, size, t.strings)
		}
		info.StoredSize = t.sizes[tensorStrings]
		return info, readStrings(start, arrayio.RowLen(t.shape)), nil
	case t.isExternal:
		data, err = r.external.locate(t.external, size)
	case t.raw.number != 0:
		if data, err = r.file.Part("raw_data", t.raw.offset, size); t.raw.size != size {
			err = fmt.Errorf("%v%v takes %d bytes, but raw_data has %d", info.DType, t.shape, size, t.raw.size)
		}
	default:
		number, _ := typedField(info.DType)
		info.StoredSize = t.sizes[number]
		if n := size / int64(info.DType.Size()); info.StoredSize < n || n == 0 && info.StoredSize > 0 {
			err = fmt.Errorf("shape %v holds %d values, but they have %d bytes", t.shape, n, info.StoredSize)
		}
		data = &arrayio.Stream{Size: size, Start: func() (io.Reader, error) {
			return &typedValues{dtype: info.DType, tensor: start(), run: &message{}}, nil
		}}
	}
	return info, arrayio.Dense(data, info.Field, false), err
}

// typedField returns the field that holds a dtype's values when raw_data does not.
func typedField(dtype tensor.DType) (protowire.Number, protowire.Type) {
	switch dtype {
	case tensor.Float32:
		return tensorFloats, protowire.Fixed32Type
	case tensor.Float64:
		return tensorDoubles, protowire.Fixed64Type
	case tensor.Int64:
		return tensorInt64s, protowire.VarintType
	case tensor.Uint32, tensor.Uint64:
		return tensorUint64s, protowire.VarintType
	}
	return tensorInt32s, protowire.VarintType
}

// typedValues reads a typed field, packed or not, as little-endian elements.
type typedValues struct {
	dtype   tensor.DType
	tensor  *message
	run     *message // the packed values that are being read
	element [8]byte
	pending []byte
}

func (v *typedValues) Read(p []byte) (n int, _ error) {
	for n < len(p) {
		if len(v.pending) == 0 {
			value, err := v.next()
			if err != nil {
				return n, err
			}
			if !fits(value, v.dtype) {
				return n, fmt.Errorf("it has the value %d, which %v cannot hold", int64(value), v.dtype)
			}
			binary.LittleEndian.PutUint64(v.element[:], value)
			v.pending = v.element[:v.dtype.Size()]
		}
		copied := copy(p[n:], v.pending)
		n, v.pending = n+copied, v.pending[copied:]
	}
	return n, nil
}

func (v *typedValues) next() (uint64, error) {
	number, kind := typedField(v.dtype)
	for v.run.pos == v.run.end {
		f, err := v.tensor.next()
		switch {
		case err != nil:
			return 0, err
		case f.isBytes(number):
			v.run = v.tensor.open(f)
		case f.number == number && f.kind == kind:
			return f.value, nil
		}
	}
	return v.run.number(kind)
}

// fits reports whether a value from a typed field is one of the dtype's. Halves
// are there as their bits.
func fits(value uint64, dtype tensor.DType) bool {
	switch v := int32(value); dtype {
	case tensor.Int8:
		return v == int32(int8(v))
	case tensor.Int16:
		return v == int32(int16(v))
	case tensor.Uint8, tensor.Bool:
		return value <= math.MaxUint8
	case tensor.Uint16:
		return value <= math.MaxUint16
	case tensor.Float16, tensor.BFloat16:
		return v >= math.MinInt16 && v <= math.MaxUint16
	case tensor.Uint32:
		return value <= math.MaxUint32
	}
	return true
}

func readStrings(start func() *message, rowLen int) arrayio.ReadFunc {
	m, next := start(), 0
	return func(from, to int) (tensor.Tensor, error) {
		if from*rowLen < next {
			m, next = start(), 0
		}
		data, offsets := []byte{}, []int{0}
		for next < to*rowLen {
			f, err := m.next()
			if err == nil && f.isBytes(tensorStrings) {
				if next++; next > from*rowLen {
					data, err = m.file.Append(data, f.offset, f.size)
					offsets = append(offsets, len(data))
				}
			}
			if err != nil {
				m, next = start(), 0
				return tensor.Tensor{}, err
			}
		}
		return tensor.FromOffsets(tensor.String, data, offsets, len(offsets)-1)
	}
}
