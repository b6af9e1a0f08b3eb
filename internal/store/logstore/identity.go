package logstore

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/larderdb/larder/internal/store/logindex"
	"github.com/larderdb/larder/internal/store/seal"
	"github.com/larderdb/larder/kv"
)

// identity is what the start of a file says about it.
type identity struct {
	path    string
	framing Framing
	start   int64  // of the first frame
	checked bool   // whether values end with checksums
	id      string // with a damaged header, only as much as a mark tells

	idSample sample // if the header is intact
}

func (d *identity) damaged(off int64, key []byte, cause string) *kv.CorruptError {
	return &kv.CorruptError{Path: d.path, Offset: off, Key: string(key), Cause: cause}
}

func (d *identity) info(format *Format, bytes int64) kv.Info {
	return kv.Info{
		Backend: format.Backend, Path: d.path, ID: d.id, Bytes: bytes, LiveReaders: true,
		MaxKeySize: kv.MaxKeySize, MaxValueSize: kv.MaxValueSize,
	}
}

// identify reads the start of a file. With a *kv.CorruptError it still returns
// an identity that is good enough to salvage the rest.
func identify(format *Format, path string, r io.ReaderAt, size int64) (identity, error) {
	d := identity{path: path, framing: format.Framing}
	if size == 0 {
		return d, nil
	}
	w := &window{r: r, size: size, chunk: 2 * logindex.HeadSize}
	w.from(0, 1)
	framing, start, sniffErr := format.Sniff(headReader{w.buf, r}, size)
	if w.err != nil {
		return d, w.err
	}
	if framing == nil {
		return d, fmt.Errorf("%s: %w", path, sniffErr)
	}
	d.framing, d.start = framing, start
	err := d.readHeader(w)
	switch {
	case w.err != nil:
		return d, w.err
	case err == nil && sniffErr != nil:
		return d, d.damaged(0, nil, sniffErr.Error())
	}
	return d, err
}

// readHeader tells a checked store from a plain one. It must not take a checked
// store with a damaged header for plain, as checksums would then read as data.
func (d *identity) readHeader(w *window) error {
	var f Frame
	// The header is short, so a plain file's long first record is not read.
	head, last := w.from(d.start, logindex.HeadSize)
	parseErr := d.framing.Parse(&f, head, last)
	for parseErr == nil && f.Blank {
		d.start += int64(f.Size)
		head, last = w.from(d.start, logindex.HeadSize)
		parseErr = d.framing.Parse(&f, head, last)
	}
	if parseErr == nil && string(f.Key) == seal.HeaderKey {
		if payload, ok := seal.Open(f.Key, f.Value, f.More); ok {
			id, err := seal.ParseHeader(payload)
			if err != nil {
				return fmt.Errorf("%s: %w", d.path, err)
			}
			d.checked, d.id = true, id
			d.idSample = idSample(head, d.start, id)
			return nil
		}
	}
	blank := appendOwn(nil, d.framing, seal.HeaderKey, seal.Header(strings.Repeat("0", seal.IDSize)))
	if keyAt := bytes.Index(blank, []byte(seal.HeaderKey)); keyAt >= 0 && keyAt < len(head) {
		d.checked = bytes.HasPrefix(head[keyAt:], []byte(seal.OwnPrefix))
	}
	// The first mark follows the header, one byte later if lines end with CRLF.
	for at := len(blank); at <= len(blank)+1 && at < len(head); at++ {
		if d.framing.Parse(&f, head[at:], last) == nil {
			if m, ok := parseMark(&f); ok {
				d.checked, d.id = true, m.id
			}
		}
	}
	if d.id == "" && (d.checked || parseErr != nil && !errors.Is(parseErr, ErrShort)) {
		probe := newWalker(&identity{framing: d.framing, checked: true}, w.r, w.size)
		if m, _, ok := probe.markFrom(d.start); ok {
			d.checked, d.id = true, m.id
		}
		w.err = probe.err
	}
	if d.checked {
		return d.damaged(d.start, nil, "the header does not check out")
	}
	return nil
}

// headReader serves a file's first bytes from memory.
type headReader struct {
	head []byte
	file io.ReaderAt
}

func (h headReader) ReadAt(p []byte, off int64) (int, error) {
	if off+int64(len(p)) <= int64(len(h.head)) {
		return copy(p, h.head[off:]), nil
	}
	return h.file.ReadAt(p, off)
}
