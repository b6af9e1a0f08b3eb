package npy

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/files/arrayio"
	"github.com/larderdb/larder/kv"
)

func holds(dtype tensor.DType) bool { return dtype.IsVariable() || arrayio.NumPyCodes[dtype] != "" }

// Write writes a .npy file. Several arrays, which must have the same number of
// rows, become the fields of one structured array. An array of strings is read
// twice, first to find the longest. The format has no place for metadata or
// compression.
func Write(w io.Writer, arrays []format.Array, opts format.Options) error {
	arrays, err := arrayio.Target{Name: "NumPy", Holds: holds, Unnamed: true}.Prepare(arrays, opts)
	if err != nil {
		return err
	}
	if len(arrays) == 1 {
		return writePlain(w, arrays[0], opts)
	}
	return writeStructured(w, arrays, opts)
}

// column is an array with the NumPy type that its elements get.
type column struct {
	format.Array
	descr string
	size  int // of one element
}

func measure(a format.Array, opts format.Options) (column, error) {
	f := a.Field()
	if size := f.DType.Size(); size == 1 {
		return column{a, "'|" + arrayio.NumPyCodes[f.DType] + "'", size}, nil
	} else if size > 1 {
		return column{a, "'<" + arrayio.NumPyCodes[f.DType] + "'", size}, nil
	}
	width := 1
	opts.SkipValidation = false // text that is not UTF-8 has no UTF-32
	err := arrayio.Slabs(a, opts, func(from int, t tensor.Tensor) error {
		for i := range t.Len() {
			item := t.Item(i)
			if bytes.HasSuffix(item, []byte{0}) {
				return fmt.Errorf("field %q, row %d: NumPy would drop the zero byte at the value's end; export to Parquet or Arrow",
					f.Name, from+i/arrayio.RowLen(f.Shape))
			}
			if f.DType == tensor.String {
				width = max(width, utf8.RuneCount(item))
			} else {
				width = max(width, len(item))
			}
		}
		return nil
	})
	if f.DType == tensor.String {
		return column{a, fmt.Sprintf("'<U%d'", width), 4 * width}, err
	}
	return column{a, fmt.Sprintf("'|S%d'", width), width}, err
}

// put encodes some rows into zeroed memory, one every stride bytes.
func (c column) put(dst []byte, stride, from, to int, opts format.Options) error {
	t, err := arrayio.Rows(c, from, to, opts)
	if err != nil {
		return err
	}
	rowLen := t.Len() / (to - from)
	if !t.DType().IsVariable() {
		data, rowSize := t.Bytes(), rowLen*c.size
		for row := range to - from {
			copy(dst[row*stride:], data[row*rowSize:][:rowSize])
		}
		return nil
	}
	for i := range t.Len() {
		slot := dst[i/rowLen*stride+i%rowLen*c.size:][:0:c.size]
		if t.DType() == tensor.Bytes {
			slot = append(slot, t.Item(i)...)
		} else {
			for _, r := range string(t.Item(i)) {
				slot = binary.LittleEndian.AppendUint32(slot, uint32(r))
			}
		}
		if len(slot) > c.size {
			return fmt.Errorf("field %q changed while it was being written", c.Field().Name)
		}
	}
	return nil
}

func writePlain(w io.Writer, a format.Array, opts format.Options) error {
	c, err := measure(a, opts)
	if err != nil {
		return err
	}
	if err := writeHeader(w, c.descr, a.Field().Shape); err != nil {
		return err
	}
	if a.Field().DType.IsVariable() {
		return writeRows(w, []column{c}, opts)
	}
	return arrayio.Copy(w.Write, a, opts)
}

func writeStructured(w io.Writer, arrays []format.Array, opts format.Options) error {
	first := arrays[0].Field()
	for _, a := range arrays {
		if f := a.Field(); len(f.Shape) == 0 || arrayio.Len(f.Shape) != arrayio.Len(first.Shape) {
			return fmt.Errorf("fields %v and %v: the arrays of one .npy file need the same first axis; export to .npz", first, f)
		}
	}
	columns, fields, itemSize := make([]column, len(arrays)), make([]string, len(arrays)), int64(0)
	for i, a := range arrays {
		c, err := measure(a, opts)
		if err != nil {
			return err
		}
		f := a.Field()
		size, err := arrayio.ByteSize(f.Shape[1:], c.size)
		if itemSize += size; err == nil && itemSize > maxItemSize {
			err = &kv.LimitError{What: "row size", Size: itemSize, Limit: maxItemSize}
		}
		if err != nil {
			return fmt.Errorf("field %q: %w; export to .npz", f.Name, err)
		}
		// Python reads Go's ASCII string literals.
		columns[i], fields[i] = c, fmt.Sprintf("(%+q, %s, %s)", f.Name, c.descr, pythonTuple(f.Shape[1:]))
	}
	if err := writeHeader(w, "["+strings.Join(fields, ", ")+"]", first.Shape[:1]); err != nil {
		return err
	}
	return writeRows(w, columns, opts)
}

// writeRows writes the columns' rows, interleaved.
func writeRows(w io.Writer, columns []column, opts format.Options) error {
	offsets := make([]int, len(columns)+1)
	for i, c := range columns {
		offsets[i+1] = offsets[i] + arrayio.RowLen(c.Field().Shape)*c.size
	}
	stride, rows := offsets[len(columns)], arrayio.Len(columns[0].Field().Shape)
	step := min(max(arrayio.SlabSize(opts)/max(stride, 1), 1), rows)
	buf := make([]byte, step*stride)
	for from := 0; from < rows; from += step {
		to := min(from+step, rows)
		clear(buf)
		for i, c := range columns {
			if err := c.put(buf[offsets[i]:], stride, from, to, opts); err != nil {
				return err
			}
		}
		if _, err := w.Write(buf[:(to-from)*stride]); err != nil {
			return err
		}
	}
	return nil
}

func pythonTuple(shape []int) string {
	dims := make([]string, len(shape))
	for i, d := range shape {
		dims[i] = strconv.Itoa(d)
	}
	if len(dims) == 1 {
		return "(" + dims[0] + ",)"
	}
	return "(" + strings.Join(dims, ", ") + ")"
}

func writeHeader(w io.Writer, descr string, shape []int) error {
	const alignment = 64
	text := fmt.Sprintf("{'descr': %s, 'fortran_order': False, 'shape': %s, }", descr, pythonTuple(shape))
	version, lengthSize := byte(1), 2
	if len(text)+alignment > math.MaxUint16 {
		version, lengthSize = 2, 4
	}
	text += strings.Repeat(" ", -(len(magic)+2+lengthSize+len(text)+1)&(alignment-1)) + "\n"
	if len(text) > maxHeaderSize {
		return fmt.Errorf("%w; export to .npz", &kv.LimitError{What: "header size", Size: int64(len(text)), Limit: maxHeaderSize})
	}
	header := append([]byte(magic), version, 0)
	header = append(header, binary.LittleEndian.AppendUint32(nil, uint32(len(text)))[:lengthSize]...)
	_, err := w.Write(append(header, text...))
	return err
}
