package record

import (
	"errors"
	"fmt"
	"slices"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/codec"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/sys/crc"
)

// Column holds one field of many records, a row each. Once its buffers have
// grown, refilling it after Reset allocates nothing. What its methods return
// shares those buffers, and is valid until the Column next changes.
type Column struct {
	field
	// Copier, unless it is nil, copies raw rows, so that a store can check them on the way.
	Copier *crc.Copier

	rows int
	data []byte
	// excess is what the rows took in their payloads, less the size that the schema fixes.
	excess int
	// The rest is for fields whose size varies.
	offsets []int
	dims    []int // every row's shape
	// items bounds the String and Bytes elements in data. In an open field each
	// such row has a leading bound of its own.
	items  []int
	places []place // in an open field

	shape   []int // of Values
	scratch codec.Scratch
	backlog *backlog // nil until a row is put off
}

// place is where a row is in a Column.
type place struct {
	dtype           tensor.DType
	data, dim, item int // where it starts in data, dims and items
	size, rank      int
}

func (c *Column) place(i int) place {
	if c.IsOpen() {
		return c.places[i]
	}
	from, to := c.offsets[i], c.offsets[i+1]
	p := place{dtype: c.DType, dim: i * len(c.Shape), rank: len(c.Shape)}
	if c.DType.IsVariable() {
		p.data, p.size, p.item = c.items[from], c.items[to]-c.items[from], from
	} else {
		p.data, p.size = from*c.DType.Size(), (to-from)*c.DType.Size()
	}
	return p
}

// NewColumn returns an empty Column for a field.
func NewColumn(f format.Field) Column { return Column{field: newField(f)} }

// Field returns the field that the Column holds.
func (c *Column) Field() format.Field { return c.field.Field }

// Len returns the number of rows.
func (c *Column) Len() int { return c.rows }

// Reset removes all rows and keeps the buffers.
func (c *Column) Reset() {
	c.truncate(0)
	c.excess = 0
}

// StoredSize returns the bytes that the decoded rows took in their payloads.
func (c *Column) StoredSize() int { return c.rows*max(c.size, 0) + c.excess }

func (c *Column) truncate(rows int) {
	if c.backlog != nil {
		c.backlog.truncate(rows)
	}
	switch {
	case c.size >= 0:
		c.data = c.data[:rows*c.size]
	case rows == 0:
		c.data, c.items, c.places, c.dims, c.offsets = c.data[:0], c.items[:0], c.places[:0], c.dims[:0], c.offsets[:0]
	default:
		p, items := c.place(rows-1), 0
		if p.dtype.IsVariable() {
			items = c.offsets[rows] - c.offsets[rows-1] + 1
		}
		c.data, c.items, c.dims = c.data[:p.data+p.size], c.items[:p.item+items], c.dims[:p.dim+p.rank]
		c.places, c.offsets = c.places[:min(rows, len(c.places))], c.offsets[:rows+1]
	}
	c.rows = rows
}

// Grow makes room for that many more rows of a field of fixed size, up to
// [MaxSize] bytes. It is only a hint.
func (c *Column) Grow(rows int) {
	if c.size > 0 && rows > 0 {
		if size := min(rows, MaxSize/c.size) * c.size; size > cap(c.data)-len(c.data) {
			c.reallocate(size)
		}
	}
}

// extend lengthens data by size bytes, and returns them.
func (c *Column) extend(size int) []byte {
	n := len(c.data)
	if size > cap(c.data)-n {
		c.reallocate(max(size, n))
	}
	c.data = c.data[:n+size]
	return c.data[n:]
}

// reallocate rounds the capacity up so that the allocator aligns data for any dtype.
func (c *Column) reallocate(more int) {
	c.data = append(make([]byte, 0, (len(c.data)+more+7)&^7), c.data...)
}

// Bytes returns the elements of all rows, end to end. In an open field there
// may be padding between rows.
func (c *Column) Bytes() []byte { return c.data }

// Values returns all rows as one tensor: of shape [Len, the field's shape...],
// or for a ragged field a vector of all elements, which [Column.Offsets] divides.
// For an open field it returns an invalid tensor; use [Column.Row].
func (c *Column) Values() tensor.Tensor {
	switch {
	case c.IsOpen():
		return tensor.Invalid(errors.New("the rows of an open field do not form one tensor"))
	case c.IsRagged():
		c.shape = append(c.shape[:0], c.Offsets()[c.rows])
	default:
		c.shape = append(append(c.shape[:0], c.rows), c.Shape...)
	}
	items := c.items
	if c.rows == 0 && c.DType.IsVariable() {
		items = []int{0}
	}
	return newTensor(c.DType, c.data, items, c.shape)
}

// Offsets returns Len+1 counts of elements: row i has those from Offsets()[i] up
// to Offsets()[i+1].
func (c *Column) Offsets() []int {
	if c.size >= 0 || c.rows == 0 {
		n := max(c.size, 0) / max(c.DType.Size(), 1)
		c.offsets = c.offsets[:0]
		for i := range c.rows + 1 {
			c.offsets = append(c.offsets, i*n)
		}
	}
	return c.offsets
}

// Row returns row i, or an invalid tensor if there is none.
func (c *Column) Row(i int) tensor.Tensor {
	if i < 0 || i >= c.rows {
		return tensor.Invalid(fmt.Errorf("no row %d among %d", i, c.rows))
	}
	if c.size >= 0 {
		return newTensor(c.DType, slices.Clip(c.data[i*c.size:(i+1)*c.size]), nil, c.Shape)
	}
	p := c.place(i)
	shape := slices.Clip(c.dims[p.dim : p.dim+p.rank])
	if p.dtype.IsVariable() {
		return newTensor(p.dtype, c.data, c.items[p.item:p.item+c.offsets[i+1]-c.offsets[i]+1], shape)
	}
	return newTensor(p.dtype, slices.Clip(c.data[p.data:p.data+p.size]), nil, shape)
}

func newTensor(dtype tensor.DType, data []byte, items, shape []int) (t tensor.Tensor) {
	var err error
	if dtype.IsVariable() {
		t, err = tensor.FromOffsets(dtype, data, items, shape...)
	} else {
		t, err = tensor.FromBytes(dtype, data, shape...)
	}
	if err != nil {
		return tensor.Invalid(err)
	}
	return t
}

// Clone returns a copy that shares no buffer with c.
func (c *Column) Clone() Column {
	d := Column{
		field: c.field, rows: c.rows, excess: c.excess, data: c.data, items: slices.Clone(c.items),
		places: slices.Clone(c.places), dims: slices.Clone(c.dims), offsets: slices.Clone(c.offsets),
	}
	d.reallocate(0)
	return d
}

// beginRagged notes the next row of a field that has a step. The caller then counts the
// row, and extends data.
func (c *Column) beginRagged(length int) {
	c.addOffset(length * c.step)
	if len(c.Shape) == 1 {
		c.dims = append(c.dims, length)
		return
	}
	c.dims = append(c.dims, c.Shape...)
	c.dims[len(c.dims)-len(c.Shape)+c.axis] = length
}

// begin does the same for any other field whose size varies.
func (c *Column) begin(h *header) {
	c.addOffset(h.count)
	open := c.IsOpen()
	if open {
		clear(c.extend(-len(c.data) & 7))
		c.places = append(c.places, place{h.dtype, len(c.data), len(c.dims), len(c.items), h.size, h.rank})
	}
	at := 0
	for axis := range h.rank {
		d := format.Ragged
		if !open {
			d = c.Shape[axis]
		}
		if d == format.Ragged {
			d, at = uvarint(h.dims, at)
		}
		c.dims = append(c.dims, d)
	}
	if h.dtype.IsVariable() {
		end := len(c.data)
		if open || c.rows == 0 {
			c.items = append(c.items, end)
		}
		for range h.count {
			var n int
			n, at = uvarint(h.dims, at)
			end += n
			c.items = append(c.items, end)
		}
	}
}

// addOffset notes that the next row has count elements.
func (c *Column) addOffset(count int) {
	if c.rows == 0 {
		c.offsets = append(c.offsets[:0], 0)
	}
	c.offsets = append(c.offsets, c.offsets[c.rows]+count)
}
