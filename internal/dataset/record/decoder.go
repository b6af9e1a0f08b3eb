package record

import (
	"errors"
	"fmt"
	"math"
	"math/bits"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/codec"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/sys/simd"
	"github.com/larderdb/larder/kv"
)

var (
	errShort = errors.New("the payload ends too soon")
	errBool  = errors.New("a bool element is neither 0 nor 1")
)

// Decoder decodes a choice of fields from payloads of any of its Codebook's
// encodings. Working memory is in the columns, so goroutines may share one.
type Decoder struct {
	book   *Codebook
	chosen []int // by column, the field
	column []int // by field, the column or -1

	// If the schema fixes every size and no chosen field needs checking, a raw
	// payload has rawSize bytes, and spans says where each column's are.
	rawSize int
	spans   []span
}

type span struct{ start, size int }

// NewDecoder returns a Decoder of the fields at those positions in the schema,
// or of all fields if that is nil.
func (c *Codebook) NewDecoder(fields []int) (*Decoder, error) {
	d := &Decoder{book: c, chosen: append([]int{}, fields...), column: make([]int, len(c.fields))}
	for i := range c.fields {
		d.column[i] = -1
		if fields == nil {
			d.chosen = append(d.chosen, i)
		}
	}
	for k, i := range d.chosen {
		if i < 0 || i >= len(c.fields) {
			return nil, fmt.Errorf("no field %d among %d", i, len(c.fields))
		}
		if d.column[i] >= 0 {
			return nil, fmt.Errorf("field %q is chosen twice", c.fields[i].Name)
		}
		d.column[i] = k
	}
	d.rawSize, d.spans = 1, make([]span, len(d.chosen))
	for i, f := range c.fields {
		k := d.column[i]
		if f.size < 0 || k >= 0 && f.DType == tensor.Bool {
			d.rawSize, d.spans = -1, nil
			break
		}
		if k >= 0 {
			d.spans[k] = span{d.rawSize, f.size}
		}
		d.rawSize += f.size
	}
	return d, nil
}

// NewColumns returns an empty Column for each chosen field. They also suit a
// Decoder of another Codebook that chooses equal fields in the same order.
func (d *Decoder) NewColumns() []Column {
	columns := make([]Column, len(d.chosen))
	for k, i := range d.chosen {
		columns[k].field = d.book.fields[i]
	}
	return columns
}

// Decode adds a row to each column, which must be those of the chosen fields in
// their order. After an error the columns hold what they held before.
func (d *Decoder) Decode(payload []byte, columns []Column) error {
	return d.add(payload, columns, false)
}

// add is Decode, or with later set, Start.
func (d *Decoder) add(payload []byte, columns []Column, later bool) error {
	if len(columns) != len(d.chosen) {
		return fmt.Errorf("got %d columns for %d fields", len(columns), len(d.chosen))
	}
	if len(payload) != d.rawSize || payload[0] != 0 {
		return d.decode(payload, columns, later)
	}
	for k, s := range d.spans {
		if columns[k].size != s.size {
			return d.decode(payload, columns, later)
		}
	}
	for k, s := range d.spans {
		c := &columns[k]
		if dst := c.extend(s.size); len(dst) == 1 {
			dst[0] = payload[s.start]
		} else {
			c.Copier.Copy(dst, payload[s.start:][:s.size])
		}
		c.rows++
	}
	return nil
}

// Sample returns the chosen fields of one payload, in memory that the caller owns.
func (d *Decoder) Sample(payload []byte) (format.Sample, error) {
	if len(payload) == d.rawSize && payload[0] == 0 {
		return d.rawSample(payload), nil
	}
	var few [4]Column
	columns := few[:0]
	for _, i := range d.chosen {
		columns = append(columns, Column{field: d.book.fields[i]})
	}
	if err := d.Decode(payload, columns); err != nil {
		return nil, err
	}
	sample := make(format.Sample, len(columns))
	for k := range columns {
		sample[columns[k].Name] = columns[k].Row(0)
	}
	return sample, nil
}

func (d *Decoder) rawSample(payload []byte) format.Sample {
	sample := make(format.Sample, len(d.spans))
	for k, s := range d.spans {
		f, src := &d.book.fields[d.chosen[k]], payload[s.start:s.start+s.size]
		data := make([]byte, len(src)) // its size is a multiple of the dtype's, so it is aligned
		copy(data, src)
		sample[f.Name] = newTensor(f.DType, data, nil, f.Shape)
	}
	return sample
}

// Encoding returns the number of a payload's encoding.
func Encoding(payload []byte) (int, error) {
	number, _, ok := uvarint(payload)
	if !ok {
		return 0, errShort
	}
	return number, nil
}

func (d *Decoder) decode(payload []byte, columns []Column, later bool) error {
	number, rest, ok := uvarint(payload)
	if !ok {
		return errShort
	}
	chains, err := d.book.chains(number)
	if err != nil {
		return err
	}
	var h header
	fields, total := d.book.fields, 0
	for i := range fields {
		f, section := &fields[i], len(rest)
		if h.size = f.size; f.step > 0 {
			if h.length, rest, ok = uvarint(rest); !ok {
				return d.undo(columns, i, errShort)
			}
			size := int64(min(h.length, MaxSize)) * int64(f.step*f.DType.Size())
			if h.length > MaxSize || size > MaxSize {
				return d.undo(columns, i, &kv.LimitError{What: "sample size", Size: max(size, int64(h.length)), Limit: MaxSize})
			}
			h.dtype, h.count, h.size = f.DType, h.length*f.step, int(size)
		} else if f.size < 0 {
			if rest, err = h.parse(f, rest); err != nil {
				return d.undo(columns, i, err)
			}
		}
		if h.size > MaxSize-total {
			return d.undo(columns, i, tooLarge(total, h.size))
		}
		total += h.size
		stored := h.size
		var chain *codec.Chain
		if chains != nil && chains[i] != nil && h.size > 0 {
			chain = chains[i]
			if stored = len(rest); i < len(fields)-1 {
				stored, rest, ok = uvarint(rest)
			}
		}
		if !ok || stored > len(rest) {
			return d.undo(columns, i, errShort)
		}
		if i == len(fields)-1 && stored < len(rest) {
			return d.undo(columns, i, fmt.Errorf("%d bytes follow the last field", len(rest)-stored))
		}
		if k := d.column[i]; k >= 0 {
			if err := columns[k].add(f, &h, chain, rest[:stored], later); err != nil {
				return d.undo(columns, i, err)
			}
			columns[k].excess += section - len(rest) + stored - max(f.size, 0)
		}
		rest = rest[stored:]
	}
	return nil
}

// undo removes the rows that the fields before the failed one have added.
func (d *Decoder) undo(columns []Column, failed int, err error) error {
	for _, k := range d.column[:failed] {
		if k >= 0 {
			columns[k].truncate(columns[k].rows - 1)
		}
	}
	return fmt.Errorf("field %q: %w", d.book.fields[failed].Name, err)
}

// add decodes one row, now or perhaps later, or leaves the column as it was.
func (c *Column) add(f *field, h *header, chain *codec.Chain, src []byte, later bool) (err error) {
	if c.size != f.size || c.DType != f.DType || len(c.Shape) != len(f.Shape) {
		return fmt.Errorf("the column is for %v", c.String())
	}
	if chain != nil && h.size > cap(c.data)-len(c.data) && h.size > chain.MaxDecodedSize(len(src)) {
		return fmt.Errorf("%d bytes of %v cannot hold %d", len(src), chain, h.size)
	}
	dtype, shape := f.DType, f.Shape
	if f.size >= 0 {
		c.rows++
	} else {
		dtype, shape = h.dtype, c.begin(f, h)
	}
	dst := c.extend(h.size)
	switch {
	case chain == nil:
		c.Copier.Copy(dst, src)
		if dtype == tensor.Bool && !simd.AllBools(dst) {
			err = errBool
		}
	case later && h.size >= minDeferred && chain.PrefersBatches():
		c.putOff(chain, src)
	default:
		err = chain.Decode(dst, src, dtype, shape, &c.scratch)
	}
	if err != nil {
		c.truncate(c.rows - 1)
	}
	return err
}

// header is what a payload says about a field whose size varies.
type header struct {
	dtype       tensor.DType
	rank        int
	count, size int // elements and their bytes
	length      int // the ragged dimension, if the field has a step
	// dims starts with the stored dimensions, which the items' sizes follow.
	dims []byte
}

func (h *header) parse(f *field, src []byte) (rest []byte, err error) {
	h.dtype, h.rank = f.DType, len(f.Shape)
	open := f.DType == 0
	if open {
		if len(src) < 2 {
			return nil, errShort
		}
		h.dtype, h.rank, src = tensor.DType(src[0]), int(src[1]), src[2:]
		if !h.dtype.Valid() || h.rank > tensor.MaxRank {
			return nil, fmt.Errorf("dtype number %d with rank %d is not valid", h.dtype, h.rank)
		}
	}
	h.dims = src
	var empty, ok bool
	count := uint64(1)
	for axis := range h.rank {
		d := format.Ragged
		if !open {
			d = f.Shape[axis]
		}
		if d == format.Ragged {
			if d, src, ok = uvarint(src); !ok {
				return nil, errShort
			}
		}
		var carry uint64
		if carry, count = bits.Mul64(count, uint64(max(d, 1))); carry != 0 || count > math.MaxInt/8 {
			return nil, tooLarge(0, math.MaxInt)
		}
		empty = empty || d == 0
	}
	if empty {
		count = 0
	}
	h.count, h.size = int(count), int(count)*h.dtype.Size()
	if h.dtype.IsVariable() {
		for range h.count {
			var n int
			if n, src, ok = uvarint(src); !ok {
				return nil, errShort
			}
			if n > MaxSize-h.size {
				return nil, tooLarge(h.size, n)
			}
			h.size += n
		}
	}
	return src, nil
}

// uvarint reads a number that fits an int. It is small enough to be inlined.
func uvarint(src []byte) (n int, rest []byte, ok bool) {
	for i, b := range src {
		if i == 9 {
			break
		}
		if n |= int(b&0x7f) << (7 * i & 63); b < 0x80 {
			return n, src[i+1:], n >= 0
		}
	}
	return 0, nil, false
}
