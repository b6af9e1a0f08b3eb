package edit

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/larderdb/larder/internal/dataset/shards"
	"github.com/larderdb/larder/internal/store"
	"github.com/larderdb/larder/internal/store/logindex"
	"github.com/larderdb/larder/internal/sys/vfs"
	"github.com/larderdb/larder/kv"
)

// editSuffix ends the name whose lock the edits of one store share. They wait for each
// other, which they could not tell from a writer by the store's own lock.
const editSuffix = ".edit"

// single is a dataset that is one store. An edit of it is a new file and a rename, under
// the lock that a writer would take.
type single struct {
	fsys   vfs.FS
	path   string // past any symbolic link
	locks  []io.Closer
	isHeld bool
	dryRun bool
}

// openSingle waits for the edit's turn, and returns the store as it is then.
func openSingle(ctx context.Context, f *shards.Folder, c *config) (_ dataset, listing shards.Listing, err error) {
	if shards.IsObjectStore(f.Path) {
		return nil, listing, fmt.Errorf("%s: it is one object, which cannot be changed in place; edit its prefix", f.Path)
	}
	d := &single{path: f.Path, dryRun: c.dryRun}
	if d.fsys, err = vfs.Resolve(ctx, f.Path); err != nil {
		return nil, listing, err
	}
	if d.fsys == vfs.OS {
		if d.path, err = filepath.EvalSymlinks(f.Path); err != nil {
			return nil, listing, err
		}
	}
	if err = d.lock(ctx, c); err == nil {
		listing, err = f.List(ctx)
	}
	if err != nil {
		return nil, listing, errors.Join(err, d.close(ctx))
	}
	return d, listing, nil
}

func (d *single) lock(ctx context.Context, c *config) error {
	if c.dryRun {
		// It keeps no writer out for longer than a look, and need not be allowed to write.
		lock, err := d.fsys.Lock(d.path)
		if d.isHeld = errors.Is(err, kv.ErrLocked); err == nil {
			return lock.Close()
		}
		return nil
	}
	lock, err := awaitTurn(ctx, d.path, d.path+editSuffix, c)
	if err != nil {
		return err
	}
	d.locks = append(d.locks, lock)
	d.removeDraft() // of an edit that was killed

	lock, err = d.fsys.Lock(d.path)
	if errors.Is(err, kv.ErrLocked) {
		d.isHeld = true
		return nil
	} else if err != nil {
		return err
	}
	d.locks = append(d.locks, lock)
	return checkUnclaimed(ctx, d.path)
}

// checkUnclaimed refuses a store that an edit of the folder around it is retiring.
func checkUnclaimed(ctx context.Context, path string) error {
	dir, name := vfs.Split(path)
	parent, err := shards.OpenFolder(ctx, dir)
	if err != nil {
		return err
	}
	l, err := parent.Ledger(ctx)
	if err == nil && l.Claims(name) {
		err = fmt.Errorf("%s: an unfinished edit of its folder is replacing it; edit the folder instead: %w", path, kv.ErrLocked)
	}
	return err
}

func (d *single) held(context.Context, shard) (bool, error) { return d.isHeld, nil }

func (d *single) draftPath() string { return d.path + editSuffix + vfs.DraftSuffix }

func (d *single) removeDraft() {
	if d.fsys == vfs.OS {
		_ = os.RemoveAll(d.draftPath()) // it may be a directory
	} else {
		_ = d.fsys.Remove(d.draftPath())
	}
	_ = d.fsys.Remove(d.draftPath() + logindex.Suffix)
}

func (d *single) newDraft(ctx context.Context, inputs []shard) (draft, error) {
	backend, err := store.Lookup(inputs[0].Backend)
	if err != nil {
		return nil, err
	}
	w, err := backend.OpenWriter(ctx, d.draftPath(), kv.Create, draftOptions)
	if err != nil {
		return nil, err
	}
	return singleDraft{w}, nil
}

// singleDraft stays under its hidden name until the commit.
type singleDraft struct{ store.Writer }

func (d singleDraft) Publish(context.Context) (shards.Entry, error) {
	err := d.Close()
	info := d.Info()
	return shards.Entry{Shard: store.Shard{Path: info.Path, Size: info.Bytes}}, err
}

func (d singleDraft) Discard() { _ = d.Close() }

func (d *single) commit(ctx context.Context, replacements []replacement) ([]replacement, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if err := replace(ctx, d.draftPath(), d.path); err != nil {
		return nil, err
	}
	replacements[0].output.Path = replacements[0].inputs[0].Path
	return replacements, nil
}

func (d *single) close(context.Context) (err error) {
	if len(d.locks) > 0 {
		d.removeDraft()
	}
	// The writer's lock goes first, or the next edit would take it for a writer's.
	for i := len(d.locks) - 1; i >= 0; i-- {
		err = errors.Join(err, d.locks[i].Close())
	}
	return err
}
