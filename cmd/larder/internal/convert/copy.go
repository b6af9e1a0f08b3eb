package convert

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/larderdb/larder/cmd/larder/internal/inspect"
	"github.com/larderdb/larder/internal/dataset/catalog"
	"github.com/larderdb/larder/internal/dataset/episodes"
	"github.com/larderdb/larder/internal/dataset/shards"
	"github.com/larderdb/larder/internal/store"
	"github.com/larderdb/larder/kv"
)

// storeCopy moves records as they are stored, without decoding them.
type storeCopy struct {
	stores   []*inspect.Store
	records  int
	checked  bool
	episodes bool // each is written as one batch
	opts     *ImportOptions
}

// changes returns a flag that asks for more than a copy, or "".
func (o *ImportOptions) changes() string {
	for _, c := range []struct {
		flag  string
		given bool
	}{
		{"--preset", o.HasPreset}, {"--level", o.HasLevel}, {"--codec", len(o.Codecs) > 0},
		{"--fields", len(o.Fields) > 0}, {"--key", o.Key != ""}, {"--whole", o.Whole},
		{"--where", len(o.Where) > 0}, {"--episodes", o.Episodes}, {"--concat", o.Concat != ""},
		{"--metadata", len(o.Metadata) > 0}, {"--precision", len(o.Precision) > 0},
	} {
		if c.given {
			return c.flag
		}
	}
	return ""
}

// planCopy returns nil unless the inputs are plain stores, or one dataset that a
// new store is to hold unchanged. Several datasets, or the shards of one, each
// number their own encodings, so their records have to be decoded.
func planCopy(ctx context.Context, inputs []*input, t *target, opts *ImportOptions) (plan *storeCopy, err error) {
	if slices.ContainsFunc(inputs, func(in *input) bool { return in.format != nil }) {
		return nil, nil
	}
	c := &storeCopy{opts: opts}
	defer func() {
		if plan == nil {
			c.close()
		}
	}()
	flag := opts.changes()
	unchanged := flag == "" && len(inputs) == 1 && t.mode == kv.Create && t.backend != store.SingaText
	for i, in := range inputs {
		s, err := in.openStore(ctx, opts, unchanged)
		if err != nil {
			return nil, err
		}
		if s.Dataset != nil && t.backend == store.SingaText {
			return nil, s.Close()
		} else if s.Dataset != nil {
			in.store = s
			return nil, nil
		}
		c.stores = append(c.stores, s)
		if flag != "" {
			return nil, fmt.Errorf("%s has no schema, so it is copied as it is and %s does not apply; for Caffe's records add --from caffe", in.path, flag)
		}
		if err := c.survey(ctx, s); err != nil {
			return nil, err
		}
		if i >= openAtOnce {
			_ = s.Close() // it was only read
		}
	}
	return c, nil
}

// survey notes what has to be known of a store before the copy begins.
func (c *storeCopy) survey(ctx context.Context, s *inspect.Store) error {
	for r, err := range s.Readers(ctx) {
		if err != nil {
			return err
		}
		c.records += r.Len()
		if r.Info().ID == "" {
			continue
		}
		var described catalog.Catalog
		if err := described.Load(s.Path, r); err != nil {
			return err
		}
		c.checked = true
		c.episodes = episodes.KindOf(described.Metadata, described.Schema) != episodes.Plain
	}
	return nil
}

func (c *storeCopy) close() {
	for _, s := range c.stores {
		_ = s.Close() // it was only read
	}
}

func (c *storeCopy) run(ctx context.Context, t *target) error {
	text := t.backend == store.SingaText
	w, err := shards.OpenWriter(ctx, t.path, t.mode, shards.WriteOptions{
		Backend: t.backend, Sharding: t.sharding,
		WriteOptions: kv.WriteOptions{Checked: c.checked && !text && (t.mode == kv.Create || len(t.existing) == 0), BufferSize: c.opts.ChunkSize},
	})
	if err != nil {
		return err
	}
	if t.mode == kv.Append {
		if err := refuseDataset(w, t); err != nil {
			return cmp.Or(err, w.Close())
		}
	}
	t.began(w.Len())
	progress := c.opts.meter(ctx, c.records)
	for _, s := range c.stores {
		for r, err := range s.Readers(ctx) {
			if err == nil {
				err = c.copyOne(ctx, w, r, progress)
			}
			if err != nil {
				return cmp.Or(err, w.Close())
			}
		}
		_ = s.Close() // it was only read
	}
	if text && c.opts.From != store.SingaText {
		c.opts.notef("%s: SINGA's text form holds no keys, so any were left out", t.name)
	}
	err = w.Close()
	t.wrote = Result{Records: int(progress.done), Bytes: w.Info().Bytes}
	return err
}

// refuseDataset keeps values that are no samples out of a dataset.
func refuseDataset(w store.Writer, t *target) error {
	var described catalog.Catalog
	reserved, err := w.Reserved()
	if err == nil {
		err = described.Add(t.name, reserved...)
	}
	if err == nil && t.sharding != nil && len(t.existing) > 0 {
		described.Schema, err = t.schema, t.unreadable
	}
	if err == nil && described.Schema != nil {
		err = fmt.Errorf("%s is a dataset, so records with no schema cannot be appended to it", t.name)
	}
	return err
}

func (c *storeCopy) copyOne(ctx context.Context, w store.Writer, r store.Reader, progress *meter) error {
	if far, ok := r.(store.Prefetcher); ok {
		release, err := far.Prefetch(ctx)
		if err != nil {
			return err
		}
		defer release()
	}
	for record, err := range r.Scan([]byte(kv.ReservedPrefix)) {
		has := false
		if err == nil {
			has, err = w.Has(record.Key)
		}
		if err == nil && !has {
			err = w.Write(record.Key, record.Value)
		}
		if err != nil {
			return err
		}
	}
	// Records that are written one at a time give the very bytes that SINGA writes.
	var game []kv.Record
	for record, err := range r.Scan(nil) {
		switch {
		case err != nil:
		case !c.episodes:
			err = w.Write(record.Key, record.Value)
		case len(game) > 0 && episodes.Starts(string(record.Key)):
			err = w.WriteBatch(game)
			game = append(game[:0], record)
		default:
			game = append(game, record)
		}
		if err = cmp.Or(err, progress.add(1)); err != nil {
			return err
		}
	}
	if len(game) == 0 {
		return nil
	}
	return w.WriteBatch(game)
}

func readCatalog(ctx context.Context, s store.Shard) (c catalog.Catalog, err error) {
	r, err := shards.Open(ctx, s, kv.ReadOptions{})
	if err != nil {
		return c, err
	}
	defer r.Close()
	err = c.Load(s.Path, r)
	return c, err
}

// lastRecipe returns how the last of a dataset's shards that has a schema is compressed.
func lastRecipe(ctx context.Context, list []store.Shard) (catalog.Recipe, error) {
	for _, s := range slices.Backward(list) {
		if c, err := readCatalog(ctx, s); err != nil || c.Schema != nil {
			return c.Recipes[c.LastEncoding()], err
		}
	}
	return catalog.Recipe{}, nil
}
