package engine

import (
	"strconv"
	"sync"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/reader"
)

func init() {
	method("reading.open", openReading)
	method("reading.gather", gather)
}

// A reading is some fields of a dataset or a view, and how to convert them.
type reading struct {
	source  reader.Source
	fields  format.Schema
	convert map[string]reader.Conversion
	// batches holds a *reader.Batch for each thread that gathers.
	batches sync.Pool
}

// conversion is Python's Conversion.
type conversion struct {
	DType    tensor.DType
	Divide   number
	Shape    []int
	Pad      *number
	Truncate bool
}

// number is a float64 that comes as text, since JSON has no NaN or infinity.
type number float64

func (n *number) UnmarshalText(text []byte) error {
	value, err := strconv.ParseFloat(string(text), 64)
	*n = number(value)
	return err
}

func openReading(c *call, source reader.Source, args struct {
	Fields  []string
	Convert map[string]conversion
}) (any, error) {
	r := &reading{source: source, convert: conversions(args.Convert)}
	if _, err := r.newBatch(args.Fields); err != nil {
		return nil, err
	}
	r.fields = selected(source.Schema(), args.Fields)
	c.keep(r)
	return nil, nil
}

// newBatch returns a Batch that has its fields, or why they cannot be read or converted.
func (r *reading) newBatch(fields []string) (*reader.Batch, error) {
	b := reader.NewBatch(fields, r.convert)
	return b, r.source.Gather(b, nil)
}

// gather sends the records that have the call's numbers.
func gather(c *call, r *reading, _ none) (any, error) {
	numbers, err := c.ints("numbers")
	if err != nil {
		return nil, err
	}
	b, ok := r.batches.Get().(*reader.Batch)
	if !ok {
		if b, err = r.newBatch(append([]string{}, r.fields.Names()...)); err != nil {
			return nil, err
		}
	}
	defer r.batches.Put(b)
	defer r.lendMemory(c, b, len(numbers))()
	if err := r.source.Gather(b, numbers); err != nil {
		return nil, err
	}
	c.sendBatch(b, r.fields)
	return nil, nil
}

// minLent is the least that a field of a batch must hold for saving its copy to pay.
const minLent = 16 << 10

// lendMemory has the next fill of b, of that many rows, decode large fields straight
// into the reply. The function that it returns empties b and takes the memory back.
func (r *reading) lendMemory(c *call, b *reader.Batch, rows int) (takeBack func()) {
	var lent []string
	for _, f := range r.fields {
		count, err := tensor.Count(f.Shape) // which fails if it is ragged
		size := rows * count * f.DType.Size()
		if _, converted := r.convert[f.Name]; err != nil || converted || size < minLent {
			continue
		}
		if b.DecodeInto(f.Name, c.reserve(size)) == nil {
			lent = append(lent, f.Name)
		}
	}
	return func() {
		for _, name := range lent {
			_ = b.DecodeInto(name, nil) // it succeeded for the same field
		}
	}
}
