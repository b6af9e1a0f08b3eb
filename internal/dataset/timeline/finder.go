package timeline

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/dataset/episodes"
	"github.com/larderdb/larder/kv"
	"github.com/larderdb/larder/reader"
)

// Finder finds episodes by record number. Each goroutine needs its own.
type Finder struct {
	*Timeline
	header       string        // the header's field
	keys, firsts *reader.Batch // the records asked about, and their episodes' first steps
	numbers      []int
	found        []Episode
}

// Finder returns a new Finder.
func (t *Timeline) Finder() *Finder {
	header := t.Kind.HeaderField().Name
	return &Finder{Timeline: t, header: header, keys: reader.NewBatch([]string{}, nil), firsts: reader.NewBatch([]string{header}, nil)}
}

// At returns the episode that has a record.
func (f *Finder) At(number int) (Episode, error) {
	if err := f.Records.Gather(f.keys, append(f.numbers[:0], number)); err != nil {
		return Episode{}, err
	}
	found, err := f.Of(f.keys, []int{0})
	if err != nil {
		return Episode{}, err
	}
	return found[0], nil
}

// LastID returns the id of the episode that At last returned.
func (f *Finder) LastID() string { return string(f.Kind.ID(f.keys.Key(0))) }

// Of returns the episodes of some rows of a batch that was gathered by number. A
// plain record is an episode by itself. The result is valid until the next call.
func (f *Finder) Of(b *reader.Batch, rows []int) ([]Episode, error) {
	f.found = slices.Grow(f.found[:0], len(rows))[:len(rows)]
	if f.Kind == episodes.Plain {
		for i, row := range rows {
			number := b.Numbers()[row]
			f.found[i] = Episode{episodes.Header{Steps: 1, Flags: episodes.Terminal}, Span{number, number + 1}}
		}
		return f.found, nil
	}

	// Each key says how far back its episode starts.
	f.numbers = f.numbers[:0]
	for i, row := range rows {
		number, key := b.Numbers()[row], b.Key(row)
		step, ok := episodes.StepOf(key)
		if !ok {
			return nil, f.Broken(number, key, "its key is not an id and a step's number")
		}
		f.numbers = append(f.numbers, max(number-step, 0))
		f.found[i].Start = number - step
	}
	if err := f.Records.Gather(f.firsts, f.numbers); err != nil {
		return nil, err
	}

	// The record there must be that episode's first, with a header that covers this one.
	values, err := tensor.Values[int64](f.firsts.Field(f.header))
	offsets, total := f.firsts.Offsets(f.header), f.Records.Len()
	if err != nil || offsets == nil {
		return nil, fmt.Errorf("%s: field %q is not %v", f.Path, f.header, f.Kind.HeaderField())
	}
	for i, row := range rows {
		e, number, key := &f.found[i], b.Numbers()[row], b.Key(row)
		if rest, ok := bytes.CutPrefix(f.firsts.Key(i), f.Kind.ID(key)); !ok || string(rest) != "/000" || e.Start < 0 {
			return nil, f.Broken(number, key, "earlier steps of its %s are missing", f.Kind.Unit())
		}
		if e.Header, err = episodes.HeaderOf(values[offsets[i]:offsets[i+1]]); err != nil {
			return nil, f.Broken(number, key, "%v", err)
		}
		if e.End = e.Start + e.Steps; e.End <= number || e.End > total {
			return nil, f.Broken(number, key, "its %s should have %d steps, and does not", f.Kind.Unit(), e.Steps)
		}
	}
	return f.found, nil
}

// Walk visits each episode of a span of whole ones, in record order.
func (f *Finder) Walk(ctx context.Context, s Span, visit func(Episode) error) error {
	for s.Len() > 0 {
		if err := ctx.Err(); err != nil {
			return err
		}
		e, err := f.At(s.Start)
		if err == nil {
			err = visit(e)
		}
		if err != nil {
			return err
		}
		s.Start = e.End
	}
	return nil
}

// All returns the span of all records.
func (t *Timeline) All() Span { return Span{0, t.Records.Len()} }

// Gather fills b with the records of a span.
func (f *Finder) Gather(b *reader.Batch, s Span) error {
	f.numbers = f.numbers[:0]
	for number := s.Start; number < s.End; number++ {
		f.numbers = append(f.numbers, number)
	}
	return f.Records.Gather(b, f.numbers)
}

// Read fills b with the steps of an episode, and checks that they are all its own.
func (f *Finder) Read(b *reader.Batch, e Episode) (id string, err error) {
	if err := f.Gather(b, e.Span); err != nil {
		return "", err
	}
	id = string(f.Kind.ID(b.Key(0)))
	var want []byte
	for step := 0; step < e.Steps && f.Kind != episodes.Plain; step++ {
		if want = episodes.AppendKey(want[:0], id, step); !bytes.Equal(b.Key(step), want) {
			return "", f.Broken(e.Start+step, b.Key(step), "it lies where %q should", want)
		}
	}
	return id, nil
}

// Lookup fills b with the steps of the episode that has an id, or returns [kv.ErrNotFound].
func (f *Finder) Lookup(b *reader.Batch, id string) (episodes.Header, error) {
	if f.Kind == episodes.Plain && f.Records.Len() > 0 {
		return episodes.Header{Steps: 1, Flags: episodes.Terminal}, f.Records.Lookup(b, []string{id})
	}
	first, err := episodes.Key(id, 0), kv.ErrNotFound
	if episodes.CheckID(id) == nil && f.Records.Len() > 0 {
		err = f.Records.Lookup(f.firsts, []string{first})
	}
	if errors.Is(err, kv.ErrNotFound) {
		err = fmt.Errorf("%s: %s %.300q: %w", f.Path, f.Kind.Unit(), id, kv.ErrNotFound)
	}
	if err != nil {
		return episodes.Header{}, err
	}
	h, err := episodes.ParseHeader(f.firsts.Field(f.header))
	if err != nil {
		return h, episodes.Broken(f.Path, first, "%v", err)
	}
	if err = f.Records.Lookup(b, episodes.Keys(id, h.Steps)); errors.Is(err, kv.ErrNotFound) {
		err = episodes.Broken(f.Path, first, "later steps of its %s are missing", f.Kind.Unit())
	}
	return h, err
}
