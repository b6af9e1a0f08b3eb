package edit

import (
	"context"
	"fmt"

	"github.com/larderdb/larder/internal/dataset/ledger"
)

// Delete removes the records that [Keys], [Where], [Generation] and [Match] choose, of
// which at least one must be given. A game or an episode goes whole if any of its records
// is chosen. Only the shards with a match are rewritten.
//
// If a shard that a writer holds has a match, it stays as it is, the other shards are
// changed, and the error matches kv.ErrLocked.
func Delete(ctx context.Context, path string, options ...Option) (Result, error) {
	c, err := newConfig(path, "Delete", options, append(selectors, "DryRun")...)
	if err != nil {
		return Result{}, err
	}
	if c.isEmpty() {
		return Result{}, fmt.Errorf("%s: say what to delete: keys, a condition, a generation or a function", path)
	}
	return rewrite(ctx, path, c, deleteFrom)
}

// deleteFrom is the rewriter of Delete. A shard that loses all of its records is still
// replaced, so that its schema and metadata stay.
func deleteFrom(ctx context.Context, t *turn, sel *selector, write bool) (r replacement, err error) {
	kept, err := survivors(ctx, sel)
	if err != nil {
		return r, err
	}
	r.removed = sel.in.records
	for _, run := range kept {
		r.removed -= run.Records
	}
	r.changed = r.removed
	if r.removed == 0 || !write {
		return r, nil
	}
	out, copyRecord, err := t.copyInto(ctx, sel.in)
	if err != nil {
		return r, err
	}
	defer out.Discard()
	if err := out.add(ctx, sel.in, kept, copyRecord); err != nil {
		return r, err
	}
	r.output, err = out.finish(ctx, sel.in.recoded())
	return r, err
}

// survivors returns the runs of a shard's records that are not deleted.
func survivors(ctx context.Context, sel *selector) (kept []ledger.Run, err error) {
	// A unit is what goes whole: an episode, or else one record.
	start, doomed := 0, false
	endUnit := func(end int) {
		switch last := len(kept) - 1; {
		case doomed || end == start:
		case last >= 0 && kept[last].Start+kept[last].Records == start:
			kept[last].Records += end - start
		default:
			kept = append(kept, ledger.Run{Start: start, Records: end - start})
		}
		start = end
		doomed = false
	}
	err = sel.in.visit(ctx, sel.in.all(), func(number int, key, payload []byte) error {
		if sel.layout == nil || sel.layout.starts(key) {
			endUnit(number)
		}
		chosen, err := sel.chooses(key, payload)
		doomed = doomed || chosen
		return err
	})
	endUnit(sel.in.records)
	return kept, err
}
