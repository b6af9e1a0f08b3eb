package edit

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/larderdb/larder/internal/dataset/shards"
	"github.com/larderdb/larder/reader"
)

// Prune removes a folder's oldest shards, as far as [Keep] and [KeepBytes] let it, of which
// at least one must be given. A reader of a local folder can use a removed shard that it
// has open until it refreshes, and a remote one only from its cache.
//
// Games and episodes are as new as the time at which they were appended. Other records are
// as new as the modification time of the shard to which they were. Where times contradict
// the serials of a writer's shards, as after a copy or a wrong clock, the serials win.
//
// Without [Force], files that no rolling writer made stay. If the folder has no others, and
// one would have to go, that is an error.
func Prune(ctx context.Context, folder string, options ...Option) (result Result, err error) {
	c, err := newConfig(folder, "Prune", options, "Keep", "KeepBytes", "DryRun", "Force")
	if err != nil {
		return result, err
	}
	if c.keep == unset && c.keepBytes == unset {
		return result, fmt.Errorf("%s: say how many records or bytes to keep", folder)
	}
	err = takeTurn(ctx, folder, c, &result, func(t *turn, records *reader.Dataset) error { return t.prune(ctx, records) })
	return result, err
}

func (t *turn) prune(ctx context.Context, records *reader.Dataset) error {
	if t.single {
		return fmt.Errorf("%s is one store, and only a folder of shards can be pruned", t.path)
	}
	if t.keep != 0 && records.Len() == 0 && shards.IsObjectStore(t.path) {
		return nil // without its writers' empty shards the prefix would cease to be a dataset
	}
	ages, err := t.readAges(ctx, records)
	if err != nil {
		return err
	}
	candidates := ages.oldestFirst()
	if t.keep != unset {
		if candidates, err = ages.outside(candidates, t.keep); err != nil {
			return err
		}
	}
	t.release() // or the disk would not get back the space of what it has mapped
	replacements, err := t.chooseRemovals(ctx, candidates, ages.protected)
	if err != nil {
		return err
	}
	if len(t.result.Protected) > 0 && !slices.Contains(ages.protected, false) {
		return fmt.Errorf("%s: no rolling writer made it, so its age says nothing of its worth; to remove such files, prune by force (--force)",
			t.result.Protected[0])
	}
	slices.SortFunc(replacements, func(a, b replacement) int { return strings.Compare(a.inputs[0].Name, b.inputs[0].Name) })
	passed, err := t.apply(ctx, replacements)
	for _, r := range passed {
		t.result.Held = append(t.result.Held, r.inputs[0].Path)
	}
	return err
}

// chooseRemovals goes through the candidates, which index the shards, until the rest fit
// in the budget.
func (t *turn) chooseRemovals(ctx context.Context, candidates []int, protected []bool) (removals []replacement, err error) {
	var indexes map[string]int64
	used := totalBytes(t.shards)
	if t.keepBytes != unset {
		if indexes, err = shards.IndexSizes(ctx, t.path); err != nil {
			return nil, err
		}
		for _, s := range t.shards {
			used += indexes[s.Name]
		}
	}
	for _, i := range candidates {
		s := t.shards[i]
		if t.keepBytes != unset && used <= t.keepBytes {
			break
		}
		if protected[i] {
			t.result.Protected = append(t.result.Protected, s.Path)
			continue
		}
		free, err := t.unheld(ctx, s)
		if err != nil {
			return nil, err
		}
		if free {
			removals = append(removals, replacement{inputs: t.shards[i : i+1], changed: s.records, removed: s.records})
			used -= s.bytes + indexes[s.Name]
		}
	}
	return removals, nil
}
