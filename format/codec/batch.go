package codec

import (
	"fmt"

	"github.com/larderdb/larder/internal/dataset/entropy"
)

// Job is one tensor for [Chain.DecodeBatch]. Its parts are those of [Chain.Decode].
type Job struct {
	Dst, Src []byte
	Shape    []int
}

// PrefersBatches reports whether [Chain.DecodeBatch] is faster than
// [Chain.Decode]. It is for most chains that end in entropy, given dozens of tensors.
func (c *Chain) PrefersBatches() bool {
	return c.packer == entropyCoder && c.model.Interleaves() && c.packedWidth() == max(c.dtype.Size(), 1)
}

// DecodeBatch is [Chain.Decode] for many tensors, of a field that has a dtype.
// After an error it returns the place of a job that has failed, and no job's
// Dst can be relied on.
func (c *Chain) DecodeBatch(jobs []Job, s *Scratch) (failed int, err error) {
	if !c.PrefersBatches() {
		for i, j := range jobs {
			if err := c.Decode(j.Dst, j.Src, c.dtype, j.Shape, s); err != nil {
				return i, err
			}
		}
		return 0, nil
	}

	if s.lockstep == nil {
		s.lockstep = new(entropy.Lockstep)
	}
	s.jobs = s.jobs[:0]
	defer func() { clear(s.jobs) }() // they point into the caller's buffers
	for i, j := range jobs {
		_, row, err := checkedLayout(len(j.Dst), c.dtype, j.Shape)
		if err != nil {
			return i, err
		}
		if len(j.Dst) == 0 && len(j.Src) > 0 {
			return i, fmt.Errorf("%v: %w", c, errSize)
		}
		s.jobs = append(s.jobs, entropy.Job{Dst: j.Dst, Src: j.Src, Row: row})
	}
	if failed, err := c.model.DecodeAll(s.jobs, s.lockstep); err != nil {
		return failed, fmt.Errorf("%v: %w", c, err)
	}
	for i, j := range s.jobs {
		c.unfilter(j.Dst, j.Dst, c.packedWidth(), j.Row)
		if err := c.checkBools(j.Dst, c.dtype); err != nil {
			return i, err
		}
	}
	return 0, nil
}
