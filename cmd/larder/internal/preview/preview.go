package preview

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"image"
	"slices"
	"strconv"
	"strings"

	"github.com/larderdb/larder/cmd/larder/internal/stream"
	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/dataset/games"
	"github.com/larderdb/larder/internal/files/tensorjson"
	"github.com/larderdb/larder/reader"
)

// MaxCount is the most records on a sheet.
const MaxCount = 1024

// Options say what to draw. The zero value chooses by the schema.
type Options struct {
	// Field holds the pictures, and Label their captions.
	Field, Label string
	// Start is the number of the first record, and Count how many are drawn.
	Start, Count int
}

// Draw returns a contact sheet of the dataset, and the number of records on it.
func Draw(ctx context.Context, ds *reader.Dataset, opts Options) (image.Image, int, error) {
	if opts.Start >= ds.Len() {
		return nil, 0, fmt.Errorf("there is no record %d among %d records", opts.Start, ds.Len())
	}
	schema, metadata := ds.Schema(), ds.Metadata()
	first, err := ds.At(opts.Start)
	if err != nil {
		return nil, 0, err
	}
	if err := opts.choose(schema, first.Sample, games.Is(metadata)); err != nil {
		return nil, 0, err
	}
	var classes []string
	_ = json.Unmarshal([]byte(metadata["classes"]), &classes) // most datasets name none

	var s sheet
	for i := opts.Start; i < ds.Len() && len(s.cells) < s.capacity(opts.Count); i++ {
		record, err := ds.At(i)
		if err = cmp.Or(err, ctx.Err()); err != nil {
			return nil, 0, err
		}
		t := record.Sample[opts.Field]
		if opts.Field == games.PlanesField && games.Is(metadata) {
			if t, err = games.Planes(metadata, t.Bytes()); err != nil {
				return nil, 0, err
			}
		}
		name := cmp.Or(record.Key, "#"+strconv.Itoa(i))
		if err := s.add(t, name, caption(opts.Label, record.Sample, classes)); err != nil {
			return nil, 0, fmt.Errorf("record %d: field %q: %w", i, opts.Field, err)
		}
	}
	s.title = fmt.Sprintf("%s: records %d to %d of %d", opts.Field, opts.Start, opts.Start+len(s.cells)-1, ds.Len())
	img, err := s.draw()
	return img, len(s.cells), err
}

// capacity returns the count asked for, or one that suits the first record.
func (s *sheet) capacity(count int) int {
	if len(s.cells) > 0 && len(s.cells[0].thumbnails) > 1 {
		return cmp.Or(count, max(1, min(48, 128/len(s.cells[0].thumbnails))))
	}
	return cmp.Or(count, 64)
}

// choose fills in the fields that were not named.
func (o *Options) choose(schema format.Schema, sample format.Sample, isGames bool) error {
	for flag, name := range map[string]string{"--field": o.Field, "--label": o.Label} {
		if name != "" {
			if err := stream.CheckNames(flag, []string{name}, schema.Names()); err != nil {
				return err
			}
		}
	}
	if o.Field == "" && isGames {
		o.Field = games.PlanesField
		return nil
	}
	// A field called "image" comes first, and then the largest.
	candidates := slices.SortedStableFunc(slices.Values(schema.Names()), func(a, b string) int {
		weight := func(name string) int {
			if name == "image" {
				return maxPixels
			}
			return sample[name].Len()
		}
		return weight(b) - weight(a)
	})
	for _, name := range candidates {
		if o.Field != "" {
			break
		}
		if _, err := pictures(sample[name]); err == nil {
			o.Field = name
		}
	}
	if o.Field == "" {
		return fmt.Errorf("none of the fields %s holds images or planes: a tensor of 2 or 3 dimensions, or a PNG or JPEG file", stream.List(schema.Names()))
	}
	for _, fits := range []func(format.Field) bool{
		func(f format.Field) bool { return f.Name == "label" },
		func(f format.Field) bool { return sample[f.Name].Len() == 1 && f.DType != tensor.Bytes },
	} {
		if i := slices.IndexFunc(schema, fits); o.Label == "" && i >= 0 && schema[i].Name != o.Field {
			o.Label = schema[i].Name
		}
	}
	return nil
}

// caption returns a label's first values, or the name of its class.
func caption(field string, sample format.Sample, classes []string) string {
	t := sample[field]
	var words []string
	for i := range min(t.Len(), 8) {
		if d := t.DType(); d.IsVariable() {
			words = append(words, fmt.Sprintf("%.200s", t.Item(i)))
		} else {
			words = append(words, string(tensorjson.AppendNumber(nil, d, t.Bytes()[i*d.Size():])))
		}
	}
	text := strings.Join(words, " ")
	if class, err := strconv.Atoi(text); err == nil && field == "label" && class >= 0 && class < len(classes) {
		return classes[class]
	}
	if text == "" || t.DType().IsVariable() {
		return text
	}
	return field + " " + text
}
