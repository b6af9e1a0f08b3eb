package engine

import (
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/larderdb/larder/cmd/larder/internal/convert"
	"github.com/larderdb/larder/edit"
	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/reader"
)

func init() {
	function("edit.compact", func(c *call, args editArgs) (any, error) {
		return edited(edit.Compact(c.ctx, string(args.Path), args.options()...))
	})
	function("edit.prune", func(c *call, args editArgs) (any, error) {
		return edited(edit.Prune(c.ctx, string(args.Path), args.options()...))
	})
	function("edit.delete", deleteRecords)
	function("edit.update", updateRecords)
}

// editArgs are the settings of all edits. Python leaves out those that are not given.
type editArgs struct {
	Path      filePath
	DryRun    bool `json:"dry_run"`
	Force     bool
	ShardSize *int64 `json:"shard_size"`
	Level     *int
	Codecs    map[string]string
	Keep      *int
	KeepBytes *int64 `json:"keep_bytes"`
}

func (a editArgs) options() (options []edit.Option) {
	if a.DryRun {
		options = append(options, edit.DryRun())
	}
	if a.Force {
		options = append(options, edit.Force())
	}
	if a.ShardSize != nil {
		options = append(options, edit.ShardSize(*a.ShardSize))
	}
	if a.Level != nil {
		options = append(options, edit.Level(*a.Level))
	}
	for field, chain := range a.Codecs {
		options = append(options, edit.Codec(field, chain))
	}
	if a.Keep != nil {
		options = append(options, edit.Keep(*a.Keep))
	}
	if a.KeepBytes != nil {
		options = append(options, edit.KeepBytes(*a.KeepBytes))
	}
	return options
}

// edited returns a result for Python. Keys and paths go as bytes, which JSON leaves whole.
func edited(r edit.Result, err error) (any, error) {
	lists := map[string][][]byte{}
	for name, list := range map[string][]string{"retired": r.Retired, "made": r.Made, "held": r.Held, "protected": r.Protected, "missing": r.Missing} {
		lists[name] = make([][]byte, len(list))
		for i, text := range list {
			lists[name][i] = []byte(text)
		}
	}
	return map[string]any{"records": r.Records, "freed": r.Freed, "lists": lists}, err
}

func deleteRecords(c *call, args struct {
	editArgs
	HasKeys    bool `json:"has_keys"`
	Texts      []string
	Conditions []struct {
		Field, Op string
		Values    [][]byte
	}
	Generations []int64
}) (any, error) {
	options := args.options()
	for _, each := range args.Conditions {
		options = append(options, edit.Where(reader.Where(each.Field, each.Op, each.Values...)))
	}
	for _, text := range args.Texts {
		condition, err := reader.ParseCondition(text)
		if err != nil {
			return nil, err
		}
		options = append(options, edit.Where(condition))
	}
	for _, generation := range args.Generations {
		options = append(options, edit.Generation(generation))
	}
	if args.HasKeys {
		keys, _ := tensor.Strings(c.array("keys")) // an empty list has no dtype
		options = append(options, edit.Keys(keys...))
	}
	return edited(edit.Delete(c.ctx, string(args.Path), options...))
}

// updateRecords takes the new values from the file Source if there is one, and else from the call.
func updateRecords(c *call, args struct {
	editArgs
	Source filePath
	Key    string
	Fields []string
}) (any, error) {
	path := string(args.Path)
	if len(args.Source) > 0 {
		opts := convert.ImportOptions{Options: convert.Options{Key: args.Key, Fields: args.Fields}}
		return edited(convert.Update(c.ctx, path, string(args.Source), opts, args.options()...))
	}
	samples, err := c.samples(nil)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return edited(edit.Update(c.ctx, path, &givenValues{keys: c.array("keys"), samples: samples}, args.options()...))
}

// givenValues is a format.Source of a call's samples, of which there is at least one.
type givenValues struct {
	keys    tensor.Tensor
	samples []format.Sample
	next    int
}

// Schema leaves the fields open. The update fits them to the dataset's.
func (v *givenValues) Schema() (schema format.Schema) {
	for _, name := range slices.Sorted(maps.Keys(v.samples[0])) {
		schema = append(schema, format.Field{Name: name})
	}
	return schema
}

func (v *givenValues) Metadata() map[string]string { return nil }
func (v *givenValues) Len() int                    { return len(v.samples) }
func (v *givenValues) Close() error                { return nil }

func (v *givenValues) Next() (string, format.Sample, error) {
	if v.next == len(v.samples) {
		return "", nil, io.EOF
	}
	v.next++
	return string(v.keys.Item(v.next - 1)), v.samples[v.next-1], nil
}
