package convert

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/larderdb/larder/cmd/larder/internal/formats"
	"github.com/larderdb/larder/cmd/larder/internal/inspect"
	"github.com/larderdb/larder/cmd/larder/internal/stream"
	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/kzero"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/files/nested"
	"github.com/larderdb/larder/internal/files/table"
	"github.com/larderdb/larder/internal/store"
	"github.com/larderdb/larder/internal/sys/vfs"
	"github.com/larderdb/larder/selfplay"
)

// input is one source of an import.
type input struct {
	path   string
	format *formats.Format // nil for a store
	sets   []string        // of kZero files, which are read as one source
	// guessed is set if only its being text suggests the format.
	guessed bool
	// folder is what it was found in, if it was not named, and partitions the folders between.
	folder     string
	partitions []partition
	// store is the open store, from when planCopy declines it until it is read.
	store *inspect.Store

	// These are set once it has been opened.
	have    []string      // all its field or tensor names
	shards  []store.Shard // of a store
	keyed   bool          // its records have keys
	sorted  bool          // its backend has put its records in key order
	unnamed bool          // it is one array, whose field is named after the file
}

// findInputs says what each source is.
func findInputs(ctx context.Context, sources []string, pipes *spool, opts *ImportOptions) (inputs []*input, err error) {
	var games *input
	for _, source := range sources {
		path := source
		if stat, err := os.Stat(path); path == Stdio || err == nil && stat.Mode()&(os.ModeNamedPipe|os.ModeSocket) != 0 {
			if path, err = pipes.add(ctx, path); err != nil {
				return nil, err
			}
		}
		if err := checkNotEmpty(path, path != source, opts); err != nil {
			return nil, err
		}
		in := &input{path: path}
		if err := in.identify(ctx, opts.From); err != nil {
			return nil, err
		}
		if in.mayHoldParts(opts) {
			parts, err := expandFolder(ctx, path, opts)
			if err != nil {
				return nil, err
			}
			if inputs = append(inputs, parts...); len(parts) > 0 {
				continue
			}
		}
		if in.format != nil && in.format.Name == formats.KZero {
			if games == nil {
				games, inputs = in, append(inputs, in)
			}
			games.sets = append(games.sets, path)
			continue
		}
		inputs = append(inputs, in)
	}
	for _, flag := range opts.FormatFlags {
		if !slices.ContainsFunc(inputs, func(in *input) bool { return in.format != nil && slices.Contains(in.format.Flags, flag) }) {
			return nil, usagef("--%s is for %s, and no source is that", flag, strings.Join(formats.Taking(flag), " or "))
		}
	}
	if opts.Bucket != "" && !slices.ContainsFunc(inputs, func(in *input) bool { return in.format == nil }) {
		return nil, usagef("--bucket is for a bbolt database that is copied as it is, and no source is that")
	}
	return inputs, nil
}

// checkNotEmpty refuses what a failed download leaves, which would otherwise pass
// for a SINGA BinFile with no records. A format explains its own empty files.
func checkNotEmpty(path string, piped bool, opts *ImportOptions) error {
	stat, err := os.Stat(path)
	switch {
	case err != nil || !stat.Mode().IsRegular() || stat.Size() > 0:
		return nil //nolint:nilerr // opening it reports that
	case opts.From != "" || formats.ByName(path) != nil || kzero.Detect(path):
		return nil
	case piped:
		return fmt.Errorf("%s: nothing came through the pipe", path)
	case opts.Force || !store.IsStoreExtension(filepath.Ext(path)):
		return fmt.Errorf("%s: the file is empty; --from binfile reads it as a store with no records", path)
	}
	return nil
}

// identify sets the input's format, unless it is a store.
func (in *input) identify(ctx context.Context, from string) (err error) {
	f, sure := formats.Lookup(from), true
	switch from {
	case store.CSV:
		if backend, _ := store.Detect(ctx, in.path); backend == store.CSV || vfs.Scheme(in.path) != "" {
			return nil
		}
	case "":
		f, sure, err = formats.Detect(ctx, in.path)
	}
	if f == nil || err != nil {
		return err
	}
	if vfs.Scheme(in.path) != "" {
		return fmt.Errorf("%s: only stores are read from a URL; copy the file here first", in.path)
	}
	in.format, in.guessed = f, !sure
	return f.Check(in.path)
}

// mayHoldParts reports whether the input is a folder that is not known to be anything else.
func (in *input) mayHoldParts(opts *ImportOptions) bool {
	stat, err := os.Stat(in.path)
	return err == nil && stat.IsDir() && in.format != nil && (in.guessed || opts.From != "" && in.format.OpenSource != nil && !in.format.NeedsPath)
}

// files returns what an output must keep clear of.
func (in *input) files() (paths []string) {
	for _, set := range in.sets {
		json, bin, off := kzero.Files(set)
		paths = append(paths, json, bin, off)
	}
	if in.format != nil && in.format.Name == formats.Images {
		return nil // a store may lie beside the class folders
	}
	return append(paths, in.path)
}

// openStore returns the store, which the caller closes. Raw is as in [inspect.Options].
func (in *input) openStore(ctx context.Context, opts *ImportOptions, raw bool) (s *inspect.Store, err error) {
	if s, in.store = in.store, nil; s == nil {
		s, err = inspect.Open(ctx, in.path, inspect.Options{Backend: opts.From, Bucket: opts.Bucket, Raw: raw, Note: opts.Note})
	}
	return s, err
}

// open returns those fields of the input that are asked for. The Source is nil if none is.
func (in *input) open(ctx context.Context, opts ImportOptions, notes *notebook) (p stream.Part, err error) {
	opts.Read.Note = func(message string) { notes.add(in.path, message) }
	opts.Read.Classes = opts.Metadata["classes"]
	p = stream.Part{Name: in.path, Guessed: in.format != nil && in.format.Guesses, MaskNulls: opts.Read.MaskNulls}
	switch f := in.format; {
	case f != nil && f.OpenArrays != nil:
		p.Source, err = in.openArrays(&opts)
	case opts.Whole || opts.Concat != "":
		err = fmt.Errorf("%s holds records, not whole tensors; --whole and --concat are for files of arrays", in.path)
	case f == nil:
		p.Source, err = in.openDataset(ctx, &opts)
	default:
		p.Source, p.Columns, err = in.openRows(ctx, &opts)
		in.keyed = f.Keyed || f.Name == formats.Images
		in.notePartitions(notes)
	}
	if p.HasKeys = in.keyed; p.Source != nil && p.Schema().Index(opts.Key) >= 0 {
		p.KeyField = opts.Key
	}
	return p, err
}

func (in *input) openDataset(ctx context.Context, opts *ImportOptions) (format.Source, error) {
	s, err := in.openStore(ctx, opts, false)
	if err != nil {
		return nil, err
	}
	if s.Dataset == nil {
		_ = s.Close() // it was only read
		return nil, fmt.Errorf("%s has no schema, so it can only be copied as it is, alone or with others like it; for Caffe's records add --from caffe", in.path)
	}
	if n := s.Dataset.Len(); n > 0 {
		key, _ := s.Dataset.Key(n - 1) // reading the record reports damage
		in.keyed = key != ""
		in.sorted = in.keyed && n > 1 && !store.IsLog(s.Shards[0].Backend)
	}
	in.have, in.shards = s.Dataset.Schema().Names(), s.Shards
	names := in.have
	if len(opts.Fields) > 0 || opts.HasPreset {
		names = opts.choose(in.path, names, describedBy(s.Dataset.Metadata()))
	}
	if len(names) == 0 {
		return nil, s.Close()
	}
	return stream.Records(ctx, s.Dataset, names), nil
}

// openRows opens a file of records. It returns their columns too if the format surveys them.
func (in *input) openRows(ctx context.Context, opts *ImportOptions) (format.Source, []*nested.Column, error) {
	file, err := in.openTable(ctx, opts)
	if file == nil || err != nil {
		return nil, nil, err
	}
	if err := in.checkIsTable(file.Schema(), opts); err != nil {
		return nil, nil, errors.Join(err, file.Close())
	}
	tell := func() {
		for _, note := range format.Notes(file) {
			opts.Read.Note(note)
		}
	}
	tell()
	var (
		src     format.Source = noted{file, ctx, tell}
		columns []*nested.Column
	)
	if surveyed, ok := file.(interface{ Columns() []*nested.Column }); ok {
		columns = slices.Clone(surveyed.Columns())
	}
	for _, p := range in.partitions {
		if values := (format.Sample{}); src.Schema().Index(p.column.Name) < 0 {
			if err := p.put(values); err != nil {
				return nil, nil, errors.Join(err, file.Close())
			}
			if src = stream.WithConstants(src, p.column.Fields(), values); columns != nil {
				columns = append(columns, p.column)
			}
		}
	}
	in.have = append(in.have, src.Schema().Names()...)
	names := opts.choose(in.path, src.Schema().Names(), stream.Always)
	if len(names) == 0 {
		return nil, nil, src.Close()
	}
	src = stream.Select(src, names)
	return src, keptColumns(columns, src.Schema()), nil
}

// keptColumns returns the columns that make up a schema, or nil if it has only a piece of one.
func keptColumns(columns []*nested.Column, schema format.Schema) []*nested.Column {
	place := map[string]int{}
	for i, f := range schema {
		place[f.Name] = i + 1
	}
	columns = slices.DeleteFunc(columns, func(c *nested.Column) bool { return place[c.Name] == 0 && !c.Omitted })
	if len(nested.Schema(columns)) != len(schema) {
		return nil
	}
	return columns
}

// openTable passes the fields on, so that the others may hold anything. Some of
// the names may belong to another source, or to a partition.
func (in *input) openTable(ctx context.Context, opts *ImportOptions) (format.Source, error) {
	if in.format.Name == formats.KZero {
		return selfplay.OpenKZero(in.sets...)
	}
	read := opts.Read
	read.Fields, in.have = opts.Fields, nil
	src, err := in.format.OpenSource(ctx, in.path, read)
	missing, ok := errors.AsType[*table.MissingError](err)
	if !ok {
		return src, err
	}
	in.have = missing.Have
	absent := func(name string) bool { return len(stream.Expand([]string{name}, in.have, never)) == 0 }
	read.Fields, read.DTypes = slices.DeleteFunc(nested.Owners(in.have, read.Fields), absent), maps.Clone(read.DTypes)
	maps.DeleteFunc(read.DTypes, func(name string, _ tensor.DType) bool { return absent(name) })
	if len(opts.Fields) > 0 && len(read.Fields) == 0 {
		if len(in.partitions) == 0 {
			return nil, nil
		}
		read.Fields = in.have[:1] // to count the rows
	}
	return in.format.OpenSource(ctx, in.path, read)
}

// textExtensions end the names of text that may well be a list of values.
var textExtensions = []string{"", ".txt", ".tab", ".dat", ".data", ".list", ".lst"}

// checkIsTable doubts a file that nothing but its being text made a table of one column.
func (in *input) checkIsTable(schema format.Schema, opts *ImportOptions) error {
	if !in.guessed || in.format.Name != formats.CSV || len(schema) > 1 || len(opts.Fields) > 0 || schema[0].DType != tensor.String {
		return nil
	}
	if !slices.Contains(textExtensions, filepath.Ext(strings.TrimSuffix(strings.ToLower(in.path), ".gz"))) {
		return fmt.Errorf(`%s is text, but no table, nor in a format that "larder formats" lists; --from csv reads its lines as one column`, in.path)
	}
	opts.Read.Note("nothing parts the lines into cells, so they were taken for a table of one column; --from csv confirms it")
	return nil
}
