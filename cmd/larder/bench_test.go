package main

import (
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"runtime"
	"runtime/metrics"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/larderdb/larder/cmd/larder/internal/stream"
	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/idx"
	"github.com/larderdb/larder/format/npy"
	"github.com/larderdb/larder/format/tensor"
)

// saveImages writes an IDX file of n images, half of whose pixels are zero.
func saveImages(b *testing.B, path string, n int) {
	random := rand.New(rand.NewPCG(1, 2))
	images := &stream.Array{
		Whole: format.Field{DType: tensor.Uint8, Shape: []int{n, 28, 28}},
		Read: func(from, to int) (tensor.Tensor, error) {
			pixels := make([]uint8, (to-from)*28*28)
			for i := range pixels {
				pixels[i] = uint8(i / 14 % 2 * random.IntN(256))
			}
			return tensor.New(pixels, to-from, 28, 28), nil
		},
	}
	saveLarge(b, path, idx.Write, images)
}

func saveLarge(b *testing.B, path string, write func(io.Writer, []format.Array, format.Options) error, array format.Array) {
	f, err := os.Create(path)
	require.NoError(b, err)
	require.NoError(b, write(f, []format.Array{array}, format.Options{}))
	require.NoError(b, f.Close())
}

// watch runs a command, and returns its time and the most heap seen meanwhile, garbage included.
func watch(b *testing.B, line string) (took time.Duration, peak uint64) {
	runtime.GC()
	stop, result := make(chan struct{}), make(chan uint64, 1)
	go func() {
		sample, most := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}, uint64(0)
		for {
			metrics.Read(sample)
			most = max(most, sample[0].Value.Uint64())
			select {
			case <-stop:
				result <- most
				return
			case <-time.After(time.Millisecond):
			}
		}
	}()
	start := time.Now()
	ok(b, line)
	took = time.Since(start)
	close(stop)
	return took, <-result
}

// BenchmarkImportStreams imports 60,000 and 600,000 images in turn. The time
// should grow about tenfold and the heap hardly at all.
func BenchmarkImportStreams(b *testing.B) {
	scratch(b)
	sizes := []int{60_000, 600_000}
	for _, n := range sizes {
		saveImages(b, strconv.Itoa(n), n)
	}
	for _, flag := range []string{"--level=0", "--level=1", "--codec=image=delta+zstd"} {
		b.Run(flag[2:], func(b *testing.B) {
			var (
				times [2]time.Duration
				peaks [2]uint64
			)
			for b.Loop() {
				for i, n := range sizes {
					took, peak := watch(b, "import "+strconv.Itoa(n)+" out.bin "+flag)
					times[i], peaks[i] = times[i]+took, max(peaks[i], peak)
					require.NoError(b, os.Remove("out.bin"))
				}
			}
			b.ReportMetric(float64(times[1])/float64(times[0]), "time-600k/60k")
			b.ReportMetric(float64(sizes[1]*b.N)/times[1].Seconds(), "records/s")
			b.ReportMetric(float64(peaks[0])/1e6, "heap-MB-60k")
			b.ReportMetric(float64(peaks[1])/1e6, "heap-MB-600k")
		})
	}
}

// BenchmarkLargeFiles takes 2 GB of random rows out of a store into each format,
// and in again. The heap should stay far below the size of the file. It needs
// 6 GB of disk.
func BenchmarkLargeFiles(b *testing.B) {
	const rows, rowSize = 500_000, 4000
	scratch(b)
	random := rand.NewChaCha8([32]byte{})
	var slab []byte
	saveLarge(b, "x.npy", npy.Write, &stream.Array{
		Whole: format.Field{DType: tensor.Int32, Shape: []int{rows, rowSize / 4}},
		Read: func(from, to int) (tensor.Tensor, error) {
			slab = slices.Grow(slab[:0], (to-from)*rowSize)[:(to-from)*rowSize]
			_, _ = random.Read(slab) // it cannot fail
			return tensor.FromBytes(tensor.Int32, slab, to-from, rowSize/4)
		},
	})
	ok(b, "import x.npy first.bin")
	require.NoError(b, os.Remove("x.npy"))
	last := "get --json --index " + strconv.Itoa(rows-1)
	for _, file := range []string{"x.npy", "x.parquet", "x.h5"} {
		b.Run(file[2:], func(b *testing.B) {
			needTagFor(b, file)
			var in, out uint64
			for b.Loop() {
				_, exporting := watch(b, "export first.bin "+file)
				_, importing := watch(b, "import "+file+" back.bin")
				in, out = max(in, importing), max(out, exporting)
				require.Equal(b, ok(b, last, "first.bin"), ok(b, last, "back.bin"))
				require.NoError(b, errors.Join(os.Remove(file), os.Remove("back.bin")))
			}
			b.ReportMetric(float64(in)/1e6, "heap-MB-in")
			b.ReportMetric(float64(out)/1e6, "heap-MB-out")
		})
	}
}
