package selfplay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/larderdb/larder/internal/dataset/games"
	"github.com/larderdb/larder/internal/dataset/shards"
	"github.com/larderdb/larder/internal/store"
	"github.com/larderdb/larder/internal/sys/vfs"
	"github.com/larderdb/larder/reader"
)

// Prune removes the shards of a folder that hold none of its newest keep records
// and that no writer has open, and returns their paths. A reader of a local folder
// can use such a shard until it refreshes, and a remote one only from its cache.
//
// Games are as new as the time at which they were appended. In any other
// dataset, records are as new as their shard's modification time.
func Prune(ctx context.Context, folder string, keep int) (removed []string, err error) {
	if keep < 0 {
		return nil, fmt.Errorf("%s: cannot keep %d records", folder, keep)
	}
	unneeded, err := unneededShards(ctx, folder, keep)
	if err != nil {
		return nil, err
	}
	dropped, err := shards.Prune(ctx, folder, unneeded)
	for _, s := range dropped {
		removed = append(removed, s.Path)
	}
	return removed, err
}

// unneededShards lists the shards that hold none of the newest keep records.
func unneededShards(ctx context.Context, folder string, keep int) ([]store.Shard, error) {
	list, isFolder, err := shards.List(ctx, folder, "")
	if err != nil {
		return nil, err
	}
	if !isFolder {
		return nil, fmt.Errorf("%s is one store, and only a folder of shards can be pruned", folder)
	}
	// The sizes are from before the snapshot. A shard that has grown since may have
	// games that the snapshot lacks, so shards.Prune leaves it.
	if err := statShards(ctx, folder, list); err != nil {
		return nil, err
	}
	records, err := reader.OpenContext(ctx, folder)
	if err != nil {
		return nil, err
	}
	var unneeded map[string]bool
	switch _, err = describe(folder, records, games.Description{}); {
	case keep > 0 && records.Len() == 0 && inObjectStore(folder):
		// Without its workers' empty shards the folder would cease to exist.
	case err == nil:
		unneeded, err = unneededByTime(ctx, &view{path: folder, records: records}, keep)
	case errors.Is(err, ErrNotGames):
		unneeded, err = unneededByFile(records.Shards(), list, keep), nil
	default:
		err = fmt.Errorf("%s: %w", folder, err)
	}
	if err = errors.Join(err, records.Close()); err != nil {
		return nil, err
	}
	return slices.DeleteFunc(list, func(s store.Shard) bool { return !unneeded[s.Path] }), nil
}

// unneededByTime returns the paths of the shards that lie outside a window of keep.
func unneededByTime(ctx context.Context, v *view, keep int) (map[string]bool, error) {
	runs, err := new(timeline).runs(ctx, v)
	if err != nil {
		return nil, err
	}
	spans, err := v.locator().newest(ctx, runs, keep)
	if err != nil {
		return nil, err
	}
	spans = slices.DeleteFunc(spans, func(s span) bool { return s.len() == 0 })
	unneeded := map[string]bool{}
	for _, shard := range v.records.Shards() {
		needed := false
		for len(spans) > 0 && spans[0].start < shard.Start+shard.Records {
			spans, needed = spans[1:], true
		}
		unneeded[shard.Path] = !needed
	}
	return unneeded, nil
}

// unneededByFile does the same, taking shards from the last modified to the first.
func unneededByFile(opened []reader.Shard, listed []store.Shard, keep int) map[string]bool {
	modified := make(map[string]int64, len(listed))
	for _, shard := range listed {
		modified[shard.Path] = shard.Modified
	}
	slices.SortStableFunc(opened, func(a, b reader.Shard) int { return cmp.Compare(modified[a.Path], modified[b.Path]) })
	unneeded := map[string]bool{}
	for _, shard := range slices.Backward(opened) {
		unneeded[shard.Path] = keep <= 0
		keep -= shard.Records
	}
	return unneeded
}

// statShards fills in the sizes and modification times of a listing. An object
// store's has them already.
func statShards(ctx context.Context, folder string, list []store.Shard) error {
	if inObjectStore(folder) {
		return nil
	}
	files, err := vfs.Resolve(ctx, folder)
	if err != nil {
		return err
	}
	for i, shard := range list {
		switch info, err := files.Stat(shard.Path); {
		case err == nil:
			list[i].Size, list[i].Modified = info.Size(), info.ModTime().UnixNano()
		case !errors.Is(err, fs.ErrNotExist): // another prune may be at work
			return err
		}
	}
	return nil
}
