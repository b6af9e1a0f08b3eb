package codec

import (
	"bytes"
	"fmt"
	"math"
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

// firstSlowLevel is the first that tries entropy and zstd.
const firstSlowLevel = 4

// minVectorBytes is the least mean size of a field on which blocks, planes and
// filters before entropy are tried.
const minVectorBytes = 128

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

// New returns the chain that spec names, such as "delta+zstd" or "raw", for a
// field. The level, 0 to [format.MaxLevel], sets how hard zstd tries. dict and entropy
// learn from the samples, and save nothing without any.
func New(spec string, f format.Field, samples []tensor.Tensor, level int) (*Chain, error) {
	t, err := newTrial(f, samples, level)
	if err != nil {
		return nil, err
	}
	kinds, err := parse(spec)
	if err != nil {
		return nil, err
	}
	c, err := newChain(kinds, f)
	if err != nil {
		return nil, err
	}
	c.effort = effortAt(level)
	if !c.packer.trains() {
		return c, nil
	}
	return t.best(t.variants(c))
}

// Choose returns the chain that does best on the samples of a field. Level 0 is
// raw. Levels 1 to 3 try only codecs that decode at gigabytes a second, each
// higher level gives up more speed for size, and [format.MaxLevel] minds only size.
// With no samples the choice rests on the field alone.
func Choose(f format.Field, samples []tensor.Tensor, level int) (*Chain, error) {
	t, err := newTrial(f, samples, level)
	if err != nil {
		return nil, err
	}
	if level == 0 || len(t.samples) == 0 {
		return New(guess(f, level), f, nil, level)
	}
	var candidates []candidate
	for _, kinds := range t.chains() {
		if c, err := newChain(kinds, f); err == nil {
			c.effort = effortAt(level)
			candidates = append(candidates, t.variants(c)...)
		}
	}
	if level >= firstSlowLevel && t.mean >= minVectorBytes {
		filtered, err := t.filteredEntropy()
		if err != nil {
			return nil, err
		}
		candidates = append(candidates, filtered...)
	}
	return t.best(candidates)
}

// guess names a chain that seldom costs anything.
func guess(f format.Field, level int) string {
	n, err := tensor.Count(f.Shape)
	small := err == nil && f.DType.Size() > 0 && n*f.DType.Size() < 128
	switch {
	case level == 0 || small && n < 8:
		return "raw"
	case f.DType == tensor.Bool:
		return "bitpack"
	case small:
		return "raw"
	case level <= 3 && f.DType.IsInteger():
		return "sparse"
	case level <= 3:
		return "raw"
	case f.DType.Size() > 1 || f.IsOpen():
		return "shuffle+zstd"
	}
	return "zstd"
}

// trial compares chains on one field's samples.
type trial struct {
	field   format.Field
	level   int
	samples []entropy.Array // those that are not empty
	mean    int             // their mean size
	// uses is how many records are expected to share the cost of tables.
	uses    int
	scratch Scratch
}

// candidate is a chain, and how to train it if it has tables.
type candidate struct {
	chain  Chain
	design entropy.Design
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
	switch {
	case len(samples) >= 4096 || total >= 7<<19:
		t.uses *= 8
	case len(samples) >= 1000 || total >= 2<<20:
		t.uses *= 4
	}
	return t, nil
}

// chains lists what the level tries. Of two that do equally well the first wins.
func (t *trial) chains() [][]kind {
	wide := t.field.DType.Size() > 1 || t.field.IsOpen()
	chains := [][]kind{nil}
	add := func(worthTrying bool, kinds ...kind) {
		if worthTrying && t.mean > 1 {
			chains = append(chains, kinds)
		}
	}
	add(true, bitPack)
	add(true, sparse)
	add(t.field.DType.Size() >= 4 || t.level >= firstSlowLevel, dict)
	several := t.mean > t.field.DType.Size()
	// These are slow, and seldom small, on less than a few vectors of data.
	long := t.mean >= minVectorBytes
	add(long, planes)
	add(long, blocks)
	add(long, delta, blocks)
	add(long, rowDelta, blocks)
	if t.level >= 2 && several {
		add(long, delta, delta, blocks)
		add(long, rowDelta, delta, blocks)
		add(true, delta, sparse)
		add(true, rowDelta, sparse)
	}
	if t.level >= 3 && several {
		add(t.field.DType.Size() >= 4, delta, dict)
	}
	if t.level >= firstSlowLevel {
		add(true, entropyCoder)
	}
	// A zstd frame has nine bytes of its own.
	if t.level >= firstSlowLevel && slices.ContainsFunc(t.samples, func(a entropy.Array) bool { return len(a.Data) > 16 }) {
		add(true, zstdCoder)
		add(true, bitPack, zstdCoder)
		add(wide, shuffle, zstdCoder)
		for _, k := range []kind{delta, rowDelta} {
			add(!wide, k, zstdCoder)
			add(wide, k, shuffle, zstdCoder)
		}
	}
	return chains
}

// filteredEntropy returns the best candidate that puts filters before entropy, or
// none. There are too many to try in full, so they are tried on a few samples.
func (t *trial) filteredEntropy() ([]candidate, error) {
	var probes, all []candidate
	for _, filters := range [][]kind{nil, {delta}, {delta, delta}, {rowDelta}, {rowDelta, delta}} {
		c, err := newChain(append(filters, entropyCoder), t.field)
		if err != nil {
			continue // it does not suit the field
		}
		for _, v := range t.variants(c) {
			switch d := v.design; {
			case filters == nil && d.Context != none:
				probes = append(probes, v)
			case filters == nil || d.Period > maxChannels: // differences take away what set many columns apart
			case d.Predictor == none && d.Context.Elements == 1:
				probes, all = append(probes, v), append(all, v)
			default:
				all = append(all, v)
			}
		}
	}
	if len(all) == 0 {
		return nil, nil
	}
	// On most data no filter helps, which one design for each is enough to show.
	winner, err := t.cheapest(probes, probeBytes)
	if err != nil || len(winner.chain.filters) == 0 {
		return nil, err
	}
	winner, err = t.cheapest(all, probeBytes)
	return []candidate{winner}, err
}

// none is the neighbour of a design that has none.
var none entropy.Neighbour

// candidate returns one way to train a chain.
func (t *trial) candidate(c *Chain, period int, predictor, context entropy.Neighbour) candidate {
	design := entropy.Design{Period: period, Predictor: predictor, Context: context, Classes: 32}
	if context.Rows > 0 {
		design.Classes = 16 // smaller tables, for fields with many elements
	}
	if len(c.filters) == 0 {
		design.Exponent = exponentBits[t.field.DType]
	} else {
		design.Differences = !slices.Contains(c.filters, shuffle)
	}
	return candidate{*c, design}
}

// variants lists the ways to train a chain.
func (t *trial) variants(c *Chain) (list []candidate) {
	add := func(period int, predictor, context entropy.Neighbour) {
		list = append(list, t.candidate(c, period, predictor, context))
	}
	add(1, none, none)
	if !c.packer.trains() || c.packer == planes || len(t.samples) == 0 {
		return list
	}
	shape := t.field.Shape
	if t.field.DType.IsVariable() || slices.Contains(c.filters, shuffle) {
		shape = nil
	}
	// Columns are the positions along the last axis, or along the last few.
	period := 1
	for _, d := range slices.Backward(shape) {
		if d < 1 || d > entropy.MaxPeriod/period {
			break
		}
		if period *= d; d > 1 {
			add(period, none, none)
		}
	}
	if c.packer == dict || t.mean <= c.packedWidth() {
		return list
	}
	left, above := entropy.Neighbour{Elements: max(channels(shape), 1)}, entropy.Neighbour{Rows: 1}
	add(1, left, none)
	add(1, none, left)
	add(1, left, left)
	if len(shape) >= 2 {
		add(1, above, above)
	}
	// After a filter, the channel just before says more than the same one of the last pixel.
	if len(c.filters) > 0 && left.Elements > 1 {
		add(1, none, entropy.Neighbour{Elements: 1})
	}
	return list
}

var exponentBits = map[tensor.DType]int{tensor.Float16: 5, tensor.BFloat16: 8, tensor.Float32: 8, tensor.Float64: 11}

// best returns the cheapest candidate, trained on all samples.
func (t *trial) best(candidates []candidate) (*Chain, error) {
	winner, err := t.cheapest(candidates, trialBytes)
	if err != nil {
		return nil, err
	}
	return t.train(winner, thin(t.samples, finalBytes)), nil
}

// cheapest trains each candidate on at most limit bytes, and returns the best, untrained.
func (t *trial) cheapest(candidates []candidate, limit int) (winner candidate, err error) {
	if len(candidates) == 1 {
		return candidates[0], nil
	}
	// Candidates are measured on samples later than those that they learn from.
	learn, test := t.samples, t.samples
	if n := len(t.samples) * 3 / 4; n > 0 {
		learn, test = learn[:n], test[n:]
	}
	// Using a share of them keeps a schema with many fields quick too.
	size := min(max(t.mean*len(t.samples)/4, trialBytes/16), limit)
	learn, test = thin(learn, size), thin(test, min(size/3, 256*t.mean))
	least := math.Inf(1)
	for _, c := range candidates {
		cost, err := t.cost(t.train(c, learn), test)
		if err != nil {
			return c, err
		}
		if cost < least {
			winner, least = c, cost
		}
	}
	return winner, nil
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
	tables := float64(len(c.Marshal())) / float64(t.uses) / float64(t.mean)
	return (float64(size)+time*bytesPerNanosecond[t.level])/float64(raw) + tables, nil
}
