package main

import (
	"errors"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/larderdb/larder/cmd/larder/internal/convert"
	"github.com/larderdb/larder/cmd/larder/internal/formats"
	"github.com/larderdb/larder/format/csvtable"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/store"
	"github.com/larderdb/larder/internal/sys/printable"
)

func (a *app) importCommand() *cobra.Command {
	var (
		opts   convert.ImportOptions
		serial serialization
	)
	cmd := &cobra.Command{
		Use:   "import SRC... STORE",
		Short: "Bring files or other stores into a store",
		Long: `Bring files or other stores, recognised by their content, into a store.

An array's first axis counts records. Sources with different fields stand side by
side, as images and labels do, or are joined by --key; sources with the same
fields follow each other, as do the parts of a table in a folder.
A store that is imported keeps its keys, metadata and compression. The SRC "-" is
standard input. "larder formats" lists the formats. What is guessed, skipped or
changed is said in a note.`,
		Example: `  larder import train-images-idx3-ubyte.gz train-labels-idx1-ubyte.gz train.bin --codec image=delta+zstd
  larder import mnist.npz train.bin --fields x_train,y_train --preset compact
  larder import part-*.parquet reviews.bin --key id
  larder import saved_dataset/train chats.bin --nulls mask --where 'lang=en'
  larder import demos.h5 buffer.bin --episodes
  larder import train.csv digits.bin --label-tensor --shape 28,28
  larder import model.safetensors weights.bin --whole
  larder import chess.json games.bin --level 1
  larder import train.bin train.lmdb`,
		Args: arguments("SRC...", "STORE"),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if opts.Options.Options, err = serial.options(cmd); err != nil {
				return err
			}
			opts.HasPreset = cmd.Flags().Changed("preset")
			opts.HasLevel = opts.HasPreset || cmd.Flags().Changed("level")
			cmd.Flags().Visit(func(f *pflag.Flag) {
				if formats.Taking(f.Name) != nil {
					opts.FormatFlags = append(opts.FormatFlags, f.Name)
				}
			})
			opts.Stdin, opts.Note, opts.Progress = a.stdin, a.note, a.bar.records("importing")
			dest := args[len(args)-1]
			result, err := convert.Import(cmd.Context(), args[:len(args)-1], dest, opts)
			if err != nil {
				return err
			}
			if opts.Append {
				return a.line("appended %s to %s", count(result.Records, "record"), dest)
			}
			return a.line("imported %s into %s (%s)", count(result.Records, "record"), dest, printable.Size(result.Bytes))
		},
	}
	flags := cmd.Flags()
	choiceFlag(cmd, &opts.Backend, "backend", "NAME", "binfile, csv, bolt, badger, lmdb or singa-text (default: by the\nextensions .csv, .bolt, .badger and .lmdb, else binfile)", store.Known...)
	flags.BoolVar(&opts.Append, "append", false, "add to STORE if it exists")
	flags.BoolVar(&opts.Force, "force", false, "replace STORE if it exists")
	flags.Var(size(&opts.ShardSize), "shard-size", "make STORE a folder of shards of this size, as in 256MB")
	formatFlag(cmd, &opts.From, "from", "the sources' format or backend (default: by content)", slices.Concat(formats.Names(false), slices.DeleteFunc(slices.Clone(store.Known), func(name string) bool { return name == store.CSV })))
	flags.Var(names(&opts.Fields), "fields", "import only these fields, or with --whole these tensors")
	flags.Var(text("FIELD", &opts.Key), "key", "make this field the key; it stays a field too if --fields lists it")
	flags.BoolVar(&opts.Whole, "whole", false, `store each tensor as one record, keyed by its name, in the field "tensor"`)
	whereFlag(cmd, &opts.Where)
	flags.Var(text("FIELD", &opts.Concat), "concat", "files of one array each follow each other, in this field")
	flags.BoolVar(&opts.Episodes, "episodes", false, "make an episode for replay of each HDF5 group, or else of each source")
	flags.Var(pairs("FIELD=CHAIN", &opts.Codecs, true, verbatim), "codec", "a field's codecs, as in image=delta+zstd (may repeat)")
	serial.add(cmd)
	flags.Var(text("NAME", &opts.Bucket), "bucket", "bbolt: the bucket to read in another program's database")
	readFlags(cmd, &opts.Read)
	return cmd
}

// wordFlag adds a flag that takes one word, so that others can follow in a later release.
func wordFlag(cmd *cobra.Command, given *bool, name, word, usage string) {
	cmd.Flags().Var(value{word, func(s string) error {
		if *given = s == word; !*given {
			return errors.New("want " + word)
		}
		return nil
	}}, name, usage)
	complete(cmd, name, []string{word})
}

// readFlags adds the flags of single formats.
func readFlags(cmd *cobra.Command, opts *formats.ReadOptions) {
	flags := cmd.Flags()
	wordFlag(cmd, &opts.MaskNulls, "nulls", "mask", "let integers and bools be null too: 0, with false in the field FIELD.valid")
	flags.BoolVar(&opts.Transpose, "transpose", false, "idx: swap each image's rows and columns, as EMNIST needs")
	flags.BoolVar(&opts.KeepEncoded, "keep-encoded", false, "images, caffe: keep PNG and JPEG files as bytes")
	flags.BoolVar(&opts.NumericClasses, "numeric-classes", false, "images: order the class folders as numbers, 2 before 10")
	flags.BoolVar(&opts.SkipBad, "skip-bad", false, "images: name and leave out the files that do not decode")
	flags.BoolVar(&opts.NumericKeys, "numeric-keys", false, "caffe: order the keys as numbers, 2 before 10")
	flags.Var(pairs("FIELD=DTYPE", &opts.DTypes, true, tensor.ParseDType), "dtype", "csv, jsonl: a field's dtype, in place of the guess (may repeat)")
	flags.Var(character(&opts.Delimiter), "delimiter", `csv: what parts the cells, or "tab"`)
	flags.Var(character(&opts.Decimal), "decimal", "csv: the decimal mark, . or ,")
	flags.Var(value{"yes|no", func(s string) error {
		header, ok := map[string]csvtable.Header{"yes": csvtable.HeaderPresent, "no": csvtable.HeaderAbsent}[s]
		if opts.Header = header; !ok {
			return errors.New("want yes or no")
		}
		return nil
	}}, "header", "csv: whether the first row names the columns")
	complete(cmd, "header", []string{"yes", "no"})
	flags.Var(number(&opts.SkipLines, 0, math.MaxInt), "skip-lines", "csv: the number of lines above the table")
	flags.BoolVar(&opts.NoQuotes, "no-quotes", false, "csv: take quotation marks for ordinary text")
	flags.BoolVar(&opts.Verbatim, "verbatim", false, "csv: keep the spaces around text, and an apostrophe before a formula")
	flags.Var(text("NAME", &opts.Encoding), "encoding", "csv: the encoding of a file that is not Unicode, as in windows-1252")
	flags.BoolVar(&opts.LabelTensor, "label-tensor", false, `csv: read label,x1,x2,... rows as the fields "label" and "image"`)
	flags.Var(value{"N,N", func(s string) error {
		opts.Shape = nil
		for word := range strings.SplitSeq(strings.ReplaceAll(s, "x", ","), ",") {
			n, err := strconv.Atoi(strings.TrimSpace(word))
			if opts.Shape = append(opts.Shape, n); err != nil || n < 1 {
				return errors.New("want lengths with commas between them, as in 28,28")
			}
		}
		return nil
	}}, "shape", "csv: the shape of that image, as in 28,28")
}
