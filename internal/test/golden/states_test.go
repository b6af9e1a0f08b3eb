package golden

import (
	"encoding/json"
	"flag"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/larderdb/larder/internal/test/testenv"
	"github.com/larderdb/larder/reader"
)

var writeStates = flag.String("write-states", "", "write the resume states of version 2 to this `file`")

// savedState is a state, and the keys that the last rank gets from it.
type savedState struct {
	State reader.State `json:"state"`
	Keys  []string     `json:"keys"`
}

func everyKindOfView(t *testing.T, ds *reader.Dataset) reader.Source {
	must := func(v *reader.View, err error) *reader.View {
		require.NoError(t, err)
		return v
	}
	ctx := t.Context()
	joined := must(reader.Join(ctx, must(reader.Select(ds, "image")), must(reader.Select(ds, "label")), reader.ByKey))
	rest, heldOut, err := reader.Split(ctx, must(reader.Matching(ctx, joined, reader.Where("label", "!=", 1))), 0.3, 4)
	require.NoError(t, err)
	sources := []reader.Source{rest, must(reader.Balance(ctx, heldOut, "label", reader.MixOptions{})), must(reader.Subset(joined, []int{3, 1}))}
	return must(reader.Mix(sources, []float64{3, 2, 1}, reader.MixOptions{Length: 40, Seed: 9}))
}

func keysFrom(t *testing.T, source reader.Source, state reader.State) (keys []string) {
	for b, err := range source.Batches(t.Context(), reader.BatchOptions{Resume: &state, Rank: state.Ranks - 1}) {
		require.NoError(t, err)
		for i := range b.Len() {
			keys = append(keys, string(b.Key(i)))
		}
	}
	return keys
}

func TestStatesOfViewsAndOfOtherRanks(t *testing.T) {
	golden := filepath.Join(testenv.Root(), "testdata", "golden")
	ds, err := reader.Open(filepath.Join(golden, "v1", "shards"), reader.ReadOnly())
	require.NoError(t, err)
	defer ds.Close()
	sources := map[string]reader.Source{"dataset": ds, "view": everyKindOfView(t, ds)}

	saved := map[string]savedState{}
	if *writeStates != "" {
		for name, source := range sources {
			state, _, err := source.Plan(t.Context(), reader.BatchOptions{Size: 4, Shuffle: true, Seed: 5, Epoch: 2, Ranks: 2})
			require.NoError(t, err)
			state.Batch = 2
			state, _, err = source.Plan(t.Context(), reader.BatchOptions{Resume: &state, Size: 2, Ranks: 3})
			require.NoError(t, err)
			state.Batch = 1
			saved[name] = savedState{state, keysFrom(t, source, state)}
		}
		text, err := json.Marshal(saved)
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(*writeStates, append(text, '\n'), 0o666))
	}

	readJSON(t, filepath.Join(golden, "v2", "states.json"), &saved)
	for name, source := range sources {
		require.Equal(t, 2, saved[name].State.Version)
		require.NotEmpty(t, saved[name].Keys)
		require.Equal(t, saved[name].Keys, keysFrom(t, source, saved[name].State), name)
	}
}
