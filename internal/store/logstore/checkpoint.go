package logstore

import (
	"errors"
	"slices"

	"github.com/larderdb/larder/internal/store/logindex"
	"github.com/larderdb/larder/internal/sys/vfs"
)

// A Flush saves the index once the store has grown by a quarter, and by enough to be
// worth it. That bounds what a reader must scan.
const (
	minIndexGrowth      = 1 << 16  // records
	minIndexGrowthBytes = 64 << 20 // or bytes
)

// maxUnindexed is the records after which a writer flushes by itself. It bounds the
// writer's memory, and the pause for a save: as many keys just fill a table of 32 MiB.
const maxUnindexed = 3 << 19

// usualReserved is more than the reserved records of nearly every store.
const usualReserved = 512

// Grow implements store.Grower.
func (w *Writer) Grow(records int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.failed == nil {
		records = min(records, maxUnindexed)
		w.offsets = slices.Grow(w.offsets, records)
		w.keys.Grow(records + usualReserved)
	}
}

// indexIsOverdue reports whether the writer holds as many records in memory as it may.
func (w *Writer) indexIsOverdue() bool {
	// A batch may take it past the limit, so the table keeps a margin.
	return len(w.offsets) >= max(maxUnindexed-minIndexGrowth, w.indexAfter)
}

func (w *Writer) indexIsDue() bool {
	fresh, indexed := len(w.offsets), w.indexed()
	grown := fresh >= max(minIndexGrowth, w.inBase/4) || w.end-indexed >= max(minIndexGrowthBytes, indexed/4)
	return grown && fresh >= w.indexAfter || w.indexIsOverdue()
}

// checkpoint saves the index of a file that has just been synced. The index is
// a cache, so failing to save it is no error.
func (w *Writer) checkpoint(effort logindex.Effort) error {
	stat, err := w.fsys.Stat(w.path)
	var x *logindex.Index
	// A relative path leads elsewhere once the program has changed its directory.
	if err == nil && sameFile(stat, w.stat) {
		w.stat = stat
		x, err = w.saveIndex(&w.table, w.path+vfs.DraftSuffix, effort)
	}
	if errors.Is(err, logindex.ErrBad) && w.base != nil {
		if err := w.rescan(); err != nil {
			return err
		}
		return w.checkpoint(effort)
	}
	if x != nil {
		w.adopt(&w.table, x)
	}
	w.indexAfter = 2 * len(w.offsets)
	return nil
}

// rescan replaces a table whose index is damaged.
func (w *Writer) rescan() error {
	if err := w.spill(); err != nil {
		return err
	}
	t := newTable(w.start)
	err := t.extend(&w.identity, w.r, w.end)
	switch {
	case err == nil && t.damage != nil:
		err = t.damage
	case err == nil && t.end != w.end:
		err = w.damaged(t.end, nil, miscount(w.tally(), t.tally()))
	}
	if err != nil {
		return w.fail(err)
	}
	w.unrefIndex()
	w.table = t
	return nil
}
