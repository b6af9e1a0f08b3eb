package reader

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/internal/sys/refs"
	"github.com/larderdb/larder/kv"
)

// ErrOtherView means that a [State] was taken from another view or dataset than
// the one that is asked to resume it.
var ErrOtherView = errors.New("the state is of another view")

// Source is a [Dataset] or a [View]: what a trainer reads, and what views are made
// of. No other type implements it, and it may gain methods.
type Source interface {
	Len() int
	Schema() format.Schema
	Metadata() map[string]string
	At(i int) (Record, error)
	Key(i int) (string, error)
	Get(key string) (Sample, error)
	Scan(prefix string) iter.Seq2[Record, error]
	Gather(b *Batch, numbers []int) error
	Lookup(b *Batch, keys []string) error
	Batches(ctx context.Context, options BatchOptions) iter.Seq2[*Batch, error]
	Plan(ctx context.Context, options BatchOptions) (State, int, error)
	Close() error

	// path is for messages.
	path() string
	// check returns an error if the Source is closed.
	check() error
	// node returns the present records. The caller unrefs it.
	node(ctx context.Context) (*node, error)
	// begin readies an epoch.
	begin(ctx context.Context, e *epoch) error
}

// View is records of one or more datasets, chosen and arranged without copying
// any. [Subset], [Matching], [Split], [Mix], [Balance], [Join] and [Select] make one
// from datasets or other views. It numbers its records from 0, and it is safe for
// concurrent use.
//
// A View has the records that its datasets had when it was made. To take in newer
// ones, refresh them and make it again. It needs its datasets to stay open, but
// not the views that it was made from.
type View struct {
	root   *node
	closed atomic.Bool

	// mu guards what follows, which is kept because making it reads every record.
	mu sync.Mutex
	// keys is nil until a record is asked for by its key.
	keys keyIndex
	// earlier is root over the snapshots that a State last asked for, or nil.
	earlier *node
}

// node is one step in the making of a view: a pinned dataset, or an arrangement
// of other nodes. It never changes.
type node struct {
	refs.Count // a node holds a reference to each of its inputs
	arrangement
	inputs []*node
	// name and digest are those of [ViewState].
	name, digest string
	// datasets lists the pinned datasets below the node, from left to right.
	datasets []*pinnedDataset
	// endless is set in a mix, which has other records in each epoch.
	endless bool
	// recipe made the node, as its output number.
	recipe recipe
	output int
}

// arrangement is what each kind of node does in its own way.
type arrangement interface {
	len() int
	// schema is nil if nothing has been written yet.
	schema() *codebook
	// fill fills b with records, and may overwrite their numbers. Those of a mix
	// go on past len, into later epochs.
	fill(b *Batch, numbers []int) error
	// shardCounts returns how many records come from each shard of the first dataset
	// in turn, or nil if they do not come shard after shard.
	shardCounts() []int
	// describe writes all that decides the records, given the inputs.
	describe(w io.Writer)
}

// recipe makes views from inputs. It is kept, so that it can make them again from
// the snapshots of a State.
type recipe struct {
	name    string
	arrange func(ctx context.Context, inputs []*node) ([]arrangement, error)
}

// views applies the recipe to the sources' present records.
func (r recipe) views(ctx context.Context, sources ...Source) ([]*View, error) {
	var inputs []*node
	defer func() { unrefAll(inputs) }()
	for i, source := range sources {
		if source == nil || source == (*Dataset)(nil) || source == (*View)(nil) {
			return nil, fmt.Errorf("%s: source %d is nil", r.name, i)
		}
		input, err := source.node(ctx)
		if err != nil {
			return nil, err
		}
		inputs = append(inputs, input)
	}
	nodes, err := r.nodes(ctx, inputs)
	views := make([]*View, len(nodes))
	for i, n := range nodes {
		views[i] = &View{root: n}
	}
	return views, err
}

// view is views for a recipe that makes one.
func (r recipe) view(ctx context.Context, sources ...Source) (*View, error) {
	views, err := r.views(ctx, sources...)
	if err != nil {
		return nil, err
	}
	return views[0], nil
}

// nodes applies the recipe. The caller unrefs the results.
func (r recipe) nodes(ctx context.Context, inputs []*node) ([]*node, error) {
	arrangements, err := r.arrange(ctx, inputs)
	if err != nil {
		return nil, err
	}
	var names, digests []string
	var datasets []*pinnedDataset
	for _, input := range inputs {
		names, digests = append(names, input.name), append(digests, input.digest)
		datasets = append(datasets, input.datasets...)
	}
	nodes := make([]*node, len(arrangements))
	for i, a := range arrangements {
		hash := sha256.New()
		_, _ = fmt.Fprintln(hash, r.name, strings.Join(digests, " "))
		a.describe(hash)
		nodes[i] = &node{
			arrangement: a, endless: isEndless(a), inputs: inputs, datasets: datasets, recipe: r, output: i,
			name: r.name + "(" + strings.Join(names, ", ") + ")", digest: fmt.Sprintf("%.16x", hash.Sum(nil)),
		}
		for _, input := range inputs {
			input.Ref()
		}
		nodes[i].Init(func() { unrefAll(inputs) })
	}
	return nodes, nil
}

func unrefAll(nodes []*node) {
	for _, n := range nodes {
		n.Unref()
	}
}

// pinnedDataset is the arrangement at the bottom of every view.
type pinnedDataset struct {
	// origin is the dataset that the user gave, from which other snapshots are pinned.
	origin, pinned *Dataset
	snapshot       Snapshot
}

func (d *Dataset) node(ctx context.Context) (*node, error) { return d.nodeAt(ctx, nil) }

func (d *Dataset) nodeAt(ctx context.Context, snapshot Snapshot) (*node, error) {
	pinned, err := d.Pin(ctx, snapshot)
	if err != nil {
		return nil, err
	}
	if snapshot == nil {
		snapshot = pinned.Snapshot()
	}
	p := &pinnedDataset{origin: d, pinned: pinned, snapshot: slices.Clone(snapshot)}
	n := &node{arrangement: p, name: "dataset", digest: "dataset", datasets: []*pinnedDataset{p}}
	n.Init(func() { _ = pinned.Close() }) // closing a pinned dataset cannot fail
	return n, nil
}

func (p *pinnedDataset) len() int                           { return p.pinned.Len() }
func (p *pinnedDataset) schema() *codebook                  { return p.pinned.current.Load().schema }
func (p *pinnedDataset) fill(b *Batch, numbers []int) error { return p.pinned.Gather(b, numbers) }
func (p *pinnedDataset) shardCounts() []int                 { return p.pinned.Snapshot().counts() }
func (p *pinnedDataset) describe(io.Writer)                 {}

// pathOf names the nodes' datasets, for messages.
func pathOf(nodes ...*node) string {
	var paths []string
	for _, n := range nodes {
		for _, d := range n.datasets {
			if path := d.origin.path(); !slices.Contains(paths, path) {
				paths = append(paths, path)
			}
		}
	}
	return strings.Join(paths, " and ")
}

func (n *node) path() string { return pathOf(n) }

func (v *View) path() string { return v.root.path() }

func (v *View) check() error {
	if v.closed.Load() {
		return fmt.Errorf("%s: the view: %w", v.path(), kv.ErrClosed)
	}
	for _, d := range v.root.datasets {
		if err := d.pinned.check(); err != nil {
			return err
		}
	}
	return nil
}

func (v *View) node(context.Context) (*node, error) {
	for {
		if err := v.check(); err != nil {
			return nil, err
		}
		if v.root.TryRef() { // it fails only after a Close that check will now see
			return v.root, nil
		}
	}
}

// Close lets go of the View's shards, so that pruned ones are freed. Closing its
// datasets does that too. It is safe to call twice, and on nil.
func (v *View) Close() error {
	if v == nil || v.closed.Swap(true) {
		return nil
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	v.setEarlier(nil)
	v.root.Unref()
	return nil
}
