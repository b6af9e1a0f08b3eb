package edit

import (
	"cmp"
	"context"
	"fmt"
	"runtime"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/larderdb/larder/internal/dataset/shards"
	"github.com/larderdb/larder/internal/store"
	"github.com/larderdb/larder/reader"
)

const (
	// A round of a compaction ends once it has read minRound bytes, or its share of the
	// dataset if that is more. Its inputs are then removed, so the disk needs little room,
	// and other edits get a turn.
	minRound  = 1 << 30
	maxRounds = 16

	// A shard above cheapToRewrite is merged only with at least a quarter of its own size.
	// Otherwise a compaction that repeats would rewrite it for every small shard that came.
	cheapToRewrite = 32 << 20
	worthwhile     = 4

	// Merges run side by side within mergeMemory. Each needs mergeOverhead for its buffers
	// and training, and indexOverhead for each record until its index is written.
	mergeMemory   = 160 << 20
	mergeOverhead = 32 << 20
	indexOverhead = 32
)

// Compact merges a folder's closed shards up to [ShardSize]. It copies payloads without
// decoding them, unless [Level] or [Codec] asks for an encoding that they do not have;
// that also applies to a single store.
//
// Readers notice nothing but speed. No record counts as new, times and windows stay,
// writers still know the keys that they have used, and earlier snapshots and resume states
// give the same records in the same order.
//
// Shards stay apart if they share a key, order their fields differently, or keep their
// records in key order. A compaction that fails keeps the merges that it has committed.
func Compact(ctx context.Context, path string, options ...Option) (Result, error) {
	c, err := newConfig(path, "Compact", options, "ShardSize", "Level", "Codec", "Force")
	if err != nil {
		return Result{}, err
	}
	c.shardSize = cmp.Or(c.shardSize, shards.DefaultSize)

	// Outputs are smaller than their inputs, so they may fit together in turn.
	var job compaction
	for {
		var round Result
		err := takeTurn(ctx, path, c, &round, func(t *turn, records *reader.Dataset) error { return job.round(ctx, t, records) })
		job.add(round)
		if err != nil || len(round.Retired) == 0 {
			return job.result, err
		}
	}
}

// compaction is what the rounds of a Compact share.
type compaction struct {
	result Result
	// known has the paths of the shards that were there at the start, and of the outputs.
	// It is true for the outputs. Other shards are left, or live writers could keep a
	// compaction going for ever.
	known       map[string]bool
	done, total int64 // records
}

// add takes in a round. An output that a later round merged was never there for the caller.
func (c *compaction) add(round Result) {
	remade := map[string]bool{}
	for _, path := range round.Retired {
		if remade[path] = c.known[path]; !remade[path] {
			c.result.Retired = append(c.result.Retired, path)
		}
	}
	for _, path := range round.Made {
		c.known[path] = true
	}
	c.result.Made = append(slices.DeleteFunc(c.result.Made, func(path string) bool { return remade[path] }), round.Made...)
	c.result.Records += round.Records
	c.result.Freed += round.Freed
	c.result.Held = round.Held
	c.result.Protected = round.Protected
}

func (c *compaction) round(ctx context.Context, t *turn, records *reader.Dataset) error {
	layout, err := layoutOf(t.path, records.Metadata(), records.Schema())
	if err != nil {
		return err
	}
	for name := range t.codecs {
		if schema := records.Schema(); schema != nil && schema.Index(name) < 0 {
			return fmt.Errorf("%s: a codec is given for field %.200q, but the schema has %q", t.path, name, schema.Names())
		}
	}
	budget := max(minRound, records.Info().Bytes/maxRounds)
	if c.known == nil {
		c.start(t, records.Len())
	}
	t.release() // each shard is opened in turn, so that few are mapped

	groups, err := c.plan(ctx, t, layout != nil)
	if err != nil {
		return err
	}
	replacements, err := c.mergeAll(ctx, t, groups, budget)
	if err != nil {
		return err
	}
	_, err = t.apply(ctx, replacements) // the next round finds what writers have come to
	return err
}

// mergeAll merges groups side by side, until the inputs of its outputs exceed a budget.
func (c *compaction) mergeAll(ctx context.Context, t *turn, groups [][]shard, budget int64) ([]replacement, error) {
	var mu sync.Mutex // guards the budget and c's counts
	spent := func() bool {
		mu.Lock()
		defer mu.Unlock()
		return budget <= 0
	}
	made := make([][]replacement, len(groups))
	memory := semaphore.NewWeighted(mergeMemory)
	running, mergeCtx := errgroup.WithContext(ctx)
	running.SetLimit(runtime.GOMAXPROCS(0))
	for i, group := range groups {
		need := memoryFor(group)
		if memory.Acquire(mergeCtx, need) != nil || spent() {
			break
		}
		running.Go(func() error {
			defer memory.Release(need)
			// A merge may take only the first of the shards. The rest are tried by themselves.
			for len(group) > 0 {
				r, err := t.merge(mergeCtx, group)
				if err != nil {
					return err
				}
				group = group[len(r.inputs):]
				if r.output != nil {
					mu.Lock()
					r.changed = c.count(t, r.inputs)
					budget -= totalBytes(r.inputs)
					mu.Unlock()
					made[i] = append(made[i], r)
				}
			}
			return nil
		})
	}
	err := cmp.Or(running.Wait(), ctx.Err())
	return slices.Concat(made...), err
}

// memoryFor estimates what a merge takes: the output's index, and one mapped input.
func memoryFor(group []shard) int64 {
	largest := int64(0)
	for i := range group {
		largest = max(largest, group[i].bytes)
	}
	return min(mergeOverhead+int64(totalRecords(group))*indexOverhead+largest, mergeMemory)
}

func (c *compaction) start(t *turn, records int) {
	c.total = int64(records)
	c.known = make(map[string]bool, len(t.shards))
	for _, s := range t.shards {
		c.known[s.Path] = false
	}
	if i := slices.IndexFunc(t.shards, func(s shard) bool { return !store.IsLog(s.Backend) }); i >= 0 && len(t.shards) > 1 {
		t.notify(fmt.Sprintf("%s: %s shards are not merged, since that would change the order of their records", t.path, t.shards[i].Backend))
	}
}

// count returns the records of some inputs that no earlier round has counted.
func (c *compaction) count(t *turn, inputs []shard) (records int) {
	for _, s := range inputs {
		if !c.known[s.Path] {
			records += s.records
		}
	}
	c.done += int64(records)
	t.progress(c.done, c.total)
	return records
}

// plan returns the groups of shards that should each become one. Only neighbours are
// merged, so the records keep their order.
func (c *compaction) plan(ctx context.Context, t *turn, episodes bool) (groups [][]shard, err error) {
	start := 0 // of the shards that may be merged with the next
	for i, s := range t.shards {
		free := false
		if _, known := c.known[s.Path]; known {
			if free, err = t.unheld(ctx, s); err != nil {
				return nil, err
			}
		}
		mergeable := store.IsLog(s.Backend) && !t.single
		if mergeable && s.Writer == "" && !s.Output && !episodes && !t.force {
			mergeable = false
			if len(t.shards) > 1 {
				t.result.Protected = append(t.result.Protected, s.Path)
			}
		}
		if free && mergeable && s.Backend == t.shards[start].Backend {
			continue
		}
		groups = append(groups, divide(t.shards[start:i], t.shardSize)...)
		start = i
		if !free || !mergeable {
			start++
		}
		if free && !mergeable {
			groups = append(groups, t.shards[i:i+1]) // it can still be encoded anew
		}
	}
	return append(groups, divide(t.shards[start:], t.shardSize)...), nil
}

// divide cuts a row of shards into groups of at most limit bytes. Writers share a group
// only if each fits there whole. Otherwise one's newest records would be merged with the
// next one's oldest, which then could not be pruned.
func divide(row []shard, limit int64) (groups [][]shard) {
	start, size := 0, int64(0)
	cut := func(end int) {
		groups = append(groups, spareLarge(row[start:end])...)
		start = end
		size = 0
	}
	for i := 0; i < len(row); {
		end := i + 1
		for end < len(row) && row[end].Series() == row[i].Series() {
			end++
		}
		writerSize := totalBytes(row[i:end])
		if size+writerSize > limit {
			cut(i)
		}
		for ; i < end; i++ {
			if size+row[i].bytes > limit {
				cut(i)
			}
			size += row[i].bytes
		}
		if writerSize > limit {
			cut(end)
		}
	}
	cut(len(row))
	return groups
}

// spareLarge takes a shard out of a group if it is not worth rewriting for the others.
func spareLarge(group []shard) [][]shard {
	if len(group) == 0 {
		return nil
	}
	total := totalBytes(group)
	i := slices.IndexFunc(group, func(s shard) bool { return s.bytes > max(cheapToRewrite, worthwhile*(total-s.bytes)) })
	if i < 0 {
		return [][]shard{group}
	}
	return slices.Concat(spareLarge(group[:i]), [][]shard{group[i : i+1]}, spareLarge(group[i+1:]))
}

func totalBytes(list []shard) (total int64) {
	for i := range list {
		total += list[i].bytes
	}
	return total
}

func totalRecords(list []shard) (total int) {
	for i := range list {
		total += list[i].records
	}
	return total
}
