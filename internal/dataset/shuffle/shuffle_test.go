package shuffle

import (
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

var update = flag.Bool("update", false, "rewrite testdata/shuffle.json, which only a new format version may do")

func upTo(n int) []int {
	numbers := make([]int, n)
	for i := range numbers {
		numbers[i] = i
	}
	return numbers
}

func permuted(key uint64, n int, numbers ...int) []int {
	var p permutation
	p.init(key, n)
	numbers = slices.Clone(numbers)
	p.apply(numbers)
	return numbers
}

func TestPermutationIsOneToOne(t *testing.T) {
	for _, n := range append(upTo(600)[1:], 1023, 1024, 1025, 4097, 60000, 65537) {
		got := permuted(deriveKey(uint64(n)), n, upTo(n)...)
		slices.Sort(got)
		require.True(t, slices.Equal(upTo(n), got), "n = %d", n)
	}
}

// requireUniform fails if chi-squared is more than five deviations from its mean.
func requireUniform(t *testing.T, counts []int, what string) {
	t.Helper()
	total := 0
	for _, c := range counts {
		total += c
	}
	mean, chi := float64(total)/float64(len(counts)), 0.0
	for _, c := range counts {
		chi += (float64(c) - mean) * (float64(c) - mean) / mean
	}
	freedom := float64(len(counts) - 1)
	require.Less(t, math.Abs(chi-freedom), 5*math.Sqrt(2*freedom), what)
}

func TestEveryOrderOfAFewRecordsIsAsLikely(t *testing.T) {
	seen := map[[5]int]int{}
	for epoch := range 24000 {
		seen[[5]int(permuted(deriveKey(1, uint64(epoch)), 5, upTo(5)...))]++
	}
	require.Len(t, seen, 120)
	var counts []int
	for _, c := range seen {
		counts = append(counts, c)
	}
	requireUniform(t, counts, "orders of five")
}

// A weak network shows in pairs that share one half: their images stay related.
func TestPlacesAndDistancesAreUniform(t *testing.T) {
	for _, n := range []int{257, 300, 512, 1000, 1025} {
		place, near, far := make([]int, n), make([]int, n-1), make([]int, n-1)
		for seed := range 100_000 {
			got := permuted(deriveKey(uint64(seed), 0), n, 0, 1, 64)
			place[got[0]]++
			near[(got[1]-got[0]+n)%n-1]++
			far[(got[2]-got[0]+n)%n-1]++
		}
		requireUniform(t, place, fmt.Sprint("first record of ", n))
		requireUniform(t, near, fmt.Sprint("neighbours among ", n))
		requireUniform(t, far, fmt.Sprint("records 64 apart among ", n))
	}
}

func TestSuccessiveRecordsAreUnrelated(t *testing.T) {
	const n, cells = 600_000, 32
	got, counts := permuted(deriveKey(0, 0), n, upTo(n)...), make([]int, cells*cells)
	for i := 0; i < n; i += 2 {
		counts[got[i]*cells/n*cells+got[i+1]*cells/n]++
	}
	requireUniform(t, counts, "pairs")
}

func batches(c Config) [][]int {
	o, all := New(c), [][]int{}
	for i := range o.Batches() {
		all = append(all, o.Numbers(nil, i))
	}
	return all
}

func TestRanksShareAnEpoch(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	for range 1500 {
		c := Config{
			Shuffle: rng.IntN(3) > 0, ByShard: rng.IntN(2) == 0, Mix: 1 + rng.IntN(3), Seed: rng.Uint64(),
			Ranks: 1 + rng.IntN(5), Size: 1 + rng.IntN(9), Last: Last(rng.IntN(3)),
		}
		var shardOf []int
		for shard := range rng.IntN(7) {
			c.Counts = append(c.Counts, 1+rng.IntN([]int{2, 30, 300}[rng.IntN(3)]))
			shardOf = append(shardOf, slices.Repeat([]int{shard}, c.Counts[shard])...)
		}
		n, step := len(shardOf), c.Ranks*c.Size
		once, visits := []int{}, 0
		for c.Rank = range c.Ranks {
			o := New(c)
			if c.Last != Keep {
				require.Equal(t, map[Last]int{Drop: n / step, Pad: (n + step - 1) / step}[c.Last], o.Batches(), "%+v", c)
			}
			var route []int
			if c.ByShard {
				route = o.Route()
				visits += len(route)
			}
			for i, batch := range batches(c) {
				require.True(t, len(batch) == c.Size || c.Last == Keep && i == o.Batches()-1, "%+v", c)
				require.True(t, slices.Min(batch) >= 0 && slices.Max(batch) < n, "%+v", c)
				batch = batch[:len(batch)-o.Repeats(i)]
				once = append(once, batch...)
				if c.ByShard {
					first, last := o.Reach(i)
					require.False(t, slices.ContainsFunc(batch, func(x int) bool { return !slices.Contains(route[first:last], shardOf[x]) }), "%+v", c)
				}
			}
		}
		require.Less(t, visits, len(c.Counts)+c.Ranks, "only a shard on the border of two ranks is read twice")
		slices.Sort(once)
		if c.Last == Drop {
			require.Len(t, slices.Compact(once), n/step*step, "%+v", c)
		} else {
			require.True(t, slices.Equal(upTo(n), once), "%+v", c)
		}
	}
}

func TestSeedAndEpochChooseTheOrder(t *testing.T) {
	for _, byShard := range []bool{false, true} {
		seen := map[string]bool{}
		for i := range 9 {
			c := Config{Counts: []int{300, 20}, Shuffle: true, ByShard: byShard, Mix: 1, Seed: uint64(i / 3), Epoch: i % 3, Ranks: 1, Size: 320}
			seen[fmt.Sprint(batches(c))] = true
			whole := batches(c)[0]
			c.Size = 7
			require.Equal(t, whole, slices.Concat(batches(c)...), "the batch size does not change the order")
		}
		require.Len(t, seen, 9)
	}
}

func vectors(t *testing.T) string {
	type object = map[string]any
	var keys, permutations, epochs []object
	for _, words := range [][]uint64{{0, 0, 0, 0, 0}, {1, 2, 1, 0, 0}, {math.MaxUint64, 7, 2, 3, 4}} {
		keys = append(keys, object{"words": words, "key": deriveKey(words...)})
	}
	for _, n := range []int{1, 2, 10, 256, 257, 512, 1000, 60000, 1<<32 + 1, 1 << 40, 1<<53 + 5} {
		key, inputs := deriveKey(uint64(n)), upTo(min(n, 10))
		if n == 257 { // all of it, so that some images have to walk back into range
			inputs = upTo(n)
		} else if n > 10 {
			inputs = append(inputs, n/2, n-1)
		}
		permutations = append(permutations, object{"key": key, "n": n, "inputs": inputs, "outputs": permuted(key, n, inputs...)})
	}
	add := func(c Config) {
		ranks := make([][][]int, c.Ranks)
		for c.Rank = range c.Ranks {
			ranks[c.Rank] = batches(c)
		}
		epochs = append(epochs, object{
			"counts": c.Counts, "shuffle": c.Shuffle, "by_shard": c.ByShard, "mix": c.Mix, "seed": c.Seed, "epoch": c.Epoch,
			"ranks": c.Ranks, "size": c.Size, "last": []string{"keep", "drop", "pad"}[c.Last], "batches": ranks,
		})
	}
	for _, c := range []Config{{Mix: 1}, {Shuffle: true, Mix: 1}, {ByShard: true, Mix: 1}, {Shuffle: true, ByShard: true, Mix: 1}, {Shuffle: true, ByShard: true, Mix: 2}} {
		for c.Last = Keep; c.Last <= Pad; c.Last++ {
			c.Counts, c.Seed, c.Epoch, c.Ranks, c.Size = []int{5, 1, 9, 4, 6}, 42, 3, 3, 4
			add(c)
			c.Counts = []int{2}
			add(c)
		}
		if c.Shuffle {
			c.Counts, c.Seed, c.Epoch, c.Ranks, c.Size, c.Last = []int{270, 3, 30}, math.MaxUint64, 0, 1, 128, Keep
			add(c)
		}
	}
	return fmt.Sprintf("{\n \"version\": %d,\n \"keys\": %s,\n \"permutations\": %s,\n \"epochs\": %s\n}\n", Version, jsonLines(t, keys), jsonLines(t, permutations), jsonLines(t, epochs))
}

func BenchmarkNumbers(b *testing.B) {
	for _, byShard := range []bool{false, true} {
		b.Run(fmt.Sprint("byShard=", byShard), func(b *testing.B) {
			o := New(Config{Counts: slices.Repeat([]int{60000}, 10), Shuffle: true, ByShard: byShard, Mix: 1, Ranks: 1, Size: 256, Last: Drop})
			var buf []int
			for i := 0; b.Loop(); i++ {
				buf = o.Numbers(buf, i%o.Batches())
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*256), "ns/record")
		})
	}
}
