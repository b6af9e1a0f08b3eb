package main

import (
	"github.com/spf13/cobra"

	"github.com/larderdb/larder/cmd/larder/internal/mirror"
	"github.com/larderdb/larder/internal/sys/printable"
	"github.com/larderdb/larder/internal/sys/vfs"
)

func (a *app) syncCommand() *cobra.Command {
	var opts mirror.Options
	cmd := &cobra.Command{
		Use:   "sync URL FOLDER",
		Short: "Mirror a remote dataset's new shards into a local folder",
		Long: `Copy the shards at URL that FOLDER lacks, and what growing ones have gained.
A shard leaves FOLDER only for one that compact, delete or update has made from
it at URL. With --every it goes on until it is interrupted.`,
		Example: `  larder sync s3://bucket/games games
  larder sync hdfs://namenode/games games --every 10s`,
		Args: arguments("URL", "FOLDER"),
		RunE: func(cmd *cobra.Command, args []string) error {
			if cmd.Flags().Changed("every") && opts.Every <= 0 {
				return usagef("--every must be above 0")
			}
			if vfs.Scheme(args[0]) == "" || vfs.Scheme(args[1]) != "" {
				return usagef(`sync copies from an s3:// or hdfs:// URL to a local folder; "larder import" copies between any two stores`)
			}
			opts.Failed = func(err error) { a.complain(err.Error()) }
			opts.Copied = func(name string, bytes int64) {
				// The mirror matters more than its log, and a failed write shows at the end.
				_ = a.line("copied %s (%s)", name, printable.Size(bytes))
				_ = a.stdout.Flush()
			}
			result, err := mirror.Sync(cmd.Context(), args[0], args[1], opts)
			if err != nil {
				return err
			}
			return a.line("copied %s (%s) to %s", count(result.Shards, "shard"), printable.Size(result.Bytes), args[1])
		},
	}
	cmd.Flags().DurationVar(&opts.Every, "every", 0, "keep mirroring, with this pause between passes, as in 10s")
	return cmd
}
