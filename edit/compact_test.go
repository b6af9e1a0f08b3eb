package edit_test

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/larderdb/larder/edit"
	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/internal/dataset/ledger"
	"github.com/larderdb/larder/kv"
	"github.com/larderdb/larder/selfplay"
	"github.com/larderdb/larder/writer"
)

func compact(t testing.TB, path string, options ...edit.Option) edit.Result {
	t.Helper()
	result, err := edit.Compact(t.Context(), path, options...)
	require.NoError(t, err)
	return result
}

func TestCompactMergesShardsOfDifferentEncodings(t *testing.T) {
	dir := t.TempDir()
	roll(t, dir, "a", 0, 100, writer.Level(1), writer.Metadata(map[string]string{"by": "a", "a": "1"}))
	roll(t, dir, "b", 0, 200)
	roll(t, dir, "c", 0, 100, writer.Codec("values", "delta+zstd"), writer.Metadata(map[string]string{"by": "c"}))
	before, names := content(t, dir), shardNames(t, dir)

	result := compact(t, dir)
	assert.Equal(t, 400, result.Records)
	assert.Len(t, result.Retired, len(names))
	require.Len(t, result.Made, 1)
	assert.Equal(t, []string{filepath.Base(result.Made[0])}, visibleFiles(t, dir))
	assert.Equal(t, before, content(t, dir))
	assert.Equal(t, map[string]string{"by": "c", "a": "1"}, open(t, dir).Metadata())
	assert.Zero(t, compact(t, dir))

	ledgers, err := filepath.Glob(filepath.Join(dir, ledger.Dir, "*"))
	require.NoError(t, err)
	for _, path := range ledgers {
		data, err := os.ReadFile(path)
		require.NoError(t, err)
		assert.Less(t, len(data), 300, "the ledger stays small")
	}
	require.NoError(t, os.RemoveAll(filepath.Join(dir, ledger.Dir)))
	assert.Equal(t, before, content(t, dir), "a finished folder needs no ledger")
}

func TestReadersNoticeNoCompaction(t *testing.T) {
	dir := t.TempDir()
	for i := range 12 {
		play(t, dir, []string{"b", "a", "c"}[i%3], 3*i, 3*i+3)
	}
	draw := func(games *selfplay.Dataset) []int {
		sampler, err := games.NewSampler(selfplay.SamplerOptions{Size: 200, Window: 50, Seed: 1})
		require.NoError(t, err)
		batch, err := sampler.Next(t.Context())
		require.NoError(t, err)
		return batch.Records
	}
	games, err := selfplay.Open(t.Context(), dir)
	require.NoError(t, err)
	defer games.Close()
	live := open(t, dir)
	drawn, snapshot := draw(games), live.Snapshot()

	require.Len(t, compact(t, dir, edit.Level(1)).Made, 1)
	briefly, cancel := context.WithTimeout(t.Context(), 30*time.Millisecond)
	defer cancel()
	require.ErrorIs(t, live.Wait(briefly, 1), context.DeadlineExceeded, "no record is new")
	require.NoError(t, games.Refresh(t.Context()))
	assert.Equal(t, drawn, draw(games))
	pinned, err := open(t, dir).Pin(t.Context(), snapshot)
	require.NoError(t, err)
	assert.Equal(t, snapshot, pinned.Snapshot())

	prune(t, dir, edit.Keep(0))
	assert.Equal(t, 144, open(t, dir).Produced())
}

func TestCompactKeepsToTheShardSize(t *testing.T) {
	dir := t.TempDir()
	roll(t, dir, "a", 0, 200)
	roll(t, dir, "b", 0, 200)
	before := content(t, dir)
	compact(t, dir, edit.ShardSize(20_000))
	shards := open(t, dir).Shards()
	assert.LessOrEqual(t, len(shards), 8)
	for _, s := range shards {
		assert.LessOrEqual(t, s.Bytes, int64(20_000))
		assert.NotContains(t, s.Path, "mixed", "a's newest records and b's oldest stay apart")
	}
	assert.Equal(t, before, content(t, dir))
	assert.Zero(t, compact(t, dir, edit.ShardSize(20_000)))
}

func TestCompactEncodesAnewOnlyOnce(t *testing.T) {
	dir := t.TempDir()
	roll(t, dir, "a", 0, 300)
	before, raw := content(t, dir), open(t, dir).Info().Bytes
	compact(t, dir, edit.Level(3))
	info := open(t, dir).Info()
	assert.Less(t, info.Bytes, raw/2)
	assert.Equal(t, 3, info.Level)
	assert.Zero(t, compact(t, dir, edit.Level(3)))

	compact(t, dir, edit.Codec("values", "delta+zstd"))
	info = open(t, dir).Info()
	assert.Equal(t, []string{"delta+zstd"}, info.Codecs["values"])
	assert.Equal(t, 3, info.Level)
	assert.Zero(t, compact(t, dir, edit.Codec("values", "delta+zstd")))

	compact(t, dir, edit.Level(0))
	assert.Equal(t, []string{"raw"}, open(t, dir).Info().Codecs["values"])
	assert.Equal(t, before, content(t, dir))

	_, err := edit.Compact(t.Context(), dir, edit.Codec("image", "zstd"))
	assert.ErrorContains(t, err, `field "image"`)
}

func TestCompactEncodesOneStoreInPlace(t *testing.T) {
	path := filepath.Join(t.TempDir(), "train.bin")
	fill(t, path, "a", 0, 300)
	require.NoError(t, os.Chmod(path, 0o600))
	before, mode := content(t, path), modeOf(t, path)
	assert.Zero(t, compact(t, path))
	result := compact(t, path, edit.Level(1))
	assert.Equal(t, []string{path}, result.Made)
	assert.Positive(t, result.Freed)
	assert.Equal(t, before, content(t, path))
	assert.Equal(t, []string{"train.bin"}, visibleFiles(t, filepath.Dir(path)))
	assert.Equal(t, mode, modeOf(t, path))
}

func modeOf(t testing.TB, path string) os.FileMode {
	info, err := os.Stat(path)
	require.NoError(t, err)
	return info.Mode()
}

func TestCompactLeavesWhatCannotShareAShard(t *testing.T) {
	dir := t.TempDir()
	fill(t, dir, "k", 0, 30, writer.Shards("a", 3000))
	fill(t, dir, "k", 25, 50, writer.Shards("b", 3000)) // a has five of its keys
	reversed := format.Schema{open(t, dir).Schema()[1], open(t, dir).Schema()[0]}
	roll(t, dir, "c", 0, 30, writer.Schema(reversed))
	before := content(t, dir)
	compact(t, dir)
	assert.Len(t, shardNames(t, dir), 3)
	assert.Equal(t, before, content(t, dir))
}

func TestCompactLeavesHeldAndNamedFiles(t *testing.T) {
	dir := t.TempDir()
	fill(t, filepath.Join(dir, "test.bin"), "t", 0, 5)
	fill(t, filepath.Join(dir, "train.bin"), "u", 0, 5)
	w, err := writer.Open(dir, kv.Append, writer.Shards("a", 3000))
	require.NoError(t, err)
	defer w.Close()
	put(t, w, "a", 0, 45)
	names := shardNames(t, dir)
	held := names[len(names)-3]

	result := compact(t, dir)
	assert.Equal(t, []string{filepath.Join(dir, held)}, result.Held)
	assert.Len(t, result.Protected, 2)
	assert.Equal(t, []string{held, "test.bin", "train.bin"}, shardNames(t, dir)[1:])

	compact(t, dir, edit.Level(1))
	assert.Equal(t, []string{held, "test.bin", "train.bin"}, shardNames(t, dir)[1:], "a user's file keeps its name")
	assert.Equal(t, 1, open(t, filepath.Join(dir, "train.bin")).Info().Level)

	put(t, w, "a", 45, 46)
	before := content(t, dir)
	compact(t, dir, edit.Force())
	assert.NotContains(t, shardNames(t, dir), "train.bin")
	assert.Equal(t, before, content(t, dir))
}

func TestARetriedGameIsStillKnown(t *testing.T) {
	dir := t.TempDir()
	play(t, dir, "a", 0, 10)
	play(t, dir, "b", 0, 10)
	live, err := selfplay.OpenWriter(t.Context(), dir, kv.Append, nim, writer.Shards("c", 2500))
	require.NoError(t, err)
	defer live.Close()
	for i := range 10 {
		_, err := live.Append(game(keyOf("c", i), 0))
		require.NoError(t, err)
	}
	old := shardNames(t, dir)
	compact(t, dir)

	_, err = live.Append(game("c0000", 0))
	assert.ErrorIs(t, err, kv.ErrKeyExists)
	restarted, err := selfplay.OpenWriter(t.Context(), dir, kv.Append, nim, writer.Shards("b", 2500))
	require.NoError(t, err)
	_, err = restarted.Append(game("b0003", 0))
	assert.ErrorIs(t, err, kv.ErrKeyExists)
	_, err = restarted.Append(game("a0003", 0))
	assert.NoError(t, err, "another writer's ids are not its own")
	require.NoError(t, restarted.Close())
	for _, name := range shardNames(t, dir) {
		assert.False(t, name[0] == 'b' && slices.Contains(old, name), "%s is used twice", name)
	}
}

func TestOptionsThatCannotApplyAreErrors(t *testing.T) {
	dir := t.TempDir()
	for want, options := range map[string][]edit.Option{
		"DryRun does not apply to Compact": {edit.DryRun()},
		"level":                            {edit.Level(10)},
		"not positive":                     {edit.ShardSize(0)},
		"nonsense":                         {edit.Codec("values", "nonsense")},
		"an option is zero":                {{}},
	} {
		_, err := edit.Compact(t.Context(), dir, options...)
		assert.ErrorContains(t, err, want)
	}
	_, err := edit.Delete(t.Context(), dir, edit.Where())
	assert.ErrorContains(t, err, "say what to delete")
	_, err = edit.Prune(t.Context(), dir)
	assert.ErrorContains(t, err, "say how many")
	_, err = edit.Compact(t.Context(), filepath.Join(dir, "absent"))
	assert.ErrorIs(t, err, os.ErrNotExist)
	assert.Zero(t, compact(t, dir))
	assert.NoDirExists(t, filepath.Join(dir, ledger.Dir), "an edit that changes nothing writes nothing")
}
