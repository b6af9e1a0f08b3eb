package bench

import (
	"fmt"
	"math"
	"math/rand/v2"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/codec"
	"github.com/larderdb/larder/format/npy"
	"github.com/larderdb/larder/format/safetensors"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/test/testenv"
)

// kindOfData is a file of the shared corpus, and what stands in for it.
type kindOfData struct {
	file  string
	share float64 // the most that level 3 should take of level 0's size
	dtype tensor.DType
	// next makes up an element from the one before.
	next func(random *rand.Rand, last float64) float64
}

func randomWalk(random *rand.Rand, last float64) float64 {
	return math.Abs(last + float64(random.IntN(7)-3))
}
func gaussian(random *rand.Rand, _ float64) float64 { return random.NormFloat64() }

var corpus = []kindOfData{
	{"photos.npy", 0.66, tensor.Uint8, randomWalk},
	{"speech.npy", 0.72, tensor.Int16, randomWalk},
	{"embeddings.npy", 0.88, tensor.Float32, gaussian},
	{"weights.safetensors", 0.73, tensor.BFloat16, gaussian},
	{"tokens.npy", 0.82, tensor.Uint16, func(random *rand.Rand, _ float64) float64 { return math.Floor(math.Pow(50_000, random.Float64())) }},
}

func (k kindOfData) name() string { return strings.TrimSuffix(k.file, filepath.Ext(k.file)) }

func init() {
	add := func(name string, make func(*lab) race) {
		races = append(races, struct {
			name string
			make func(*lab) race
		}{name, make})
	}
	for _, k := range corpus {
		name := "Corpus/" + k.name()
		add(name, func(l *lab) race { return l.shuffledRace(l.corpus(k), keyless(0), keyless(1), keyless(3), keyless(9)) })
		add("Lockstep/"+k.name(), func(l *lab) race { return lockstep(l, l.corpus(k)) })
		ours, raw := keyless(3).String(), keyless(0).String()
		targets = append(targets,
			target{"level 3, " + k.name() + ", size × level 0", name, []string{ours, raw}, func(r []row) float64 { return r[0].data / r[1].data }, k.share, true},
			faster("level 3, "+k.name()+", shuffled, × level 0", name, ours, raw, 0.5),
			faster("entropy, "+k.name()+", in lockstep × one by one", "Lockstep/"+k.name(), "in lockstep", "one by one", 2.5))
	}
	targets = append(targets, faster("level 9, images, shuffled, × LMDB (0.8 without AVX-512)", "Shuffled/images", keyless(9).String(), lmdb, 1.2))
}

func BenchmarkCorpus(b *testing.B)   { benchmark(b) }
func BenchmarkLockstep(b *testing.B) { benchmark(b) }

// corpus is a few megabytes of one kind of data. They fit in the processor's
// cache, where level 0 is hardest to keep up with.
func (l *lab) corpus(k kindOfData) *dataset {
	return l.dataset("generated "+k.name(), func(d *dataset) {
		if path := filepath.Join(testenv.SharedDir(), "corpus", k.file); l.has(path) {
			d.name = k.name()
			l.addRows(d, path)
		} else {
			random, values := newRandom(), make([]float64, 256)
			for range l.pick(4000, 32) {
				for i := 1; i < len(values); i++ {
					values[i] = k.next(random, values[i-1])
				}
				row, err := tensor.New(values).Convert(k.dtype)
				l.check(err)
				d.add(format.Sample{"x": row})
			}
		}
		d.number(d.distinct())
	})
}

// addRows adds a record for each row of a file's one array.
func (l *lab) addRows(d *dataset, path string) {
	open := npy.Open
	if filepath.Ext(path) == ".safetensors" {
		open = safetensors.Open
	}
	archive, err := open(path)
	l.check(err)
	defer archive.Close()
	array := archive.Arrays()[0]
	rows, err := array.Rows(0, array.Field().Shape[0])
	l.check(err)
	for i := range rows.Shape()[0] {
		d.add(format.Sample{"x": rows.Row(i)})
	}
}

// lockstep decodes a batch of entropy-coded records, together and singly.
func lockstep(l *lab, d *dataset) race {
	f, scratch := d.schema[0], new(codec.Scratch)
	var values []tensor.Tensor
	for _, sample := range d.samples(4 * d.batch) {
		values = append(values, sample[f.Name])
	}
	chain, err := codec.New("entropy", f, values, format.MaxLevel)
	l.check(err)
	jobs := make([]codec.Job, d.batch)
	for i := range jobs {
		src, err := chain.Encode(nil, values[i], scratch)
		l.check(err)
		jobs[i] = codec.Job{Dst: make([]byte, len(d.Value(i))), Src: src, Shape: f.Shape}
	}
	enter := func(decode func()) func() *runner {
		return func() *runner {
			clear(jobs[0].Dst)
			decode()
			require.Equal(l, d.Value(0), jobs[0].Dst)
			return &runner{step: func() int { decode(); return len(jobs) * len(jobs[0].Dst) }}
		}
	}
	return race{fmt.Sprintf("decoding %d entropy-coded %s, in cache", len(jobs), d.name), "bytes", []contender{
		{"one by one", enter(func() {
			for _, j := range jobs {
				l.check(chain.Decode(j.Dst, j.Src, f.DType, j.Shape, scratch))
			}
		})},
		{"in lockstep", enter(func() {
			_, err := chain.DecodeBatch(jobs, scratch)
			l.check(err)
		})},
	}}
}
