// Selfplay learns Connect Four. Tree-search workers append games to a folder,
// each to its own shards, while a trainer samples the newest positions from it
// and hands better networks back to them.
//
//	go run ./examples/selfplay
//	go run ./examples/selfplay -dir games -duration 5m   # keeps the games
//
// Other trainers, in Go or Python, can follow the same folder meanwhile. With
// -train=false they are the only ones.
//
// The calls to Larder are in this file and in train.go. The other files are the
// game, the search and the network.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/signal"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/larderdb/larder/kv"
	"github.com/larderdb/larder/selfplay"
	"github.com/larderdb/larder/writer"
)

type settings struct {
	dir             string
	duration        time.Duration
	workers, window int
	train           bool
}

// reportEvery returns the time between lines of progress.
func (s settings) reportEvery() time.Duration { return min(s.duration/8, 10*time.Second) }

func main() {
	var s settings
	flag.StringVar(&s.dir, "dir", "", "keep the games in this `folder` (default: a temporary one)")
	flag.DurationVar(&s.duration, "duration", 12*time.Second, "how long to play, unless Ctrl-C ends it")
	flag.IntVar(&s.workers, "workers", 2, "how many workers play")
	flag.IntVar(&s.window, "window", 5_000, "how many of the newest positions the trainer samples at first")
	flag.BoolVar(&s.train, "train", true, "run the trainer as well as the workers")
	flag.Parse()
	if flag.NArg() > 0 || s.workers < 1 || s.duration <= 0 || s.window < 1 {
		fmt.Fprintln(os.Stderr, "selfplay takes only flags, and -duration, -workers and -window must be positive")
		flag.Usage()
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Stdout, s)
	if stop(); err != nil {
		fmt.Fprintln(os.Stderr, "selfplay:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, out io.Writer, s settings) (err error) {
	kept := s.dir != ""
	if !kept {
		if s.dir, err = os.MkdirTemp("", "connect4-"); err != nil {
			return err
		}
		defer os.RemoveAll(s.dir)
	}
	// The end of the play must not cut off the last flush or the summary.
	files := context.WithoutCancel(ctx)
	writers := make([]*selfplay.Writer, s.workers)
	for i := range writers {
		// A flush makes the games durable, and shows them to the trainer.
		shards, flushes := writer.Shards(fmt.Sprint("worker", i), 4<<20), writer.FlushEvery(100*time.Millisecond)
		if writers[i], err = selfplay.OpenWriter(files, s.dir, kv.Append, spec, shards, flushes); err != nil {
			return err
		}
		defer writers[i].Close()
	}
	games, err := selfplay.Open(files, s.dir)
	if err != nil {
		return err
	}
	defer games.Close()

	fmt.Fprintf(out, "%d workers play Connect Four for %v, into %s\n\n", s.workers, s.duration, s.dir)
	ctx, stop := context.WithTimeout(ctx, s.duration)
	defer stop()
	var latest atomic.Pointer[network]
	latest.Store(newNetwork(rand.New(rand.NewPCG(1, 1))))
	var group sync.WaitGroup
	errs := make([]error, s.workers+1)
	for i, w := range writers {
		group.Go(func() {
			defer stop()
			errs[i] = errors.Join(play(ctx, w, &latest), w.Close())
		})
	}
	if s.train {
		errs[s.workers] = train(ctx, out, games, &latest, s)
	} else {
		errs[s.workers] = watch(ctx, out, games, s.reportEvery())
	}
	stop()
	group.Wait()
	if err := errors.Join(errs...); err != nil {
		return err
	}
	if err := summarize(files, out, games); err != nil || kept {
		return err
	}
	fmt.Fprintln(out, "The folder was temporary. To keep the games, pass -dir FOLDER.")
	return nil
}

// play is a worker: it appends games until ctx ends.
func play(ctx context.Context, w *selfplay.Writer, latest *atomic.Pointer[network]) error {
	s := searcher{random: rand.New(rand.NewPCG(rand.Uint64(), 0))}
	for ctx.Err() == nil {
		s.net = latest.Load()
		if _, err := w.Append(s.playGame()); err != nil {
			return err
		}
	}
	return nil
}

// watch stands in for the trainer, and only reports the folder's growth.
func watch(ctx context.Context, out io.Writer, games *selfplay.Dataset, every time.Duration) error {
	fmt.Fprintln(out, "positions stored")
	defer fmt.Fprintln(out)
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(every):
		}
		if err := games.Refresh(context.WithoutCancel(ctx)); err != nil {
			return err
		}
		fmt.Fprintf(out, "%16d\n", games.Len())
	}
}

func summarize(ctx context.Context, out io.Writer, games *selfplay.Dataset) error {
	if err := games.Refresh(ctx); err != nil {
		return err
	}
	s, err := games.Stats(ctx)
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "Stored %d games, %d positions. Games took %d to %d moves, %.1f on average.\n", s.Games, s.Positions, s.Shortest, s.Longest, s.Mean)
	fmt.Fprintf(out, "The first player won %.0f%%, drew %.0f%% and lost %.0f%%.\n", 100*s.RootWDL[0], 100*s.RootWDL[1], 100*s.RootWDL[2])
	return nil
}
