package convert

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/larderdb/larder/internal/dataset/shards"
	"github.com/larderdb/larder/internal/store"
	"github.com/larderdb/larder/internal/store/logindex"
	"github.com/larderdb/larder/internal/store/seal"
	"github.com/larderdb/larder/internal/sys/staging"
	"github.com/larderdb/larder/internal/sys/vfs"
	"github.com/larderdb/larder/kv"
)

// write calls fill, which writes at t.path, and then makes that the store.
func (t *target) write(ctx context.Context, fill func() error) (Result, error) {
	switch {
	case t.mode == kv.Append:
		return t.appendTo(ctx, fill)
	case vfs.Scheme(t.name) == "":
		return t.createLocal(ctx, fill)
	case t.sharding != nil:
		return t.createRemoteShards(ctx, fill)
	}
	return t.createRemoteFile(ctx, fill)
}

func (t *target) fillAndCount(ctx context.Context, fill func() error) (Result, error) {
	if err := fill(); err != nil {
		return Result{}, err
	}
	if shards.IsObjectStore(t.name) {
		return t.wrote, ctx.Err()
	}
	result, err := t.count(ctx)
	return result, cmp.Or(err, ctx.Err())
}

func (t *target) createLocal(ctx context.Context, fill func() error) (Result, error) {
	stage, err := staging.New(t.name)
	if err != nil {
		return Result{}, err
	}
	defer stage.Remove()
	// Publish would find a live writer too, but only after all the work.
	for _, s := range t.existing {
		lock, err := vfs.OS.Lock(s.Path)
		if err != nil {
			return Result{}, err
		}
		_ = lock.Close()
	}
	t.path = stage.Path
	result, err := t.fillAndCount(ctx, fill)
	if err == nil && t.sharding == nil && t.backend == store.BinFile && len(t.existing) == 0 && os.IsPathSeparator(t.name[len(t.name)-1]) {
		err = os.MkdirAll(stage.Dest, 0o777) // "NAME/" asks for NAME/shard.dat
	}
	if err == nil {
		err = shards.Publish(stage.Path, stage.Dest, t.force)
	}
	return result, stage.Explain(err)
}

// createRemoteShards writes in place, since shards cannot be renamed all at once,
// and takes its shards back if it fails.
func (t *target) createRemoteShards(ctx context.Context, fill func() error) (Result, error) {
	result, err := t.fillAndCount(ctx, fill)
	if err != nil && t.opened {
		if undone := t.undo(context.WithoutCancel(ctx)); undone != nil {
			return result, fmt.Errorf("%v\nshards named %s-* may be left in %s: %w", err.Error(), t.sharding.Name, t.name, undone)
		}
	}
	return result, err
}

func (t *target) createRemoteFile(ctx context.Context, fill func() error) (Result, error) {
	fsys, err := vfs.Resolve(context.WithoutCancel(ctx), t.name)
	if err != nil {
		return Result{}, err
	}
	dest := t.name
	if stat, err := fsys.Stat(dest); err == nil && stat.IsDir() {
		dest = vfs.Join(dest, store.ShardDat)
	}
	lock, err := fsys.Lock(dest)
	if err != nil {
		return Result{}, err
	}
	defer lock.Close()
	if _, err := fsys.Stat(dest); err == nil && !t.force {
		return Result{}, staging.ExistsError(dest)
	}
	dir, _ := vfs.Split(dest)
	t.path = vfs.Join(dir, ".larder-tmp-"+seal.NewID())
	result, err := t.fillAndCount(ctx, fill)
	if err == nil {
		err = vfs.Publish(fsys, t.path, dest, vfs.PublishOptions{Replace: t.force, Sidecar: logindex.Suffix})
	}
	if err != nil {
		_, _ = fsys.Remove(t.path), fsys.Remove(t.path+logindex.Suffix)
	}
	return result, staging.Rename(err, t.path, dest)
}

func (t *target) appendTo(ctx context.Context, fill func() error) (Result, error) {
	failure := fill()
	if failure == nil || !t.opened {
		return Result{Records: t.wrote.Records}, failure
	}
	// Only the store can tell what a failed writer has left in it.
	ctx = context.WithoutCancel(ctx)
	result, err := t.count(ctx)
	switch {
	case err != nil:
		result.Records = -1
	case result.Records == 0 && (len(t.existing) == 0 || t.sharding != nil):
		_ = t.undo(ctx) // at worst an empty store stays
		return result, failure
	}
	return result, &PartialError{failure, t.name, result.Records}
}

// written lists the stores that this import wrote to.
func (t *target) written(ctx context.Context) ([]store.Shard, error) {
	list, _, err := shards.List(ctx, t.path, t.backend)
	return slices.DeleteFunc(list, func(s store.Shard) bool {
		_, entry := vfs.Split(s.Path)
		return t.sharding != nil && !strings.HasPrefix(entry, t.sharding.Name)
	}), err
}

// undo removes the shards that this import wrote, or the store that it made.
func (t *target) undo(ctx context.Context) error {
	folder, err := shards.OpenFolder(ctx, t.path)
	if err != nil {
		return err
	}
	listing, err := folder.List(ctx)
	if err != nil {
		return err
	}
	return folder.Remove(ctx, slices.DeleteFunc(listing.Shards, func(e shards.Entry) bool { return t.sharding != nil && e.Writer != t.sharding.Name })...)
}

// count returns the records that the store has gained, and the size of what holds them.
func (t *target) count(ctx context.Context) (Result, error) {
	list, err := t.written(ctx)
	result := Result{Records: -t.before}
	for _, s := range list {
		if s.ID != "" {
			result.Records, result.Bytes = result.Records+s.Records, result.Bytes+s.Size
			continue
		}
		r, err := shards.Open(ctx, s, kv.ReadOptions{})
		if err != nil {
			return result, err
		}
		result.Records, result.Bytes = result.Records+r.Len(), result.Bytes+r.Info().Bytes
		_ = r.Close() // it was only read
	}
	return result, err
}
