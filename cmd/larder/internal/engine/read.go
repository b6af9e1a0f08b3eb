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
	r := &reading{source: source, convert: map[string]reader.Conversion{}}
	for name, given := range args.Convert {
		made := reader.Conversion{DType: given.DType, Divide: float64(given.Divide), Shape: given.Shape}
		if given.Pad != nil {
			made.Pad, made.PadValue = true, float64(*given.Pad)
		}
		r.convert[name] = made
	}
	r.batches.New = func() any { return reader.NewBatch(args.Fields, r.convert) }

	// Gathering no records checks the fields and their conversions.
	if err := source.Gather(r.batches.Get().(*reader.Batch), nil); err != nil {
		return nil, err
	}
	schema := source.Schema()
	for _, name := range args.Fields {
		r.fields = append(r.fields, schema[schema.Index(name)])
	}
	c.keep(r)
	return nil, nil
}

// gather sends the records that have the call's numbers.
func gather(c *call, r *reading, _ none) (any, error) {
	numbers, err := c.ints("numbers")
	if err != nil {
		return nil, err
	}
	b := r.batches.Get().(*reader.Batch)
	defer r.batches.Put(b)
	if err := r.source.Gather(b, numbers); err != nil {
		return nil, err
	}
	c.sendBatch(b, r.fields)
	return nil, nil
}
