// Package measure times shuffled epochs of a dataset through the public batch API.
package measure

import (
	"context"
	"time"

	"github.com/larderdb/larder/reader"
)

// Result is what was read while the clock ran.
type Result struct {
	RecordsPerSecond float64 `json:"records_per_second"`
	// BytesPerSecond counts decoded tensors, not what is stored.
	BytesPerSecond float64 `json:"bytes_per_second"`
	Records        int64   `json:"records"`
	Epochs         float64 `json:"epochs"`
	Seconds        float64 `json:"seconds"`
	Batch          int     `json:"batch"`
	Workers        int     `json:"workers"`
}

// Epochs reads for about the given time, after a quarter as long to warm up. The
// dataset must have records.
func Epochs(ctx context.Context, ds *reader.Dataset, opts reader.BatchOptions, length time.Duration) (Result, error) {
	opts.Shuffle = true
	if len(opts.Fields) == 0 {
		opts.Fields = ds.Schema().Names()
	}
	if _, err := read(ctx, ds, opts, length/4); err != nil {
		return Result{}, err
	}
	opts.Seed++
	return read(ctx, ds, opts, length)
}

func read(ctx context.Context, ds *reader.Dataset, opts reader.BatchOptions, length time.Duration) (Result, error) {
	r := Result{Batch: opts.Size, Workers: opts.Workers}
	bytes, start := 0, time.Now()
	for ; ; opts.Epoch++ {
		for batch, err := range ds.Batches(ctx, opts) {
			if err != nil {
				return Result{}, err
			}
			r.Records += int64(batch.Len())
			for _, name := range opts.Fields {
				bytes += len(batch.Field(name).Bytes())
			}
			if spent := time.Since(start); spent > length {
				r.Seconds, r.Epochs = spent.Seconds(), float64(r.Records)/float64(ds.Len())
				r.RecordsPerSecond, r.BytesPerSecond = float64(r.Records)/r.Seconds, float64(bytes)/r.Seconds
				return r, nil
			}
		}
		if err := ctx.Err(); err != nil {
			return Result{}, err
		}
	}
}
