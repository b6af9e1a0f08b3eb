package writer

import (
	"context"
	"errors"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/kv"
	"github.com/larderdb/larder/reader"
)

func TestEveryKindOfWriteIsFlushedOnTheTimer(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	for level := range 2 {
		dir := t.TempDir()
		w, err := Open(dir, kv.Append, Shards("w", 0), Level(level), FlushEvery(time.Millisecond))
		require.NoError(t, err)
		d, err := reader.Open(dir)
		require.NoError(t, err)
		sample := Sample{"x": tensor.Scalar[int8](1)}
		for _, write := range []func() error{
			func() error { return w.Put("", sample) },
			func() error { return w.PutBatch([]Record{{Sample: sample}}) },
			func() error { return w.PutColumns(nil, Columns{"x": {Values: tensor.New([]int8{1})}}) },
		} {
			require.NoError(t, write())
			require.NoError(t, d.Wait(ctx, 1))
		}
		require.NoError(t, errors.Join(w.Close(), d.Close()))
		assert.ErrorIs(t, w.Put("", sample), kv.ErrClosed)
	}
	_, err := Open(filepath.Join(t.TempDir(), "a.bin"), kv.Create, FlushEvery(-1))
	assert.ErrorContains(t, err, "is negative")
}

func TestAFailingTimedFlushRefusesWritesUntilOneSucceeds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		full, results := errors.New("the disk is full"), make(chan error, 3)
		var timer *flushTimer
		timer = newFlushTimer(time.Second, func() error {
			err := <-results
			timer.note(err)
			return err
		})
		defer timer.stop()
		write := func() error { return timer.around(func() error { return nil }) }
		results <- full
		results <- nil
		results <- nil

		require.NoError(t, write())
		time.Sleep(1500 * time.Millisecond)
		assert.ErrorIs(t, write(), full)
		time.Sleep(time.Hour)
		assert.Len(t, results, 1, "an idle writer is not flushed")
		assert.NoError(t, write())
	})
}
