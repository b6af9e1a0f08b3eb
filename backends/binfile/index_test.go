package binfile_test

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/larderdb/larder/backends/binfile"
	"github.com/larderdb/larder/internal/store"
	"github.com/larderdb/larder/internal/store/logindex"
	"github.com/larderdb/larder/internal/store/logstore"
	"github.com/larderdb/larder/internal/sys/crc"
	"github.com/larderdb/larder/internal/sys/region"
	"github.com/larderdb/larder/internal/sys/vfs"
	"github.com/larderdb/larder/kv"
)

// growing is a store that writers add to in turn. Each record's value is its key.
type growing struct {
	*testing.T
	path  string
	plain bool
	len   int
}

func newGrowing(t *testing.T, n int) *growing {
	g := &growing{T: t, path: filepath.Join(t.TempDir(), "data.bin")}
	g.add(n)
	return g
}

// unordered returns keys that do not rise, so that a writer must look each up.
func unordered(i int) []byte { return fmt.Appendf(nil, "%08x", uint32(i)*2654435761) }

func (g *growing) writer() kv.Writer {
	w, err := binfile.OpenWriter(g.path, kv.Append, binfile.WriteOptions{WriteOptions: kv.WriteOptions{Checked: !g.plain}})
	require.NoError(g, err)
	return w
}

func (g *growing) add(n int) {
	w := g.writer()
	err := w.Write(fmt.Appendf(nil, "%s%d", kv.ReservedPrefix, g.len), nil)
	for end := g.len + n; g.len < end; g.len++ {
		err = errors.Join(err, w.Write(unordered(g.len), unordered(g.len)))
	}
	require.ErrorIs(g, w.Write(unordered(g.len/2), nil), kv.ErrKeyExists)
	require.NoError(g, errors.Join(err, w.Close()))
}

func (g *growing) reader(opts kv.ReadOptions) *logstore.Reader {
	r, err := binfile.OpenReader(g.path, opts)
	require.NoError(g, err)
	g.Cleanup(func() { _ = r.Close() })
	return r.(*logstore.Reader)
}

// check reads every record by number and by key.
func (g *growing) check() {
	r := g.reader(kv.ReadOptions{SkipSavingIndex: true})
	require.Equal(g, g.len, r.Len())
	numbers, keys := make([]int, g.len), make([][]byte, g.len)
	for i := range numbers {
		numbers[i], keys[i] = i, unordered(i)
	}
	same := func(i int, value []byte) error {
		if string(value) != string(keys[i]) {
			return fmt.Errorf("record %d is %q", i, value)
		}
		return nil
	}
	require.NoError(g, r.Lend(numbers, func(i int, _, value []byte) error { return same(i, value) }))
	require.NoError(g, r.LendKeys(keys, same))
}

func (g *growing) segments() int {
	x, err := logindex.Open(vfs.OS, g.path)
	require.NoError(g, err)
	defer x.Region.Unref()
	return x.Segments()
}

func (g *growing) index() []byte {
	data, err := os.ReadFile(g.path + logindex.Suffix)
	require.NoError(g, err)
	return data
}

func TestClosingWritesAnIndexOfWhatIsNew(t *testing.T) {
	for _, plain := range []bool{false, true} {
		g := &growing{T: t, path: filepath.Join(t.TempDir(), "data.bin"), plain: plain}
		g.add(40_000)
		before := g.index()
		g.add(1)
		after := g.index()
		require.Equal(t, before, after[:len(before)])
		require.Less(t, len(after)-len(before), 4<<10)

		for _, step := range []struct{ add, segments int }{{1, 2}, {6000, 2}, {1, 3}, {200, 3}, {12_000, 1}} {
			g.add(step.add)
			require.Equal(t, step.segments, g.segments(), "after %d more", step.add)
			g.check()
		}
	}
}

func TestUnusedSegmentsDoNotPileUp(t *testing.T) {
	g := newGrowing(t, 20_000)
	size := len(g.index())
	for range 30 {
		g.add(100)
		require.Less(t, len(g.index()), 3*size)
	}
	g.check()
}

func TestALaterSegmentMayBeCutOrDamaged(t *testing.T) {
	g := newGrowing(t, 5000)
	first := len(g.index())
	g.add(300)
	g.add(1)
	index := g.index()
	data, err := os.ReadFile(g.path)
	require.NoError(t, err)
	for at := first; at < len(index); at += 1000 {
		changed := append([]byte{}, index...)
		changed[at] ^= 1
		for _, content := range [][]byte{index[:at], changed} {
			spoiled := &growing{T: t, path: filepath.Join(t.TempDir(), "data.bin"), len: g.len}
			require.NoError(t, os.WriteFile(spoiled.path, data, 0o666))
			require.NoError(t, os.WriteFile(spoiled.path+logindex.Suffix, content, 0o666))
			spoiled.check()
			spoiled.add(1)
			spoiled.check()
		}
	}

	require.NoError(t, os.Truncate(g.path, int64(len(data)-150)))
	_, err = binfile.OpenReader(g.path, kv.ReadOptions{})
	require.ErrorContains(t, err, "the end is lost")
}

func TestOnlyALiveLockStopsAReaderSavingAnIndex(t *testing.T) {
	g := newGrowing(t, 10)
	index := g.path + logindex.Suffix
	w := g.writer()
	require.NoError(t, os.Remove(index))
	g.reader(kv.ReadOptions{})
	assert.NoFileExists(t, index)
	require.NoError(t, w.Close())

	require.NoError(t, os.WriteFile(g.path+vfs.LockSuffix, nil, 0o666))
	g.reader(kv.ReadOptions{SkipSavingIndex: true})
	assert.NoFileExists(t, index)
	g.reader(kv.ReadOptions{})
	assert.FileExists(t, index)
}

func TestLendingAcrossStoresInAndBeyondMemory(t *testing.T) {
	const each = 1500
	var stores []*logstore.Reader
	for range 3 {
		stores = append(stores, newGrowing(t, each).reader(kv.ReadOptions{}))
	}
	random := rand.New(rand.NewPCG(1, 2))
	readers, numbers := make([]*logstore.Reader, 700), make([]int, 700)
	for i := range readers {
		readers[i], numbers[i] = stores[random.IntN(len(stores))], random.IntN(each)
	}
	for _, room := range []int64{0, 1 << 40} {
		restore := region.SetRoom(room)
		next := 0
		require.NoError(t, logstore.LendCopying(readers, numbers, 0, nil, func(i int, key, _ []byte) error {
			require.Equal(t, next, i)
			require.Equal(t, unordered(numbers[i]), key)
			next++
			return nil
		}))
		require.Len(t, numbers, next)
		newGrowing(t, each).check()
		restore()
	}

	hashes, err := stores[0].KeyHashes(nil)
	require.NoError(t, err)
	assert.Len(t, hashes, each+1)
	assert.Contains(t, hashes, logindex.Hash(unordered(7)))
	require.NoError(t, stores[1].Close())
	require.ErrorIs(t, logstore.LendCopying(readers, numbers, 0, nil, func(int, []byte, []byte) error { return nil }), kv.ErrClosed)
}

func TestACopyThatHasGrownApartIsNoticed(t *testing.T) {
	g := newGrowing(t, 5)
	common, err := os.ReadFile(g.path)
	require.NoError(t, err)
	fork := &growing{T: t, path: g.path + "2", len: g.len}
	require.NoError(t, os.WriteFile(fork.path, common, 0o666))
	fork.add(4)
	g.add(2)
	r := g.reader(kv.ReadOptions{})
	assert.True(t, r.FileState().Clean)
	forked, err := os.ReadFile(fork.path)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(g.path, forked, 0o666))

	_, err = r.At(6)
	assert.ErrorIs(t, err, kv.ErrCorrupt)
	assert.ErrorIs(t, r.Refresh(t.Context()), fs.ErrNotExist)

	require.NoError(t, os.Truncate(fork.path, int64(len(forked)-1)))
	var cut store.FileStater = fork.reader(kv.ReadOptions{})
	assert.False(t, cut.FileState().Clean)
}

func TestALargeRecordIsCheckedWhileItIsCopied(t *testing.T) {
	g, value := newGrowing(t, 1), make([]byte, 2*crc.MinCopy)
	_, _ = rand.NewChaCha8([32]byte{}).Read(value)
	w := g.writer()
	require.NoError(t, w.WriteBatch([]kv.Record{{Key: []byte("a"), Value: value}, {Value: value}, {}}))
	require.NoError(t, w.Close())
	lend := func() error {
		var copier crc.Copier
		return logstore.LendCopying([]*logstore.Reader{g.reader(kv.ReadOptions{})}, []int{2, 1}, 0, &copier, func(_ int, _, lent []byte) error {
			got := make([]byte, len(lent)-9)
			copier.Copy(got, lent[9:])
			if !bytes.Equal(got, value[9:]) {
				return errors.New("the value is wrong")
			}
			return nil
		})
	}
	require.NoError(t, lend())

	data, err := os.ReadFile(g.path)
	require.NoError(t, err)
	for _, at := range []int{0, 9, crc.MinCopy, len(value) - 1, len(value)} {
		changed := bytes.Clone(data)
		changed[bytes.Index(data, value)+at] ^= 1
		require.NoError(t, os.WriteFile(g.path, changed, 0o666))
		require.ErrorIs(t, lend(), kv.ErrCorrupt, at)
	}
}
