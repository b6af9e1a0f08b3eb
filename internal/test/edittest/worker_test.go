package edittest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"testing"
	"time"

	"github.com/larderdb/larder/edit"
	"github.com/larderdb/larder/internal/dataset/ledger"
	"github.com/larderdb/larder/kv"
	"github.com/larderdb/larder/selfplay"
	"github.com/larderdb/larder/writer"
)

const (
	jobVariable = "LARDER_SOAK_JOB"
	// gameSize is the positions in a game, and window how many the samplers draw from.
	gameSize = 4
	window   = 200
	// keep is what the pruner leaves.
	keep = 2 * window
)

// job tells a child process what to do until it is killed.
type job struct {
	Role, Path string
	// Writer numbers a writer, and Next is the first game that it has not seen flushed.
	Writer, Next int
}

var spec = selfplay.Spec{Name: "count", PlaneShape: []int{8}, InputScalars: 3, PolicyShape: []int{2}}

func gameID(writer, n int) string { return fmt.Sprintf("%d-%07d", writer, n) }

// gameOf returns a game whose every position says whose it is, and repeats that in its planes.
func gameOf(writer, n int) selfplay.Game {
	board := func(ply int) selfplay.Board {
		b := selfplay.Board{Planes: make([]bool, 8), InputScalars: []float32{float32(writer), float32(n), float32(ply)}}
		b.Planes[(writer+n+ply)%8] = true
		return b
	}
	g := selfplay.Game{ID: gameID(writer, n), Final: board(gameSize - 1), Outcome: selfplay.Drawn}
	for ply := range gameSize - 1 {
		g.Positions = append(g.Positions, selfplay.Position{Board: board(ply), Moves: []uint32{0}, Policy: []float32{1}})
	}
	return g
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
		err = j.run(context.Background())
	}
	fmt.Fprintln(os.Stderr, err)
	os.Exit(2)
}

// run returns only with an error. It prints a line for each game flushed or edit made.
func (j job) run(ctx context.Context) error {
	if j.Role == "writer" {
		return j.write(ctx)
	}
	ledger.RenewEvery, ledger.StaleAfter = 100*time.Millisecond, time.Second
	for pass := 0; ; pass++ {
		var result edit.Result
		var err error
		switch {
		case j.Role == "pruner":
			result, err = edit.Prune(ctx, j.Path, edit.Keep(keep))
		case pass%4 == 3:
			result, err = edit.Compact(ctx, j.Path, edit.ShardSize(20_000), edit.Level(1))
		default:
			result, err = edit.Compact(ctx, j.Path, edit.ShardSize(20_000))
		}
		// On a busy machine an edit can lose its short lease.
		if err != nil && !errors.Is(err, edit.ErrTakenOver) {
			return err
		}
		fmt.Println(len(result.Retired))
		time.Sleep(50 * time.Millisecond)
	}
}

func (j job) write(ctx context.Context) error {
	w, err := selfplay.OpenWriter(ctx, j.Path, kv.Append, spec, writer.Shards(fmt.Sprint("w", j.Writer), 2500))
	if err != nil {
		return err
	}
	for n := j.Next; ; n++ {
		// The first game is a retry: the process before may have stored it.
		if _, err := w.Append(gameOf(j.Writer, n)); err != nil && (n > j.Next || !errors.Is(err, kv.ErrKeyExists)) {
			return err
		}
		if err := w.Flush(); err != nil {
			return err
		}
		fmt.Println(n)
		time.Sleep(10 * time.Millisecond)
	}
}
