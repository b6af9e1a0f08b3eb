package csvtable

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/files/nested"
)

// occurrences counts something, and holds the line of the first.
type occurrences struct{ count, line int }

func (o *occurrences) add(line int) {
	if o.count++; o.count == 1 {
		o.line = line
	}
}

// of names them, as in "2 cells (first on line 3)".
func (o occurrences) of(noun string) string {
	return fmt.Sprintf("%s (first on line %d)", nested.Count(o.count, noun), o.line)
}

// textTally counts the cells of a field that would not be kept as they stand, were it text.
type textTally struct{ padded, guarded, bare occurrences }

func (t *textTally) add(r *row, i int) {
	text := r.text(i)
	if len(text) < len(r.raw(i)) {
		t.padded.add(r.line)
	}
	if len(unguard(text)) < len(text) {
		t.guarded.add(r.line)
	}
	if r.isBare(i) {
		t.bare.add(r.line)
	}
}

// findings is what the survey sees of whole rows.
type findings struct {
	empty   occurrences // rows of empty cells that were skipped
	blank   occurrences // blank lines of a table of one column, since the last row
	spans   int         // rows that span lines
	merging occurrences // those of them in which each line would be a whole row
}

func (f *findings) skipEmpty(r *row) {
	if r.len() > 1 {
		f.empty.add(r.line)
	} else {
		f.blank.add(r.line)
	}
}

func (f *findings) take(r *row, delimiter byte) {
	for ; f.blank.count > 0; f.blank.count-- { // those at the file's end are no rows
		f.empty.add(f.blank.line)
	}
	if r.lines == 1 {
		return
	}
	f.spans++
	if hasEvenLines(r, delimiter) {
		f.merging.add(r.line)
	}
}

// hasEvenLines reports whether each line of a row that is not blank would have as many
// cells as the row, were quotes ordinary text.
func hasEvenLines(r *row, delimiter byte) bool {
	var cells [][]byte
	for i := range r.len() {
		cells = append(cells, r.raw(i))
	}
	for line := range bytes.FieldsFuncSeq(bytes.Join(cells, []byte{delimiter}), func(r rune) bool { return r == '\r' || r == '\n' }) {
		if bytes.Count(line, []byte{delimiter}) != r.len()-1 {
			return false
		}
	}
	// In one column of text, only a quote that stands alone on its line looks stray.
	return r.len() > 1 || r.data[0] == '\r' || r.data[0] == '\n'
}

func (s *source) notef(format string, args ...any) {
	s.notes = append(s.notes, fmt.Sprintf(format, args...))
}

// takeNotes says what was guessed, skipped or changed, once the survey is done.
func (s *source) takeNotes(m *sample) {
	if title := slices.Index(m.rows, s.first); title > 0 {
		s.notef("took %s above line %d for a title, and left that out; --skip-lines %d confirms it, and --header no reads from the top",
			nested.Count(title, "row"), s.first.line, s.first.line-1)
	}
	if s.opts.Header == HeaderAuto && !isAnnotated(s.first) {
		s.noteHeader(m)
	}
	// Text with line ends seldom has just a row's delimiters on each of its lines.
	if merging := s.found.merging; merging.count > 0 && 2*merging.count > s.found.spans {
		s.notef("quotes join several lines into one in %s, though each line has the cells of a row; if quotes are ordinary text, use --no-quotes", merging.of("row"))
	}
	if s.found.empty.count > 0 && s.first.len() > 1 {
		s.notef("left out %s of nothing but empty cells; --nulls mask keeps such rows as nulls", s.found.empty.of("row"))
	} else if s.found.empty.count > 0 {
		s.notef(`left out %s with nothing on them; a missing value in a table of one column is written as ""`, s.found.empty.of("line"))
	}
	s.noteCells()
	s.notes = append(s.notes, nested.Notes(s.columns)...)
}

func (s *source) noteCells() {
	var marked, grouped, padded, guarded changes
	for _, f := range s.fields {
		t := &f.seen[strings.IndexByte(marks, s.mark)]
		switch {
		case f.DType == tensor.String && !s.opts.Verbatim:
			guarded.add(f.Name, f.text.guarded.count)
			if !f.exact {
				padded.add(f.Name, f.text.padded.count)
			}
		case !f.DType.IsVariable() && s.opts.Decimal == 0:
			grouped.add(f.Name, t.grouped)
			if s.mark == ',' {
				marked.add(f.Name, t.marked)
			}
		}
	}
	const orText = "and --dtype FIELD=string keeps the text"
	for _, note := range []struct {
		changes
		text string
	}{
		{marked, "took the comma in %s for a decimal mark; --decimal , confirms it, " + orText},
		{grouped, "took the marks in %s for thousands separators; --decimal " + string(rune(s.mark)) + " confirms it, " + orText},
		{padded, "removed the spaces around %s; --verbatim keeps them"},
		{guarded, "removed the apostrophe that guards a formula from %s; --verbatim keeps it"},
	} {
		if note.cells > 0 {
			s.notef(note.text, note.String())
		}
	}
}

// changes counts the cells that one thing was done to.
type changes struct {
	cells, fields int
	first         string
}

func (c *changes) add(field string, cells int) {
	if cells == 0 {
		return
	}
	if c.cells == 0 {
		c.first = field
	}
	c.cells += cells
	c.fields++
}

func (c changes) String() string {
	text := fmt.Sprintf("%s of %.80q", nested.Count(c.cells, "cell"), c.first)
	if c.fields > 1 {
		text += " and " + nested.Count(c.fields-1, "other field")
	}
	return text
}

// noteHeader tells of a first row that may be the other thing than it was taken for.
func (s *source) noteHeader(m *sample) {
	words, _ := countKinds(s.first, m.typedColumns())
	switch {
	case s.header && words == 0 && !m.looksLikeNames(s.first):
		s.notef("took line %d, which starts with %.40q, for the header; --header no makes it a record, and --header yes confirms it", s.first.line, s.first.text(0))
	case !s.header && numbersColumns(s.first):
		s.notef("took line %d for a record, though it counts the columns as pandas' header does; --header yes leaves it out, and --header no confirms it", s.first.line)
	}
}

// numbersColumns reports whether a row is 0, 1, 2 and so on or, if it is long, 1, 2, 3 and so on.
func numbersColumns(r *row) bool {
	first := 0
	if r.used() > 3 && string(r.trimmed(0)) == "1" {
		first = 1
	}
	for i := range r.used() {
		if string(r.trimmed(i)) != strconv.Itoa(first+i) {
			return false
		}
	}
	return true
}

// usualName matches the words that columns of text are named with. It only spares a note.
var usualName = regexp.MustCompile(`^(u?u?id|key|name|file|filename|path|url|text|title|label|class|category|type|tag|token|word|` +
	`sentence|caption|content|comment|review|description|summary|question|answer|prompt|response|completion|instruction|` +
	`input|output|source|target|src|tgt|date|time|value|image|city|country|lang|language)s?$`)

// looksLikeNames reports whether a row of words is surely a header: each cell is short and
// not found again in its column, and one is named as columns are.
func (m *sample) looksLikeNames(r *row) bool {
	const mostWords = 3
	usual := false
	for i := range r.used() {
		cell := r.text(i)
		words := strings.FieldsFunc(strings.ToLower(string(cell)), func(r rune) bool { return !unicode.IsLetter(r) })
		if bytes.ContainsAny(cell, "/.?!") || bytes.Count(cell, []byte(" ")) >= mostWords ||
			slices.ContainsFunc(m.rows, func(other *row) bool { return other != r && bytes.Equal(other.text(i), cell) }) {
			return false
		}
		usual = usual || len(words) > 0 && usualName.MatchString(words[len(words)-1])
	}
	return usual
}
