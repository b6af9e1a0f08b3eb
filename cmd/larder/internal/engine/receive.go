package engine

import (
	"fmt"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/writer"
)

// What the methods in this file return lies in the shared memory, and is valid until
// the call ends.

// tensorAt returns a tensor that Python has placed, which may be invalid.
func (c *call) tensorAt(p placed) tensor.Tensor {
	count, err := tensor.Count(p.Shape)
	if err != nil {
		return tensor.Invalid(err)
	}
	var t tensor.Tensor
	data := c.memory.data[p.At:]
	if p.DType.IsVariable() {
		offsets, data := asInts(data[:(count+1)*wordSize]), data[(count+1)*wordSize:]
		t, err = tensor.FromOffsets(p.DType, data[:offsets[count]], offsets, p.Shape...)
	} else {
		t, err = tensor.FromBytes(p.DType, data[:count*p.DType.Size()], p.Shape...)
	}
	if err != nil {
		return tensor.Invalid(err)
	}
	return t
}

// array returns one of the call's named arrays. It is invalid if there is none.
func (c *call) array(name string) tensor.Tensor {
	for _, e := range c.received {
		if e.Form == formArray && e.Name == name {
			return c.tensorAt(e.Tensors[0])
		}
	}
	return tensor.Invalid(fmt.Errorf("%w: the call has no array %q", errProtocol, name))
}

// ints returns a named array of int64.
func (c *call) ints(name string) ([]int, error) {
	t := c.array(name)
	if _, err := tensor.Values[int64](t); err != nil {
		return nil, err
	}
	return asInts(t.Bytes()), nil
}

// texts returns copies of the items in a named array of text or bytes, or nil if it has none.
func (c *call) texts(name string) (texts []string) {
	t := c.array(name)
	for rest, i := string(t.Bytes()), 0; i < t.Len(); i++ {
		size := len(t.Item(i))
		texts, rest = append(texts, rest[:size]), rest[size:]
	}
	return texts
}

// fieldAt returns a tensor of a field. Plain Python numbers take the dtype that the
// schema has for the field, and so does float32 for bfloat16, which NumPy lacks.
func (c *call) fieldAt(name string, p placed, schema format.Schema) (tensor.Tensor, error) {
	t := c.tensorAt(p)
	err := t.Err()
	if i := schema.Index(name); err == nil && i >= 0 && schema[i].DType != p.DType {
		switch to := schema[i].DType; {
		case p.Loose && to.IsVariable() && t.Len() == 0:
			t, err = tensor.FromOffsets(to, nil, []int{0}, p.Shape...)
		case p.Loose && to.Size() > 0, p.DType == tensor.Float32 && to == tensor.BFloat16:
			t, err = t.Convert(to)
		}
	}
	if err != nil {
		return t, fmt.Errorf("field %q: %w", name, err)
	}
	return t, nil
}

// sample returns the call's fields, a tensor each: those of one record, or of many
// along the first axis. The schema, which may be nil, gives dtypes and checks nothing.
func (c *call) sample(schema format.Schema) (sample format.Sample, err error) {
	sample = make(format.Sample, len(c.received))
	for _, e := range c.received {
		switch e.Form {
		case formTensor:
			if sample[e.Name], err = c.fieldAt(e.Name, e.Tensors[0], schema); err != nil {
				return nil, err
			}
		case formRagged, formRows:
			return nil, fmt.Errorf("field %q: its rows differ in shape or dtype", e.Name)
		}
	}
	return sample, nil
}

// columns returns the call's fields as those of many records. Python has checked that
// they are equally long. The schema is used as by [call.sample].
func (c *call) columns(schema format.Schema) (columns writer.Columns, err error) {
	columns = make(writer.Columns, len(c.received))
	for _, e := range c.received {
		var column writer.Column
		switch e.Form {
		case formTensor:
			column.Values, err = c.fieldAt(e.Name, e.Tensors[0], schema)
		case formRagged:
			column.Rows, err = c.raggedRows(e, schema)
		case formRows:
			column.Rows, err = c.separateRows(e, schema)
		default:
			continue
		}
		if err != nil {
			return nil, err
		}
		columns[e.Name] = column
	}
	return columns, nil
}

// samples is [call.columns], record by record.
func (c *call) samples(schema format.Schema) ([]format.Sample, error) {
	columns, err := c.columns(schema)
	if err != nil {
		return nil, err
	}
	n, err := columns.Len()
	samples := make([]format.Sample, n)
	for i := range samples {
		samples[i] = make(format.Sample, len(columns))
		setRow(samples[i], columns, i)
	}
	return samples, err
}

// setRow makes sample record i of the columns.
func setRow(sample format.Sample, columns writer.Columns, i int) {
	for name, column := range columns {
		if column.Rows != nil {
			sample[name] = column.Rows[i]
		} else {
			sample[name] = column.Values.Row(i)
		}
	}
}

func (c *call) separateRows(e entry, schema format.Schema) (rows []tensor.Tensor, err error) {
	rows = make([]tensor.Tensor, len(e.Tensors))
	for i, p := range e.Tensors {
		if rows[i], err = c.fieldAt(e.Name, p, schema); err != nil {
			return nil, fmt.Errorf("sample %d of the batch: %w", i, err)
		}
	}
	return rows, nil
}

func (c *call) raggedRows(e entry, schema format.Schema) ([]tensor.Tensor, error) {
	values, err := c.fieldAt(e.Name, e.Tensors[0], schema)
	if err != nil {
		return nil, err
	}
	shapes, start := c.tensorAt(e.Tensors[1]), 0
	rows := make([]tensor.Tensor, shapes.Shape()[0])
	for i := range rows {
		shape := asInts(shapes.Row(i).Bytes())
		count, err := tensor.Count(shape)
		if err != nil {
			return nil, fmt.Errorf("field %q: %w", e.Name, err)
		}
		rows[i] = values.Rows(start, start+count).Reshape(shape...)
		start += count
	}
	if start != values.Len() {
		return nil, fmt.Errorf("field %q: the Ragged has %d values, and its shapes hold %d", e.Name, values.Len(), start)
	}
	return rows, nil
}
