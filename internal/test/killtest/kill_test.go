package killtest

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/larderdb/larder/internal/store"
	"github.com/larderdb/larder/internal/test/testenv"
	"github.com/larderdb/larder/kv"
	"github.com/stretchr/testify/require"
)

func TestKilledWriters(t *testing.T) {
	const killsPerStore = 6
	stores := 6
	if os.Getenv("LARDER_LONG") != "" {
		stores = 100
	}
	for i, name := range []string{store.BinFile, store.CSV, store.Bolt, store.Badger, store.LMDB} {
		t.Run(name, func(t *testing.T) {
			backend, err := store.Lookup(name)
			if err != nil {
				testenv.Missing(t, "%v", err)
			}
			t.Parallel()
			rng := rand.New(rand.NewPCG(5, uint64(i)))
			kills, records := map[string]int{}, 0
			for n := range stores {
				dir := t.TempDir()
				v := victim{T: t, backend: backend, rng: rng, kills: kills}
				v.job = job{Backend: name, Path: filepath.Join(dir, "store"), Checked: n%3 != 2, Generation: n}
				for range killsPerStore {
					v.killAndCheck()
				}
				records += v.finish()
				require.NoError(t, os.RemoveAll(dir))
			}
			t.Logf("%d kills, by step %v; the stores ended with %d records", stores*killsPerStore, kills, records)
		})
	}
}

// victim is a store whose writers are killed. Its job describes what it holds.
type victim struct {
	*testing.T
	backend store.Backend
	rng     *rand.Rand
	kills   map[string]int
	job     job
	exists  bool
}

func (v *victim) killAndCheck() {
	next := v.job
	next.Seed = v.rng.Uint64()
	if next.Overwrite = v.exists && v.rng.IntN(4) == 0; next.Overwrite {
		next.Generation, next.Batch = next.Generation+101, 0
	}
	step, durable := v.kill(next)
	v.kills[step]++
	about := fmt.Sprintf("killed in %s with %d batches durable: %+v", step, durable, next)

	got, err := v.read()
	if errors.Is(err, fs.ErrNotExist) && !v.exists && durable == 0 {
		return
	}
	require.NoError(v, err, about)
	v.exists = true
	if old, whole := wholeBatches(got, v.job.Generation); next.Overwrite && durable == 0 && whole && old == v.job.Batch {
		return // the old store, as it was
	}
	batches, whole := wholeBatches(got, next.Generation)
	require.True(v, whole, "the store is not a prefix of whole batches; %s", about)
	require.GreaterOrEqual(v, batches, max(durable, next.Batch), "batches are lost; %s", about)
	v.job.Generation, v.job.Batch = next.Generation, batches
}

// kill runs a child, kills it a moment into a random step, and returns the last
// that it printed.
func (v *victim) kill(j job) (step string, durable int) {
	encoded, err := json.Marshal(j)
	require.NoError(v, err)
	cmd := exec.CommandContext(v.Context(), os.Args[0])
	cmd.Env = append(os.Environ(), jobVariable+"="+string(encoded))
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	_, err = cmd.StdinPipe()
	require.NoError(v, err)
	stdout, err := cmd.StdoutPipe()
	require.NoError(v, err)
	require.NoError(v, cmd.Start())

	fatal := max(0, v.rng.IntN(14)-3) // often the first step: creation or recovery
	delay := time.Duration(v.rng.Int64N(int64(50*time.Microsecond) << v.rng.IntN(11)))
	lines := bufio.NewScanner(stdout)
	for n := 0; lines.Scan(); n++ {
		_, err := fmt.Sscan(lines.Text(), &step, &durable)
		require.NoError(v, err)
		if n == fatal {
			time.AfterFunc(delay, func() { _ = cmd.Process.Kill() })
		}
	}
	require.Error(v, cmd.Wait())
	require.Empty(v, stderr.String(), "%+v", j)
	return step, durable
}

// read returns the store's records, after checking that a walk finds no damage.
func (v *victim) read() (records []kv.Record, err error) {
	r, err := v.backend.OpenReader(v.Context(), v.job.Path, kv.ReadOptions{})
	if err != nil {
		return nil, err
	}
	defer r.Close()
	for record, err := range r.Scan(nil) {
		if err != nil {
			return nil, err
		}
		records = append(records, record)
	}
	require.Len(v, records, r.Len())
	if len(records) > 0 {
		require.Equal(v, v.job.Checked, r.Info().ID != "")
	}
	_, err = v.backend.Walk(v.Context(), v.job.Path, kv.ReadOptions{}, func(p store.Piece) error {
		if p.Damage != nil && !p.Torn {
			return p.Damage
		}
		return nil
	})
	return records, err
}

// wholeBatches reports whether records are just the first n batches of a stream.
func wholeBatches(records []kv.Record, generation int) (n int, whole bool) {
	for ; len(records) > 0; n++ {
		for _, want := range batch(generation, n) {
			if len(records) == 0 || !bytes.Equal(want.Key, records[0].Key) || !bytes.Equal(want.Value, records[0].Value) {
				return n, false
			}
			records = records[1:]
		}
	}
	return n, true
}

// finish checks that appending goes on, and returns the number of records.
func (v *victim) finish() int {
	w, err := v.backend.OpenWriter(v.Context(), v.job.Path, kv.Append, kv.WriteOptions{Checked: v.job.Checked})
	require.NoError(v, err)
	require.NoError(v, errors.Join(w.WriteBatch(batch(v.job.Generation, v.job.Batch)), w.Close()))
	records, err := v.read()
	require.NoError(v, err)
	batches, whole := wholeBatches(records, v.job.Generation)
	require.True(v, whole)
	require.Equal(v, v.job.Batch+1, batches)
	return len(records)
}
