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
	// Version is 2 if the State has a View or a Start, and otherwise 1.
	Version int `json:"version"`
	// Snapshot is the records that the epoch covers. It is empty in a view's State.
	Snapshot Snapshot `json:"snapshot"`
	// View names the view that the epoch is of, if it is of one.
	View *ViewState `json:"view,omitempty"`

	// These are the epoch's [BatchOptions].
	Shuffle bool   `json:"shuffle"`
	ByShard bool   `json:"by_shard"`
	Mix     int    `json:"mix"`
	Seed    uint64 `json:"seed"`
	Epoch   int    `json:"epoch"`
	Ranks   int    `json:"ranks"`
	Size    int    `json:"size"`
	Last    Last   `json:"last"`

	// Start is how many records were read before the epoch went on with these Ranks
	// and this Size, and Batch is how many batches are done since.
	Start int `json:"start,omitempty"`
	Batch int `json:"batch"`
}

// ViewState names a [View] in a [State].
type ViewState struct {
	// Name is how the view was made, as in "mix(split(dataset), dataset)".
	Name string `json:"name"`
	// Digest tells apart views that were made alike but have other records.
	Digest string `json:"digest"`
	// Snapshots has one entry for each "dataset" in Name.
	Snapshots []Snapshot `json:"snapshots"`
}

// clone returns a State that shares no memory with s.
func (s State) clone() State {
	s.Snapshot = slices.Clone(s.Snapshot)
	if s.View != nil {
		v := *s.View
		v.Snapshots = slices.Clone(v.Snapshots)
		for i, snapshot := range v.Snapshots {
			v.Snapshots[i] = slices.Clone(snapshot)
		}
		s.View = &v
	}
	return s
}

// stateVersion is the newest version of State.
const stateVersion = 2

// oldestVersion returns the first version that has all that s uses.
func (s *State) oldestVersion() int {
	if s.View != nil || s.Start != 0 {
		return stateVersion
	}
	return shuffle.Version
}

// maxSplit bounds the ranks, and the size of a padded batch.
const maxSplit = 1 << 24

// start returns the State that the options begin at, before [BatchOptions.order]
// has counted what is done. Its Snapshot is nil unless they resume.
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
		s.Size, s.Ranks = cmp.Or(o.Size, s.Size), cmp.Or(o.Ranks, s.Ranks)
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
	case s.Version > stateVersion:
		return fmt.Errorf("%w: the resume state has version %d, and this Larder reads up to %d; upgrade Larder", kv.ErrVersion, s.Version, stateVersion)
	case s.Version > s.oldestVersion():
		return fmt.Errorf("%w: the resume state has version %d, but neither its view nor its start", kv.ErrVersion, s.Version)
	case s.Version != s.oldestVersion() || s.Snapshot == nil || s.Batch < 0 || s.Start < 0 || s.Start > 0 && s.ByShard:
		return errors.New("the state is not one that a batch gave")
	case s.Size < 1 || s.Ranks < 1 || s.Ranks > maxSplit || s.Size > maxSplit && s.Last == PadLast:
		return fmt.Errorf("the state has batch size %d and %d ranks, which no batch gives", s.Size, s.Ranks)
	}
	if err := cmp.Or(same("Size", o.Size, s.Size), same("Ranks", o.Ranks, s.Ranks)); err != nil && s.ByShard {
		return fmt.Errorf("%w: a by-shard epoch deals out its shards when it begins, so these can change only between epochs", err)
	}
	return cmp.Or(
		same("Shuffle", o.Shuffle, s.Shuffle), same("ByShard", o.ByShard, s.ByShard), same("Mix", o.Mix, s.Mix),
		same("Seed", o.Seed, s.Seed), same("Epoch", o.Epoch, s.Epoch), same("Last", o.Last, s.Last),
	)
}

// order returns this rank's order over shards of those counts. If the options
// change the ranks or the size, it first turns the batches that s has done into
// a count of records.
func (o *BatchOptions) order(s *State, counts []int) (*shuffle.Order, error) {
	if saved := o.Resume; saved != nil {
		if total := sum(counts); saved.Start > total {
			return nil, fmt.Errorf("cannot resume after record %d of %d", saved.Start, total)
		}
		// The State may be another rank's, which can have one batch more.
		before := saved.order(counts, min(o.Rank, saved.Ranks-1))
		if saved.Batch > before.Batches()+1 {
			return nil, fmt.Errorf("cannot resume after batch %d of %d", saved.Batch, before.Batches())
		}
		if s.Size == saved.Size && s.Ranks == saved.Ranks {
			return before, nil
		}
		s.Start, s.Batch = before.Done(saved.Batch), 0
	}
	s.Version = s.oldestVersion()
	return s.order(counts, o.Rank), nil
}

func (s *State) order(counts []int, rank int) *shuffle.Order {
	return shuffle.New(shuffle.Config{
		Counts: counts, Shuffle: s.Shuffle, ByShard: s.ByShard, Mix: s.Mix, Seed: s.Seed, Epoch: s.Epoch,
		Rank: rank, Ranks: s.Ranks, Size: s.Size, Last: shuffle.Last(s.Last), Start: s.Start,
	})
}

func sum(counts []int) (total int) {
	for _, n := range counts {
		total += n
	}
	return total
}

func same[T comparable](name string, option, saved T) error {
	var unset T
	if option != unset && option != saved {
		return fmt.Errorf("the options have %s %v, but the state has %v", name, option, saved)
	}
	return nil
}
