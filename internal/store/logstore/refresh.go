package logstore

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/larderdb/larder/internal/sys/region"
	"github.com/larderdb/larder/internal/sys/vfs"
	"github.com/larderdb/larder/kv"
)

// Refresh implements kv.Refresher. The error matches fs.ErrNotExist if the store
// has been removed or replaced. The snapshot stays readable after any error.
func (r *Reader) Refresh(ctx context.Context) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.view.Closed() {
		return r.errClosed()
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	v := r.view.Load()
	now, err := r.fsys.Stat(r.path)
	if err != nil {
		return err
	}
	if now.Size() == v.end && now.ModTime().Equal(r.stat.ModTime()) && sameFile(r.stat, now) {
		return nil
	}
	f, handle, err := openFile(r.fsys, r.format, r.path)
	var t table
	if err == nil {
		t, err = r.grow(v, f)
	}
	var fp fingerprint
	if err == nil {
		if fp, err = f.takeFingerprint(t.end); err != nil {
			t.unrefIndex()
			r.tainted = true
		}
	}
	if err != nil {
		if handle != nil {
			_ = handle.Close()
		}
		return err
	}
	r.stat = f.stat
	r.view.Set(newView(f.identity, t, regionFor(v, handle, t.end), fp, v.verify))
	return nil
}

// sameFile reports whether a and b may be one file. Only local ones can tell.
func sameFile(a, b fs.FileInfo) bool { return !os.SameFile(a, a) || os.SameFile(a, b) }

// grow returns v's table with what f has gained.
func (r *Reader) grow(v *view, f *file) (table, error) {
	switch {
	case v.tally() == tally{} && !v.checked:
		return f.load(nil) // an empty plain file fits whatever it has become
	case f.id != v.id || !sameFile(r.stat, f.stat):
		return table{}, fmt.Errorf("%s: another store has replaced the one that is open: %w", r.path, fs.ErrNotExist)
	case f.stat.Size() < v.end:
		return table{}, f.damaged(f.stat.Size(), nil, fmt.Sprintf("the file has been cut: it had %d bytes", v.end))
	}
	if err := v.checkSample(f.r, &v.fingerprint[1], new([markIDSize]byte)); errors.Is(err, kv.ErrCorrupt) {
		return table{}, fmt.Errorf("%s: a copy that differs has replaced the store that is open: %w", r.path, fs.ErrNotExist)
	} else if err != nil {
		return table{}, err
	}
	if r.tainted || v.lostReserved {
		t, err := f.load(nil)
		if err == nil && t.len() < v.len() {
			err = f.damaged(t.end, nil, miscount(v.tally(), t.tally()))
		}
		r.tainted = err != nil
		return t, err
	}
	t := v.table
	if err := t.extend(&f.identity, f.r, f.stat.Size()); err != nil {
		r.tainted = true
		return t, err
	}
	if t.base != nil {
		t.base.Region.Ref()
	}
	if len(t.offsets) >= minIndexGrowth && t.damage == nil {
		if x := openIndex(r.fsys, r.path); x != nil {
			f.adopt(&t, x)
		}
	}
	return t, nil
}

// regionFor returns a region with end bytes of the file, and takes over handle.
// A new mapping has room to grow, so that a live file is seldom mapped again.
func regionFor(old *view, handle vfs.File, end int64) *region.Region {
	if end <= int64(len(old.data.Data)) && old.tally() != (tally{}) {
		_ = handle.Close()
		old.data.Ref()
		return old.data
	}
	return region.New(handle, 2*end)
}

// rebuild replaces a view whose index is damaged by one from a scan.
func (r *Reader) rebuild(bad *view) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	v := r.view.Load()
	if r.view.Closed() || v.base != bad.base {
		return nil
	}
	t := newTable(v.start)
	if err := t.extend(&v.identity, v.data, v.end); err != nil {
		return err
	}
	if t.len() != v.len() {
		return v.damaged(t.end, nil, miscount(v.tally(), t.tally()))
	}
	// The saved index is for the next reader: this one has no cause to trust the disk.
	if !r.opts.SkipSavingIndex {
		saved := t
		(&file{identity: v.identity, fsys: r.fsys, r: v.data, stat: r.stat}).offerIndex(&saved)
		saved.unrefIndex()
	}
	v.data.Ref()
	r.view.Set(newView(v.identity, t, v.data, v.fingerprint, v.verify))
	return nil
}
