package preview

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/larderdb/larder/cmd/larder/internal/inspect"
	"github.com/larderdb/larder/cmd/larder/internal/stats"
	"github.com/larderdb/larder/internal/dataset/episodes"
	"github.com/larderdb/larder/internal/dataset/games"
)

// plot is one Figure, or Bars with names, or Shapes in a box of 100 by 100 whose sides are labelled.
type plot struct {
	Title, Detail string
	Figure        string
	Bars          []bar
	Shapes        []shape
	// The axes run from Left to Right and from Bottom to Top, and Across names the first.
	Left, Right, Bottom, Top, Across string
}

type bar struct {
	Name, Count string
	Percent     float64 // of the longest
}

// shape is an SVG path. Its Class is one of the style sheet's, and Name is for the key.
type shape struct{ Class, Path, Name string }

const (
	mostBars = 16
	mostBins = 40
)

// holdsQuantities reports whether a field's range and mean say anything. Packed bits,
// move numbers and a vector of unlike scalars have none.
func (p *Page) holdsQuantities(field string) bool {
	return p.legend.Kind != episodes.Games || !slices.Contains([]string{games.PlanesField, games.ScalarsField, games.PolicyIndexField}, field)
}

func (p *Page) plotsOf(f stats.Field) (plots []plot) {
	name := inspect.Shorten(f.Name, mostName)
	switch {
	case f.Classes != nil && (len(f.Classes) <= mostBars || f.Numbers == nil || f.Classes[0].Name != ""):
		plots = append(plots, classPlot(name, f.Classes))
	case len(f.Sample) > 0 && p.holdsQuantities(f.Name):
		values := histogram(name, "values", f.DType.IsInteger(), func(add func(float64, int)) {
			for _, x := range f.Sample {
				add(x, 1)
			}
		})
		values.Left, values.Right = cmp.Or(p.legend.Time(f.Name, values.Left), values.Left), cmp.Or(p.legend.Time(f.Name, values.Right), values.Right)
		plots = append(plots, values)
	}
	if l := f.Lengths; l != nil && f.Classes == nil {
		median := "median " + inspect.Number(l.P50)
		lengths := histogram(name, "length in "+l.Unit, true, func(add func(float64, int)) {
			for length, records := range l.Counts {
				add(float64(length), records)
			}
		})
		lengths.Across = median
		plots = append(plots, lengths)
	}
	return plots
}

func classPlot(title string, classes []stats.Class) plot {
	p := plot{Title: title, Detail: fmt.Sprintf("%d classes", len(classes))}
	if len(classes) > mostBars {
		p.Detail = fmt.Sprintf("the commonest of %d classes", len(classes))
	}
	classes = stats.Commonest(classes, mostBars)
	longest := slices.MaxFunc(classes, func(a, b stats.Class) int { return a.Count - b.Count }).Count
	for _, c := range classes {
		p.Bars = append(p.Bars, bar{inspect.Shorten(c.Label, mostName), humanize.Comma(int64(c.Count)), 100 * float64(c.Count) / float64(longest)})
	}
	return p
}

// span is the range of an axis.
type span struct{ low, high float64 }

func spanOf(values ...float64) span {
	s := span{math.Inf(1), math.Inf(-1)}
	for _, x := range values {
		s.take(x)
	}
	return s
}

func (s *span) take(x float64) { s.low, s.high = min(s.low, x), max(s.high, x) }

// place returns where x is on the axis, from 0 to 100. It halves first, against overflow.
func (s span) place(x float64) float64 {
	if s.high == s.low {
		return 50
	}
	return (x/2 - s.low/2) / (s.high/2 - s.low/2) * 100
}

// histogram bins the finite values that each gives to add, with their counts.
func histogram(title, detail string, whole bool, each func(add func(x float64, count int))) plot {
	s := spanOf()
	each(func(x float64, _ int) { s.take(x) })
	bins, axis, label := make([]int, mostBins), s, inspect.Number
	if whole { // every bin gets as many whole numbers, or the plot would look like a comb
		width := math.Ceil((s.high - s.low + 1) / mostBins)
		bins = bins[:int(math.Ceil((s.high-s.low+1)/width))]
		axis = span{s.low - 0.5, s.low - 0.5 + width*float64(len(bins))}
		label = func(x float64) string { return strconv.FormatFloat(x, 'f', 0, 64) }
	}
	total := 0
	each(func(x float64, count int) {
		bins[min(int(axis.place(x)/100*float64(len(bins))), len(bins)-1)] += count
		total += count
	})

	var path strings.Builder
	tallest, slot := float64(slices.Max(bins)), 100/float64(len(bins))
	for i, count := range bins {
		if count > 0 {
			// The rarest values still show, since they are often the ones to look for.
			path.WriteString(column((float64(i)+0.5)*slot, min(slot*0.88, 12), 0, max(1, 100*float64(count)/tallest)))
		}
	}
	return plot{
		Title: title, Detail: detail, Shapes: []shape{{Class: "fill", Path: path.String()}},
		Left: label(s.low), Right: label(s.high), Bottom: "0", Top: fmt.Sprintf("%.0f%%", 100*tallest/float64(total)),
	}
}

// column returns the path of an upright bar. SVG counts downwards.
func column(centre, width, from, to float64) string {
	return fmt.Sprintf("M%.2f %.2fV%.2fh%.2fV%.2fz", centre-width/2, 100-from, 100-to, width, 100-from)
}

// trace returns the path of a line through points, or of a dot at each.
func trace(xs, ys []float64, across, up span, dots bool) string {
	var path strings.Builder
	for i := range xs {
		form := "L%.1f %.1f"
		if dots || i == 0 {
			form = "M%.1f %.1fh0"
		}
		fmt.Fprintf(&path, form, across.place(xs[i]), 100-up.place(ys[i]))
	}
	return path.String()
}

// series plots finite values against xs, as dots on a line.
func series(title, across string, xs, ys []float64) plot {
	x, y := spanOf(xs...), spanOf(append([]float64{0}, ys...)...)
	return plot{
		Title: title, Across: across, Left: inspect.Number(x.low), Right: inspect.Number(x.high),
		Bottom: inspect.Number(y.low), Top: inspect.Number(y.high),
		Shapes: []shape{{Class: "line", Path: trace(xs, ys, x, y, false)}, {Class: "dots", Path: trace(xs, ys, x, y, true)}},
	}
}
