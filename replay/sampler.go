package replay

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"sync"

	"github.com/larderdb/larder/internal/dataset/timeline"
	"github.com/larderdb/larder/reader"
)

// Sampler draws batches, with replacement, from the newest steps of a [Dataset]. The
// same episodes, options and calls give the same batches.
type Sampler struct {
	dataset *Dataset

	// mu guards all that follows. Next lets go of it while it waits for steps, so that
	// priorities can be updated and a state saved meanwhile.
	mu      sync.Mutex
	options SamplerOptions
	changes Changes // to the options, since the Sampler was made
	random  generator

	// The window is that of view, which is nil if the window must be found anew. The
	// Sampler has no reference to the view, and only compares it with the current one.
	view        *view
	window      *window
	hasEligible bool // the window is known to have a step that can be drawn
	// restored is the window as a state gave it, or nil. It counts until the Dataset has
	// had more than so many refreshes.
	restored  []Range
	refreshes int64

	masses  *masses // nil if draws are uniform
	highest float64 // priority
	credit  float64 // in samples
	// produced is how many steps have been added to the credit.
	produced int

	// The readers are made once the dataset has steps, and so a schema.
	finder  *timeline.Finder
	steps   *sequences
	returns *returns      // nil without Returns
	weight  *number       // nil without Weights
	judged  *reader.Batch // nil if every step is eligible
	keys    *reader.Batch
	endings endings
	headers headerCache

	draws    draws
	powers   []float64
	rows     []int
	eligible []bool
	batch    Batch
	lent     Batch // the caller's copy, so that changes to its members do no harm
}

// NewSampler returns a Sampler that follows the Dataset as it is refreshed. The
// context governs only the resuming of a state.
func (d *Dataset) NewSampler(ctx context.Context, options SamplerOptions) (*Sampler, error) {
	s := &Sampler{dataset: d, options: options.clone(), random: generator(options.Seed), window: newWindow(nil), highest: 1}
	if err := options.validate(); err != nil {
		return nil, s.fail(err)
	}
	if options.Resume != nil {
		if err := s.resume(ctx, options.Resume, options.CatchUp); err != nil {
			return nil, err
		}
	}
	v, err := d.ref()
	if err != nil {
		return nil, err
	}
	defer v.Unref()
	if err := s.bind(v); err != nil {
		return nil, err
	}
	return s, nil
}

// fail names the dataset in an error.
func (s *Sampler) fail(err error) error { return fmt.Errorf("%s: %w", s.dataset.path, err) }

// bind makes the readers for v, and so checks the options against its schema.
func (s *Sampler) bind(v *view) error {
	if s.finder == nil || s.finder.Timeline != v.Timeline {
		s.finder = v.Finder()
	}
	if s.steps != nil || v.Records.Len() == 0 {
		return nil
	}
	o := &s.options
	steps, err := v.newSequences(o, o.Fields, o.Unroll, o.Convert)
	if err != nil {
		return err
	}
	if o.Memory != nil && steps.Length == 1 {
		steps.decodeDirectly(o.Convert)
	}
	if o.Returns != nil {
		if s.returns, err = v.newReturns(o); err != nil {
			return err
		}
		s.judged = reader.NewBatch([]string{}, nil)
	}
	if o.Filter != nil {
		s.judged = reader.NewBatch(append([]string{}, o.Filter.Fields...), nil)
	}
	if o.Weights != nil {
		if s.weight, err = v.newNumber(o.Weights.Field, o.Weights.Element); err != nil {
			return s.fail(fmt.Errorf("the weights: %w", err))
		}
	}
	s.steps, s.keys = steps, reader.NewBatch([]string{}, nil)
	return nil
}

// maxRetries is how often Next refreshes and starts again, when a shard has been pruned
// before it was first read.
const maxRetries = 3

// Next returns a batch, which is valid until the next call, or [ErrEmpty]. With MaxReuse
// it may first wait for new steps, until ctx ends. A call that fails uses up no draws
// and no credit.
func (s *Sampler) Next(ctx context.Context) (*Batch, error) {
	for retries := 0; ; {
		batch, awaited, err := s.tryNext(ctx)
		switch {
		case errors.Is(err, reader.ErrSnapshot) && errors.Is(err, fs.ErrNotExist) && retries < maxRetries:
			retries++
			err = s.dataset.Refresh(ctx)
		case err == nil && batch == nil:
			err = s.dataset.Wait(ctx, max(awaited-s.dataset.live.Produced(), 0))
		default:
			return batch, err
		}
		if err != nil {
			return nil, err
		}
	}
}

// tryNext returns a batch, or else what [Dataset.Produced] must reach to pay for one.
func (s *Sampler) tryNext(ctx context.Context) (batch *Batch, awaited int, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	v, err := s.follow(ctx)
	if err != nil {
		return nil, 0, err
	}
	defer v.Unref()
	if lacking := s.lacking(); lacking > 0 {
		return nil, s.produced + lacking, nil
	}
	before := s.random
	if err = ctx.Err(); err == nil {
		err = s.fill(ctx, v)
	}
	s.lent = s.batch
	if err == nil && s.options.Transform != nil {
		err = s.options.Transform(&s.lent)
	}
	if err != nil {
		s.random = before
		return nil, 0, err
	}
	if s.options.MaxReuse > 0 {
		s.credit -= float64(s.options.Size)
	}
	return &s.lent, 0, nil
}

// Lacking returns how many more steps must be produced, and the Dataset refreshed,
// before Next would not wait. It is 0 without MaxReuse.
func (s *Sampler) Lacking(ctx context.Context) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	v, err := s.follow(ctx)
	if err != nil {
		return 0, err
	}
	defer v.Unref()
	return s.lacking(), nil
}

func (s *Sampler) lacking() int {
	short := float64(s.options.Size) - s.credit
	if s.options.MaxReuse == 0 || short <= 0 {
		return 0
	}
	return int(min(math.Ceil(short/s.options.MaxReuse), math.MaxInt32))
}

// follow moves the window, the masses and the credit on to the Dataset's current view,
// and returns that with a reference. After an error they are as they were. It needs s.mu.
func (s *Sampler) follow(ctx context.Context) (*view, error) {
	refreshes := s.dataset.refreshes.Load()
	v, err := s.dataset.ref()
	if err != nil {
		return nil, err
	}
	if err = s.bind(v); err == nil && (v != s.view || s.restored != nil && refreshes != s.refreshes) {
		err = s.moveTo(ctx, v)
	}
	if err != nil {
		v.Unref()
		return nil, err
	}
	return v, nil
}

func (s *Sampler) moveTo(ctx context.Context, v *view) error {
	o, size := &s.options, v.Records.Len()
	if o.Growth != nil {
		size = min(size, o.Growth.Size(o.Window, v.produced))
	} else if o.Window > 0 {
		size = min(size, o.Window)
	}
	w, err := v.window(ctx, size, o.Generations)
	if err == nil {
		err = s.adopt(ctx, v, w)
	}
	if err != nil {
		return err
	}
	if o.MaxReuse > 0 {
		earned := float64(o.MaxReuse * float64(max(v.produced-s.produced, 0))) // not fused with the sum
		s.credit = min(s.credit+earned, max(o.MaxReuse*float64(size), float64(o.Size)))
	}
	s.produced, s.restored = v.produced, nil
	return nil
}

// adopt makes w, a window of v, the one to draw from.
func (s *Sampler) adopt(ctx context.Context, v *view, w *window) error {
	if s.options.Priorities != nil || s.options.Weights != nil {
		m, err := newMasses(w, s.masses, s.newWeigher(ctx, v))
		if err != nil {
			return err
		}
		s.masses = m
	}
	s.view, s.window, s.hasEligible = v, w, false
	return nil
}

// Resize changes the Window from the next batch on.
func (s *Sampler) Resize(window int) error { return s.change(Changes{Window: &window}) }

// SetGenerations changes the Generations from the next batch on.
func (s *Sampler) SetGenerations(g Generations) error { return s.change(Changes{Generations: &g}) }

// SetBeta changes the Beta of the [Priorities], which usually rises to 1 over a run.
func (s *Sampler) SetBeta(beta float64) error { return s.change(Changes{Beta: &beta}) }

// change applies the changes that are set, if they leave the options valid.
func (s *Sampler) change(c Changes) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	o, all, moved := s.options, s.changes, false
	if c.Window != nil {
		moved = o.Window != *c.Window
		o.Window, all.Window = *c.Window, clonePointer(c.Window)
	}
	if c.Generations != nil {
		moved = moved || o.Generations == nil || *o.Generations != *c.Generations
		o.Generations = clonePointer(c.Generations)
		all.Generations = o.Generations
	}
	if c.Beta != nil {
		if o.Priorities == nil {
			return s.fail(errNoPriorities)
		}
		o.Priorities = clonePointer(o.Priorities)
		o.Priorities.Beta, all.Beta = *c.Beta, clonePointer(c.Beta)
	}
	if err := o.validate(); err != nil {
		return s.fail(err)
	}
	s.options, s.changes = o, all
	if moved {
		s.view = nil
	}
	return nil
}
