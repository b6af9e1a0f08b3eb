package games

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/kzero"
	"github.com/larderdb/larder/format/tensor"
)

// Revise returns an error unless a position can replace another in a stored game. Both fit
// the schema. It sets the scalar that counts the policy's moves.
func (d Description) Revise(old, revised format.Sample) error {
	before, err := scalarsOf(old)
	if err != nil {
		return err
	}
	after, err := scalarsOf(revised)
	if err != nil {
		return err
	}
	if after.Ply != before.Ply || after.GameLength != before.GameLength || after.IsFinal != before.IsFinal {
		return fmt.Errorf("field %q: pos_index, game_length and is_final_position cannot change", ScalarsField)
	}
	moves, weights := revised[PolicyIndexField], revised[PolicyValueField]
	if !moves.Equal(old[PolicyIndexField]) || !weights.Equal(old[PolicyValueField]) {
		if err := d.checkPolicy(moves, weights, after.IsFinal != 0); err != nil {
			return err
		}
	}
	after.MoveCount = float32(moves.Len())
	revised[ScalarsField] = tensor.New(after.Array()[:])
	return nil
}

func scalarsOf(position format.Sample) (*kzero.Scalars, error) {
	values, err := tensor.Values[float32](position[ScalarsField])
	scalars := new(kzero.Scalars)
	copy(scalars.Array()[:], values)
	return scalars, err
}

func (d Description) checkPolicy(index, value tensor.Tensor, final bool) error {
	moves, indexErr := tensor.Values[uint32](index)
	weights, valueErr := tensor.Values[float32](value)
	size, sizeErr := tensor.Count(d.PolicyShape)
	switch err := errors.Join(indexErr, valueErr, sizeErr); {
	case err != nil:
		return err
	case final:
		return errors.New("a final position has no policy")
	}
	sorted := slices.Sorted(slices.Values(moves))
	if len(sorted) > 0 && int64(sorted[len(sorted)-1]) >= int64(size) {
		return fmt.Errorf("move %d is outside the policy, which has %d", sorted[len(sorted)-1], size)
	}
	if len(slices.Compact(sorted)) < len(moves) {
		return errors.New("the policy lists a move twice")
	}
	return CheckPolicy("the policy", weights, moves)
}

// CheckPolicy returns an error unless the named weights are a distribution over the moves.
func CheckPolicy(name string, weights []float32, moves []uint32) error {
	if len(weights) != len(moves) {
		return fmt.Errorf("unequal lengths: %s has %d weights for %d moves", name, len(weights), len(moves))
	}
	sum := 0.0
	for i, w := range weights {
		if !(w >= 0) { // NaN too
			return fmt.Errorf("%s gives move index %d the weight %v", name, moves[i], w)
		}
		sum += float64(w)
	}
	if math.Abs(sum-1) > kzero.Tolerance {
		return fmt.Errorf("%s sums to %.6g, not to 1 within %v", name, sum, kzero.Tolerance)
	}
	return nil
}
