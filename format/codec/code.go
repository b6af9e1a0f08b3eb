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

const (
	// maxWidth is the size of the largest element.
	maxWidth = 8
	// maxChannels is the longest last axis that is taken for an image's channels.
	maxChannels = 4
	// A packer's output has at most packGrowth bytes for each of its input, and packHeaders more.
	packGrowth, packHeaders = 3, 32
)

var (
	errSize = errors.New("the data has the wrong size")
	errBool = errors.New("a bool element is neither 0 nor 1")
)

// Scratch is working memory for one goroutine, with any chains. The zero value
// is ready for use.
type Scratch struct {
	// Filters alternate between the first two. The third lies between a packer and zstd.
	buffers [3][]byte
	packer  []byte // for the packer's own use

	// For DecodeBatch.
	jobs     []entropy.Job
	lockstep *entropy.Lockstep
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
	if rank := len(shape); rank >= 3 && shape[rank-1] <= maxChannels {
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
		return c.pack(dst, a, s), nil
	case c.packer != 0:
		s.buffers[2] = c.pack(s.buffers[2][:0], a, s)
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
			simd.Difference(out, a.Data, a.Width, 1)
		case rowDelta:
			simd.Difference(out, a.Data, a.Width, a.Row)
		default:
			var p simd.Planes
			p.Cut(out, a.Width)
			p.Split(a.Data, a.Width, 0)
			a.Width = 1
		}
		a.Data = out
	}
	return a
}

func (c *Chain) pack(dst []byte, a entropy.Array, s *Scratch) []byte {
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
	case blocks:
		return simd.PackBlocks(dst, a.Data, a.Width)
	case planes:
		return c.planes.Encode(dst, a, &s.packer)
	case dict:
		return c.dict.Encode(dst, a)
	}
	return c.model.Encode(dst, a)
}

// MaxDecodedSize returns the most bytes of elements that size coded bytes can
// hold. Check a size from outside against it before allocating for [Chain.Decode].
func (c *Chain) MaxDecodedSize(size int) int {
	n, width := int64(min(size, math.MaxInt32)), int64(max(c.dtype.Size(), 1))
	if c.dtype == 0 {
		width = maxWidth // each record of an open field has its own
	}
	if c.zstd {
		n *= maxZstdRatio
	}
	switch c.packer {
	case bitPack, sparse:
		n *= 8
	case dict, planes:
		n *= 8 * width
	case blocks:
		n *= simd.MaxBlockElementsPerByte * width
	case entropyCoder:
		n = (n + 1) * entropy.MaxElementsPerByte * width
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
	// Most small fields are vectors, for which a call would cost a tenth of the decoding.
	var width, row int
	var err error
	if width = dtype.Size(); len(shape) == 1 && width > 0 && shape[0]*width == len(dst) {
		row = shape[0]
	} else if width, row, err = checkedLayout(len(dst), dtype, shape); err != nil {
		return err
	}
	switch {
	case len(dst) == 0:
		err = sized(len(src) == 0)
	case len(c.kinds) == 1 && c.kinds[0] == delta && len(src) == len(dst):
		simd.PrefixSum(dst, src, width)
	case c.zstd || len(c.filters) > 0:
		err = c.decode(dst, src, width, row, s)
	default:
		err = c.unpack(dst, src, width, row, s)
	}
	if err != nil {
		return fmt.Errorf("%v: %w", c, err)
	}
	return c.checkBools(dst, dtype)
}

// checkedLayout is layout for a size and a shape that may not agree.
func checkedLayout(size int, dtype tensor.DType, shape []int) (width, row int, err error) {
	width, row = layout(size, dtype, shape)
	n := 1
	for _, d := range shape {
		n *= d
	}
	if !dtype.IsVariable() && (n*width != size || n > 0 && (row < 1 || row > n)) {
		return 0, 0, fmt.Errorf("%v%v does not have %d bytes", dtype, slices.Clone(shape), size)
	}
	return width, row, nil
}

func (c *Chain) checkBools(data []byte, dtype tensor.DType) error {
	if dtype == tensor.Bool && c.packer != bitPack && !simd.AllBools(data) {
		return errBool
	}
	return nil
}

func (c *Chain) decode(dst, src []byte, width, row int, s *Scratch) error {
	// Sums work in place, but what was shuffled must first be put elsewhere.
	data, packedWidth := dst, width
	if width > 1 && slices.Contains(c.filters, shuffle) {
		data, packedWidth = s.buffer(0, len(dst)), 1
	}
	var err error
	switch {
	case !c.zstd:
		err = c.unpack(data, src, packedWidth, row, s)
	case c.packer == 0:
		err = decompress(data, src)
	default:
		err = c.decompressAndUnpack(data, src, packedWidth, row, s)
	}
	if err == nil {
		c.unfilter(dst, data, width, row)
	}
	return err
}

func (c *Chain) decompressAndUnpack(dst, src []byte, width, row int, s *Scratch) error {
	size, err := decompressedSize(src, packGrowth*int64(len(dst))+packHeaders)
	if err != nil {
		return err
	}
	packed := s.buffer(2, size)
	if err := decompress(packed, src); err != nil {
		return err
	}
	return c.unpack(dst, packed, width, row, s)
}

// unfilter undoes the filters on data, and leaves the elements in dst. The two
// are the same unless elements of several bytes were shuffled.
func (c *Chain) unfilter(dst, data []byte, dstWidth, row int) {
	// Only the first shuffle moves anything, since it leaves bytes.
	width, split := dstWidth, -1
	if width > 1 {
		if split = slices.Index(c.filters, shuffle); split >= 0 {
			width = 1
		}
	}
	for i, k := range slices.Backward(c.filters) {
		switch {
		case k == delta:
			simd.PrefixSum(data, data, width)
		case k == rowDelta:
			simd.RunningSum(data, width, row)
		case i == split:
			var p simd.Planes
			p.Cut(data, dstWidth)
			p.Join(dst, dstWidth, 0)
			data, width = dst, dstWidth
		}
	}
}

func (c *Chain) unpack(dst, src []byte, width, row int, s *Scratch) error {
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
	case blocks:
		return sized(simd.UnpackBlocks(dst, src, width))
	case planes:
		return c.planes.Decode(dst, src, &s.packer)
	case dict:
		return c.dict.Decode(dst, src, &s.packer)
	}
	return c.model.Decode(dst, src, row)
}

func sized(ok bool) error {
	if ok {
		return nil
	}
	return errSize
}
