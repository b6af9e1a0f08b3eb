package logstore

import (
	"bytes"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"math/rand/v2"
	"runtime/debug"

	"github.com/larderdb/larder/internal/store/logindex"
	"github.com/larderdb/larder/internal/sys/vfs"
)

// file is a data file as it was when it was opened.
type file struct {
	identity
	fsys vfs.FS
	r    io.ReaderAt
	stat fs.FileInfo
}

// openFile opens and identifies a data file. With a *kv.CorruptError it still
// returns both, and the caller closes the vfs.File.
func openFile(fsys vfs.FS, format *Format, path string) (*file, vfs.File, error) {
	handle, err := fsys.Open(path)
	if err != nil {
		return nil, nil, err
	}
	f := &file{fsys: fsys, r: handle}
	if f.stat, err = handle.Stat(); err == nil && !f.stat.Mode().IsRegular() {
		err = fmt.Errorf("%s: not a regular file", path)
	}
	if err == nil {
		f.identity, err = identify(format, path, handle, f.stat.Size())
	}
	return f, handle, err
}

// cover describes the first end bytes of the file.
func (f *file) cover(end int64, records int) (logindex.Cover, error) {
	c := logindex.Cover{End: end, Records: int64(records), Checked: f.checked}
	if !f.checked {
		c.ModTime = f.stat.ModTime().UnixNano()
	}
	n := min(end, logindex.HeadSize)
	tail := make([]byte, n)
	for _, part := range []struct {
		dst []byte
		off int64
	}{{c.Head[:n], 0}, {tail, end - n}} {
		if got, err := f.r.ReadAt(part.dst, part.off); got < len(part.dst) {
			return c, err
		}
	}
	c.TailSum = crc32.ChecksumIEEE(tail)
	return c, nil
}

// tableOver returns a table that starts from x, if x covers the start of this
// very file. A plain file has no id, so any change to it makes its index stale.
func (f *file) tableOver(x *logindex.Index) (t table, ok bool) {
	if size := f.stat.Size(); x.End > size || x.End < f.start || !f.checked && x.End != size {
		return t, false
	}
	if c, err := f.cover(x.End, int(x.Records)); err != nil || c != x.Cover {
		return t, false
	}
	t = table{base: x, inBase: int(x.Records), keys: new(logindex.Keys), bound: x.Bound, end: x.End, markEnd: x.End}
	err := t.guard(func() (err error) {
		t.reserved, err = x.ReservedOffsets()
		return err
	})
	t.marked = t.tally()
	return t, err == nil
}

// guard runs fn, and turns a fault in the index's mapping into logindex.ErrBad.
func (t *table) guard(fn func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if recovered := recover(); recovered != nil {
			if !t.faultedInIndex(recovered) {
				panic(recovered)
			}
			err = logindex.ErrBad
		}
	}()
	return fn()
}

// faultedInIndex reports whether a recovered panic is a fault in the index's mapping.
func (t *table) faultedInIndex(recovered any) bool {
	if t.base == nil {
		return false
	}
	_, ok := t.base.Region.Fault(recovered)
	return ok
}

// openIndex returns the index beside path, or nil. It must be opened before the
// data file: a live writer's newer index would cover more than was seen of it.
func openIndex(fsys vfs.FS, path string) *logindex.Index {
	x, _ := logindex.Open(fsys, path) // whatever is wrong, the data can be scanned
	return x
}

// load returns the file's table, from x if that serves. It takes over x, which
// may be nil.
func (f *file) load(x *logindex.Index) (table, error) {
	t, ok := table{}, false
	if x != nil {
		if t, ok = f.tableOver(x); !ok {
			defer x.Region.Unref()
		}
	}
	if !ok {
		t = newTable(f.start)
	}
	err := t.extend(&f.identity, f.r, f.stat.Size())
	if err == nil && !ok && !t.lostReserved {
		err = f.checkLoss(x, t.tally(), t.end)
	}
	if err != nil {
		t.unrefIndex()
	}
	return t, err
}

// checkLoss returns an error if x shows that this checked store once had more
// synced records than the have that were found in its first end bytes.
func (f *file) checkLoss(x *logindex.Index, have tally, end int64) error {
	if x == nil || !x.Checked || int64(have.records+have.reserved) >= x.Records+x.Reserved {
		return nil
	}
	head := make([]byte, min(f.stat.Size(), x.End, logindex.HeadSize))
	if n, err := f.r.ReadAt(head, 0); n < len(head) {
		return err
	}
	if !bytes.HasPrefix(x.Head[:], head) {
		return nil
	}
	return f.damaged(end, nil, fmt.Sprintf(
		"the end is lost: the index shows that %d records in %d bytes were synced, but %d are left (if this is an older copy on purpose, delete %s)",
		x.Records, x.End, have.records, f.path+logindex.Suffix))
}

// saveIndex saves an index of t up to its last mark, or of a whole plain file, and opens it.
func (f *file) saveIndex(t *table, draft string, effort logindex.Effort) (*logindex.Index, error) {
	end, upTo := t.markEnd, t.marked
	if !f.checked {
		end, upTo = t.end, t.tally()
	}
	cover, err := f.cover(end, upTo.records)
	if err != nil {
		return nil, err
	}
	content := logindex.Content{
		Cover: cover, Reserved: t.reserved[:upTo.reserved], Bound: t.bound, Base: t.base, Offsets: t.offsets, Keys: t.keys,
	}
	if err := logindex.Save(f.fsys, f.path, draft, content, effort); err != nil {
		return nil, err
	}
	return logindex.Open(f.fsys, f.path)
}

// minPlainIndexed is the size below which a reader leaves no index beside a
// foreign file, because scanning it takes under a millisecond.
const minPlainIndexed = 1 << 20

// offerIndex saves the table that a reader had to scan for, unless that could
// disturb a writer, and swaps it for one that starts from the saved index.
func (f *file) offerIndex(t *table) {
	dir, _ := vfs.Split(f.path)
	if ro, ok := f.fsys.(vfs.ReadOnly); ok && ro.ReadOnly(dir) || t.damage != nil {
		return
	}
	if f.checked && t.markEnd == 0 || !f.checked && (t.end < minPlainIndexed || t.end != f.stat.Size()) {
		return
	}
	if f.fsys == vfs.OS && vfs.Locked(f.path) {
		return
	}
	if now, err := f.fsys.Stat(f.path); err != nil || now.Size() != f.stat.Size() || !now.ModTime().Equal(f.stat.ModTime()) {
		return
	}
	if x, err := f.saveIndex(t, fmt.Sprintf("%s.tmp-%08x", f.path, rand.Uint32()), logindex.Effort{}); err == nil {
		f.adopt(t, x)
	}
}

// adopt moves t onto x, to free its memory, if x covers more than t's index and
// no more than t. It takes over x.
func (f *file) adopt(t *table, x *logindex.Index) {
	if x.End > t.indexed() && x.End <= t.end {
		if next, ok := f.tableOver(x); ok && next.extend(&f.identity, f.r, t.end) == nil && next.tally() == t.tally() {
			t.unrefIndex()
			*t = next
			return
		}
	}
	x.Region.Unref()
}
