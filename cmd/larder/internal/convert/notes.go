package convert

import (
	"context"
	"fmt"
	"regexp"
	"strings"

	"github.com/larderdb/larder/format"
)

// notebook passes on the sources' notes. So that a thousand parts do not say the same a
// thousand times, it only counts the sources that repeat what a few have said.
type notebook struct {
	tell    func(message string)
	told    map[string]bool
	sources map[string]map[string]bool // by a note without its numbers
	pending []string                   // the kinds that have been repeated
	sample  map[string]string          // a note of each kind
}

// fullNotes is how many sources may say one thing in full.
const fullNotes = 3

var (
	numbers = regexp.MustCompile(`[0-9]+`)
	counts  = regexp.MustCompile(`[0-9]+( [a-z]+)?`) // with the noun, which may be plural
)

func newNotebook(tell func(string)) *notebook {
	return &notebook{tell: tell, told: map[string]bool{}, sources: map[string]map[string]bool{}, sample: map[string]string{}}
}

// add takes notes about a source, which may start with its path.
func (n *notebook) add(source string, notes ...string) {
	for _, note := range notes {
		note = strings.TrimPrefix(note, source+": ")
		kind, message := counts.ReplaceAllString(note, "N"), source+": "+note
		if n.tell == nil || n.told[message] {
			continue
		}
		if n.told[message] = true; n.sources[kind] == nil {
			n.sources[kind] = map[string]bool{}
		}
		switch n.sources[kind][source] = true; {
		case len(n.sources[kind]) <= fullNotes:
			n.tell(message)
		case n.sample[kind] == "":
			n.pending, n.sample[kind] = append(n.pending, kind), message
		}
	}
}

// flush tells of the notes that were only counted.
func (n *notebook) flush() {
	for _, kind := range n.pending {
		if more := len(n.sources[kind]) - fullNotes - 1; more > 0 {
			n.sample[kind] += fmt.Sprintf(" (and the like in %d more of the sources)", more)
		}
		n.tell(n.sample[kind])
	}
	n.pending = nil
}

// noted is a Source that notices cancellation, and gives its last notes when it is closed.
type noted struct {
	format.Source
	ctx  context.Context
	done func()
}

func (n noted) Next() (string, format.Sample, error) {
	if err := n.ctx.Err(); err != nil {
		return "", nil, err
	}
	return n.Source.Next()
}

func (n noted) Close() error {
	n.done()
	return n.Source.Close()
}
