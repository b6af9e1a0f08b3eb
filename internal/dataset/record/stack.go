package record

import (
	"slices"

	"github.com/larderdb/larder/format/tensor"
)

// Stack is one field of many samples: the bytes of equal tensors end to end, or
// else a tensor for each sample.
type Stack struct {
	data []byte
	rows []tensor.Tensor
}

// Stack returns field i of some samples, which are given as rows or, if that is
// nil, along the first axis of stacked. It reports false unless all of them fit
// the field. size is no less than the bytes in any one of them.
func (c *Codebook) Stack(i int, stacked tensor.Tensor, rows []tensor.Tensor) (s Stack, size int, ok bool) {
	f := &c.fields[i]
	if rows == nil {
		ok = f.size >= 0 && stacked.DType() == f.DType && slices.Equal(stacked.Shape()[1:], f.Shape)
		return Stack{data: stacked.Bytes()}, f.size, ok
	}
	for r := range rows {
		if f.Check(rows[r]) != nil {
			return Stack{}, 0, false
		}
		size = max(size, len(rows[r].Bytes()))
	}
	return Stack{rows: rows}, size, true
}

// AppendRaw appends the payload of one sample, in encoding 0, to dst. It gives the
// bytes that [Encoder.Append] does, without the cost of a map for each sample.
// There is a Stack for each field, and their sizes add up to at most [MaxSize].
func (c *Codebook) AppendRaw(dst []byte, stacks []Stack, row int) []byte {
	dst = append(dst, 0)
	for i := range stacks {
		f, s := &c.fields[i], &stacks[i]
		if s.rows == nil {
			dst = append(dst, s.data[row*f.size:(row+1)*f.size]...)
			continue
		}
		if f.size < 0 {
			dst = appendHeader(dst, f, s.rows[row])
		}
		dst = append(dst, s.rows[row].Bytes()...)
	}
	return dst
}
