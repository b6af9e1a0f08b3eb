package entropy

import (
	"errors"
	"fmt"
	"math"
	"math/bits"
	"slices"
	"sync"

	"github.com/larderdb/larder/internal/sys/simd"
)

// Limits on a Model.
const (
	maxPrecision = 12
	maxOffset    = 1 << 16
)

// precisionLimit keeps a table's slots in proportion to its stored size.
func precisionLimit(symbols int) int { return min(maxPrecision, bits.Len(uint(symbols))+6) }

// Model codes each element, less a neighbour, with rANS. The element's column
// and the class of another neighbour choose the table of frequencies.
type Model struct {
	width     int
	period    int
	predictor Neighbour
	context   context
	tables    []table

	interleaves bool

	// Each is built when it is first needed.
	encoder    func() *encoder
	decoder    func() *decoder
	laneTables func() *simd.Tables
}

// Neighbour is the element that many rows and elements earlier. The zero value
// is no element.
type Neighbour struct{ Rows, Elements int }

// distance is too great for any array if there is no such neighbour.
func (n Neighbour) distance(row int) int {
	if d := int64(n.Rows)*int64(min(row, math.MaxInt32)) + int64(n.Elements); d > 0 && d < math.MaxInt32 {
		return int(d)
	}
	return math.MaxInt32
}

// context adds classes[byte(neighbour>>shift)] to an element's table number.
type context struct {
	Neighbour
	shift   int
	classes [256]byte
}

type table struct {
	precision int // the frequencies add up to 1<<precision
	symbols   []symbol
}

// symbol stands for the values base + extra<<shift, where extra has that many bits.
type symbol struct {
	base        uint64
	freq, start uint16
	bits, shift uint8
}

func (m *Model) init() *Model {
	for _, t := range m.tables {
		start := uint16(0)
		for i := range t.symbols {
			t.symbols[i].start = start
			start += t.symbols[i].freq
		}
	}
	m.encoder = sync.OnceValue(m.newEncoder)
	m.decoder = sync.OnceValue(m.newDecoder)
	m.laneTables = sync.OnceValue(m.newLaneTables)
	m.interleaves = m.fitsLanes()
	return m
}

// tableCount is how many tables the period and the context can reach.
func (m *Model) tableCount() int { return m.period + int(slices.Max(m.context.classes[:])) }

// Marshal returns the Model's parameters.
func (m *Model) Marshal() []byte {
	c := &m.context
	data := appendNumbers(nil, m.period, m.predictor.Rows, m.predictor.Elements, c.Rows, c.Elements)
	if c.Neighbour != (Neighbour{}) {
		data = append(appendNumbers(data, c.shift), c.classes[:]...)
	}
	for _, t := range m.tables {
		data = appendNumbers(data, t.precision, len(t.symbols))
		for _, s := range t.symbols {
			data = appendNumbers(appendWord(data, s.base, m.width), int(s.freq), int(s.bits))
			if s.bits > 0 {
				data = appendNumbers(data, int(s.shift))
			}
		}
	}
	return data
}

// ParseModel is the inverse of [Model.Marshal].
func ParseModel(data []byte, width int) (*Model, error) {
	p := parser{data: data}
	neighbour := func() Neighbour {
		return Neighbour{p.number("neighbour's rows", maxOffset), p.number("neighbour's elements", maxOffset)}
	}
	m := &Model{width: width, period: p.number("period", MaxPeriod), predictor: neighbour()}
	if m.period == 0 {
		p.fail(errors.New("the period is 0"))
	}
	if n := neighbour(); n != (Neighbour{}) {
		m.context = context{n, p.number("context shift", 8*width-1), [256]byte(p.bytes(256))}
	}
	for n := m.tableCount(); len(m.tables) < n && p.err == nil; {
		m.tables = append(m.tables, parseTable(&p, width))
	}
	if err := p.finish(); err != nil {
		return nil, err
	}
	return m.init(), nil
}

func parseTable(p *parser, width int) table {
	t := table{precision: p.number("precision", maxPrecision)}
	t.symbols = make([]symbol, p.count("symbol count", 1<<t.precision, width+2))
	total, escape := 0, false
	for i := range t.symbols {
		s := &t.symbols[i]
		s.base, s.freq, s.bits = p.word(width), uint16(p.number("frequency", 1<<t.precision)), uint8(p.number("extra bits", 8*width))
		if s.bits > 0 {
			s.shift = uint8(p.number("shift", 8*width-int(s.bits)))
		}
		if s.freq == 0 {
			p.fail(errors.New("a symbol has frequency 0"))
		}
		total, escape = total+int(s.freq), escape || int(s.bits) == 8*width
	}
	switch {
	case total != 1<<t.precision:
		p.fail(fmt.Errorf("frequencies add up to %d, not %d", total, 1<<t.precision))
	case t.precision > precisionLimit(len(t.symbols)):
		p.fail(fmt.Errorf("precision %d is too high for %d symbols", t.precision, len(t.symbols)))
	case !escape:
		p.fail(errors.New("a table has no symbol for all values"))
	}
	return t
}

// class returns what a context's neighbour adds to an element's column to give
// its table's number.
func (c *context) class(neighbour uint64) int {
	return int(c.classes[byte(neighbour>>(c.shift&63))])
}
