package main

import (
	"context"
	"io"
	"iter"

	"github.com/gomlx/gomlx/pkg/core/tensors"

	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/reader"
)

// feed is a Larder dataset or view as GoMLX's train.Dataset.
type feed struct {
	ctx     context.Context
	name    string
	source  reader.Source
	options reader.BatchOptions

	// next and stop belong to the epoch under way.
	next func() (*reader.Batch, error, bool)
	stop func()
}

func newFeed(ctx context.Context, name string, source reader.Source, options reader.BatchOptions) *feed {
	options.Fields = []string{"image", "label"}
	options.Convert = map[string]reader.Conversion{
		"image": {DType: tensor.Float32, Divide: 255},
		"label": {DType: tensor.Int32, Shape: []int{1}}, // GoMLX wants [batch, 1]
	}
	f := &feed{ctx: ctx, name: name, source: source, options: options}
	f.next, f.stop = iter.Pull2(source.Batches(ctx, options))
	return f
}

func (f *feed) Name() string { return f.name }

// Reset starts the next epoch.
func (f *feed) Reset() {
	f.stop()
	f.options.Epoch++
	f.next, f.stop = iter.Pull2(f.source.Batches(f.ctx, f.options))
}

// Yield returns the next batch, or io.EOF at the end of an epoch.
func (f *feed) Yield() (spec any, inputs, labels []*tensors.Tensor, err error) {
	batch, err, more := f.next()
	if !more {
		return nil, nil, nil, io.EOF
	}
	if err != nil {
		return nil, nil, nil, err
	}
	if inputs, err = copied[float32](batch.Field("image")); err != nil {
		return nil, nil, nil, err
	}
	labels, err = copied[int32](batch.Field("label"))
	return nil, inputs, labels, err
}

// Close ends the epoch under way.
func (f *feed) Close() { f.stop() }

// copied returns a field as a new tensor. Larder reuses a batch's memory, and GoMLX's
// trainer frees the tensors that it is given, so the two cannot share it.
func copied[T float32 | int32](field tensor.Tensor) ([]*tensors.Tensor, error) {
	values, err := tensor.Values[T](field)
	if err != nil {
		return nil, err
	}
	return []*tensors.Tensor{tensors.FromFlatDataAndDimensions(values, field.Shape()...)}, nil
}
