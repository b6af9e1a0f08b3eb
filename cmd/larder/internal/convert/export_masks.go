package convert

import (
	"context"
	"slices"

	"github.com/larderdb/larder/cmd/larder/internal/stream"
	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/internal/files/nested"
	"github.com/larderdb/larder/internal/files/table"
)

// findMasks looks at the fields that are only named like a field's mask or lengths, as a
// program may have written them. They become its nulls and lists if that loses no value.
func (e *export) findMasks(ctx context.Context, schema format.Schema) error {
	described := describedBy(e.ds.Metadata())
	e.masked = slices.DeleteFunc(nested.ColumnsByName(schema, nil), func(c *nested.Column) bool { return c.IsPlain() || described(c.Name) })
	if len(e.masked) == 0 {
		return nil
	}
	src := stream.Records(ctx, unclosed{e.ds}, nested.Schema(e.masked).Names())
	defer src.Close()
	var cell nested.Cell
	for len(e.masked) > 0 {
		_, sample, err := src.Next()
		if err != nil {
			return ignoreEOF(err)
		}
		e.masked = slices.DeleteFunc(e.masked, func(c *nested.Column) bool {
			if c.Get(sample, &cell) != nil {
				return true // they are fields like any other
			}
			hides, err := cell.HidesValues()
			if hides {
				e.notef("%q has values where %q is false, so the two are written as they are, and not as nulls", c.Name, c.Name+table.MaskSuffix)
			}
			return hides || err != nil
		})
	}
	return nil
}

// noteLostMasks tells of fields that are exported without the mask that marks their nulls.
func (e *export) noteLostMasks(schema format.Schema, names []string) {
	if len(e.Fields) == 0 {
		return
	}
	var masks []string
	for _, name := range names {
		masks = append(masks, name+table.MaskSuffix)
	}
	lost := slices.DeleteFunc(stream.Subset(schema, masks).Names(), func(name string) bool { return slices.Contains(names, name) })
	if len(lost) > 0 {
		e.notef("without %s, nulls are written as NaN, empty or 0; add that to --fields, or leave such records out with --where %s=true", stream.List(lost), lost[0])
	}
}

// unclosed is a dataset that is read more than once.
type unclosed struct{ stream.Dataset }

func (unclosed) Close() error { return nil }
