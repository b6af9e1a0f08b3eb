package convert

import (
	"context"
	"fmt"
	"io"
	"os"

	"github.com/larderdb/larder/edit"
	"github.com/larderdb/larder/format"
)

// Update replaces fields in the records of a store with those of a source, which is read
// as Import reads it.
func Update(ctx context.Context, dest, source string, opts ImportOptions, options ...edit.Option) (edit.Result, error) {
	src, err := Read(ctx, []string{source}, opts)
	if err != nil {
		return edit.Result{}, err
	}
	defer src.Close()
	if schema := src.Schema(); len(schema) == 1 && schema[0].Name == opts.Key {
		return edit.Result{}, fmt.Errorf("%s has only the keys, and no field to replace", source)
	}
	return edit.Update(ctx, dest, keyed{src, source}, options...)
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
