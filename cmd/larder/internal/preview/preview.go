package preview

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"image"
	"slices"
	"strconv"
	"strings"

	"github.com/larderdb/larder/cmd/larder/internal/inspect"
	"github.com/larderdb/larder/cmd/larder/internal/stream"
	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/dataset/episodes"
	"github.com/larderdb/larder/internal/dataset/games"
	"github.com/larderdb/larder/reader"
)

const (
	// MaxCount is the most records on a sheet or a page.
	MaxCount     = 1024
	defaultCount = 64
)

// Options say what to show. The zero value chooses by the schema.
type Options struct {
	// Field holds the pictures, and Label their captions.
	Field, Label string
	// Choice has the records. Its Limit is how many are shown.
	inspect.Choice
}

// Draw returns a contact sheet of the dataset, and the number of records on it.
func Draw(ctx context.Context, ds *reader.Dataset, opts Options) (image.Image, int, error) {
	if opts.Start >= ds.Len() {
		return nil, 0, fmt.Errorf("there is no record %d among %d records", opts.Start, ds.Len())
	}
	legend, count := inspect.NewLegend(ds), opts.Limit
	names := legend.Schema.Names()
	if err := opts.check(names); err != nil {
		return nil, 0, err
	}
	var s sheet
	var numbers []int
	opts.Limit = cmp.Or(count, defaultCount)
	for b, err := range opts.Batches(ctx, ds, nil) {
		if err != nil {
			return nil, 0, err
		}
		for i := 0; i < b.Len() && len(s.cells) < s.capacity(count); i++ {
			record, number := inspect.Row(b, names, i), b.Numbers()[i]
			if numbers = append(numbers, number); len(numbers) == 1 && !opts.choose(legend, record.Sample) {
				return nil, 0, fmt.Errorf("none of the fields %s holds images or planes: a tensor of 2 or 3 dimensions, or a PNG or JPEG file", stream.List(names))
			}
			name := cmp.Or(record.Key, "#"+strconv.Itoa(number))
			if err := s.add(drawable(legend, record.Sample, opts.Field), name, caption(legend, record.Sample, opts.Label)); err != nil {
				return nil, 0, fmt.Errorf("record %d: field %q: %w", number, opts.Field, err)
			}
		}
	}
	if len(numbers) == 0 {
		return nil, 0, errors.New("no record meets --where")
	}
	s.title = fmt.Sprintf("%s: records %d to %d of %d", opts.Field, numbers[0], numbers[len(numbers)-1], ds.Len())
	if opts.Random || len(opts.Where) > 0 {
		s.title = fmt.Sprintf("%s: %d of %d records%s", opts.Field, len(numbers), ds.Len(), describeWhere(opts.Where))
	}
	img, err := s.draw()
	return img, len(s.cells), err
}

// describeWhere returns the conditions as the end of a sentence.
func describeWhere(conditions []reader.Condition) (text string) {
	word := " where "
	for _, c := range conditions {
		text, word = text+word+c.String(), " and "
	}
	return text
}

// drawable returns a field of a sample, with a game's planes unpacked.
func drawable(legend *inspect.Legend, sample reader.Sample, field string) tensor.Tensor {
	if legend.Kind != episodes.Games || field != games.PlanesField {
		return sample[field]
	}
	planes := make([]bool, legend.Game.PlaneSize())
	games.Unpack(planes, sample[field].Bytes())
	return tensor.New(planes, legend.Game.PlaneShape...)
}

// capacity returns the count asked for, or one that suits the first record.
func (s *sheet) capacity(count int) int {
	if len(s.cells) > 0 && len(s.cells[0].thumbnails) > 1 {
		return cmp.Or(count, max(1, min(48, 128/len(s.cells[0].thumbnails))))
	}
	return cmp.Or(count, defaultCount)
}

func (o *Options) check(fields []string) error {
	for flag, name := range map[string]string{"--field": o.Field, "--label": o.Label} {
		if name != "" {
			if err := stream.CheckNames(flag, []string{name}, fields); err != nil {
				return err
			}
		}
	}
	return nil
}

// choose fills in the fields that were not named, and reports whether one can be drawn.
func (o *Options) choose(legend *inspect.Legend, sample format.Sample) bool {
	if o.Field == "" && legend.Kind == episodes.Games {
		o.Field, o.Label = games.PlanesField, cmp.Or(o.Label, games.ScalarsField)
		return true
	}
	// A field called "image" comes first, and then the largest.
	shown := legend.Shown()
	candidates := slices.SortedStableFunc(slices.Values(shown), func(a, b string) int {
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
	// A field called "label" comes first, then one with class names, and then any scalar.
	for _, fits := range []func(string) bool{
		func(name string) bool { return name == "label" },
		func(name string) bool { return legend.Class(name, "0") != "" },
		func(name string) bool { return sample[name].Len() == 1 && sample[name].DType() != tensor.Bytes },
	} {
		if i := slices.IndexFunc(shown, fits); o.Label == "" && i >= 0 && shown[i] != o.Field {
			o.Label = shown[i]
		}
	}
	return o.Field != ""
}

// caption returns a label's text, or the name of its class, or else its name and values.
func caption(legend *inspect.Legend, sample format.Sample, field string) string {
	t := sample[field]
	if t.Len() == 0 {
		return ""
	}
	text := strings.TrimPrefix(legend.Brief(sample, field), t.String()+" ")
	if t.Len() == 1 && t.DType().IsInteger() && !legend.IsNull(sample, field) {
		if class := legend.Class(field, inspect.Lines(t)[0]); class != "" {
			return class
		}
	}
	if t.DType().IsVariable() || legend.Components(field) != nil {
		return text
	}
	return field + " " + text
}
