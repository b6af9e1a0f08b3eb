package logstore

import (
	"errors"

	"github.com/larderdb/larder/internal/store/logindex"
	"github.com/larderdb/larder/internal/sys/vfs"
)

// The index is rewritten whole, so it waits until the store has grown by a
// quarter. That keeps its cost per record constant, and bounds both what a reader
// must scan and what a writer holds in memory.
const (
	minIndexGrowth      = 1 << 16  // records, at a Flush
	minIndexGrowthBytes = 64 << 20 // or bytes
	maxUnindexed        = 1 << 21  // records, after which the writer flushes by itself
)

func (w *Writer) indexIsDue() bool {
	fresh, indexed := len(w.offsets), w.indexed()
	return fresh >= w.indexAfter &&
		(fresh >= max(minIndexGrowth, w.inBase/4) || w.end-indexed >= max(minIndexGrowthBytes, indexed/4))
}

// checkpoint saves the index of a file that has just been synced. The index is
// a cache, so failing to save it is no error.
func (w *Writer) checkpoint() error {
	stat, err := w.fsys.Stat(w.path)
	var x *logindex.Index
	if err == nil {
		w.stat = stat
		x, err = w.saveIndex(&w.table, w.path+vfs.DraftSuffix)
	}
	if errors.Is(err, logindex.ErrBad) && w.base != nil {
		if err := w.rescan(); err != nil {
			return err
		}
		return w.checkpoint()
	}
	if err == nil {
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
	w.table.unref()
	w.table = t
	return nil
}
