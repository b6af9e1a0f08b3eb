// Package kzero reads and writes the self-play files of kZero and TrueZero.
//
// A set is three files: NAME.bin holds the positions, NAME.off says where each
// starts, and NAME.json describes the game. The .json appears last, so a set
// without one is unfinished.
//
// A [Reader] and a [Writer] each hold one game in memory at a time. Neither is
// safe for concurrent use.
package kzero

import (
	"errors"
	"fmt"
	"slices"
	"unicode/utf8"

	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/kv"
)

// Limits on a set. Going past one gives a [kv.LimitError].
const (
	// MaxPlaneSize is the most bools in a position's planes.
	MaxPlaneSize = 1 << 26
	// MaxPolicySize is the most entries in a policy. A float32 holds each index exactly.
	MaxPolicySize = 1 << 24
	// MaxScalars is the most input scalars in a position, and the most named ones.
	MaxScalars = 1 << 16
	// MaxGameLength is the most moves in a game.
	MaxGameLength = 1 << 20
	// MaxGameSize is the most bytes that one game takes in the .bin file.
	MaxGameSize = 1 << 30
	// MaxJSONSize is the most bytes in the .json file.
	MaxJSONSize = 4 << 20
)

// Tolerance is how far from 1 the sum of a policy may be.
const Tolerance = 0.001

// Spec describes a board game as a network sees it.
type Spec struct {
	// Name is the game's name, such as "chess".
	Name string `json:"game"`
	// PlaneShape is the shape of a position's bool planes, such as [13 8 8].
	PlaneShape []int `json:"input_bool_shape"`
	// InputScalars is how many numbers the network gets beside the planes.
	InputScalars int `json:"input_scalar_count"`
	// PolicyShape is the shape of a dense policy. A move is a flat index into it.
	PolicyShape []int `json:"policy_shape"`
}

// Validate returns an error unless the game has a name and shapes within the limits.
func (s Spec) Validate() error {
	if s.Name == "" || !utf8.ValidString(s.Name) {
		return errors.New("the game's name must be UTF-8 text and not empty")
	}
	if s.InputScalars < 0 {
		return fmt.Errorf("input scalar count %d is negative", s.InputScalars)
	}
	if slices.Contains(s.PolicyShape, 0) {
		return fmt.Errorf("policy shape %v has no room for a move", s.PolicyShape)
	}
	return errors.Join(
		checkShape("plane", s.PlaneShape, MaxPlaneSize),
		checkShape("policy", s.PolicyShape, MaxPolicySize),
		checkLimit("input scalar count", s.InputScalars, MaxScalars),
	)
}

func checkShape(what string, shape []int, limit int) error {
	if len(shape) == 0 {
		return fmt.Errorf("the %s shape is missing", what)
	}
	n, err := tensor.Count(shape)
	if err != nil {
		return fmt.Errorf("%s shape: %w", what, err)
	}
	return checkLimit(what+" size", n, limit)
}

func checkLimit(what string, size, limit int) error {
	if size > limit {
		return &kv.LimitError{What: what, Size: int64(size), Limit: int64(limit)}
	}
	return nil
}

// PlaneSize returns the number of bools in a position's planes.
func (s Spec) PlaneSize() int { return product(s.PlaneShape) }

// PackedSize returns the number of bytes that hold those bools, eight to a byte.
func (s Spec) PackedSize() int { return (s.PlaneSize() + 7) / 8 }

// PolicySize returns the number of entries in a dense policy.
func (s Spec) PolicySize() int { return product(s.PolicyShape) }

func product(shape []int) int {
	n := 1
	for _, d := range shape {
		n *= d
	}
	return n
}

// Equal reports whether two specs describe the same game in the same way.
func (s Spec) Equal(other Spec) bool {
	return s.Name == other.Name && s.InputScalars == other.InputScalars &&
		slices.Equal(s.PlaneShape, other.PlaneShape) && slices.Equal(s.PolicyShape, other.PolicyShape)
}

// String describes the game, as in `"chess" (planes [13 8 8], 8 input scalars, policy [1880])`.
func (s Spec) String() string {
	return fmt.Sprintf("%.100q (planes %v, %d input scalars, policy %v)", s.Name, s.PlaneShape, s.InputScalars, s.PolicyShape)
}

// Layout says what a set holds. With only Spec filled in, it is today's layout.
type Layout struct {
	Spec Spec
	// ScalarNames lists the scalars of each position, in the file's order. Nil
	// means all of [ScalarNames]. Other names are kept in [Position].Extra.
	ScalarNames []string
	// NoFinalPositions is set for older sets, in which a game of n moves has n
	// positions and not n+1.
	NoFinalPositions bool
	// NoGameStarts is set for older sets, whose .off does not list the games.
	NoGameStarts bool
}

// The sizes of a position in TrueZero's float layouts, whatever their .json says. See
// [Reader.Floats].
const (
	FloatPlanes       = 833
	FloatInputScalars = 512
)

// Position is one position as the files hold it.
type Position struct {
	// Scalars are its targets and its place in the game.
	Scalars Scalars
	// Extra holds, in the file's order, the scalars that this package has no name for.
	Extra []float32
	// Planes holds the bool planes, eight to a byte, lowest bit first.
	Planes []byte
	// FloatPlanes takes the place of Planes in a float layout.
	FloatPlanes []float32
	// InputScalars are the network's other inputs.
	InputScalars []float32
	// PolicyIndex lists the legal moves, and PolicyValue the search's weight for each.
	PolicyIndex []uint32
	PolicyValue []float32
}
