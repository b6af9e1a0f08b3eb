package reader_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/dataset/shuffle"
	"github.com/larderdb/larder/reader"
)

// modelled is a view, and the ids that each of its epochs should have in order.
type modelled struct {
	reader.Source
	ids func(epoch int) []int
}

func fixed(source reader.Source, ids []int) modelled {
	return modelled{Source: source, ids: func(int) []int { return ids }}
}

// composer makes random views. The same seed makes the same calls, even if the
// dataset has grown, because it chooses by the models of the first records alone.
type composer struct {
	*rand.Rand
	t       *testing.T
	dataset modelled
	squares *reader.Dataset
	// A part of a mix can shrink as the dataset grows, and then a subset's numbers
	// may not fit it. mixed and fragile tell whether that could happen.
	mixed, fragile bool
}

// view returns a view that has records, and has the field "square" if it is joined.
func (c *composer) view(depth int, joined bool) modelled {
	ctx, must := c.t.Context(), made(c.t)
	if joined && (depth == 0 || c.IntN(3) == 0) {
		left := c.view(depth, false)
		return fixed(must(reader.Join(ctx, left.Source, c.squares, reader.ByKey)), left.ids(0))
	}
	if depth == 0 {
		return c.dataset
	}
	input := c.view(depth-1, joined)
	ids := input.ids(0)
	kind := c.IntN(5)
	c.mixed = c.mixed || kind >= 3
	switch kind {
	case 0:
		c.fragile = c.fragile || c.mixed
		var numbers, want []int
		for range 1 + c.IntN(60) {
			numbers = append(numbers, c.IntN(len(ids)))
			want = append(want, ids[numbers[len(numbers)-1]])
		}
		return fixed(must(reader.Subset(input.Source, numbers)), want)
	case 1:
		least := ids[c.IntN(len(ids))]
		want := slices.DeleteFunc(slices.Clone(ids), func(id int) bool { return id < least })
		return fixed(must(reader.Matching(ctx, input.Source, reader.Where("id", ">=", least))), want)
	case 2:
		seed := c.Uint64()
		isHeld := func(id int) bool { return shuffle.NewSplit(seed, 0.4).Has([]byte(key(id)), 0) }
		rest, held, err := reader.Split(ctx, input.Source, 0.4, seed)
		want := slices.DeleteFunc(slices.Clone(ids), func(id int) bool { return isHeld(id) != isHeld(ids[0]) })
		if isHeld(ids[0]) {
			return fixed(must(held, err), want)
		}
		return fixed(must(rest, err), want)
	case 3:
		var classes []modelled
		for i, id := range ids {
			if slices.Index(ids, id) == i {
				classes = append(classes, fixed(nil, slices.DeleteFunc(slices.Clone(ids), func(other int) bool { return other != id })))
			}
		}
		options := reader.MixOptions{Length: 200 + c.IntN(20), Seed: c.Uint64()}
		return mixed(must(reader.Balance(ctx, input.Source, "id", options)), classes, slices.Repeat([]float64{1}, len(classes)), options)
	}
	inputs, sources, weights := []modelled{input}, []reader.Source{input.Source}, []float64{1}
	for range c.IntN(3) {
		next := c.view(depth-1, joined)
		inputs, sources, weights = append(inputs, next), append(sources, next.Source), append(weights, float64(c.IntN(4)))
	}
	options := reader.MixOptions{Length: 10 + c.IntN(90), Seed: c.Uint64()}
	return mixed(must(reader.Mix(sources, weights, options)), inputs, weights, options)
}

func mixed(v *reader.View, inputs []modelled, weights []float64, options reader.MixOptions) modelled {
	var sizes []int
	for _, input := range inputs {
		sizes = append(sizes, len(input.ids(0)))
	}
	mix := shuffle.NewMix(options.Seed, sizes, shuffle.Apportion(weights, options.Length))
	known := map[int][]int{}
	return modelled{Source: v, ids: func(epoch int) []int {
		if known[epoch] == nil {
			for _, d := range mix.Draws(nil, span(epoch*options.Length, (epoch+1)*options.Length)) {
				known[epoch] = append(known[epoch], inputs[d.Source].ids(d.Pass)[d.Number])
			}
		}
		return known[epoch]
	}}
}

// TestRandomViewsRanksAndResumes reads an epoch of a random view in legs. Each leg
// has its own ranks and batch size, and makes the view again on a dataset that has
// grown. Together they must read what one rank would in one go.
func TestRandomViewsRanksAndResumes(t *testing.T) {
	const records = 90
	dir := folder(t, 40, 1, 49)
	versions := []*reader.Dataset{open(t, dir)}
	write(t, dir, "0.bin", records, records+10)
	versions = append(versions, open(t, dir))
	write(t, dir, "001.bin", records+10, records+20)
	versions = append(versions, open(t, dir))
	others := stored(t, span(0, records+20), squares)

	for seed := range uint64(300) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			var c composer
			compose := func(ds *reader.Dataset) modelled {
				if c.fragile {
					ds = versions[0]
				}
				c = composer{Rand: rand.New(rand.NewPCG(seed, 0)), t: t, dataset: fixed(ds, span(0, records)), squares: others}
				return c.view(c.IntN(4), c.IntN(2) == 0)
			}
			r := rand.New(rand.NewPCG(seed, 1))
			first := compose(versions[0])
			options := reader.BatchOptions{Size: 1, Shuffle: r.IntN(4) > 0, Seed: r.Uint64(), Epoch: r.IntN(3), Last: reader.Last(r.IntN(3))}
			want := first.ids(options.Epoch)
			require.Equal(t, want, inOrder(t, first.Source, options.Epoch))
			whole := slices.Concat(epoch(t, first.Source, options)...)
			require.Equal(t, sorted(want), sorted(whole))

			var got []int
			for source, ended := first.Source, false; !ended; source = compose(versions[r.IntN(len(versions))]).Source {
				options.Size, options.Ranks, options.Workers = 1+r.IntN(9), 1+r.IntN(4), r.IntN(3)
				var leg []int
				leg, options.Resume, ended = readLeg(t, source, options, 1+r.IntN(8))
				got = append(got, leg...)
				if ended && options.Last == reader.DropLast {
					require.Less(t, len(whole)-len(got), options.Size*options.Ranks)
					whole = whole[:len(got)]
				}
			}
			require.True(t, slices.Equal(whole, got), "want %v, got %v", whole, got)
		})
	}
}

// readLeg reads up to that many batches on every rank. It returns their ids with the
// ranks taking turns, and rank 0's last state after a trip through JSON.
func readLeg(t *testing.T, source reader.Source, options reader.BatchOptions, steps int) (got []int, state *reader.State, ended bool) {
	byRank := make([][]int, options.Ranks)
	for options.Rank = range options.Ranks {
		_, planned, err := source.Plan(t.Context(), options)
		require.NoError(t, err)
		done := 0
		for b, err := range source.Batches(t.Context(), options) {
			require.NoError(t, err)
			batch := ids(t, b)
			if source.Schema().Index("square") >= 0 {
				for row, id := range batch {
					require.True(t, tensor.Scalar(int64(id*id)).Equal(b.Row("square", row)))
				}
			}
			byRank[options.Rank] = append(byRank[options.Rank], batch[:len(batch)-b.Repeats()]...)
			if options.Rank == 0 {
				text, err := json.Marshal(b.State())
				require.NoError(t, err)
				state = new(reader.State)
				require.NoError(t, json.Unmarshal(text, state))
			}
			if done++; done == steps {
				break
			}
		}
		require.Equal(t, min(planned, steps), done)
		ended = ended || options.Rank == 0 && planned < steps
	}
	for i := range byRank[0] {
		for _, ids := range byRank {
			got = append(got, ids[min(i, len(ids)):min(i+1, len(ids))]...)
		}
	}
	return got, state, ended
}
