// Package replay is a replay buffer on disk. Actors append episodes of steps with any
// fields, and a trainer samples the newest steps while the actors go on.
//
// Each actor process opens a [Writer] and appends whole episodes. A trainer opens the
// same folder as a [Dataset] and draws batches from a [Sampler]: uniformly, by a field
// or by priority, with the steps before and after, and with n-step returns. Episodes
// are an ordinary dataset of one record for each step, so the options of packages
// writer and reader apply. Any other dataset reads as episodes of one step.
//
// A Writer, a Dataset and a Sampler are safe for concurrent use, but a [Batch] is valid
// only until its Sampler's next one. A Writer copies what it is given, and an [Episode]
// that is read belongs to the caller.
package replay

import (
	"errors"
	"time"

	"github.com/larderdb/larder/internal/dataset/episodes"
	"github.com/larderdb/larder/writer"
)

// ErrEmpty means that no step in the window can be drawn. More episodes may change
// that: see [Dataset.Wait].
var ErrEmpty = errors.New("nothing to sample")

// MaxSteps is the most steps in an episode.
const MaxSteps = episodes.MaxSteps

// Episode is what happened from one reset of an environment to the next.
type Episode struct {
	// ID is text of up to 255 bytes, without "/". If it is empty, Append makes one up.
	ID string
	// Time is when the episode was first appended, and decides how new it is. If it is
	// zero, Append takes the present time.
	Time time.Time
	// Generation is free for the number of the model that acted.
	Generation int64
	// Terminal is set if the episode ended, and unset if it was cut short.
	Terminal bool
	// Steps has a row for each step.
	Steps writer.Columns
}

// resize returns s with length n. It keeps the memory where it can, but not the elements.
func resize[T any](s []T, n int) []T {
	if n > cap(s) {
		return make([]T, n)
	}
	return s[:n]
}
