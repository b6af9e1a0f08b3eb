package episodes

import (
	"fmt"

	"github.com/larderdb/larder/format/tensor"
)

// HeaderSize is the number of values in a stored Header.
const HeaderSize = 6

// MaxSteps is the most steps in an episode, which is held in memory to be written.
const MaxSteps = 1 << 24

// Terminal is the bit of Header.Flags for an episode of [Steps] that ended, and was
// not cut short. A game says so in its last position.
const Terminal = 1

// Header holds the facts about an episode as a whole.
type Header struct {
	// Steps is the number of its records.
	Steps int
	// Time is when it was first appended, in nanoseconds since 1970.
	Time int64
	// Generation names the model that played it.
	Generation int64
	// A run is episodes that one open writer appended in turn, with times that never
	// fall. Run is the Time of its first, and Before counts its steps before this
	// episode. Together they show that records are still in the order written.
	Run, Before int64
	// Flags depend on the Kind.
	Flags int64
}

// IsTerminal reports whether Flags has [Terminal].
func (h Header) IsTerminal() bool { return h.Flags&Terminal != 0 }

// SetTerminal sets or clears [Terminal].
func (h *Header) SetTerminal(terminal bool) {
	var flag int64
	if terminal { // this form compiles without a branch, which shuffled draws would mispredict
		flag = Terminal
	}
	h.Flags = h.Flags&^Terminal | flag
}

// Values returns the header as it is stored.
func (h Header) Values() [HeaderSize]int64 {
	return [...]int64{int64(h.Steps), h.Time, h.Generation, h.Run, h.Before, h.Flags}
}

// ParseHeader returns the header in the header field of an episode's first step.
func ParseHeader(field tensor.Tensor) (Header, error) {
	values, err := tensor.Values[int64](field)
	if err != nil {
		return Header{}, fmt.Errorf("the header: %w", err)
	}
	return HeaderOf(values)
}

// HeaderOf is the inverse of Values. It ignores values that follow those.
func HeaderOf(v []int64) (Header, error) {
	if len(v) < HeaderSize {
		return Header{}, fmt.Errorf("a first step's header has %d values, not %d", len(v), HeaderSize)
	}
	if v[0] < 1 || v[0] > MaxSteps {
		return Header{}, fmt.Errorf("the header gives a length of %d", v[0])
	}
	return Header{int(v[0]), v[1], v[2], v[3], v[4], v[5]}, nil
}

// Clock stamps the episodes of one open writer.
type Clock struct {
	// Last is the latest time that Next has given, or that it must stay above.
	Last     int64
	previous Header
}

// Next returns the time for a new episode. Times rise even if now does not.
func (c *Clock) Next(now int64) int64 {
	c.Last = max(now, c.Last+1)
	return c.Last
}

// Stamp fills in h's Run and Before. An episode that is older than the one before
// it, as a copy may be, starts a new run.
func (c *Clock) Stamp(h *Header) {
	h.Run, h.Before = c.previous.Run, c.previous.Before+int64(c.previous.Steps)
	if c.previous.Steps == 0 || h.Time < c.previous.Time {
		h.Run, h.Before = h.Time, 0
	}
}

// Advance records that the episode stamped with h was stored.
func (c *Clock) Advance(h Header) { c.previous = h }
