package binfile

import (
	"bytes"
	"errors"
	"io"
	"slices"

	"github.com/larderdb/larder/internal/store/logstore"
	"github.com/larderdb/larder/internal/store/seal"
	"github.com/larderdb/larder/kv"
)

// sniffRecords is how many records may be followed to tell the lengths' size.
const sniffRecords = 64

// sniff tells 4-byte lengths from 8-byte ones. A checked store's header key
// shows which it has. In a plain file one record can be valid both ways, so it
// takes the size under which the chain of records holds longer.
func sniff(r io.ReaderAt, size int64) (logstore.Framing, int64, error) {
	head := make([]byte, min(size, 128))
	if n, err := r.ReadAt(head, 0); n < len(head) && !errors.Is(err, io.EOF) {
		return nil, 0, err
	}
	for _, w := range []framing{wide, narrow} {
		header := w.Append(nil, []byte(seal.HeaderKey), seal.Header(string(make([]byte, seal.IDSize))), make([]byte, seal.Size), false)
		for _, start := range []int{0, len(header)} { // the header, or if that is damaged, the first mark
			if at := start + magicSize + int(w); at < len(head) && bytes.HasPrefix(head[at:], []byte(seal.OwnPrefix)) {
				return w, 0, nil
			}
		}
	}
	if slices.Compare(narrow.score(r, size), wide.score(r, size)) > 0 {
		return narrow, 0, nil
	}
	return wide, 0, nil
}

// score follows the records' lengths. It returns how many led to another record
// or to the very end, and then how well the chain ended.
func (w framing) score(r io.ReaderAt, size int64) []int {
	const broken, cut, whole = 0, 1, 2
	buf := make([]byte, magicSize+wide)
	off := int64(0)
	for links := range sniffRecords {
		if off == size {
			return []int{links, whole}
		}
		n, _ := r.ReadAt(buf[:magicSize], off)
		if !startsRecord(buf[:n]) {
			return []int{links - 1, broken}
		}
		limits := []uint64{kv.MaxKeySize, kv.MaxValueSize}[1-buf[2]&1:]
		off += magicSize
		for _, limit := range limits {
			if n, _ := r.ReadAt(buf[:w], off); n < int(w) {
				return []int{links, cut}
			}
			length := w.length(buf)
			if length > limit {
				return []int{links, broken}
			}
			if off += int64(w) + int64(length); off > size {
				return []int{links, cut}
			}
		}
	}
	return []int{sniffRecords, whole}
}
