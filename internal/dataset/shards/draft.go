package shards

import (
	"context"
	"errors"
	"io"
	"strings"

	"github.com/larderdb/larder/internal/store"
	"github.com/larderdb/larder/internal/sys/vfs"
	"github.com/larderdb/larder/kv"
)

// Draft is a shard that is written out of sight. It ends with Publish or Discard.
type Draft struct {
	store.Writer
	folder *Folder
	stem   string
	path   string
	stage  io.Closer // nil once the draft has ended
}

// NewDraft starts a shard whose name will start with stem.
func (f *Folder) NewDraft(ctx context.Context, stem, backend string, opts kv.WriteOptions) (*Draft, error) {
	b, err := lookup(f.Path, backend)
	if err != nil {
		return nil, err
	}
	dir, stage, err := f.driver.Stage(ctx, f.Path)
	if err != nil {
		return nil, err
	}
	d := &Draft{folder: f, stem: stem, path: vfs.Join(dir, draftPrefix+stem+store.Extension(backend)), stage: stage}
	if d.Writer, err = b.OpenWriter(ctx, d.path, kv.Create, opts); err != nil {
		return nil, errors.Join(err, stage.Close())
	}
	return d, nil
}

// Grow implements store.Grower.
func (d *Draft) Grow(records int) {
	if w, ok := d.Writer.(store.Grower); ok {
		w.Grow(records)
	}
}

// Publish closes the shard and gives it its name, in one durable step. If that fails, it
// discards the draft. The Entry has no Stamp.
func (d *Draft) Publish(ctx context.Context) (Entry, error) {
	defer d.Discard()
	if err := d.Close(); err != nil {
		return Entry{}, err
	}
	info := d.Info()
	name := d.stem + store.Extension(info.Backend)
	if d.folder.objects {
		name = objectName(d.stem, d.Len(), info.ID)
	}
	e := d.folder.entry(File{Name: name})
	e.Size = info.Bytes
	return e, d.folder.driver.Publish(ctx, d.path, e.Path)
}

// Discard removes the draft, unless it has ended. What cannot be removed stays hidden,
// until [Folder.RemoveDrafts].
func (d *Draft) Discard() {
	if d.stage == nil {
		return
	}
	_ = d.Close()
	_ = fileDriver{}.Remove(context.Background(), d.path)
	_ = d.stage.Close()
	d.stage = nil
}

// RemoveDrafts removes the drafts that dead edits left. No edit may be under way but
// the caller's, and that must have no draft.
func (f *Folder) RemoveDrafts(ctx context.Context) error {
	if f.objects {
		return nil // each stage removes the dead ones on its machine
	}
	files, err := f.readDir(ctx, f.Path, draftPrefix)
	if err != nil {
		return err
	}
	var paths []string
	for _, file := range files {
		path := vfs.Join(f.Path, file.Name)
		// A lock is removed by taking it, since on HDFS it is a directory with a token.
		if draft, ok := strings.CutSuffix(path, vfs.LockSuffix); !ok {
			paths = append(paths, path)
		} else if lock, err := f.driver.Lock(ctx, draft); err == nil {
			_ = lock.Close()
		}
	}
	return f.driver.Remove(ctx, paths...)
}
