package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync/atomic"
	"time"

	"github.com/larderdb/larder/replay"
	"github.com/larderdb/larder/selfplay"
)

const (
	batchSize = 64
	// Each new position pays for this many samples, so the trainer sees each several
	// times and does not outrun the workers.
	maxReuse      = 5
	stepsPerRound = 20 // between refreshes, and between networks for the workers
	learningRate  = 0.004
)

// train learns from the newest games until ctx ends.
func train(ctx context.Context, out io.Writer, games *selfplay.Dataset, latest *atomic.Pointer[network], s settings) error {
	options := selfplay.SamplerOptions{
		Size: batchSize, Seed: 1, MaxReuse: maxReuse,
		// The early games are poor, so the window starts small and leaves them behind.
		Window: s.window, Growth: &replay.Growth{Exponent: 0.65, Rate: 0.4},
		SkipFinal: true, SkipFast: true, Symmetry: mirror, Dense: true,
		Split: selfplay.Training, ValidationShare: 0.1,
	}
	training, err := games.NewSampler(options)
	if err != nil {
		return err
	}
	options.Split, options.Size, options.MaxReuse = selfplay.Validation, 2048, 0
	validation, err := games.NewSampler(options)
	if err != nil {
		return err
	}

	t := trainer{out: out, games: games, training: training, validation: validation, net: *latest.Load(), every: s.reportEvery()}
	fmt.Fprintln(out, "positions stored   steps   training loss   loss on held-out games")
	defer fmt.Fprintln(out)
	for {
		switch err := t.round(ctx); {
		case ctx.Err() != nil:
			return nil
		case errors.Is(err, selfplay.ErrEmpty): // one side of the split has no game yet
			if err := games.Wait(ctx, 1); err != nil && ctx.Err() == nil {
				return err
			}
		case err != nil:
			return err
		}
		published := t.net
		latest.Store(&published)
	}
}

type trainer struct {
	out                  io.Writer
	games                *selfplay.Dataset
	training, validation *selfplay.Sampler
	net                  network
	steps                int
	every                time.Duration
	reported             time.Time
	losses               []float64 // since then
}

// round takes in the new games, and takes some steps. Next waits if they are not paid for.
func (t *trainer) round(ctx context.Context) error {
	if err := t.games.Refresh(ctx); err != nil {
		return err
	}
	for range stepsPerRound {
		batch, err := t.training.Next(ctx)
		if err != nil {
			return err
		}
		t.losses = append(t.losses, t.net.pass(batch, learningRate))
		t.steps++
		if time.Since(t.reported) > t.every {
			if err := t.report(ctx); err != nil {
				return err
			}
		}
	}
	t.net.generation++
	return nil
}

func (t *trainer) report(ctx context.Context) error {
	batch, err := t.validation.Next(ctx)
	if err != nil {
		return err
	}
	mean := 0.0
	for _, loss := range t.losses {
		mean += loss / float64(len(t.losses))
	}
	fmt.Fprintf(t.out, "%16d %7d %15.3f %24.3f\n", t.games.Len(), t.steps, mean, t.net.pass(batch, 0))
	t.reported, t.losses = time.Now(), t.losses[:0]
	return nil
}
