package chaintest

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/larderdb/larder/backends"
	_ "github.com/larderdb/larder/backends/badger"
	_ "github.com/larderdb/larder/backends/bolt"
	_ "github.com/larderdb/larder/backends/csvfile"
	_ "github.com/larderdb/larder/backends/lmdb"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/store"
	"github.com/larderdb/larder/internal/test/testenv"
	"github.com/larderdb/larder/kv"
	"github.com/larderdb/larder/mnist"
	"github.com/larderdb/larder/reader"
	"github.com/larderdb/larder/writer"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// pixelsSHA256 is the hash of the pixels of Fashion-MNIST's training images, in order.
const pixelsSHA256 = "2e487a6c89124f78f2d7521542223cafe96f7123c3ca13d447772ac6ecbb3012"

func TestFashionMNISTThroughEveryBackend(t *testing.T) {
	train, _, err := mnist.Load(filepath.Dir(testenv.FashionMNIST(t, "train-images-idx3-ubyte.gz")))
	require.NoError(t, err)
	pixels, labels := train.Images.Bytes(), train.Labels.Bytes()
	dir := t.TempDir()
	path := filepath.Join(dir, "first.bin")
	w, err := writer.Open(path, kv.Create)
	require.NoError(t, err)
	for i, label := range labels {
		require.NoError(t, w.Put("", writer.Sample{"image": tensor.New(pixels[i*784:][:784], 28, 28), "label": tensor.Scalar(label)}))
	}
	require.NoError(t, w.Close())
	want := summarise(t, path, store.BinFile)
	require.Equal(t, pixelsSHA256, want.pixels)
	require.Equal(t, fmt.Sprintf("%x", sha256.Sum256(labels)), want.labels)

	for _, backend := range []string{store.CSV, store.Bolt, store.Badger, store.LMDB, store.BinFile} {
		if _, err := store.Lookup(backend); backend == store.LMDB && err != nil {
			t.Log(err)
			continue
		}
		next := filepath.Join(dir, "copy"+store.Extension(backend))
		copyStore(t, path, next)
		assert.Equal(t, want, summarise(t, next, backend), backend)
		path = next
	}
}

func copyStore(t *testing.T, from, to string) {
	r, err := backends.OpenReader(t.Context(), from, backends.ReadOptions{})
	require.NoError(t, err)
	defer r.Close()
	w, err := backends.OpenWriter(t.Context(), to, kv.Create, backends.WriteOptions{WriteOptions: kv.WriteOptions{Checked: true}})
	require.NoError(t, err)
	for _, prefix := range []string{kv.ReservedPrefix, ""} {
		for record, err := range r.Scan([]byte(prefix)) {
			require.NoError(t, err)
			require.NoError(t, w.Write(record.Key, record.Value))
		}
	}
	require.NoError(t, w.Close())
}

// summary holds the hashes of a dataset's fields, in order and in a shuffled epoch.
type summary struct{ pixels, labels, shuffledPixels, shuffledLabels string }

func summarise(t *testing.T, path, backend string) (s summary) {
	ds, err := reader.Open(path)
	require.NoError(t, err)
	defer ds.Close()
	require.Equal(t, backend, ds.Info().Backend)
	epoch := func(shuffle bool) (string, string) {
		pixels, labels := sha256.New(), sha256.New()
		for batch, err := range ds.Batches(t.Context(), reader.BatchOptions{Size: 256, Shuffle: shuffle, Seed: 1}) {
			require.NoError(t, err)
			pixels.Write(batch.Field("image").Bytes())
			labels.Write(batch.Field("label").Bytes())
		}
		return hex.EncodeToString(pixels.Sum(nil)), hex.EncodeToString(labels.Sum(nil))
	}
	s.pixels, s.labels = epoch(false)
	s.shuffledPixels, s.shuffledLabels = epoch(true)
	require.NotEqual(t, s.pixels, s.shuffledPixels)
	return s
}

func TestCoreLinksNoEngine(t *testing.T) {
	cmd := exec.Command(testenv.Program(t, "go"), "list", "-tags=lmdb", "-deps", "./writer", "./reader")
	cmd.Dir = testenv.Root()
	out, err := cmd.Output()
	require.NoError(t, err)
	require.Contains(t, string(out), "backends/binfile")
	for _, engine := range []string{"bbolt", "badger", "lmdb", "treestore", "runtime/cgo"} {
		assert.NotContains(t, string(out), engine)
	}
}
