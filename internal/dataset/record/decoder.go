package record

import (
	"errors"
	"fmt"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/codec"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/sys/simd"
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

	raw rawPlan
}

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
	d.raw = newRawPlan(c.fields, d.column)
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
	if d.raw.copy(payload, columns) {
		return nil
	}
	return d.decode(payload, columns, later)
}

// Sample returns the chosen fields of one payload, in memory that the caller owns.
func (d *Decoder) Sample(payload []byte) (format.Sample, error) {
	if len(payload) == d.raw.size && payload[0] == 0 {
		return d.raw.sample(payload), nil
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

// Encoding returns the number of a payload's encoding.
func Encoding(payload []byte) (int, error) {
	number, _ := uvarint(payload, 0)
	if number < 0 {
		return 0, errShort
	}
	return number, nil
}

// decode takes any payload. It is much of the cost of a small record, so it moves a place
// along the payload, which is cheaper than cutting a slice.
func (d *Decoder) decode(payload []byte, columns []Column, later bool) error {
	number, at := uvarint(payload, 0)
	if number < 0 {
		return errShort
	}
	chains, err := d.book.chains(number)
	if err != nil {
		return err
	}
	var h header
	fields, room := d.book.fields, MaxSize
	for i := range fields {
		f, start := &fields[i], at

		// The size of the elements.
		size := f.size
		if f.step > 0 {
			if h.length, at = uvarint(payload, at); uint(h.length) > uint(f.maxLength) {
				return d.undo(columns, i, f.badLength(h.length))
			}
			size = h.length * f.entry
		} else if size < 0 {
			if at, err = h.parse(f, payload, at); err != nil {
				return d.undo(columns, i, err)
			}
			size = h.size
		}
		if size > room {
			return d.undo(columns, i, tooLarge(MaxSize-room, size))
		}
		room -= size

		// The bytes that they are stored in.
		stored, isLast := size, i == len(fields)-1
		var chain *codec.Chain
		if i < len(chains) && chains[i] != nil && size > 0 {
			if chain, stored = chains[i], len(payload)-at; !isLast {
				stored, at = uvarint(payload, at)
			}
		}
		if uint(stored) > uint(len(payload)-at) {
			return d.undo(columns, i, errShort)
		}
		if at += stored; isLast && at < len(payload) {
			return d.undo(columns, i, fmt.Errorf("%d bytes follow the last field", len(payload)-at))
		}

		// The row.
		if d.column[i] < 0 {
			continue
		}
		c := &columns[d.column[i]]
		if c.kind != f.kind {
			return d.undo(columns, i, fmt.Errorf("the column is for %v", c.String()))
		}
		c.excess += at - start - max(f.size, 0)
		if f.step > 0 {
			c.beginRagged(h.length)
		} else if f.size < 0 {
			c.begin(&h)
		}
		c.rows++
		if chain == nil && f.isNumeric {
			if size > 0 {
				c.Copier.Copy(c.extend(size), payload[at-size:at])
			}
		} else if err := c.decodeRow(chain, payload[at-stored:at], size, later); err != nil {
			c.truncate(c.rows - 1)
			return d.undo(columns, i, err)
		}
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

// decodeRow gives the last row its size bytes of elements, now or perhaps later. The
// chain is nil if they are raw.
func (c *Column) decodeRow(chain *codec.Chain, src []byte, size int, later bool) error {
	if chain != nil && size > cap(c.data)-len(c.data) && size > chain.MaxDecodedSize(len(src)) {
		return fmt.Errorf("%d bytes of %v cannot hold %d", len(src), chain, size)
	}
	dst, dtype, shape := c.extend(size), c.DType, c.Shape
	if dtype == 0 { // the field is open
		p := &c.places[c.rows-1]
		dtype, shape = p.dtype, c.dims[p.dim:]
	} else if c.size < 0 {
		shape = c.dims[len(c.dims)-len(shape):]
	}
	switch {
	case chain == nil:
		if c.Copier.Copy(dst, src); dtype == tensor.Bool && !simd.AllBools(dst) {
			return errBool
		}
	case later && size >= minDeferred && chain.PrefersBatches():
		c.putOff(chain, src)
	default:
		return chain.Decode(dst, src, dtype, shape, &c.scratch)
	}
	return nil
}
