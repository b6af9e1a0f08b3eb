package arraytest

import (
	"runtime"
	"runtime/metrics"
	"testing"
	"time"
)

// LargeSize is the size of the files with which benchmarks show that a format streams.
const LargeSize = 2 << 30

// PeakHeap benchmarks work on LargeSize bytes, and reports the most that the heap
// held meanwhile, garbage included.
func PeakHeap(b *testing.B, name string, work func(b *testing.B)) {
	b.Run(name, func(b *testing.B) {
		runtime.GC()
		stop, result := make(chan struct{}), make(chan uint64)
		go func() {
			var peak uint64
			sample := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
			for {
				select {
				case <-stop:
					result <- peak
					return
				case <-time.After(time.Millisecond):
					metrics.Read(sample)
					peak = max(peak, sample[0].Value.Uint64())
				}
			}
		}()
		b.SetBytes(LargeSize)
		for b.Loop() {
			work(b)
		}
		close(stop)
		b.ReportMetric(float64(<-result)/1e6, "heap-MB")
	})
}
