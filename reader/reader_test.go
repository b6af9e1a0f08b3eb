package reader_test

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/larderdb/larder/backends"
	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/test/testenv"
	"github.com/larderdb/larder/kv"
	"github.com/larderdb/larder/mnist"
	"github.com/larderdb/larder/reader"
	"github.com/larderdb/larder/writer"
)

var schema = format.Schema{
	{Name: "id", DType: tensor.Int64},
	{Name: "image", DType: tensor.Uint8, Shape: []int{8, 8}},
	{Name: "tokens", DType: tensor.Int32, Shape: []int{format.Ragged}},
}

// sample is the record with id i in these tests.
func sample(i int) writer.Sample {
	image := make([]uint8, 64)
	image[i%64] = uint8(i)
	return writer.Sample{
		"id": tensor.Scalar(int64(i)), "image": tensor.New(image, 8, 8),
		"tokens": tensor.New(slices.Repeat([]int32{int32(i)}, i%4)),
	}
}

func key(i int) string { return fmt.Sprintf("%d/%06d", i%2, i) }

func span(from, to int) []int {
	numbers := []int{}
	for i := from; i < to; i++ {
		numbers = append(numbers, i)
	}
	return numbers
}

func create(t testing.TB, path string, options ...writer.Option) *writer.Writer {
	t.Helper()
	w, err := writer.Open(path, kv.Append, append([]writer.Option{writer.Schema(schema)}, options...)...)
	require.NoError(t, err)
	t.Cleanup(func() { _ = w.Close() })
	return w
}

func put(t testing.TB, w *writer.Writer, from, to int) {
	t.Helper()
	for i := from; i < to; i++ {
		require.NoError(t, w.Put(key(i), sample(i)))
	}
	require.NoError(t, w.Flush())
}

// write appends the records with ids from up to to, and returns the store's path.
func write(t testing.TB, dir, name string, from, to int, options ...writer.Option) string {
	t.Helper()
	path := filepath.Join(dir, name)
	w := create(t, path, options...)
	put(t, w, from, to)
	require.NoError(t, w.Close())
	return path
}

// folder makes shards with those counts, in which a record's id is its number.
// They differ in encoding and in the order of their fields.
func folder(t testing.TB, counts ...int) string {
	t.Helper()
	dir, at := t.TempDir(), 0
	for i, n := range counts {
		var options []writer.Option
		if i%2 == 1 {
			options = append(options, writer.Level(1))
		}
		if i%3 == 2 {
			options = append(options, writer.Schema(format.Schema{schema[2], schema[0], schema[1]}))
		}
		write(t, dir, fmt.Sprintf("%03d.bin", i), at, at+n, options...)
		at += n
	}
	return dir
}

func open(t testing.TB, path string, options ...reader.Option) *reader.Dataset {
	t.Helper()
	ds, err := reader.Open(path, options...)
	require.NoError(t, err)
	t.Cleanup(func() { _ = ds.Close() })
	return ds
}

func requireSample(t testing.TB, i int, got reader.Sample) {
	t.Helper()
	require.Len(t, got, len(schema))
	for name, want := range sample(i) {
		require.True(t, want.Equal(got[name]), "%s of record %d", name, i)
	}
}

// ids checks every row of a batch against its id, and returns the ids.
func ids(t testing.TB, b *reader.Batch) []int {
	t.Helper()
	values, err := tensor.Values[int64](b.Field("id"))
	require.NoError(t, err)
	require.Len(t, values, b.Len())
	out := []int{}
	for row, id := range values {
		out = append(out, int(id))
		require.Equal(t, key(int(id)), string(b.Key(row)))
		requireSample(t, int(id), reader.Sample{"id": b.Row("id", row), "image": b.Field("image").Row(row), "tokens": b.Row("tokens", row)})
	}
	return out
}

func scan(t testing.TB, ds *reader.Dataset, prefix string) []int {
	t.Helper()
	out := []int{}
	for r, err := range ds.Scan(prefix) {
		require.NoError(t, err)
		id, err := tensor.Value[int64](r.Sample["id"])
		require.NoError(t, err)
		requireSample(t, int(id), r.Sample)
		require.Equal(t, key(int(id)), r.Key)
		out = append(out, int(id))
	}
	return out
}

func eachLayout(t *testing.T, test func(t *testing.T, ds *reader.Dataset)) {
	t.Run("store", func(t *testing.T) { test(t, open(t, write(t, t.TempDir(), "a.bin", 0, 100))) })
	t.Run("shards", func(t *testing.T) { test(t, open(t, folder(t, 0, 30, 1, 0, 0, 50, 19, 0))) })
}

func TestSingleRecords(t *testing.T) {
	eachLayout(t, func(t *testing.T, ds *reader.Dataset) {
		require.Equal(t, 100, ds.Len())
		require.Equal(t, schema, ds.Schema())
		for i := range 100 {
			r, err := ds.At(i)
			require.NoError(t, err)
			requireSample(t, i, r.Sample)
			k, err := ds.Key(i)
			require.NoError(t, err)
			require.Equal(t, []string{key(i), key(i)}, []string{r.Key, k})
			s, err := ds.Get(key(i))
			require.NoError(t, err)
			requireSample(t, i, s)
		}
		for _, missing := range []string{"", "x", "!larder/schema"} {
			_, err := ds.Get(missing)
			require.ErrorIs(t, err, kv.ErrNotFound)
		}
		for _, missing := range []int{-1, 100} {
			_, err := ds.At(missing)
			require.ErrorIs(t, err, kv.ErrNotFound)
		}
		require.Equal(t, span(0, 100), scan(t, ds, ""))
		require.Equal(t, []int{31, 33, 35, 37, 39}, scan(t, ds, "1/00003"))
		require.Empty(t, scan(t, ds, "!"))
		require.Empty(t, scan(t, ds, kv.ReservedPrefix))
	})
}

func TestGatherAndLookup(t *testing.T) {
	eachLayout(t, func(t *testing.T, ds *reader.Dataset) {
		var b reader.Batch
		for _, numbers := range [][]int{{99, 0, 30, 30, 31, 5, 81, 80}, span(0, 100), {}, {7}} {
			require.NoError(t, ds.Gather(&b, numbers))
			require.Equal(t, numbers, ids(t, &b))
			require.Equal(t, numbers, b.Numbers())
			var keys []string
			for _, i := range numbers {
				keys = append(keys, key(i))
			}
			require.NoError(t, ds.Lookup(&b, keys))
			require.Equal(t, numbers, ids(t, &b))
		}
		require.ErrorIs(t, ds.Gather(&b, []int{1, 100}), kv.ErrNotFound)
		for _, missing := range []string{"absent", "!larder/schema"} {
			err := ds.Lookup(&b, []string{key(1), key(90), missing})
			require.ErrorIs(t, err, kv.ErrNotFound)
			require.ErrorContains(t, err, missing)
			require.Zero(t, b.Len())
		}

		keysOnly := reader.NewBatch([]string{}, nil)
		require.NoError(t, ds.Gather(keysOnly, []int{50, 2}))
		require.Equal(t, key(2), string(keysOnly.Key(1)))
		require.ErrorContains(t, keysOnly.Field("id").Err(), `"id" is not in the batch`)

		scattered := []int{99, 0, 30, 31, 5, 81, 80}
		if !testenv.Race() {
			require.Zero(t, testing.AllocsPerRun(10, func() { _ = ds.Gather(&b, scattered) }))
		}
	})
}

func TestTheFirstShardWithAKeyAnswers(t *testing.T) {
	dir := folder(t, 3, 3)
	w := create(t, filepath.Join(dir, "000a.bin"))
	require.NoError(t, w.Put(key(1), sample(101)))
	require.NoError(t, w.Put(key(4), sample(104)))
	require.NoError(t, w.Close())
	ds := open(t, dir)
	var b reader.Batch
	require.NoError(t, ds.Lookup(&b, []string{key(4), key(1), key(5)}))
	require.True(t, tensor.New([]int64{104, 1, 5}).Equal(b.Field("id")))
	s, err := ds.Get(key(4))
	require.NoError(t, err)
	requireSample(t, 104, s)
}

func TestInfoAndMetadata(t *testing.T) {
	dir := t.TempDir()
	a := write(t, dir, "a.bin", 0, 5, writer.Metadata(map[string]string{"x": "1", "y": "1"}))
	b := write(t, dir, "b.bin", 5, 7, writer.Metadata(map[string]string{"y": "2"}), writer.Codec("image", "delta+zstd"))
	ds := open(t, dir)
	require.Equal(t, map[string]string{"x": "1", "y": "2"}, ds.Metadata())
	own, err := ds.ShardMetadata(1)
	require.NoError(t, err)
	require.Equal(t, map[string]string{"y": "2"}, own)

	size := func(path string) int64 {
		info, err := os.Stat(path)
		require.NoError(t, err)
		return info.Size()
	}
	require.Equal(t, reader.Info{
		Path: dir, Backend: "binfile", Bytes: size(a) + size(b),
		Codecs: map[string][]string{"id": {"raw"}, "image": {"raw", "delta+zstd"}, "tokens": {"raw"}},
	}, ds.Info())
	require.Equal(t, reader.Shard{ID: ds.Snapshot()[1].ID, Path: b, Backend: "binfile", Start: 5, Records: 2, Bytes: size(b)}, ds.Shards()[1])
	require.Equal(t, 3, open(t, write(t, t.TempDir(), "c.bin", 0, 5, writer.Level(3), writer.Codec("image", "zstd"))).Info().Level)
}

func TestOpenErrors(t *testing.T) {
	_, err := reader.Open(filepath.Join(t.TempDir(), "missing.bin"))
	require.ErrorIs(t, err, fs.ErrNotExist)

	dir := folder(t, 2, 2)
	other := filepath.Join(dir, "other.bin")
	w := create(t, other, writer.Schema(schema[:1]))
	require.NoError(t, w.Flush())
	ds := open(t, dir) // an empty shard fits any

	require.NoError(t, w.Put("", writer.Sample{"id": tensor.Scalar(int64(0))}))
	require.NoError(t, w.Close())
	_, err = reader.Open(dir)
	for _, err := range []error{err, ds.Refresh(t.Context())} {
		require.ErrorIs(t, err, reader.ErrSchemaMismatch)
		require.ErrorContains(t, err, other+": ")
		require.ErrorContains(t, err, `"image"`)
	}
	require.Equal(t, span(0, 4), scan(t, ds, ""), "a failed Refresh changes nothing")
}

func TestDamageIsAnError(t *testing.T) {
	path := write(t, t.TempDir(), "a.bin", 0, 10)
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	data[strings.Index(string(data), key(4))+40] ^= 1
	require.NoError(t, os.WriteFile(path, data, 0o644))

	ds := open(t, path)
	_, atErr := ds.At(4)
	_, getErr := ds.Get(key(4))
	for _, err := range []error{atErr, getErr, failure(t, ds, reader.BatchOptions{Size: 2}), failure(t, ds, reader.BatchOptions{Size: 2, Workers: 3})} {
		require.ErrorIs(t, err, kv.ErrCorrupt)
	}
	_, err = ds.At(5)
	require.NoError(t, err)
	_, err = open(t, path, reader.SkipChecksums()).At(4)
	require.NoError(t, err)
}

func TestAPayloadThatIsNoSampleIsDamage(t *testing.T) {
	path := write(t, t.TempDir(), "a.bin", 0, 1)
	w, err := backends.OpenWriter(t.Context(), path, kv.Append, backends.WriteOptions{})
	require.NoError(t, err)
	require.NoError(t, w.Write([]byte("stray"), []byte("some text")))
	require.NoError(t, w.Close())
	ds := open(t, path)
	_, err = ds.At(1)
	for _, err := range []error{err, failure(t, ds, reader.BatchOptions{Size: 2})} {
		require.ErrorIs(t, err, kv.ErrCorrupt)
		require.ErrorContains(t, err, `"stray"`)
	}
}

func TestUseAfterClose(t *testing.T) {
	eachLayout(t, func(t *testing.T, ds *reader.Dataset) {
		pinned, err := ds.Pin(t.Context(), nil)
		require.NoError(t, err)
		require.NoError(t, ds.Close())
		require.NoError(t, ds.Close())
		require.ErrorIs(t, ds.Refresh(t.Context()), kv.ErrClosed)
		require.ErrorIs(t, ds.Wait(t.Context(), 1), kv.ErrClosed)
		for _, ds := range []*reader.Dataset{ds, pinned} {
			_, atErr := ds.At(0)
			_, getErr := ds.Get(key(0))
			_, pinErr := ds.Pin(t.Context(), nil)
			for _, err := range []error{atErr, getErr, pinErr, ds.Gather(new(reader.Batch), nil), failure(t, ds, reader.BatchOptions{Size: 1})} {
				require.ErrorIs(t, err, kv.ErrClosed)
			}
		}
		require.NoError(t, pinned.Close())
	})
}

func TestFashionMNIST(t *testing.T) {
	train, _, err := mnist.Load(filepath.Dir(testenv.FashionMNIST(t, "train-images-idx3-ubyte.gz")))
	require.NoError(t, err)
	chains := []string{"raw", "delta+zstd"}
	if testing.Short() {
		chains = chains[:1]
	}
	for _, chain := range chains {
		path := filepath.Join(t.TempDir(), "train.bin")
		w, err := writer.Open(path, kv.Create, writer.Codec("image", chain))
		require.NoError(t, err)
		batch := make([]writer.Record, 1000)
		for at := 0; at < 60000; at += len(batch) {
			for i := range batch {
				batch[i].Sample = writer.Sample{"image": train.Images.Row(at + i), "label": train.Labels.Row(at + i)}
			}
			require.NoError(t, w.PutBatch(batch))
		}
		require.NoError(t, w.Close())

		ds, hash, labels := open(t, path), sha256.New(), []byte{}
		for b, err := range ds.Batches(t.Context(), reader.BatchOptions{Size: 256, Workers: 2}) {
			require.NoError(t, err)
			hash.Write(b.Field("image").Bytes())
			labels = append(labels, b.Field("label").Bytes()...)
		}
		require.Equal(t, []string{chain}, ds.Info().Codecs["image"])
		require.Equal(t, "2e487a6c89124f78f2d7521542223cafe96f7123c3ca13d447772ac6ecbb3012", hex.EncodeToString(hash.Sum(nil)))
		require.Equal(t, train.Labels.Bytes(), labels)
	}
}

func TestLinksNoEngine(t *testing.T) {
	list := exec.Command(testenv.Program(t, "go"), "list", "-deps", "-tags", "lmdb,hdf5", "-f", "{{if not .Standard}}{{.ImportPath}}{{if .CgoFiles}}:cgo{{end}}{{end}}", "./reader", "./writer")
	list.Dir = testenv.Root()
	out, err := list.Output()
	require.NoError(t, err)
	require.Contains(t, string(out), "backends/binfile")
	for _, pkg := range strings.Fields(string(out)) {
		require.NotRegexp(t, `bolt|badger|lmdb|arrow|aws|hdf|:cgo`, pkg)
	}
}
