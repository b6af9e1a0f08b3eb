package writer

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/internal/dataset/catalog"
	"github.com/larderdb/larder/internal/dataset/record"
	"github.com/larderdb/larder/internal/dataset/shards"
	"github.com/larderdb/larder/internal/store"
	"github.com/larderdb/larder/kv"
)

// declare returns the raw plan for the schema that the options or the folder's
// other shards give, or nil if neither does.
func (w *Writer) declare(ctx context.Context, mode kv.Mode) (declared *plan, err error) {
	if w.config.schema != nil {
		if declared, err = w.planFor(w.config.schema); err != nil {
			return nil, err
		}
	}
	if w.config.overwrite || mode == kv.Create && w.config.sharding == nil && !shards.IsObjectStore(w.path) {
		return declared, nil
	}
	shard, schema := folderSchema(ctx, w.path)
	switch {
	case schema == nil:
		return declared, nil
	case declared == nil:
		return w.planForStored(schema)
	}
	return declared, w.agree(declared.schema, "shard "+shard, schema)
}

// folderSchema returns the schema of a shard that has records. It saves a writer
// from spoiling a folder, but other writers race with it and readers check every
// shard, so it looks at only a few and passes over errors.
func folderSchema(ctx context.Context, path string) (shard string, schema format.Schema) {
	const tries = 8
	list, folder, _ := shards.List(ctx, path, "")
	if !folder {
		return "", nil
	}
	for _, s := range list[:min(len(list), tries)] {
		r, err := shards.Open(ctx, s, kv.ReadOptions{})
		if err != nil {
			continue
		}
		var c catalog.Catalog
		found := r.Len() > 0 && c.Load(s.Path, r) == nil && c.Schema != nil
		_ = r.Close()
		if found {
			return s.Path, c.Schema
		}
	}
	return "", nil
}

func (w *Writer) agree(declared format.Schema, other string, schema format.Schema) error {
	if declared.Equal(schema) {
		return nil
	}
	return fmt.Errorf("%s: the schemas differ: %s", w.path, catalog.Difference("the writer", declared, other, schema))
}

// load reads what the store says of itself, and fixes the schema if it or the
// caller has one.
func (w *Writer) load(declared *plan) error {
	reserved, err := w.store.Reserved()
	if err == nil {
		err = w.catalog.Add(w.path, reserved...)
	}
	stored := w.catalog.Schema
	switch {
	case err != nil:
		return err
	case stored == nil && w.store.Len() > 0:
		return fmt.Errorf("%s: the store has records but no schema, so it is not a dataset", w.path)
	case stored == nil && declared == nil:
		return nil
	case stored == nil:
		return w.fix(declared)
	case declared != nil:
		if err := w.agree(declared.schema, "the store", stored); err != nil {
			return store.AdviseIfEmpty(w.store, err)
		}
	}
	// The store's order of fields is the one that its records have.
	raw, err := w.planForStored(stored)
	if err != nil {
		return err
	}
	return w.fix(raw)
}

// fix makes a raw plan's schema the dataset's for good.
func (w *Writer) fix(raw *plan) error {
	if w.catalog.Schema == nil {
		r, err := catalog.SchemaRecord(raw.schema)
		if err != nil {
			return fmt.Errorf("%s: %w", w.path, err)
		}
		if err := w.reserve(r); err != nil {
			return err
		}
	}
	w.raw = raw
	return w.chooseRecipe()
}

// planFor returns the raw plan for samples that fit schema, which it narrows as
// the options ask. It fails if the options do not suit the schema.
func (w *Writer) planFor(schema format.Schema) (*plan, error) {
	schema = catalog.CloneSchema(schema)
	for i, f := range schema {
		if to, ok := w.config.Precision[f.Name]; ok && narrows(f.DType, to) {
			if w.config.required.Index(f.Name) >= 0 {
				return nil, fmt.Errorf("%s: field %v cannot be stored at a lower precision", w.path, f)
			}
			schema[i].DType = to
		}
	}
	return w.planForStored(schema)
}

func (w *Writer) planForStored(schema format.Schema) (*plan, error) {
	err := w.config.suit(schema)
	var book *record.Codebook
	if err == nil {
		book, err = record.NewCodebook(schema)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", w.path, err)
	}
	return &plan{rules: newRules(w.path, schema, &w.config), book: book}, nil
}

// suit returns an error unless the schema is valid and has the fields that the
// options name.
func (c *config) suit(schema format.Schema) error {
	if err := schema.Validate(); err != nil {
		return err
	}
	if err := c.checkRequired(schema); err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(c.Precision)) {
		i := schema.Index(name)
		if i < 0 {
			return fmt.Errorf("precision: field %q is not in the schema, which has %q", name, schema.Names())
		}
		if f, to := schema[i], c.Precision[name]; !f.IsOpen() && (!f.DType.IsFloat() || narrows(f.DType, to)) {
			return fmt.Errorf("precision: field %v cannot be stored as %v", f, to)
		}
	}
	if len(c.codecs) == 0 {
		return nil
	}
	_, err := record.Train(schema, nil, c.Level, c.codecs)
	return err
}
