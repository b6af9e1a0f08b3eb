package bench

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

var (
	chartPath = flag.String("chart", "", "draw speed against size into this SVG `file`")
	storeDir  = flag.String("dir", "", "keep the stores that are read in this `folder`, and reuse those that it has")
	only      = flag.String("only", "", "run only the contenders whose names match this `regexp`")
)

func TestMain(m *testing.M) {
	_ = flag.Set("test.benchtime", "10x") // rounds, unless the command line says otherwise
	flag.Parse()
	if err := run(m); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(m *testing.M) (err error) {
	if full.dir = *storeDir; full.dir == "" {
		if full.dir, err = os.MkdirTemp("", "larder-bench"); err != nil {
			return err
		}
		defer os.RemoveAll(full.dir)
	}
	if m.Run() != 0 || len(full.results) == 0 {
		return nil // the exit code is m.Run's
	}
	fmt.Print(full.results.report())
	if *chartPath == "" {
		return nil
	}
	svg, err := full.results.chart()
	if err != nil {
		return err
	}
	return os.WriteFile(*chartPath, []byte(svg), 0o666)
}

// races lists every race. A name is a benchmark's, less "Benchmark".
var races = []struct {
	name string
	make func(*lab) race
}{
	{"Shuffled/images", shuffledImages},
	{"Shuffled/backends", shuffledBackends},
	{"Shuffled/chess", shuffledChess},
	{"Shuffled/tensors", shuffledTensors},
	{"Shuffled/pictures", shuffledPictures},
	{"Shuffled/shards", shuffledShards},
	{"Shuffled/cold", shuffledCold},
	{"Views/images", func(l *lab) race { return views(l, l.images()) }},
	{"Views/chess", func(l *lab) race { return views(l, l.chess()) }},
	{"Beyond/shuffled", beyondShuffled},
	{"Beyond/by-shard", beyondByShard},
	{"Scan/images", scanImages},
	{"Lookup/images", lookupImages},
	{"Open/counters", openCounters},
	{"Open/refresh", refreshing},
	{"Write/images", writeImages},
	{"Write/bulk", writeBulk},
	{"Write/backends", writeBackends},
	{"Write/chess", writeChess},
	{"Write/tensors", writeTensors},
	{"Levels/images", func(l *lab) race { return levels(l, l.images()) }},
	{"Levels/chess", func(l *lab) race { return levels(l, l.chess()) }},
	{"Encode/images", func(l *lab) race { return coders(l, l.images(), encoding) }},
	{"Encode/chess", func(l *lab) race { return coders(l, l.chess(), encoding) }},
	{"Encode/codecs", func(l *lab) race { return codecs(l, encoding) }},
	{"Decode/images", func(l *lab) race { return coders(l, l.images(), decoding) }},
	{"Decode/chess", func(l *lab) race { return coders(l, l.chess(), decoding) }},
	{"Decode/codecs", func(l *lab) race { return codecs(l, decoding) }},
	{"Decode/delta", deltas},
	{"SelfPlay/ingest-1", func(l *lab) race { return ingest(l, 1) }},
	{"SelfPlay/ingest-16", func(l *lab) race { return ingest(l, 16) }},
	{"SelfPlay/sample", sampling},
}

func BenchmarkShuffled(b *testing.B) { benchmark(b) }
func BenchmarkViews(b *testing.B)    { benchmark(b) }
func BenchmarkBeyond(b *testing.B)   { benchmark(b) }
func BenchmarkScan(b *testing.B)     { benchmark(b) }
func BenchmarkLookup(b *testing.B)   { benchmark(b) }
func BenchmarkOpen(b *testing.B)     { benchmark(b) }
func BenchmarkWrite(b *testing.B)    { benchmark(b) }
func BenchmarkLevels(b *testing.B)   { benchmark(b) }
func BenchmarkEncode(b *testing.B)   { benchmark(b) }
func BenchmarkDecode(b *testing.B)   { benchmark(b) }
func BenchmarkSelfPlay(b *testing.B) { benchmark(b) }

// TestEveryRace runs one short round of each race on a little generated data, for
// the checks that the races make. It asserts nothing about speed.
func TestEveryRace(t *testing.T) {
	small := &session{dir: t.TempDir(), tiny: true}
	for _, r := range races {
		t.Run(r.name, func(t *testing.T) {
			rounds := 0
			result := small.run(t, r.name, r.make, func() bool { rounds++; return rounds == 1 })
			for _, row := range result.rows {
				require.Positive(t, row.rate, row.name)
			}
		})
	}
	for _, target := range targets {
		for _, name := range target.contenders {
			if _, ran := small.results.row(target.race, name); !ran && !strings.HasPrefix(name, lmdb) {
				t.Errorf("target %q needs %q, which is not in %s", target.what, name, target.race)
			}
		}
	}
	require.Contains(t, small.results.report(), "generated")
	svg, err := small.results.chart()
	require.NoError(t, err)
	require.Contains(t, svg, ">Larder level 9<")
}
