package selfplay

import (
	"maps"
	"slices"

	"github.com/larderdb/larder/format"
)

// Batch holds Size samples of Steps rows each. Step j of sample i is row
// i*Steps+j. Every slice is flat and in C order, with rows as its first axis.
type Batch struct {
	// Size is the number of samples, and Steps is 1 plus [SamplerOptions].History and Unroll.
	Size, Steps int
	// Valid is unset for a row outside its game. Such a row has no moves, its
	// record is -1, and all else in it is zero.
	Valid []bool
	// Records holds each row's record number in the snapshot that it was drawn from.
	Records []int
	// Movers holds the player to move in each row.
	Movers []uint8
	// Scalars holds each row's targets. A final position's estimates are NaN.
	Scalars []Scalars
	// Planes has [Spec].PlaneSize bools a row. With [SamplerOptions].Packed it is nil,
	// and PackedPlanes has [Spec].PackedSize bytes a row, lowest bit first.
	Planes       []bool
	PackedPlanes []byte
	// InputScalars has [Spec].InputScalars numbers a row.
	InputScalars []float32
	// Moves and Policy have Width entries a row, which is the most moves that any
	// row has. Shorter rows end in moves of -1 with the weight 0.
	Width  int
	Moves  []int32
	Policy []float32
	// DensePolicy has [Spec].PolicySize weights a row, with [SamplerOptions].Dense.
	DensePolicy []float32
	// Fields has the game's own fields, with rows as their first axis. One whose shape
	// varies is a vector of all elements: row i has those from entry i of its Offsets up
	// to entry i+1.
	Fields  format.Sample
	Offsets map[string][]int

	// Seed is as in [replay.Batch].
	Seed uint64

	// The rest has an entry for each sample, not for each row.

	// GameIDs and Generations are those of the sample's game.
	GameIDs     []string
	Generations []int64
	// IDs, Weights and Choices are as in [replay.Batch].
	IDs     []int64
	Weights []float32
	Choices []uint64
}

// Clone returns a copy that shares no memory with b.
func (b *Batch) Clone() *Batch {
	c := &Batch{
		Size: b.Size, Seed: b.Seed, Steps: b.Steps, Valid: slices.Clone(b.Valid), Records: slices.Clone(b.Records),
		Movers: slices.Clone(b.Movers), Scalars: slices.Clone(b.Scalars),
		Planes: slices.Clone(b.Planes), PackedPlanes: slices.Clone(b.PackedPlanes), InputScalars: slices.Clone(b.InputScalars),
		Width: b.Width, Moves: slices.Clone(b.Moves), Policy: slices.Clone(b.Policy), DensePolicy: slices.Clone(b.DensePolicy),
		GameIDs: slices.Clone(b.GameIDs), Generations: slices.Clone(b.Generations),
		IDs: slices.Clone(b.IDs), Weights: slices.Clone(b.Weights), Choices: slices.Clone(b.Choices), Offsets: maps.Clone(b.Offsets),
	}
	if b.Fields != nil {
		c.Fields = b.Fields.Clone()
	}
	for name, offsets := range c.Offsets {
		c.Offsets[name] = slices.Clone(offsets)
	}
	return c
}
