package convert

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/larderdb/larder/cmd/larder/internal/formats"
	"github.com/larderdb/larder/cmd/larder/internal/stream"
	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/sys/staging"
)

// columns writes an array for each field.
func (e *export) columns(ctx context.Context, names []string, keys format.Field) error {
	var arrays []*stream.Array
	if e.Key != "" {
		arrays = append(arrays, stream.KeyColumn(e.ds, keys))
	}
	fields := stream.Subset(e.ds.Schema(), names)
	for _, f := range fields {
		if f.IsOpen() {
			return fmt.Errorf("%s: field %q has its own dtype and shape in each record, so it is not one array; --whole writes each record as an array", e.from, f.Name)
		}
	}
	arrays = append(arrays, stream.Columns(e.ds, fields)...)
	return e.arrays(ctx, arrays, e.ds.Len())
}

// tensors writes an array for each record, and returns how many. The names in
// Fields are keys, but for one that chooses among several fields.
func (e *export) tensors(ctx context.Context) (int, error) {
	schema := e.ds.Schema()
	field := schema[0].Name
	if i := slices.IndexFunc(e.Fields, func(name string) bool { return schema.Index(name) >= 0 }); i >= 0 {
		field, e.Fields = e.Fields[i], slices.Delete(slices.Clone(e.Fields), i, i+1)
	} else if len(schema) > 1 {
		return 0, fmt.Errorf("--whole writes one tensor for each record, but %s has the fields %s; choose one with --fields", e.from, stream.List(schema.Names()))
	}
	var keys []string
	numberOf := map[string]int{}
	for i := range e.ds.Len() {
		key, err := e.ds.Key(i)
		if err = cmp.Or(err, ctx.Err()); err != nil {
			return 0, err
		}
		key = cmp.Or(key, strconv.Itoa(i))
		if _, taken := numberOf[key]; taken {
			return 0, fmt.Errorf("%s has two records named %q, and a file's arrays need different names", e.from, key)
		}
		keys, numberOf[key] = append(keys, key), i
	}
	if err := cmp.Or(stream.CheckNames("--fields", e.Fields, keys), e.checkPrecision(append(keys, field))); err != nil {
		return 0, err
	}
	names := e.choose(e.from, keys, never)
	numbers := make([]int, len(names))
	for i, name := range names {
		numbers[i] = numberOf[name]
	}
	arrays, err := stream.Tensors(ctx, e.ds, field, numbers, names)
	if err != nil {
		return 0, err
	}
	given := e.Precision
	e.Precision = map[string]tensor.DType{}
	for _, a := range arrays {
		if dtype := cmp.Or(given[a.Whole.Name], given[field]); dtype != 0 && a.Whole.DType.IsFloat() {
			e.Precision[a.Whole.Name] = dtype
		}
	}
	return len(arrays), e.arrays(ctx, arrays, len(arrays))
}

// arrays writes the file, and shows the share of the rows done as one of so many records.
func (e *export) arrays(ctx context.Context, arrays []*stream.Array, records int) error {
	opts := e.formatOptions()
	// Only HDF5 and Zarr are sure to keep an array's attributes, so for the rest they stay
	// in the file's metadata too.
	giveAttributes(arrays, opts.Metadata, e.format.WriteFile != nil)
	var (
		list     []format.Array
		share    float64
		progress = e.meter(ctx, records)
	)
	for _, a := range arrays {
		read, reached := a.Read, 0
		a.Read = func(from, to int) (tensor.Tensor, error) {
			if to > reached && len(a.Whole.Shape) > 0 {
				share, reached = share+float64(to-reached)/float64(a.Whole.Shape[0])/float64(len(arrays)), to
			}
			if err := progress.add(int(share*float64(records)) - int(progress.done)); err != nil {
				return tensor.Tensor{}, err
			}
			return read(from, to)
		}
		list = append(list, a)
	}
	if e.format.WriteArrays != nil {
		return e.stream(ctx, func(w io.Writer) error { return e.format.WriteArrays(w, list, opts) })
	}
	build := func(path string) error { return e.format.WriteFile(path, list, opts) }
	if e.format.Name == formats.Zarr || e.format.Name == formats.Zarr2 {
		return e.zarrFolder(ctx, build)
	}
	if e.path == Stdio {
		return staging.Through(e.Stdout, "stdout", build)
	}
	return staging.File(ctx, e.path, e.Force, build)
}

// giveAttributes hands each array the metadata entries that import made of its attributes.
func giveAttributes(arrays []*stream.Array, metadata map[string]string, move bool) {
	byName := make(map[string]*stream.Array, len(arrays))
	for _, a := range arrays {
		byName[a.Whole.Name], a.Attributes = a, map[string]string{}
	}
	for key, value := range metadata {
		at := strings.LastIndex(key, attributeMark)
		if a := byName[key[:max(at, 0)]]; a != nil {
			if a.Attributes[key[at+1:]] = value; move {
				delete(metadata, key)
			}
		}
	}
}
