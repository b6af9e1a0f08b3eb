package edit_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/larderdb/larder/edit"
	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/kv"
	"github.com/larderdb/larder/reader"
	"github.com/larderdb/larder/replay"
	"github.com/larderdb/larder/writer"
)

func prune(t testing.TB, dir string, options ...edit.Option) edit.Result {
	t.Helper()
	result, err := edit.Prune(t.Context(), dir, options...)
	require.NoError(t, err)
	return result
}

func setAge(t testing.TB, path string, hours int) {
	require.NoError(t, os.Chtimes(path, time.Time{}, time.Now().Add(-time.Duration(hours)*time.Hour)))
}

func TestSerialsOutrankTimes(t *testing.T) {
	for name, age := range map[string]func(i int) int{
		"copied backwards": func(i int) int { return i },
		"once years ahead": func(i int) int { return -50_000 * max(2-i, 0) },
	} {
		dir := t.TempDir()
		roll(t, dir, "a", 0, 100)
		all := content(t, dir)
		for i, shard := range shardNames(t, dir) {
			setAge(t, filepath.Join(dir, shard), age(i))
		}
		compact(t, dir, edit.ShardSize(8000))
		prune(t, dir, edit.Keep(30))
		left := content(t, dir)
		assert.True(t, len(left) >= 30 && len(left) < 55, "%s: %d are left", name, len(left))
		assert.Equal(t, all[100-len(left):], left, name)
	}
}

func TestEpisodesOfAClockThatWasAheadGoFirst(t *testing.T) {
	dir := t.TempDir()
	w, err := replay.OpenWriter(t.Context(), dir, kv.Append, writer.Shards("actor", 1))
	require.NoError(t, err)
	for i, years := range []int{5, 5, 0, 0, 0} {
		steps := writer.Columns{"reward": {Values: tensor.New([]float32{0, float32(i)})}}
		_, err := w.Append(replay.Episode{ID: keyOf("e", i), Time: time.Now().AddDate(years, 0, 0), Steps: steps})
		require.NoError(t, err)
	}
	require.NoError(t, w.Close())
	_, err = edit.Delete(t.Context(), dir, edit.Where(reader.Where("reward", "=", 3)))
	require.NoError(t, err)
	prune(t, dir, edit.Keep(4))
	assert.Equal(t, []string{"e0002/000", "e0002/001", "e0004/000", "e0004/001"}, keys(t, dir))
}

func TestEditsLeaveRecordsAsOldAsTheyWere(t *testing.T) {
	dir := t.TempDir()
	roll(t, dir, "old", 0, 30)
	roll(t, dir, "new", 0, 5)
	for _, shard := range shardNames(t, dir) {
		setAge(t, filepath.Join(dir, shard), map[byte]int{'o': 2, 'n': 1}[shard[0]])
	}
	compact(t, dir, edit.ShardSize(7000))
	_, err := edit.Delete(t.Context(), dir, edit.Match(func(r format.Record) (bool, error) { return r.Key[0] == 'o' && r.Key[6] == '5', nil }))
	require.NoError(t, err)
	prune(t, dir, edit.Keep(5))
	assert.Equal(t, []string{"new-000001.bin"}, shardNames(t, dir))
}

func TestPruneNeedsForceForNamedFiles(t *testing.T) {
	dir := t.TempDir()
	train := filepath.Join(dir, "train.bin")
	fill(t, train, "t", 0, 20)
	setAge(t, train, 1)
	fill(t, filepath.Join(dir, "test.bin"), "u", 0, 20)
	_, err := edit.Prune(t.Context(), dir, edit.Keep(10))
	require.ErrorContains(t, err, "--force")
	assert.ErrorContains(t, err, train)

	roll(t, dir, "a", 0, 50)
	result := prune(t, dir, edit.Keep(10))
	assert.NotEmpty(t, result.Retired)
	assert.Len(t, result.Protected, 2)
	assert.FileExists(t, train)
	prune(t, dir, edit.Keep(10), edit.Force())
	assert.NoFileExists(t, train)
}

func TestPruneToABudget(t *testing.T) {
	dir := t.TempDir()
	play(t, dir, "b", 0, 20)
	play(t, dir, "a", 0, 20)
	used := func() (total int64) {
		for _, name := range shardNames(t, dir) {
			for _, file := range []string{name, name + ".index"} {
				if info, err := os.Stat(filepath.Join(dir, file)); err == nil {
					total += info.Size()
				}
			}
		}
		return total
	}
	full, count := used(), len(shardNames(t, dir))
	assert.Empty(t, prune(t, dir, edit.KeepBytes(full)).Retired)
	assert.Empty(t, prune(t, dir, edit.KeepBytes(1), edit.Keep(160)).Retired)

	dry := prune(t, dir, edit.KeepBytes(full/3), edit.DryRun())
	assert.Equal(t, full, used())
	assert.Equal(t, dry, prune(t, dir, edit.KeepBytes(full/3)))
	assert.LessOrEqual(t, used(), full/3)
	assert.Greater(t, used(), full/3-2*full/int64(count))
	left := keys(t, dir)
	assert.Equal(t, "a0019/003", left[len(left)-1])
	assert.False(t, slices.ContainsFunc(left, func(key string) bool { return strings.HasPrefix(key, "b") }))
}

func TestPruneKeepsExactlyTheShardsOfTheWindow(t *testing.T) {
	dir := t.TempDir()
	var byAge []string
	for i := range 24 {
		name := []string{"b", "a", "c", "a"}[i%4]
		play(t, dir, name, i, i+1)
		byAge = append(byAge, slices.Repeat([]string{keyOf(name, i)}, 4)...)
	}
	compact(t, dir, edit.ShardSize(7000))
	d := open(t, dir)
	for keep := 0; keep < 100; keep += 3 {
		var want []string
		for _, s := range d.Shards() {
			key, err := d.Key(s.Start + s.Records - 1)
			require.NoError(t, err)
			if !slices.Contains(byAge[max(len(byAge)-keep, 0):], key[:5]) {
				want = append(want, s.Path)
			}
		}
		assert.Equal(t, want, prune(t, dir, edit.Keep(keep), edit.DryRun()).Retired, "keep %d", keep)
	}
}
