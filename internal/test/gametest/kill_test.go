package gametest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/larderdb/larder/kv"
	"github.com/larderdb/larder/selfplay"
)

const (
	workerVariable = "LARDER_GAME_TEST_WORKER"
	workerMoves    = 20
)

func TestMain(m *testing.M) {
	path := os.Getenv(workerVariable)
	if path == "" {
		os.Exit(m.Run())
	}
	fmt.Fprintln(os.Stderr, work(path))
	os.Exit(1)
}

// work appends games 0, 1 and so on, and prints how many are durable. It ends when
// nobody reads that.
func work(path string) error {
	w, err := selfplay.OpenWriter(context.Background(), path, kv.Append, toy)
	for i := 0; err == nil; i++ {
		if _, err = w.Append(toyGame(i, workerMoves)); errors.Is(err, kv.ErrKeyExists) {
			err = nil
		} else if err == nil && i%3 == 0 {
			if err = w.Flush(); err == nil {
				_, err = fmt.Println(i + 1)
			}
		}
	}
	return err
}

func TestGamesStayWholeOnEveryBackendWhenKilled(t *testing.T) {
	onEachBackend(t, func(t *testing.T, path string) {
		for kill := range 3 {
			cmd := exec.Command(os.Args[0])
			cmd.Env, cmd.Stderr = append(os.Environ(), workerVariable+"="+path), os.Stderr
			out, err := cmd.StdoutPipe()
			require.NoError(t, err)
			require.NoError(t, cmd.Start())
			flushed := 0
			_, err = fmt.Fscanln(out, &flushed)
			time.Sleep(time.Duration(kill) * time.Millisecond)
			require.NoError(t, errors.Join(err, cmd.Process.Kill()))
			require.Error(t, cmd.Wait())

			d := open(t, path)
			require.GreaterOrEqual(t, requireGames(t, d, workerMoves), flushed)
			require.NoError(t, d.Close())
		}
	})
}
