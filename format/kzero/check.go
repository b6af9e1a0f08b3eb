package kzero

import (
	"errors"
	"fmt"
	"math"
)

// rules holds what Reader and Writer both demand of a set's positions.
type rules struct {
	Layout
	columns
	packedSize, floatPlanes, inputs, policySize int
}

func newRules(layout Layout) (rules, error) {
	if err := layout.Spec.Validate(); err != nil {
		return rules{}, err
	}
	if layout.ScalarNames == nil {
		layout.ScalarNames = ScalarNames()
	}
	c, err := newColumns(layout.ScalarNames)
	return rules{Layout: layout, columns: c, packedSize: layout.Spec.PackedSize(), inputs: layout.Spec.InputScalars, policySize: layout.Spec.PolicySize()}, err
}

// fixedSize returns the bytes in a position that has no policy.
func (r *rules) fixedSize() int { return 4*len(r.slots) + r.packedSize + 4*r.floatPlanes + 4*r.inputs }

// count returns v as an integer if it is one from 0 to limit.
func count(name string, v float32, limit int) (int, error) {
	if v < 0 || v > math.MaxInt32/2 || v != float32(math.Trunc(float64(v))) {
		return 0, fmt.Errorf("%s is %v, which is not a count", name, v)
	}
	return int(v), checkLimit(name, int(v), limit)
}

// positions returns the number of positions in the game that starts with first.
func (r *rules) positions(first *Scalars) (int, error) {
	n, err := count("game_length", first.GameLength, MaxGameLength)
	switch {
	case err != nil:
		return 0, err
	case !r.NoFinalPositions:
		return n + 1, nil
	case n == 0:
		return 0, errors.New("game_length is 0")
	}
	return n, nil
}

// checkPlace returns an error unless s is at this ply of the game that starts with first.
func checkPlace(s, first *Scalars, ply int) error {
	switch {
	case s.Ply != float32(ply):
		return fmt.Errorf("pos_index is %v", s.Ply)
	case s.GameLength != first.GameLength:
		return fmt.Errorf("game_length is %v, but was %v at the game's start", s.GameLength, first.GameLength)
	case s.GameID != first.GameID:
		return fmt.Errorf("game_id is %v, but was %v at the game's start", s.GameID, first.GameID)
	case (s.IsFinal != 0) != (s.Ply == s.GameLength):
		return fmt.Errorf("is_final_position is %v in a game of %v moves", s.IsFinal, s.GameLength)
	}
	return nil
}

// checkContent returns an error unless p has the set's sizes and a sound policy.
func (r *rules) checkContent(p *Position) error {
	switch move := p.Scalars.Move; {
	case len(p.Planes) != r.packedSize:
		return fmt.Errorf("the planes take %d bytes, not %d", len(p.Planes), r.packedSize)
	case len(p.InputScalars) != r.inputs:
		return fmt.Errorf("there are %d input scalars, not %d", len(p.InputScalars), r.inputs)
	case len(p.Extra) != r.extra:
		return fmt.Errorf("there are %d extra scalars, not %d", len(p.Extra), r.extra)
	case len(p.PolicyIndex) != len(p.PolicyValue) || float32(len(p.PolicyIndex)) != p.Scalars.MoveCount:
		return fmt.Errorf("available_mv_count is %v, but the policy has %d indices and %d values",
			p.Scalars.MoveCount, len(p.PolicyIndex), len(p.PolicyValue))
	case move < -1 || move >= float32(r.policySize) || move != float32(int(move)):
		return fmt.Errorf("played_mv is %v, which is out of range for a policy of %d", move, r.policySize)
	}
	sum := 0.0
	for i, index := range p.PolicyIndex {
		if index >= uint32(r.policySize) {
			return fmt.Errorf("policy index %d is out of range for a policy of %d", index, r.policySize)
		}
		sum += float64(p.PolicyValue[i])
	}
	// A NaN sum passes: kZero writes one when its network fails.
	if len(p.PolicyIndex) > 0 && math.Abs(sum-1) > Tolerance {
		return fmt.Errorf("the policy sums to %.6g, not to 1 within %v", sum, Tolerance)
	}
	return nil
}
