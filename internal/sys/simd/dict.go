package simd

// dictLanes is how many codes the kernel takes at a time.
const dictLanes = 16

// Dict describes packed codes that stand for 32-bit values. Code i is in column i%period.
// A code below its column's count is a place in that column's list, and any other means
// that the value is spelled out after all the codes.
type Dict struct {
	// These have an entry for each column, and go round again for one step of the kernel.
	Starts, Masks, Counts, Firsts []uint32
	Period, Step                  int
	Values                        []uint32
}

// DictColumn is one column of a Dict. Its list has a value for every code of so many
// Bits, at most 12, and starts at First. Mask has those bits set.
type DictColumn struct{ First, Count, Bits, Mask uint32 }

// NewDict returns a Dict of at least one column, or nil if the processor has no kernel for it.
func NewDict(columns []DictColumn, values []byte) *Dict {
	if !hasDictKernel() {
		return nil
	}
	d, start := &Dict{Period: len(columns), Step: dictLanes % len(columns), Values: Words[uint32](values)}, uint32(0)
	for i := range len(columns) + dictLanes {
		c := columns[i%len(columns)]
		d.Starts, d.Masks = append(d.Starts, start), append(d.Masks, c.Mask)
		d.Counts, d.Firsts = append(d.Counts, c.Count), append(d.Firsts, c.First)
		start += c.Bits
	}
	return d
}

// Decode fills dst from src, whose codes end at offset at, within it. It returns where the values that
// are spelled out end. If that is past the end of src, it has stopped early.
func (d *Dict) Decode(dst []uint32, src []byte, at int) (end int) {
	if len(dst) == 0 {
		return at
	}
	return dictKernel(dst, src, at, d)
}
