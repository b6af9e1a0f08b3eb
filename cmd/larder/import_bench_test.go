package main

import (
	"bufio"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// wideTable makes a store of 100 records with so many fields, and returns its name.
func wideTable(t testing.TB, fields int) string {
	var header, row []string
	for i := range fields {
		header, row = append(header, fmt.Sprint("f", i)), append(row, fmt.Sprint(i%7))
	}
	name := fmt.Sprint("wide", fields)
	write(t, name+".csv", strings.Join(header, ",")+",text\n"+strings.Repeat(strings.Join(row, ",")+",word\n", 100))
	ok(t, "import", name+".csv", name+".bin")
	return name + ".bin"
}

func TestManyFieldsBecomeArrays(t *testing.T) {
	scratch(t)
	wide := wideTable(t, 40)
	ok(t, "export", wide, "wide.npz")
	ok(t, "import wide.npz back.bin")
	require.Equal(t, dump(t, wide), dump(t, "back.bin"))
}

// BenchmarkExportManyFields reports how much longer ten times the fields take.
func BenchmarkExportManyFields(b *testing.B) {
	scratch(b)
	stores := []string{wideTable(b, 1000), wideTable(b, 10_000)}
	for _, to := range []string{"csv", "jsonl", "parquet", "npz"} {
		b.Run(to, func(b *testing.B) {
			var times [2]time.Duration
			for b.Loop() {
				for i, store := range stores {
					start := time.Now()
					ok(b, "export --force --to", to, store, "out")
					times[i] += time.Since(start)
				}
			}
			b.ReportMetric(times[1].Seconds()/float64(b.N), "s-for-10000")
			b.ReportMetric(float64(times[1])/float64(times[0]), "times-1000")
		})
	}
}

// BenchmarkLargeJSONArray imports 2 GB that are one line.
func BenchmarkLargeJSONArray(b *testing.B) {
	const objects, size = 500_000, 4000
	scratch(b)
	f, err := os.Create("x.json")
	require.NoError(b, err)
	w, text := bufio.NewWriter(f), strings.Repeat("x", size)
	for i := range objects {
		fmt.Fprintf(w, `%c{"id":%d,"text":"%s"}`, "[,"[min(i, 1)], i, text)
	}
	fmt.Fprint(w, "]")
	require.NoError(b, w.Flush())
	require.NoError(b, f.Close())
	for b.Loop() {
		_, heap := watch(b, "import x.json x.bin --force")
		b.ReportMetric(float64(heap)/1e6, "heap-MB")
	}
}
