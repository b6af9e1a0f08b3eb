package logstore

import (
	"errors"
	"io"
)

// window reads the first size bytes of a file through a buffer.
type window struct {
	r     io.ReaderAt
	size  int64
	chunk int // the least that one read asks for
	buf   []byte
	off   int64 // where buf starts in the file
	err   error // the first I/O error; after it the file reads as ended
}

const (
	// scanChunk is the size of a read when going through a whole file.
	scanChunk = 1 << 20
	// minRead is the size of a read for one record: a disk gives no less than a page.
	minRead = 4096
)

// from returns the bytes at off: at least n, unless the file ends first. last
// says that it ends where they do. If they are not all at hand, it reads them
// afresh in one piece.
func (w *window) from(off int64, n int) (data []byte, last bool) {
	if w.err != nil || off >= w.size {
		return nil, true
	}
	end := w.off + int64(len(w.buf))
	if off < w.off || min(off+int64(n), w.size) > end || off >= end {
		n = int(min(int64(max(n, w.chunk)), w.size-off))
		if cap(w.buf) < n {
			w.buf = make([]byte, n)
		}
		got, err := w.r.ReadAt(w.buf[:n], off)
		w.buf, w.off, end = w.buf[:got], off, off+int64(got)
		if got < n {
			w.size = end
			if !errors.Is(err, io.EOF) {
				w.err = err
			}
		}
	}
	return w.buf[off-w.off:], end >= w.size
}

// forget drops what was read, so that the next read sees the file as it is now.
func (w *window) forget() { w.buf = w.buf[:0] }

// frame parses the frame at off.
func (w *window) frame(framing Framing, f *Frame, off int64) error {
	for need := 1; ; {
		data, last := w.from(off, need)
		err := framing.Parse(f, data, last)
		if !errors.Is(err, ErrShort) || last || off+int64(f.Size) > w.size {
			return err
		}
		need = max(f.Size, 2*len(data))
	}
}

// zerosFrom reports whether the file holds only zeros from off on.
func (w *window) zerosFrom(off int64) bool {
	for off < w.size && w.err == nil {
		data, _ := w.from(off, 1)
		for _, b := range data {
			if b != 0 {
				return false
			}
		}
		off += int64(len(data))
	}
	return true
}
