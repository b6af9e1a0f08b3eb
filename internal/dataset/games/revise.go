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

// policyTolerance is how far from 1 a new policy's weights may sum, as when a game is appended.
const policyTolerance = 0.001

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
	case len(moves) != len(weights):
		return fmt.Errorf("the policy has %d moves in %q, and %d weights in %q", len(moves), PolicyIndexField, len(weights), PolicyValueField)
	case final:
		return errors.New("a final position has no policy")
	}
	sum := 0.0
	for i, move := range moves {
		if int64(move) >= int64(size) {
			return fmt.Errorf("move %d is outside the policy, which has %d", move, size)
		}
		if !(weights[i] >= 0) { // or NaN
			return fmt.Errorf("move %d has the weight %v", move, weights[i])
		}
		sum += float64(weights[i])
	}
	if len(slices.Compact(slices.Sorted(slices.Values(moves)))) < len(moves) {
		return errors.New("the policy lists a move twice")
	}
	if math.Abs(sum-1) > policyTolerance {
		return fmt.Errorf("the policy sums to %v, not 1", sum)
	}
	return nil
}
