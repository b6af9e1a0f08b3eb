package reader

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/larderdb/larder/internal/dataset/shuffle"
	"github.com/larderdb/larder/kv"
)

// Last says what becomes of the records at the end of an epoch that do not fill a
// batch on every rank.
type Last int

const (
	// KeepLast gives each record once. The last batch may be short, and one rank
	// may get one batch more than another.
	KeepLast = Last(shuffle.Keep)
	// DropLast leaves them out. All batches are full, and all ranks get as many.
	DropLast = Last(shuffle.Drop)
	// PadLast repeats other records after them. All batches are full, and all ranks
	// get as many. [Batch.Repeats] counts the repeats.
	PadLast = Last(shuffle.Pad)
)

var lastNames = []string{KeepLast: "keep", DropLast: "drop", PadLast: "pad"}

func (l Last) valid() bool { return l >= 0 && int(l) < len(lastNames) }

// String returns "keep", "drop" or "pad".
func (l Last) String() string {
	if !l.valid() {
		return fmt.Sprintf("Last(%d)", int(l))
	}
	return lastNames[l]
}

// MarshalText returns the same name as String.
func (l Last) MarshalText() ([]byte, error) { return []byte(l.String()), nil }

// UnmarshalText is the inverse of MarshalText.
func (l *Last) UnmarshalText(name []byte) error {
	i := slices.Index(lastNames, string(name))
	if i < 0 {
		return fmt.Errorf("the last batch's rule %.40q is not one of %q", name, lastNames)
	}
	*l = Last(i)
	return nil
}

// State is a place in an epoch, from [Batch.State]. Save it as JSON beside a
// checkpoint, and pass it back as [BatchOptions].Resume. It does not name a rank,
// so one rank's State resumes all ranks that were in step with it.
type State struct {
	// Version numbers the function that orders an epoch.
	Version int `json:"version"`
	// Snapshot is the records that the epoch covers.
	Snapshot Snapshot `json:"snapshot"`

	// These are the epoch's [BatchOptions].
	Shuffle bool   `json:"shuffle"`
	ByShard bool   `json:"by_shard"`
	Mix     int    `json:"mix"`
	Seed    uint64 `json:"seed"`
	Epoch   int    `json:"epoch"`
	Ranks   int    `json:"ranks"`
	Size    int    `json:"size"`
	Last    Last   `json:"last"`

	// Batch is how many batches are done.
	Batch int `json:"batch"`
}

// maxSplit bounds the ranks, and the size of a padded batch.
const maxSplit = 1 << 24

// start returns the State that the options begin at. Its Snapshot is nil unless
// they resume.
func (o *BatchOptions) start() (State, error) {
	s := State{
		Version: shuffle.Version, Shuffle: o.Shuffle, ByShard: o.ByShard, Mix: cmp.Or(o.Mix, 1),
		Seed: o.Seed, Epoch: o.Epoch, Ranks: cmp.Or(o.Ranks, 1), Size: o.Size, Last: o.Last,
	}
	if o.Resume != nil {
		s = *o.Resume
		if err := o.agree(&s); err != nil {
			return s, fmt.Errorf("cannot resume: %w", err)
		}
	}
	switch {
	case s.Size < 1:
		return s, fmt.Errorf("batch size %d is not positive", s.Size)
	case s.Size > maxSplit && s.Last == PadLast:
		return s, &kv.LimitError{What: "padded batch size", Size: int64(s.Size), Limit: maxSplit}
	case s.Ranks > maxSplit:
		return s, &kv.LimitError{What: "rank count", Size: int64(s.Ranks), Limit: maxSplit}
	case o.Rank < 0 || o.Rank >= s.Ranks:
		return s, fmt.Errorf("there is no rank %d among %d ranks", o.Rank, s.Ranks)
	case s.Epoch < 0:
		return s, fmt.Errorf("epoch %d is negative", s.Epoch)
	case s.Mix < 1 || s.Mix > 1 && (!s.ByShard || !s.Shuffle):
		return s, fmt.Errorf("cannot mix %d shards: Mix must be positive, and needs Shuffle and ByShard", s.Mix)
	case !s.Last.valid():
		return s, fmt.Errorf("%v is not KeepLast, DropLast or PadLast", s.Last)
	case o.Workers < 0:
		return s, fmt.Errorf("worker count %d is negative", o.Workers)
	}
	return s, nil
}

// agree returns an error unless s can be resumed with these options.
func (o *BatchOptions) agree(s *State) error {
	switch {
	case s.Version > shuffle.Version:
		return fmt.Errorf("%w: the state has version %d, and this Larder reads up to %d; upgrade Larder", kv.ErrVersion, s.Version, shuffle.Version)
	case s.Version < 1 || s.Snapshot == nil || s.Batch < 0:
		return errors.New("the state is not one that a batch gave")
	}
	return cmp.Or(
		same("Size", o.Size, s.Size), same("Shuffle", o.Shuffle, s.Shuffle), same("ByShard", o.ByShard, s.ByShard),
		same("Mix", o.Mix, s.Mix), same("Seed", o.Seed, s.Seed), same("Epoch", o.Epoch, s.Epoch),
		same("Ranks", o.Ranks, s.Ranks), same("Last", o.Last, s.Last),
	)
}

func same[T comparable](name string, option, saved T) error {
	var unset T
	if option != unset && option != saved {
		return fmt.Errorf("the options have %s %v, but the state has %v", name, option, saved)
	}
	return nil
}
