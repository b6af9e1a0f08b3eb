package engine

import (
	"context"
	"fmt"
	"iter"
	"sync"
	"time"

	"github.com/larderdb/larder/reader"
)

func init() {
	method("source.plan", plan)
	method("epoch.open", openEpoch)
	method("epoch.read", readEpoch)
}

// plan returns the state that an epoch starts at, and how many batches it has left.
func plan(c *call, source reader.Source, args struct {
	// State has the settings of a new epoch, or is the one to resume.
	State  reader.State
	Resume bool
	// Size and Ranks are those to go on with.
	Size, Ranks, Rank int
}) (any, error) {
	s := args.State
	options := reader.BatchOptions{
		Size: args.Size, Ranks: args.Ranks, Rank: args.Rank,
		Shuffle: s.Shuffle, ByShard: s.ByShard, Mix: s.Mix, Seed: s.Seed, Epoch: s.Epoch, Last: s.Last,
	}
	if args.Resume {
		options.Resume = &s
	}
	state, left, err := source.Plan(c.ctx, options)
	return map[string]any{"state": state, "left": left}, err
}

// epoch gives any of an epoch's batches by its index. It is fastest when asked for
// them in order, since it then keeps one loop over them going.
type epoch struct {
	reading *reading
	state   reader.State
	options reader.BatchOptions

	// mu guards the loop, and is held for the whole of a call.
	mu sync.Mutex
	// next gives the batch at index. It is nil if no loop is under way.
	next   func() (*reader.Batch, error, bool)
	index  int
	cancel context.CancelFunc
	stop   func()
	// reused is the Batch that the loop will fill next, if it has only one.
	reused *reader.Batch
}

func openEpoch(c *call, r *reading, args struct {
	State         reader.State
	Rank, Workers int
}) (any, error) {
	options := reader.BatchOptions{Rank: args.Rank, Workers: args.Workers, Fields: r.fields.Names(), Convert: r.convert}
	c.keep(&epoch{reading: r, state: args.State, options: options})
	return nil, nil
}

// Small batches are sent several at a time, which spreads the cost of a call. A
// reply ends once it would outgrow a core's cache, or has kept Python waiting.
const (
	replyBytes = 1 << 20
	replyTime  = 2 * time.Millisecond
)

// readEpoch sends the batch at an index and perhaps those after it, each as one part
// of the reply. It returns how many repeats each has.
func readEpoch(c *call, e *epoch, args struct{ Index, Most int }) (any, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.next == nil || e.index != args.Index {
		e.seekLocked(args.Index)
	}
	defer context.AfterFunc(c.ctx, e.cancel)()

	var repeats []int
	for began := time.Now(); len(repeats) < args.Most && c.used < replyBytes; {
		n, err := e.sendNextLocked(c)
		if err != nil {
			e.stopLocked()
			if len(repeats) > 0 {
				break // the batches before it are due, and the next call meets the error again
			}
			return nil, err
		}
		repeats = append(repeats, n)
		if time.Since(began) > replyTime {
			break
		}
	}
	return repeats, nil
}

// sendNextLocked sends the loop's next batch, and returns how many repeats it has.
func (e *epoch) sendNextLocked(c *call) (repeats int, err error) {
	if e.reused != nil {
		defer e.reading.lendMemory(c, e.reused, e.state.Size)()
	}
	b, err, ok := e.next()
	if !ok {
		err = fmt.Errorf("%w: the epoch has no batch %d", errProtocol, e.index)
	}
	if err != nil {
		return 0, err
	}
	c.sendBatch(b, e.reading.fields)
	c.sendArray("numbers", intTensor(b.Numbers()))
	c.endPart()
	e.index++
	if e.options.Workers <= 1 {
		e.reused = b
	}
	return b.Repeats(), nil
}

// seekLocked starts a loop at a batch.
func (e *epoch) seekLocked(index int) {
	e.stopLocked()
	state, options := e.state, e.options
	state.Batch, options.Resume = index, &state
	ctx, cancel := context.WithCancel(context.Background())
	e.next, e.stop = iter.Pull2(e.reading.source.Batches(ctx, options))
	e.index, e.cancel = index, cancel
}

func (e *epoch) stopLocked() {
	if e.next != nil {
		e.cancel()
		e.stop()
		e.next, e.reused = nil, nil
	}
}

// Close ends the loop and its workers.
func (e *epoch) Close() error {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.stopLocked()
	return nil
}
