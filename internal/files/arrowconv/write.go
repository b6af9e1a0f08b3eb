package arrowconv

import (
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/files/saveopts"
	"github.com/larderdb/larder/internal/files/table"
	"github.com/larderdb/larder/kv"
)

var arrowTypes = map[tensor.DType]arrow.DataType{
	tensor.Bool: arrow.FixedWidthTypes.Boolean,
	tensor.Int8: arrow.PrimitiveTypes.Int8, tensor.Int16: arrow.PrimitiveTypes.Int16,
	tensor.Int32: arrow.PrimitiveTypes.Int32, tensor.Int64: arrow.PrimitiveTypes.Int64,
	tensor.Uint8: arrow.PrimitiveTypes.Uint8, tensor.Uint16: arrow.PrimitiveTypes.Uint16,
	tensor.Uint32: arrow.PrimitiveTypes.Uint32, tensor.Uint64: arrow.PrimitiveTypes.Uint64,
	tensor.Float16: arrow.FixedWidthTypes.Float16, tensor.BFloat16: arrow.PrimitiveTypes.Float32,
	tensor.Float32: arrow.PrimitiveTypes.Float32, tensor.Float64: arrow.PrimitiveTypes.Float64,
	tensor.String: arrow.BinaryTypes.String, tensor.Bytes: arrow.BinaryTypes.Binary,
}

// Encoder turns a source into record batches.
type Encoder struct {
	Schema  *arrow.Schema
	src     format.Source
	opts    format.Options
	columns []*column
}

// column gathers one field's rows in Arrow's layout.
type column struct {
	field format.Field
	flat  bool      // a fixed-shape tensor: one list holds all of the dimensions
	lists [][]int32 // for each dimension, where each list ends
	items []int32   // where each string ends
	data  []byte
	count int
}

// NewEncoder returns an error if Arrow cannot hold the source's schema.
func NewEncoder(src format.Source, opts format.Options) (*Encoder, error) {
	src, err := saveopts.Source(src, opts)
	if err != nil {
		return nil, err
	}
	e := &Encoder{src: src, opts: opts}
	metadata := table.Metadata(src, opts)
	var fields []arrow.Field
	for _, f := range src.Schema() {
		if f.IsOpen() {
			return nil, fmt.Errorf("field %q has no one dtype and rank, as a column must; export it with --whole to an array format, or to JSON Lines", f.Name)
		}
		size := 1
		for _, d := range f.Shape {
			size *= max(d, 1)
		}
		if size > math.MaxInt32 {
			return nil, fmt.Errorf("field %q: %w", f.Name, &kv.LimitError{What: "element count", Size: int64(size), Limit: math.MaxInt32})
		}
		c := &column{field: f, flat: len(f.Shape) > 0 && slices.Min(f.Shape) > 0 && !f.DType.IsVariable()}
		values := arrowTypes[f.DType]
		if t := timeType(metadata[typePrefix+f.Name]); t != nil && standIns[t.ID()] == f.DType {
			values = t
			delete(metadata, typePrefix+f.Name)
		}
		fields, e.columns = append(fields, c.arrowField(values, size)), append(e.columns, c)
	}
	delete(metadata, "ARROW:schema")
	schemaMetadata := arrow.MetadataFrom(metadata)
	e.Schema = arrow.NewSchema(fields, &schemaMetadata)
	return e, nil
}

// timeType returns the type with the given name, if Arrow and Parquet both hold
// its integers unchanged.
func timeType(name string) arrow.DataType {
	_, zone, _ := strings.Cut(strings.TrimSuffix(name, "]"), ", tz=")
	known := arrow.FixedWidthTypes
	types := []arrow.DataType{known.Date32, known.Time32ms, known.Time64us, known.Time64ns}
	for _, unit := range []arrow.TimeUnit{arrow.Millisecond, arrow.Microsecond, arrow.Nanosecond} {
		types = append(types, &arrow.TimestampType{Unit: unit, TimeZone: zone})
	}
	if i := slices.IndexFunc(types, func(t arrow.DataType) bool { return t.String() == name }); i >= 0 {
		return types[i]
	}
	return nil
}

func (c *column) arrowField(t arrow.DataType, size int) arrow.Field {
	f, metadata := c.field, map[string]string{}
	if c.flat {
		t = arrow.FixedSizeListOf(int32(size), t)
		shape, _ := json.Marshal(tensorType{Shape: f.Shape})
		metadata[ipc.ExtensionTypeKeyName], metadata[ipc.ExtensionMetadataKeyName] = tensorExtension, string(shape)
	} else {
		for _, d := range slices.Backward(f.Shape) {
			if d > 0 {
				t = arrow.FixedSizeListOf(int32(d), t)
			} else { // Parquet's readers fail on fixed lists of no elements
				t = arrow.ListOf(t)
			}
		}
	}
	if f.DType == tensor.BFloat16 || slices.Contains(f.Shape, 0) {
		note, _ := json.Marshal(f)
		metadata[fieldKey] = string(note)
	}
	return arrow.Field{Name: f.Name, Type: t, Nullable: true, Metadata: arrow.MetadataFrom(metadata)}
}

// Encode calls fn with batches of about size bytes, and says how many they
// have. A batch is valid until fn returns.
func (e *Encoder) Encode(size int, fn func(batch arrow.RecordBatch, bytes int) error) (err error) {
	defer Recover(&err)
	rows, bytes := 0, 0
	flush := func() error {
		arrays := make([]arrow.Array, len(e.columns))
		for i, c := range e.columns {
			arrays[i] = array.MakeFromData(c.arrayData(e.Schema.Field(i).Type, rows, 0))
		}
		err := fn(array.NewRecordBatch(e.Schema, arrays, int64(rows)), bytes)
		rows, bytes = 0, 0
		return err
	}
	err = table.Each(e.src, e.opts, func(row []tensor.Tensor) error {
		for i, c := range e.columns {
			if rows == 0 {
				c.reset()
			}
			n, err := c.add(row[i])
			if err != nil {
				return err
			}
			bytes += n
		}
		if rows++; bytes >= min(size, 1<<30) {
			return flush()
		}
		return nil
	})
	if err == nil && rows > 0 {
		err = flush()
	}
	return err
}

func (c *column) reset() {
	if c.lists == nil && !c.flat {
		c.lists = make([][]int32, len(c.field.Shape))
	}
	for i := range c.lists {
		c.lists[i] = append(c.lists[i][:0], 0)
	}
	c.items, c.data, c.count = append(c.items[:0], 0), c.data[:0], 0
}

// add appends a row and returns about how many bytes that took.
func (c *column) add(t tensor.Tensor) (size int, err error) {
	if err := table.CheckNesting(c.field, t); err != nil {
		return 0, err
	}
	data, before, count := t.Bytes(), len(c.data), 1
	for i, ends := range c.lists {
		d := t.Shape()[i]
		if total := max(int(ends[len(ends)-1])+count*d, before+len(data)); total > math.MaxInt32 {
			return 0, fmt.Errorf("field %q: %w", c.field.Name, &kv.LimitError{What: "batch size", Size: int64(total), Limit: math.MaxInt32})
		}
		for range count {
			ends = append(ends, ends[len(ends)-1]+int32(d))
		}
		c.lists[i], size, count = ends, size+4*count, count*d
	}
	switch {
	case t.DType().IsVariable():
		if total := before + len(data); total > math.MaxInt32 {
			return 0, fmt.Errorf("field %q: %w", c.field.Name, &kv.LimitError{What: "batch size", Size: int64(total), Limit: math.MaxInt32})
		}
		for i := range t.Len() {
			c.data = append(c.data, t.Item(i)...)
			c.items = append(c.items, int32(len(c.data)))
		}
		size += 4 * t.Len()
	case t.DType() == tensor.BFloat16:
		for i := 0; i < len(data); i += 2 {
			c.data = append(c.data, 0, 0, data[i], data[i+1])
		}
	default:
		c.data = append(c.data, data...)
	}
	c.count += t.Len()
	return size + len(c.data) - before, nil
}

// arrayData returns the length entries of type t that are inside depth lists.
func (c *column) arrayData(t arrow.DataType, length, depth int) arrow.ArrayData {
	buffers := []*memory.Buffer{nil}
	var children []arrow.ArrayData
	offsets := func(ends []int32) *memory.Buffer { return memory.NewBufferBytes(arrow.Int32Traits.CastToBytes(ends)) }
	switch t := t.(type) {
	case *arrow.FixedSizeListType:
		children = append(children, c.arrayData(t.Elem(), length*int(t.Len()), depth+1))
	case *arrow.ListType:
		buffers = append(buffers, offsets(c.lists[depth]))
		children = append(children, c.arrayData(t.Elem(), int(c.lists[depth][length]), depth+1))
	case *arrow.BooleanType:
		bits := make([]byte, (c.count+7)/8)
		for i, b := range c.data {
			bitutil.SetBitTo(bits, i, b != 0)
		}
		buffers = append(buffers, memory.NewBufferBytes(bits))
	case arrow.BinaryDataType:
		buffers = append(buffers, offsets(c.items), memory.NewBufferBytes(c.data))
	default:
		buffers = append(buffers, memory.NewBufferBytes(c.data))
	}
	return array.NewData(t, length, buffers, children, 0, 0)
}

// ZstdLevel returns zstd's level for one of format.Options, or 0 if that asks
// for something faster.
func ZstdLevel(level int) int {
	return [format.MaxLevel + 1]int{4: 1, 3, 3, 7, 7, 15}[level]
}
