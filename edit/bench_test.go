package edit_test

import (
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"runtime/metrics"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/larderdb/larder/edit"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/test/simfs"
	"github.com/larderdb/larder/kv"
	"github.com/larderdb/larder/writer"
)

var (
	manyShards = flag.Int("shards", 100_000, "the shards in BenchmarkManyShards")
	mergeBytes = flag.Int("merge", 512<<20, "the bytes in BenchmarkMerge")
)

// spread appends records of random bytes to a folder, as four writers would.
func spread(b *testing.B, dir string, records, recordSize int, shardSize int64) {
	random, value := rand.NewChaCha8([32]byte{}), make([]byte, recordSize)
	for _, name := range []string{"a", "b", "c", "d"} {
		w, err := writer.Open(dir, kv.Append, writer.Shards(name, shardSize))
		require.NoError(b, err)
		for i := range records / 4 {
			_, _ = random.Read(value)
			if err := w.Put(fmt.Sprintf("%s%09d", name, i), writer.Sample{"x": tensor.New(value)}); err != nil {
				b.Fatal(err)
			}
		}
		require.NoError(b, w.Close())
	}
}

// measure returns how long work takes, and the largest that the heap was meanwhile.
func measure(work func()) (elapsed time.Duration, peakMB float64) {
	runtime.GC()
	done, began := make(chan struct{}), time.Now()
	go func() {
		defer close(done)
		work()
	}()
	heap := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
	for {
		metrics.Read(heap)
		peakMB = max(peakMB, float64(heap[0].Value.Uint64())/1e6)
		select {
		case <-done:
			return time.Since(began), peakMB
		case <-time.After(5 * time.Millisecond):
		}
	}
}

// copyFiles copies a folder's shards as cp does, and then makes the copies durable.
func copyFiles(b *testing.B, from, to string) {
	var copies []*os.File
	for _, name := range visibleFiles(b, from) {
		src, err := os.Open(filepath.Join(from, name))
		require.NoError(b, err)
		dst, err := os.Create(filepath.Join(to, name))
		require.NoError(b, err)
		_, err = io.Copy(dst, src)
		require.NoError(b, err)
		require.NoError(b, src.Close())
		copies = append(copies, dst)
	}
	for _, f := range copies {
		require.NoError(b, f.Sync())
		require.NoError(b, f.Close())
	}
}

// timeCopy returns how long it takes to copy a folder, and removes the copy.
func timeCopy(b *testing.B, dir string) time.Duration {
	copied := b.TempDir()
	elapsed, _ := measure(func() { copyFiles(b, dir, copied) })
	require.NoError(b, os.RemoveAll(copied))
	return elapsed
}

// BenchmarkMerge races a compaction of shards of 4 MiB against a durable copy of them.
func BenchmarkMerge(b *testing.B) {
	for _, size := range []int{100, 500, 1000, 100_000} {
		b.Run(fmt.Sprint(size, "B"), func(b *testing.B) {
			var copying, merging time.Duration
			var peak float64
			for b.Loop() {
				dir := b.TempDir()
				spread(b, dir, *mergeBytes/(size+35), size, 4<<20)
				// In a virtual machine, memory that has lain free is slow to fill again. So the
				// timed copy and the merge each come just after a copy has been removed.
				timeCopy(b, dir)
				copying += timeCopy(b, dir)
				elapsed, heap := measure(func() { require.NotEmpty(b, compact(b, dir).Made) })
				merging += elapsed
				peak = max(peak, heap)
				require.NoError(b, os.RemoveAll(dir))
			}
			megabytes := float64(b.N) * float64(*mergeBytes) / 1e6
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(megabytes/copying.Seconds(), "copy-MB/s")
			b.ReportMetric(megabytes/merging.Seconds(), "merge-MB/s")
			b.ReportMetric(copying.Seconds()/merging.Seconds(), "of-copy")
			b.ReportMetric(peak, "heap-MB")
		})
	}
}

// BenchmarkManyShards prunes half of a folder of tiny shards, or compacts it. The folder
// has never been opened, so it has no cache.
func BenchmarkManyShards(b *testing.B) {
	// The shards are made in memory, where they need no syncs.
	disk := simfs.New(1)
	spread(b, disk.Root+"/shards", *manyShards, 100, 1)
	files := disk.Files()
	disk.Discard()
	start := b.TempDir()
	for name, data := range files {
		require.NoError(b, os.WriteFile(filepath.Join(start, filepath.Base(name)), data, 0o666))
	}
	clear(files)

	for name, work := range map[string]func(dir string) edit.Result{
		"prune":   func(dir string) edit.Result { return prune(b, dir, edit.Keep(*manyShards/2)) },
		"compact": func(dir string) edit.Result { return compact(b, dir) },
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				dir := b.TempDir()
				entries, err := os.ReadDir(start)
				require.NoError(b, err)
				for _, e := range entries {
					require.NoError(b, os.Link(filepath.Join(start, e.Name()), filepath.Join(dir, e.Name())))
				}
				var result edit.Result
				elapsed, heap := measure(func() { result = work(dir) })
				b.ReportMetric(0, "ns/op")
				b.ReportMetric(elapsed.Seconds(), "s")
				b.ReportMetric(float64(len(result.Retired)), "retired")
				b.ReportMetric(heap, "heap-MB")
			}
		})
	}
}
