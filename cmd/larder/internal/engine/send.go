package engine

import (
	"cmp"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/reader"
)

// The methods in this file add arrays to the reply. If one cannot, the call fails
// once its operation has returned.

// reserve returns size bytes of the shared memory, which hold anything. A tensor that
// is made in them is sent without a copy.
func (c *call) reserve(size int) []byte {
	at := (c.used + alignment - 1) &^ (alignment - 1)
	if err := c.memory.grow(at + size); err != nil {
		c.sendErr = cmp.Or(c.sendErr, err)
		return make([]byte, size)
	}
	c.used = at + size
	return c.memory.data[at:c.used:c.used]
}

// place puts a tensor into the shared memory, unless it is there, and returns where it is.
func (c *call) place(t tensor.Tensor) (at int) {
	c.sendErr = cmp.Or(c.sendErr, t.Err())
	data := t.Bytes()
	if t.DType().IsVariable() {
		head := (t.Len() + 1) * wordSize
		into := c.reserve(head + len(data))
		offsets := asInts(into[:head])
		offsets[0] = 0
		for i := range t.Len() {
			offsets[i+1] = offsets[i] + len(t.Item(i))
		}
		copy(into[head:], data)
		return c.used - len(into)
	}
	if at, ok := c.memory.find(data); ok {
		return at
	}
	copy(c.reserve(len(data)), data)
	return c.used - len(data)
}

func (c *call) send(name, form string, tensors ...tensor.Tensor) {
	c.sent.addEntry(name, form)
	for _, t := range tensors {
		c.sent.addTensor(t, c.place(t), t.DType())
	}
}

// sendArray adds to Python's reply.arrays.
func (c *call) sendArray(name string, t tensor.Tensor) { c.send(name, formArray, t) }

// sendField adds to Python's reply.fields.
func (c *call) sendField(name string, t tensor.Tensor) { c.send(name, formTensor, t) }

// sendWidened is sendField for a tensor that Python should have in a wider dtype.
func (c *call) sendWidened(name string, t tensor.Tensor, dtype tensor.DType) {
	c.sent.addEntry(name, formTensor)
	c.sent.addTensor(t, c.place(t), dtype)
}

// endPart makes all that was sent since the last one an item of Python's reply.parts.
func (c *call) endPart() { c.send("", formEnd) }

// sendBatch adds the named fields of a batch to Python's reply.fields.
func (c *call) sendBatch(b *reader.Batch, fields format.Schema) {
	for _, f := range fields {
		switch {
		case f.IsOpen():
			rows := make([]tensor.Tensor, b.Len())
			for i := range rows {
				rows[i] = b.Row(f.Name, i)
			}
			c.send(f.Name, formRows, rows...)
		case f.IsRagged():
			shapes := make([]int, 0, b.Len()*len(f.Shape))
			for i := range b.Len() {
				shapes = append(shapes, b.Row(f.Name, i).Shape()...)
			}
			values, form := b.Field(f.Name), formRagged
			if len(values.Shape()) > 1 {
				form = formPadded
			}
			c.send(f.Name, form, values, intTensor(shapes, b.Len(), len(f.Shape)))
		default:
			c.sendField(f.Name, b.Field(f.Name))
		}
	}
}
