package main

import (
	"context"
	"fmt"
	"runtime"
	"time"

	"github.com/spf13/cobra"

	"github.com/larderdb/larder/cmd/larder/internal/inspect"
	"github.com/larderdb/larder/cmd/larder/internal/stream"
	"github.com/larderdb/larder/internal/sys/printable"
	"github.com/larderdb/larder/reader"
)

func (a *app) benchCommand() *cobra.Command {
	var (
		opts   = reader.BatchOptions{Size: 256, Workers: runtime.GOMAXPROCS(0)}
		length time.Duration
		asJSON bool
	)
	cmd := &cobra.Command{
		Use:   "bench STORE",
		Short: "Measure how fast shuffled batches are read",
		Long: `Read shuffled epochs through the batch API that a trainer uses, with checksums
on, and print the rate. A warm-up of a quarter of --time is not counted.`,
		Example: `  larder bench train.bin
  larder bench train.bin --batch 1024 --workers 1 --json`,
		Args: arguments("STORE"),
		RunE: func(cmd *cobra.Command, args []string) error {
			if length <= 0 {
				return usagef("--time must be above 0")
			}
			ds, err := inspect.OpenDataset(cmd.Context(), args[0], a.note)
			if err != nil {
				return err
			}
			defer ds.Close()
			if err := stream.CheckNames("--fields", opts.Fields, ds.Schema().Names()); err != nil {
				return err
			}
			if ds.Len() == 0 {
				return fmt.Errorf("%s has no records to read", args[0])
			}
			r, err := timeEpochs(cmd.Context(), ds, opts, length)
			if err != nil {
				return err
			}
			if asJSON {
				return a.json(r)
			}
			return a.line("%.0f records/s, %s/s (%.1f epochs in %.1f s, batches of %d, %s)",
				r.RecordsPerSecond, printable.Size(int64(r.BytesPerSecond)), r.Epochs, r.Seconds, r.Batch, count(r.Workers, "worker"))
		},
	}
	flags := cmd.Flags()
	flags.Var(number(&opts.Size, 1, 1<<24), "batch", "records in a batch (default 256)")
	flags.Var(number(&opts.Workers, 0, 1024), "workers", "goroutines that decode (default one for each core)")
	flags.Var(names(&opts.Fields), "fields", "read only these fields")
	flags.BoolVar(&opts.ByShard, "by-shard", false, "shuffle shard by shard, as suits remote data")
	flags.DurationVar(&length, "time", 2*time.Second, "how long to measure")
	flags.BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

// benchResult is what was read while the clock ran.
type benchResult struct {
	RecordsPerSecond float64 `json:"records_per_second"`
	// BytesPerSecond counts decoded tensors, not what is stored.
	BytesPerSecond float64 `json:"bytes_per_second"`
	Records        int64   `json:"records"`
	Epochs         float64 `json:"epochs"`
	Seconds        float64 `json:"seconds"`
	Batch          int     `json:"batch"`
	Workers        int     `json:"workers"`
}

// timeEpochs reads for about the given time, after a quarter as long to warm up. The
// dataset must have records.
func timeEpochs(ctx context.Context, ds *reader.Dataset, opts reader.BatchOptions, length time.Duration) (benchResult, error) {
	opts.Shuffle = true
	if len(opts.Fields) == 0 {
		opts.Fields = ds.Schema().Names()
	}
	if _, err := readFor(ctx, ds, opts, length/4); err != nil {
		return benchResult{}, err
	}
	opts.Seed++
	return readFor(ctx, ds, opts, length)
}

func readFor(ctx context.Context, ds *reader.Dataset, opts reader.BatchOptions, length time.Duration) (benchResult, error) {
	r := benchResult{Batch: opts.Size, Workers: opts.Workers}
	bytes, start := 0, time.Now()
	for ; ; opts.Epoch++ {
		for batch, err := range ds.Batches(ctx, opts) {
			if err != nil {
				return benchResult{}, err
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
			return benchResult{}, err
		}
	}
}
