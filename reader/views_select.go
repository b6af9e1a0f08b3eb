package reader

import (
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"slices"
	"sort"

	"github.com/larderdb/larder/internal/dataset/shuffle"
	"github.com/larderdb/larder/internal/store"
)

// Subset returns the records of source that have those numbers, in that order. A
// number may be repeated.
func Subset(source Source, numbers []int) (*View, error) {
	var list numberList
	lowest, highest := 0, -1
	for _, number := range numbers {
		list.add(number)
		lowest, highest = min(lowest, number), max(highest, number)
	}
	list = list.trimmed()
	return recipe{"subset", func(_ context.Context, inputs []*node) ([]arrangement, error) {
		switch input := inputs[0]; {
		case lowest < 0:
			return nil, store.RangeError(input.path(), lowest, input.len())
		case highest >= input.len():
			return nil, store.RangeError(input.path(), highest, input.len())
		}
		return []arrangement{&selection{inputs[0], list}}, nil
	}}.view(context.Background(), source)
}

// Matching returns the records of source that meet all the conditions, as a [Filter]
// judges them. It reads each record once.
func Matching(ctx context.Context, source Source, conditions ...Condition) (*View, error) {
	conditions = slices.Clone(conditions)
	for i := range conditions {
		conditions[i].Values = slices.Clone(conditions[i].Values)
	}
	return recipe{"where", func(ctx context.Context, inputs []*node) ([]arrangement, error) {
		input := inputs[0]
		if input.schema() == nil {
			return []arrangement{&selection{input: input}}, nil
		}
		filter, err := NewFilter(input.fields(), conditions...)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", input.path(), err)
		}
		var list numberList
		err = input.scan(ctx, filter.Fields(), func(b *Batch, row, number int) error {
			if filter.MatchRow(b, row) {
				list.add(number)
			}
			return nil
		})
		return []arrangement{&selection{input, list.trimmed()}}, err
	}}.view(ctx, source)
}

// Split divides source in two at random: heldOut gets each record with the chance
// share, from 0 to 1, and rest gets the others. It reads each record once.
//
// The seed and a record's key decide its side, so it stays there as the dataset
// grows or is compacted. A record with no key is placed by its number.
func Split(ctx context.Context, source Source, share float64, seed uint64) (rest, heldOut *View, err error) {
	views, err := recipe{"split", func(ctx context.Context, inputs []*node) ([]arrangement, error) {
		input := inputs[0]
		if !(share >= 0 && share <= 1) {
			return nil, fmt.Errorf("%s: the share to split off is %v, and must be from 0 to 1", input.path(), share)
		}
		var out, in numberList
		split := shuffle.NewSplit(seed, share)
		err := input.scan(ctx, nil, func(b *Batch, row, number int) error {
			if split.Has(b.Key(row), number) {
				in.add(number)
			} else {
				out.add(number)
			}
			return nil
		})
		return []arrangement{&selection{input, out.trimmed()}, &selection{input, in.trimmed()}}, err
	}}.views(ctx, source)
	if err != nil {
		return nil, nil, err
	}
	return views[0], views[1], nil
}

// selection is a list of one input's records.
type selection struct {
	input   *node
	numbers numberList
}

func (s *selection) len() int             { return s.numbers.len() }
func (s *selection) schema() *codebook    { return s.input.schema() }
func (s *selection) describe(w io.Writer) { s.numbers.describe(w) }

func (s *selection) fill(b *Batch, numbers []int) error {
	for i, number := range numbers {
		numbers[i] = s.numbers.at(number)
	}
	return s.input.fill(b, numbers)
}

func (s *selection) shardCounts() []int {
	for i := 1; i < s.len(); i++ {
		if s.numbers.at(i) < s.numbers.at(i-1) {
			return nil
		}
	}
	counts := s.input.shardCounts()
	end, before := 0, 0
	for shard, count := range counts {
		end += count
		upToEnd := sort.Search(s.len(), func(i int) bool { return s.numbers.at(i) >= end })
		counts[shard], before = upToEnd-before, upToEnd
	}
	return counts
}

// numberList holds record numbers in four bytes each, until one needs eight.
type numberList struct {
	low  []uint32
	high []uint32 // nil while all would be 0
}

func (l *numberList) len() int { return len(l.low) }

func (l *numberList) add(number int) {
	high := uint32(uint64(number) >> 32)
	if high != 0 && l.high == nil {
		l.high = make([]uint32, len(l.low))
	}
	if l.high != nil {
		l.high = append(l.high, high)
	}
	l.low = append(l.low, uint32(number))
}

func (l *numberList) at(i int) int {
	if l.high == nil {
		return int(l.low[i])
	}
	return int(uint64(l.high[i])<<32 | uint64(l.low[i]))
}

// trimmed returns the list without the spare room that adding to it left.
func (l *numberList) trimmed() numberList {
	return numberList{slices.Clone(l.low), slices.Clone(l.high)}
}

// describe writes the count and then the numbers, in eight bytes each.
func (l *numberList) describe(w io.Writer) {
	const chunk = 4096
	buf := binary.LittleEndian.AppendUint64(make([]byte, 0, chunk), uint64(l.len()))
	for i := range l.len() {
		if len(buf) == chunk {
			_, _ = w.Write(buf)
			buf = buf[:0]
		}
		buf = binary.LittleEndian.AppendUint64(buf, uint64(l.at(i)))
	}
	_, _ = w.Write(buf)
}
