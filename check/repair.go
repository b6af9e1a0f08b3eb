package check

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/larderdb/larder/internal/dataset/shards"
	"github.com/larderdb/larder/internal/store"
	"github.com/larderdb/larder/internal/store/logindex"
	"github.com/larderdb/larder/internal/sys/staging"
	"github.com/larderdb/larder/internal/sys/vfs"
	"github.com/larderdb/larder/kv"
)

// Repair copies every sound record of the store or folder at src to a new one at
// the local path dst, which appears whole or not at all. The Report lists what
// was not copied. An episode or game is copied whole or not at all.
//
// A folder gives a folder with the same shards. One store gives one of the
// backend that dst's extension names, or else of its own. The copies have new
// ids, as their records have new numbers, so a resume state does not carry over.
// A shard that is pruned meanwhile is left out. Where another program's file repeats a
// key, the later records lose their key.
func Repair(ctx context.Context, src, dst string, opts Options) (*Report, error) {
	var stage *staging.Stage
	report, err := onSteadyListing(ctx, src, opts, func(r *run) (err error) {
		if stage != nil {
			stage.Remove()
		}
		if err := checkDestination(src, dst, opts.Overwrite); err != nil {
			return err
		}
		if stage, err = staging.New(dst); err != nil {
			return err
		}
		return r.copyAll(stage.Path)
	})
	if stage == nil {
		return nil, err
	}
	defer stage.Remove()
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

func (r *run) copyAll(path string) error {
	var all []*survey
	for _, shard := range r.list {
		s, err := r.survey(shard)
		if r.left(shard, err) {
			continue
		} else if err != nil {
			return err
		}
		all = append(all, s)
		if r.schema == nil && s.records > 0 {
			r.schema, r.schemaPath = s.catalog.Schema, shard.Path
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
	for _, s := range all {
		_, name := vfs.Split(s.Path)
		dest := filepath.Join(path, filepath.Base(name))
		s.stub = r.schema != nil && !s.checked() && (s.damaged || s.torn || s.Closed || s.records == 0)
		var err error
		if s.damaged {
			err = r.borrow(s, all)
		}
		if err == nil {
			err = r.copyOne(s, dest, s.Backend)
		}
		if r.left(s.Shard, err) {
			err = errors.Join(os.RemoveAll(dest), os.RemoveAll(dest+logindex.Suffix))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *run) copyOne(s *survey, path, backend string) error {
	w, err := shards.OpenWriter(r.ctx, path, kv.Create, shards.WriteOptions{
		Backend: backend, WriteOptions: kv.WriteOptions{Checked: s.checked()},
	})
	if err != nil {
		return err
	}
	err = r.pass(s, func(record kv.Record) error {
		err := w.Write(record.Key, record.Value)
		if errors.Is(err, kv.ErrKeyExists) {
			err = w.Write(nil, record.Value)
		}
		return err
	})
	return cmp.Or(err, w.Close())
}
