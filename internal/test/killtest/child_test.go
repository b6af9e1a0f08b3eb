package killtest

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"testing"

	_ "github.com/larderdb/larder/backends/badger"
	_ "github.com/larderdb/larder/backends/binfile"
	_ "github.com/larderdb/larder/backends/bolt"
	_ "github.com/larderdb/larder/backends/csvfile"
	_ "github.com/larderdb/larder/backends/lmdb"
	"github.com/larderdb/larder/internal/store"
	"github.com/larderdb/larder/kv"
)

const jobVariable = "LARDER_KILLTEST_JOB"

// job tells a child what to write.
type job struct {
	Backend, Path      string
	Checked, Overwrite bool
	// Generation names the stream of batches, and Batch is the first to write.
	Generation, Batch int
	Seed              uint64
}

// batch returns batch n of a stream. The records of a stream have rising keys or
// none, so every backend keeps them in the same order.
func batch(generation, n int) []kv.Record {
	source := rand.NewChaCha8([32]byte{byte(generation), byte(generation >> 8), byte(n), byte(n >> 8), byte(n >> 16)})
	rng := rand.New(source)
	records := make([]kv.Record, 1+rng.IntN(8))
	for i := range records {
		size := rng.IntN(1 << rng.IntN(15))
		if rng.IntN(300) == 0 {
			size += 1 << 20 // past buffers, and into Badger's value log
		}
		records[i].Value = make([]byte, 16+size)
		_, _ = source.Read(records[i].Value)
		if generation%2 == 0 {
			records[i].Key = fmt.Appendf(nil, "%08d/%d", n, i)
		}
	}
	return records
}

func TestMain(m *testing.M) {
	encoded := os.Getenv(jobVariable)
	if encoded == "" {
		m.Run()
		return
	}
	go func() { // a child does not outlive the test
		_, _ = io.Copy(io.Discard, os.Stdin)
		os.Exit(1)
	}()
	var j job
	err := json.Unmarshal([]byte(encoded), &j)
	if err == nil {
		err = j.run()
	}
	fmt.Fprintln(os.Stderr, err)
	os.Exit(1)
}

// run writes until it is killed. Before each step it prints the step's name, and
// how many batches of the stream it knows to be durable.
func (j job) run() error {
	backend, err := store.Lookup(j.Backend)
	if err != nil {
		return err
	}
	rng := rand.New(rand.NewPCG(j.Seed, 0))
	mode, durable := kv.Append, 0
	if j.Overwrite {
		mode = kv.Create
	}
	for {
		fmt.Println("open", durable)
		opts := kv.WriteOptions{Checked: j.Checked, Overwrite: mode == kv.Create, BufferSize: []int{0, 1, 20_000}[rng.IntN(3)]}
		w, err := backend.OpenWriter(context.Background(), j.Path, mode, opts)
		if err != nil {
			return err
		}
		for last := false; !last; durable = j.Batch {
			fmt.Println("write", durable)
			for range 1 + rng.IntN(12) {
				if err := w.WriteBatch(batch(j.Generation, j.Batch)); err != nil {
					return err
				}
				j.Batch++
			}
			if last = rng.IntN(3) == 0; last {
				fmt.Println("close", durable)
				err = w.Close()
			} else {
				fmt.Println("flush", durable)
				err = w.Flush()
			}
			if err != nil {
				return err
			}
		}
		mode = kv.Append
	}
}
