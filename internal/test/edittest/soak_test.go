package edittest

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	mathrand "math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	_ "github.com/larderdb/larder/backends/hdfs"
	"github.com/larderdb/larder/check"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/test/remotetest"
	"github.com/larderdb/larder/internal/test/testenv"
	"github.com/larderdb/larder/kv"
	"github.com/larderdb/larder/reader"
	"github.com/larderdb/larder/selfplay"
	"github.com/larderdb/larder/writer"
)

var soakFor = flag.Duration("soak", 0, "soak this long on a local disk and on each of the S3 and HDFS test servers")

const writers = 3

func TestSoak(t *testing.T) {
	t.Run("local", func(t *testing.T) { runSoak(t, t.TempDir(), 300*time.Millisecond, "off") })
	if *soakFor == 0 {
		return // other packages restart the servers, so they take a run of their own
	}
	engine := filepath.Join(t.TempDir(), "larder")
	out, err := exec.Command("go", "build", "-o", engine, filepath.Join(testenv.Root(), "cmd", "larder")).CombinedOutput()
	require.NoError(t, err, "%s", out)

	t.Run("local with the engine", func(t *testing.T) { runSoak(t, t.TempDir(), time.Second, engine) })
	t.Run("s3", func(t *testing.T) {
		endpoint := testenv.Env(t, "LARDER_TEST_S3_ENDPOINT")
		remotetest.Isolate(t)
		t.Setenv("AWS_ENDPOINT_URL", endpoint)
		t.Setenv("AWS_ACCESS_KEY_ID", testenv.Env(t, "LARDER_TEST_S3_ACCESS_KEY"))
		t.Setenv("AWS_SECRET_ACCESS_KEY", testenv.Env(t, "LARDER_TEST_S3_SECRET_KEY"))
		runSoak(t, "s3://"+testenv.Env(t, "LARDER_TEST_S3_BUCKET")+"/"+rand.Text(), 4*time.Second, engine)
	})
	t.Run("hdfs", func(t *testing.T) {
		address := testenv.Env(t, "LARDER_TEST_HDFS")
		remotetest.Isolate(t)
		runSoak(t, "hdfs://"+address+"/"+rand.Text(), 10*time.Second, engine) // a dead process's locks last as long
	})
}

// soak is a folder of games under processes that are killed and started again.
type soak struct {
	*testing.T
	path string
	// life is about how long a process works before it is killed.
	life time.Duration
	// flushed counts each writer's games that are durable.
	flushed [writers]atomic.Int64
	// pruning is set before the first prune. Until then no read may fail, and no game may go.
	pruning atomic.Bool

	kills, writerKills, merged, pruned, batches atomic.Int64
}

// runSoak has writers and a compactor at work for the first half, and a pruner too for the second.
func runSoak(t *testing.T, path string, life time.Duration, engine string) {
	s := &soak{T: t, path: path, life: life}
	w, err := selfplay.OpenWriter(t.Context(), path, kv.Append, spec, writer.Shards("w0", 0))
	require.NoError(t, err)
	require.NoError(t, w.Close())
	python := s.startPython(engine)

	ctx, stop := context.WithCancel(t.Context())
	var running sync.WaitGroup
	defer running.Wait()
	defer stop()
	for i := range writers {
		running.Go(func() {
			s.keepKilling(ctx, func() job { return job{Role: "writer", Writer: i, Next: int(s.flushed[i].Load())} },
				func(n int64) { s.flushed[i].Store(n + 1) })
		})
	}
	edits := func(role string, retired *atomic.Int64) {
		running.Go(func() { s.keepKilling(ctx, func() job { return job{Role: role} }, func(n int64) { retired.Add(n) }) })
	}
	edits("compactor", &s.merged)

	records, err := reader.Open(path)
	require.NoError(t, err)
	defer records.Close()
	games, err := selfplay.Open(ctx, path)
	require.NoError(t, err)
	defer games.Close()
	s.follow(records, games, &s.merged)
	s.pruning.Store(true)
	python.tell()
	edits("pruner", &s.pruned)
	s.follow(records, games, &s.pruned)
	python.end()
	stop()
	running.Wait()

	s.checkRecords(records)
	report, err := check.Verify(t.Context(), path, check.Options{})
	require.NoError(t, err)
	assert.True(t, report.OK(), "%v", report.Problems)
	t.Logf("%d positions, %d kills, %d shards merged and %d pruned, %d batches in Go",
		records.Produced(), s.kills.Load(), s.merged.Load(), s.pruned.Load(), s.batches.Load())
}

// keepKilling runs a job again and again, and passes on the numbers that it prints.
func (s *soak) keepKilling(ctx context.Context, next func() job, printed func(int64)) {
	for ctx.Err() == nil && !s.Failed() {
		j := next()
		j.Path = s.path
		encoded, _ := json.Marshal(j)
		lifetime, kill := context.WithCancel(ctx)
		var stderr bytes.Buffer
		cmd := exec.CommandContext(lifetime, os.Args[0])
		cmd.Env, cmd.Stderr = append(os.Environ(), jobVariable+"="+string(encoded)), &stderr
		_, _ = cmd.StdinPipe()
		stdout, _ := cmd.StdoutPipe()
		if assert.NoError(s, ignoreEnd(ctx, cmd.Start())) && cmd.Process != nil {
			// Its time starts with its first success, or waiting for its predecessor could take it all.
			arm := sync.OnceFunc(func() { time.AfterFunc(mathrand.N(2*s.life), kill) })
			for lines := bufio.NewScanner(stdout); lines.Scan(); arm() {
				n, _ := strconv.ParseInt(lines.Text(), 10, 64)
				printed(n)
			}
			_ = cmd.Wait()
			assert.Empty(s, stderr.String(), j.Role)
			s.kills.Add(1)
			if j.Role == "writer" {
				s.writerKills.Add(1)
			}
		}
		kill()
	}
}

func ignoreEnd(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return nil
	}
	return err
}

// follow samples and checks for half of the soak, and until an edit has retired some shards.
func (s *soak) follow(records *reader.Dataset, games *selfplay.Dataset, retired *atomic.Int64) {
	sampler, err := games.NewSampler(selfplay.SamplerOptions{Size: 64, Window: window, Unroll: 1})
	require.NoError(s, err)
	half, began := cmp.Or(*soakFor, 2*time.Second)/2, time.Now()
	for time.Since(began) < half || retired.Load() == 0 {
		require.False(s, s.Failed())
		require.Less(s, time.Since(began), half+3*time.Minute, "no edit has retired a shard")
		require.NoError(s, games.Refresh(s.Context()))
		// The sampler lags, so that edits take shards from under it.
		s.checkRecords(records)
		time.Sleep(30 * time.Millisecond)
		if games.Len() == 0 {
			continue
		}
		if batch, err := sampler.Next(s.Context()); !s.wasPruned(err) {
			s.checkBatch(batch)
		}
	}
}

// wasPruned reports whether a read failed for the one reason that it may.
func (s *soak) wasPruned(err error) bool {
	if s.pruning.Load() && (errors.Is(err, fs.ErrNotExist) || errors.Is(err, reader.ErrSnapshot)) {
		return true
	}
	require.NoError(s, err)
	return false
}

func (s *soak) checkBatch(b *selfplay.Batch) {
	s.batches.Add(1)
	for row, valid := range b.Valid {
		if valid {
			who := b.InputScalars[3*row:]
			require.Equal(s, int(who[0]+who[1]+who[2])%8, slices.Index(b.Planes[8*row:], true))
			require.Equal(s, who[2], b.Scalars[row].Ply)
			require.Equal(s, b.InputScalars[3*(row-row%b.Steps):][:2], who[:2], "a sample stays in its game")
		}
	}
}

// checkRecords refreshes a reader, and requires that nothing is lost, doubled or miscounted.
func (s *soak) checkRecords(records *reader.Dataset) {
	total := func() (games int) {
		for i := range s.flushed {
			games += int(s.flushed[i].Load())
		}
		return games
	}
	least, before := total(), records.Produced()
	require.NoError(s, records.Refresh(s.Context()))
	require.GreaterOrEqual(s, records.Produced(), max(before, least*gameSize))
	require.GreaterOrEqual(s, records.Len(), min(keep, records.Produced()))

	seen, next := map[string]bool{}, [writers]int{}
	for r, err := range records.Scan("") {
		if s.wasPruned(err) {
			return
		}
		who, err := tensor.Values[float32](r.Sample["input_scalars"])
		require.NoError(s, err)
		writer, n, ply := int(who[0]), int(who[1]), int(who[2])
		require.Equal(s, fmt.Sprintf("%s/%03d", gameID(writer, n), ply), r.Key)
		require.Equal(s, len(seen)%gameSize, ply, "%s: games are whole", r.Key)
		require.False(s, seen[r.Key], "%s is there twice", r.Key)
		seen[r.Key] = true
		next[writer] = max(next[writer], n+1)
	}
	// Each writer's games are numbered without gaps, so the newest tell how many there were.
	appended := (next[0] + next[1] + next[2]) * gameSize
	if !s.pruning.Load() {
		require.Len(s, seen, appended)
		require.Equal(s, appended, records.Produced())
	} else if !slices.Contains(next[:], 0) {
		require.GreaterOrEqual(s, records.Produced(), appended)
		// A retried game is stored anew if it was pruned meanwhile.
		require.LessOrEqual(s, records.Produced(), (total()+int(s.writerKills.Load())+unreported)*gameSize)
	}
}

// unreported bounds the games that are flushed while the lines that say so are on their way.
const unreported = 10 * writers

// pythonSampler is testdata/sampler.py at work. Its methods do nothing if there is no Python.
type pythonSampler struct{ tell, end func() }

func (s *soak) startPython(engine string) pythonSampler {
	var python string
	s.Run("python", func(t *testing.T) { python = testenv.Python(t, "numpy") })
	if python == "" {
		return pythonSampler{func() {}, func() {}}
	}
	cmd := exec.CommandContext(s.Context(), python, filepath.Join("testdata", "sampler.py"), s.path, strconv.Itoa(window))
	cmd.Env = append(os.Environ(), "LARDER_ENGINE="+engine, "PYTHONPATH="+filepath.Join(testenv.Root(), "python", "src"))
	var output bytes.Buffer
	cmd.Stderr = &output
	stdout, err := cmd.StdoutPipe()
	require.NoError(s, err)
	stdin, err := cmd.StdinPipe()
	require.NoError(s, err)
	require.NoError(s, cmd.Start())
	_, _ = bufio.NewReader(stdout).ReadString('\n') // it has opened the folder, or failed to
	return pythonSampler{
		tell: func() { _, _ = fmt.Fprintln(stdin, "pruning") },
		end: func() {
			_ = stdin.Close()
			err := cmd.Wait()
			require.NoError(s, err, "%s", &output)
			s.Logf("%s", &output)
		},
	}
}
