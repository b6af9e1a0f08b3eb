package convert

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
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
	byName := map[string]format.Array{}
	in.have = nil
	for _, a := range archive.Arrays() {
		name := cmp.Or(a.Field().Name, stem(in.path))
		if byName[name] != nil {
			return nil, fmt.Errorf("%s holds two arrays named %q", in.path, name)
		}
		in.have, byName[name] = append(in.have, name), a
	}
	if len(in.have) == 0 {
		return nil, fmt.Errorf("%s holds no arrays", in.path)
	}
	chosen := stream.Arrays{Closer: archive, Metadata: map[string]string{}}
	maps.Copy(chosen.Metadata, archive.Metadata())
	for _, name := range opts.choose(in.path, in.have) {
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

// stem returns a file's name without its folder and its extension.
func stem(path string) string {
	name := strings.TrimSuffix(filepath.Base(path), ".gz")
	return cmp.Or(strings.TrimSuffix(name, filepath.Ext(name)), name)
}
