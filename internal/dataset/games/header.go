package games

import (
	"fmt"

	"github.com/larderdb/larder/format/kzero"
	"github.com/larderdb/larder/format/tensor"
)

// HeaderSize is the number of values in the HeaderField of a game's first
// position. The field is empty in the others.
const HeaderSize = 6

// Header holds the facts about a game as a whole.
type Header struct {
	// Positions is the number of records in the game.
	Positions int
	// Time is when the game was appended, in nanoseconds since 1970.
	Time int64
	// Generation names the model that played it.
	Generation int64
	// Run is the Time of the first game that the same open writer appended, and
	// Before counts the positions that it appended before this game. Together they
	// show that a range of records is still in the order written.
	Run, Before int64
	// Absent has bit i set if the kZero set that the game came from lacked scalar
	// i, and may have NoGameStarts.
	Absent int64
}

// Values returns the header as it is stored.
func (h Header) Values() [HeaderSize]int64 {
	return [...]int64{int64(h.Positions), h.Time, h.Generation, h.Run, h.Before, h.Absent}
}

// ParseHeader returns the header in the HeaderField of a game's first position.
func ParseHeader(field tensor.Tensor) (Header, error) {
	values, err := tensor.Values[int64](field)
	if err != nil {
		return Header{}, fmt.Errorf("field %q: %w", HeaderField, err)
	}
	return HeaderOf(values)
}

// HeaderOf is the inverse of Values. It ignores values that follow those.
func HeaderOf(v []int64) (Header, error) {
	if len(v) < HeaderSize {
		return Header{}, fmt.Errorf("field %q has %d values where a game should start, not %d", HeaderField, len(v), HeaderSize)
	}
	if v[0] < 1 || v[0] > kzero.MaxGameLength+1 {
		return Header{}, fmt.Errorf("field %q says that the game has %d positions", HeaderField, v[0])
	}
	return Header{int(v[0]), v[1], v[2], v[3], v[4], v[5]}, nil
}
