package reader_test

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/dataset/ledger"
	"github.com/larderdb/larder/internal/dataset/shards"
	"github.com/larderdb/larder/internal/store"
	"github.com/larderdb/larder/internal/sys/vfs"
	"github.com/larderdb/larder/kv"
	"github.com/larderdb/larder/reader"
	"github.com/larderdb/larder/writer"
)

// remote serves a local folder as an object store would, and counts its use.
type remote struct {
	mu   sync.Mutex
	use  use
	fail error // of Prefetch
}

type use struct {
	opens, closes  int
	fetches        int
	held, mostHeld int
	farReads       int // calls of Lend on a shard that is not held
}

func (r *remote) count(change func(*use)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change(&r.use)
	r.use.mostHeld = max(r.use.mostHeld, r.use.held)
}

func (r *remote) counts() (u use) {
	r.count(func(now *use) { u = *now })
	return u
}

const scheme = "pretend://"

// pretendStore is a shards.Driver that names each store of a local folder as an object.
type pretendStore struct {
	shards.Driver // what reading does not need
	dir           string
	remote        *remote
}

func (p pretendStore) List(ctx context.Context, url string, _ shards.Range) iter.Seq2[shards.Page, error] {
	return func(yield func(shards.Page, error) bool) {
		if strings.HasSuffix(url, ledger.Dir) {
			return
		}
		list, _, err := shards.List(ctx, p.dir, "")
		var files []shards.File
		for _, s := range list {
			r, err := shards.Open(ctx, s, kv.ReadOptions{})
			if err != nil {
				yield(shards.Page{}, err)
				return
			}
			name := fmt.Sprintf("%s-000001-%d-%s.bin", filepath.Base(s.Path), r.Len(), r.Info().ID)
			files = append(files, shards.File{Name: name, Stamp: vfs.Stamp{Size: s.Size}})
			_ = r.Close()
		}
		yield(shards.Page{Files: files}, err)
	}
}

func (p pretendStore) Open(ctx context.Context, listed store.Shard, opts kv.ReadOptions) (store.Reader, error) {
	p.remote.count(func(u *use) { u.opens++ })
	name, _, _ := strings.Cut(path.Base(listed.Path), "-")
	s, err := shards.Open(ctx, store.Shard{Path: filepath.Join(p.dir, name), Backend: store.BinFile}, opts)
	return &remoteShard{Reader: s, remote: p.remote}, err
}

func serve(_ *testing.T, dir string) (url string, r *remote) {
	r = &remote{}
	shards.RegisterObjectStore("pretend", pretendStore{dir: dir, remote: r})
	return scheme + "bucket/data", r
}

type remoteShard struct {
	store.Reader
	remote *remote
	held   int
}

func (s *remoteShard) Prefetch(context.Context) (func(), error) {
	if s.remote.fail != nil {
		return nil, s.remote.fail
	}
	s.remote.count(func(u *use) { u.fetches++; u.held++; s.held++ })
	return func() { s.remote.count(func(u *use) { u.held--; s.held-- }) }, nil
}

func (s *remoteShard) Lend(numbers []int, fn func(int, []byte, []byte) error) error {
	s.remote.count(func(u *use) { u.farReads += 1 - min(s.held, 1) })
	return s.Reader.Lend(numbers, fn)
}

func (s *remoteShard) Close() error {
	s.remote.count(func(u *use) { u.closes++ })
	return s.Reader.Close()
}

func TestListedShardsOpenWhenReadAndCloseWhenPruned(t *testing.T) {
	dir := folder(t, 5, 5, 5, 5)
	url, remote := serve(t, dir)
	ds := open(t, url)
	require.Equal(t, 20, ds.Len())
	require.True(t, schema.Equal(ds.Schema()))
	require.Equal(t, "binfile", ds.Info().Backend)
	write(t, dir, "004.bin", 20, 25)
	require.NoError(t, ds.Refresh(t.Context()))
	require.Len(t, ds.Snapshot(), 5)
	require.Equal(t, use{opens: 1}, remote.counts())

	r, err := ds.At(6)
	require.NoError(t, err)
	requireSample(t, 6, r.Sample)
	require.Equal(t, 2, remote.counts().opens)

	pinned, err := ds.Pin(t.Context(), ds.Snapshot())
	require.NoError(t, err)
	require.NoError(t, os.Remove(filepath.Join(dir, "001.bin")))
	require.NoError(t, ds.Refresh(t.Context()))
	require.Zero(t, remote.counts().closes)
	require.NoError(t, pinned.Close())
	require.Equal(t, 1, remote.counts().closes)
	require.NoError(t, ds.Close())
	require.Equal(t, 2, remote.counts().closes)
}

func TestAPinOfUnopenedShardsHasMetadata(t *testing.T) {
	dir, metadata := t.TempDir(), map[string]string{"a": "b"}
	write(t, dir, "0.bin", 0, 2, writer.Metadata(metadata))
	write(t, dir, "1.bin", 2, 4, writer.Metadata(metadata))
	url, _ := serve(t, dir)
	ctx, cancel := context.WithCancel(t.Context())
	ds, err := reader.OpenContext(ctx, url)
	cancel() // it governs only the opening
	require.NoError(t, err)
	defer ds.Close()
	pinned, err := ds.Pin(t.Context(), ds.Snapshot()[:1])
	require.NoError(t, err)
	require.Equal(t, metadata, pinned.Metadata())
	require.Equal(t, span(0, 2), scan(t, pinned, ""))
}

func TestAListedShardWithAnotherSchemaFailsWhenRead(t *testing.T) {
	dir := folder(t, 5)
	w := create(t, filepath.Join(dir, "0.bin"), writer.Schema(schema[:1]))
	require.NoError(t, w.Put("", writer.Sample{"id": tensor.Scalar(int64(0))}))
	require.NoError(t, w.Close())
	url, _ := serve(t, dir)
	err := failure(t, open(t, url), reader.BatchOptions{Size: 2, ByShard: true})
	require.ErrorIs(t, err, reader.ErrSchemaMismatch)
	require.ErrorContains(t, err, "/0.bin-")
}

func TestByShardFetchesEachShardOnce(t *testing.T) {
	dir := folder(t, slices.Repeat([]int{30}, 12)...)
	for _, options := range []reader.BatchOptions{{Mix: 1}, {Mix: 2}, {Mix: 1, Workers: 2}} {
		t.Run(fmt.Sprintf("mix%d,workers%d", options.Mix, options.Workers), func(t *testing.T) {
			options.Size, options.Shuffle, options.ByShard, options.Ranks = 4, true, true, 2
			var all [][]int
			for options.Rank = range options.Ranks {
				url, remote := serve(t, dir)
				all = append(all, epoch(t, open(t, url), options)...)
				u := remote.counts()
				require.Equal(t, 6, u.fetches)
				require.LessOrEqual(t, u.opens, 7)
				require.LessOrEqual(t, u.mostHeld, 2*options.Mix+min(options.Workers, 1))
				require.Zero(t, u.held)
				require.Zero(t, u.farReads)
			}
			require.Equal(t, span(0, 360), sorted(all...))
		})
	}
}

func TestAFailedFetchEndsTheEpoch(t *testing.T) {
	url, remote := serve(t, folder(t, 5, 5))
	remote.fail = errors.New("the server is down")
	ds := open(t, url)
	require.ErrorIs(t, failure(t, ds, reader.BatchOptions{Size: 2, ByShard: true}), remote.fail)
	remote.fail = nil
	require.Equal(t, span(0, 10), sorted(epoch(t, ds, reader.BatchOptions{Size: 2, ByShard: true})...))
}
