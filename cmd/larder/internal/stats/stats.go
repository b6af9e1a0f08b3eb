// Package stats sums up each field of a dataset in one pass, in bounded memory.
package stats

import (
	"context"

	"github.com/larderdb/larder/cmd/larder/internal/inspect"
	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/reader"
)

// Report is what the stats command shows.
type Report struct {
	// Records is how many were read, of the Total that the dataset has.
	Records int `json:"records"`
	Total   int `json:"total"`
	// Bytes is the whole dataset's size, without its indexes.
	Bytes  int64   `json:"bytes"`
	Fields []Field `json:"fields"`
}

// Field sums up one field. Null records count in nothing but Nulls and the bytes.
type Field struct {
	format.Field
	Nulls int `json:"nulls"`
	// StoredBytes is what the field takes on disk in the records that were read, and
	// Share is that over the sum for all fields.
	StoredBytes int64   `json:"stored_bytes"`
	Share       float64 `json:"share"`
	// Numbers is nil for text and bytes.
	*Numbers
	// Channels has an entry for each channel of an image, or each named scalar.
	Channels []Numbers `json:"channels,omitempty"`
	// Classes is nil unless the field has one value in each record, and few in all.
	Classes []Class `json:"classes,omitempty"`
	// Lengths is nil if the field's size is fixed.
	Lengths *Lengths `json:"lengths,omitempty"`
	// Sample is a random few of the finite numbers, for a plot.
	Sample []float64 `json:"-"`
}

// Collect reads the chosen records. After an error, such as ctx's, the Report
// still covers those that were read.
func Collect(ctx context.Context, ds *reader.Dataset, legend *inspect.Legend, choice inspect.Choice, fields []string) (Report, error) {
	report := Report{Total: ds.Len(), Bytes: ds.Info().Bytes, Fields: []Field{}}
	byName := make(map[string]format.Field, len(legend.Schema))
	for _, f := range legend.Schema {
		byName[f.Name] = f
	}
	tallies := make([]*tally, len(fields))
	for i, name := range fields {
		tallies[i] = newTally(byName[name], legend, len(fields))
	}

	// All fields are read, since each one's share is of them all.
	var stored int64
	var failure error
	for b, err := range choice.Batches(ctx, ds, nil) {
		if failure = err; err != nil {
			break
		}
		report.Records += b.Len()
		for _, f := range legend.Schema {
			stored += int64(b.StoredSize(f.Name))
		}
		for _, t := range tallies {
			t.addBatch(b)
		}
	}
	for _, t := range tallies {
		f := t.result(legend)
		f.Share = float64(f.StoredBytes) / float64(max(stored, 1))
		report.Fields = append(report.Fields, f)
	}
	return report, failure
}

// tally is a Field while it is being counted.
type tally struct {
	Field
	mask string
	// channels has one entry unless the field has several. They are its last axis,
	// or its first if planar is set.
	channels []moments
	planar   bool
	names    []string
	sample   sampler
	classes  classCounts
	lengths  lengthCounts
}

func newTally(f format.Field, legend *inspect.Legend, fields int) *tally {
	f.Shape = append([]int{}, f.Shape...)
	t := &tally{Field: Field{Field: f}, mask: legend.Mask(f.Name), names: legend.Components(f.Name), sample: newSampler(fields)}
	channels := len(t.names)
	if layout, ok := inspect.LayoutOf(f.DType, f.Shape); ok && len(f.Shape) == 3 {
		channels, t.planar = layout.Channels, layout.Planar
	}
	t.channels = make([]moments, max(channels, 1))
	t.classes, t.lengths = newClassCounts(f, fields), newLengthCounts(f)
	return t
}

func (t *tally) addBatch(b *reader.Batch) {
	t.StoredBytes += int64(b.StoredSize(t.Name))
	// Where it can, it takes all the numbers at once, which is much faster.
	atOnce := t.mask == "" && !t.planar && !t.IsOpen()
	if atOnce {
		t.addNumbers(b.Field(t.Name), 0)
		if t.classes.counts == nil && t.lengths.counts == nil {
			return
		}
	}
	valid := b.Field(t.mask).Bytes()
	for i := range b.Len() {
		if t.mask != "" && valid[i] == 0 {
			t.Nulls++
			continue
		}
		row := b.Row(t.Name, i)
		t.classes.add(row)
		t.lengths.add(row)
		switch {
		case atOnce:
		case t.planar:
			for channel := range t.channels {
				t.addNumbers(row.Row(channel), channel)
			}
		default:
			t.addNumbers(row, 0)
		}
	}
}

// blockSize is how many numbers are widened at a time, which keeps them in the cache.
const blockSize = 1 << 13

// addNumbers counts the elements of one plane, or of all channels in turn.
func (t *tally) addNumbers(values tensor.Tensor, plane int) {
	if values.DType().Size() == 0 {
		return
	}
	channels := t.channels
	if t.planar {
		channels = channels[plane : plane+1]
	}
	flat, step := values.Reshape(values.Len()), blockSize*len(channels)
	for from := 0; from < flat.Len(); from += step {
		block := flat.Rows(from, min(from+step, flat.Len()))
		wide := inspect.Floats(block)
		for c := range channels {
			channels[c].add(wide[c:], len(channels))
		}
		if !t.IsOpen() && len(channels) == 1 {
			channels[0].addExact(block)
		}
		t.sample.add(wide)
	}
}

func (t *tally) result(legend *inspect.Legend) Field {
	f := t.Field
	var all moments
	for c, m := range t.channels {
		all.merge(m)
		if len(t.channels) > 1 {
			f.Channels = append(f.Channels, m.result(f.DType))
		}
		if len(t.channels) > 1 && t.names != nil {
			f.Channels[c].Channel = t.names[c]
		}
	}
	if len(t.channels) == 1 {
		all = t.channels[0]
	}
	if !f.DType.IsVariable() {
		f.Numbers = new(all.result(f.DType))
	}
	f.Classes, f.Lengths, f.Sample = t.classes.result(f.Field, legend), t.lengths.result(), t.sample.kept
	return f
}
