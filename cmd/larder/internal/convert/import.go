package convert

import (
	"context"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/larderdb/larder/cmd/larder/internal/formats"
	"github.com/larderdb/larder/format/codec"
	"github.com/larderdb/larder/internal/files/textfile"
	"github.com/larderdb/larder/internal/store"
)

// ImportOptions say how sources are read and how the store is written.
type ImportOptions struct {
	Options
	// HasLevel and HasPreset are set if the user chose one. Without a level, a
	// store's compression is kept, and without a preset, all of its fields.
	HasLevel, HasPreset bool
	// Codecs gives fields their chains.
	Codecs map[string]string
	// Backend names the store's backend. Empty means by content or extension.
	Backend string
	// Append adds to the store.
	Append bool
	// ShardSize, if set, makes the store a folder of shards of that size.
	ShardSize int64
	// From names the sources' format or backend. Empty means by content.
	From string
	// Concat names the one field of sources that are an array each.
	Concat string
	// Episodes makes an episode of each group of arrays, or else of each source.
	Episodes bool
	// Bucket names the bucket of another program's bbolt database.
	Bucket string
	// Read holds the settings of single formats, and FormatFlags names those given.
	Read        formats.ReadOptions
	FormatFlags []string
	// Stdin is what the source Stdio reads.
	Stdin io.Reader
}

func (o *ImportOptions) check(dest string) error {
	switch {
	case o.Append && o.Force:
		return usagef("give --append or --force, not both")
	case o.Whole && o.Key != "":
		return usagef("--whole keys each record by its tensor's name, so it takes no --key")
	case o.Whole && (o.Concat != "" || o.Episodes):
		return usagef("--whole makes a record of each tensor, so it takes no --concat or --episodes")
	case o.Episodes && (o.Key != "" || len(o.Where) > 0):
		return usagef("--episodes keeps every step and gives it a key, so it takes no --key or --where")
	case dest == Stdio:
		return usagef("a store cannot be written to standard output")
	}
	if err := o.checkText(); err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(o.Codecs)) {
		if err := codec.Check(o.Codecs[name]); err != nil {
			return usagef("--codec %s: %v", name, err)
		}
	}
	return nil
}

// checkText finds the settings of a CSV table that no file could make right.
func (o *ImportOptions) checkText() error {
	if len(o.Read.Shape) > 0 && !o.Read.LabelTensor {
		return usagef("--shape needs --label-tensor")
	}
	if err := textfile.CheckDecimal(o.Read.Decimal); err != nil {
		return usagef("--decimal: %v", err)
	}
	if err := textfile.CheckDelimiter(o.Read.Delimiter); err != nil {
		return usagef("--delimiter: %v", err)
	}
	if _, err := textfile.Encoding(o.Read.Encoding); err != nil {
		return usagef("--encoding: %v", err)
	}
	return nil
}

// Import writes the records of the sources, which are files or stores, into the
// store at dest.
func Import(ctx context.Context, sources []string, dest string, opts ImportOptions) (_ Result, err error) {
	if err := opts.check(dest); err != nil {
		return Result{}, err
	}
	pipes := &spool{stdin: opts.Stdin}
	opts.Note = pipes.tell(opts.Note)
	defer func() { err = pipes.finish(err) }()
	inputs, err := findInputs(ctx, sources, pipes, &opts)
	if err != nil {
		return Result{}, err
	}
	for _, in := range inputs {
		if err := CheckOutput(dest, in.files()...); err != nil {
			return Result{}, err
		}
	}
	t, err := newTarget(ctx, dest, &opts)
	if err != nil {
		return Result{}, err
	}
	c, err := planCopy(ctx, inputs, t, &opts)
	switch {
	case err != nil:
		return Result{}, err
	case c != nil:
		defer c.close()
		return t.write(ctx, func() error { return c.run(ctx, t) })
	case t.backend == store.SingaText:
		return Result{}, fmt.Errorf(`%s: SINGA's text form holds plain values, not tensors; "larder export" writes a table`, dest)
	}
	d, err := interruptible(ctx, func() (*dataset, error) { return assemble(ctx, inputs, t, &opts) }, func(d *dataset) { _ = d.Close() })
	if err != nil {
		return Result{}, err
	}
	defer d.Close()
	return t.write(ctx, func() error { return d.write(ctx, t, &opts) })
}
