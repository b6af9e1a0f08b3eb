package convert

import (
	"context"
	"fmt"
	"io"
	"maps"
	"os"

	"github.com/larderdb/larder/edit"
	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/reader"
)

// Update replaces fields in the records of a store with those of a source, which is read
// as Import reads it.
func Update(ctx context.Context, dest, source string, opts ImportOptions, options ...edit.Option) (result edit.Result, err error) {
	err = WithFile(ctx, source, opts.Stdin, func(file string) error {
		src, err := readFor(ctx, dest, file, opts)
		if err != nil {
			return err
		}
		defer src.Close()
		if schema := src.Schema(); len(schema) == 1 && schema[0].Name == opts.Key {
			return fmt.Errorf("%s has only the keys, and no field to replace", file)
		}
		result, err = edit.Update(ctx, dest, keyed{src, file}, options...)
		return err
	})
	return result, err
}

// readFor opens a file of new values for a store. Where a table's cells were taken for
// numbers and the store has text, it reads them again as text.
func readFor(ctx context.Context, dest, file string, opts ImportOptions) (format.Source, error) {
	d, err := reader.OpenContext(ctx, dest, reader.ReadOnly())
	if err != nil {
		return nil, err
	}
	stored := d.Schema()
	_ = d.Close() // it was only read
	src, err := Read(ctx, []string{file}, opts)
	if err != nil {
		return nil, err
	}
	texts := map[string]tensor.DType{}
	for _, f := range src.Schema() {
		if i := stored.Index(f.Name); i >= 0 && stored[i].DType == tensor.String && f.DType.Size() > 0 {
			texts[f.Name] = tensor.String
		}
	}
	if len(texts) == 0 {
		return src, nil
	}
	_ = src.Close()
	maps.Copy(texts, opts.Read.DTypes)
	opts.Read.DTypes = texts
	return Read(ctx, []string{file}, opts)
}

// keyed is a Source whose records must have keys.
type keyed struct {
	format.Source
	name string
}

func (k keyed) Next() (string, format.Sample, error) {
	key, sample, err := k.Source.Next()
	if err == nil && key == "" {
		err = fmt.Errorf("%s has records with no key; --key names the field that holds them, one of %q", k.name, k.Schema().Names())
	}
	return key, sample, err
}

// WithFile calls read with the path of a file that has a source's content: its own, or if
// it is a pipe or Stdio, that of a copy.
func WithFile(ctx context.Context, source string, stdin io.Reader, read func(path string) error) (err error) {
	pipes := &spool{stdin: stdin}
	if info, statErr := os.Stat(source); source == Stdio || statErr == nil && info.Mode()&os.ModeNamedPipe != 0 {
		source, err = pipes.add(ctx, source)
	}
	if err == nil {
		err = read(source)
	}
	return pipes.finish(err)
}
