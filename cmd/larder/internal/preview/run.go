package preview

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/larderdb/larder/cmd/larder/internal/inspect"
	"github.com/larderdb/larder/internal/dataset/episodes"
	"github.com/larderdb/larder/internal/dataset/games"
	"github.com/larderdb/larder/internal/dataset/timeline"
	"github.com/larderdb/larder/reader"
)

const (
	// mostEpisodes is how many a page reads. Of more, it takes a random sample.
	mostEpisodes = 20_000
	// mostPoints is the most generations or episodes in a plot.
	mostPoints = 1000
)

// outcome is what the plots need of one game or episode.
type outcome struct {
	episodes.Header
	// score is a game's result for the first mover, or an episode's return.
	score, length float64
	// weight is how many episodes this one stands for.
	weight float64
}

// readRun plots how games or episodes have changed over a run.
func (p *Page) readRun(ctx context.Context) error {
	if p.legend.Kind == episodes.Plain || p.ds.Len() == 0 {
		return nil
	}
	scored := p.scoreField()
	all, whole, err := p.readOutcomes(ctx, scored)
	if len(all) == 0 {
		return err
	}
	slices.SortStableFunc(all, func(a, b outcome) int { return cmp.Compare(a.Time, b.Time) })
	unit := p.legend.Kind.Unit() + "s"
	if p.RunText = fmt.Sprintf("From all %s %s.", humanize.Comma(int64(len(all))), unit); !whole {
		p.RunText = fmt.Sprintf("Estimated from %s %s at random.", humanize.Comma(int64(len(all))), unit)
	}

	generations, lengthUnit := byGeneration(all), "in steps"
	switch {
	case p.legend.Kind == episodes.Games:
		p.Run, lengthUnit = append(p.Run, resultPlot(generations)), "in moves"
	case scored != "":
		p.Run = append(p.Run, returnPlot(all, scored, whole))
		p.Run = append(p.Run, generations.plot("Mean return", func(g []outcome) float64 { return mean(g, func(o outcome) float64 { return o.score }) }))
	}
	p.Run = append(p.Run, histogram("Lengths", lengthUnit, true, func(add func(float64, int)) {
		for _, o := range all {
			add(o.length, max(1, int(o.weight)))
		}
	}))
	p.Run = append(p.Run, generations.plot("Mean length", func(g []outcome) float64 { return mean(g, func(o outcome) float64 { return o.length }) }))
	p.Run = append(p.Run, generations.plot(strings.ToUpper(unit[:1])+unit[1:]+" an hour", perHour))
	return err
}

// scoreField returns the field that an outcome's score comes from, or "".
func (p *Page) scoreField() string {
	if p.legend.Kind == episodes.Games {
		return games.ScalarsField
	}
	for _, f := range p.legend.Schema {
		if name := strings.ToLower(f.Name); f.DType.Size() > 0 && (name == "r" || name == "rew" || strings.HasPrefix(name, "reward")) {
			return f.Name
		}
	}
	return ""
}

// readOutcomes reads every episode if there seem to be few enough. Otherwise it draws
// steps, and weighs each one's episode by how unlikely it was to be drawn.
func (p *Page) readOutcomes(ctx context.Context, scored string) (all []outcome, whole bool, err error) {
	finder := timeline.OfKind(p.ds.Info().Path, p.ds, p.legend.Kind).Finder()
	b := reader.NewBatch(slices.DeleteFunc([]string{scored}, func(name string) bool { return name == "" }), nil)
	add := func(e timeline.Episode) error {
		o := outcome{Header: e.Header, length: float64(e.Steps), weight: 1}
		if p.legend.Kind == episodes.Games {
			e.End = e.Start + 1
		}
		if err := cmp.Or(ctx.Err(), finder.Gather(b, e.Span)); err != nil {
			return err
		}
		if p.legend.Kind == episodes.Games {
			s := inspect.Scalars(reader.Sample{scored: b.Row(scored, 0)})
			o.score, o.length = finite(float64(s.Result.Value)), finite(float64(s.GameLength))
		} else if scored != "" {
			for _, reward := range inspect.Floats(b.Field(scored)) {
				o.score += reward
			}
		}
		o.score = finite(o.score)
		all = append(all, o)
		return nil
	}

	// The first draws tell how many episodes there are.
	const trial = 200
	var estimate float64
	draws := inspect.Choice{Random: true, Seed: p.opts.Seed, Limit: mostEpisodes}
	for steps, err := range draws.Batches(ctx, p.ds, []string{}) {
		for i := 0; err == nil && i < steps.Len(); i++ {
			var e timeline.Episode
			if e, err = finder.At(steps.Numbers()[i]); err == nil {
				err = add(e)
				estimate += float64(p.ds.Len()) / float64(e.Steps)
			}
		}
		if err != nil {
			return weighed(all, p.ds.Len()), false, err
		}
		if len(all) >= min(trial, p.ds.Len()) && estimate/float64(len(all)) <= mostEpisodes {
			drawn := all
			all = nil
			if err := finder.Walk(ctx, finder.All(), add); err != nil {
				return weighed(drawn, p.ds.Len()), false, err
			}
			return all, true, nil
		}
	}
	return weighed(all, p.ds.Len()), false, nil
}

// weighed sets the weights of episodes that were drawn by their steps.
func weighed(drawn []outcome, steps int) []outcome {
	for i := range drawn {
		drawn[i].weight = float64(steps) / float64(len(drawn)) / float64(drawn[i].Steps)
	}
	return drawn
}

// generations has the outcomes of each generation in order of time, in rising order.
type generations [][]outcome

func byGeneration(all []outcome) (list generations) {
	groups := map[int64][]outcome{}
	for _, o := range all {
		groups[o.Generation] = append(groups[o.Generation], o)
	}
	for _, generation := range thinned(slices.Sorted(maps.Keys(groups))) {
		list = append(list, groups[generation])
	}
	return list
}

// thinned returns at most mostPoints items, evenly spread, with the first and the last.
func thinned[T any](items []T) []T {
	if len(items) <= mostPoints {
		return items
	}
	few := make([]T, mostPoints)
	for i := range few {
		few[i] = items[i*(len(items)-1)/(mostPoints-1)]
	}
	return few
}

// plot returns a plot of one figure for each generation.
func (gs generations) plot(title string, figure func([]outcome) float64) plot {
	var xs, ys []float64
	for _, g := range gs {
		if y := figure(g); y == finite(y) { // one episode has no rate
			xs, ys = append(xs, float64(g[0].Generation)), append(ys, y)
		}
	}
	switch len(ys) {
	case 0:
		return plot{Title: title, Figure: "–"}
	case 1:
		return plot{Title: title, Detail: fmt.Sprint("generation ", xs[0]), Figure: inspect.Number(ys[0])}
	}
	return series(title, "generation", xs, ys)
}

func mean(group []outcome, of func(outcome) float64) float64 {
	var sum, weights float64
	for _, o := range group {
		sum, weights = sum+o.weight*of(o), weights+o.weight
	}
	return sum / weights
}

// perHour is the rate at which episodes followed the first.
func perHour(group []outcome) float64 {
	var count float64
	for _, o := range group[1:] {
		count += o.weight
	}
	return count / (float64(group[len(group)-1].Time-group[0].Time) / 3600e9)
}

// resultPlot stacks each generation's shares of the first mover's wins, draws and losses.
func resultPlot(gs generations) plot {
	shapes := []shape{{Class: "won", Name: "won"}, {Class: "drawn", Name: "drawn"}, {Class: "lost", Name: "lost"}}
	slot := 100 / float64(len(gs))
	for i, g := range gs {
		below := 0.0
		for k := range shapes {
			share := mean(g, func(o outcome) float64 {
				if cmp.Compare(o.score, 0) == 1-k { // 1 for a win, 0 for a draw, -1 for a loss
					return 100
				}
				return 0
			})
			shapes[k].Path += column((float64(i)+0.5)*slot, min(slot*0.9, 30), below, below+share)
			if below += share; len(gs) == 1 {
				shapes[k].Name += fmt.Sprintf(" %.0f%%", share)
			}
		}
	}
	return plot{
		Title: "Results", Detail: "for the first mover", Across: "generation", Shapes: shapes, Bottom: "0", Top: "100%",
		Left: fmt.Sprint(gs[0][0].Generation), Right: fmt.Sprint(gs[len(gs)-1][0].Generation),
	}
}

// returnPlot has a dot for each episode's return, and their running mean.
func returnPlot(all []outcome, field string, whole bool) plot {
	window := max(1, len(all)/20)
	var xs, ys, means []float64
	numbers, before := make([]int, len(all)), make([]float64, len(all)+1)
	for i, o := range all {
		numbers[i], before[i+1] = i, before[i]+o.weight
	}
	for _, i := range thinned(numbers) {
		xs, ys = append(xs, float64(int(before[i+1]))), append(ys, all[i].score)
		means = append(means, finite(mean(all[max(0, i+1-window):i+1], func(o outcome) float64 { return o.score })))
	}
	p := series("Returns", "episode", xs, ys)
	if p.Detail = "the sum of " + inspect.Shorten(field, mostName); !whole {
		p.Across = "episode, roughly"
	}
	x, y := spanOf(xs...), spanOf(append([]float64{0}, ys...)...)
	p.Shapes = []shape{{"specks", p.Shapes[1].Path, "each"}, {"line", trace(xs, means, x, y, false), "running mean"}}
	return p
}
