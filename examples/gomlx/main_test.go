package main

import (
	"math/rand/v2"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/kv"
	"github.com/larderdb/larder/writer"
)

func TestLearnsWhichRowIsBright(t *testing.T) {
	const side = 4
	path := filepath.Join(t.TempDir(), "rows.bin")
	w, err := writer.Open(path, kv.Create)
	require.NoError(t, err)
	random := rand.New(rand.NewPCG(1, 2))
	for range 10_000 {
		label, pixels := random.IntN(side), make([]uint8, side*side)
		for i := range pixels {
			pixels[i] = uint8(random.IntN(100))
			if i/side == label {
				pixels[i] += 150
			}
		}
		require.NoError(t, w.Put("", writer.Sample{"image": tensor.New(pixels, side, side), "label": tensor.Scalar(uint8(label))}))
	}
	require.NoError(t, w.Close())

	accuracy, err := run(t.Context(), t.Output(), path, side, 2)
	require.NoError(t, err)
	require.Greater(t, accuracy, float32(0.95))
}
