package main

import (
	"fmt"
	"runtime"
	"time"

	"github.com/spf13/cobra"

	"github.com/larderdb/larder/cmd/larder/internal/inspect"
	"github.com/larderdb/larder/cmd/larder/internal/measure"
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
			r, err := measure.Epochs(cmd.Context(), ds, opts, length)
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
