package record

import (
	"encoding/binary"
	"fmt"
	"math/bits"
	"slices"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/codec"
	"github.com/larderdb/larder/format/tensor"
)

// Encoder makes payloads in one encoding.
type Encoder struct {
	book    *Codebook
	number  int
	chains  []*codec.Chain
	coded   []byte
	scratch codec.Scratch
}

// NewEncoder returns an Encoder for the encoding of that number.
func (c *Codebook) NewEncoder(number int) (*Encoder, error) {
	chains, err := c.chains(number)
	if err != nil {
		return nil, err
	}
	return &Encoder{book: c, number: number, chains: chains}, nil
}

// Append appends the sample's payload to dst, in encoding 0 if that is no
// larger. If the sample does not fit the schema it returns dst as it was and
// the error of [format.Schema.Check], and the Encoder stays usable.
func (e *Encoder) Append(dst []byte, sample format.Sample) ([]byte, error) {
	out, saved, err := e.append(dst, sample, e.number, e.chains)
	if err == nil && e.chains != nil && saved <= 0 {
		out, _, err = e.append(out[:len(dst)], sample, 0, nil)
	}
	if err != nil {
		return dst, err
	}
	return out, nil
}

// append also returns how much shorter the payload is than in encoding 0.
func (e *Encoder) append(dst []byte, sample format.Sample, number int, chains []*codec.Chain) ([]byte, int, error) {
	fields := e.book.fields
	if len(sample) != len(fields) {
		return nil, 0, e.book.schema.Check(sample)
	}
	dst = binary.AppendUvarint(dst, uint64(number))
	saved, total := 1-uvarintLen(number), 0
	for i := range fields {
		f := &fields[i]
		t := sample[f.Name]
		if chains == nil && f.size > 0 && f.size <= MaxSize-total && t.DType() == f.DType && slices.Equal(t.Shape(), f.Shape) {
			if data := t.Bytes(); len(data) == f.size { // an invalid tensor has none
				dst, total = append(dst, data...), total+f.size
				continue
			}
		}
		if f.Check(t) != nil {
			return nil, 0, e.book.schema.Check(sample)
		}
		size := t.Len() * t.DType().Size()
		if t.DType().IsVariable() {
			size = len(t.Bytes())
		}
		if size > MaxSize-total {
			return nil, 0, fmt.Errorf("field %q: %w", f.Name, tooLarge(total, size))
		}
		total += size
		if f.size < 0 {
			dst = appendHeader(dst, f, t)
		}
		if chains == nil || chains[i] == nil || size == 0 {
			dst = append(dst, t.Bytes()...)
			continue
		}
		var err error
		if e.coded, err = chains[i].Encode(e.coded[:0], t, &e.scratch); err != nil {
			return nil, 0, fmt.Errorf("field %q: %w", f.Name, err)
		}
		start := len(dst)
		if i < len(fields)-1 {
			dst = binary.AppendUvarint(dst, uint64(len(e.coded)))
		}
		dst = append(dst, e.coded...)
		saved += size - (len(dst) - start)
	}
	return dst, saved, nil
}

// appendHeader appends what the schema leaves unsaid about t.
func appendHeader(dst []byte, f *field, t tensor.Tensor) []byte {
	if f.IsOpen() {
		dst = append(dst, byte(t.DType()), byte(len(t.Shape())))
	}
	for axis, d := range t.Shape() {
		if f.IsOpen() || f.Shape[axis] == format.Ragged {
			dst = binary.AppendUvarint(dst, uint64(d))
		}
	}
	if t.DType().IsVariable() {
		for i := range t.Len() {
			dst = binary.AppendUvarint(dst, uint64(len(t.Item(i))))
		}
	}
	return dst
}

func uvarintLen(n int) int { return (bits.Len(uint(n)|1) + 6) / 7 }
