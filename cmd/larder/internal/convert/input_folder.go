package convert

import (
	"context"
	"iter"
	"net/url"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/larderdb/larder/cmd/larder/internal/formats"
	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/files/nested"
	"github.com/larderdb/larder/internal/files/table"
)

// nullPartition is the value by which Hive and Spark name the folder of nulls.
const nullPartition = "__HIVE_DEFAULT_PARTITION__"

// partition is a folder named NAME=VALUE above a part, which stands for a field.
type partition struct {
	column *nested.Column // shared by the folder's parts
	value  string
}

// expandFolder returns an input for each part of a table in a folder, or nil if it holds images.
func expandFolder(ctx context.Context, dir string, opts *ImportOptions) (inputs []*input, err error) {
	folder, err := formats.ListFolder(ctx, dir, formats.Lookup(opts.From))
	if folder == nil || err != nil {
		return nil, err
	}
	if len(folder.Others) > 0 {
		opts.notef("%s: left out the files that are no parts of the %s (%v); --from chooses another format", dir, folder.Format.About, folder.Others)
	}
	columns := map[string]*nested.Column{}
	for _, path := range folder.Files {
		in := &input{path: path, format: folder.Format, folder: dir}
		inside, _ := filepath.Rel(dir, path) // it was found there
		for name, value := range partitionsOf(inside) {
			if columns[name] == nil {
				columns[name] = &nested.Column{Field: format.Field{Name: name, DType: tensor.Int64}}
			}
			observePartition(columns[name], value, path)
			in.partitions = append(in.partitions, partition{columns[name], value})
		}
		inputs = append(inputs, in)
	}
	for name, c := range columns {
		if opts.Read.DTypes[name] == tensor.String {
			c.DType = tensor.String
		}
		if len(c.Nulls) > 0 && (len(opts.Fields) == 0 || slices.Contains(opts.Fields, name)) {
			if err := c.CheckNulls(opts.Read.MaskNulls); err != nil {
				return nil, err
			}
			opts.notef("%s: %q is null in the folder %s, with false in the bool field %q", dir, name, c.FirstNull, name+table.MaskSuffix)
		}
	}
	return inputs, nil
}

// partitionsOf yields the name and the value of each partition folder on a file's path.
func partitionsOf(path string) iter.Seq2[string, string] {
	unescape := func(s string) string {
		if plain, err := url.PathUnescape(s); err == nil {
			return plain
		}
		return s
	}
	return func(yield func(name, value string) bool) {
		for folder := range strings.SplitSeq(filepath.ToSlash(filepath.Dir(path)), "/") {
			if name, value, ok := strings.Cut(folder, "="); ok && name != "" && !yield(unescape(name), unescape(value)) {
				return
			}
		}
	}
}

// observePartition widens a column to hold a value. It is of integers if all are written as such.
func observePartition(c *nested.Column, value, path string) {
	if value == nullPartition {
		c.AddNulls(0)
		c.FirstNull = filepath.Dir(path)
	} else if n, err := strconv.ParseInt(value, 10, 64); err != nil || strconv.FormatInt(n, 10) != value {
		c.DType = tensor.String
	}
}

// put sets the partition's fields.
func (p partition) put(sample format.Sample) error {
	var cell nested.Cell
	cell.Reset(p.column)
	switch n, _ := strconv.ParseInt(p.value, 10, 64); {
	case p.value == nullPartition:
		cell.Null(0)
		if err := cell.Finish(); err != nil {
			return err
		}
	case p.column.DType == tensor.String:
		cell.Values = tensor.Text(p.value)
	default:
		cell.Values = tensor.Scalar(n)
	}
	return p.column.Put(&cell, sample)
}

// notePartitions tells of partition folders above a file that was named by itself.
func (in *input) notePartitions(notes *notebook) {
	for name := range partitionsOf(in.path) {
		if in.folder == "" && !slices.Contains(in.have, name) {
			notes.add(in.path, "the folder "+name+"=... gives no field to a file that is named by itself; import the folder that holds it to get the field "+strconv.Quote(name))
		}
	}
}
