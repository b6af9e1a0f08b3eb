package codec

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/dataset/entropy"
)

// The most bytes of the samples that are used, so that training takes a bounded time.
const (
	trialBytes = 256 << 10 // to train a candidate, and a third as many to measure it
	finalBytes = 1 << 20   // to train the winner
	probeBytes = 64 << 10  // to pick the filters that go before entropy
)

// largeTables is the cost of tables from which a choice is checked again.
const largeTables = 0.005

// bytesPerNanosecond is, by level, how many bytes a codec must save for each
// nanosecond that it adds to decoding.
var bytesPerNanosecond = [format.MaxLevel + 1]float64{1: 0.3, 0.2, 0.1, 0.05, 0.025, 0.012, 0.006, 0.002, 0}

// decodeTime is a codec's nominal nanoseconds. They are constants so that a
// choice does not depend on the machine.
var decodeTime = [...]struct{ call, perByte, perElement float64 }{
	delta:        {3, 0.05, 0},
	rowDelta:     {5, 0.05, 0},
	shuffle:      {5, 0.1, 0},
	bitPack:      {5, 0.03, 0},
	sparse:       {10, 0.1, 0},
	dict:         {10, 0, 1.5},
	entropyCoder: {20, 0, 7},
	zstdCoder:    {1500, 1.5, 0},
	blocks:       {25, 0.05, 0},
	planes:       {40, 0.05, 0},
}

// trial compares chains on one field's samples.
type trial struct {
	field   format.Field
	level   int
	samples []entropy.Array // those that are not empty
	mean    int             // their mean size
	// uses is how many records are expected to share the cost of tables.
	uses int
	// ample is set if the samples are likely the start of a larger dataset.
	ample   bool
	scratch Scratch
}

// candidate is a chain, and how to train it if it has tables.
type candidate struct {
	chain  Chain
	design entropy.Design

	// What rank has measured.
	cost      float64
	tableSize int
}

func newTrial(f format.Field, samples []tensor.Tensor, level int) (*trial, error) {
	if level < 0 || level > format.MaxLevel {
		return nil, fmt.Errorf("level %d is not from 0 to %d", level, format.MaxLevel)
	}
	t, total := &trial{field: f, level: level}, 0
	for _, s := range samples {
		if err := f.Check(s); err != nil {
			return nil, err
		}
		if a := newArray(s); len(a.Data) > 0 {
			t.samples, total = append(t.samples, a), total+len(a.Data)
		}
	}
	t.uses = max(len(t.samples), 1)
	t.mean = total / t.uses
	// A few samples may be the whole dataset. As many as a writer ever trains on,
	// 4,096 or nearly 4 MiB, are the start of a larger one. In between, a writer may
	// have had its fill of other fields.
	t.ample = len(samples) >= 4096 || total >= 7<<19
	switch {
	case t.ample:
		t.uses *= 8
	case len(samples) >= 1000 || total >= 2<<20:
		t.uses *= 3
	}
	return t, nil
}

// best returns the cheapest candidate, trained on all samples.
func (t *trial) best(candidates []candidate) (*Chain, error) {
	ranked, err := t.rank(candidates, trialBytes)
	if err != nil {
		return nil, err
	}
	all := thin(t.samples, finalBytes)
	winner := t.train(ranked[0], all)
	if t.ample || len(ranked) == 1 || t.tableCost(winner) < largeTables {
		return winner, nil
	}

	// Tables grow with the samples, and these may be all the records that there are
	// to pay for them. So see if the best with small tables now does better.
	k := slices.IndexFunc(ranked, func(c candidate) bool { return c.tableSize < ranked[0].tableSize/2 })
	if k < 0 {
		return winner, nil
	}
	rival := t.train(ranked[k], all)
	winnerCost, err := t.cost(winner, all)
	if err != nil {
		return nil, err
	}
	rivalCost, err := t.cost(rival, all)
	if err != nil || rivalCost < winnerCost {
		return rival, err
	}
	return winner, nil
}

// rank trains each candidate on at most limit bytes, and returns them untrained,
// the cheapest first.
func (t *trial) rank(candidates []candidate, limit int) ([]candidate, error) {
	if len(candidates) <= 1 {
		return candidates, nil
	}
	// Candidates are measured on samples later than those that they learn from.
	learn, test := t.samples, t.samples
	if n := len(t.samples) * 3 / 4; n > 0 {
		learn, test = learn[:n], test[n:]
	}
	// Using a share of them keeps a schema with many fields quick too.
	size := min(max(t.mean*len(t.samples)/4, trialBytes/16), limit)
	learn, test = thin(learn, size), thin(test, min(size/3, 256*t.mean))
	ranked := slices.Clone(candidates)
	for i, c := range ranked {
		chain := t.train(c, learn)
		cost, err := t.cost(chain, test)
		if err != nil {
			return nil, err
		}
		ranked[i].cost, ranked[i].tableSize = cost, len(chain.Marshal())
	}
	slices.SortStableFunc(ranked, func(a, b candidate) int { return cmp.Compare(a.cost, b.cost) })
	return ranked, nil
}

// thin returns evenly spaced samples, cut short if need be, with about limit bytes.
func thin(samples []entropy.Array, limit int) (kept []entropy.Array) {
	limit, total := (limit+7)&^7, 0 // whole elements
	for _, a := range samples {
		total += min(len(a.Data), limit)
	}
	// Keep a fraction limit/total of them, starting with the first.
	credit := total
	for _, a := range samples {
		if credit >= total {
			a.Data = a.Data[:min(len(a.Data), limit)]
			kept, credit = append(kept, a), credit-total
		}
		credit += min(limit, total)
	}
	return kept
}

func (t *trial) train(c candidate, samples []entropy.Array) *Chain {
	chain := &c.chain
	if !chain.packer.trains() {
		return chain
	}
	if len(chain.filters) > 0 {
		samples = slices.Clone(samples)
		for i, a := range samples {
			samples[i] = chain.filter(a, &t.scratch)
			samples[i].Data = bytes.Clone(samples[i].Data)
		}
	}
	switch chain.packer {
	case dict:
		chain.dict = entropy.TrainDict(samples, chain.packedWidth(), c.design.Period)
	case planes:
		chain.planes = entropy.TrainPlanes(samples, chain.packedWidth(), c.design.Exponent > 0)
	default:
		chain.model = entropy.TrainModel(samples, chain.packedWidth(), c.design)
	}
	return chain
}

// cost returns the bytes that a chain takes for each byte of the samples, with
// its tables, its length prefix and its decoding time counted in.
func (t *trial) cost(c *Chain, samples []entropy.Array) (float64, error) {
	if c.IsRaw() {
		return 1, nil
	}
	var coded []byte
	size, time, raw := 0, 0.0, 0
	for _, a := range samples {
		var err error
		if coded, err = c.encode(coded[:0], a, &t.scratch); err != nil {
			return 0, err
		}
		size, raw = size+len(coded)+1, raw+len(a.Data)
		for _, k := range c.kinds {
			d := decodeTime[k]
			time += d.call + d.perByte*float64(len(a.Data)) + d.perElement*float64(a.Len())
		}
	}
	return (float64(size)+time*bytesPerNanosecond[t.level])/float64(raw) + t.tableCost(c), nil
}

// tableCost returns the bytes of a chain's tables for each byte that is expected to use them.
func (t *trial) tableCost(c *Chain) float64 {
	return float64(len(c.Marshal())) / float64(t.uses) / float64(t.mean)
}
