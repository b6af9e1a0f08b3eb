package selfplay

import (
	"context"
	"fmt"

	"github.com/larderdb/larder/replay"
)

// ErrEmpty means that no position in the replay window is eligible. More games
// may change that: see [Dataset.Wait].
var ErrEmpty = replay.ErrEmpty

// Sampler draws batches from the newest positions of a [Dataset], with replacement. The
// same games, options and calls give the same batches. It is a [replay.Sampler] whose
// batches are laid out for a board game.
type Sampler struct {
	*replay.Sampler
	builder builder
}

// NewSampler returns a Sampler that follows the Dataset as it is refreshed.
func (d *Dataset) NewSampler(o SamplerOptions) (*Sampler, error) {
	if err := o.validate(); err != nil {
		return nil, fmt.Errorf("%s: %w", d.path, err)
	}
	s := &Sampler{builder: builder{dataset: d, symmetry: o.Symmetry, packed: o.Packed, dense: o.Dense, memory: o.Memory}}
	var err error
	s.Sampler, err = d.steps.NewSampler(context.Background(), replay.SamplerOptions{
		Size: o.Size, Seed: o.Seed, Window: o.Window, Growth: o.Growth, Generations: o.Generations, Filter: o.filter(),
		MaxReuse: o.MaxReuse, Weights: o.Weights, Priorities: o.Priorities, History: o.History, Unroll: o.Unroll,
		Transform: s.builder.build, Memory: o.Memory, Resume: o.Resume, CatchUp: o.CatchUp,
	})
	if err != nil {
		return nil, err
	}
	return s, nil
}

// Next returns a batch, which is valid until the next call, or [ErrEmpty]. With MaxReuse
// it may first wait for new games, until ctx ends. A call that fails uses up no draws.
func (s *Sampler) Next(ctx context.Context) (*Batch, error) {
	if _, err := s.Sampler.Next(ctx); err != nil {
		return nil, err
	}
	return &s.builder.lent, nil
}

// Resize changes the window from the next batch on. Zero means all positions.
func (s *Sampler) Resize(window int) error { return s.Sampler.Resize(window) }
