package edit

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"unicode/utf8"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/dataset/record"
	"github.com/larderdb/larder/internal/files/table"
	"github.com/larderdb/larder/internal/store"
	"github.com/larderdb/larder/kv"
	"github.com/larderdb/larder/reader"
	"github.com/larderdb/larder/writer"
)

// Update replaces the fields that src has, in the records that have its keys. Every record
// of src needs a key of its own. Keys that the dataset lacks are in [Result.Missing]. The
// values wait in a temporary file, so only the keys need fit in memory. It does not close src.
//
// In all else it is [UpdateFunc].
func Update(ctx context.Context, path string, src format.Source, options ...Option) (Result, error) {
	c, err := newConfig(path, "Update", options, "DryRun")
	if err != nil {
		return Result{}, err
	}
	if src == nil {
		return Result{}, fmt.Errorf("%s: the source of the update is nil", path)
	}
	dir, err := os.MkdirTemp("", "larder-update-")
	if err != nil {
		return Result{}, err
	}
	defer os.RemoveAll(dir)
	spooled := filepath.Join(dir, "values.bin")
	if c.keys, err = spool(ctx, src, spooled); err != nil {
		return Result{}, fmt.Errorf("%s: the new values: %w", path, err)
	}
	values, err := reader.OpenContext(ctx, spooled)
	if err != nil {
		return Result{}, err
	}
	defer values.Close()

	return rewrite(ctx, path, c, updater(func(r format.Record) (format.Sample, error) {
		fields, err := values.Get(r.Key)
		if errors.Is(err, kv.ErrNotFound) {
			err = fmt.Errorf("%s: a key of the new values is the id of a game or an episode, and not one record's, as %.200q is", path, r.Key)
		}
		return fields, err
	}).rewrite)
}

// spool copies a source into a new store, and returns its keys as [selection] holds them.
func spool(ctx context.Context, src format.Source, path string) (keys map[string]bool, err error) {
	w, err := writer.OpenContext(ctx, path, kv.Create, writer.Schema(src.Schema()))
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, w.Close()) }()
	for keys = map[string]bool{}; ctx.Err() == nil; {
		key, sample, err := src.Next()
		_, repeated := keys[key]
		switch {
		case errors.Is(err, io.EOF):
			return keys, nil
		case err != nil:
			return nil, err
		case key == "":
			return nil, fmt.Errorf("record %d has no key", len(keys))
		case repeated:
			return nil, fmt.Errorf("record %d repeats the key %.200q", len(keys), key)
		}
		if err := w.Put(key, sample); err != nil {
			return nil, err
		}
		keys[string([]byte(key))] = false // a copy, since a source may reuse its memory
	}
	return nil, ctx.Err()
}

// UpdateFunc calls fn once for each record that [Keys], [Where], [Generation] and [Match]
// choose, or for every record, in order. The fields that fn returns replace the record's.
// If it returns none the record stays, and its error ends the edit with nothing changed.
//
// Numbers are converted to the field's dtype: floats round, and a value that the dtype
// cannot hold is an error. Keys, and the order, length and time of games and episodes,
// cannot change. Only the shards with a change are rewritten.
//
// If a shard that a writer holds has a match, it stays as it is, the other shards are
// changed, and the error matches kv.ErrLocked.
func UpdateFunc(ctx context.Context, path string, fn func(format.Record) (format.Sample, error), options ...Option) (Result, error) {
	c, err := newConfig(path, "UpdateFunc", options, append(selectors, "DryRun")...)
	if err != nil {
		return Result{}, err
	}
	if fn == nil {
		return Result{}, fmt.Errorf("%s: the function to update with is nil", path)
	}
	return rewrite(ctx, path, c, updater(fn).rewrite)
}

// updater returns the new fields of a record, or none.
type updater func(format.Record) (format.Sample, error)

// errFound ends the search for a shard's first change.
var errFound = errors.New("found")

// rewrite is the rewriter of an update.
func (fn updater) rewrite(ctx context.Context, t *turn, sel *selector, write bool) (r replacement, err error) {
	in := sel.in
	encoder, err := in.newestEncoder()
	if err != nil {
		return r, err
	}

	// Nothing is written until the first change shows that the shard needs it.
	first, revised := 0, []byte(nil)
	err = in.visit(ctx, in.all(), func(number int, key, payload []byte) (err error) {
		if revised, err = fn.revise(sel, encoder, key, payload); revised == nil {
			return err
		}
		r.changed++
		if !write {
			return nil
		}
		first = number
		return errFound
	})
	if !errors.Is(err, errFound) {
		return r, err
	}

	out, copyRecord, err := t.copyInto(ctx, in)
	if err != nil {
		return r, err
	}
	defer out.Discard()
	err = out.add(ctx, in, whole(in), func(number int, key, payload []byte) error {
		if number == first {
			payload = revised
		} else if number > first {
			switch next, err := fn.revise(sel, encoder, key, payload); {
			case err != nil:
				return err
			case next != nil:
				payload = next
				r.changed++
			}
		}
		return copyRecord(number, key, payload)
	})
	if err == nil {
		r.output, err = out.finish(ctx, in.recoded())
	}
	return r, err
}

// newestEncoder returns an encoder for the encoding that the shard was last written in.
func (in *input) newestEncoder() (*record.Encoder, error) {
	codebook, err := in.codes()
	if err != nil {
		return nil, err
	}
	return codebook.NewEncoder(in.catalog.LastEncoding())
}

// revise returns a record's new payload, or nil if it stays as it is.
func (fn updater) revise(sel *selector, encoder *record.Encoder, key, payload []byte) ([]byte, error) {
	if chosen, err := sel.chooses(key, payload); !chosen || err != nil {
		return nil, err
	}
	// The function gets a copy of its own, which it may change and return.
	old, err := sel.in.sample(key, payload)
	if err != nil {
		return nil, err
	}
	fields, err := fn(format.Record{Key: string(key), Sample: old.Clone()})
	if len(fields) == 0 || err != nil {
		return nil, err
	}
	sample, err := overlay(sel.in.catalog.Schema, old, fields)
	if err == nil && sel.layout != nil {
		err = sel.layout.revise(old, sample)
	}
	if err == nil {
		payload, err = encoder.Append(nil, sample)
	}
	if err != nil {
		return nil, store.KeyError(sel.in.Path, bytes.Clone(key), err)
	}
	return payload, nil
}

// overlay returns a sample with some of its fields replaced, in the schema's dtypes.
func overlay(schema format.Schema, old, fields format.Sample) (format.Sample, error) {
	sample := maps.Clone(old)
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		i := schema.Index(name)
		if i < 0 {
			return nil, fmt.Errorf("field %.200q is not in the schema, which has %q", name, schema.Names())
		}
		t, err := fit(schema[i], fields[name])
		if err != nil {
			return nil, fmt.Errorf("field %q: %w", name, err)
		}
		sample[name] = t
		// A value that is given is no null.
		if mask := (format.Field{Name: name + table.MaskSuffix, DType: tensor.Bool}); slices.ContainsFunc(schema, mask.Equal) {
			if _, given := fields[mask.Name]; !given {
				sample[mask.Name] = tensor.Scalar(true)
			}
		}
	}
	return sample, schema.Check(sample)
}

// fit converts numbers to a field's dtype, and checks text as a writer does.
func fit(f format.Field, t tensor.Tensor) (tensor.Tensor, error) {
	if t.Err() != nil {
		return t, t.Err()
	}
	if t.DType() == tensor.String {
		for i := range t.Len() {
			if !utf8.Valid(t.Item(i)) {
				return t, fmt.Errorf("element %d is not UTF-8 text", i)
			}
		}
	}
	if f.IsOpen() || f.DType == t.DType() || f.DType.IsVariable() || t.DType().IsVariable() {
		return t, nil
	}
	return t.Convert(f.DType)
}
