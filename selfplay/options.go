package selfplay

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/larderdb/larder/format/kzero"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/dataset/episodes"
	"github.com/larderdb/larder/internal/dataset/games"
	"github.com/larderdb/larder/reader"
	"github.com/larderdb/larder/replay"
)

// Limits on a batch.
const (
	// MaxBatchRows is the most rows in a batch: its size times its steps.
	MaxBatchRows = replay.MaxBatchRows
	// MaxBatchBytes is the most bytes in a batch's boards and dense policies.
	MaxBatchBytes = replay.MaxBatchBytes
)

// Split chooses a share of the games. A game's id alone decides its side, so the
// side is the same in every process, for every seed and window.
type Split int

const (
	// AllGames does not split.
	AllGames Split = iota
	// Training is the games that are not in Validation.
	Training
	// Validation is about [SamplerOptions].ValidationShare of the games.
	Validation
)

// SamplerOptions say what a [Sampler] draws, and in what form.
type SamplerOptions struct {
	// Size is the number of samples in a batch.
	Size int
	// Window is how many of the newest positions to draw from, counted before any
	// is skipped. Zero means all.
	Window int
	// Seed fixes the draws. Give each rank or goroutine its own.
	Seed uint64
	// SkipFinal leaves out final positions, and SkipFast those of fast searches.
	SkipFinal, SkipFast bool
	// Split chooses games, and needs a ValidationShare between 0 and 1.
	Split           Split
	ValidationShare float64
	// Unroll adds this many following positions to each sample, whether or not
	// they would be skipped. Steps past the game's end are not [Batch].Valid.
	Unroll int
	// History does the same for earlier positions.
	History int
	// Symmetry may change the Planes, InputScalars, Moves, Policy and Move of each
	// position before it enters a batch, but not their lengths. The choice is
	// random, and the same for all steps of a sample: choice%8 picks one of eight.
	// A final position has no Moves, and its Move is -1. It may also change the values
	// of its Fields, which has the numeric ones of a fixed shape. See [SquareSymmetry].
	Symmetry func(choice uint64, p *Position)
	// Packed gives [Batch].PackedPlanes in place of Planes. It excludes Symmetry.
	Packed bool
	// Dense gives [Batch].DensePolicy as well.
	Dense bool

	// The rest is as in [replay.SamplerOptions].
	Growth      *replay.Growth
	Generations *replay.Generations
	MaxReuse    float64
	Weights     *replay.Weights
	Priorities  *replay.Priorities
	Resume      *replay.State
	CatchUp     bool
	Memory      func(bytes int) []byte
}

// validate checks what package replay does not.
func (o *SamplerOptions) validate() error {
	switch {
	case o.Split < AllGames || o.Split > Validation:
		return fmt.Errorf("unknown split %d", o.Split)
	case o.Split == AllGames && o.ValidationShare != 0:
		return errors.New("a validation share needs the split Training or Validation")
	case o.Split != AllGames && !(o.ValidationShare > 0 && o.ValidationShare < 1):
		return fmt.Errorf("validation share %v is not between 0 and 1", o.ValidationShare)
	case o.Packed && o.Symmetry != nil:
		return errors.New("a symmetry needs unpacked planes")
	}
	return nil
}

// filter returns what leaves out the positions that the options skip, or nil.
func (o *SamplerOptions) filter() *replay.Filter {
	switch {
	case o.SkipFinal || o.SkipFast:
		return &replay.Filter{Fields: []string{games.ScalarsField}, Keep: func(b *reader.Batch, i int) bool {
			flat, _ := tensor.Values[float32](b.Field(games.ScalarsField)) // the Dataset has checked the schema
			return i < len(flat)/kzero.NumScalars && o.keeps(&asScalars(flat)[i]) && o.onSide(b, i)
		}}
	case o.Split != AllGames:
		return &replay.Filter{Keep: o.onSide}
	}
	return nil
}

func (o *SamplerOptions) keeps(s *Scalars) bool {
	if s.IsFinal != 0 {
		return !o.SkipFinal
	}
	return s.IsFullSearch != 0 || !o.SkipFast
}

// onSide reports whether position i's game is in the split.
func (o *SamplerOptions) onSide(b *reader.Batch, i int) bool {
	if o.Split == AllGames {
		return true
	}
	id, _, _ := bytes.Cut(b.Key(i), []byte("/"))
	return (episodes.Lot(id) < o.ValidationShare) == (o.Split == Validation)
}
