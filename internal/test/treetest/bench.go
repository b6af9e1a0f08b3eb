package treetest

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/larderdb/larder/kv"
	"github.com/stretchr/testify/require"
)

// Bare is an engine used directly, as its own documentation advises.
type Bare struct {
	// Load makes a database of the groups, with one durable commit for each.
	// sorted is set if the keys rise throughout.
	Load func(path string, groups [][]kv.Record, sorted bool) error
	// Open returns a function that looks up keys and passes on their values.
	Open func(path string) (read func(keys [][]byte, fn func(value []byte)) error, closer func() error, err error)
}

// The load has the shape of Fashion-MNIST.
const (
	benchRecords, benchValueSize = 60_000, 785
	benchCommit, benchBatch      = 5000, 256
)

// Benchmark times a checked store against the bare engine in turns, and reports
// the median ratio of their times as x-bare.
func Benchmark(b *testing.B, backend string, bare Bare) {
	rng := rand.NewChaCha8([32]byte{})
	records := make([]kv.Record, benchRecords)
	for i := range records {
		records[i] = kv.Record{Key: fmt.Appendf(nil, "%08d", i), Value: make([]byte, benchValueSize)}
		_, _ = rng.Read(records[i].Value)
	}
	order := rand.New(rng).Perm(len(records))
	shuffled, keys := make([]kv.Record, len(order)), make([][]byte, len(order))
	for i, n := range order {
		shuffled[i], keys[i] = records[n], records[n].Key
	}
	s := New(b, backend, nil)
	barePath := s.Path + "-bare"
	loadBare := func(records []kv.Record, sorted bool) error {
		return bare.Load(barePath, slices.Collect(slices.Chunk(records, benchCommit)), sorted)
	}
	remove := func() { require.NoError(b, errors.Join(os.RemoveAll(s.Path), os.RemoveAll(barePath))) }

	b.Run("write", func(b *testing.B) {
		race(b, remove, func() error { return s.load(records) }, func() error { return loadBare(records, true) })
	})
	b.Run("write-unsorted", func(b *testing.B) {
		race(b, remove, func() error { return s.load(shuffled) }, func() error { return loadBare(shuffled, false) })
	})
	b.Run("shuffled-read", func(b *testing.B) {
		remove()
		require.NoError(b, errors.Join(s.load(records), loadBare(records, true)))
		r := s.Reader()
		defer r.Close()
		read, closeBare, err := bare.Open(barePath)
		require.NoError(b, err)
		defer func() { require.NoError(b, closeBare()) }()
		ours, theirs := make([]byte, 0, benchBatch*benchValueSize), make([]byte, 0, benchBatch*benchValueSize)
		race(b, func() {}, func() (err error) {
			for numbers := range slices.Chunk(order, benchBatch) {
				ours = ours[:0]
				err = errors.Join(err, r.Lend(numbers, func(_ int, _, value []byte) error {
					ours = append(ours, value...)
					return nil
				}))
			}
			return err
		}, func() (err error) {
			for keys := range slices.Chunk(keys, benchBatch) {
				theirs = theirs[:0]
				err = errors.Join(err, read(keys, func(value []byte) { theirs = append(theirs, value...) }))
			}
			return err
		})
		require.NotEmpty(b, ours)
		require.Equal(b, theirs, ours)
	})
}

func (s *Subject) load(records []kv.Record) error {
	w, err := s.OpenWriter(s.T.Context(), s.Path, kv.Create, kv.WriteOptions{Checked: true})
	if err != nil {
		return err
	}
	for i := 0; err == nil && i < len(records); i++ {
		if err = w.Write(records[i].Key, records[i].Value); err == nil && (i+1)%benchCommit == 0 {
			err = w.Flush()
		}
	}
	return errors.Join(err, w.Close())
}

func race(b *testing.B, reset func(), ours, theirs func() error) {
	var ratios []float64
	var totals [2]time.Duration
	for b.Loop() {
		var times [2]time.Duration
		for turn := range 2 {
			i := (turn + len(ratios)) % 2
			reset()
			start := time.Now()
			require.NoError(b, []func() error{ours, theirs}[i]())
			times[i] = time.Since(start)
			totals[i] += times[i]
		}
		ratios = append(ratios, times[0].Seconds()/times[1].Seconds())
	}
	slices.Sort(ratios)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(ratios[len(ratios)/2], "x-bare")
	b.ReportMetric(float64(totals[0])/float64(len(ratios)*benchRecords), "ns/record")
	b.ReportMetric(float64(totals[1])/float64(len(ratios)*benchRecords), "bare-ns/record")
}
