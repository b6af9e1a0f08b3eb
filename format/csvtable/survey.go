package csvtable

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/files/nested"
)

var totalLabel = regexp.MustCompile(`(?i)^\W*(grand |sub)?(totals?|totale|totaal|sum|summe|somme|suma|gesamt\w*|итого|всего|合計|合计|总计|합계)(\W|$)`)

// survey reads every row, to settle the dtypes.
func (s *source) survey() error {
	if err := s.rewind(); err != nil {
		return err
	}
	var (
		blanks occurrences
		last   place // the first cell of the last row
	)
	for {
		r, err := s.nextRow()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return err
		}
		if s.isQuotedBlank(r) {
			blanks.add(r.line)
			continue
		}
		s.rows++
		s.found.take(r, s.delimiter)
		last = place{}
		for i := 0; i < r.len() && last.text == ""; i++ {
			last = place{r.line, min(i, len(s.names)-1), string(r.trimmed(i)[:min(len(r.trimmed(i)), 40)])}
		}
		for _, f := range s.fields {
			s.observe(f, r)
		}
	}
	if err := s.settle(last); err != nil {
		return err
	}
	if s.allText {
		s.rows += blanks.count
	} else if blanks.count > 0 {
		s.found.empty = occurrences{s.found.empty.count + blanks.count, cmp.Or(min(s.found.empty.line, blanks.line), blanks.line)}
	}
	return nil
}

// isQuotedBlank reports whether a row is data only in a table of text.
func (s *source) isQuotedBlank(r *row) bool { return r.len() > 1 && r.used() == 0 && !s.opts.MaskNulls }

// observe adds a row to what is known of a field.
func (s *source) observe(f *field, r *row) {
	missing := f.seen[0].count[kindMissing]
	for _, i := range f.columns {
		if !f.DType.IsVariable() {
			f.seen.add(&s.cells, r.line, i, r.trimmed(i))
		}
		if f.DType.Size() == 0 {
			f.text.add(r, i)
		}
	}
	if f.seen[0].count[kindMissing] > missing {
		f.NullRows++
	}
}

// settleNulls gives a field whose dtype is settled a mask, if it has nulls.
func (s *source) settleNulls(f *field) error {
	first := f.seen[0].first[kindMissing]
	f.FirstNull = fmt.Sprintf("line %d, %s", first.line, first.content())
	if f.DType.IsVariable() {
		f.NullRows, f.FirstNull = f.text.bare.count, fmt.Sprintf("line %d", f.text.bare.line)
	}
	if f.NullRows > 0 && (s.opts.MaskNulls || !f.DType.IsVariable()) {
		f.AddNulls(len(f.Shape))
	}
	if err := f.CheckNulls(s.opts.MaskNulls); err != nil {
		return fmt.Errorf("%w; --dtype gives it another type", err)
	}
	return nil
}

func (s *source) settle(last place) (err error) {
	if s.mark, err = s.settleMark(); err != nil {
		return err
	}
	mark := strings.IndexByte(marks, s.mark)
	s.fields = slices.DeleteFunc(s.fields, func(f *field) bool {
		return f.unnamed && f.DType == 0 && len(s.opts.Fields) == 0 && f.seen[0].count[kindMissing] == s.rows && f.seen[0].first[kindMissing].text == ""
	})
	s.allText = true
	for _, f := range s.fields {
		t := &f.seen[mark]
		if f.DType == 0 && t.isTotal() && totalLabel.MatchString(last.text) {
			return fmt.Errorf("%s starts a row of totals, which is no sample; remove the row, or keep it by giving %q a type with --dtype", s.describe(last), f.Name)
		}
	}
	for _, f := range s.fields {
		if f.unnamed && s.header && f.columns[0] > 0 && s.opts.Header == HeaderAuto {
			return fmt.Errorf("line %d has no name for column %d; if it is a title use --skip-lines, and if it is the header use --header yes", s.first.line, f.columns[0]+1)
		}
		if f.DType == 0 {
			if err := s.settleDType(f, &f.seen[mark]); err != nil {
				return err
			}
		}
		if err := s.settleNulls(f); err != nil {
			return err
		}
		s.allText = s.allText && f.DType.IsVariable()
		s.columns = append(s.columns, &f.Column)
	}
	s.schema, s.metadata = nested.Schema(s.columns), map[string]string{}
	nested.Describe(s.metadata, s.columns)
	if err := s.schema.Validate(); err != nil {
		return fmt.Errorf("line %d: %w; if that line is no header use --header no", s.first.line, err)
	}
	return nil
}

func (s *source) settleDType(f *field, t *tally) error {
	if s.rows == 0 {
		return fmt.Errorf("line %d is a header with no rows of data below it", s.first.line)
	}
	var (
		at      place
		problem string
	)
	if f.DType, at, problem = t.dtype(); f.narrow && f.DType == tensor.String {
		at, problem = earliest(t.first[:kindInt]...), "is not a number, as --label-tensor needs"
	}
	if at.line != 0 {
		return fmt.Errorf("%s %s; correct it, keep the column as text with --dtype %.80q, or leave it out with --fields", s.describe(at), problem, f.Name+"=string")
	}
	f.Vacant = s.opts.MaskNulls && f.text.bare.count == s.rows*len(f.columns)
	if f.narrow && f.DType == tensor.Int64 && !t.wide {
		f.DType = tensor.Uint8
	}
	return nil
}
