// Package idx reads and writes IDX, the format of MNIST and its relatives.
//
// A file holds one big-endian array of uint8, int8, int16, int32, float32 or
// float64. Gzip is recognised by content, whatever the file's name. Both
// directions stream. An open file is not safe for concurrent use, and the rows
// that it returns are valid until the next read.
package idx

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/klauspost/compress/gzip"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/files/arrayio"
	"github.com/larderdb/larder/internal/files/filetype"
	"github.com/larderdb/larder/kv"
)

// maxLayers is the most times that a file may have been gzipped. Servers that
// compress a .gz file again make it two.
const maxLayers = 4

var dtypes = map[byte]tensor.DType{
	0x08: tensor.Uint8, 0x09: tensor.Int8, 0x0B: tensor.Int16,
	0x0C: tensor.Int32, 0x0D: tensor.Float32, 0x0E: tensor.Float64,
}

// ReadOptions say how a file is read.
type ReadOptions struct {
	// Transpose swaps the rows and columns of each image, as EMNIST's need. It
	// does nothing to a file of labels.
	Transpose bool
}

// Sniff reports whether a file that starts with head is IDX, gzipped or not.
// A gzipped file may need 1 KB of head.
func Sniff(head []byte) bool {
	r, _, err := unpack(bytes.NewReader(head))
	if err != nil {
		return false
	}
	magic, _ := r.Peek(4)
	return isMagic(magic) && magic[3] > 0
}

func isMagic(b []byte) bool {
	return len(b) >= 4 && b[0] == 0 && b[1] == 0 && dtypes[b[2]] != 0
}

// Open opens an IDX file. Its array is named "image" if it has three or more
// dimensions, and "label" otherwise. A gzipped file's length and checksum are
// checked when its last row is read.
func Open(path string, opts ReadOptions) (format.Archive, error) {
	return arrayio.Open(path, func(archive *arrayio.Archive, file arrayio.File) error {
		_, field, layers, err := start(file)
		if err != nil {
			return err
		}
		size, err := arrayio.ByteSize(field.Shape, field.DType.Size())
		if err != nil {
			return err
		}
		info := format.Info{Field: field, StoredSize: size}
		var data arrayio.Data
		if layers > 0 {
			info.StoredSize, info.Compression, info.Checksum = file.Size(), "gzip", "crc32"
			data = &arrayio.Stream{Size: size, Start: func() (io.Reader, error) {
				r, _, _, err := start(file)
				return r, err
			}}
		} else {
			offset := int64(4 + 4*len(field.Shape))
			if data, err = file.Part(fmt.Sprintf("%v%v", field.DType, field.Shape), offset, size); err != nil {
				return err
			}
			if extra := file.Size() - offset - size; extra > 0 {
				return fmt.Errorf("%d bytes follow the data of shape %v", extra, field.Shape)
			}
		}
		read := arrayio.Dense(data, field, true)
		if opts.Transpose && len(field.Shape) >= 3 {
			info.Shape, read = transposed(field.Shape, read)
		}
		return archive.Add(info, nil, read)
	})
}

// transposed swaps the second and third axes.
func transposed(shape []int, read arrayio.ReadFunc) ([]int, arrayio.ReadFunc) {
	axes, swapped := make([]int, len(shape)), make([]int, len(shape))
	for i := range axes {
		axes[i] = i
	}
	axes[1], axes[2] = 2, 1
	for i, axis := range axes {
		swapped[i] = shape[axis]
	}
	return swapped, func(from, to int) (tensor.Tensor, error) {
		t, err := read(from, to)
		return t.Reshape(arrayio.SlabShape(shape, to-from)...).Transpose(axes...), err
	}
}

// start reads the header, and returns a reader of the data after it.
func start(file arrayio.File) (_ io.Reader, field format.Field, layers int, err error) {
	r, layers, err := unpack(file.Reader())
	if err != nil {
		return nil, field, 0, headerError(err)
	}
	head, err := r.Peek(64)
	if !isMagic(head) {
		if cut := len(head) > 0 && len(head) < 4 && head[0] == 0; cut || err != nil && !errors.Is(err, io.EOF) {
			return nil, field, 0, headerError(err)
		}
		return nil, field, 0, filetype.NotA("an IDX file", head)
	}
	field = format.Field{Name: "label", DType: dtypes[head[2]], Shape: make([]int, head[3])}
	if len(field.Shape) >= 3 {
		field.Name = "image"
	}
	header := make([]byte, 4+4*len(field.Shape))
	if _, err := io.ReadFull(r, header); err != nil {
		return nil, field, 0, headerError(err)
	}
	for i := range field.Shape {
		field.Shape[i] = int(binary.BigEndian.Uint32(header[4+4*i:]))
	}
	return r, field, layers, nil
}

func headerError(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return errors.New("truncated within the header")
	}
	return fmt.Errorf("reading the header: %w", err)
}

// unpack takes off every layer of gzip.
func unpack(source io.Reader) (*bufio.Reader, int, error) {
	for layers := 0; layers <= maxLayers; layers++ {
		r := bufio.NewReaderSize(&stickyReader{r: source}, 64<<10)
		if magic, _ := r.Peek(2); string(magic) != "\x1f\x8b" {
			return r, layers, nil
		}
		var err error
		if source, err = gzip.NewReader(r); err != nil {
			return nil, 0, err
		}
	}
	return nil, 0, &kv.LimitError{What: "count of gzip layers", Size: maxLayers + 1, Limit: maxLayers}
}

// stickyReader repeats its first error, which a Peek would otherwise use up.
type stickyReader struct {
	r   io.Reader
	err error
}

func (s *stickyReader) Read(p []byte) (n int, _ error) {
	if s.err == nil {
		n, s.err = s.r.Read(p)
	}
	return n, s.err
}
