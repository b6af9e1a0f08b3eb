package entropy

import (
	"cmp"
	"maps"
	"math"
	"math/bits"
	"slices"
)

// The most symbols that training gives a table, for single values and for ranges.
const (
	maxExact  = 1280
	maxRanges = 512
)

// Design is the shape of a Model, which training fills in.
type Design struct {
	// Period, from 1 to MaxPeriod, puts element i in column i%Period.
	Period int
	// Predictor is subtracted from each element.
	Predictor Neighbour
	// Context, by its size, puts each element in one of at most Classes classes.
	// Period times Classes is at most 256.
	Context Neighbour
	Classes int
	// Exponent is the bits in the exponent if the elements are floats.
	Exponent int
	// Differences is set if the elements are signed, and most are near zero.
	Differences bool
}

// TrainModel returns a Model for elements of that width.
func TrainModel(samples []Array, width int, design Design) *Model {
	m := &Model{width: width, period: design.Period, predictor: design.Predictor}
	if design.Context != (Neighbour{}) {
		m.context = trainContext(samples, width, design)
	}
	exponent := design.Exponent
	if design.Predictor != (Neighbour{}) {
		exponent = 0 // a difference of bit patterns is an integer
	}
	for _, sequence := range m.residuals(samples) {
		m.tables = append(m.tables, trainTable(sequence, 8*width, exponent))
	}
	return m.init()
}

// residuals returns, by table, the values that each would have to code.
func (m *Model) residuals(samples []Array) [][]uint64 {
	// Count first, so that one allocation serves all tables.
	sizes, tables := make([]int, m.tableCount()), make([]uint16, 0, totalLen(samples))
	for _, a := range samples {
		context, column := m.context.distance(a.Row), 0
		for i := range a.Len() {
			k := column + m.context.class(a.at(i-context))
			tables = append(tables, uint16(k))
			sizes[k]++
			if column++; column == m.period {
				column = 0
			}
		}
	}
	sequences, room := make([][]uint64, len(sizes)), make([]uint64, len(tables))
	for k, size := range sizes {
		sequences[k], room = room[:0:size], room[size:]
	}
	for _, a := range samples {
		predictor, n := m.predictor.distance(a.Row), a.Len()
		for i, k := range tables[:n] {
			sequences[k] = append(sequences[k], (a.at(i)-a.at(i-predictor))&lowBits(8*m.width))
		}
		tables = tables[n:]
	}
	return sequences
}

// differenceShift returns the lowest byte that holds most of some signed elements.
// The few larger ones wrap around into classes that do not suit them.
func differenceShift(samples []Array, width int) int {
	const wrapOneIn = 8
	var needing [65]int // by bits, how many elements need that many
	for _, a := range samples {
		for i := range a.Len() {
			v := a.at(i)
			needing[bits.Len64((v^v<<1)&lowBits(8*width))]++
		}
	}
	size, spare := 8*width, totalLen(samples)/wrapOneIn
	for size > 8 && needing[size] <= spare {
		spare -= needing[size]
		size--
	}
	return size - 8
}

// trainContext cuts the range of a telling byte of the elements into classes of
// like weight.
func trainContext(samples []Array, width int, design Design) context {
	c := context{Neighbour: design.Context}
	var all uint64
	for _, a := range samples {
		for i := range a.Len() {
			all |= a.at(i)
		}
	}
	switch {
	case design.Exponent > 0:
		c.shift = 8*width - 1 - max(design.Exponent, 8)
	case design.Differences:
		c.shift = differenceShift(samples, width)
	default:
		c.shift = max(bits.Len64(all)-8, 0)
	}
	var weights [256]float64
	for _, a := range samples {
		for i := range a.Len() {
			weights[byte(a.at(i)>>c.shift)]++
		}
	}
	left := 0.0
	for _, w := range weights {
		left += w
	}
	class, filled := 0, 0.0
	for v, w := range weights {
		if w > 0 && filled > 0 && class+1 < design.Classes && filled+w/2 > left/float64(design.Classes-class) {
			class, left, filled = class+1, left-filled, 0
		}
		c.classes[v], filled = byte(class*design.Period), filled+w
	}
	return c
}

// counted is a symbol and how often it was needed.
type counted struct {
	symbol
	count int
}

// trainTable gives common values a symbol each, covers the others with ranges,
// and adds the symbol that stands for any value of that many bits.
func trainTable(sequence []uint64, size, exponent int) table {
	common, rare := tally(sequence)
	if size == 8 {
		common, rare = append(common, rare...), nil
	}
	if len(common) > maxExact {
		common, rare = common[:maxExact:maxExact], append(rare, common[maxExact:]...)
	}
	ranges, missed := coverWithRanges(rare, size, exponent)
	// Where most values come once, a few that come twice by chance are not worth a symbol.
	if len(rare) > 8*len(common) {
		if k := slices.IndexFunc(common, func(s seen) bool { return s.count < 4 }); k >= 0 {
			common, rare = common[:k], append(rare, common[k:]...)
			ranges, missed = coverWithRanges(rare, size, exponent)
		}
	}
	symbols := append(ranges, counted{symbol{bits: uint8(size)}, missed + 1})
	for _, s := range common {
		symbols = append(symbols, counted{symbol{base: s.value}, s.count})
	}
	slices.SortStableFunc(symbols, func(a, b counted) int { return b.count - a.count })

	// Small tables stay in cache, so take the least precision that loses little.
	limit := precisionLimit(len(symbols))
	best, bestCost := quantise(symbols, limit)
	for precision := limit - 1; precision >= 0 && 1<<precision >= len(symbols); precision-- {
		t, cost := quantise(symbols, precision)
		if cost > bestCost*1.025+float64(len(sequence))*0.01 {
			break
		}
		best = t
	}
	return best
}

// coverWithRanges groups values by their leading bits: floats by sign, exponent
// and a little mantissa, integers by sign and magnitude. It also returns how
// many occurrences are in no range.
func coverWithRanges(values []seen, size, exponent int) (ranges []counted, missed int) {
	total := 0
	for _, s := range values {
		total += s.count
	}
	detail := min(max(bits.Len(uint(total))-8, 0)/3, 3)
	type group struct {
		count, free int    // free is the number of trailing bits that vary
		used        uint64 // which of those were ever set
	}
	groups := map[uint64]group{}
	for _, s := range values {
		free := size - 1 - exponent - detail
		if exponent == 0 {
			magnitude := s.value
			if magnitude>>(size-1) != 0 {
				magnitude = ^magnitude & lowBits(size)
			}
			free = max(bits.Len64(magnitude)-1-detail, 0)
		}
		base := s.value &^ lowBits(free)
		g := groups[base]
		groups[base] = group{g.count + s.count, free, g.used | s.value&lowBits(free)}
	}
	for _, base := range slices.Sorted(maps.Keys(groups)) {
		g := groups[base]
		if g.count < 2 {
			missed++
			continue
		}
		// Trailing zeros, as whole numbers have in floats, need not be stored.
		shift := min(bits.TrailingZeros64(g.used), g.free)
		if g.count < 16 && shift < 8 {
			shift = 0
		}
		s := symbol{base: base, bits: uint8(g.free - shift), shift: uint8(shift)}
		if s.bits == 0 {
			s.shift = 0
		}
		ranges = append(ranges, counted{s, g.count})
	}
	slices.SortStableFunc(ranges, func(a, b counted) int { return cmp.Compare(b.count, a.count) })
	for _, r := range ranges[min(len(ranges), maxRanges):] {
		missed += r.count
	}
	return ranges[:min(len(ranges), maxRanges)], missed
}

// quantise scales counts, which fall, to frequencies that add up to
// 1<<precision. It also returns the bits that the counted symbols then take.
func quantise(symbols []counted, precision int) (t table, cost float64) {
	t = table{precision: precision, symbols: make([]symbol, len(symbols))}
	slots, total := int64(1)<<precision, int64(0)
	for _, s := range symbols {
		total += int64(s.count)
	}
	// The rarest go first, so that all the others share the cost of rounding them up to 1.
	for i, s := range slices.Backward(symbols) {
		freq := min(max((int64(s.count)*slots+total/2)/total, 1), slots-int64(i))
		slots, total = slots-freq, total-int64(s.count)
		t.symbols[i] = s.symbol
		t.symbols[i].freq = uint16(freq)
		cost += float64(s.count) * (float64(precision) - math.Log2(float64(freq)) + float64(s.bits))
	}
	return t, cost
}
