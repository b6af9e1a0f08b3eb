package keytable

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestFindMissesNoShardAndNamesFewOthers(t *testing.T) {
	const shards, each = 1000, 100
	rng := rand.New(rand.NewPCG(1, 2))
	var table Table
	require.Empty(t, slices.Collect(table.Find(0)))
	hashes := make([]uint32, shards*each)
	for i := range hashes {
		hashes[i] = rng.Uint32()
	}
	for i := range shards {
		require.True(t, table.Add(shardMask-i, hashes[i*each:][:each]))
	}
	require.False(t, table.Add(shardMask+1, hashes[:1]))

	found := 0
	for i, hash := range hashes {
		matches := slices.Collect(table.Find(hash))
		require.True(t, slices.Contains(matches, shardMask-i/each))
		found += len(matches)
	}
	require.InEpsilon(t, len(hashes), found, 0.002)
}
