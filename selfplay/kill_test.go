package selfplay

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/larderdb/larder/kv"
	"github.com/larderdb/larder/writer"
)

const workerVariable = "LARDER_SELFPLAY_TEST_WORKER"

func TestMain(m *testing.M) {
	if os.Getenv(workerVariable) == "" {
		os.Exit(m.Run())
	}
	go func() { // ends a worker whose test has died
		_, _ = io.Copy(io.Discard, os.Stdin)
		os.Exit(1)
	}()
	first, _ := strconv.Atoi(os.Args[3])
	fmt.Fprintln(os.Stderr, work(os.Args[1], os.Args[2], first))
	os.Exit(1)
}

func workerGame(id string) Game { return toyGame(id, 1+int(crc32.ChecksumIEEE([]byte(id))%30)) }

// work appends the games NAME-first, NAME-first+1 and so on for ever. After each
// flush it prints how many of its name's games are durable.
func work(path, name string, first int) error {
	options := []writer.Option{writer.Shards(name, 30_000), writer.Level(int(name[1] % 2))}
	if name == "single" {
		options = nil
	}
	w, err := OpenWriter(context.Background(), path, kv.Append, toy, options...)
	if err != nil {
		return err
	}
	for i := first; ; i++ {
		if _, err := w.Append(workerGame(fmt.Sprint(name, "-", i))); err != nil && !errors.Is(err, kv.ErrKeyExists) {
			return err
		}
		if rand.IntN(3) == 0 {
			if err := w.Flush(); err != nil {
				return err
			}
			fmt.Println(i + 1)
		}
	}
}

// killWorker runs a worker until a random moment, and returns how many of its
// games were flushed by then. The worker first retries some that already were.
func killWorker(path, name string, flushed int, random *rand.Rand) (int, error) {
	cmd := exec.Command(os.Args[0], path, name, strconv.Itoa(max(flushed-2, 0)))
	var failure strings.Builder
	cmd.Env, cmd.Stderr = append(os.Environ(), workerVariable+"=1"), &failure
	_, inErr := cmd.StdinPipe()
	out, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr, cmd.Start()); err != nil {
		return 0, err
	}
	lines := bufio.NewScanner(out)
	read := func() bool {
		ok := lines.Scan()
		n, _ := strconv.Atoi(lines.Text())
		flushed = max(flushed, n)
		return ok
	}
	// With no flush to wait for, the kill may come while it opens and recovers.
	flushes, longest := random.IntN(5), 3*time.Millisecond
	if flushes == 0 {
		longest = 30 * time.Millisecond
	}
	for ; flushes > 0 && read(); flushes-- {
	}
	time.Sleep(time.Duration(random.Int64N(int64(longest))))
	_ = cmd.Process.Kill()
	for read() {
	}
	if _ = cmd.Wait(); failure.Len() > 0 {
		return 0, fmt.Errorf("worker %s: %s", name, failure.String())
	}
	return flushed, nil
}

// checkWorkerGames demands that each worker's games are whole, in order, and there
// once. It returns how many each has. Games below checked are not compared again.
func checkWorkerGames(t *testing.T, d *Dataset, checked map[string]int) map[string]int {
	counts, positions := map[string]int{}, 0
	for g, err := range d.Games(t.Context()) {
		require.NoError(t, err)
		name, _, _ := strings.Cut(g.ID, "-")
		require.Equal(t, fmt.Sprint(name, "-", counts[name]), g.ID)
		if counts[name] >= checked[name] {
			require.Equal(t, workerGame(g.ID), given(g))
		}
		counts[name]++
		positions += len(g.Scalars)
	}
	require.Equal(t, d.Len(), positions)
	for name, n := range checked {
		require.GreaterOrEqual(t, counts[name], n, "games of %s that were seen have gone", name)
	}
	return counts
}

func TestKilledWritersBesideALiveReader(t *testing.T) {
	const workers, kills = 4, 12
	dir := t.TempDir()
	d := open(t, dir)
	sampler := newSampler(t, d, SamplerOptions{Size: 64, Window: 500, Unroll: 2})

	type report struct {
		name    string
		flushed int
	}
	reports := make(chan report, workers*kills)
	var group errgroup.Group
	for i := range workers {
		group.Go(func() (err error) {
			r, random := report{name: fmt.Sprint("w", i)}, rand.New(rand.NewPCG(uint64(i), 0))
			for range kills {
				if r.flushed, err = killWorker(dir, r.name, r.flushed, random); err != nil {
					return err
				}
				reports <- r
			}
			return nil
		})
	}
	done := make(chan error, 1)
	go func() { done <- group.Wait() }()
	defer func() { _ = group.Wait() }()

	var seen map[string]int
	flushed, looks := map[string]int{}, 0
	for running := true; running; looks++ {
		select {
		case err := <-done:
			require.NoError(t, err)
			running = false
		default:
		}
		for len(reports) > 0 {
			r := <-reports
			flushed[r.name] = r.flushed
		}
		require.NoError(t, d.Refresh(t.Context()))
		seen = checkWorkerGames(t, d, seen)
		for name, n := range flushed {
			require.GreaterOrEqual(t, seen[name], n, "flushed games of %s are missing", name)
		}
		if d.Len() > 0 {
			b := next(t, sampler)
			for row, valid := range b.Valid {
				first := b.Scalars[row-row%b.Steps]
				require.Equal(t, first.Ply+float32(row%b.Steps) <= first.GameLength, valid)
			}
		}
	}
	require.Len(t, seen, workers)
	require.Equal(t, seen, checkWorkerGames(t, open(t, dir), nil))
	t.Logf("%d kills, %d looks; flushed %v, stored %v in %d shards", workers*kills, looks, flushed, seen, len(recordsOf(t, d).Shards()))
}
