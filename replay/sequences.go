package replay

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/dataset/cast"
	"github.com/larderdb/larder/internal/dataset/timeline"
	"github.com/larderdb/larder/kv"
	"github.com/larderdb/larder/reader"
)

var errNoStep = errors.New("the row holds no step")

// sequences reads Steps.
type sequences struct {
	Steps
	lent    Steps // the caller's copy, so that changes to its members do no harm
	history int
	numbers []int
	direct  []*column // which are decoded straight into the caller's memory
}

// minDirect is the least that a field of a batch must hold for saving its copy to pay.
const minDirect = 4 << 10

// newSequences returns a reader of the named fields, or of all if that is nil.
func (v *view) newSequences(o *SamplerOptions, names []string, unroll int, convert map[string]reader.Conversion) (*sequences, error) {
	schema := v.Schema()
	if names == nil {
		names = schema.Names()
	}
	q := &sequences{history: o.History}
	q.Size, q.Length, q.memory = o.Size, o.History+1+unroll, o.Memory
	q.read, q.fields = reader.NewBatch(names, convert), make(map[string]*column, len(names))
	wanted := make(map[string]bool, len(names))
	for _, name := range names {
		wanted[name] = true
	}
	rows, rowSize := q.Size*q.Length, int64(0)
	for _, f := range schema {
		if wanted[f.Name] {
			count, _ := tensor.Count(f.Shape) // 0 if it is ragged
			q.fields[f.Name] = &column{Field: f, padded: convert[f.Name].Pad, size: count * f.DType.Size()}
			rowSize += int64(q.fields[f.Name].size)
		}
	}
	if i := slices.IndexFunc(names, func(name string) bool { return q.fields[name] == nil }); i >= 0 {
		return nil, fmt.Errorf("%s: field %q is not in the schema, which has %q", v.Path, names[i], schema.Names())
	}
	if size := min(rowSize, MaxBatchBytes+1) * int64(rows); size > MaxBatchBytes {
		return nil, fmt.Errorf("%s: %w", v.Path, &kv.LimitError{What: "batch size in bytes", Size: size, Limit: MaxBatchBytes})
	}
	q.Valid, q.Records, q.before = make([]bool, rows), make([]int, rows), make([]int, rows+1)
	return q, v.Records.Gather(q.read, nil) // which checks the conversions
}

// decodeDirectly is for sequences whose rows are all valid, and so stay where they are read.
func (q *sequences) decodeDirectly(convert map[string]reader.Conversion) {
	for _, name := range slices.Sorted(maps.Keys(q.fields)) {
		if _, converted := convert[name]; !converted && q.fields[name].size*len(q.Valid) >= minDirect {
			q.direct = append(q.direct, q.fields[name])
		}
	}
}

// place makes sequence i the steps around a record, as far as they lie in a span.
func (q *sequences) place(i, record int, within timeline.Span) {
	for j := range q.Length {
		row, number := i*q.Length+j, record-q.history+j
		q.Valid[row] = number >= within.Start && number < within.End
		if q.Valid[row] {
			q.Records[row] = number
		} else {
			q.Records[row] = -1
		}
	}
}

// fill reads the sequences, once each has been placed.
func (q *sequences) fill(v *view) error {
	numbers := q.numbers[:0]
	for row, valid := range q.Valid {
		if valid {
			numbers = append(numbers, q.Records[row])
		}
		q.before[row+1] = len(numbers)
	}
	q.numbers = numbers
	for _, c := range q.direct {
		if err := q.read.DecodeInto(c.Name, cast.Room[byte](q.memory, &c.data, c.size*len(numbers))); err != nil {
			return err
		}
	}
	if err := v.Records.Gather(q.read, q.numbers); err != nil {
		return err
	}
	q.layOut()
	if q.Length == 1 {
		return nil
	}

	// A header may announce steps that a careless copy has left out.
	for row := 1; row < len(q.Valid); row++ {
		if row%q.Length > 0 && q.Valid[row-1] && q.Valid[row] && string(v.Kind.ID(q.Key(row))) != string(v.Kind.ID(q.Key(row-1))) {
			return v.Broken(q.Records[row-1], q.Key(row-1), "later steps of its %s are missing", v.Kind.Unit())
		}
	}
	return nil
}

// renumber adds to the record numbers of sequence i.
func (q *sequences) renumber(i, by int) {
	for row := i * q.Length; row < (i+1)*q.Length; row++ {
		if q.Valid[row] {
			q.Records[row] += by
		}
	}
}

// returns reads the rewards that follow each sample, and the steps to bootstrap from.
type returns struct {
	Returns
	reward          *number
	next            *sequences
	numbers, ends   []int
	sums, discounts []float32
}

func (v *view) newReturns(o *SamplerOptions) (*returns, error) {
	r := &returns{Returns: *o.Returns, ends: make([]int, o.Size), sums: make([]float32, o.Size), discounts: make([]float32, o.Size)}
	var err error
	if r.reward, err = v.newNumber(r.Field, -1); err != nil {
		return nil, fmt.Errorf("%s: the reward: %w", v.Path, err)
	}
	names, convert := o.Fields, o.Convert
	if r.Next != nil {
		names, convert = r.Next, map[string]reader.Conversion{}
		for _, name := range names {
			convert[name] = o.Convert[name]
		}
	}
	r.next, err = v.newSequences(o, names, 0, convert)
	return r, err
}

// fill works out the returns of the records, which lie in the episodes.
func (r *returns) fill(v *view, records []int, found []timeline.Episode) error {
	// A sum stops after N steps, at the episode's end, or at the step where it was cut.
	r.numbers = r.numbers[:0]
	for i, record := range records {
		span := found[i].Span
		stop := min(record+r.N, span.End)
		if !found[i].IsTerminal() {
			stop = min(stop, span.End-1)
		}
		r.numbers = appendSpan(r.numbers, record, stop)
		r.ends[i] = len(r.numbers)
		if stop == span.End {
			span = timeline.Span{}
		}
		r.next.place(i, stop, span)
	}
	rewards, err := r.reward.read(v, r.numbers)
	if err != nil {
		return err
	}

	start := 0
	for i, end := range r.ends {
		sum, discount := 0.0, 1.0
		for _, reward := range rewards[start:end] {
			sum += float64(discount * reward) // not fused, so that all processors agree
			discount *= r.Discount
		}
		if !r.next.Valid[(i+1)*r.next.Length-1] {
			discount = 0
		}
		r.sums[i], r.discounts[i], start = float32(sum), float32(discount), end
	}
	return r.next.fill(v)
}
