package check

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/larderdb/larder/internal/dataset/catalog"
	"github.com/larderdb/larder/internal/dataset/shards"
	"github.com/larderdb/larder/internal/store"
	"github.com/larderdb/larder/internal/sys/staging"
	"github.com/larderdb/larder/internal/sys/vfs"
	"github.com/larderdb/larder/kv"
)

// Repair copies every sound record of the store or folder at src to a new one at
// the local path dst, which appears whole or not at all. The Report lists what
// was not copied. A game is copied whole or not at all.
//
// A folder gives a folder with the same shards. One store gives one of the
// backend that dst's extension names, or else of its own. The copies have new
// ids, as their records have new numbers, so a resume state does not carry over.
// Where another program's file repeats a key, the later records lose their key.
func Repair(ctx context.Context, src, dst string, opts Options) (*Report, error) {
	r, err := start(ctx, src, opts)
	if err == nil {
		err = checkDestination(src, dst, opts.Overwrite)
	}
	if err != nil {
		return nil, err
	}
	stage, err := staging.New(dst)
	if err != nil {
		return nil, err
	}
	defer stage.Remove()
	if err := r.copyAll(stage.Path); err != nil {
		return nil, stage.Explain(err)
	}
	report, err := r.finish()
	if err = cmp.Or(err, ctx.Err()); err == nil {
		err = shards.Publish(stage.Path, stage.Dest, opts.Overwrite)
	}
	if err != nil {
		return nil, stage.Explain(err)
	}
	return report, nil
}

func checkDestination(src, dst string, overwrite bool) error {
	switch {
	case dst == "":
		return fmt.Errorf("%s: the path of the repaired copy is empty", src)
	case vfs.Scheme(dst) != "":
		return fmt.Errorf("%s: a repaired copy goes to a local path; import it from there", dst)
	case staging.Within(dst, src) || staging.Within(src, dst):
		return fmt.Errorf("%s: a repaired copy must lie apart from %s, which stays as it is", dst, src)
	}
	if _, err := os.Stat(dst); err != nil || overwrite {
		return nil
	}
	if entries, err := os.ReadDir(dst); err == nil && len(entries) == 0 {
		return nil
	}
	return fmt.Errorf("%s: %w", dst, kv.ErrExists)
}

// surveyed is a shard and what a first walk found in it.
type surveyed struct {
	store.Shard
	condition
	reserved []kv.Record
}

func (r *run) copyAll(path string) (err error) {
	all := make([]surveyed, len(r.list))
	for i, shard := range r.list {
		s := &all[i]
		s.Shard = shard
		if s.reserved, s.condition, err = r.survey(shard); err != nil {
			return err
		}
		var c catalog.Catalog
		if r.schema == nil && c.Add(shard.Path, s.reserved...) == nil && c.Schema != nil && s.records {
			r.schema, r.schemaPath = c.Schema, shard.Path
		}
	}
	if !r.folder {
		backend := store.ByExtension(path)
		if filepath.Ext(path) != store.Extension(backend) {
			backend = all[0].Backend
		}
		return r.copyOne(all[0], path, backend)
	}
	if err := os.Mkdir(path, 0o777); err != nil {
		return err
	}
	for i, s := range all {
		for _, neighbour := range all[max(i-1, 0):min(i+2, len(all))] {
			s.borrow(neighbour)
		}
		_, name := vfs.Split(s.Path)
		if err := r.copyOne(s, filepath.Join(path, filepath.Base(name)), s.Backend); err != nil {
			return err
		}
	}
	return nil
}

// borrow makes up for reserved records that damage may have taken. A writer
// starts each shard with all those of its last, so its neighbours have the same.
func (s *surveyed) borrow(from surveyed) {
	if !s.damaged || !shards.SameWriter(s.Path, from.Path) {
		return
	}
	merged := slices.Clone(s.reserved)
	for _, r := range from.reserved {
		i := slices.IndexFunc(s.reserved, func(own kv.Record) bool { return bytes.Equal(own.Key, r.Key) })
		if i < 0 {
			merged = append(merged, r)
		} else if !bytes.Equal(s.reserved[i].Value, r.Value) {
			return
		}
	}
	// The catalog takes encodings and metadata in rising order.
	slices.SortFunc(merged, func(a, b kv.Record) int { return cmp.Or(len(a.Key)-len(b.Key), bytes.Compare(a.Key, b.Key)) })
	s.reserved, s.checked = merged, s.checked || from.checked
}

func (r *run) copyOne(s surveyed, path, backend string) error {
	w, err := shards.OpenWriter(r.ctx, path, kv.Create, shards.WriteOptions{
		Backend: backend, WriteOptions: kv.WriteOptions{Checked: s.checked},
	})
	if err != nil {
		return err
	}
	err = r.pass(s.Shard, s.reserved, func(record kv.Record) error {
		err := w.Write(record.Key, record.Value)
		if errors.Is(err, kv.ErrKeyExists) {
			err = w.Write(nil, record.Value)
		}
		return err
	})
	return cmp.Or(err, w.Close())
}
