package codec

import (
	"slices"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/dataset/entropy"
)

// firstSlowLevel is the first that tries entropy and zstd.
const firstSlowLevel = 4

// minVectorBytes is the least mean size of a field on which blocks, planes and
// filters before entropy are tried.
const minVectorBytes = 128

// New returns the chain that spec names, such as "delta+zstd" or "raw", for a
// field. The level, 0 to [format.MaxLevel], sets how hard zstd tries. dict and entropy
// learn from the samples, and save nothing without any. planes learns from them too.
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
	candidates := t.candidates(t.chains())
	if level >= firstSlowLevel && t.mean >= minVectorBytes {
		filtered, err := t.filteredEntropy(candidates)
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
func (t *trial) filteredEntropy(others []candidate) ([]candidate, error) {
	// On most data no filter helps, which the codecs that are quick to try can show.
	quick := slices.DeleteFunc(slices.Clone(others), func(c candidate) bool {
		return c.chain.zstd || c.chain.packer == dict || c.chain.packer == entropyCoder
	})
	ranked, err := t.rank(quick, probeBytes)
	if err != nil || len(ranked[0].chain.filters) == 0 {
		return nil, err
	}
	filtered := t.candidates([][]kind{
		{delta, entropyCoder}, {delta, delta, entropyCoder}, {rowDelta, entropyCoder}, {rowDelta, delta, entropyCoder},
	})
	// Differences take away what set many columns apart.
	filtered = slices.DeleteFunc(filtered, func(c candidate) bool { return c.design.Period > maxChannels })
	ranked, err = t.rank(filtered, probeBytes)
	return ranked[:min(len(ranked), 1)], err
}

// candidates lists the variants of those chains that suit the field.
func (t *trial) candidates(chains [][]kind) (list []candidate) {
	for _, kinds := range chains {
		if c, err := newChain(kinds, t.field); err == nil {
			c.effort = effortAt(t.level)
			list = append(list, t.variants(c)...)
		}
	}
	return list
}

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
	return candidate{chain: *c, design: design}
}

// variants lists the ways to train a chain.
func (t *trial) variants(c *Chain) (list []candidate) {
	add := func(period int, predictor, context entropy.Neighbour) {
		list = append(list, t.candidate(c, period, predictor, context))
	}
	var none entropy.Neighbour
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
