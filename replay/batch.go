package replay

import (
	"maps"
	"slices"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/dataset/cast"
	"github.com/larderdb/larder/internal/dataset/episodes"
	"github.com/larderdb/larder/reader"
)

// Batch holds samples. Each is a step that was drawn, with the steps around it. The
// slices that are listed here have an entry for each sample.
type Batch struct {
	Steps
	// Seed is the one with which a new Sampler would make the draws that follow these.
	Seed uint64
	// IDs name the steps that were drawn, for [Sampler.UpdatePriorities]. A step keeps
	// its id through refreshes, pruning and compaction, and in every process.
	IDs []int64
	// Weights are the importance weights, which are 1 without [Priorities].
	Weights []float32
	// Choices are random words, to pick an augmentation with.
	Choices []uint64
	// Generations are those of the samples' episodes, and Indexes count the steps of
	// the episode before the one that was drawn.
	Generations []int64
	Indexes     []int
	// Terminal says whether the episode ended, or was cut short. Self-play games have it
	// only with [Returns].
	Terminal []bool

	// The rest is nil without [Returns]. A sample's target is its return plus its
	// discount times the value of its next state.
	Returns, Discounts []float32
	// Next is the step to bootstrap from, with its History. Where the episode has ended
	// before it, the discount is 0 and no row is valid.
	Next *Steps

	history int // the rows before the drawn one
	kind    episodes.Kind
}

// EpisodeID returns the id of sample i's episode. For a plain dataset it is the key.
func (b *Batch) EpisodeID(i int) []byte {
	if i < 0 || i >= b.Size {
		return nil
	}
	return slices.Clip(b.kind.ID(b.Key(i*b.Length + b.history)))
}

// Clone returns a copy that shares no memory with b.
func (b *Batch) Clone() *Batch {
	c := &Batch{
		Steps: *b.clone(), Seed: b.Seed, IDs: slices.Clone(b.IDs), Weights: slices.Clone(b.Weights), Choices: slices.Clone(b.Choices),
		Generations: slices.Clone(b.Generations), Indexes: slices.Clone(b.Indexes), Terminal: slices.Clone(b.Terminal),
		Returns: slices.Clone(b.Returns), Discounts: slices.Clone(b.Discounts),
		history: b.history, kind: b.kind,
	}
	if b.Next != nil {
		c.Next = b.Next.clone()
	}
	return c
}

// Steps holds Size sequences of Length steps. Step j of sequence i is row i*Length+j.
type Steps struct {
	Size, Length int
	// Valid is unset for a row before its episode's start or past its end. Such a row
	// is all zeros, or empty if its field's shape varies.
	Valid []bool
	// Records holds each row's record number in the snapshot that it was drawn from, or -1.
	Records []int

	read   *reader.Batch // the valid rows
	before []int         // for each row and one more, the valid rows before it
	fields map[string]*column
	memory func(bytes int) []byte
}

// column is a field with the rows that are not valid put in.
type column struct {
	format.Field
	padded  bool
	size    int // the bytes in a row, or 0 if that varies
	values  tensor.Tensor
	offsets []int
	// The memory of values, where it is not the reader's.
	data         []byte
	shape, items []int
}

// Field returns a field of all rows. Its shape is [Size, Length, the field's shape...],
// without the second axis if Length is 1. Ragged and open fields, and names that the
// batch lacks, are as for [reader.Batch.Field].
func (s *Steps) Field(name string) tensor.Tensor {
	if c := s.fields[name]; c != nil {
		return c.values
	}
	return s.read.Field(name)
}

// Offsets returns running counts of a ragged field's elements, one more than there are
// rows, without any padding. It is nil for other fields.
func (s *Steps) Offsets(name string) []int {
	if c := s.fields[name]; c != nil {
		return c.offsets
	}
	return nil
}

// Row returns a field of one row, converted but not padded. The tensor is invalid if
// the row is not valid.
func (s *Steps) Row(name string, row int) tensor.Tensor {
	if row < 0 || row >= len(s.Valid) || !s.Valid[row] {
		return tensor.Invalid(errNoStep)
	}
	return s.read.Row(name, s.before[row])
}

// Key returns the key of a row's record, or nil.
func (s *Steps) Key(row int) []byte {
	if row < 0 || row >= len(s.Valid) || !s.Valid[row] {
		return nil
	}
	return s.read.Key(s.before[row])
}

func (s *Steps) clone() *Steps {
	c := *s
	c.Valid, c.Records, c.before = slices.Clone(s.Valid), slices.Clone(s.Records), slices.Clone(s.before)
	c.read, c.fields, c.memory = s.read.Clone(), maps.Clone(s.fields), nil
	for name, f := range s.fields {
		c.fields[name] = &column{Field: f.Field, padded: f.padded}
	}
	c.layOut()
	return &c
}

// layOut makes the columns from what was read.
func (s *Steps) layOut() {
	for name, c := range s.fields {
		if c.IsRagged() {
			offsets := s.read.Offsets(name)
			c.offsets = resize(c.offsets, len(s.before))
			for row, before := range s.before {
				c.offsets[row] = offsets[before]
			}
		}
		// Rows that are not valid add nothing to a ragged field's elements.
		c.values = s.read.Field(name)
		if c.values.Err() == nil && (c.padded || !c.IsRagged()) {
			s.spread(c)
		}
	}
}

// spread turns c.values from a tensor of the valid rows into one of all.
func (s *Steps) spread(c *column) {
	valid := c.values
	c.shape = append(c.shape[:0], s.Size)
	if s.Length > 1 {
		c.shape = append(c.shape, s.Length)
	}
	c.shape = append(c.shape, valid.Shape()[1:]...)
	width, err := tensor.Count(valid.Shape()[1:])
	switch {
	case err != nil:
	case s.read.Len() == len(s.Valid):
		c.values = valid.Reshape(c.shape...)
	case valid.DType().IsVariable():
		c.values, err = s.spreadItems(c, valid, width)
	default:
		size, from := width*valid.DType().Size(), valid.Bytes()
		data := cast.Room[byte](s.memory, &c.data, size*len(s.Valid))
		for row, ok := range s.Valid {
			if to := data[row*size : (row+1)*size]; ok {
				copy(to, from[s.before[row]*size:])
			} else {
				clear(to)
			}
		}
		c.values, err = tensor.FromBytes(valid.DType(), data, c.shape...)
	}
	if err != nil {
		c.values = tensor.Invalid(err)
	}
}

// spreadItems does the same for text or bytes, with width items in a row.
func (s *Steps) spreadItems(c *column, valid tensor.Tensor, width int) (tensor.Tensor, error) {
	c.items = append(c.items[:0], 0)
	end := 0
	for row, ok := range s.Valid {
		for k := range width {
			if ok {
				end += len(valid.Item(s.before[row]*width + k))
			}
			c.items = append(c.items, end)
		}
	}
	return tensor.FromOffsets(valid.DType(), valid.Bytes(), c.items, c.shape...)
}
