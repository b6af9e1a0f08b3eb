package replay_test

import (
	"errors"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/kv"
	"github.com/larderdb/larder/replay"
	"github.com/larderdb/larder/writer"
)

func TestEpisodesComeBackAndCopyWhole(t *testing.T) {
	b := newBuffer(t, 3, 1, 1001, 2, 5)
	path := filepath.Join(t.TempDir(), "copy.bin")
	w, err := replay.OpenWriter(t.Context(), path, kv.Create)
	require.NoError(t, err)
	d := open(t, b.dir)
	for _, i := range []int{3, 4, 0, 2, 1} {
		e, err := d.Episode(b.all[i].id())
		require.NoError(t, err)
		_, err = w.Append(e)
		require.NoError(t, err)
	}
	assert.Equal(t, d.Schema(), w.Schema())
	require.NoError(t, w.Close())

	count := 0
	for got, err := range open(t, path).Episodes(t.Context()) {
		require.NoError(t, err)
		want := b.all[count].episode()
		assert.True(t, want.Steps["note"].Values.Equal(got.Steps["note"].Values))
		assert.True(t, slices.Equal(list(b.all[count].code(0)), values[int32](t, got.Steps["list"].Rows[0])))
		want.Steps, got.Steps = nil, nil
		assert.Equal(t, want, got)
		count++
	}
	assert.Equal(t, 5, count)
	_, err = d.Episode("e9")
	assert.ErrorIs(t, err, kv.ErrNotFound)

	stats, err := d.Stats(t.Context())
	require.NoError(t, err)
	at := func(seconds int64) time.Time { return time.Unix(seconds, 0).UTC() }
	require.Len(t, stats, 2)
	assert.InDelta(t, 3600, stats[0].PerHour, 1e-6)
	assert.Equal(t, replay.Stats{Generation: 1, Episodes: 1, Steps: 5, Terminal: 1, First: at(5), Last: at(5)}, stats[1])
}

func TestBadEpisodesAreRefusedWhole(t *testing.T) {
	b := newBuffer(t, 2)
	for want, spoil := range map[string]func(*replay.Episode){
		"is already stored": func(e *replay.Episode) { e.ID = "e0" },
		`must not contain`:  func(e *replay.Episode) { e.ID = "a/b" },
		"unequal lengths":   func(e *replay.Episode) { e.Steps["obs"] = writer.Column{Values: tensor.New([]int32{1})} },
		`"obs": got int8`:   func(e *replay.Episode) { e.Steps["obs"] = writer.Column{Values: tensor.New([]int8{1, 2})} },
		"is reserved":       func(e *replay.Episode) { e.Steps["_episode"] = e.Steps["obs"] },
		"has no steps":      func(e *replay.Episode) { e.Steps = writer.Columns{"obs": {Values: tensor.New([]int32{})}} },
		"no fields":         func(e *replay.Episode) { e.Steps = nil },
		"between the years": func(e *replay.Episode) { e.Time = time.Unix(1<<40, 0) },
	} {
		e := toy{number: 2, steps: 2}.episode()
		spoil(&e)
		_, err := b.writers[0].Append(e)
		assert.ErrorContains(t, err, want)
	}
	b.add(1, 1)
	assert.Equal(t, 4, open(t, b.dir).Len())
}

func TestALaterLayoutIsRefused(t *testing.T) {
	b := newBuffer(t, 2)
	require.NoError(t, b.writers[0].Close())
	path := filepath.Join(b.dir, "b-000001.bin")
	w, err := writer.Open(path, kv.Append, writer.Metadata(map[string]string{"replay": `{"version":2}`}))
	require.NoError(t, errors.Join(err, w.Close()))
	_, err = replay.Open(t.Context(), b.dir)
	assert.ErrorIs(t, err, kv.ErrVersion)
	_, err = replay.OpenWriter(t.Context(), path, kv.Append)
	assert.ErrorIs(t, err, kv.ErrVersion)
}
