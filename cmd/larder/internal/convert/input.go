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
	have   []string        // all its field or tensor names, once it has been opened
	sorted bool            // set once it has been opened, if its backend has put its records in key order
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
		if in.format, err = identify(ctx, path, opts.From); err != nil {
			return nil, err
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
	case opts.Force || !slices.Contains(storeExtensions, filepath.Ext(path)):
		return fmt.Errorf("%s: the file is empty; --from binfile reads it as a store with no records", path)
	}
	return nil
}

func identify(ctx context.Context, path, from string) (f *formats.Format, err error) {
	f = formats.Lookup(from)
	switch from {
	case store.CSV:
		if backend, _ := store.Detect(ctx, path); backend == store.CSV || vfs.Scheme(path) != "" {
			return nil, nil
		}
	case "":
		f, _, err = formats.Detect(ctx, path)
	}
	if f == nil || err != nil {
		return nil, err
	}
	if vfs.Scheme(path) != "" {
		return nil, fmt.Errorf("%s: only stores are read from a URL; copy the file here first", path)
	}
	return f, f.Check(path)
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

func (in *input) openStore(ctx context.Context, opts *ImportOptions) (*inspect.Store, error) {
	return inspect.Open(ctx, in.path, inspect.Options{Backend: opts.From, Bucket: opts.Bucket, Note: opts.Note})
}

// open returns those fields of the input that are asked for, or nil if none is.
func (in *input) open(ctx context.Context, opts *ImportOptions) (src format.Source, err error) {
	switch f := in.format; {
	case f != nil && f.OpenArrays != nil:
		return in.openArrays(opts)
	case opts.Whole:
		return nil, fmt.Errorf("%s holds records, not whole tensors; --whole is for files of arrays", in.path)
	case f == nil:
		return in.openDataset(ctx, opts)
	case f.Name == formats.KZero:
		src, err = selfplay.OpenKZero(in.sets...)
	default:
		src, err = in.openTable(ctx, opts)
	}
	if src == nil || err != nil {
		return nil, err
	}
	if in.have == nil {
		in.have = src.Schema().Names()
	}
	if names := opts.choose(in.path, src.Schema().Names()); len(names) > 0 {
		return stream.Select(src, names), nil
	}
	return nil, src.Close()
}

func (in *input) openDataset(ctx context.Context, opts *ImportOptions) (format.Source, error) {
	s, err := in.openStore(ctx, opts)
	if err != nil {
		return nil, err
	}
	if s.Dataset == nil {
		return nil, fmt.Errorf("%s has no schema, so it can only be copied as it is, alone or with others like it; for Caffe's records add --from caffe", in.path)
	}
	if n := s.Dataset.Len(); n > 1 && !store.IsLog(s.Shards[0].Backend) {
		key, _ := s.Dataset.Key(n - 1) // reading the record reports damage
		in.sorted = key != ""
	}
	in.have = s.Dataset.Schema().Names()
	names := in.have
	if len(opts.Fields) > 0 || opts.HasPreset {
		names = opts.choose(in.path, names)
	}
	if len(names) == 0 {
		return nil, s.Close()
	}
	return stream.Records(ctx, s.Dataset, names), nil
}

// openTable passes the fields on, so that the others may hold anything. Some of
// the names may belong to another source.
func (in *input) openTable(ctx context.Context, opts *ImportOptions) (format.Source, error) {
	read := opts.Read
	read.Fields = opts.Fields
	src, err := in.format.OpenSource(ctx, in.path, read)
	missing, ok := errors.AsType[*table.MissingError](err)
	if !ok {
		return src, err
	}
	in.have = missing.Have
	absent := func(name string) bool { return !slices.Contains(in.have, name) }
	read.Fields, read.DTypes = slices.DeleteFunc(slices.Clone(read.Fields), absent), maps.Clone(read.DTypes)
	maps.DeleteFunc(read.DTypes, func(name string, _ tensor.DType) bool { return absent(name) })
	if len(opts.Fields) > 0 && len(read.Fields) == 0 {
		return nil, nil
	}
	return in.format.OpenSource(ctx, in.path, read)
}
