package csvtable

import (
	"bytes"
	"cmp"
	"fmt"
	"math"
	"strconv"

	"github.com/larderdb/larder/format/tensor"
)

// place is a cell that a message may name. The zero value is none.
type place struct {
	line, column int
	text         string
}

func (p *place) keepFirst(line, column int, cell []byte) {
	if p.line == 0 {
		*p = place{line, column, string(cell[:min(len(cell), 80)])}
	}
}

func earliest(places ...place) (first place) {
	for _, p := range places {
		if p.line != 0 && (first.line == 0 || p.line < first.line) {
			first = p
		}
	}
	return first
}

// tally sums up a field's cells, as read with one decimal mark.
type tally struct {
	count [kinds]int
	first [kinds]place
	// Integers that are negative, past uint8, past int64, and past 64 bits.
	negative, wide, unsigned, huge bool
	inexact                        place // an integer that float64 would round
	proof                          place // a number that only this mark explains
	doubt                          place // a number whose point or comma could go either way
	grouped                        int   // numbers with a point or a comma between thousands
	marked                         int   // numbers with the decimal mark
	spelled                        int   // floats such as nan, which may be words
	sum, last                      float64
}

// evidence is a field's tallies for the decimal point and the decimal comma.
type evidence [2]tally

const marks = ".,"

func (e *evidence) add(c *classifier, line, column int, cell []byte) {
	n := c.read(cell, '.')
	if n.kind > kindOdd && !n.marked && !n.grouped || !bytes.ContainsAny(cell, marks) {
		e[0].add(n, line, column, cell)
		e[1].add(n, line, column, cell)
		return
	}
	e[0].add(n, line, column, cell)
	both := [2]number{n, c.read(cell, ',')}
	e[1].add(both[1], line, column, cell)
	for i, n := range both {
		if n.marked && !both[1-i].isNumber() {
			e[i].proof.keepFirst(line, column, cell)
		} else if n.grouped {
			e[i].doubt.keepFirst(line, column, cell)
		}
	}
}

func (t *tally) add(n number, line, column int, cell []byte) {
	t.count[n.kind]++
	t.first[n.kind].keepFirst(line, column, cell)
	if !n.isNumber() {
		return
	}
	t.sum += t.last
	if n.grouped {
		t.grouped++
	}
	if n.marked {
		t.marked++
	}
	if n.kind == kindFloat && !bytes.ContainsAny(n.plain, "0123456789") {
		t.spelled++
	}
	if n.kind == kindFloat {
		t.last, _ = strconv.ParseFloat(string(n.plain), 64)
		return
	}
	v, err := strconv.ParseInt(string(n.plain), 10, 64)
	t.last, t.negative, t.wide = float64(v), t.negative || v < 0, t.wide || v < 0 || v > math.MaxUint8
	if err != nil {
		_, err = strconv.ParseUint(string(n.plain), 10, 64)
		t.unsigned, t.huge = true, t.huge || err != nil
	}
	if math.Abs(t.last) >= 1<<53 {
		if t.last, _ = strconv.ParseFloat(string(n.plain), 64); strconv.FormatFloat(t.last, 'f', 0, 64) != string(n.plain) {
			t.inexact.keepFirst(line, column, cell)
		}
	}
}

func (t *tally) numbers() int { return t.count[kindInt] + t.count[kindFloat] }

// isNumeric reports whether there are numbers, and no more words than numbers.
func (t *tally) isNumeric() bool {
	if t.count[kindFloat] == 0 && (t.count[kindID] > 0 || t.huge || t.unsigned && t.negative) {
		return false
	}
	return t.numbers() > 0 && (t.numbers() > t.spelled || t.count[kindText] == 0) && t.numbers() >= t.count[kindText]+t.count[kindBool]+t.count[kindID]
}

// dtype returns the type that holds every cell that is not missing. Where most are of one type it
// returns a cell that is not, and what is wrong with it.
func (t *tally) dtype() (dtype tensor.DType, at place, problem string) {
	switch bools := t.count[kindBool]; {
	case t.isNumeric():
		dtype, problem = tensor.Int64, "is not a number, as others in its column are"
		at = earliest(t.first[kindText], t.first[kindOdd], t.first[kindBool], t.first[kindID])
		if t.count[kindFloat] > 0 {
			if dtype = tensor.Float64; at.line == 0 {
				at, problem = t.inexact, "would lose digits among the floats of its column"
			}
		} else if t.unsigned {
			dtype = tensor.Uint64
		}
	case bools > 0 && bools >= t.count[kindText]+t.numbers()+t.count[kindID]:
		dtype, problem = tensor.Bool, "is not true or false, as others in its column are"
		at = earliest(t.first[kindText], t.first[kindOdd], t.first[kindID], t.first[kindInt], t.first[kindFloat])
	default:
		dtype = tensor.String
	}
	return dtype, at, problem
}

// isTotal reports whether the last number is the sum of those before it.
func (t *tally) isTotal() bool {
	return t.numbers() > 1 && t.last != 0 && math.Abs(t.sum-t.last) <= 1e-3*math.Abs(t.last)
}

// settleMark returns the decimal mark that the numbers of all fields show.
func (s *source) settleMark() (byte, error) {
	if s.opts.Decimal != 0 {
		return byte(s.opts.Decimal), nil
	}
	var proof, doubt [2]place
	for _, f := range s.fields {
		if f.DType.IsVariable() || f.DType == 0 && !f.seen[0].isNumeric() && !f.seen[1].isNumeric() {
			continue
		}
		for i := range f.seen {
			proof[i], doubt[i] = earliest(proof[i], f.seen[i].proof), earliest(doubt[i], f.seen[i].doubt)
		}
	}
	const hint = `say which with --decimal . or --decimal , or keep the column as text with --dtype COLUMN=string`
	switch point, comma := proof[0], proof[1]; {
	case point.line != 0 && comma.line != 0:
		return 0, fmt.Errorf("%s has a decimal comma, but %s has a decimal point; %s", s.describe(comma), s.describe(point), hint)
	case comma.line != 0 && s.delimiter == ',':
		return 0, fmt.Errorf("%s could have a decimal comma or be a list; %s", s.describe(comma), hint)
	case comma.line != 0:
		return ',', nil
	case point.line != 0:
		return '.', nil
	case doubt[0].line != 0 || doubt[1].line != 0 && s.delimiter == ';':
		return 0, fmt.Errorf("%s could have a decimal mark or a thousands separator; %s", s.describe(cmp.Or(doubt[0], doubt[1])), hint)
	}
	return '.', nil
}

// describe names a cell, as the subject of a sentence.
func (s *source) describe(p place) string {
	return fmt.Sprintf("line %d, column %.80q: %s", p.line, s.names[p.column], p.content())
}

func (p place) content() string {
	if p.text == "" {
		return "an empty cell"
	}
	return strconv.Quote(p.text)
}
