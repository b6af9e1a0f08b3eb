package record

import (
	"encoding/binary"
	"slices"

	"github.com/larderdb/larder/format/tensor"
)

// Stack is one field of many samples, end to end.
type Stack struct {
	data    []byte
	offsets []int // nil if each sample has one entry
	entry   int   // the bytes in an entry of the first axis
}

// Stack returns field i of the samples that lie along the first axis of values: an
// entry each or, with offsets, which must be valid, entries offsets[r] up to
// offsets[r+1] for sample r. It reports false unless they fit the field, and its
// shape varies along its first axis at most.
func (c *Codebook) Stack(i int, values tensor.Tensor, offsets []int) (Stack, bool) {
	f := &c.fields[i]
	shape, entry, simple := f.Shape, f.size, f.size >= 0
	if offsets != nil {
		if simple = f.step > 0 && f.axis == 0; simple {
			shape, entry = shape[1:], f.entry
		}
	}
	if !simple || values.DType() != f.DType || !slices.Equal(values.Shape()[1:], shape) {
		return Stack{}, false
	}
	return Stack{data: values.Bytes(), offsets: offsets, entry: entry}, true
}

// AppendRaw appends the payload of one sample, in encoding 0, to dst. It gives the
// bytes that [Encoder.Append] does, without the cost of a map for each sample.
// There is a Stack for each field, and together they hold at most [MaxSize] bytes.
func AppendRaw(dst []byte, stacks []Stack, sample int) []byte {
	dst = append(dst, 0)
	for i := range stacks {
		s, from, to := &stacks[i], sample, sample+1
		if s.offsets != nil {
			from, to = s.offsets[sample], s.offsets[sample+1]
			dst = binary.AppendUvarint(dst, uint64(to-from))
		}
		dst = append(dst, s.data[from*s.entry:to*s.entry]...)
	}
	return dst
}

// Size returns the bytes in all samples' elements.
func (s Stack) Size() int { return len(s.data) }
