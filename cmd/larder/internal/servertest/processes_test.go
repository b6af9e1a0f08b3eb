package servertest

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/larderdb/larder/format/tensor"
	rt "github.com/larderdb/larder/internal/test/remotetest"
	"github.com/larderdb/larder/kv"
	"github.com/larderdb/larder/reader"
	"github.com/larderdb/larder/writer"
)

func TestMain(m *testing.M) {
	roles := map[string]func(args []string) error{"worker": work, "rank": train}
	if role := roles[os.Getenv("LARDER_TEST_ROLE")]; role == nil {
		m.Run()
	} else if err := role(os.Args[1:]); err != nil {
		log.Fatal(err)
	}
}

func child(t *testing.T, role string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), os.Args[0], args...)
	cmd.Env, cmd.Stderr = append(os.Environ(), "LARDER_TEST_ROLE="+role), os.Stderr
	return cmd
}

func sample(i int) writer.Sample {
	return writer.Sample{"n": tensor.Scalar(int64(i)), "data": tensor.New(rt.Record(i).Value, 1000)}
}

func key(name string, i int) string { return fmt.Sprintf("%s/%07d", name, i) }

// work writes the records of a name from a number on, and prints how many are
// flushed, until its input ends. If its writer fails, it opens another.
func work(args []string) error {
	url, name := args[0], args[1]
	flushed, _ := strconv.Atoi(args[2])
	var stop atomic.Bool
	go func() {
		_, _ = io.ReadAll(os.Stdin)
		stop.Store(true)
	}()
	run := func() error {
		w, err := writer.Open(url, kv.Append, writer.Shards(name, 1_500_000))
		if err != nil {
			return err
		}
		defer w.Close()
		for ; !stop.Load(); time.Sleep(100 * time.Millisecond) {
			for i := flushed; i < flushed+50; i++ {
				// A record may have been stored although its Flush never returned.
				if err := w.Put(key(name, i), sample(i)); err != nil && !errors.Is(err, kv.ErrKeyExists) {
					return err
				}
			}
			if err := w.Flush(); err != nil {
				return err
			}
			flushed += 50
			fmt.Println(flushed)
		}
		return w.Close()
	}
	for {
		err := run()
		if err == nil || stop.Load() {
			return err
		}
		log.Printf("%s opens a new writer after: %v", name, err)
		time.Sleep(500 * time.Millisecond)
	}
}

// train reads one of two ranks' share of an epoch, and prints the keys.
func train(args []string) error {
	ctx := context.Background()
	var snapshot reader.Snapshot
	if err := json.NewDecoder(os.Stdin).Decode(&snapshot); err != nil {
		return err
	}
	live, err := reader.Open(args[0])
	if err != nil {
		return err
	}
	ds, err := live.Pin(ctx, snapshot)
	if err != nil {
		return err
	}
	rank, _ := strconv.Atoi(args[1])
	for batch, err := range ds.Batches(ctx, reader.BatchOptions{Size: 64, Shuffle: true, ByShard: args[2] == "true", Rank: rank, Ranks: 2}) {
		if err != nil {
			return err
		}
		numbers, _ := tensor.Values[int64](batch.Field("n"))
		data, _ := tensor.Values[uint8](batch.Field("data"))
		for i, n := range numbers {
			if string(data[1000*i:][:1000]) != string(rt.Record(int(n)).Value) || !strings.HasSuffix(string(batch.Key(i)), key("", int(n))) {
				return fmt.Errorf("%s has the wrong sample", batch.Key(i))
			}
			fmt.Printf("%s\n", batch.Key(i))
		}
	}
	return nil
}

type worker struct {
	name    string
	cmd     *exec.Cmd
	input   io.Closer
	flushed atomic.Int64
	done    chan error
}

func (w *worker) start(t *testing.T, url string) {
	w.cmd, w.done = child(t, "worker", url, w.name, fmt.Sprint(w.flushed.Load())), make(chan error, 1)
	var err error
	w.input, err = w.cmd.StdinPipe()
	require.NoError(t, err)
	out, err := w.cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, w.cmd.Start())
	go func() {
		for lines := bufio.NewScanner(out); lines.Scan(); {
			n, _ := strconv.ParseInt(lines.Text(), 10, 64)
			w.flushed.Store(n)
		}
		w.done <- w.cmd.Wait()
	}()
}

func (w *worker) kill(t *testing.T) {
	require.NoError(t, w.cmd.Process.Kill())
	require.Error(t, <-w.done)
}

// progress waits until each worker has flushed three more times.
func progress(t *testing.T, workers ...*worker) {
	t.Helper()
	for _, w := range workers {
		goal := w.flushed.Load() + 150
		require.Eventually(t, func() bool { return w.flushed.Load() >= goal }, 2*time.Minute, 10*time.Millisecond, w.name)
	}
}

// epoch has two processes, which share a cache, read the dataset as it is now.
func epoch(t *testing.T, url string, byShard bool, workers ...*worker) {
	t.Helper()
	var flushed []string
	for _, w := range workers {
		for i := range w.flushed.Load() {
			flushed = append(flushed, key(w.name, int(i)))
		}
	}
	ds, err := reader.Open(url)
	require.NoError(t, err)
	defer ds.Close()
	snapshot, err := json.Marshal(ds.Snapshot())
	require.NoError(t, err)

	var ranks [2]*exec.Cmd
	var outputs [2]strings.Builder
	for i := range ranks {
		ranks[i] = child(t, "rank", url, fmt.Sprint(i), fmt.Sprint(byShard))
		ranks[i].Stdin, ranks[i].Stdout = strings.NewReader(string(snapshot)), &outputs[i]
		require.NoError(t, ranks[i].Start())
	}
	read := map[string]bool{}
	for i, rank := range ranks {
		require.NoError(t, rank.Wait())
		keys := strings.Fields(outputs[i].String())
		require.InDelta(t, ds.Len()/2, len(keys), 1)
		for _, key := range keys {
			require.False(t, read[key], "%s came twice", key)
			read[key] = true
		}
	}
	require.Len(t, read, ds.Len())
	for _, key := range flushed {
		require.True(t, read[key], "%s was flushed, but not read", key)
	}
}

func TestThreeWritersAndTwoRanks(t *testing.T) {
	onBoth(t, func(t *testing.T, server, url string) {
		t.Setenv("LARDER_CACHE_SIZE", "4MB")
		t.Setenv("LARDER_REMOTE_TIMEOUT", "90s") // for a restart on a busy machine
		a, b, c := &worker{name: "a"}, &worker{name: "b"}, &worker{name: "c"}
		for _, w := range []*worker{a, b, c} {
			w.start(t, url)
		}
		progress(t, a, b, c)
		a.kill(t)
		epoch(t, url, false, a, b, c)

		a.start(t, url)
		progress(t, a)
		restart(t, server)
		progress(t, a, b, c)

		b.kill(t)
		for _, w := range []*worker{a, c} {
			require.NoError(t, w.input.Close())
			require.NoError(t, <-w.done)
		}
		epoch(t, url, true, a, b, c)
	})
}
