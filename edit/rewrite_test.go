package edit_test

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/larderdb/larder/edit"
	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/kv"
	"github.com/larderdb/larder/reader"
	"github.com/larderdb/larder/selfplay"
	"github.com/larderdb/larder/writer"
)

func without(list []string, part string) []string {
	return slices.DeleteFunc(slices.Clone(list), func(row string) bool { return strings.Contains(row, part) })
}

// layouts calls test with 50 records in each way that a dataset can lie on disk.
func layouts(t *testing.T, test func(t *testing.T, path string)) {
	t.Run("shards", func(t *testing.T) {
		dir := t.TempDir()
		roll(t, dir, "a", 0, 50, writer.Level(1))
		test(t, dir)
	})
	t.Run("one store", func(t *testing.T) {
		path := filepath.Join(t.TempDir(), "train.bin")
		fill(t, path, "a", 0, 50, writer.Level(1))
		test(t, path)
		assert.Equal(t, []string{"train.bin"}, visibleFiles(t, filepath.Dir(path)))
	})
	t.Run("named files", func(t *testing.T) {
		dir := t.TempDir()
		fill(t, filepath.Join(dir, "test.bin"), "a", 0, 20)
		fill(t, filepath.Join(dir, "train.bin"), "a", 20, 50)
		test(t, dir)
		assert.Equal(t, []string{"test.bin", "train.bin"}, visibleFiles(t, dir))
	})
}

func TestDelete(t *testing.T) {
	layouts(t, func(t *testing.T, path string) {
		want, sevens := content(t, path), edit.Where(reader.Where("label", "=", 7))
		result, err := edit.Delete(t.Context(), path, sevens, edit.DryRun())
		require.NoError(t, err)
		assert.Equal(t, 5, result.Records)
		assert.Equal(t, want, content(t, path))

		_, err = edit.Delete(t.Context(), path, sevens)
		require.NoError(t, err)
		want = without(want, "=7")
		assert.Equal(t, want, content(t, path))

		result, err = edit.Delete(t.Context(), path, edit.Keys("a0003", "a0007", "nothing"))
		require.NoError(t, err)
		assert.Equal(t, []string{"a0007", "nothing"}, result.Missing)
		assert.Len(t, result.Retired, 1, "only a shard with a match is rewritten")
		want = without(want, "a0003")
		assert.Equal(t, want, content(t, path))

		failure := errors.New("the function failed")
		_, err = edit.Delete(t.Context(), path, edit.Match(func(r format.Record) (bool, error) {
			if r.Key == "a0049" {
				return false, failure
			}
			return true, nil
		}))
		require.ErrorIs(t, err, failure)
		assert.Equal(t, want, content(t, path))

		_, err = edit.Delete(t.Context(), path, edit.Generation(0))
		require.ErrorContains(t, err, "no generation")
		result, err = edit.Delete(t.Context(), path, edit.Keys())
		require.NoError(t, err)
		assert.Zero(t, result.Records)

		_, err = edit.Delete(t.Context(), path, edit.Where(reader.Where("label", ">=", 0)))
		require.NoError(t, err)
		assert.Empty(t, content(t, path))
		assert.Len(t, open(t, path).Schema(), 2)
	})
}

func TestDeleteRemovesGamesWhole(t *testing.T) {
	dir := t.TempDir()
	play(t, dir, "a", 0, 40)
	compact(t, dir, edit.ShardSize(15_000))
	want := keys(t, dir)
	for _, c := range []struct {
		gone    string
		options []edit.Option
	}{
		{"a0003/", []edit.Option{edit.Keys("a0003/002")}},
		{"a0004/", []edit.Option{edit.Keys("a0004")}},
		{"a002", []edit.Option{edit.Generation(2)}},
		{"a003", []edit.Option{edit.Generation(3), edit.Where(reader.Where("mover", "=", 2))}},
	} {
		result, err := edit.Delete(t.Context(), dir, c.options...)
		require.NoError(t, err)
		assert.Empty(t, result.Missing)
		assert.Equal(t, len(want)-len(without(want, c.gone)), result.Records)
		want = without(want, c.gone)
		assert.Equal(t, want, keys(t, dir))
	}
	games, err := selfplay.Open(t.Context(), dir)
	require.NoError(t, err)
	defer games.Close()
	stats, err := games.Stats(t.Context())
	require.NoError(t, err)
	assert.Equal(t, 18, stats.Games)
}

func TestAHeldShardFailsAnEditOnlyIfItMatches(t *testing.T) {
	dir := t.TempDir()
	w, err := writer.Open(dir, kv.Append, writer.Shards("a", 3000))
	require.NoError(t, err)
	defer w.Close()
	put(t, w, "a", 0, 25)
	names := shardNames(t, dir)
	held := filepath.Join(dir, names[len(names)-1])

	result, err := edit.Delete(t.Context(), dir, edit.Keys("a0000"))
	require.NoError(t, err)
	assert.Equal(t, []string{held}, result.Held)

	result, err = edit.Delete(t.Context(), dir, edit.Keys("a0001", "a0024"))
	require.ErrorIs(t, err, kv.ErrLocked)
	assert.ErrorContains(t, err, held)
	assert.Equal(t, 1, result.Records)
	_, err = edit.Delete(t.Context(), held, edit.Keys("a0024"))
	require.ErrorIs(t, err, kv.ErrLocked)
	assert.Len(t, content(t, dir), 23)
}

func TestAWriterThatComesDuringAnEditLosesNothing(t *testing.T) {
	dir := t.TempDir()
	roll(t, dir, "a", 0, 25)
	_, err := edit.Delete(t.Context(), dir, edit.Match(func(r format.Record) (bool, error) {
		if r.Key == "a0024" {
			roll(t, dir, "a", 25, 26)
		}
		return r.Key == "a0000" || r.Key == "a0024", nil
	}))
	require.ErrorIs(t, err, kv.ErrLocked)
	assert.Equal(t, []string{"a0024=4", "a0025=5"}, content(t, dir)[23:])
	assert.Equal(t, shardNames(t, dir), visibleFiles(t, dir))
}

func TestEditsAtOnceLoseNothing(t *testing.T) {
	layouts(t, func(t *testing.T, path string) {
		var edits sync.WaitGroup
		for i := range 4 {
			edits.Go(func() {
				_, err := edit.Delete(t.Context(), path, edit.Keys(keyOf("a", i)))
				assert.NoError(t, err)
				_, err = edit.Compact(t.Context(), path, edit.Level(i%2))
				assert.NoError(t, err)
				_, err = edit.UpdateFunc(t.Context(), path, func(r format.Record) (format.Sample, error) {
					return format.Sample{"label": tensor.Scalar(r.Sample["label"].Bytes()[0] + 10)}, nil
				})
				assert.NoError(t, err)
			})
		}
		edits.Wait()
		got := content(t, path)
		assert.Len(t, got, 46)
		assert.Equal(t, "a0004=44", got[0])
	})
}

// records is a format.Source.
type records []format.Record

func (r *records) Schema() format.Schema {
	schema, _ := format.SchemaOf((*r)[0].Sample)
	return schema
}
func (r *records) Metadata() map[string]string { return nil }
func (r *records) Len() int                    { return -1 }
func (r *records) Close() error                { return nil }
func (r *records) Next() (string, format.Sample, error) {
	if len(*r) == 0 {
		return "", nil, io.EOF
	}
	next := (*r)[0]
	*r = (*r)[1:]
	return next.Key, next.Sample, nil
}

func label(key string, value int64) format.Record {
	return format.Record{Key: key, Sample: format.Sample{"label": tensor.Scalar(value)}}
}

func TestUpdate(t *testing.T) {
	layouts(t, func(t *testing.T, path string) {
		want := content(t, path)
		for cause, src := range map[string]records{
			"300":                 {label("a0001", 9), label("a0049", 300)},
			"repeats the key":     {label("a0001", 9), label("a0001", 8)},
			"has no key":          {label("", 9)},
			"not in the schema":   {{Key: "a0001", Sample: format.Sample{"lable": tensor.Scalar(1.0)}}},
			`"values"`:            {{Key: "a0001", Sample: format.Sample{"values": tensor.New([]int32{1})}}},
			`key "a0001": field `: {{Key: "a0001", Sample: format.Sample{"label": tensor.Scalar(0.5)}}},
		} {
			_, err := edit.Update(t.Context(), path, &src)
			require.ErrorContains(t, err, cause)
			require.Equal(t, want, content(t, path))
		}
		result, err := edit.Update(t.Context(), path, &records{label("a0049", 200), label("other", 1), label("a0001", 100), label("a0002", 0)})
		require.NoError(t, err)
		assert.Equal(t, 3, result.Records)
		assert.Equal(t, []string{"other"}, result.Missing)
		want[1], want[2], want[49] = "a0001=100", "a0002=0", "a0049=200"
		assert.Equal(t, want, content(t, path))
	})
}

func TestUpdateFuncSeesEachChosenRecordOnce(t *testing.T) {
	dir := t.TempDir()
	roll(t, dir, "a", 0, 50)
	var seen []string
	result, err := edit.UpdateFunc(t.Context(), dir, func(r format.Record) (format.Sample, error) {
		if seen = append(seen, r.Key); r.Key != "a0013" {
			return nil, nil
		}
		return label("", 99).Sample, nil
	}, edit.Where(reader.Where("label", "=", 3)))
	require.NoError(t, err)
	assert.Equal(t, []string{"a0003", "a0013", "a0023", "a0033", "a0043"}, seen)
	assert.Len(t, result.Retired, 1)
	assert.Contains(t, content(t, dir), "a0013=99")
}

func TestUpdateGivesGamesNewTargetsAndKeepsThemSound(t *testing.T) {
	dir := t.TempDir()
	play(t, dir, "a", 0, 5)
	update := func(key string, fields format.Sample) error {
		_, err := edit.Update(t.Context(), dir, &records{{Key: key, Sample: fields}})
		return err
	}
	policy := func(moves []uint32, weights ...float32) format.Sample {
		return format.Sample{"policy_index": tensor.New(moves), "policy_value": tensor.New(weights)}
	}
	for cause, fields := range map[string]format.Sample{
		"2 moves":            {"policy_value": tensor.New([]float32{1})},
		"outside the policy": policy([]uint32{3}, 1),
		"twice":              policy([]uint32{1, 1}, 0.5, 0.5),
		"sums to 2":          policy([]uint32{1}, 2),
		"and generation":     {"game": tensor.New(make([]int64, 6))},
		"game_length":        {"scalars": tensor.New(make([]float32, 26))},
	} {
		assert.ErrorContains(t, update("a0002/000", fields), cause)
	}
	assert.ErrorContains(t, update("a0002", policy([]uint32{1}, 1)), "id of a game")
	require.NoError(t, update("a0002/001", policy([]uint32{0, 1, 2}, 0.25, 0.25, 0.5)))

	games, err := selfplay.Open(t.Context(), dir)
	require.NoError(t, err)
	defer games.Close()
	stored, err := games.Game("a0002")
	require.NoError(t, err)
	assert.Equal(t, []float32{0.25, 0.25, 0.5}, stored.Positions[1].Policy)
	assert.NoError(t, games.ExportKZero(t.Context(), filepath.Join(t.TempDir(), "set"), false))
}

func TestAnEditCopiesNoDamage(t *testing.T) {
	dir := t.TempDir()
	roll(t, dir, "a", 0, 40)
	names := shardNames(t, dir)
	path := filepath.Join(dir, names[1])
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	data[len(data)/2] ^= 1
	require.NoError(t, os.WriteFile(path, data, 0o666))

	_, err = edit.Compact(t.Context(), dir)
	require.ErrorIs(t, err, kv.ErrCorrupt)
	_, err = edit.Delete(t.Context(), dir, edit.Where(reader.Where("label", "=", 1)))
	require.ErrorIs(t, err, kv.ErrCorrupt)
	assert.Equal(t, names, visibleFiles(t, dir))
}
