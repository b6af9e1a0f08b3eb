package arrowconv

import (
	"fmt"
	"io"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/internal/files/nested"
)

// survey finds the cells' nulls and uneven lists, and returns the cells to read.
func (s *source) survey(cells []*cell, opts Options) ([]*cell, error) {
	doubtful := slices.DeleteFunc(slices.Clone(cells), func(c *cell) bool {
		return !c.needsEveryRow() && s.file.HasNoNulls != nil && s.file.HasNoNulls(c.column)
	})
	for _, c := range doubtful {
		c.Vacant = c.either || c.values.ID() == arrow.NULL
	}
	if len(doubtful) > 0 {
		r := newRows(s.file, doubtful)
		if err := r.survey(); err != nil {
			return nil, fmt.Errorf("row %d: %w", r.row, err)
		}
		if s.file.Rows < 0 {
			s.file.Rows = r.row
		}
	}
	// A struct needs a mask of its own only if it is null somewhere.
	cells = slices.DeleteFunc(cells, func(c *cell) bool { return c.IsPresence() && c.NullRows == 0 })
	for i, c := range cells {
		if i > 0 && c.either && cells[i-1].either && slices.Equal(c.Path[:len(c.Path)-1], cells[i-1].Path[:len(cells[i-1].Path)-1]) {
			s.settleFile(cells[i-1], c, opts.Fields)
			s.settleFile(c, cells[i-1], opts.Fields)
		}
		if c.coarse {
			c.values = &arrow.TimestampType{Unit: arrow.Microsecond, TimeZone: c.values.(*arrow.TimestampType).TimeZone}
			s.notes = append(s.notes, fmt.Sprintf("%.80q has times outside the years 1677 to 2262, so it counts microseconds, not nanoseconds", c.Name))
		}
		if err := c.CheckNulls(opts.MaskNulls); err != nil {
			return nil, err
		}
	}
	return cells, nil
}

// settleFile takes one of a file's bytes and path. It leaves it out if it is null throughout
// and the other is not, and warns of files that are only named.
func (s *source) settleFile(c, other *cell, asked []string) {
	c.Omitted = c.Vacant && !other.Vacant && !slices.Contains(asked, c.Name)
	if linked := c.NullRows - other.NullRows; c.Path[len(c.Path)-1] == nested.Member+"bytes" && (linked > 0 || c.Omitted) {
		s.notes = append(s.notes, fmt.Sprintf("%.80q is null in %s that only name a file in %.80q, and such files are not imported; Hugging Face's save_to_disk embeds them",
			c.Name, nested.Count(c.NullRows, "row"), other.Name))
	}
}

// needsEveryRow reports whether rows without nulls can bear on the schema too.
func (c *cell) needsEveryRow() bool {
	return c.int96 || len(c.lists) > 1 && slices.Contains(c.lists[1:], format.Ragged)
}

func (r *rows) survey() (err error) {
	defer Recover(&err)
	for {
		if err := r.fill(); err == io.EOF { //nolint:errorlint // a wrapped EOF is a failure
			return nil
		} else if err != nil {
			return err
		}
		first, n := r.row, r.batch[0].Len()
		for i, c := range r.cells {
			column := r.batch[r.slots[i]]
			if !c.needsEveryRow() && !hasNulls(column, c.members) {
				c.Vacant = c.Vacant && c.values.ID() == arrow.NULL
				continue
			}
			for at := range n {
				r.row = first + at
				if err := c.read(column, at); err != nil {
					return c.explain(err)
				}
				c.observe(r.row)
			}
		}
		r.row, r.at = first+n, n
	}
}

// observe widens the column to hold the row that was read.
func (c *cell) observe(row int) {
	elementNulls := c.Nulls[len(c.Nulls)-1]
	if c.IsPresence() {
		c.NullRows += len(elementNulls)
		return
	}
	c.Uneven = c.Uneven || c.IsUneven()
	if !c.HasNulls() {
		c.Vacant = c.Vacant && c.Entries(len(c.Shape)) == 0
		return
	}
	if c.NullRows++; c.NullRows == 1 {
		c.FirstNull = fmt.Sprintf("row %d", row)
	}
	for depth, positions := range c.Nulls {
		if len(positions) > 0 {
			c.AddNulls(depth)
		}
	}
}

// hasNulls reports whether a null may lie on the way from a to a leaf's values.
func hasNulls(a arrow.Array, members []int) bool {
	if a.Len() > 0 && hasOwnNulls(a) {
		return true
	}
	switch a := a.(type) {
	case array.ExtensionArray:
		return hasNulls(a.Storage(), members)
	case *array.Struct:
		return len(members) > 0 && hasNulls(a.Field(members[0]), members[1:])
	case *array.Dictionary:
		return hasNulls(a.Dictionary(), members)
	case *array.RunEndEncoded:
		return hasNulls(a.Values(), members)
	case array.ListLike:
		return hasNulls(a.ListValues(), members)
	}
	return false
}
