package csvtable

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"unicode/utf8"

	"github.com/larderdb/larder/kv"
)

// Limits on a table.
const (
	maxRowSize = 256 << 20
	maxColumns = 1 << 20
	// longRow is the most of a row that is held before the file's lines have been measured.
	longRow = 8 << 20
)

// row is the cells of one record, without their quotes.
type row struct {
	line   int
	data   []byte
	ends   []int
	quoted []bool
	lines  int // how many it spans
}

func (r *row) len() int { return len(r.ends) }

// raw returns a cell as it stands, and nothing past the end of the row.
func (r *row) raw(i int) []byte {
	switch {
	case i >= len(r.ends):
		return nil
	case i == 0:
		return r.data[:r.ends[0]]
	}
	return r.data[r.ends[i-1]:r.ends[i]]
}

// text returns a cell without the spaces around it, unless quotes keep them.
func (r *row) text(i int) []byte {
	if i < r.len() && r.quoted[i] {
		return r.raw(i)
	}
	return r.trimmed(i)
}

func (r *row) trimmed(i int) []byte { return bytes.TrimSpace(r.raw(i)) }

// isBare reports whether a cell has nothing at all, not even quotes.
func (r *row) isBare(i int) bool { return i >= r.len() || len(r.raw(i)) == 0 && !r.quoted[i] }

// filled returns the number of cells that hold more than spaces.
func (r *row) filled() (n int) {
	for i := range r.ends {
		if len(r.trimmed(i)) > 0 {
			n++
		}
	}
	return n
}

// used returns the number of cells up to the last that is filled.
func (r *row) used() int {
	n := r.len()
	for n > 0 && len(r.trimmed(n-1)) == 0 {
		n--
	}
	return n
}

func (r *row) clone() *row {
	return &row{r.line, bytes.Clone(r.data), slices.Clone(r.ends), slices.Clone(r.quoted), r.lines}
}

// scanner splits text into rows. Unlike encoding/csv it says which cells were
// quoted, keeps line ends inside them, takes a lone CR as a line end, and has limits.
type scanner struct {
	in        *bufio.Reader
	delimiter byte
	noQuotes  bool
	maxSize   int
	// onLong, if set, is called for a row that passes longRow, and may refuse it.
	onLong func() error
	lines  int // how many have been read
	row    row
}

// endsLine reports whether b starts a line end, and reads the rest of that.
func (s *scanner) endsLine(b byte) bool {
	if b == '\r' {
		if next, _ := s.in.Peek(1); len(next) == 1 && next[0] == '\n' {
			_, _ = s.in.Discard(1)
		}
	}
	return b == '\r' || b == '\n'
}

// skipTo passes over lines, whatever they hold, until n have been read.
func (s *scanner) skipTo(n int) error {
	for s.lines < n {
		b, err := s.in.ReadByte()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if s.endsLine(b) {
			s.lines++
		}
	}
	return nil
}

// checkLines reads the rest of the text without holding any. It returns an error for a
// line that is too long, or that has too many cells if split by one of the delimiters.
func checkLines(in *bufio.Reader, delimiters string) error {
	var (
		size   int
		counts [256]int // of the line's bytes
	)
	for {
		chunk, err := in.Peek(in.Size())
		for _, b := range chunk {
			size++
			counts[b]++
			if b == '\n' || b == '\r' {
				size, counts['"'] = 0, 0
				for _, d := range []byte(delimiters) {
					counts[d] = 0
				}
			}
		}
		_, _ = in.Discard(len(chunk))
		if size > maxRowSize {
			return &kv.LimitError{What: "row size", Size: int64(size), Limit: maxRowSize}
		}
		quotes := counts['"'] > 0 // then the delimiters may be text
		for _, d := range []byte(delimiters) {
			if counts[d] > maxColumns && !quotes && d != ' ' {
				return &kv.LimitError{What: "column count", Size: int64(counts[d]), Limit: maxColumns}
			}
		}
		if err != nil {
			return nil //nolint:nilerr // the end, or for the scanner to report
		}
	}
}

// next returns the next row, which is valid until the next call, and then io.EOF.
func (s *scanner) next() (*row, error) {
	r := &s.row
	*r = row{line: s.lines + 1, data: r.data[:0], ends: r.ends[:0], quoted: r.quoted[:0]}
	if _, err := s.in.Peek(1); errors.Is(err, io.EOF) {
		return nil, io.EOF
	}
	if err := s.scan(r); err != nil {
		return nil, fmt.Errorf("line %d: %w", r.line, err)
	}
	s.lines++
	r.lines = s.lines + 1 - r.line
	if !utf8.Valid(r.data) {
		return nil, fmt.Errorf("line %d: %w", r.line, errEncoding)
	}
	return r, nil
}

var errEncoding = errors.New("the text is not UTF-8; name its encoding with --encoding, such as windows-1252")

const quoteHint = "if quotes are ordinary text in this file, use --no-quotes"

func (s *scanner) scan(r *row) error {
	start, quoted := 0, false
	for {
		b, err := s.in.ReadByte()
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		last := err != nil || b < ' ' && s.endsLine(b)
		switch {
		case last || b == s.delimiter:
			// Any number of spaces are one delimiter.
			if s.delimiter != ' ' || quoted || len(r.data) > start {
				r.ends, r.quoted = append(r.ends, len(r.data)), append(r.quoted, quoted)
			}
			if r.len() > maxColumns {
				return &kv.LimitError{What: "column count", Size: int64(r.len()), Limit: maxColumns}
			}
			if start, quoted = len(r.data), false; last {
				return nil
			}
		case quoted:
			if b != ' ' && b != '\t' {
				return fmt.Errorf("text follows the closing quote of %.40q; %s", r.data[start:], quoteHint)
			}
		case b == '"' && !s.noQuotes && len(bytes.TrimLeft(r.data[start:min(len(r.data), start+64)], " \t")) == 0 && len(r.data) <= start+64:
			r.data, quoted = r.data[:start], true
			if err := s.scanQuoted(r); err != nil {
				return err
			}
		default:
			if err := s.add(r, b); err != nil {
				return err
			}
		}
	}
}

func (s *scanner) add(r *row, b byte) error {
	switch size := len(r.data); {
	case size >= s.maxSize:
		return &kv.LimitError{What: "row size", Size: int64(size) + 1, Limit: int64(s.maxSize)}
	case size == longRow && s.onLong != nil:
		if err := s.onLong(); err != nil {
			return err
		}
		// Memory that is never touched costs nothing, and growing by steps would cost most.
		r.data = slices.Grow(r.data, s.maxSize-size)
	}
	r.data = append(r.data, b)
	return nil
}

func (s *scanner) scanQuoted(r *row) error {
	for previous := byte(0); ; {
		b, err := s.in.ReadByte()
		if errors.Is(err, io.EOF) {
			return errors.New("a quote is never closed, so the file may be cut short; " + quoteHint)
		} else if err != nil {
			return err
		}
		if b == '"' {
			if next, _ := s.in.Peek(1); len(next) == 0 || next[0] != '"' {
				return nil
			}
			_, _ = s.in.Discard(1)
		}
		if b == '\r' || b == '\n' && previous != '\r' {
			s.lines++
		}
		if err := s.add(r, b); err != nil {
			return err
		}
		previous = b
	}
}
