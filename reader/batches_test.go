package reader_test

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/larderdb/larder/internal/test/testenv"
	"github.com/larderdb/larder/kv"
	"github.com/larderdb/larder/reader"
)

// epoch returns the ids in each batch.
func epoch(t testing.TB, ds reader.Source, options reader.BatchOptions) [][]int {
	t.Helper()
	all := [][]int{}
	for b, err := range ds.Batches(t.Context(), options) {
		require.NoError(t, err)
		all = append(all, ids(t, b))
	}
	return all
}

// failure returns the error that ends an epoch.
func failure(t testing.TB, ds reader.Source, options reader.BatchOptions) (last error) {
	t.Helper()
	for _, err := range ds.Batches(t.Context(), options) {
		require.NoError(t, last, "nothing follows an error")
		last = err
	}
	return last
}

func sorted(batches ...[]int) []int { return slices.Sorted(slices.Values(slices.Concat(batches...))) }

func TestBatchesFollowTheCommittedVectors(t *testing.T) {
	text, err := os.ReadFile(filepath.Join(testenv.Root(), "testdata", "shuffle.json"))
	require.NoError(t, err)
	var vectors struct {
		Epochs []struct {
			reader.State
			Counts  []int
			Batches [][][]int
		}
	}
	require.NoError(t, json.Unmarshal(text, &vectors))
	require.NotEmpty(t, vectors.Epochs)
	datasets := map[int]*reader.Dataset{}
	for _, e := range vectors.Epochs {
		if datasets[e.Counts[0]] == nil {
			datasets[e.Counts[0]] = open(t, folder(t, slices.Insert(e.Counts, 1, 0)...)) // an empty shard changes nothing
		}
		for rank, want := range e.Batches {
			for _, workers := range []int{0, 3} {
				require.Equal(t, want, epoch(t, datasets[e.Counts[0]], reader.BatchOptions{
					Size: e.Size, Shuffle: e.Shuffle, ByShard: e.ByShard, Mix: e.Mix, Seed: e.Seed, Epoch: e.Epoch,
					Rank: rank, Ranks: e.Ranks, Last: e.Last, Workers: workers,
				}), "%+v", e.State)
			}
		}
	}
}

func TestShuffle(t *testing.T) {
	eachLayout(t, func(t *testing.T, ds *reader.Dataset) {
		options := reader.BatchOptions{Size: 16, Shuffle: true, Seed: 1}
		first := epoch(t, ds, options)
		require.Equal(t, span(0, 100), sorted(first...))
		require.Equal(t, first, epoch(t, ds, options))
		options.Epoch++
		require.NotEqual(t, first, epoch(t, ds, options))
		require.Equal(t, [][]int{span(0, 100)}, epoch(t, ds, reader.BatchOptions{Size: 1 << 40}))
	})
}

func TestRepeatsMarkThePadding(t *testing.T) {
	ds := open(t, folder(t, 30, 40, 30))
	for _, byShard := range []bool{false, true} {
		var once []int
		for rank := range 3 {
			count := 0
			for b, err := range ds.Batches(t.Context(), reader.BatchOptions{Size: 11, Shuffle: true, ByShard: byShard, Rank: rank, Ranks: 3, Last: reader.PadLast}) {
				require.NoError(t, err)
				require.Equal(t, ids(t, b), b.Numbers())
				once, count = append(once, b.Numbers()[:11-b.Repeats()]...), count+1
			}
			require.Equal(t, 4, count)
		}
		require.Equal(t, span(0, 100), sorted(once))
	}
}

func TestResume(t *testing.T) {
	for _, options := range []reader.BatchOptions{
		{Size: 7},
		{Size: 7, Shuffle: true, Seed: 1<<64 - 1, Epoch: 2, Workers: 2},
		{Size: 3, Shuffle: true, ByShard: true, Mix: 2, Rank: 1, Ranks: 2, Last: reader.PadLast},
	} {
		dir := folder(t, 20, 30, 10)
		want, got, next := epoch(t, open(t, dir), options), [][]int{}, 60
		for more := true; more; next++ {
			more = false
			for b, err := range open(t, dir).Batches(t.Context(), options) {
				require.NoError(t, err)
				if got = append(got, ids(t, b)); len(got)%3 != 0 {
					continue
				}
				saved, err := json.Marshal(b.State())
				require.NoError(t, err)
				options = reader.BatchOptions{Rank: options.Rank, Workers: 3 - options.Workers, Resume: new(reader.State)}
				require.NoError(t, json.Unmarshal(saved, options.Resume))
				more = true
				break
			}
			// The dataset grows, in a shard of the snapshot and in a new one before it.
			write(t, dir, []string{"001.bin", "0.bin"}[next%2], next, next+1)
		}
		require.Equal(t, want, got)
	}
}

func TestStateJSON(t *testing.T) {
	ds := open(t, folder(t, 5))
	for b, err := range ds.Batches(t.Context(), reader.BatchOptions{Size: 5, Shuffle: true, Seed: 9, Epoch: 2, Last: reader.DropLast}) {
		require.NoError(t, err)
		text, err := json.Marshal(b.Clone().State())
		require.NoError(t, err)
		require.Equal(t, `{"version":1,"snapshot":[{"id":"ID","records":5}],"shuffle":true,"by_shard":false,"mix":1,`+
			`"seed":9,"epoch":2,"ranks":1,"size":5,"last":"drop","batch":1}`, strings.Replace(string(text), ds.Shards()[0].ID, "ID", 1))
	}
}

func stateAfterOne(t testing.TB, ds reader.Source) reader.State {
	for b, err := range ds.Batches(t.Context(), reader.BatchOptions{Size: 2, Shuffle: true, Seed: 1}) {
		require.NoError(t, err)
		return b.State()
	}
	return reader.State{}
}

func TestBadOptions(t *testing.T) {
	dir := folder(t, 5, 5)
	ds := open(t, dir)
	state := func(change func(*reader.State)) *reader.State {
		s := stateAfterOne(t, ds)
		change(&s)
		return &s
	}
	for want, options := range map[string]reader.BatchOptions{
		"batch size 0":              {},
		"no rank 1 among 1":         {Size: 1, Rank: 1},
		"no rank 0 among -1":        {Size: 1, Ranks: -1},
		"epoch -1":                  {Size: 1, Epoch: -1},
		"ByShard":                   {Size: 1, Mix: 2},
		"Last(7)":                   {Size: 1, Last: 7},
		"worker count":              {Size: 1, Workers: -1},
		"padded batch size":         {Size: 1 << 30, Last: reader.PadLast},
		`"label" is not in`:         {Size: 1, Fields: []string{"label"}},
		"twice":                     {Size: 1, Fields: []string{"id", "id"}},
		"Seed 2, but the state has": {Seed: 2, Resume: state(func(*reader.State) {})},
		"not one that a batch gave": {Size: 1, Resume: &reader.State{}},
		"version 2":                 {Resume: state(func(s *reader.State) { s.Version = 2 })},
		"version 3":                 {Resume: state(func(s *reader.State) { s.Version = 3 })},
		"after record 11 of 10":     {Resume: state(func(s *reader.State) { s.Version, s.Start = 2, 11 })},
		"only between epochs":       {Ranks: 2, Resume: state(func(s *reader.State) { s.ByShard = true })},
		"which no batch gives":      {Size: 2, Resume: state(func(s *reader.State) { s.Size = 0 })},
		"after batch 9 of 5":        {Resume: state(func(s *reader.State) { s.Batch = 9 })},
		"5 records, not 6":          {Resume: state(func(s *reader.State) { s.Snapshot[0].Records++ })},
	} {
		require.ErrorContains(t, failure(t, ds, options), want)
	}

	saved := stateAfterOne(t, ds)
	require.NoError(t, os.Remove(ds.Shards()[0].Path))
	err := failure(t, open(t, dir), reader.BatchOptions{Resume: &saved})
	require.ErrorIs(t, err, reader.ErrSnapshot)
	require.ErrorContains(t, err, saved.Snapshot[0].ID)
}

func FuzzResume(f *testing.F) {
	ds := open(f, folder(f, 5, 300, 4))
	// Each process makes its own stores, so the seeds name them by their place.
	f.Add(`{"version":1,"snapshot":[{"id":"#0","records":5},{"id":"#1","records":290}],"shuffle":true,"by_shard":true,"mix":2,"seed":1,"epoch":0,"ranks":2,"size":9,"last":"pad","batch":1}`)
	f.Add(`{"version":1,"snapshot":[{"id":"#1","records":300}],"shuffle":true,"mix":1,"ranks":1,"size":100,"last":"keep","batch":0}`)
	f.Add(`{"version":2,"snapshot":[{"id":"#1","records":300}],"shuffle":true,"mix":1,"ranks":3,"size":7,"last":"pad","start":290,"batch":0}`)
	names := strings.NewReplacer("#0", ds.Shards()[0].ID, "#1", ds.Shards()[1].ID, "#2", ds.Shards()[2].ID)
	f.Fuzz(func(t *testing.T, text string) {
		var s reader.State
		if json.Unmarshal([]byte(names.Replace(text)), &s) != nil || s.Last == reader.PadLast && s.Size > 1000 {
			return
		}
		for b, err := range ds.Batches(t.Context(), reader.BatchOptions{Resume: &s}) {
			if err == nil {
				require.NotEmpty(t, ids(t, b))
			}
		}
	})
}

func TestCloneOutlivesTheLoop(t *testing.T) {
	var kept []*reader.Batch
	for b, err := range open(t, folder(t, 10, 10)).Batches(t.Context(), reader.BatchOptions{Size: 5}) {
		require.NoError(t, err)
		kept = append(kept, b.Clone())
	}
	require.Len(t, kept, 4)
	for i, b := range kept {
		require.Equal(t, span(5*i, 5*i+5), ids(t, b))
	}
}

func TestStoppingEarlyLeavesNoGoroutine(t *testing.T) {
	for _, workers := range []int{1, 4} {
		for _, how := range []string{"break", "cancel", "close", "panic"} {
			url, remote := serve(t, folder(t, 50, 50, 50))
			ds, before, count := open(t, url), runtime.NumGoroutine(), 0
			ctx, cancel := context.WithCancel(t.Context())
			var last error
			loop := func() {
				for _, last = range ds.Batches(ctx, reader.BatchOptions{Size: 5, ByShard: true, Workers: workers}) {
					if count++; count != 2 {
						continue
					}
					switch how {
					case "break":
						return
					case "cancel":
						cancel()
					case "close":
						require.NoError(t, ds.Close())
					case "panic":
						panic(how)
					}
				}
			}
			if how == "panic" {
				require.Panics(t, loop)
			} else {
				loop()
			}
			require.ErrorIs(t, last, map[string]error{"cancel": context.Canceled, "close": kv.ErrClosed}[how])
			require.LessOrEqual(t, count, 3)
			require.Zero(t, remote.counts().held)
			// A goroutine is counted for a moment after it has said that it is done.
			for deadline := time.Now().Add(time.Minute); runtime.NumGoroutine() > before; time.Sleep(time.Millisecond) {
				require.True(t, time.Now().Before(deadline), "goroutines are left after %s", how)
			}
			cancel()
		}
	}
}
