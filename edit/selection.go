package edit

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/internal/dataset/record"
	"github.com/larderdb/larder/internal/dataset/shards"
	"github.com/larderdb/larder/kv"
	"github.com/larderdb/larder/reader"
)

// selection is what the options that choose records ask for.
type selection struct {
	// keys says of each whether a record has been found for it. Nil means any key.
	keys        map[string]bool
	conditions  []reader.Condition
	generations []int64
	matchers    []func(format.Record) (bool, error)
}

func (s *selection) isEmpty() bool {
	return s.keys == nil && len(s.conditions)+len(s.generations)+len(s.matchers) == 0
}

// missing returns the keys for which no record was found.
func (s *selection) missing() []string {
	maps.DeleteFunc(s.keys, func(_ string, found bool) bool { return found })
	return slices.Sorted(maps.Keys(s.keys))
}

// selector applies a selection to the records of one shard, which it must see in order.
type selector struct {
	*selection
	in     *input
	layout *layout // nil unless they are games or episodes

	filter *reader.Filter
	fields *record.Decoder // of the filter's fields; nil without conditions
	header *record.Decoder // of an episode's header; nil without generations
	// ofGeneration is whether the episode in hand is of one of the generations.
	ofGeneration bool
}

func (s *selection) newSelector(in *input) (_ *selector, err error) {
	sel := &selector{selection: s, in: in}
	if sel.layout, err = layoutOf(in.Path, in.catalog.Metadata, in.catalog.Schema); err != nil {
		return nil, err
	}
	if len(s.conditions) > 0 {
		if sel.filter, err = reader.NewFilter(in.catalog.Schema, s.conditions...); err != nil {
			return nil, fmt.Errorf("%s: %w", in.Path, err)
		}
		if sel.fields, err = in.newDecoder(sel.filter.Fields()); err != nil {
			return nil, err
		}
	}
	if len(s.generations) > 0 {
		if sel.layout == nil {
			return nil, fmt.Errorf("%s: it holds neither games nor episodes, so its records have no generation", in.Path)
		}
		sel.header, err = in.newDecoder([]string{sel.layout.header})
	}
	return sel, err
}

// mayMatch reports whether the shard is worth reading through. If there are fewer keys
// than records, its index tells.
func (s *selector) mayMatch(ctx context.Context) (bool, error) {
	if s.keys == nil || len(s.keys) >= s.in.records {
		return s.keys == nil || len(s.keys) > 0, nil
	}
	for key := range s.keys {
		has, err := shards.Has(s.in.store, []byte(key))
		if !has && err == nil && s.layout != nil {
			has, err = shards.Has(s.in.store, s.layout.firstKey(key))
		}
		if err = errors.Join(err, ctx.Err()); has || err != nil {
			return has, err
		}
	}
	return false, nil
}

// chooses reports whether a record meets the selection. The cheap tests come first.
func (s *selector) chooses(key, payload []byte) (bool, error) {
	if s.header != nil && s.layout.starts(key) {
		sample, err := s.header.Sample(payload)
		var generation int64
		if err == nil {
			generation, err = s.layout.generation(sample)
		}
		if err != nil {
			return false, s.in.undecodable(key, err)
		}
		s.ofGeneration = slices.Contains(s.generations, generation)
	}
	if !s.hasKey(key) || s.header != nil && !s.ofGeneration {
		return false, nil
	}
	if s.fields != nil {
		sample, err := s.fields.Sample(payload)
		if err != nil {
			return false, s.in.undecodable(key, err)
		}
		if !s.filter.Match(sample) {
			return false, nil
		}
	}
	for _, match := range s.matchers {
		sample, err := s.in.sample(key, payload)
		if err != nil {
			return false, err
		}
		if ok, err := match(format.Record{Key: string(key), Sample: sample}); !ok || err != nil {
			return false, err
		}
	}
	return true, nil
}

// hasKey reports whether a key, or its episode's id, was asked for, and notes it as found.
func (s *selector) hasKey(key []byte) bool {
	if s.keys == nil {
		return true
	}
	has := s.find(key)
	if s.layout != nil && s.find(s.layout.id(key)) {
		return true
	}
	return has
}

func (s *selection) find(key []byte) bool {
	found, asked := s.keys[string(key)]
	if asked && !found {
		s.keys[string(key)] = true
	}
	return asked
}

// rewriter looks through one shard for the records to change. If write is set and there
// are any, it also makes the shard that is to replace it.
type rewriter func(ctx context.Context, t *turn, sel *selector, write bool) (replacement, error)

// rewrite replaces, in one step, each shard in which a rewriter finds something to change.
func rewrite(ctx context.Context, path string, c *config, each rewriter) (result Result, err error) {
	err = takeTurn(ctx, path, c, &result, func(t *turn, records *reader.Dataset) error {
		total := int64(records.Len())
		t.release() // each shard is opened in turn, so that few are mapped
		var replacements, left []replacement
		for _, s := range t.shards {
			t.progress(int64(s.start), total)
			free, err := t.unheld(ctx, s)
			if err != nil {
				return err
			}
			switch r, err := t.rewriteShard(ctx, s, each, free && !t.dryRun); {
			case err != nil:
				return err
			case r.changed > 0 && free:
				replacements = append(replacements, r)
			case r.changed > 0:
				left = append(left, r)
			}
		}
		passed, err := t.apply(ctx, replacements)
		if err != nil {
			return err
		}
		for _, r := range passed {
			result.Held = append(result.Held, r.inputs[0].Path)
		}
		result.Missing = c.missing()
		return heldMatches(append(left, passed...))
	})
	if c.dryRun {
		result.Freed = 0
	}
	return result, err
}

func (t *turn) rewriteShard(ctx context.Context, s shard, each rewriter, write bool) (r replacement, err error) {
	if s.records == 0 {
		return r, nil
	}
	in, err := openInput(ctx, s)
	if err != nil {
		return r, err
	}
	defer in.close()
	sel, err := t.newSelector(in)
	if err != nil {
		return r, err
	}
	if may, err := sel.mayMatch(ctx); !may || err != nil {
		return r, err
	}
	r, err = each(ctx, t, sel, write)
	r.inputs = []shard{s}
	return r, err
}

// heldMatches returns the error for replacements that writers stood in the way of.
func heldMatches(left []replacement) error {
	errs := make([]error, len(left))
	for i, r := range left {
		errs[i] = fmt.Errorf("%s: %w, so its matching records (%d) stay as they are; try again once the writer has closed or rolled past it",
			r.inputs[0].Path, kv.ErrLocked, r.changed)
	}
	return errors.Join(errs...)
}

// copyInto starts the output that replaces one input, and returns a copier of its payloads.
func (t *turn) copyInto(ctx context.Context, in *input) (*output, visitor, error) {
	out, err := t.newOutput(ctx, []shard{in.shard})
	if err != nil {
		return nil, nil, err
	}
	var write visitor
	if err = out.adopt(in); err == nil {
		write, err = out.copier(in)
	}
	if err != nil {
		out.Discard()
		return nil, nil, err
	}
	return out, write, nil
}
