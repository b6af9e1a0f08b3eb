package stream

import (
	"context"
	"io"
	"iter"
	"slices"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/reader"
)

// Dataset is what is read of a *reader.Dataset, or of some of its records.
type Dataset interface {
	Schema() format.Schema
	Metadata() map[string]string
	Len() int
	Info() reader.Info
	Key(i int) (string, error)
	Gather(b *reader.Batch, numbers []int) error
	Batches(ctx context.Context, options reader.BatchOptions) iter.Seq2[*reader.Batch, error]
	Close() error
}

// Records returns a dataset's records in order, with the named fields. Closing
// the Source closes the dataset.
func Records(ctx context.Context, ds Dataset, names []string) format.Source {
	s := &records{ds: ds, schema: Subset(ds.Schema(), names), sample: format.Sample{}}
	size := min(slabRows(s.schema), 4096)
	if _, fixed := RecordSize(s.schema); !fixed && !slices.ContainsFunc(s.schema, format.Field.IsOpen) {
		// Only the stored size is known, and a record may be many times that.
		size = int(max(1, min(textRows, slabSize/16*int64(ds.Len())/(ds.Info().Bytes+1))))
	}
	s.next, s.stop = iter.Pull2(ds.Batches(ctx, reader.BatchOptions{Size: size, Fields: names, Workers: 1}))
	return s
}

type records struct {
	ds     Dataset
	schema format.Schema
	next   func() (*reader.Batch, error, bool)
	stop   func()
	batch  *reader.Batch
	at     int
	sample format.Sample
}

func (s *records) Schema() format.Schema       { return s.schema }
func (s *records) Metadata() map[string]string { return s.ds.Metadata() }
func (s *records) Len() int                    { return s.ds.Len() }

func (s *records) Close() error {
	s.stop()
	return s.ds.Close()
}

func (s *records) Next() (string, format.Sample, error) {
	if s.batch == nil || s.at == s.batch.Len() {
		batch, err, ok := s.next()
		if s.batch, s.at = batch, 0; !ok {
			return "", nil, io.EOF
		}
		if err != nil {
			return "", nil, err
		}
	}
	for _, f := range s.schema {
		s.sample[f.Name] = s.batch.Row(f.Name, s.at)
	}
	s.at++
	return string(s.batch.Key(s.at - 1)), s.sample, nil
}

// Array is a format.Array made of its parts.
type Array struct {
	Whole      format.Field
	Attributes map[string]string
	Read       func(from, to int) (tensor.Tensor, error)
}

// Field returns Whole.
func (a *Array) Field() format.Field { return a.Whole }

// Metadata returns Attributes.
func (a *Array) Metadata() map[string]string { return a.Attributes }

// Rows calls Read.
func (a *Array) Rows(from, to int) (tensor.Tensor, error) { return a.Read(from, to) }

// Columns returns an array for each of some fields, none open, of all of a dataset's records.
//
// A record costs as much to read for one of its fields as it has fields. So where there are
// many, neighbours are read together, as far as groupSize allows, and one group is held.
func Columns(ds Dataset, fields format.Schema) (arrays []*Array) {
	const (
		manyFields = 16
		groupSize  = 64 << 20
		overhead   = 16 // bytes for a record's number and key, or for a text's offset
		unpacked   = 16 // how many times its stored size a text may take
	)
	held, records := &heldGroup{ds: ds}, int64(ds.Len())
	stored := ds.Info().Bytes
	textSize := overhead*records + unpacked*stored/int64(max(len(ds.Schema()), 1))
	for len(fields) > 0 {
		n, size := 0, overhead*records
		for ; n < len(fields) && !fields[n].IsRagged() && len(fields)+len(arrays) > manyFields; n++ {
			each, fixed := RecordSize(fields[n : n+1])
			if size += each * records; !fixed {
				size += textSize
			}
			if size > groupSize || !fixed && stored > groupSize {
				break
			}
		}
		group := fields[:max(n, 1)]
		for _, f := range group {
			a := column(ds, f)
			if len(group) > 1 {
				a.Read = func(from, to int) (tensor.Tensor, error) { return held.read(group, f.Name, from, to) }
			}
			arrays = append(arrays, a)
		}
		fields = fields[len(group):]
	}
	return arrays
}

// heldGroup is all the records' values of some fields.
type heldGroup struct {
	ds    Dataset
	first string // of the fields
	batch *reader.Batch
}

func (h *heldGroup) read(group format.Schema, name string, from, to int) (tensor.Tensor, error) {
	if h.first != group[0].Name {
		h.first, h.batch = "", reader.NewBatch(group.Names(), nil)
		if err := h.ds.Gather(h.batch, between(nil, 0, h.ds.Len())); err != nil {
			return tensor.Tensor{}, err
		}
		h.first = group[0].Name
	}
	t := h.batch.Field(name).Rows(from, to)
	return t, t.Err()
}

// between appends the numbers from up to to.
func between(numbers []int, from, to int) []int {
	for i := from; i < to; i++ {
		numbers = append(numbers, i)
	}
	return numbers
}

func column(ds Dataset, f format.Field) *Array {
	var (
		batch   = reader.NewBatch([]string{f.Name}, nil)
		numbers []int
		whole   = f
	)
	whole.Shape = append([]int{ds.Len()}, f.Shape...)
	return &Array{Whole: whole, Read: func(from, to int) (tensor.Tensor, error) {
		numbers = between(numbers[:0], from, to)
		if err := ds.Gather(batch, numbers); err != nil {
			return tensor.Tensor{}, err
		}
		t := batch.Field(f.Name)
		if f.IsRagged() && len(numbers) == 1 {
			t = batch.Row(f.Name, 0)
			t = t.Reshape(append([]int{1}, t.Shape()...)...)
		}
		return t, t.Err()
	}}
}

// KeyColumn returns a dataset's keys as an array with the name and dtype of f.
func KeyColumn(ds Dataset, f format.Field) *Array {
	f.Shape = []int{ds.Len()}
	return &Array{Whole: f, Read: func(from, to int) (tensor.Tensor, error) {
		var data []byte
		offsets := []int{0}
		for i := from; i < to; i++ {
			key, err := ds.Key(i)
			if err != nil {
				return tensor.Tensor{}, err
			}
			data = append(data, key...)
			offsets = append(offsets, len(data))
		}
		return tensor.FromOffsets(f.DType, data, offsets, to-from)
	}}
}

// Tensors returns an array for one field of each of the numbered records, under
// the names given. Between them they hold one record in memory.
func Tensors(ctx context.Context, ds Dataset, field string, numbers []int, names []string) ([]*Array, error) {
	batch, loaded := reader.NewBatch([]string{field}, nil), -1
	load := func(number int) (t tensor.Tensor, err error) {
		if number != loaded {
			if loaded, err = -1, ds.Gather(batch, []int{number}); err != nil {
				return t, err
			}
			loaded = number
		}
		return batch.Row(field, 0), ctx.Err()
	}
	arrays := make([]*Array, len(numbers))
	for i, number := range numbers {
		t, err := load(number)
		if err != nil {
			return nil, err
		}
		whole := format.Field{Name: names[i], DType: t.DType(), Shape: slices.Clone(t.Shape())}
		arrays[i] = &Array{Whole: whole, Read: func(from, to int) (tensor.Tensor, error) {
			t, err := load(number)
			if err != nil {
				return t, err
			}
			return format.ArrayOf(whole.Name, t, nil).Rows(from, to)
		}}
	}
	return arrays, nil
}
