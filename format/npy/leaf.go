package npy

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"unicode/utf8"

	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/files/arrayio"
)

const windowSize = 16 << 20

// window holds the items that were read last, so that the fields of a
// structured array, read side by side, read the file once between them.
type window struct {
	buf        []byte
	offset     int64
	unfinished int // leaves that have not reached their last row
}

func (w *window) load(items arrayio.Data, offset, n int64) (_ []byte, err error) {
	if offset < w.offset || offset+n > w.offset+int64(len(w.buf)) {
		w.offset = offset
		if w.buf, err = items.Append(w.buf[:0], offset, n); err != nil {
			w.buf = nil
			return nil, err
		}
	}
	return w.buf[offset-w.offset:][:n], nil
}

// leafReader reads strings, and the fields of structured arrays.
type leafReader struct {
	leaf       leaf
	shape      []int // the array's, then the leaf's
	scalarItem bool  // the array is one item, so rows are those of the leaf
	itemSize   int
	items      arrayio.Data
	window     *window

	buf     []byte
	offsets []int
}

func (r *leafReader) read(from, to int) (t tensor.Tensor, err error) {
	rowLen := arrayio.RowLen(r.shape)
	perItem, _ := tensor.Count(r.leaf.shape)
	r.buf, r.offsets = r.buf[:0], append(r.offsets[:0], 0)
	switch {
	case from == to || rowLen == 0:
	case r.scalarItem:
		err = r.gather(0, 1)
	default:
		err = r.gather(from*(rowLen/perItem), to*(rowLen/perItem))
	}
	if err != nil {
		return t, fmt.Errorf("rows %d to %d: %w", from, to, err)
	}
	if dtype := r.leaf.dtype; dtype.IsVariable() {
		t, err = tensor.FromOffsets(dtype, r.buf, r.offsets, len(r.offsets)-1)
	} else {
		if r.leaf.bigEndian {
			arrayio.Swap(r.buf, r.leaf.size)
		}
		t, err = tensor.FromBytes(dtype, r.buf, len(r.buf)/r.leaf.size)
	}
	if err == nil && r.scalarItem && t.Len() > 0 {
		t = t.Rows(from*rowLen, to*rowLen)
	}
	if to == arrayio.Len(r.shape) {
		r.buf, r.offsets = nil, nil
		if r.window.unfinished--; r.window.unfinished <= 0 {
			r.window.buf = nil
		}
	}
	return t, err
}

// gather appends the leaf's elements from a run of items.
func (r *leafReader) gather(from, to int) error {
	size := int64(r.itemSize)
	for step := max(windowSize/max(r.itemSize, 1), 1); from < to; from += step {
		n := min(step, to-from)
		items, err := r.window.load(r.items, int64(from)*size, int64(n)*size)
		if err != nil {
			return err
		}
		for i := range n {
			if err := r.walk(items[i*r.itemSize+r.leaf.offset:], 0); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *leafReader) walk(data []byte, axis int) error {
	l := &r.leaf
	if axis == len(l.shape) {
		return r.appendElement(data[:l.size])
	}
	if axis == len(l.shape)-1 && l.strides[axis] == l.size && !l.dtype.IsVariable() {
		r.buf = append(r.buf, data[:l.shape[axis]*l.size]...)
		return nil
	}
	for i := range l.shape[axis] {
		if err := r.walk(data[i*l.strides[axis]:], axis+1); err != nil {
			return err
		}
	}
	return nil
}

func (r *leafReader) appendElement(element []byte) error {
	switch r.leaf.kind {
	case 'S', 'a':
		r.buf = append(r.buf, bytes.TrimRight(element, "\x00")...)
	case 'U':
		var order binary.ByteOrder = binary.LittleEndian
		if r.leaf.bigEndian {
			order = binary.BigEndian
		}
		for i, end := 0, len(bytes.TrimRight(element, "\x00")); i < end; i += 4 {
			code := order.Uint32(element[i:])
			if !utf8.ValidRune(rune(code)) {
				return fmt.Errorf("a string holds U+%04X, which UTF-8 cannot encode", code)
			}
			r.buf = utf8.AppendRune(r.buf, rune(code))
		}
	default:
		r.buf = append(r.buf, element...)
	}
	if r.leaf.dtype.IsVariable() {
		r.offsets = append(r.offsets, len(r.buf))
	}
	return nil
}
