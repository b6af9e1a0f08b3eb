package shards

import (
	"context"
	"errors"
	"io/fs"
	"strings"

	"github.com/larderdb/larder/internal/store/logindex"
	"github.com/larderdb/larder/internal/sys/vfs"
)

// KeptLedgers is how many of the ledger's files stay.
const KeptLedgers = keptLedgers

// Series returns what a shard's name shares with those of its writer's other shards: the
// writer's name, also for an edit's output, or else the stem.
func (e Entry) Series() string {
	if writer, _, ok := cutNumber(e.Stem, serialDigits); ok {
		return writer
	}
	return e.Stem
}

// IndexSizes returns the size of each index in a folder, by the name of its shard.
func IndexSizes(ctx context.Context, folder string) (map[string]int64, error) {
	f, err := OpenFolder(ctx, folder)
	if err != nil {
		return nil, err
	}
	files, err := f.readDir(ctx, folder, "")
	if err != nil {
		return nil, err
	}
	sizes := map[string]int64{}
	for _, file := range files {
		shard, isIndex := strings.CutSuffix(file.Name, logindex.Suffix)
		if !isIndex {
			continue
		}
		if file.Stamp.Size == 0 { // the listing need not tell
			if file, err = f.driver.Stat(ctx, vfs.Join(folder, file.Name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return nil, err
			}
		}
		sizes[shard] = file.Stamp.Size
	}
	return sizes, nil
}
