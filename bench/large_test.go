package bench

import (
	"encoding/binary"
	"flag"
	"path/filepath"
	"runtime/metrics"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/larderdb/larder/backends/binfile"
	"github.com/larderdb/larder/kv"
)

var largeRecords = flag.Int("large", 10_000_000, "the `records` of the store that BenchmarkLarge loads")

// BenchmarkLarge loads one store with tiny records, and then appends one more. It
// reports what should not grow with the store: the pauses, the heap and that append.
func BenchmarkLarge(b *testing.B) {
	for name, scramble := range map[string]uint64{"rising": 1, "random": 0x9E3779B97F4A7C15} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				loadLarge(b, func(dst []byte, i int) []byte { return binary.BigEndian.AppendUint64(dst, uint64(i)*scramble) })
			}
		})
	}
}

func loadLarge(b *testing.B, appendKey func(dst []byte, i int) []byte) {
	path := filepath.Join(b.TempDir(), "large.bin")
	open := func() kv.Writer {
		w, err := binfile.OpenWriter(path, kv.Append, binfile.WriteOptions{WriteOptions: kv.WriteOptions{Checked: true}})
		require.NoError(b, err)
		return w
	}
	// Reading the clock for each record would cost as much as writing it.
	const timedTogether = 1000
	var key []byte
	var longest time.Duration
	heap, mostHeap := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}, uint64(0)
	w, start := open(), time.Now()
	for i := 0; i < *largeRecords; {
		began := time.Now()
		for end := i + timedTogether; i < end; i++ {
			key = appendKey(key[:0], i)
			if err := w.Write(key, key[:4]); err != nil {
				b.Fatal(err)
			}
		}
		longest = max(longest, time.Since(began))
		metrics.Read(heap)
		mostHeap = max(mostHeap, heap[0].Value.Uint64())
	}
	closing := time.Now()
	require.NoError(b, w.Close())
	b.ReportMetric(float64(*largeRecords)/time.Since(start).Seconds(), "records/s")
	b.ReportMetric(time.Since(closing).Seconds(), "close-s")
	b.ReportMetric(longest.Seconds(), "longest-pause-s")
	b.ReportMetric(float64(mostHeap)/1e6, "heap-MB")

	_, before := diskTraffic()
	start, w = time.Now(), open()
	require.NoError(b, w.Write([]byte("one more"), nil))
	require.NoError(b, w.Close())
	b.ReportMetric(time.Since(start).Seconds()*1e3, "one-more-ms")
	_, after := diskTraffic()
	b.ReportMetric(float64(after-before)/1e3, "one-more-kB")
	b.ReportMetric(0, "ns/op")
}
