package npy

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/files/arrayio"
	"github.com/larderdb/larder/internal/files/filetype"
	"github.com/larderdb/larder/kv"
)

const magic = "\x93NUMPY"

const (
	maxHeaderSize = 4 << 20
	maxDepth      = 64
	maxItemSize   = 1<<31 - 1 // NumPy's own limit
)

var errObjects = errors.New("it holds Python objects, which are pickled, and pickles are never loaded since they can run code; save it with a numeric or string dtype")

// header describes an array as a grid of items, each of which has leaves.
type header struct {
	size     int64 // of the header itself
	shape    []int
	fortran  bool
	itemSize int
	leaves   []leaf
}

// leaf is a part of an item that has one dtype: all of it, unless the array is
// structured.
type leaf struct {
	name      string
	dtype     tensor.DType
	err       error // why dtype is zero
	kind      byte  // NumPy's letter
	bigEndian bool
	size      int // of one element
	offset    int
	shape     []int // of its subarray
	strides   []int // in bytes
}

// readHeader reads the header of a file of the given size.
func readHeader(r io.Reader, fileSize int64) (header, error) {
	start := make([]byte, 64)
	n, err := io.ReadFull(r, start[:10])
	if err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF) {
		return header{}, err
	}
	if n == 0 || !strings.HasPrefix(magic, string(start[:min(n, len(magic))])) {
		more, _ := io.ReadFull(r, start[n:])
		return header{}, filetype.NotA("a NumPy file", start[:n+more])
	}
	version, prefix := start[6], int64(10)
	if err == nil && version > 1 {
		_, err = io.ReadFull(r, start[10:12])
		prefix = 12
	}
	length := int64(binary.LittleEndian.Uint32(start[8:]))
	switch {
	case err != nil:
		return header{}, errors.New("truncated within the header")
	case version < 1 || version > 3:
		return header{}, fmt.Errorf("unknown NumPy format version %d.%d", version, start[7])
	case length > fileSize-prefix:
		return header{}, arrayio.Truncated("the header", length, fileSize-prefix)
	case length > maxHeaderSize:
		return header{}, &kv.LimitError{What: "header size", Size: length, Limit: maxHeaderSize}
	}
	raw, err := io.ReadAll(io.LimitReader(r, length))
	if err != nil {
		return header{}, fmt.Errorf("reading the header: %w", err)
	}
	if int64(len(raw)) < length {
		return header{}, arrayio.Truncated("the header", length, int64(len(raw)))
	}
	text := string(raw)
	if version < 3 {
		text = fromLatin1(raw)
	}
	h, err := parseHeader(text)
	if err != nil && !errors.Is(err, errObjects) {
		err = fmt.Errorf("bad header: %w", err)
	}
	h.size = prefix + length
	return h, err
}

func fromLatin1(raw []byte) string {
	var s strings.Builder
	for _, b := range raw {
		s.WriteRune(rune(b))
	}
	return s.String()
}

func parseHeader(text string) (h header, err error) {
	v, err := parseLiteral(text)
	if err != nil {
		return h, err
	}
	d, _ := v.(dict)
	var ok bool
	if h.fortran, ok = d["fortran_order"].(bool); !ok {
		return h, errors.New("fortran_order must be True or False")
	}
	if h.shape, err = parseShape(d["shape"]); err != nil {
		return h, err
	}
	if h.leaves, h.itemSize, err = parseDescr(d["descr"]); err == nil && len(h.leaves) == 0 {
		err = errors.New("the dtype has no fields")
	}
	return h, err
}

func parseShape(v any) ([]int, error) {
	var dims []any
	switch v := v.(type) {
	case tuple:
		dims = v
	case list:
		dims = v
	case int:
		dims = []any{v}
	default:
		return nil, errors.New("a shape must be a tuple of integers")
	}
	shape := make([]int, len(dims))
	for i, d := range dims {
		var ok bool
		if shape[i], ok = d.(int); !ok {
			return nil, errors.New("a shape must be a tuple of integers")
		}
	}
	_, err := tensor.Count(shape)
	return shape, err
}

// parseDescr returns a dtype's leaves and its size.
func parseDescr(descr any) ([]leaf, int, error) {
	switch d := descr.(type) {
	case string:
		l, err := parseType(d)
		return []leaf{l}, l.size, err
	case list:
		return parseFields(d)
	case tuple:
		if len(d) == 2 {
			if _, isMetadata := d[1].(dict); isMetadata {
				return parseDescr(d[0])
			}
			return parseSubarray(d[0], d[1])
		}
	}
	return nil, 0, errors.New("descr is not a dtype")
}

func parseSubarray(descr, dims any) ([]leaf, int, error) {
	leaves, size, err := parseDescr(descr)
	if err != nil {
		return nil, 0, err
	}
	shape, err := parseShape(dims)
	if err != nil {
		return nil, 0, err
	}
	total, err := arrayio.ByteSize(shape, size)
	if err != nil {
		return nil, 0, err
	}
	if total > maxItemSize {
		return nil, 0, &kv.LimitError{What: "item size", Size: total, Limit: maxItemSize}
	}
	strides := make([]int, len(shape))
	for i, step := len(shape)-1, size; i >= 0; i-- {
		strides[i], step = step, step*shape[i]
	}
	for i := range leaves {
		l := &leaves[i]
		l.shape, l.strides = slices.Concat(shape, l.shape), slices.Concat(strides, l.strides)
		if _, err := tensor.Count(l.shape); err != nil {
			return nil, 0, err
		}
	}
	return leaves, int(total), nil
}

func parseFields(fields list) (all []leaf, offset int, _ error) {
	for _, field := range fields {
		f, _ := field.(tuple)
		if len(f) != 2 && len(f) != 3 {
			return nil, 0, errors.New("a field must be a name, a dtype and perhaps a shape")
		}
		if titled, ok := f[0].(tuple); ok && len(titled) == 2 {
			f[0] = titled[1]
		}
		name, ok := f[0].(string)
		if !ok {
			return nil, 0, errors.New("a field's name must be a string")
		}
		descr := f[1]
		if len(f) == 3 {
			descr = f[1:]
		}
		leaves, size, err := parseDescr(descr)
		if err != nil {
			return nil, 0, err
		}
		for _, l := range leaves {
			if padding := name == "" && l.name == "" && l.kind == 'V'; padding {
				continue
			}
			l.name, l.offset = join(name, l.name), offset+l.offset
			if len(l.name) > format.MaxNameSize {
				return nil, 0, &kv.LimitError{What: "name size", Size: int64(len(l.name)), Limit: format.MaxNameSize}
			}
			all = append(all, l)
		}
		if total := int64(offset) + int64(size); total > maxItemSize {
			return nil, 0, &kv.LimitError{What: "item size", Size: total, Limit: maxItemSize}
		}
		if offset += size; len(all) > format.MaxFields {
			return nil, 0, &kv.LimitError{What: "field count", Size: int64(len(all)), Limit: format.MaxFields}
		}
	}
	return all, offset, nil
}

func join(parent, child string) string {
	if parent == "" || child == "" {
		return parent + child
	}
	return parent + "/" + child
}

// parseType parses a type such as "<f4" or "<M8[ns]".
func parseType(text string) (leaf, error) {
	l := leaf{bigEndian: strings.HasPrefix(text, ">")}
	code, _, _ := strings.Cut(strings.TrimLeft(text, "<>|="), "[")
	if code == "?" {
		code = "b1"
	}
	if strings.HasPrefix(code, "O") {
		return l, errObjects
	}
	size, err := strconv.ParseUint(code[min(1, len(code)):], 10, 31)
	if err != nil || code[0] == 'U' && size > maxItemSize/4 {
		return l, fmt.Errorf("unknown dtype %.40q", text)
	}
	l.kind, l.size = code[0], int(size)
	if dtype, known := arrayio.NumPyDType(code); known {
		l.dtype = dtype
		return l, nil
	}
	switch l.kind {
	case 'U':
		l.dtype, l.size = tensor.String, 4*l.size
	case 'S', 'a', 'V':
		l.dtype = tensor.Bytes
	case 'c':
		l.err = fmt.Errorf("dtype %.40q is complex, which Larder does not hold; save the real and imaginary parts apart", text)
	case 'M', 'm':
		l.err = fmt.Errorf("dtype %.40q is a datetime or timedelta, which Larder does not hold; save it as int64", text)
	case 'f':
		l.err = fmt.Errorf("dtype %.40q is a float of a size that Larder does not hold; save it as float32 or float64", text)
	default:
		return l, fmt.Errorf("unknown dtype %.40q", text)
	}
	return l, nil
}
