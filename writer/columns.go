package writer

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/dataset/record"
	"github.com/larderdb/larder/kv"
)

// Column is one field of many records.
type Column struct {
	// Values has the records along its first axis.
	Values tensor.Tensor
	// Offsets is for a field whose own first axis varies in length. Record i then has
	// the entries of Values from Offsets[i] up to Offsets[i+1].
	Offsets []int
	// Rows is for any other field whose shape varies. It has a tensor for each record,
	// in place of Values.
	Rows []tensor.Tensor
}

// Columns holds many records, by field name.
type Columns map[string]Column

// Len returns the number of records, or an error unless all columns agree on it.
func (c Columns) Len() (int, error) {
	names := slices.AppendSeq(make([]string, 0, len(c)), maps.Keys(c))
	if len(names) == 0 {
		return 0, errors.New("there are no fields")
	}
	slices.Sort(names) // so that the same columns give the same error
	n := 0
	for i, name := range names {
		rows, err := c[name].len()
		if err != nil {
			return 0, fmt.Errorf("field %q: %w", name, err)
		}
		if i > 0 && rows != n {
			return 0, fmt.Errorf("unequal lengths: field %q has %d rows, and field %q has %d", names[0], n, name, rows)
		}
		n = rows
	}
	return n, nil
}

func (c Column) len() (int, error) {
	shape, last := c.Values.Shape(), len(c.Offsets)-1
	switch {
	case c.Rows != nil:
		return len(c.Rows), nil
	case c.Values.Err() != nil:
		return 0, c.Values.Err()
	case len(shape) == 0:
		return 0, errors.New("a scalar has no first axis to count rows by")
	case c.Offsets == nil:
		return shape[0], nil
	case last < 0 || c.Offsets[0] != 0 || c.Offsets[last] != shape[0] || !slices.IsSorted(c.Offsets):
		return 0, fmt.Errorf("its offsets must rise from 0 to %d", shape[0])
	}
	return last, nil
}

func (c Column) row(i int) tensor.Tensor {
	switch {
	case c.Rows != nil:
		return c.Rows[i]
	case c.Offsets != nil:
		return c.Values.Rows(c.Offsets[i], c.Offsets[i+1])
	}
	return c.Values.Row(i)
}

// PutColumns is [Writer.PutBatch] for records that are held a field at a time,
// and is faster for small ones. There is a key for each record, or keys is nil.
//
// If these are the dataset's first records and it has no declared schema, a column
// with Offsets or Rows makes a field whose first axis is ragged, as is any other axis
// on which its Rows differ.
func (w *Writer) PutColumns(keys []string, columns Columns) error {
	return w.timer.around(func() error { return w.putColumns(keys, columns) })
}

func (w *Writer) putColumns(keys []string, columns Columns) error {
	n, err := columns.Len()
	if err == nil && keys != nil && len(keys) != n {
		err = fmt.Errorf("there are %d keys for %d records", len(keys), n)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", w.path, err)
	}
	if keys == nil {
		keys = make([]string, n)
	}
	p := w.settled.Load()
	if p != nil {
		if stacks, ok := p.stacks(keys, columns); ok {
			return p.writeStacks(w.store, keys, stacks)
		}
	}
	// Samples serve all else, and so there is one wording of each refusal.
	buffer, _ := w.samples.Get().(*sampleBuffer)
	if buffer == nil {
		buffer = new(sampleBuffer)
	}
	defer w.samples.Put(buffer)
	defer buffer.clear(n)
	records := buffer.fill(keys, columns)
	if p != nil {
		return p.write(w.store, records)
	}
	return w.begin(records, columns.schema(records))
}

// schema returns the fields that the columns' records suggest, or nil if they suggest none.
func (c Columns) schema(records []Record) format.Schema {
	if len(records) == 0 {
		return nil
	}
	schema, err := format.SchemaOf(records[0].Sample)
	if err != nil {
		return nil // the first sample is then refused for the same cause
	}
	for _, f := range schema {
		column := c[f.Name]
		if len(f.Shape) > 0 && (column.Offsets != nil || column.Rows != nil) {
			f.Shape[0] = format.Ragged
		}
		for _, row := range column.Rows {
			for axis, length := range row.Shape() {
				if axis < len(f.Shape) && length != f.Shape[axis] {
					f.Shape[axis] = format.Ragged
				}
			}
		}
	}
	return schema
}

// stacks returns the columns in the schema's order, if they are acceptable and
// are stored just as they are.
func (p *plan) stacks(keys []string, columns Columns) ([]record.Stack, bool) {
	reserved := func(key string) bool { return strings.HasPrefix(key, kv.ReservedPrefix) }
	if p.encoding != 0 || len(columns) != len(p.schema) || slices.ContainsFunc(keys, reserved) {
		return nil, false
	}
	stacks, total := make([]record.Stack, len(p.schema)), 0
	for i, f := range p.schema {
		c, ok := columns[f.Name]
		if !ok || c.Rows != nil {
			return nil, false
		}
		if stacks[i], ok = p.book.Stack(i, c.Values, c.Offsets); !ok {
			return nil, false
		}
		total += stacks[i].Size()
	}
	return stacks, total <= record.MaxSize
}

func (p *plan) writeStacks(to kv.Writer, keys []string, stacks []record.Stack) error {
	s, err := p.take()
	if err != nil {
		return err
	}
	defer p.spare.Put(s)
	out := slices.Grow(s.records[:0], len(keys))[:len(keys)]
	defer clear(out)
	s.records, s.payloads = out, s.payloads[:0]
	for row, key := range keys {
		start := len(s.payloads)
		s.payloads = record.AppendRaw(s.payloads, stacks, row)
		out[row] = kv.Record{Key: keyBytes(key), Value: s.payloads[start:]}
	}
	s.repoint(out)
	return to.WriteBatch(out)
}

// sampleBuffer keeps the maps of samples from one batch to the next.
type sampleBuffer []Record

// fill returns the columns as records, which share their memory.
func (b *sampleBuffer) fill(keys []string, columns Columns) []Record {
	for len(*b) < len(keys) {
		*b = append(*b, Record{Sample: make(Sample, len(columns))})
	}
	records := (*b)[:len(keys)]
	for i, key := range keys {
		records[i].Key = key
	}
	for name, c := range columns {
		c.Values = c.Values.Reshape(c.Values.Shape()...) // a strided one is copied here, once
		for i := range records {
			records[i].Sample[name] = c.row(i)
		}
	}
	return records
}

// clear lets go of the caller's memory in the first n records.
func (b *sampleBuffer) clear(n int) {
	for _, r := range (*b)[:n] {
		clear(r.Sample)
	}
}
