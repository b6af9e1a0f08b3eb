package selfplay

import (
	"fmt"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/larderdb/larder/kv"
	"github.com/larderdb/larder/writer"
)

// writeChess appends so many copies of the real chess games.
func writeChess(b *testing.B, path string, copies int, options ...writer.Option) {
	imported := filepath.Join(b.TempDir(), "chess.bin")
	importSets(b, imported, []string{sharedSet(b, "chess")})
	d := open(b, imported)
	w, err := OpenWriter(b.Context(), path, kv.Create, d.Spec(), options...)
	require.NoError(b, err)
	for _, game := range allGames(b, d) {
		game.ID, game.Scalars = "", nil
		for range copies {
			add(b, w, game)
		}
	}
	require.NoError(b, w.Close())
}

func BenchmarkSampleForms(b *testing.B) {
	for _, level := range []int{0, 1, 9} {
		path := filepath.Join(b.TempDir(), "games.bin")
		writeChess(b, path, 1, writer.Level(level))
		d := open(b, path)
		for name, o := range map[string]SamplerOptions{
			"packed":   {Packed: true},
			"unpacked": {SkipFinal: true},
			"dense":    {SkipFinal: true, SkipFast: true, Split: Training, ValidationShare: 0.1, Dense: true},
		} {
			b.Run(fmt.Sprintf("level=%d/%s", level, name), func(b *testing.B) {
				o.Size = 256
				sampler := newSampler(b, d, o)
				b.ReportAllocs()
				for b.Loop() {
					next(b, sampler)
				}
				b.ReportMetric(float64(b.N*o.Size)/b.Elapsed().Seconds(), "positions/s")
				b.ReportMetric(float64(recordsOf(b, d).Info().Bytes)/float64(d.Len()), "bytes/position")
			})
		}
	}
}

// Each round opens the folder, finds the window and draws a batch. The heap is
// what the Dataset and the Sampler then hold.
func BenchmarkWindowHeap(b *testing.B) {
	dir := b.TempDir()
	for worker := range 4 {
		writeChess(b, dir, 9, writer.Shards(fmt.Sprint("w", worker), 0))
	}
	heap := func() float64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.GC() // the second empties the pools
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc)
	}
	for _, window := range []int{1e3, 1e4, 1e5, 1e6} {
		b.Run(fmt.Sprint("window=", window), func(b *testing.B) {
			start := func() (*Dataset, *Sampler) {
				d, err := Open(b.Context(), dir)
				require.NoError(b, err)
				sampler := newSampler(b, d, SamplerOptions{Size: 256, Window: window, Packed: true})
				next(b, sampler)
				return d, sampler
			}
			for b.Loop() {
				d, _ := start()
				require.NoError(b, d.Close())
			}
			before := heap()
			d, sampler := start()
			b.ReportMetric(heap()-before, "heap-bytes")
			runtime.KeepAlive(sampler)
			require.NoError(b, d.Close())
		})
	}
}
