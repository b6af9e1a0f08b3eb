package replay

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/larderdb/larder/kv"
	"github.com/larderdb/larder/reader"
)

// Limits on a batch.
const (
	// MaxBatchRows is the most rows in a batch: its size times its steps.
	MaxBatchRows = 1 << 24
	// MaxBatchBytes is the most bytes in those of its fields that have a fixed size.
	MaxBatchBytes = 1 << 34
)

// SamplerOptions say what a [Sampler] draws, and in what form. Only Size is needed.
type SamplerOptions struct {
	// Size is the number of samples in a batch.
	Size int
	// Seed fixes the draws. Give each rank its own.
	Seed uint64

	// Window is how many of the newest steps to draw from, counted before any is left
	// out. Zero means all. With Growth it is the size to start from.
	Window int
	Growth *Growth
	// Generations leaves out the episodes of all others.
	Generations *Generations
	// Filter leaves out the steps that it does not keep.
	Filter *Filter
	// MaxReuse, unless it is zero, is how many samples each new step pays for. Once
	// they are spent, [Sampler.Next] refreshes the Dataset and waits for more steps. No
	// more is saved up than the steps of one window pay for, or than one batch costs.
	MaxReuse float64

	// Weights and Priorities make some steps likelier than others. With both, a step's
	// weight is its first priority.
	Weights    *Weights
	Priorities *Priorities

	// History and Unroll add so many steps before and after the one that is drawn.
	History, Unroll int
	// Returns adds n-step returns.
	Returns *Returns
	// Fields are the fields to read, or nil for all. Convert changes those that it names.
	Fields  []string
	Convert map[string]reader.Conversion
	// Transform may change each batch in place before Next returns it. It must not call
	// the Sampler. Its error is that of Next.
	Transform func(*Batch) error
	// Memory, unless it is nil, is asked during each Next for room for some of the batch's
	// large arrays. That saves copying them, if they must end up in memory that is pinned
	// for a GPU or shared with another process. What it gives may hold anything. If that
	// is too short, or not aligned to 8 bytes, the Sampler uses memory of its own.
	Memory func(bytes int) []byte

	// Resume goes on from a [Sampler.State], in place of the Seed. Until the Dataset is
	// next refreshed, the Sampler draws just the batches that the saved one would have.
	// If steps of its window are gone, the error matches [reader.ErrSnapshot].
	Resume *State
	// CatchUp takes the present window at once, so that Resume needs none of the old
	// steps. The credit carries over, as do the priorities of the steps that are left.
	CatchUp bool
}

// Growth makes the window grow with [Dataset.Produced], as KataGo's does. Past
// m = Window steps, the window of N steps is m + Rate((N-m+s)^a - s^a) / (a s^(a-1)),
// where a is the Exponent and s the Scale.
type Growth struct {
	// Exponent is above 0 and at most 1. KataGo's is 0.65.
	Exponent float64 `json:"exponent"`
	// Rate is what each new step adds to the window at first. KataGo's is 0.4.
	Rate float64 `json:"rate"`
	// Scale is about how many steps the first rate lasts for. Zero means Window.
	Scale int `json:"scale"`
	// Max, unless it is zero, is the size at which the window stops growing.
	Max int `json:"max"`
}

// Size returns the window that starts at a size, once so many steps have been produced.
func (g Growth) Size(start, produced int) int {
	if produced <= start {
		return start
	}
	a, s := g.Exponent, float64(cmp.Or(g.Scale, start))
	grown := g.Rate * (math.Pow(float64(produced-start)+s, a) - math.Pow(s, a)) / (a * math.Pow(s, a-1))
	size := start + int(min(grown, float64(produced-start)))
	if g.Max > 0 {
		return min(size, max(g.Max, start))
	}
	return size
}

// Generations is the range of generations from First up to and including Last.
type Generations struct {
	First int64 `json:"first"`
	Last  int64 `json:"last"`
}

// Filter chooses steps.
type Filter struct {
	// Fields are those that Keep looks at. It may look at keys too.
	Fields []string
	// Keep judges record i. It must always give the same answer for a step.
	Keep func(steps *reader.Batch, i int) bool
}

// Weights draw each step in proportion to a number that is stored with it, and make no
// correction for that. A weight that is negative, infinite or NaN is an error.
type Weights struct {
	// Field is a numeric field, and Element the weight's place in it, in C order. For
	// self-play games it may name a scalar, such as "kdl_policy", which counts as 0
	// where it is negative or not finite.
	Field   string `json:"field"`
	Element int    `json:"element"`
	// Share, unless it is zero, keeps each episode as likely as in a uniform draw. This
	// share of its weight is spread by the field, and the rest evenly. KataGo's is 0.5.
	Share float64 `json:"share"`
}

// Priorities draw a step of priority p in proportion to its mass, (p + Epsilon)^Alpha.
// Its importance weight is (mass / the least mass in the window)^-Beta. A step that
// enters the window gets the highest priority so far, which starts at 1.
type Priorities struct {
	Alpha   float64 `json:"alpha"`
	Beta    float64 `json:"beta"`
	Epsilon float64 `json:"epsilon"`
}

// Returns are sums of discounted rewards over N steps, from the one that is drawn. The
// last step of an episode that was cut short is there to bootstrap from: its reward is
// in no sum, and it is not drawn.
type Returns struct {
	// Field holds each step's reward, a single number.
	Field string `json:"field"`
	N     int    `json:"n"`
	// Discount is from 0 to 1.
	Discount float64 `json:"discount"`
	// Next are the fields of [Batch].Next, or nil for those of the batch.
	Next []string `json:"next"`
}

// clone returns options that share nothing that the caller may change.
func (o *SamplerOptions) clone() SamplerOptions {
	c := *o
	c.Growth, c.Generations, c.Filter = clonePointer(o.Growth), clonePointer(o.Generations), clonePointer(o.Filter)
	c.Weights, c.Priorities, c.Returns = clonePointer(o.Weights), clonePointer(o.Priorities), clonePointer(o.Returns)
	c.Fields, c.Convert = slices.Clone(o.Fields), maps.Clone(o.Convert)
	c.Resume, c.CatchUp = nil, false
	return c
}

func clonePointer[T any](p *T) *T {
	if p == nil {
		return nil
	}
	return new(*p)
}

func (o *SamplerOptions) validate() error {
	switch {
	case o.Size < 1:
		return fmt.Errorf("batch size %d is not positive", o.Size)
	case o.Window < 0:
		return fmt.Errorf("window %d is negative", o.Window)
	case o.History < 0:
		return fmt.Errorf("history %d is negative", o.History)
	case o.Unroll < 0:
		return fmt.Errorf("unroll %d is negative", o.Unroll)
	case o.Filter != nil && o.Filter.Keep == nil:
		return errors.New("the filter has no Keep function")
	case o.CatchUp && o.Resume == nil:
		return errors.New("catching up needs a state to resume")
	case o.Generations != nil && o.Generations.First > o.Generations.Last:
		return fmt.Errorf("there are no generations from %d to %d", o.Generations.First, o.Generations.Last)
	}
	return cmp.Or(
		checkRows(o.Size, o.History, o.Unroll), inRange("the reuse limit", o.MaxReuse, math.MaxFloat32),
		o.Growth.validate(o.Window), o.Weights.validate(), o.Priorities.validate(), o.Returns.validate(o.Size),
	)
}

// checkRows limits a batch whose samples have steps before and after the one drawn.
func checkRows(size, before, after int) error {
	const most = 1 << 30 // so that the product cannot overflow
	if rows := int64(min(size, most)) * (int64(min(before, most)) + 1 + int64(min(after, most))); rows > MaxBatchRows {
		return &kv.LimitError{What: "batch row count", Size: rows, Limit: MaxBatchRows}
	}
	return nil
}

// inRange returns an error unless a value is from 0 to most.
func inRange(name string, value, most float64) error {
	switch {
	case value >= 0 && value <= most:
		return nil
	case most == math.MaxFloat32:
		return fmt.Errorf("%s is %v, but must be finite and not negative", name, value)
	}
	return fmt.Errorf("%s is %v, but must be from 0 to %v", name, value, most)
}

func (g *Growth) validate(window int) error {
	switch {
	case g == nil:
		return nil
	case window == 0:
		return errors.New("growth needs a window to start from")
	case !(g.Exponent > 0 && g.Exponent <= 1):
		return fmt.Errorf("the growth's exponent is %v, but must be above 0 and at most 1", g.Exponent)
	case g.Scale < 0 || g.Max < 0:
		return fmt.Errorf("the growth's scale and maximum are %d and %d, but must not be negative", g.Scale, g.Max)
	}
	return inRange("the growth's rate", g.Rate, math.MaxFloat32)
}

func (w *Weights) validate() error {
	switch {
	case w == nil:
		return nil
	case w.Element < 0:
		return fmt.Errorf("the weights' element, %d, is negative", w.Element)
	}
	return inRange("the weights' share", w.Share, 1)
}

func (p *Priorities) validate() error {
	if p == nil {
		return nil
	}
	return cmp.Or(inRange("alpha", p.Alpha, math.MaxFloat32), inRange("beta", p.Beta, math.MaxFloat32), inRange("epsilon", p.Epsilon, math.MaxFloat32))
}

func (r *Returns) validate(size int) error {
	switch {
	case r == nil:
		return nil
	case r.N < 1:
		return fmt.Errorf("a return must be over at least one step, not %d", r.N)
	}
	return cmp.Or(inRange("the discount", r.Discount, 1), checkRows(size, 0, r.N-1))
}
