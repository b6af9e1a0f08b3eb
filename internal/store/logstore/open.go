package logstore

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"path/filepath"

	"github.com/larderdb/larder/internal/store"
	"github.com/larderdb/larder/internal/store/logindex"
	"github.com/larderdb/larder/internal/store/seal"
	"github.com/larderdb/larder/internal/sys/vfs"
	"github.com/larderdb/larder/kv"
)

// DefaultBufferSize is the most that a writer's buffer grows to unless a size is asked for.
const DefaultBufferSize = 10 << 20

// OpenWriter opens or makes the store at path, and recovers a torn tail.
func OpenWriter(fsys vfs.FS, format *Format, path string, mode kv.Mode, opts kv.WriteOptions) (*Writer, error) {
	if err := store.CheckWrite(path, mode, opts); err != nil {
		return nil, err
	}
	lock, err := fsys.Lock(path)
	if err != nil {
		return nil, err
	}
	w := &Writer{format: format, lock: lock, capacity: cmp.Or(opts.BufferSize, DefaultBufferSize), fixedSize: opts.BufferSize != 0}
	if err := w.open(fsys, path, mode, opts); err != nil {
		return nil, errors.Join(err, w.release())
	}
	return w, nil
}

func (w *Writer) open(fsys vfs.FS, path string, mode kv.Mode, opts kv.WriteOptions) error {
	stat, err := fsys.Stat(path)
	switch {
	case err != nil && !errors.Is(err, fs.ErrNotExist):
		return err
	case err == nil && !stat.Mode().IsRegular():
		return fmt.Errorf("%s: not a regular file", path)
	case err == nil && mode == kv.Create && !opts.Overwrite:
		return fmt.Errorf("%s: %w", path, kv.ErrExists)
	case err != nil || mode == kv.Create:
		if err := w.create(fsys, path, opts.Checked); err != nil {
			return err
		}
	}
	if err := w.load(fsys, path); err != nil {
		return err
	}
	// A plain file with no records can still become whatever was asked for.
	if !w.checked && w.tally() == (tally{}) && (opts.Checked || w.end < int64(len(w.format.Preamble))) {
		if err := w.create(fsys, path, opts.Checked); err != nil {
			return err
		}
		if err := w.load(fsys, path); err != nil {
			return err
		}
	}
	if opts.Checked && !w.checked {
		return fmt.Errorf("%s: a plain key-value store, with no checksums, cannot take a dataset's records", path)
	}
	// An earlier writer may have died before it synced the name, its last records or its last mark.
	dir, _ := vfs.Split(path)
	if err := fsys.SyncDir(dir); err != nil {
		return err
	}
	w.dirty, w.markDirty = !w.checked || w.markEnd != w.end, w.checked
	if w.end == 0 {
		w.framing = w.format.Framing
	}
	if w.out == nil {
		if w.out, err = fsys.Append(path); err != nil {
			return err
		}
	}
	w.place = path
	if fsys == vfs.OS {
		if w.place, err = filepath.Abs(path); err != nil {
			return err
		}
	}
	w.lenAtOpen = w.len()
	w.described = w.info(w.format, 0)
	return w.endLastLine()
}

// load reads the file's table, and moves a torn tail aside.
func (w *Writer) load(fsys vfs.FS, path string) error {
	w.closeInput()
	f, handle, t, err := openTable(fsys, w.format, path)
	if err != nil {
		return err
	}
	w.file, w.in, w.table = *f, handle, t
	if t.damage != nil {
		return t.damage
	}
	if t.end < f.stat.Size() {
		return f.setTailAside(t.end)
	}
	return nil
}

// endLastLine puts back the final line feed that an editor took away.
func (w *Writer) endLastLine() error {
	if !w.format.Lines || w.end == 0 || w.tally() == (tally{}) && len(w.format.Preamble) == 0 {
		return nil
	}
	var last [1]byte
	if n, err := w.r.ReadAt(last[:], w.end-1); n == 0 {
		return err
	}
	if last[0] != '\n' {
		w.buf, w.end, w.dirty = append(w.buf, '\n'), w.end+1, true
	}
	return nil
}

// create puts an empty store at path in one step, in place of any other. It leaves
// the file open in w.out if that is a [vfs.Movable].
func (w *Writer) create(fsys vfs.FS, path string, checked bool) error {
	content := clone(w.format.Preamble)
	if checked {
		id := seal.NewID()
		content = appendOwn(content, w.format.Framing, seal.HeaderKey, seal.Header(id))
		content = append(content, mark{id: id}.frame(w.format.Framing, 0)...)
	}
	draft := path + vfs.DraftSuffix
	out, err := startFile(fsys, draft, bytes.NewReader(content), int64(len(content)))
	if err != nil {
		return err
	}
	if _, ok := out.(vfs.Movable); ok {
		w.out = out
	} else {
		err = out.Close()
	}
	if err == nil {
		err = vfs.Publish(fsys, draft, path, vfs.PublishOptions{Replace: true, Writable: true, Sidecar: logindex.Suffix})
	}
	if err != nil {
		_ = fsys.Remove(draft)
	}
	return err
}

// startFile makes a file with size durable bytes of content and returns it open, or leaves none.
func startFile(fsys vfs.FS, name string, content io.Reader, size int64) (vfs.WriteFile, error) {
	out, err := fsys.Create(name)
	if err != nil {
		return nil, err
	}
	if _, err = io.CopyN(out, content, size); err == nil {
		err = out.Sync()
	}
	if err != nil {
		err = errors.Join(err, out.Close())
		_ = fsys.Remove(name)
		return nil, err
	}
	return out, nil
}

// setTailAside moves the bytes from end on to a side file. The copy is durable
// before the cut, so that no crash destroys them.
func (f *file) setTailAside(end int64) error {
	name, size := fmt.Sprintf("%s.torn-%d-%08x", f.path, end, rand.Uint32()), f.stat.Size()-end
	out, err := startFile(f.fsys, name, io.NewSectionReader(f.r, end, size), size)
	if err == nil {
		if err = out.Close(); err != nil {
			_ = f.fsys.Remove(name)
		}
	}
	if dir, _ := vfs.Split(f.path); err == nil {
		err = f.fsys.SyncDir(dir)
	}
	if err == nil {
		err = f.fsys.Truncate(f.path, end)
	}
	if err != nil {
		return fmt.Errorf("%s: setting aside the unfinished write at offset %d: %w", f.path, end, err)
	}
	return nil
}
