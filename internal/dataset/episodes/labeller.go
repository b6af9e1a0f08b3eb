package episodes

import (
	"time"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/tensor"
)

// Labeller gives keys and headers to the steps of an import, which come one at a time.
type Labeller struct {
	kind   Kind
	ids    IDs
	clock  Clock
	id     string
	header [HeaderSize]int64
	step   int
}

// NewLabeller returns a Labeller for Steps or Games.
func NewLabeller(kind Kind) *Labeller { return &Labeller{kind: kind, ids: NewIDs()} }

// Begin starts an episode with h's Steps, Generation and Flags, and the present
// time. If id is empty it makes one up.
func (l *Labeller) Begin(id string, h Header) {
	if id == "" {
		id = l.ids.Next()
	}
	h.Time = l.clock.Next(time.Now().UnixNano())
	l.clock.Stamp(&h)
	l.clock.Advance(h)
	l.id, l.header, l.step = id, h.Values(), 0
}

// Label adds the header field to the episode's next step, and returns its key. The
// field is valid until the next Begin.
func (l *Labeller) Label(step format.Sample) (key string) {
	header := l.header[:0]
	if l.step == 0 {
		header = l.header[:]
	}
	step[l.kind.HeaderField().Name] = tensor.New(header)
	l.step++
	return Key(l.id, l.step-1)
}
