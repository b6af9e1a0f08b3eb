package main

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/larderdb/larder/internal/test/testenv"
)

func TestLearnsFashionMNIST(t *testing.T) {
	dir := filepath.Dir(testenv.FashionMNIST(t, "train-images-idx3-ubyte.gz"))
	accuracy, err := run(t.Context(), t.Output(), dir, 3)
	require.NoError(t, err)
	require.GreaterOrEqual(t, accuracy, 0.82)
}
