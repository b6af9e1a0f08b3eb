package reader

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/dataset/record"
)

// Batch holds many records as one contiguous tensor for each field. It reuses its
// memory, so what its methods return is valid until it is filled again. Many
// goroutines may read a Batch while none fills it. The zero value is an empty
// Batch that takes all fields as they are stored.
type Batch struct {
	wanted      []string
	conversions map[string]Conversion

	// schema is the one that columns and outputs were made for.
	schema  *codebook
	columns []record.Column
	outputs []output
	places  map[string]int // of the columns, by name

	keys    []byte
	keyEnds []int
	numbers []int

	// Set by Batches.
	state   *State
	index   int
	repeats int

	gatherer *gatherer
	buffers  viewBuffers
}

// NewBatch returns an empty Batch for [Dataset.Gather] and [Dataset.Lookup] to
// fill. It takes the named fields: all of them if fields is nil, and none, so only
// keys, if it is empty but not nil. It converts those that convert names.
func NewBatch(fields []string, convert map[string]Conversion) *Batch {
	b := &Batch{wanted: slices.Clone(fields), conversions: make(map[string]Conversion, len(convert))}
	for name, c := range convert {
		c.Shape = slices.Clone(c.Shape)
		b.conversions[name] = c
	}
	return b
}

// bind makes the columns for a schema, unless the Batch has them.
func (b *Batch) bind(schema *codebook) error {
	if b.schema != nil && b.schema.fields == schema.fields {
		return nil
	}
	fields, names := schema.Schema(), b.wanted
	if names == nil {
		names = fields.Names()
	}
	places := make(map[string]int, len(names))
	for k, name := range names {
		if _, twice := places[name]; twice {
			return fmt.Errorf("field %q is asked for twice", name)
		}
		places[name] = k
	}
	for _, name := range slices.Sorted(maps.Keys(b.conversions)) {
		if _, ok := places[name]; !ok {
			return fmt.Errorf("a conversion is given for field %q, but the batch has %q", name, names)
		}
	}
	columns, outputs := make([]record.Column, len(names)), make([]output, len(names))
	for k, name := range names {
		i, ok := schema.positions[name]
		if !ok {
			return fmt.Errorf("field %q is not in the schema, which has %q", name, fields.Names())
		}
		var err error
		if outputs[k], err = newOutput(fields[i], b.conversions[name]); err != nil {
			return fmt.Errorf("converting field %v: %w", fields[i], err)
		}
		columns[k] = record.NewColumn(fields[i])
	}
	b.schema = schema
	b.columns, b.outputs, b.places = columns, outputs, places
	b.gatherer = nil
	return nil
}

// reset empties the Batch and keeps its memory.
func (b *Batch) reset() {
	for k := range b.columns {
		b.columns[k].Reset()
		b.outputs[k].values = tensor.Tensor{}
	}
	b.keys, b.keyEnds, b.numbers = b.keys[:0], b.keyEnds[:0], b.numbers[:0]
	b.state, b.repeats = nil, 0
}

// finish makes the tensors of the filled columns.
func (b *Batch) finish() error {
	for k := range b.columns {
		if err := b.outputs[k].fill(&b.columns[k]); err != nil {
			err = fmt.Errorf("converting field %v: %w", b.columns[k].Field(), err)
			if e, ok := errors.AsType[rowError](err); ok {
				return fmt.Errorf("%s: %w", b.name(e.row), err)
			}
			return err
		}
	}
	return nil
}

// name says where record i is in the dataset, since its place in a shuffled batch
// would not help to find it.
func (b *Batch) name(i int) string {
	switch key := b.Key(i); {
	case i >= len(b.numbers):
		return fmt.Sprintf("key %.200q", key)
	case len(key) == 0:
		return fmt.Sprintf("record %d", b.numbers[i])
	default:
		return fmt.Sprintf("record %d, key %.200q", b.numbers[i], key)
	}
}

// Len returns the number of records.
func (b *Batch) Len() int { return len(b.keyEnds) }

// column returns the index of a field's column, or -1.
func (b *Batch) column(name string) int {
	if k, ok := b.places[name]; ok {
		return k
	}
	return -1
}

func (b *Batch) missing(name string) tensor.Tensor {
	names := make([]string, len(b.columns))
	for k := range names {
		names[k] = b.columns[k].Name
	}
	return tensor.Invalid(fmt.Errorf("field %q is not in the batch, which has %q", name, names))
}

// Field returns a field of all records, of shape [Len, the field's shape...]. For
// a ragged field that is not padded it returns a vector of all elements, which
// [Batch.Offsets] divides. If there is no such field, or it is open and so must be
// read with [Batch.Row], the tensor is invalid and says why.
func (b *Batch) Field(name string) tensor.Tensor {
	if k := b.column(name); k >= 0 {
		return b.outputs[k].values
	}
	return b.missing(name)
}

// Offsets returns Len+1 running counts of a ragged field's elements, without any
// padding: record i has those from entry i up to entry i+1. It is nil for other fields.
func (b *Batch) Offsets(name string) []int {
	if k := b.column(name); k >= 0 && b.columns[k].IsRagged() {
		return b.columns[k].Offsets()
	}
	return nil
}

// Row returns a field of record i, converted but not padded. If there is none, the
// tensor is invalid and says why.
func (b *Batch) Row(name string, i int) tensor.Tensor {
	if k := b.column(name); k >= 0 {
		return b.outputs[k].row(&b.columns[k], i)
	}
	return b.missing(name)
}

// StoredSize returns the bytes that a field of the records takes in their stores,
// after compression. It is 0 if there is no such field. A [Mix] does not keep count.
func (b *Batch) StoredSize(name string) int {
	if k := b.column(name); k >= 0 {
		return b.columns[k].StoredSize()
	}
	return 0
}

// Key returns the key of record i. It is empty if there is none. The bytes are the
// Batch's own, so asking costs nothing.
func (b *Batch) Key(i int) []byte {
	if i < 0 || i >= len(b.keyEnds) {
		return nil
	}
	start := 0
	if i > 0 {
		start = b.keyEnds[i-1]
	}
	return b.keys[start:b.keyEnds[i]:b.keyEnds[i]]
}

// Numbers returns the records' numbers. It is empty after [Dataset.Lookup].
func (b *Batch) Numbers() []int { return b.numbers }

// Repeats returns how many records at the end of the Batch are there only because
// of [PadLast]. Leave them out of a score.
func (b *Batch) Repeats() int { return b.repeats }

// State returns what resumes the epoch at the batch after this one. It is the zero
// State unless [Dataset.Batches] filled the Batch.
func (b *Batch) State() State {
	if b.state == nil {
		return State{}
	}
	s := b.state.clone()
	s.Batch = b.index + 1
	return s
}

// Clone returns a copy that is not changed when b is filled again.
func (b *Batch) Clone() *Batch {
	c := *b
	c.buffers = viewBuffers{}
	c.keys, c.keyEnds, c.numbers = slices.Clone(b.keys), slices.Clone(b.keyEnds), slices.Clone(b.numbers)
	c.columns, c.outputs, c.gatherer = make([]record.Column, len(b.columns)), make([]output, len(b.outputs)), nil
	for k := range b.columns {
		c.columns[k] = b.columns[k].Clone()
		c.outputs[k] = output{conversion: b.outputs[k].conversion}
	}
	_ = c.finish() // it succeeded on the same rows
	return &c
}
