package netio

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestRetry(t *testing.T) {
	errPassing, tries := errors.New("passing"), 0
	retry := func(ctx context.Context, patience time.Duration, results ...error) error {
		tries = 0
		return Retry(ctx, patience, func(err error) bool { return errors.Is(err, errPassing) }, func() error {
			tries++
			return results[min(tries, len(results))-1]
		})
	}
	require.NoError(t, retry(t.Context(), time.Hour, errPassing, errPassing, nil))
	require.ErrorIs(t, retry(t.Context(), time.Hour, errPassing, io.EOF, nil), io.EOF)
	require.ErrorIs(t, retry(t.Context(), time.Nanosecond, errPassing), errPassing)
	require.Equal(t, 2, tries)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	require.ErrorIs(t, retry(ctx, time.Hour, errPassing), context.Canceled)
}

func TestReadAhead(t *testing.T) {
	data := make([]byte, 10<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	var (
		ahead             ReadAhead
		requests, fetched int
	)
	read := func(off, size int) {
		got, want := make([]byte, size), make([]byte, size)
		n, err := ahead.ReadAt(got, int64(off), func(p []byte, off int64) (int, error) {
			requests, fetched = requests+1, fetched+len(p)
			return bytes.NewReader(data).ReadAt(p, off)
		})
		wantN, wantErr := bytes.NewReader(data).ReadAt(want, int64(off))
		require.Equal(t, wantErr, err)
		require.True(t, bytes.Equal(want[:wantN], got[:n]), "%d bytes at %d", size, off)
	}
	for off := 0; off < len(data)+2000; off += 1000 {
		read(off, 4096)
	}
	require.Less(t, requests, 30)

	random := rand.New(rand.NewPCG(1, 2))
	requests, fetched = 0, 0
	for range 1000 {
		read(random.IntN(len(data)), 100)
	}
	require.Equal(t, []int{1000, 100_000}, []int{requests, fetched}, "scattered reads fetch nothing extra")

	for i, off := 0, 0; i < 2000; i++ {
		off = max(off+random.IntN(5000)-100, 0)
		read(off, 1+random.IntN(maxSmallRead+1000))
	}
}
