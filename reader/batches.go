package reader

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"runtime"
	"sync"

	"github.com/larderdb/larder/internal/dataset/shuffle"
)

// BatchOptions say which batches an epoch gives. Only Size is needed. The order
// depends on the dataset's snapshot and on the settings from Size to Last, and on
// nothing else.
type BatchOptions struct {
	// Size is the number of records in a batch.
	Size int
	// Shuffle gives the records in a random order, over the whole dataset unless
	// ByShard is set. It takes no memory for each record.
	Shuffle bool
	// ByShard finishes one shard before it starts the next, and gives each rank its
	// own shards. It is for remote datasets, whose shards it fetches ahead. Shuffle
	// then shuffles the shards, and the records within each.
	ByShard bool
	// Mix is how many shards at a time ByShard shuffles together. Zero means one.
	Mix int
	// Seed and Epoch choose the shuffle.
	Seed  uint64
	Epoch int
	// Ranks splits the epoch among that many readers, of which this is number Rank,
	// from 0. They must all have the same snapshot; see [Dataset.Pin].
	Rank, Ranks int
	// Last says how the epoch ends.
	Last Last

	// Fields names the fields to read. If it is empty, all are read.
	Fields []string
	// Convert says how to change fields, by name.
	Convert map[string]Conversion
	// Workers is how many goroutines read and decode batches ahead of the loop. With
	// 0 or 1, the loop's own goroutine does it.
	Workers int

	// Resume continues the epoch that a State was taken in, on its snapshot. Settings
	// that are zero take the State's values, except Rank. Size and Ranks may differ
	// from the State's, unless the epoch is ByShard. The rest must equal them.
	Resume *State
}

// maxWorkers bounds the goroutines of one epoch.
const maxWorkers = 1024

// Batches yields one epoch. A batch is valid until the loop goes on. The epoch
// covers the records that the Dataset has when the loop starts, whatever is
// refreshed or pruned during it. It ends after the first error, which is ctx's if
// that is cancelled. When the loop ends, so have all its goroutines.
func (d *Dataset) Batches(ctx context.Context, options BatchOptions) iter.Seq2[*Batch, error] {
	return batches(ctx, d, options)
}

// Plan returns the State that [Dataset.Batches] would start at, and how many
// batches it would yield. It reads no record. Resuming from the State gives those
// batches, even if the dataset has grown.
func (d *Dataset) Plan(ctx context.Context, options BatchOptions) (State, int, error) {
	return plan(ctx, d, options)
}

func batches(ctx context.Context, source Source, options BatchOptions) iter.Seq2[*Batch, error] {
	return func(yield func(*Batch, error) bool) {
		e, err := newEpoch(ctx, source, &options)
		if err == nil {
			defer e.close()
			err = e.run(ctx, options.Workers, yield)
		}
		if err != nil {
			yield(nil, cmp.Or(source.check(), err)) // Close shows in other ways to work under way
		}
	}
}

func plan(ctx context.Context, source Source, options BatchOptions) (State, int, error) {
	e, err := newEpoch(ctx, source, &options)
	if err != nil {
		return State{}, 0, err
	}
	defer e.close()
	return e.state.clone(), e.left(), nil
}

// epoch is one run of Batches.
type epoch struct {
	source Source
	state  State
	order  *shuffle.Order
	first  *Batch // empty, with the fields and conversions that were asked for

	// The source sets these in begin. version is the dataset, or a View's first one.
	version *version
	schema  *codebook
	counts  []int // of the records in each of version's shards, or only their total
	fill    func(ctx context.Context, b *Batch, numbers []int) error
	close   func()

	fetcher *fetcher // nil unless shards are far away
}

// begin pins the records that e.state names, or else names the present ones in it.
func (d *Dataset) begin(ctx context.Context, e *epoch) error {
	if e.state.View != nil {
		return fmt.Errorf("%s: cannot resume: %w: it is of %.200q, and this is the whole dataset", d.path(), ErrOtherView, e.state.View.Name)
	}
	v, err := d.pin(ctx, e.state.Snapshot)
	if err != nil {
		return err
	}
	e.state.Snapshot = v.snapshot()
	e.version, e.schema, e.counts, e.close = v, v.schema, e.state.Snapshot.counts(), v.Unref
	e.fill = func(ctx context.Context, b *Batch, numbers []int) error {
		return v.fill(b, len(numbers), func(v *version, g *gatherer) error { return g.gather(ctx, v, numbers) })
	}
	return nil
}

func (d *Dataset) path() string { return d.source.path }

func (s Snapshot) counts() []int {
	counts := make([]int, len(s))
	for i, e := range s {
		counts[i] = e.Records
	}
	return counts
}

// newEpoch checks the options against the source. The caller closes the epoch.
func newEpoch(ctx context.Context, source Source, options *BatchOptions) (*epoch, error) {
	state, err := options.start()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", source.path(), err)
	}
	e := &epoch{source: source, state: state, first: NewBatch(append([]string(nil), options.Fields...), options.Convert)}
	if err := source.begin(ctx, e); err != nil {
		return nil, err
	}
	e.order, err = options.order(&e.state, e.counts)
	if err == nil && e.schema != nil {
		err = e.first.bind(e.schema)
	}
	if err != nil {
		e.close()
		return nil, fmt.Errorf("%s: %w", source.path(), err)
	}
	return e, nil
}

// left returns how many batches the epoch has still to give when it starts.
func (e *epoch) left() int { return max(0, e.order.Batches()-e.state.Batch) }

func (e *epoch) run(ctx context.Context, workers int, yield func(*Batch, error) bool) error {
	if e.left() == 0 {
		return ctx.Err()
	}
	e.version.openAll(ctx)
	if e.state.ByShard {
		if e.fetcher = newFetcher(ctx, e); e.fetcher != nil {
			defer e.fetcher.close()
		}
	}
	if workers = min(workers, e.left(), maxWorkers); workers > 1 {
		return e.runAhead(ctx, e.first, workers, yield)
	}
	return e.runInline(ctx, e.first, yield)
}

// check returns why the epoch must stop, if it must.
func (e *epoch) check(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	return e.source.check()
}

// read fills b with a batch of the epoch.
func (e *epoch) read(ctx context.Context, b *Batch, index int) error {
	if e.fetcher != nil {
		if err := e.fetcher.need(ctx, index); err != nil {
			return err
		}
	}
	b.numbers = e.order.Numbers(b.numbers, index)
	err := e.fill(ctx, b, b.numbers)
	b.state, b.index, b.repeats = &e.state, index, e.order.Repeats(index)
	return err
}

func (e *epoch) runInline(ctx context.Context, b *Batch, yield func(*Batch, error) bool) error {
	for index := e.state.Batch; index < e.order.Batches(); index++ {
		if err := e.check(ctx); err != nil {
			return err
		}
		if err := e.read(ctx, b, index); err != nil {
			return err
		}
		e.fetcher.passed(index)
		if !yield(b, nil) {
			break
		}
	}
	return nil
}

// lane joins one worker to the loop. The worker's batches go round in it.
type lane struct {
	empty  chan *Batch
	filled chan filled
}

type filled struct {
	batch *Batch
	err   error
}

// depth returns how many batches each worker has: one to fill and one that may be
// waiting or in use, and two more if they are so small that waking a goroutine counts.
func (e *epoch) depth() int {
	if mean := e.version.bytes / int64(max(1, e.version.len())); mean > 0 && mean < 1<<20/int64(e.state.Size) {
		return 4
	}
	return 2
}

// runAhead deals the batches out to the workers in turn and takes them back in the
// same turn, which keeps their order.
func (e *epoch) runAhead(ctx context.Context, first *Batch, workers int, yield func(*Batch, error) bool) error {
	var group sync.WaitGroup
	defer group.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	lanes, depth := make([]lane, workers), e.depth()
	for w := range lanes {
		lanes[w] = lane{make(chan *Batch, depth), make(chan filled, depth)}
		for range depth {
			lanes[w].empty <- first.Clone()
		}
		group.Go(func() { e.work(ctx, lanes[w], e.state.Batch+w, workers) })
	}
	for index := e.state.Batch; index < e.order.Batches(); index++ {
		l := lanes[(index-e.state.Batch)%workers]
		var f filled
		select {
		case f = <-l.filled:
		case <-ctx.Done():
		}
		if err := e.check(ctx); err != nil {
			return err
		}
		if f.err != nil {
			return f.err
		}
		e.fetcher.passed(index)
		if !yield(f.batch, nil) {
			break
		}
		l.empty <- f.batch
	}
	return nil
}

func (e *epoch) work(ctx context.Context, l lane, index, step int) {
	for ; index < e.order.Batches() && ctx.Err() == nil; index += step {
		select {
		case b := <-l.empty:
			err := e.read(ctx, b, index)
			if l.filled <- (filled{b, err}); err != nil {
				return
			}
			runtime.Gosched() // with every core busy, the loop would wait for this one to block
		case <-ctx.Done():
		}
	}
}
