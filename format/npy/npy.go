// Package npy reads and writes NumPy's .npy and .npz files.
//
// It reads header versions 1 to 3, both byte orders, and C and Fortran order.
// Each field of a structured dtype is an array of its own. Pickled objects are
// never loaded. Both directions stream. An open file is not safe for concurrent
// use, and the rows that an array returns are valid until its next read.
package npy

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/files/arrayio"
	"github.com/larderdb/larder/kv"
)

// Sniff reports whether a file that starts with head is a .npy file.
func Sniff(head []byte) bool { return bytes.HasPrefix(head, []byte(magic)) }

// Open opens a .npy or a .npz file, whichever its content shows it to be.
//
// A .npy file's array has no name, a member of a .npz file has the member's, and
// a structured dtype adds its field's, as in "member/outer/inner". A member or
// field that cannot be read has no dtype, and its Rows says why.
func Open(path string) (format.Archive, error) {
	return arrayio.Open(path, func(archive *arrayio.Archive, file arrayio.File) error {
		head, err := file.Head()
		if err != nil {
			return err
		}
		if isZip(head) {
			return addMembers(archive, file)
		}
		return addSingle(archive, file)
	})
}

// Decode returns the array of a .npy file that is held in memory. Its dtype must
// not be structured.
func Decode(data []byte) (tensor.Tensor, error) {
	archive := arrayio.NewArchive("NumPy data")
	if err := addSingle(archive, arrayio.NewFile(bytes.NewReader(data), int64(len(data)))); err != nil {
		return tensor.Tensor{}, err
	}
	array := archive.Arrays()[0]
	if array.Field().Name != "" {
		return tensor.Tensor{}, errors.New("its dtype is structured, so it is not one tensor")
	}
	return format.ReadAll(array)
}

// addSingle adds what a .npy file holds.
func addSingle(archive *arrayio.Archive, file arrayio.File) error {
	h, err := readHeader(file.Reader(), file.Size())
	if err == nil {
		err = h.checkSize(file.Size())
	}
	if err != nil {
		return err
	}
	if l := h.leaves[0]; l.name == "" && l.err != nil {
		return l.err
	}
	return addArray(archive, h, format.Info{}, func() arrayio.Data { return file })
}

// checkSize returns an error unless the data fills the file.
func (h header) checkSize(fileSize int64) error {
	need, err := arrayio.ByteSize(h.shape, h.itemSize)
	switch have := fileSize - h.size; {
	case err != nil:
		return err
	case have < need:
		return arrayio.Truncated(fmt.Sprintf("the data of shape %v", h.shape), need, have)
	case have > need:
		return fmt.Errorf("%d bytes follow the data of shape %v; if several arrays were saved to one file, save them with numpy.savez", have-need, h.shape)
	}
	return nil
}

// addArray adds each leaf. Each call of cursor gives a way into the file's
// bytes that does not disturb the others.
func addArray(archive *arrayio.Archive, h header, member format.Info, cursor func() arrayio.Data) error {
	items := func() arrayio.Data { return shifted{cursor(), h.size} }
	if h.fortran && len(h.shape) > 1 {
		shared := newFortran(items(), h.shape, h.itemSize)
		items = func() arrayio.Data { return shared }
	}
	window := &window{unfinished: len(h.leaves)}
	for _, l := range h.leaves {
		info := member
		info.Field = format.Field{Name: join(member.Name, l.name), DType: l.dtype, Shape: slices.Concat(h.shape, l.shape)}
		n, err := tensor.Count(info.Shape)
		if err == nil && l.size == 0 && n > arrayio.MaxEmpty {
			err = &kv.LimitError{What: "count of empty strings", Size: int64(n), Limit: arrayio.MaxEmpty}
		}
		if info.Compression == "" {
			info.StoredSize = int64(n) * int64(l.size)
		}
		switch cause := cmp.Or(l.err, err); {
		case cause != nil:
			err = archive.AddUnreadable(info.Name, cause)
		case !l.dtype.IsVariable() && len(l.shape) == 0 && l.size == h.itemSize:
			err = archive.Add(info, nil, arrayio.Dense(items(), info.Field, l.bigEndian))
		default:
			r := &leafReader{leaf: l, shape: info.Shape, itemSize: h.itemSize, items: items(), window: window, scalarItem: len(h.shape) == 0}
			err = archive.Add(info, nil, r.read)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// shifted is the data after a header.
type shifted struct {
	data arrayio.Data
	by   int64
}

func (s shifted) Append(dst []byte, offset, n int64) ([]byte, error) {
	return s.data.Append(dst, s.by+offset, n)
}
