package stream

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/internal/dataset/episodes"
	"github.com/larderdb/larder/internal/files/nested"
	"github.com/larderdb/larder/kv"
)

// GroupMark starts the key that the records of one group of arrays share. [Episodes] ends
// an episode where such a key changes.
const GroupMark = "\x00"

// terminalFields are the usual names of the field that is set where an episode ends, in
// the order of trust: "done" is often set for one that was cut short too.
var terminalFields = []string{"terminal", "terminals", "terminated", "terminations", "is_terminal", "done", "dones"}

// Episodes returns src as the steps of episodes: one for each part, or for each of a part's
// groups. Part tells the last record's.
func Episodes(src format.Source, part func() int) format.Source {
	e := &episodic{Source: src, part: part, labeller: episodes.NewLabeller(episodes.Steps)}
	e.schema = append(slices.Clone(src.Schema()), episodes.Steps.HeaderField())
	for _, name := range slices.Backward(terminalFields) {
		if i := e.schema.Index(name); i >= 0 && e.schema[i].DType.Size() > 0 {
			e.terminal = name
		}
	}
	return e
}

type episodic struct {
	format.Source
	schema   format.Schema
	part     func() int
	terminal string // the field, if there is one
	labeller *episodes.Labeller
	count    int

	steps []format.Sample // what is left of the current episode
	// ahead is the first step of the next, and of says where it is from.
	ahead format.Sample
	of    origin
	ended bool
}

type origin struct {
	part  int
	group string
}

func (e *episodic) Schema() format.Schema { return e.schema }

func (e *episodic) Metadata() map[string]string {
	metadata := map[string]string{}
	maps.Copy(metadata, e.Source.Metadata())
	maps.Copy(metadata, episodes.Metadata())
	return metadata
}

func (e *episodic) Notes() []string {
	if e.terminal != "" && !strings.HasPrefix(e.terminal, "done") {
		return nil
	}
	if e.terminal != "" {
		return []string{fmt.Sprintf("took an episode to have ended, and not to have been cut short, if %q is set in its last step; a field named terminal settles it", e.terminal)}
	}
	return []string{fmt.Sprintf("took %s to have been cut short, since no field says that one ended; a field named terminal settles it", nested.Count(e.count, "episode"))}
}

func (e *episodic) Next() (string, format.Sample, error) {
	if len(e.steps) == 0 {
		if err := e.gather(); err != nil {
			return "", nil, err
		}
	}
	step := e.steps[0]
	e.steps = e.steps[1:]
	return e.labeller.Label(step), step, nil
}

// gather reads a whole episode, since its first step says how long it is and how it ends.
func (e *episodic) gather() error {
	if e.steps = nil; e.ahead != nil {
		e.steps, e.ahead = append(e.steps, e.ahead), nil
	}
	for e.ahead == nil && !e.ended {
		key, sample, err := e.Source.Next()
		if e.ended = err == io.EOF; e.ended { //nolint:errorlint // a wrapped EOF is a failure
			break
		} else if err != nil {
			return err
		}
		of := origin{part: e.part()}
		if strings.HasPrefix(key, GroupMark) {
			of.group = key
		}
		if len(e.steps) > 0 && of != e.of {
			e.ahead = sample.Clone()
		} else {
			e.steps = append(e.steps, sample.Clone())
		}
		if e.of = of; len(e.steps) > episodes.MaxSteps {
			return &kv.LimitError{What: "episode length", Size: int64(len(e.steps)), Limit: episodes.MaxSteps}
		}
	}
	if len(e.steps) == 0 {
		return io.EOF
	}
	header := episodes.Header{Steps: len(e.steps)}
	if last := e.steps[len(e.steps)-1]; e.terminal != "" && slices.ContainsFunc(last[e.terminal].Bytes(), func(b byte) bool { return b != 0 }) {
		header.Flags = episodes.Terminal
	}
	e.labeller.Begin("", header)
	e.count++
	return nil
}
