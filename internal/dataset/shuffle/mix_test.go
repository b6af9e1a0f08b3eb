package shuffle

import (
	"encoding/json"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/larderdb/larder/internal/test/testenv"
)

func TestApportion(t *testing.T) {
	require.Equal(t, []int{700, 300}, Apportion([]float64{0.7, 0.3}, 1000))
	require.Equal(t, []int{4, 0, 3, 3}, Apportion([]float64{1, 0, 1, 1}, 10))
	require.Equal(t, []int{1, 9}, Apportion([]float64{14, 86}, 10))
	require.Equal(t, []int{49, 1 << 40, 3}, Apportion([]float64{49, 1 << 40, 3}, 1<<40+52))
}

func TestMixDrawsWholePassesEvenly(t *testing.T) {
	sizes, counts := []int{3, 1000, 1, 7, 300}, []int{100, 250, 5, 0, 300}
	m := NewMix(7, sizes, counts)
	drawn := make([][]int, len(sizes))
	for position := range 4 * m.Len() {
		d := m.Draws(nil, []int{position})[0]
		source, pass, number := d.Source, d.Pass, d.Number
		require.Equal(t, len(drawn[source])/sizes[source], pass)
		drawn[source] = append(drawn[source], number)
		require.InDelta(t, float64((position+1)*counts[source])/float64(m.Len()), len(drawn[source]), 3, "any stretch has the shares")
	}
	for source, numbers := range drawn {
		require.Len(t, numbers, 4*counts[source])
		orders := map[string]bool{}
		for pass := range slices.Chunk(numbers, sizes[source]) {
			if len(pass) == sizes[source] {
				require.Equal(t, upTo(sizes[source]), slices.Sorted(slices.Values(pass)))
				orders[fmt.Sprint(pass)] = true
			}
		}
		require.Len(t, orders, []int{6, 1, 1, 0, 4}[source], "each pass has an order of its own")
	}
}

func TestMixPlacesAreUniform(t *testing.T) {
	for _, size := range []int{10, 300} {
		m, firsts := NewMix(1, []int{size}, []int{size}), make([]int, size)
		for pass := range 50 * size {
			firsts[m.Draws(nil, []int{pass * size})[0].Number]++
		}
		requireUniform(t, firsts, "the first record of a pass")
	}
}

func TestSplitIsEvenAndNested(t *testing.T) {
	const n = 20000
	for _, key := range []func(int) []byte{
		func(int) []byte { return nil },
		func(i int) []byte { return fmt.Appendf(nil, "cat/%06d", i) },
	} {
		tenths := make([]int, 11)
		for i := range n {
			inside := 0
			for tenth := range 11 {
				if NewSplit(3, float64(tenth)/10).Has(key(i), i) {
					inside++
				} else {
					require.Zero(t, inside, "a larger share has a smaller one's records")
				}
			}
			tenths[inside]++
		}
		require.Zero(t, tenths[0])
		requireUniform(t, tenths[1:], "the tenth that a record is in")
	}
}

func viewVectors(t *testing.T) string {
	type object = map[string]any
	var resumed, mixes, splits []object
	for last := Keep; last <= Pad; last++ {
		c := Config{Counts: []int{25}, Shuffle: true, Seed: 42, Epoch: 3, Ranks: 3, Size: 2, Last: last, Start: 8}
		ranks := make([][][]int, c.Ranks)
		for c.Rank = range c.Ranks {
			ranks[c.Rank] = batches(c)
		}
		resumed = append(resumed, object{
			"counts": c.Counts, "shuffle": true, "seed": c.Seed, "epoch": c.Epoch, "ranks": c.Ranks, "size": c.Size,
			"last": []string{"keep", "drop", "pad"}[last], "start": c.Start, "batches": ranks,
		})
	}
	for _, c := range []struct {
		seed    uint64
		sizes   []int
		weights []float64
	}{{0, []int{1000, 3}, []float64{0.7, 0.3}}, {math.MaxUint64, []int{1, 2, 257, 9, 1 << 40}, []float64{1, 1, 3, 0, 2}}} {
		counts := Apportion(c.weights, 20)
		m := NewMix(c.seed, c.sizes, counts)
		var draws [][2]int
		for _, d := range m.Draws(nil, upTo(2*m.Len())) {
			draws = append(draws, [2]int{d.Source, d.Number})
		}
		mixes = append(mixes, object{"seed": c.seed, "sizes": c.sizes, "weights": c.weights, "length": m.Len(), "counts": counts, "draws": draws})
	}
	for _, prefix := range []string{"", "é/"} {
		var inside []int
		for i := range 60 {
			var key []byte
			if prefix != "" {
				key = fmt.Append(nil, prefix, i)
			}
			if NewSplit(5, 0.25).Has(key, i) {
				inside = append(inside, i)
			}
		}
		splits = append(splits, object{"seed": 5, "share": 0.25, "records": 60, "prefix": prefix, "held_out": inside})
	}
	return fmt.Sprintf("{\n \"resumed\": %s,\n \"mixes\": %s,\n \"splits\": %s\n}\n", jsonLines(t, resumed), jsonLines(t, mixes), jsonLines(t, splits))
}

func jsonLines(t *testing.T, objects []map[string]any) string {
	texts := make([]string, len(objects))
	for i, o := range objects {
		text, err := json.Marshal(o)
		require.NoError(t, err)
		texts[i] = string(text)
	}
	return "[\n  " + strings.Join(texts, ",\n  ") + "\n ]"
}

func TestCommittedVectors(t *testing.T) {
	for name, want := range map[string]string{"shuffle.json": vectors(t), "views.json": viewVectors(t)} {
		path := filepath.Join(testenv.Root(), "testdata", name)
		if *update {
			require.NoError(t, os.WriteFile(path, []byte(want), 0o644))
		}
		committed, err := os.ReadFile(path)
		require.NoError(t, err)
		require.Equal(t, strings.ReplaceAll(string(committed), "\r\n", "\n"), want)
	}
}
