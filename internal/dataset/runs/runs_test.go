package runs_test

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/larderdb/larder/internal/dataset/runs"
)

func TestEachNumberIsFoundInItsRun(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 300 {
		// Runs of very different sizes, and empty ones, leave many in one stretch of the guide.
		bounds := []int{0}
		for range random.IntN(40) {
			bounds = append(bounds, bounds[len(bounds)-1]+random.IntN(1<<random.IntN(10)))
		}
		index := runs.New(bounds)
		var want, got []int
		for run, end := range bounds[1:] {
			for n := bounds[run]; n < end; n++ {
				want, got = append(want, run), append(got, index.Find(n))
			}
		}
		require.Equal(t, want, got, "%v", bounds)
	}
}

func TestNumbersMayBeLargeAndStartLate(t *testing.T) {
	index := runs.New([]int64{5, 1 << 61, 1<<61 + 1, math.MaxInt64})
	for n, run := range map[int64]int{0: 0, 5: 0, 1<<61 - 1: 0, 1 << 61: 1, 1<<61 + 1: 2, math.MaxInt64 - 1: 2} {
		require.Equal(t, run, index.Find(n), n)
	}
}
