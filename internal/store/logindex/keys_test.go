package logindex

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestKeysAreFoundWhetherPendingOrFiled(t *testing.T) {
	random, keys, want := rand.New(rand.NewPCG(1, 2)), new(Keys), map[uint32][]int64{}
	off := int64(0)
	for _, count := range []int{0, 1, 1, 100, maxPending + 5, 3} {
		for range count {
			hash := random.Uint32() &^ 0x3fff // so that some repeat
			keys.Add(hash, off)
			want[hash], off = append(want[hash], off), off+1
		}
		keys.Grow(count % 7 * 1000) // in some rounds, with keys both filed and pending
		got := map[uint32][]int64{}
		for hash := range want {
			got[hash] = keys.AppendMatches(nil, hash, off)
		}
		require.Equal(t, want, got)
		require.Empty(t, keys.AppendMatches(nil, 1, off))
	}
}
