package replay_test

import (
	"math/rand/v2"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/kv"
	"github.com/larderdb/larder/replay"
	"github.com/larderdb/larder/writer"
)

// BenchmarkPriorities draws batches of 256 small steps and updates them. The heap is what
// the Sampler holds for each step of its window.
func BenchmarkPriorities(b *testing.B) {
	const steps, length = 1_000_000, 200
	path := filepath.Join(b.TempDir(), "steps.bin")
	w, err := replay.OpenWriter(b.Context(), path, kv.Create)
	require.NoError(b, err)
	for range steps / length {
		_, err = w.Append(replay.Episode{Steps: writer.Columns{"obs": {Values: tensor.New(make([]float32, length))}}})
		require.NoError(b, err)
	}
	require.NoError(b, w.Close())
	d, err := replay.Open(b.Context(), path)
	require.NoError(b, err)
	defer d.Close()
	priorities := make([]float64, 256)
	for i := range priorities {
		priorities[i] = rand.Float64()
	}
	heap := func() float64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.GC() // the second empties the pools
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc)
	}

	before := heap()
	s, err := d.NewSampler(b.Context(), replay.SamplerOptions{Size: len(priorities), Priorities: &replay.Priorities{Alpha: 0.6, Beta: 0.4}})
	require.NoError(b, err)
	for b.Loop() {
		batch, err := s.Next(b.Context())
		require.NoError(b, err)
		require.NoError(b, s.UpdatePriorities(batch.IDs, priorities))
	}
	b.ReportMetric(float64(b.N*len(priorities))/b.Elapsed().Seconds(), "samples/s")
	b.ReportMetric((heap()-before)/steps, "heap-bytes/step")
	runtime.KeepAlive(s)
}
