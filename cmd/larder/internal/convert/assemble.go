package convert

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/larderdb/larder/cmd/larder/internal/stream"
	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/internal/dataset/episodes"
	"github.com/larderdb/larder/internal/files/nested"
	"github.com/larderdb/larder/internal/files/saveopts"
)

// openAtOnce is how many sources stay open from the start.
const openAtOnce = 4

// assemble opens the inputs and makes one stream of them.
func assemble(ctx context.Context, inputs []*input, t *target, opts *ImportOptions) (_ *dataset, err error) {
	notes := newNotebook(opts.Note)
	defer notes.flush()
	parts, err := openParts(ctx, inputs, *opts, notes)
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

	// Join the parts, if they mean the same by their values.
	all := stream.Part{Name: parts[0].Name, Guessed: true}
	meant := meanings{}
	for _, p := range parts {
		all.Guessed = all.Guessed && p.Guessed
		if err := meant.add(p.Name, p.Schema(), p.Metadata()); err != nil {
			return nil, err
		}
	}
	meant.noteReplaced(opts)
	noteNumbered(inputs, opts)
	if !slices.ContainsFunc(inputs, func(in *input) bool { return in.format == nil || in.format.Name != "tfrecord" }) {
		stream.ShareLists(parts)
	}
	joined, err := stream.Join(parts)
	if err != nil {
		return nil, err
	}
	noteOrder(inputs, parts, joined.Schema(), opts)

	// Choose and change records and fields.
	reshaped, err := reshape(joined, opts)
	if err != nil {
		return nil, err
	}
	all.Source = noted{reshaped, ctx, func() {
		notes.flush()
		for _, note := range slices.Concat(format.Notes(joined), format.Notes(reshaped)) {
			opts.notef("%s", note)
		}
	}}
	if len(opts.Precision) == 0 {
		all.Columns = keptColumns(slices.Clone(joined.Columns()), all.Schema())
	}
	if err := stream.CheckNames("--codec", slices.Sorted(maps.Keys(opts.Codecs)), all.Schema().Names()); err != nil {
		return nil, err
	}
	d := &dataset{Source: all.Source, place: joined.Place, metadata: map[string]string{}}
	maps.Copy(d.metadata, all.Metadata())
	d.checkEpisodes(inputs, opts)
	maps.Copy(d.metadata, opts.Metadata)

	// A store that is appended to goes on as it was written, but a new shard has to be told.
	if len(t.existing) > 0 && t.unreadable != nil {
		return nil, t.unreadable
	}
	continues := t.schema != nil
	if continues {
		if err := d.fit(all, t); err != nil {
			return nil, err
		}
	}
	model := t.existing
	if !continues {
		model = nil
		for _, in := range slices.Backward(inputs) {
			if in.format == nil {
				model = in.shards
			}
		}
	}
	return d, d.chooseEncoding(ctx, model, !continues || t.sharding != nil, opts)
}

// noteOrder warns of a store in key order that stands beside a file, whose rows
// have no keys to show that they are in another order. Each input has its part.
func noteOrder(inputs []*input, parts []stream.Part, joined format.Schema, opts *ImportOptions) {
	if !slices.ContainsFunc(parts, func(p stream.Part) bool { return !p.HasKeys && p.KeyField == "" }) {
		return
	}
	for i, in := range inputs {
		if in.sorted && len(parts[i].Schema()) < len(joined) {
			opts.notef(`%s gives its records in the order of their keys (1, 10, 2), not as they were written; the files beside it must be in that order, which "larder ls" shows`, in.path)
		}
	}
}

// fieldsToRead returns the fields that are asked for, and those that --key and --where look at.
func (o *ImportOptions) fieldsToRead() []string {
	fields := slices.Clone(o.Fields)
	add := func(name string) {
		if len(o.Fields) > 0 && name != "" && !slices.Contains(fields, name) {
			fields = append(fields, name)
		}
	}
	add(o.Key)
	for _, c := range o.Where {
		add(c.Field)
		if owner, ok := nested.Owner(c.Field); ok {
			add(owner)
		}
	}
	return fields
}

// openParts returns the parts that it has opened even if it fails.
func openParts(ctx context.Context, inputs []*input, opts ImportOptions, notes *notebook) (parts []stream.Part, err error) {
	var (
		asked  = opts.Fields
		have   []string
		seen   = map[string]bool{}
		unused *input
	)
	if !opts.Whole {
		opts.Fields = opts.fieldsToRead()
	}
	for i, in := range inputs {
		p, err := in.open(ctx, opts, notes)
		if err == nil && p.Source != nil && len(parts) >= openAtOnce {
			p.Source, err = in.park(ctx, p.Source, opts, notes)
		}
		if err != nil {
			return parts, err
		}
		if p.Source == nil {
			unused = in
		} else {
			parts = append(parts, p)
		}
		// Files that only happen to lie in one folder must not be put side by side.
		if in.folder != "" && i > 0 && inputs[i-1].folder == in.folder && !slices.ContainsFunc(in.have, func(name string) bool { return seen[name] }) {
			return parts, fmt.Errorf("%s and %s have no field in common, so they are not parts of one table; name the files that you want", inputs[i-1].path, in.path)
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
	err = cmp.Or(checkFields("--fields", asked, have), stream.CheckNames("--dtype", slices.Sorted(maps.Keys(opts.Read.DTypes)), have))
	if err == nil && opts.Key != "" {
		err = stream.CheckNames("--key", []string{opts.Key}, have)
	}
	if err == nil && opts.Whole {
		err = opts.checkPrecision(append(have, stream.WholeField))
	}
	if err == nil && unused != nil {
		err = fmt.Errorf("--fields names nothing of %s, which has %s", unused.path, stream.List(unused.have))
	}
	return parts, err
}

// reshape applies the options that choose and change records and fields.
func reshape(joined stream.Joined, opts *ImportOptions) (src format.Source, err error) {
	src = joined
	if len(opts.Where) > 0 {
		if src, err = stream.Where(src, opts.Where); err != nil {
			return nil, err
		}
	}
	if opts.Whole {
		return src, nil
	}
	if opts.Key != "" {
		if src, err = stream.KeysFrom(src, joined.Place, opts.Key, slices.Contains(opts.Fields, opts.Key)); err != nil {
			return nil, err
		}
	}
	if len(opts.Fields) > 0 {
		src = stream.Select(src, stream.Expand(opts.Fields, src.Schema().Names(), stream.Always))
	}
	if err := opts.checkPrecision(src.Schema().Names()); err != nil {
		return nil, err
	}
	if src, err = saveopts.Source(src, format.Options{Precision: opts.Precision, Gradients: true, History: true}); err != nil {
		return nil, err
	}
	if opts.Episodes && episodes.KindOf(src.Metadata(), src.Schema()) == episodes.Plain {
		src = stream.Episodes(src, joined.Part)
	}
	return src, src.Schema().Validate()
}
