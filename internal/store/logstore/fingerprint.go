package logstore

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"github.com/larderdb/larder/internal/store"
	"github.com/larderdb/larder/internal/store/logindex"
	"github.com/larderdb/larder/internal/sys/vfs"
)

// A program such as cp can write another store over an open file. Its records check
// out, and may lie at the same offsets, so only a few other bytes can tell.

const (
	causeCut         = "the file was cut, or could not be read, while it was open"
	causeOverwritten = "other bytes were written over the store while it was open"
)

// sample is some bytes of a file. The zero value is none.
type sample struct {
	off   int64
	bytes [markIDSize]byte
}

// fingerprint is the start of a store's id, which tells it from other stores, and the
// last bytes that count, which tell it from a copy that has grown apart. It is zero for
// a plain store, which has no id, and for a remote one, which cannot be written over.
type fingerprint [2]sample

// idSample finds the store's id in head, the bytes at off.
func idSample(head []byte, off int64, id string) (s sample) {
	if at := bytes.Index(head, []byte(id)); at > 0 {
		s.off = off + int64(at)
		copy(s.bytes[:], id)
	}
	return s
}

// takeFingerprint returns that of the file's first end bytes.
func (f *file) takeFingerprint(end int64) (fingerprint, error) {
	if f.fsys != vfs.OS || f.idSample.off == 0 {
		return fingerprint{}, nil
	}
	tail := sample{off: end - markIDSize}
	_, err := f.r.ReadAt(tail.bytes[:], tail.off)
	if errors.Is(err, io.EOF) {
		err = f.damaged(tail.off, nil, causeCut)
	}
	return fingerprint{f.idSample, tail}, err
}

// checkSample returns an error unless r still has the sample. buf is working memory.
func (d *identity) checkSample(r io.ReaderAt, want *sample, buf *[markIDSize]byte) error {
	if want.off == 0 {
		return nil
	}
	n, err := r.ReadAt(buf[:], want.off)
	switch {
	case n < len(buf) && !errors.Is(err, io.EOF):
		return err
	case n < len(buf) || *buf == [markIDSize]byte{}: // the end of a cut mapping's last page is zeros
		return d.damaged(want.off, nil, causeCut)
	case *buf != want.bytes:
		return d.damaged(want.off, nil, causeOverwritten)
	}
	return nil
}

// checkFile returns an error if the view's file or index is no longer what it was.
// It may fault.
func (v *view) checkFile(c *cursor) error {
	for i := range v.fingerprint {
		s := &v.fingerprint[i]
		if data := v.data.Data; data != nil && (s.off == 0 || [markIDSize]byte(data[s.off:]) == s.bytes) {
			continue
		}
		if err := v.checkSample(v.data, s, &c.sample); err != nil {
			return err
		}
	}
	if v.base != nil && v.base.Overwritten() {
		return logindex.ErrBad
	}
	return nil
}

// checkName returns an error unless the writer's path still leads to its file.
func (w *Writer) checkName() error {
	now, err := w.fsys.Stat(w.place)
	if errors.Is(err, fs.ErrNotExist) || err == nil && !sameFile(w.stat, now) {
		return store.ErrGone
	}
	return err
}

// checkContent returns an error if another program has changed a local file, which the
// writer must then not add to.
func (w *Writer) checkContent() error {
	if w.fsys != vfs.OS {
		return nil
	}
	now, err := w.in.Stat()
	if err != nil {
		return err
	}
	if written := w.end - int64(len(w.buf)); now.Size() != written {
		return fmt.Errorf("another program has changed the file: it has %d bytes where %d were written", now.Size(), written)
	}
	return w.checkSample(w.r, &w.idSample, &w.sample)
}
