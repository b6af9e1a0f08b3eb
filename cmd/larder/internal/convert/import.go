package convert

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/larderdb/larder/cmd/larder/internal/formats"
	"github.com/larderdb/larder/cmd/larder/internal/inspect"
	"github.com/larderdb/larder/cmd/larder/internal/stream"
	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/codec"
	"github.com/larderdb/larder/internal/files/saveopts"
	"github.com/larderdb/larder/internal/files/textfile"
	"github.com/larderdb/larder/internal/store"
	"github.com/larderdb/larder/kv"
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
		if opts.Append && len(t.existing) == 1 && t.existing[0].Backend == store.BinFile {
			// Opening notes an unfinished write, and the writer reports any failure.
			if s, err := inspect.Open(ctx, dest, inspect.Options{Note: opts.Note}); err == nil {
				_ = s.Close() // it was only read
			}
		}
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

// openAtOnce is how many sources stay open from the start.
const openAtOnce = 4

// assemble opens the inputs and makes one stream of them.
func assemble(ctx context.Context, inputs []*input, t *target, opts *ImportOptions) (_ *dataset, err error) {
	parts, err := openParts(ctx, inputs, *opts)
	defer func() {
		for _, p := range parts {
			if err != nil {
				_ = p.Close() // it was only read
			}
		}
	}()
	if err != nil {
		return nil, err
	}
	all := stream.Part{Name: parts[0].Name, Guessed: true}
	meant := meanings{}
	for _, p := range parts {
		all.Guessed = all.Guessed && p.Guessed
		if err := meant.add(p.Name, p.Schema(), p.Metadata()); err != nil {
			return nil, err
		}
	}
	joined, err := stream.Join(parts)
	if err != nil {
		return nil, err
	}
	noteOrder(inputs, parts, joined.Schema(), opts)
	if all.Source, err = reshape(joined, opts); err != nil {
		return nil, err
	}
	if err := stream.CheckNames("--codec", slices.Sorted(maps.Keys(opts.Codecs)), all.Schema().Names()); err != nil {
		return nil, err
	}
	d := &dataset{Source: all.Source, place: joined.Place, metadata: maps.Clone(all.Metadata())}
	d.checkGames(inputs, opts)
	maps.Copy(d.metadata, opts.Metadata)

	continues := false
	if t.mode == kv.Append && len(t.existing) > 0 {
		if continues, err = d.fit(ctx, all, t, opts); err != nil {
			return nil, err
		}
	}
	// A store that is appended to goes on as it was written, but a new shard has to be told.
	model := inputs[slices.IndexFunc(inputs, func(in *input) bool { return in.format == nil || in == inputs[len(inputs)-1] })]
	if continues {
		model = &input{path: t.name}
	}
	return d, d.chooseEncoding(ctx, model, !continues || t.sharding != nil, opts)
}

// noteOrder warns of a store in key order that stands beside a file, whose rows
// have no keys to show that they are in another order. Each input has its part.
func noteOrder(inputs []*input, parts []stream.Part, joined format.Schema, opts *ImportOptions) {
	if !slices.ContainsFunc(inputs, func(in *input) bool { return in.format != nil }) {
		return
	}
	for i, in := range inputs {
		if in.sorted && len(parts[i].Schema()) < len(joined) {
			opts.notef(`%s gives its records in the order of their keys (1, 10, 2), not as they were written; the files beside it must be in that order, which "larder ls" shows`, in.path)
		}
	}
}

// openParts returns the parts that it has opened even if it fails.
func openParts(ctx context.Context, inputs []*input, opts ImportOptions) (parts []stream.Part, err error) {
	opts.Read.Note = func(message string) { opts.notef("%s", message) }
	fields := opts.Fields
	if len(fields) > 0 && opts.Key != "" && !slices.Contains(fields, opts.Key) {
		opts.Fields = append(slices.Clone(fields), opts.Key)
	}
	var (
		have   []string
		seen   = map[string]bool{}
		unused *input
	)
	for _, in := range inputs {
		src, err := in.open(ctx, &opts)
		if err == nil && src != nil && len(parts) >= openAtOnce {
			src, err = in.park(ctx, src, opts)
		}
		if err != nil {
			return parts, err
		}
		if src == nil {
			unused = in
		} else {
			parts = append(parts, stream.Part{Source: src, Name: in.path, Guessed: in.format != nil && in.format.Guesses})
		}
		for _, name := range in.have {
			if !seen[name] {
				have, seen[name] = append(have, name), true
			}
		}
		if err := ctx.Err(); err != nil {
			return parts, err
		}
	}
	err = cmp.Or(
		stream.CheckNames("--fields", fields, have),
		stream.CheckNames("--key", opts.Fields, have),
		stream.CheckNames("--dtype", slices.Sorted(maps.Keys(opts.Read.DTypes)), have))
	if err == nil && opts.Whole {
		err = opts.checkPrecision(append(have, stream.WholeField))
	}
	if err == nil && unused != nil {
		err = fmt.Errorf("--fields names nothing of %s, which has %s", unused.path, stream.List(unused.have))
	}
	return parts, err
}

// reshape applies the options that choose and change fields.
func reshape(joined stream.Joined, opts *ImportOptions) (src format.Source, err error) {
	src = joined
	if opts.Whole {
		return src, nil
	}
	if opts.Key != "" {
		if src, err = stream.KeysFrom(joined, opts.Key, slices.Contains(opts.Fields, opts.Key)); err != nil {
			return nil, err
		}
	}
	if len(opts.Fields) > 0 {
		src = stream.Select(src, opts.Fields)
	}
	if err := opts.checkPrecision(src.Schema().Names()); err != nil {
		return nil, err
	}
	return saveopts.Source(src, format.Options{Precision: opts.Precision, Gradients: true, History: true})
}
