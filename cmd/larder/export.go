package main

import (
	"errors"
	"os"

	"github.com/spf13/cobra"

	"github.com/larderdb/larder/cmd/larder/internal/convert"
	"github.com/larderdb/larder/cmd/larder/internal/formats"
	"github.com/larderdb/larder/format/caffe"
	"github.com/larderdb/larder/internal/sys/printable"
)

func (a *app) exportCommand() *cobra.Command {
	var (
		opts   convert.ExportOptions
		serial serialization
		lists  bool
	)
	cmd := &cobra.Command{
		Use:   "export STORE FILE",
		Short: "Write a store's records as a file",
		Long: `Write a store's records in the format of FILE's extension, or that of --to.

Keys are written only with --key or --whole. The FILE "-" is standard output.
"larder formats" lists the formats.`,
		Example: `  larder export train.bin train.parquet --level 6
  larder export train.bin hub.parquet --tensors lists --where 'label<5'
  larder export train.bin images.npy --fields image
  larder export pets.bin - --to jsonl --key file --fields label
  larder export weights.bin model.safetensors --whole
  larder export train.bin train_lmdb --to caffe
  larder export games.bin chess --to kzero`,
		Args:        arguments("STORE", "FILE"),
		Annotations: map[string]string{listing: "yes"},
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if opts.Options.Options, err = serial.options(cmd); err != nil {
				return err
			}
			opts.TensorLists = lists
			path := args[1]
			if path == convert.Stdio || path == os.Stdout.Name() {
				if a.terminal && opts.To != "jsonl" {
					return usagef("only --to jsonl is safe to write on a terminal; redirect the output")
				}
				path = convert.Stdio
			}
			opts.Stdout, opts.Note = a.stdout, a.note
			if path != convert.Stdio || !a.terminal {
				opts.Progress = a.bar.records("exporting")
			}
			result, err := convert.Export(cmd.Context(), args[0], path, opts)
			switch {
			case err != nil || path == convert.Stdio:
				return err
			case result.Bytes == 0:
				return a.line("exported %s to %s", count(result.Records, "record"), path)
			}
			return a.line("exported %s to %s (%s)", count(result.Records, "record"), path, printable.Size(result.Bytes))
		},
	}
	flags := cmd.Flags()
	formatFlag(cmd, &opts.To, "to", "the format (default: by FILE's extension)", formats.Names(true))
	flags.BoolVar(&opts.Force, "force", false, "replace FILE if it exists")
	flags.Var(names(&opts.Fields), "fields", "export only these fields, or with --whole these keys")
	flags.Var(text("FIELD", &opts.Key), "key", "write the keys into a field of this name")
	flags.BoolVar(&opts.Whole, "whole", false, "write each record as one tensor, named by its key")
	flags.Var(value{"first|last", func(s string) error {
		opts.Channels = map[string]caffe.Channels{"first": caffe.ChannelsFirst, "last": caffe.ChannelsLast}[s]
		if opts.Channels == caffe.ChannelsGuessed {
			return errors.New("want first or last")
		}
		return nil
	}}, "channels", "caffe: which axis of the store's images holds the channels")
	whereFlag(cmd, &opts.Where)
	wordFlag(cmd, &lists, "tensors", "lists", "parquet, arrow: write tensors as plain fixed-size lists, which Hugging Face's\ndatasets needs, and not with Arrow's tensor type")
	serial.add(cmd)
	return cmd
}
