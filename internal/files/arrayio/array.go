// Package arrayio holds what the array file formats share: the Archive and
// Array that they return, reads that never allocate for more than the input
// has, and the walk over an array in slabs that their writers make.
package arrayio

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/bits"
	"os"
	"slices"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/kv"
)

// Limits that hold in every format.
const (
	// MaxArrays is the most arrays in a file.
	MaxArrays = 1 << 20
	// MaxEmpty is the most rows or strings that take no bytes in a file. Nothing
	// else bounds the work that such an array asks for.
	MaxEmpty = 1 << 24
)

// Archive is an open file and its arrays. It is a [format.Archive].
type Archive struct {
	// Meta is the file's metadata.
	Meta map[string]string

	path    string
	arrays  []format.Array
	names   map[string]bool
	closers []io.Closer
	closed  bool
}

// NewArchive returns an empty archive whose errors name path.
func NewArchive(path string) *Archive {
	return &Archive{Meta: map[string]string{}, path: path, names: map[string]bool{}}
}

// Open opens a file and has parse add its arrays.
func Open(path string, parse func(*Archive, File) error) (format.Archive, error) {
	f, size, err := OpenRegular(path)
	if err != nil {
		return nil, err
	}
	archive := NewArchive(path)
	archive.OnClose(f)
	if err := parse(archive, File{io.NewSectionReader(f, 0, size)}); err != nil {
		archive.Close()
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return archive, nil
}

// OpenRegular opens a regular file and returns its size.
func OpenRegular(path string) (*os.File, int64, error) {
	info, err := os.Stat(path) // first, since opening a pipe would wait for a writer
	if err != nil {
		return nil, 0, err
	}
	if !info.Mode().IsRegular() {
		return nil, 0, fmt.Errorf("%s: not a regular file", path)
	}
	f, err := os.Open(path)
	return f, info.Size(), err
}

// Arrays returns the arrays in the order in which they were added.
func (r *Archive) Arrays() []format.Array { return r.arrays }

// Metadata returns Meta.
func (r *Archive) Metadata() map[string]string { return r.Meta }

// OnClose has Close close c.
func (r *Archive) OnClose(c io.Closer) { r.closers = append(r.closers, c) }

// Close releases the file. It is safe to call twice.
func (r *Archive) Close() (err error) {
	for _, c := range slices.Backward(r.closers) {
		err = errors.Join(err, c.Close())
	}
	r.closers, r.closed = nil, true
	return err
}

// ReadFunc returns rows from up to to, which are within the array. The tensor
// may have any shape that holds as many elements, unless the array is ragged.
type ReadFunc func(from, to int) (tensor.Tensor, error)

// Add adds an array.
func (r *Archive) Add(info format.Info, metadata map[string]string, read ReadFunc) error {
	return r.add(info, info.Shape, metadata, read)
}

// AddRagged adds an array that has one more dimension than info says, whose
// length varies by row.
func (r *Archive) AddRagged(info format.Info, metadata map[string]string, read ReadFunc) error {
	fixed := info.Shape
	info.Shape = append(slices.Clip(fixed), format.Ragged)
	return r.add(info, fixed, metadata, read)
}

func (r *Archive) add(info format.Info, fixed []int, metadata map[string]string, read ReadFunc) error {
	n, err := tensor.Count(fixed)
	if rows := Len(info.Shape); err == nil && n == 0 && rows > MaxEmpty {
		err = &kv.LimitError{What: "count of empty rows", Size: int64(rows), Limit: MaxEmpty}
	}
	switch {
	case err != nil:
	case len(r.arrays) == MaxArrays:
		err = &kv.LimitError{What: "array count", Size: MaxArrays + 1, Limit: MaxArrays}
	case len(info.Name) > format.MaxNameSize:
		err = &kv.LimitError{What: "name size", Size: int64(len(info.Name)), Limit: format.MaxNameSize}
	case r.names[info.Name]:
		err = errors.New("two arrays have this name")
	}
	if err != nil {
		return Named(info.Name, err)
	}
	r.names[info.Name] = true
	r.arrays = append(r.arrays, &array{r, info, metadata, read})
	return nil
}

// AddUnreadable adds an array that has no dtype and whose Rows returns cause,
// so that the file's other arrays can still be read.
func (r *Archive) AddUnreadable(name string, cause error) error {
	return r.Add(format.Info{Field: format.Field{Name: name}}, nil, func(int, int) (tensor.Tensor, error) {
		return tensor.Tensor{}, fmt.Errorf("%w; choose the other arrays with --fields", cause)
	})
}

// Named adds an array's name, if it has one, to an error.
func Named(name string, err error) error {
	if name == "" || err == nil {
		return err
	}
	return fmt.Errorf("array %.200q: %w", name, err)
}

type array struct {
	archive  *Archive
	info     format.Info
	metadata map[string]string
	read     ReadFunc
}

func (a *array) Field() format.Field         { return a.info.Field }
func (a *array) Metadata() map[string]string { return a.metadata }
func (a *array) Info() format.Info           { return a.info }

func (a *array) Rows(from, to int) (t tensor.Tensor, err error) {
	switch rows := Len(a.info.Shape); {
	case a.archive.closed:
		err = fs.ErrClosed
	case !a.info.IsOpen() && (from < 0 || to < from || to > rows):
		err = fmt.Errorf("rows %d to %d are not within its %d", from, to, rows)
	case a.info.IsRagged() && to-from > 1:
		err = errors.New("its rows differ in length, so read one at a time")
	case a.info.IsRagged():
		t, err = a.read(from, to)
	default:
		if t, err = a.read(from, to); err == nil {
			t = t.Reshape(SlabShape(a.info.Shape, to-from)...)
			err = t.Err()
		}
	}
	if err != nil {
		return tensor.Tensor{}, fmt.Errorf("%s: %w", a.archive.path, Named(a.info.Name, err))
	}
	return t, nil
}

// Len returns the number of rows in a shape. A scalar has one.
func Len(shape []int) int {
	if len(shape) == 0 {
		return 1
	}
	return shape[0]
}

// SlabShape returns the shape of some rows of an array.
func SlabShape(shape []int, rows int) []int {
	return append([]int{rows}, shape[min(1, len(shape)):]...)
}

// RowLen returns the number of elements in one row of a valid shape.
func RowLen(shape []int) int {
	n, _ := tensor.Count(SlabShape(shape, 1))
	return n
}

// ByteSize returns the bytes in an array of items of the given size.
func ByteSize(shape []int, itemSize int) (int64, error) {
	n, err := tensor.Count(shape)
	if err != nil {
		return 0, err
	}
	// Rows are counted too, so that the size of one is safe to compute.
	if hi, lo := bits.Mul64(uint64(max(n, RowLen(shape))), uint64(itemSize)); hi != 0 || lo > 1<<60 {
		return 0, fmt.Errorf("shape %v has too many elements", shape)
	}
	return int64(n) * int64(itemSize), nil
}

// Dense reads an array whose elements lie in data in C order.
func Dense(data Data, field format.Field, bigEndian bool) ReadFunc {
	var buf []byte
	rowSize := int64(RowLen(field.Shape)) * int64(field.DType.Size())
	return func(from, to int) (tensor.Tensor, error) {
		slab, err := data.Append(buf[:0], int64(from)*rowSize, int64(to-from)*rowSize)
		if err != nil {
			return tensor.Tensor{}, err
		}
		if buf = slab; to == Len(field.Shape) {
			buf = nil // or reading each array of a model would hold them all
		}
		if bigEndian {
			Swap(slab, field.DType.Size())
		}
		return tensor.FromBytes(field.DType, slab, len(slab)/field.DType.Size())
	}
}
