package main

import (
	"context"
	"errors"
	"slices"

	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/reader"
	"github.com/larderdb/larder/selfplay"
)

// codecs returns the chains that each field is stored through.
func codecs(path string) (map[string][]string, error) {
	ds, err := reader.Open(path)
	if err != nil {
		return nil, err
	}
	info := ds.Info()
	return info.Codecs, ds.Close()
}

type epochArgs = reader.BatchOptions

type epochBatch struct {
	Numbers []int        `json:"numbers"`
	Repeats int          `json:"repeats"`
	State   reader.State `json:"state"`
}

func epoch(ctx context.Context, path string, options epochArgs) (batches []epochBatch, err error) {
	ds, err := reader.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, ds.Close()) }()
	batches = []epochBatch{}
	for batch, err := range ds.Batches(ctx, options) {
		if err != nil {
			return nil, err
		}
		batches = append(batches, epochBatch{slices.Clone(batch.Numbers()), batch.Repeats(), batch.State()})
	}
	return batches, nil
}

type sampleArgs struct {
	selfplay.SamplerOptions
	Batches int
}

// sample returns each batch's arrays by their names in Python. Floats go as
// their bytes, since JSON has no NaN.
func sample(ctx context.Context, path string, a sampleArgs) (batches []map[string]any, err error) {
	games, err := selfplay.Open(ctx, path)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, games.Close()) }()
	sampler, err := games.NewSampler(a.SamplerOptions)
	if err != nil {
		return nil, err
	}
	for range a.Batches {
		b, err := sampler.Next(ctx)
		if err != nil {
			return nil, err
		}
		b = b.Clone()
		var scalars []float32
		for i := range b.Scalars {
			scalars = append(scalars, b.Scalars[i].Array()[:]...)
		}
		arrays := map[string]any{
			"valid": b.Valid, "records": b.Records, "moves": b.Moves, "movers": b.Movers, "planes": b.Planes,
			"scalars": floats(scalars), "input_scalars": floats(b.InputScalars), "policy": floats(b.Policy),
		}
		if a.Packed {
			arrays["planes"] = b.PackedPlanes
		}
		if a.Dense {
			arrays["dense_policy"] = floats(b.DensePolicy)
		}
		batches = append(batches, arrays)
	}
	return batches, nil
}

func floats(values []float32) []byte {
	return append([]byte{}, tensor.New(values).Bytes()...)
}
