package convert

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/larderdb/larder/cmd/larder/internal/stream"
	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/files/saveopts"
)

// attributeMark parts an array's name from the name of one of its attributes, in
// a store's metadata.
const attributeMark = "/"

func (in *input) openArrays(opts *ImportOptions) (src format.Source, err error) {
	archive, err := in.format.OpenArrays(in.path, opts.Read)
	if err != nil {
		return nil, err
	}
	defer func() {
		if src == nil {
			_ = archive.Close() // it was only read
		}
	}()
	for _, note := range format.Notes(archive) {
		opts.Read.Note(note)
	}
	if n := len(archive.Arrays()); opts.Concat != "" && n != 1 {
		return nil, fmt.Errorf("%s holds %d arrays, and --concat is for files of one", in.path, n)
	}
	byName := map[string]format.Array{}
	in.have = nil
	for _, a := range archive.Arrays() {
		name := cmp.Or(opts.Concat, a.Field().Name, stem(in.path))
		in.unnamed = a.Field().Name == ""
		if byName[name] != nil {
			return nil, fmt.Errorf("%s holds two arrays named %q", in.path, name)
		}
		in.have, byName[name] = append(in.have, name), a
	}
	if len(in.have) == 0 {
		return nil, fmt.Errorf("%s holds no arrays", in.path)
	}
	names := in.have
	var groups []group
	if opts.Episodes {
		groups, in.have, names = findGroups(in.have, opts)
	}
	if groups == nil {
		names = opts.choose(in.path, names, describedBy(archive.Metadata()))
	}
	chosen := stream.Arrays{Closer: archive, Metadata: map[string]string{}}
	maps.Copy(chosen.Metadata, archive.Metadata())
	for _, name := range names {
		a := byName[name]
		named := &stream.Array{Whole: a.Field(), Read: a.Rows}
		if named.Whole.Name = name; named.Whole.IsOpen() {
			_, why := a.Rows(0, 0)
			return nil, cmp.Or(why, fmt.Errorf("%s: %q has no dtype that Larder holds", in.path, name))
		}
		for attribute, value := range a.Metadata() {
			if shared, ok := archive.Metadata()[attribute]; !ok || shared != value {
				chosen.Metadata[name+attributeMark+attribute] = value
			}
		}
		var precision tensor.DType
		if opts.Whole {
			precision = cmp.Or(opts.Precision[name], opts.Precision[stream.WholeField])
		}
		chosen.List = append(chosen.List, saveopts.NarrowArray(named, precision))
	}
	switch {
	case len(chosen.List) == 0:
	case groups != nil:
		src, err = joinGroups(chosen, groups)
	case opts.Whole:
		src, err = stream.Whole(chosen)
	default:
		src, err = stream.Rows(chosen)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", in.path, err)
	}
	return src, nil
}

// noteNumbered tells of files of one array, named alike but for a number, that would stand side by side.
func noteNumbered(inputs []*input, opts *ImportOptions) {
	stems := map[string]map[string]bool{} // by the stem without its numbers
	for _, in := range inputs {
		if !in.unnamed || opts.Concat != "" || opts.Whole {
			continue
		}
		pattern := numbers.ReplaceAllString(stem(in.path), "N")
		if stems[pattern] == nil {
			stems[pattern] = map[string]bool{}
		}
		stems[pattern][stem(in.path)] = true
	}
	for _, pattern := range slices.Sorted(maps.Keys(stems)) {
		if n := len(stems[pattern]); n > 1 {
			opts.notef("the %d arrays named like %s stand side by side, as a field each; --concat FIELD makes them follow each other in one", n, pattern)
		}
	}
}

// stem returns a file's name without its folder and its extension.
func stem(path string) string {
	name := strings.TrimSuffix(filepath.Base(path), ".gz")
	return cmp.Or(strings.TrimSuffix(name, filepath.Ext(name)), name)
}
