// Package record turns samples into the payloads that a store holds, and
// payloads into samples or the columns of a batch. docs/codecs.md gives the bytes.
//
// A payload starts with the number of its encoding, which says what chain of
// codecs each field went through. Encoding 0 stores every field raw and needs no
// definition. [Train] makes the definitions of others, and a [Codebook] holds a
// store's schema and definitions.
//
// A Codebook and a [Decoder] are immutable and safe for concurrent use. An
// [Encoder] and a [Column] belong to one goroutine at a time. Nothing here keeps
// or points into a payload, a definition or a sample after the call returns.
package record

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/codec"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/kv"
)

// Limits on what is encoded and decoded.
const (
	// MaxSize is the most bytes in the elements of one sample, all fields together.
	MaxSize = 1<<31 - 1
	// MaxEncoding is the highest number of an encoding.
	MaxEncoding = 1<<16 - 1
	// MaxSchemaSize is the most bytes in a marshalled schema.
	MaxSchemaSize = 32 << 20
	// MaxDefinitionSize is the most bytes in the definition of an encoding.
	MaxDefinitionSize = 16 << 20
)

// ErrUnknownEncoding means that the Codebook has no encoding of that number.
var ErrUnknownEncoding = errors.New("unknown encoding")

// Codebook is a schema and the encodings of one store.
type Codebook struct {
	schema format.Schema
	fields []field
	// encodings has a chain for each field, nil for a raw one.
	encodings map[int][]*codec.Chain
	// first is encodings[1], which most coded records use.
	first []*codec.Chain
}

// field is a field of the schema and what follows from it.
type field struct {
	format.Field
	// size is the bytes in the field's elements, or -1 if that varies by record.
	size int
	// If one dimension is all that varies, step is the elements for each unit of
	// it, and axis is which. Otherwise step is 0.
	step, axis int
	// With a step, entry is its bytes, and maxLength the most units that a sample can have.
	entry, maxLength int
	// isNumeric says that any bytes are valid elements.
	isNumeric bool
	// kind is equal in fields that have the same size, dtype and rank.
	kind int64
}

func newField(f format.Field) field {
	made := field{Field: f, size: -1, isNumeric: f.DType.IsInteger() || f.DType.IsFloat()}
	width, axis := f.DType.Size(), slices.Index(f.Shape, format.Ragged)
	shape := f.Shape
	if axis >= 0 {
		shape = slices.Delete(slices.Clone(shape), axis, axis+1)
	}
	switch n, err := tensor.Count(shape); {
	case err != nil || width == 0 || axis >= 0 && n > MaxSize/width:
	case axis >= 0:
		made.step, made.axis = n, axis
		made.entry, made.maxLength = n*width, MaxSize/max(n*width, 1)
	default:
		made.size = n * width
	}
	made.kind = int64(made.size)<<16 | int64(f.DType)<<8 | int64(len(f.Shape))
	return made
}

// NewCodebook returns a Codebook that has only encoding 0.
func NewCodebook(schema format.Schema) (*Codebook, error) {
	if err := schema.Validate(); err != nil {
		return nil, err
	}
	c := &Codebook{schema: slices.Clone(schema), fields: make([]field, len(schema))}
	total := 0
	for i, f := range schema {
		f.Shape = slices.Clone(f.Shape)
		c.schema[i], c.fields[i] = f, newField(f)
		size := max(c.fields[i].size, 0)
		if size > MaxSize-total {
			return nil, fmt.Errorf("field %q: %w", f.Name, tooLarge(total, size))
		}
		total += size
	}
	return c, nil
}

func tooLarge(sofar, more int) error {
	size := min(uint64(sofar)+uint64(more), 1<<63-1)
	return &kv.LimitError{What: "sample size", Size: int64(size), Limit: MaxSize}
}

// Schema returns the schema. The caller must not change it.
func (c *Codebook) Schema() format.Schema { return c.schema }

// With returns a Codebook that also has the encoding with that definition,
// which [Train] made. The number must be new, from 1 to [MaxEncoding]. A codec
// that this version lacks gives an error that matches [kv.ErrVersion].
func (c *Codebook) With(number int, definition []byte) (*Codebook, error) {
	if number < 1 || number > MaxEncoding {
		return nil, fmt.Errorf("encoding number %d is not from 1 to %d", number, MaxEncoding)
	}
	if c.encodings[number] != nil {
		return nil, fmt.Errorf("encoding %d is already defined", number)
	}
	chains, err := parseDefinition(c.schema, definition)
	if err != nil {
		return nil, fmt.Errorf("encoding %d: %w", number, err)
	}
	with := *c
	with.encodings = map[int][]*codec.Chain{number: chains}
	maps.Copy(with.encodings, c.encodings)
	with.first = with.encodings[1]
	return &with, nil
}

// Chains names each field's chain in an encoding, such as "delta+zstd" or "raw".
// It returns nil if there is no such encoding.
func (c *Codebook) Chains(number int) []string {
	chains, err := c.chains(number)
	if err != nil {
		return nil
	}
	names := make([]string, len(c.fields))
	for i := range names {
		names[i] = "raw"
		if chains != nil && chains[i] != nil {
			names[i] = chains[i].String()
		}
	}
	return names
}

// chains returns an encoding's chains, and nil for encoding 0.
func (c *Codebook) chains(number int) ([]*codec.Chain, error) {
	if number == 0 {
		return nil, nil
	}
	if number == 1 && c.first != nil {
		return c.first, nil
	}
	if chains := c.encodings[number]; chains != nil {
		return chains, nil
	}
	return nil, fmt.Errorf("%w %d", ErrUnknownEncoding, number)
}
