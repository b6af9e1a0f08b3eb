package writer

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/dataset/record"
	"github.com/larderdb/larder/kv"
)

// Column is one field of many records, in one of two forms.
type Column struct {
	// Stacked has the records along its first axis.
	Stacked tensor.Tensor
	// Rows has a tensor for each record, for a field whose shape varies. Stacked
	// is used only if Rows is nil.
	Rows []tensor.Tensor
}

// Columns holds many records, by field name.
type Columns map[string]Column

// Len returns the number of records, or an error unless all columns agree on it.
func (c Columns) Len() (int, error) {
	n, first := -1, ""
	for _, name := range slices.Sorted(maps.Keys(c)) {
		rows, err := c[name].len()
		switch {
		case err != nil:
			return 0, fmt.Errorf("field %q: %w", name, err)
		case n < 0:
			n, first = rows, name
		case rows != n:
			return 0, fmt.Errorf("unequal lengths: field %q has %d rows, and field %q has %d", first, n, name, rows)
		}
	}
	if n < 0 {
		return 0, errors.New("there are no fields")
	}
	return n, nil
}

func (c Column) len() (int, error) {
	switch {
	case c.Rows != nil:
		return len(c.Rows), nil
	case c.Stacked.Err() != nil:
		return 0, c.Stacked.Err()
	case len(c.Stacked.Shape()) == 0:
		return 0, errors.New("a scalar has no first axis to count rows by")
	}
	return c.Stacked.Shape()[0], nil
}

// PutColumns is [Writer.PutBatch] for records that are held a field at a time,
// and is faster for small ones. There is a key for each record, or keys is nil.
func (w *Writer) PutColumns(keys []string, columns Columns) error {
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
	if p := w.settled.Load(); p != nil {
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
	return w.PutBatch(buffer.fill(keys, columns))
}

// stacks returns the columns in the schema's order, if they are acceptable and
// are stored just as they are.
func (p *plan) stacks(keys []string, columns Columns) ([]record.Stack, bool) {
	reserved := func(key string) bool { return strings.HasPrefix(key, kv.ReservedPrefix) }
	if p.encoding != 0 || len(p.texts) > 0 || len(columns) != len(p.schema) || slices.ContainsFunc(keys, reserved) {
		return nil, false
	}
	stacks, total := make([]record.Stack, len(p.schema)), 0
	for i, f := range p.schema {
		c, ok := columns[f.Name]
		if !ok {
			return nil, false
		}
		stack, size, ok := p.book.Stack(i, c.Stacked, c.Rows)
		if !ok || size > record.MaxSize-total {
			return nil, false
		}
		stacks[i], total = stack, total+size
	}
	return stacks, true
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
		s.payloads = p.book.AppendRaw(s.payloads, stacks, row)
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
		stacked := c.Stacked.Reshape(c.Stacked.Shape()...) // a strided one is copied here, once
		for i := range records {
			if c.Rows != nil {
				records[i].Sample[name] = c.Rows[i]
			} else {
				records[i].Sample[name] = stacked.Row(i)
			}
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
