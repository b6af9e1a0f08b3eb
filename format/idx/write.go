package idx

import (
	"encoding/binary"
	"fmt"
	"io"
	"math"

	"github.com/klauspost/compress/gzip"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/files/arrayio"
)

func codeOf(dtype tensor.DType) byte {
	for code, d := range dtypes {
		if d == dtype {
			return code
		}
	}
	return 0
}

// Write writes one array, gzipped if opts.Level is above 0. IDX has no place for
// its name or for metadata.
func Write(w io.Writer, arrays []format.Array, opts format.Options) error {
	target := arrayio.Target{Name: "IDX", Single: true, Unnamed: true, Holds: func(d tensor.DType) bool { return codeOf(d) != 0 }}
	arrays, err := target.Prepare(arrays, opts)
	if err != nil {
		return err
	}
	field := arrays[0].Field()
	header := []byte{0, 0, codeOf(field.DType), byte(len(field.Shape))}
	for _, d := range field.Shape {
		if int64(d) > math.MaxUint32 {
			return fmt.Errorf("field %v: IDX cannot hold a dimension of more than 32 bits; export to .npy", field)
		}
		header = binary.BigEndian.AppendUint32(header, uint32(d))
	}
	if opts.Level == 0 {
		return write(w, header, arrays[0], opts)
	}
	packed, err := gzip.NewWriterLevel(w, opts.Level)
	if err != nil {
		return err
	}
	if err := write(packed, header, arrays[0], opts); err != nil {
		return err
	}
	return packed.Close()
}

func write(w io.Writer, header []byte, a format.Array, opts format.Options) error {
	if _, err := w.Write(header); err != nil {
		return err
	}
	var buf []byte
	return arrayio.Slabs(a, opts, func(_ int, t tensor.Tensor) error {
		buf = append(buf[:0], t.Bytes()...)
		arrayio.Swap(buf, t.DType().Size())
		_, err := w.Write(buf)
		return err
	})
}
