package replay

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/larderdb/larder/kv"
	"github.com/larderdb/larder/reader"
)

// stateVersion numbers the layout of a State and the definition of the draws.
const stateVersion = 1

// State is what [SamplerOptions].Resume goes on from. It holds no path, and names only
// the steps of the window. Save it as JSON, which Python reads and writes too.
type State struct {
	Version int `json:"version"`
	// Random is the Seed with which a new Sampler would make the same draws.
	Random uint64 `json:"random"`
	// Window is the steps that were being drawn from, in order.
	Window []Range `json:"window"`
	// Credit is the samples that were left under MaxReuse, once Produced steps had paid.
	Credit   float64 `json:"credit"`
	Produced int     `json:"produced"`
	// Changes replace the options of the Sampler that resumes.
	Changes Changes `json:"changes"`
	// Priorities is nil for a Sampler without them.
	Priorities *SavedPriorities `json:"priorities,omitempty"`
}

// Changes are the options that were changed after a Sampler was made. The rest are nil.
type Changes struct {
	Window      *int         `json:"window,omitempty"`
	Generations *Generations `json:"generations,omitempty"`
	Beta        *float64     `json:"beta,omitempty"`
}

// SavedPriorities are the priorities in a State.
type SavedPriorities struct {
	// Alpha and Epsilon gave the masses, and so cannot change.
	Alpha   float64 `json:"alpha"`
	Epsilon float64 `json:"epsilon"`
	Highest float64 `json:"highest"`
	// Masses has a little-endian float32 for each step of the window.
	Masses []byte `json:"masses"`
}

const massSize = 4

// State returns what resumes the Sampler at its next batch.
func (s *Sampler) State(ctx context.Context) (State, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	v, err := s.follow(ctx)
	if err != nil {
		return State{}, err
	}
	defer v.Unref()
	state := State{
		Version: stateVersion, Random: uint64(s.random), Window: append([]Range{}, s.window.ranges...), Credit: s.credit, Produced: s.produced,
		Changes: Changes{clonePointer(s.changes.Window), clonePointer(s.changes.Generations), clonePointer(s.changes.Beta)},
	}
	copy(state.Window, s.restored)
	if p := s.options.Priorities; p != nil {
		saved := make([]byte, 0, massSize*s.window.size)
		for _, page := range s.masses.pages {
			for _, mass := range page.masses[page.from:page.to] {
				saved = binary.LittleEndian.AppendUint32(saved, math.Float32bits(mass))
			}
		}
		state.Priorities = &SavedPriorities{Alpha: p.Alpha, Epsilon: p.Epsilon, Highest: s.highest, Masses: saved}
	}
	return state, nil
}

// resume takes over a state. Nobody else has the Sampler yet.
func (s *Sampler) resume(ctx context.Context, state *State, catchUp bool) error {
	if err := state.check(s.options.Priorities); err != nil {
		return s.fail(fmt.Errorf("the sampler's state: %w", err))
	}
	if err := s.change(state.Changes); err != nil {
		return err
	}
	s.random, s.credit, s.produced = generator(state.Random), state.Credit, state.Produced
	saved := append([]Range{}, state.Window...)
	if p := state.Priorities; p != nil {
		s.highest = p.Highest
		s.masses, _ = newMasses(newWindow(saved), nil, &unpacker{p.Masses}) // an unpacker cannot fail
	}
	if catchUp {
		return nil
	}
	err := s.restore(ctx, saved)
	if errors.Is(err, reader.ErrSnapshot) { // the state may be newer than the Dataset
		if err = s.dataset.Refresh(ctx); err == nil {
			err = s.restore(ctx, saved)
		}
	}
	return err
}

// restore finds the steps of a saved window among the present records.
func (s *Sampler) restore(ctx context.Context, saved []Range) error {
	s.refreshes = s.dataset.refreshes.Load()
	v, err := s.dataset.ref()
	if err != nil {
		return err
	}
	defer v.Unref()
	ranges, err := v.ranges()
	if err != nil {
		return err
	}
	all, present := newWindow(ranges), slices.Clone(saved)
	for i, r := range saved {
		first, ok := all.find(r.ID)
		if !ok || r.Steps > ranges[first.index].Steps-first.offset {
			return s.fail(fmt.Errorf("%w: steps of the saved window, from record %d on, have been pruned or deleted, or the state is another dataset's; "+
				"to go on without them, resume with the option to catch up", reader.ErrSnapshot, r.Record))
		}
		present[i].Record = all.record(first)
	}
	if err := s.bind(v); err != nil {
		return err
	}
	s.restored = saved
	return s.adopt(ctx, v, newWindow(present))
}

// check returns an error unless a Sampler with these priorities can resume the state.
func (state *State) check(p *Priorities) error {
	switch {
	case state.Version > stateVersion:
		return fmt.Errorf("%w: it has version %d, and this Larder reads up to %d; upgrade Larder", kv.ErrVersion, state.Version, stateVersion)
	case state.Version != stateVersion:
		return errors.New("it has no version")
	case !(state.Credit >= 0 && state.Credit <= math.MaxFloat64) || state.Produced < 0:
		return fmt.Errorf("a credit of %v after %d steps is impossible", state.Credit, state.Produced)
	}
	steps := 0
	for _, r := range state.Window {
		if r.ID < 0 || r.ID > math.MaxInt64-int64(max(r.Steps, 0)) || r.Record < 0 || r.Steps < 1 || r.Steps > state.Produced-steps {
			return fmt.Errorf("its window cannot have the range %+v", r)
		}
		steps += r.Steps
	}
	if state.Priorities == nil {
		return nil
	}
	return state.Priorities.check(p, steps)
}

func (saved *SavedPriorities) check(p *Priorities, steps int) error {
	switch {
	case p == nil:
		return errors.New("it has priorities, but the options have none")
	case p.Alpha != saved.Alpha || p.Epsilon != saved.Epsilon:
		return fmt.Errorf("its priorities have alpha %v and epsilon %v, but the options have %v and %v", saved.Alpha, saved.Epsilon, p.Alpha, p.Epsilon)
	case len(saved.Masses)%massSize != 0 || len(saved.Masses)/massSize != steps:
		return fmt.Errorf("it has %d bytes of masses for %d steps", len(saved.Masses), steps)
	case !(saved.Highest >= 0 && saved.Highest <= math.MaxFloat64):
		return fmt.Errorf("its highest priority is %v", saved.Highest)
	}
	rest := unpacker{saved.Masses}
	for i := range steps {
		if mass := rest.next(); mass != leftOut && !(mass >= 0 && mass <= math.MaxFloat32) {
			return fmt.Errorf("step %d of its window has the mass %v", i, mass)
		}
	}
	return nil
}

// unpacker is the filler that gives saved masses, in order.
type unpacker struct{ rest []byte }

func (u *unpacker) next() float32 {
	mass := math.Float32frombits(binary.LittleEndian.Uint32(u.rest))
	u.rest = u.rest[massSize:]
	return mass
}

func (u *unpacker) add(_ int, mass *float32) error {
	*mass = u.next()
	return nil
}

func (u *unpacker) flush() error { return nil }
