package codec

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/dataset/entropy"
	"github.com/larderdb/larder/internal/sys/simd"
)

var errSize = errors.New("the data has the wrong size")

// Scratch is working memory for one goroutine, with any chains. The zero value
// is ready for use.
type Scratch struct {
	// Filters alternate between the first two. The third lies between a packer and zstd.
	buffers [3][]byte
}

func (s *Scratch) buffer(i, size int) []byte {
	s.buffers[i] = slices.Grow(s.buffers[i][:0], size)[:size]
	return s.buffers[i]
}

// layout says how the codecs see a tensor of size bytes: String and Bytes as one
// row of bytes, and otherwise a row as the last axis, or the last two if the
// last looks like channels.
func layout(size int, dtype tensor.DType, shape []int) (width, row int) {
	switch rank := len(shape); {
	case dtype.IsVariable():
		return 1, size
	case rank == 0:
		return dtype.Size(), 1
	case channels(shape) > 0:
		return dtype.Size(), shape[rank-2] * shape[rank-1]
	default:
		return dtype.Size(), shape[rank-1]
	}
}

func newArray(t tensor.Tensor) entropy.Array {
	data := t.Bytes()
	width, row := layout(len(data), t.DType(), t.Shape())
	return entropy.Array{Data: data, Width: width, Row: row}
}

// channels returns the last dimension if it looks like an image's channels, or 0.
func channels(shape []int) int {
	if rank := len(shape); rank >= 3 && shape[rank-1] <= 4 {
		return max(shape[rank-1], 0)
	}
	return 0
}

func (c *Chain) takes(dtype tensor.DType) bool {
	return dtype.Valid() && (c.dtype == dtype || c.dtype == 0)
}

func (c *Chain) refuse(dtype tensor.DType) error {
	return fmt.Errorf("the chain is for %v, not %v", c.dtype, dtype)
}

// Encode appends t's coded elements to dst; its dtype and shape are the
// caller's to keep. For String and Bytes, so are the sizes of the elements.
func (c *Chain) Encode(dst []byte, t tensor.Tensor, s *Scratch) ([]byte, error) {
	if err := t.Err(); err != nil {
		return dst, err
	}
	if !c.takes(t.DType()) {
		return dst, c.refuse(t.DType())
	}
	return c.encode(dst, newArray(t), s)
}

func (c *Chain) encode(dst []byte, a entropy.Array, s *Scratch) ([]byte, error) {
	if len(a.Data) == 0 {
		return dst, nil
	}
	a = c.filter(a, s)
	switch {
	case !c.zstd:
		return c.pack(dst, a), nil
	case c.packer != 0:
		s.buffers[2] = c.pack(s.buffers[2][:0], a)
		return compress(dst, s.buffers[2], c.effort)
	}
	return compress(dst, a.Data, c.effort)
}

// filter returns a rearranged, in s if there are any filters.
func (c *Chain) filter(a entropy.Array, s *Scratch) entropy.Array {
	for i, k := range c.filters {
		out := s.buffer(i%2, len(a.Data))
		switch k {
		case delta:
			subtract(out, a.Data, a.Width, 1)
		case rowDelta:
			subtract(out, a.Data, a.Width, a.Row)
		default:
			splitPlanes(out, a.Data, a.Width)
			a.Width = 1
		}
		a.Data = out
	}
	return a
}

func (c *Chain) pack(dst []byte, a entropy.Array) []byte {
	switch c.packer {
	case 0:
		return append(dst, a.Data...)
	case bitPack:
		n := len(dst)
		dst = append(dst, make([]byte, (len(a.Data)+7)/8)...)
		simd.PackBits(dst[n:], a.Data)
		return dst
	case sparse:
		return simd.Squeeze(dst, a.Data)
	case dict:
		return c.dict.Encode(dst, a)
	}
	return c.model.Encode(dst, a)
}

// MaxDecodedSize returns the most bytes of elements that size coded bytes can
// hold. Check a size from outside against it before allocating for [Chain.Decode].
func (c *Chain) MaxDecodedSize(size int) int {
	n := int64(min(size, math.MaxInt32))
	if c.zstd {
		n *= maxZstdRatio
	}
	switch c.packer {
	case bitPack, sparse:
		n *= 8
	case dict:
		n *= 8 * int64(max(c.dtype.Size(), 1))
	case entropyCoder:
		n = (n + 1) * entropy.MaxElementsPerByte * int64(max(c.dtype.Size(), 1))
	}
	return int(min(n, math.MaxInt))
}

// Decode fills dst with the elements, in C order, of the tensor of that dtype
// and shape that was coded as src. dst must have just their size, and must not
// overlap src. Bools come out as 0 or 1, or there is an error.
func (c *Chain) Decode(dst, src []byte, dtype tensor.DType, shape []int, s *Scratch) error {
	if !c.takes(dtype) {
		return c.refuse(dtype)
	}
	width, row := layout(len(dst), dtype, shape)
	n := 1
	for _, d := range shape {
		n *= d
	}
	if !dtype.IsVariable() && (n*width != len(dst) || n > 0 && (row < 1 || row > n)) {
		return fmt.Errorf("%v%v does not have %d bytes", dtype, slices.Clone(shape), len(dst))
	}
	var err error
	switch {
	case len(dst) == 0:
		err = sized(len(src) == 0)
	case len(c.kinds) == 1 && c.kinds[0] == delta && len(src) == len(dst):
		simd.PrefixSum(dst, src, width)
	case c.zstd || len(c.filters) > 0:
		err = c.decode(dst, src, width, row, s)
	default:
		err = c.unpack(dst, src, row, s)
	}
	if err != nil {
		return fmt.Errorf("%v: %w", c, err)
	}
	if dtype == tensor.Bool && c.packer != bitPack && !simd.AllBools(dst) {
		return errors.New("a bool element is neither 0 nor 1")
	}
	return nil
}

func (c *Chain) decode(dst, src []byte, dstWidth, row int, s *Scratch) (err error) {
	// Sums work in place. Only the first shuffle moves anything, since it leaves bytes.
	data, width, split := dst, dstWidth, -1
	if width > 1 {
		if split = slices.Index(c.filters, shuffle); split >= 0 {
			data, width = s.buffer(0, len(dst)), 1
		}
	}
	switch {
	case !c.zstd:
		err = c.unpack(data, src, row, s)
	case c.packer == 0:
		err = decompress(data, src)
	default:
		// No packer more than triples its input.
		size, err := decompressedSize(src, 3*int64(len(data)))
		if err != nil {
			return err
		}
		packed := s.buffer(2, size)
		if err := decompress(packed, src); err != nil {
			return err
		}
		if err := c.unpack(data, packed, row, s); err != nil {
			return err
		}
	}
	for i := len(c.filters) - 1; i >= 0 && err == nil; i-- {
		switch {
		case c.filters[i] == delta:
			simd.PrefixSum(data, data, width)
		case c.filters[i] == rowDelta:
			addRows(data, width, row)
		case i == split:
			simd.Unshuffle(dst, data, dstWidth)
			data, width = dst, dstWidth
		}
	}
	return err
}

func (c *Chain) unpack(dst, src []byte, row int, s *Scratch) error {
	switch c.packer {
	case 0:
		return sized(copy(dst, src) == max(len(src), len(dst)))
	case bitPack:
		if len(src) != (len(dst)+7)/8 {
			return errSize
		}
		simd.UnpackBits(dst, src)
		return nil
	case sparse:
		return sized(simd.Expand(dst, src))
	case dict:
		return c.dict.Decode(dst, src, &s.buffers[1])
	}
	return c.model.Decode(dst, src, row)
}

func sized(ok bool) error {
	if ok {
		return nil
	}
	return errSize
}
