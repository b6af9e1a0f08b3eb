package replay_test

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/kv"
	"github.com/larderdb/larder/replay"
	"github.com/larderdb/larder/writer"
)

func Example() {
	ctx := context.Background()
	dir, _ := os.MkdirTemp("", "buffer")
	defer os.RemoveAll(dir)

	// An actor appends an episode of three steps.
	w, err := replay.OpenWriter(ctx, dir, kv.Append, writer.Shards("actor-1", 0))
	if err != nil {
		panic(err)
	}
	_, err = w.Append(replay.Episode{Terminal: true, Steps: writer.Columns{
		"obs":    {Values: tensor.New([]int32{10, 11, 12})},
		"reward": {Values: tensor.New([]float32{1, 1, 4})},
	}})
	if err = errors.Join(err, w.Close()); err != nil {
		panic(err)
	}

	// A trainer draws steps by priority, each with the one before and a two-step return.
	episodes, err := replay.Open(ctx, dir)
	if err != nil {
		panic(err)
	}
	defer episodes.Close()
	sampler, err := episodes.NewSampler(ctx, replay.SamplerOptions{
		Size: 3, Seed: 3, History: 1,
		Priorities: &replay.Priorities{Alpha: 0.6, Beta: 0.4},
		Returns:    &replay.Returns{Field: "reward", N: 2, Discount: 0.5},
	})
	if err != nil {
		panic(err)
	}
	batch, err := sampler.Next(ctx)
	if err != nil {
		panic(err)
	}
	obs, _ := tensor.Values[int32](batch.Field("obs"))
	fmt.Println(obs, batch.Returns, batch.Discounts)
	fmt.Println(sampler.UpdatePriorities(batch.IDs, []float64{0.1, 2, 0.5}))
	// Output:
	// [0 10 11 12 10 11] [1.5 4 3] [0.25 0 0]
	// <nil>
}
