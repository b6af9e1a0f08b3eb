package csvtable

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/larderdb/larder/kv"
)

// The layout is judged from the first rows, up to these many rows and bytes.
const (
	sampleRows = 200
	sampleSize = 1 << 20
	// blankSize bounds the blank rows that are passed over.
	blankSize = 16 << 20
)

// delimiters are those that are found without being named.
const delimiters = ",;\t|"

// sample is the first rows that are not blank, as one delimiter splits them.
type sample struct {
	delimiter byte
	rows      []*row
	afterGap  []bool // whether a blank row precedes each
	err       error  // what cut the sample short
	width     int    // the most common number of cells
	fit       float64
}

func (s *source) sample(delimiter byte) (*sample, error) {
	in, err := s.scanner(delimiter, s.skip)
	if err != nil {
		return nil, err
	}
	m, widths, gap := &sample{delimiter: delimiter}, map[int]int{}, false
	blanks := 0
	for size := 0; len(m.rows) < sampleRows && (size < sampleSize || len(m.rows) < 3) && blanks < blankSize; {
		r, err := in.next()
		if errors.Is(err, kv.ErrTooLarge) && (len(m.rows) == 0 || s.measured) {
			return nil, err // no other delimiter is worth the memory
		} else if err != nil {
			if !errors.Is(err, io.EOF) {
				m.err = err
			}
			break
		}
		if r.used() == 0 {
			gap = true
			blanks += len(r.data) + r.len() + 1
			continue
		}
		m.rows, m.afterGap, gap = append(m.rows, r.clone()), append(m.afterGap, gap), false
		size += len(r.data) + r.len()
		if widths[r.len()]++; widths[r.len()] >= widths[m.width] {
			m.width = r.len()
		}
	}
	if m.width > 1 {
		m.fit = float64(widths[m.width]) / float64(len(m.rows))
		if m.err != nil {
			m.fit /= 2
		}
	}
	return m, nil
}

// digits returns how many bytes are in cells that are numbers.
func (m *sample) digits() (n int) {
	var c classifier
	for _, r := range m.rows {
		for i := range r.len() {
			if cell := r.trimmed(i); c.either(cell).kind >= kindID {
				n += len(cell)
			}
		}
	}
	return n
}

// findDelimiter returns the sample whose rows are most alike.
func (s *source) findDelimiter() (*sample, error) {
	delimiter := byte(s.opts.Delimiter)
	in, err := s.file.Text()
	if err != nil {
		return nil, err
	}
	if head, _ := in.Peek(8); s.skip == 0 { // Excel's note of the delimiter
		if head = bytes.ReplaceAll(head, []byte(`"`), nil); len(head) >= 6 && bytes.EqualFold(head[:4], []byte("sep=")) && (head[5] == '\r' || head[5] == '\n') {
			if s.skip = 1; delimiter == 0 {
				delimiter = head[4]
			}
		}
	}
	if delimiter != 0 {
		return s.sample(delimiter)
	}
	candidates := delimiters
	if ext := filepath.Ext(strings.TrimSuffix(strings.ToLower(s.file.Name()), ".gz")); ext == ".tsv" || ext == ".tab" {
		candidates = "\t,;|"
	}
	var best, rival *sample
	for _, delimiter := range []byte(candidates) {
		m, err := s.sample(delimiter)
		switch {
		case err != nil:
			return nil, err
		case best == nil && delimiter == '\t' && m.fit > 0:
			return m, nil
		case best == nil || m.fit > best.fit || m.fit == best.fit && m.fit > 0 && m.digits() > best.digits():
			best, rival = m, nil
		case m.fit == best.fit && m.fit > 0 && m.digits() == best.digits():
			rival = m
		case best.fit == 0 && len(m.rows) > 0 && m.rows[0].len() > 1 && (len(best.rows) == 0 || best.rows[0].len() == 1):
			best = m
		}
	}
	if rival != nil {
		return nil, fmt.Errorf("line %d: both %q and %q split the rows evenly; say which with --delimiter", best.rows[0].line, best.delimiter, rival.delimiter)
	}
	if best.width == 1 && !isAnnotated(best.rows[0]) {
		if m, err := s.sample(' '); err == nil && m.fit == 1 && len(m.rows) > 1 && !slices.Contains(m.typedColumns(), false) {
			return nil, fmt.Errorf(`line %d: spaces seem to separate the numbers; use --delimiter " ", or --delimiter , to keep each line as text`, m.rows[1].line)
		}
	}
	return best, nil
}

// typedColumns says which columns hold mostly numbers or bools in the later
// rows, which are the likeliest to be data.
func (m *sample) typedColumns() []bool {
	var c classifier
	typed := make([]bool, m.width)
	for i := range typed {
		balance := 0
		for _, r := range m.rows[len(m.rows)/2:] {
			if k := c.either(r.trimmed(i)).kind; k >= kindID {
				balance += 2
			} else if k == kindText {
				balance--
			}
		}
		typed[i] = balance > 0
	}
	return typed
}

// countKinds returns how many of the typed columns have a word in r, and how many a value.
func countKinds(r *row, typed []bool) (words, values int) {
	var c classifier
	for i, is := range typed {
		if k := c.either(r.trimmed(i)).kind; is && k >= kindID {
			values++
		} else if is && k == kindText {
			words++
		}
	}
	return words, values
}

// findHeader returns the table's first row, past any title, and whether it is a header.
func (m *sample) findHeader(opts ReadOptions) (first *row, header bool, err error) {
	typed, start := m.typedColumns(), 0
	if opts.SkipLines == 0 && opts.Header != HeaderAbsent && !isAnnotated(m.rows[0]) {
		start = m.skipTitle(typed)
	}
	first = m.rows[start]
	if opts.Header != HeaderAuto {
		return first, opts.Header == HeaderPresent, nil
	}
	words, values := countKinds(first, typed)
	switch {
	case isAnnotated(first):
		return first, true, nil
	case words == 0 && values > 0:
		if m.hasNumberedHeader(first, typed) {
			return nil, false, fmt.Errorf("line %d could be data or a header of numbers; say which with --header yes or --header no", first.line)
		}
		return first, false, nil
	case words > 0 && values > 2*words && !isCounting(first, typed) && first.len() == m.width:
		return nil, false, fmt.Errorf("line %d has both words and numbers above columns of numbers; say whether it is a header with --header yes or --header no", first.line)
	}
	if start+2 < len(m.rows) {
		if next := m.rows[start+1]; next.len() == first.len() {
			if words, values := countKinds(next, typed); words > 0 && values == 0 {
				return nil, false, fmt.Errorf("line %d has words above columns of numbers, like a second header or a row of units; "+
					"remove it, skip what is above it with --skip-lines %d, or make it data with --header yes", next.line, next.line-1)
			}
		}
	}
	return first, true, nil
}

// skipTitle returns the number of rows above the header. Rows count as a title
// only if they are unlike the table and a header is certain to follow.
func (m *sample) skipTitle(typed []bool) int {
	const mostTitleRows = 30
	anyTyped, filled := slices.Contains(typed, true), 0
	for _, r := range m.rows[len(m.rows)/2:] {
		filled = max(filled, r.filled())
	}
	sparse := true // every row so far has fewer cells than the table's rows
	for i, r := range m.rows[:min(len(m.rows)-1, mostTitleRows)] {
		// An index column has no name.
		if n := r.filled(); n < filled && (n < filled-1 || len(r.trimmed(0)) > 0) {
			continue
		}
		words, values := countKinds(r, typed)
		_, below := countKinds(m.rows[i+1], typed)
		certain := words > 0 && values == 0 && below > 0
		switch {
		case sparse && (certain || !anyTyped && m.afterGap[i]):
			return i
		case filled > 2 || !anyTyped:
			return 0
		case certain && m.afterGap[i] && !m.isHeaded(i, typed): // notes of two cells look like rows
			return i
		}
		sparse = false
	}
	return 0
}

// isHeaded reports whether a header and data lie above row end, so that a gap
// there parts two tables, not a table from its notes.
func (m *sample) isHeaded(end int, typed []bool) bool {
	for _, r := range m.rows[1:end] {
		if words, _ := countKinds(r, typed); words > 0 || r.len() != m.width {
			return false
		}
	}
	return m.rows[0].filled() > 1
}

// isCounting reports whether the numbers in r go up by one from cell to cell.
func isCounting(r *row, typed []bool) bool {
	count, previous := 0, 0
	for i, is := range typed {
		if v, err := strconv.Atoi(string(r.trimmed(i))); is && err == nil {
			if count > 0 && v != previous+1 {
				return false
			}
			count, previous = count+1, v
		}
	}
	return count > 1
}

// hasNumberedHeader reports whether a row of numbers looks like years, or like
// the column numbers that pandas writes.
func (m *sample) hasNumberedHeader(r *row, typed []bool) bool {
	if !isCounting(r, typed) || len(m.rows) < 2 {
		return false
	}
	_, values := countKinds(r, typed)
	last, _ := strconv.Atoi(string(r.trimmed(r.used() - 1)))
	var c classifier
	floats := c.either(m.rows[len(m.rows)-1].trimmed(r.used()-1)).kind == kindFloat
	return last >= 1900 && last <= 2100 || last == values-1 && (floats || values > 3 || len(r.trimmed(0)) == 0)
}
