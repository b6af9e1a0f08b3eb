package reader

import (
	"context"
	"fmt"
	"iter"
	"math"
	"slices"
)

// Batches yields one epoch, as [Dataset.Batches] does.
//
// A State resumes on a View that was made in the same way, from datasets that still
// have the State's records, even if they have grown. On any other the error matches
// [ErrOtherView] or [ErrSnapshot].
//
// ByShard needs a View whose records come shard after shard: not a mix, nor a
// subset whose numbers fall.
func (v *View) Batches(ctx context.Context, options BatchOptions) iter.Seq2[*Batch, error] {
	return batches(ctx, v, options)
}

// Plan is [Dataset.Plan] for the View.
func (v *View) Plan(ctx context.Context, options BatchOptions) (State, int, error) {
	return plan(ctx, v, options)
}

func (v *View) begin(ctx context.Context, e *epoch) (err error) {
	n, err := v.nodeFor(ctx, &e.state)
	if err != nil {
		return err
	}
	defer func() {
		if err != nil {
			n.Unref()
		}
	}()

	if e.counts = []int{n.len()}; e.state.ByShard {
		if e.counts = n.shardCounts(); e.counts == nil {
			return fmt.Errorf("%s: cannot read %s by shard, since its records do not come shard after shard", n.path(), n.name)
		}
	}
	// Each epoch of a mix is the next stretch of its endless sequence.
	first := 0
	if n.endless {
		if e.state.Epoch >= math.MaxInt/2/n.len() {
			return fmt.Errorf("%s: epoch %d is too high for a mix of %d records", n.path(), e.state.Epoch, n.len())
		}
		first = e.state.Epoch * n.len()
	}

	// The node keeps its first dataset open, and the epoch keeps the node.
	e.version, e.schema, e.close = n.datasets[0].pinned.current.Load(), n.schema(), n.Unref
	e.fill = func(_ context.Context, b *Batch, numbers []int) error { return n.gather(b, numbers, first) }
	e.state.Snapshot, e.state.View = Snapshot{}, &ViewState{Name: n.name, Digest: n.digest, Snapshots: n.snapshots()}
	return nil
}

func (n *node) snapshots() []Snapshot {
	snapshots := make([]Snapshot, len(n.datasets))
	for i, d := range n.datasets {
		snapshots[i] = d.snapshot
	}
	return snapshots
}

// nodeFor returns the records that s names, or the View's own if it names none.
// The caller unrefs the result.
func (v *View) nodeFor(ctx context.Context, s *State) (*node, error) {
	n, err := v.node(ctx)
	if err != nil || s.Snapshot == nil {
		return n, err
	}
	defer n.Unref()
	other := func(reason string, args ...any) error {
		return fmt.Errorf("%s: cannot resume: %w: %s", v.path(), ErrOtherView, fmt.Sprintf(reason, args...))
	}
	switch {
	case s.View == nil:
		return nil, other("it is of a whole dataset, and this is %s", n.name)
	case s.View.Name != n.name:
		return nil, other("it is of %.200q, and this is %s", s.View.Name, n.name)
	case len(s.View.Snapshots) != len(n.datasets) || slices.ContainsFunc(s.View.Snapshots, func(s Snapshot) bool { return s == nil }):
		return nil, other("it lacks a snapshot for each dataset of %s", n.name)
	}
	found, err := v.nodeAt(ctx, s.View.Snapshots)
	if err == nil && found.digest != s.View.Digest {
		found.Unref()
		return nil, other("this %s has other records, because it was made with other arguments or its records were changed", n.name)
	}
	return found, err
}

// nodeAt returns the View as it would have been made from other snapshots. The
// caller holds a reference to v.root, and unrefs the result.
func (v *View) nodeAt(ctx context.Context, snapshots []Snapshot) (*node, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.earlier != nil && v.earlier.isAt(snapshots) {
		v.earlier.Ref()
		return v.earlier, nil
	}
	n, err := v.root.remake(ctx, snapshots)
	if err == nil && n != v.root && !v.closed.Load() {
		n.Ref()
		v.setEarlier(n)
	}
	return n, err
}

// setEarlier takes over a reference to n, which may be nil. v.mu must be held.
func (v *View) setEarlier(n *node) {
	if v.earlier != nil {
		v.earlier.Unref()
	}
	v.earlier = n
}

func (n *node) isAt(snapshots []Snapshot) bool {
	return slices.EqualFunc(n.snapshots(), snapshots, slices.Equal)
}

// remake follows the node's recipes again, with a snapshot for each of its
// datasets. The caller unrefs the result.
func (n *node) remake(ctx context.Context, snapshots []Snapshot) (*node, error) {
	if n.isAt(snapshots) {
		n.Ref()
		return n, nil
	}
	if n.inputs == nil {
		return n.datasets[0].origin.nodeAt(ctx, snapshots[0])
	}
	var inputs []*node
	defer func() { unrefAll(inputs) }()
	for _, old := range n.inputs {
		input, err := old.remake(ctx, snapshots[:len(old.datasets)])
		if err != nil {
			return nil, err
		}
		inputs, snapshots = append(inputs, input), snapshots[len(old.datasets):]
	}
	nodes, err := n.recipe.nodes(ctx, inputs)
	if err != nil {
		return nil, fmt.Errorf("cannot resume on the state's records: %w", err)
	}
	defer unrefAll(nodes)
	nodes[n.output].Ref()
	return nodes[n.output], nil
}
