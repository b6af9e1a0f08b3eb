package arrowconv

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/files/nested"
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
	root    node
}

// column gathers one field's rows in Arrow's layout.
type column struct {
	*nested.Column
	values  arrow.DataType
	flat    bool    // a fixed-shape tensor: one list holds all of the dimensions
	sibling *column // an earlier one that lies in the same lists, if any
	shared  int     // how many lists they share

	cell  nested.Cell
	lists [][]int32 // for each dimension, where each list ends
	nulls [][]int   // for each depth, which entries are null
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
	columns := nested.Columns(src.Schema(), metadata)
	for _, described := range columns {
		if err := checkField(described.Field); err != nil {
			return nil, err
		}
		c := &column{Column: described, values: arrowTypes[described.DType]}
		if t := timeType(metadata[typePrefix+c.Name]); t != nil && standIns[t.ID()] == c.DType {
			c.values = t
			delete(metadata, typePrefix+c.Name)
		}
		e.columns = append(e.columns, c)
	}
	e.root.plant(e.columns, metadata)
	hub := HubFeatures(metadata)
	var fields []arrow.Field
	for _, n := range e.root.children {
		feature, known := hub[n.name()]
		fields = append(fields, n.arrowField(0, layout{lists: opts.TensorLists || known, hub: feature}))
	}
	if opts.TensorLists {
		describeClasses(metadata, fields)
	}
	maps.DeleteFunc(metadata, func(key, value string) bool { return key == "ARROW:schema" || nested.IsEntry(key, value) })
	schemaMetadata := arrow.MetadataFrom(metadata)
	e.Schema = arrow.NewSchema(fields, &schemaMetadata)
	return e, nil
}

func checkField(f format.Field) error {
	if f.IsOpen() {
		return fmt.Errorf("field %q has no one dtype and rank, as a column must; export it with --whole to an array format, or to JSON Lines", f.Name)
	}
	size := 1
	for _, d := range f.Shape {
		size *= max(d, 1)
	}
	if size > math.MaxInt32 {
		return fmt.Errorf("field %q: %w", f.Name, &kv.LimitError{What: "element count", Size: int64(size), Limit: math.MaxInt32})
	}
	return nil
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

// Encode calls fn with batches of about size bytes, and says how many they
// have. A batch is valid until fn returns.
func (e *Encoder) Encode(size int, fn func(batch arrow.RecordBatch, bytes int) error) (err error) {
	defer Recover(&err)
	rows, bytes := 0, 0
	flush := func() error {
		arrays := make([]arrow.Array, len(e.root.children))
		for i, n := range e.root.children {
			arrays[i] = array.MakeFromData(n.arrayData(e.Schema.Field(i).Type, rows, 0))
		}
		err := fn(array.NewRecordBatch(e.Schema, arrays, int64(rows)), bytes)
		rows, bytes = 0, 0
		return err
	}
	err = table.EachSample(e.src, e.opts, func(sample format.Sample) error {
		for _, c := range e.columns {
			if rows == 0 {
				c.reset()
			}
			n, err := c.add(sample, rows)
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
	if c.nulls == nil {
		c.lists, c.nulls = make([][]int32, len(c.Shape)), make([][]int, len(c.Shape)+1)
	}
	for depth := range c.lists {
		c.lists[depth] = append(c.lists[depth][:0], 0)
	}
	clear(c.nulls)
	c.items, c.data, c.count = append(c.items[:0], 0), c.data[:0], 0
}

// add appends the numbered row of a batch, and returns about how many bytes that took.
func (c *column) add(sample format.Sample, row int) (size int, err error) {
	t := sample[c.Name]
	if !c.flat && !c.IsPresence() {
		if size, err = c.addLists(sample, row); err != nil {
			return 0, err
		}
		t = c.cell.Values
	}
	data, before := t.Bytes(), len(c.data)
	if total := before + len(data); total > math.MaxInt32 && !c.flat {
		return 0, c.tooLarge(total)
	}
	switch {
	case t.DType().IsVariable():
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

// addLists appends a row's lists and nulls, and leaves its elements in the cell.
func (c *column) addLists(sample format.Sample, row int) (size int, err error) {
	if !c.Uneven {
		if err := table.CheckNesting(c.Field, sample[c.Name]); err != nil {
			return 0, err
		}
	}
	if err := c.Get(sample, &c.cell); err != nil {
		return 0, err
	}
	if _, err := c.cell.DropFillers(); err != nil {
		return 0, err
	}
	if c.sibling != nil && !slices.EqualFunc(c.cell.Lengths[:c.shared], c.sibling.cell.Lengths[:c.shared], slices.Equal) {
		return 0, fmt.Errorf("fields %q and %q are members of the same structs, but differ in length; leave one out with --fields", c.sibling.Name, c.Name)
	}
	before := row // the entries at the depth in earlier rows
	for depth, nulls := range c.cell.Nulls {
		for _, position := range nulls {
			c.nulls[depth] = append(c.nulls[depth], before+position)
		}
		if depth == len(c.lists) {
			break
		}
		ends := c.lists[depth]
		before = int(ends[len(ends)-1])
		if total := before + c.cell.Entries(depth+1); total > math.MaxInt32 {
			return 0, c.tooLarge(total)
		}
		for _, n := range c.cell.Lengths[depth] {
			ends = append(ends, ends[len(ends)-1]+int32(n))
		}
		c.lists[depth] = ends
		size += 4 * len(c.cell.Lengths[depth])
	}
	return size, nil
}

func (c *column) tooLarge(size int) error {
	return fmt.Errorf("field %q: %w", c.Name, &kv.LimitError{What: "batch size", Size: int64(size), Limit: math.MaxInt32})
}

// ZstdLevel returns zstd's level for one of format.Options, or 0 if that asks
// for something faster.
func ZstdLevel(level int) int {
	return [format.MaxLevel + 1]int{4: 1, 3, 3, 7, 7, 15}[level]
}
