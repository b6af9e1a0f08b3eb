package mirror_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/larderdb/larder/cmd/larder/internal/mirror"
	"github.com/larderdb/larder/edit"
	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/tensor"
	rt "github.com/larderdb/larder/internal/test/remotetest"
	"github.com/larderdb/larder/kv"
	"github.com/larderdb/larder/reader"
	"github.com/larderdb/larder/writer"
)

// write appends records to the source, two to a shard.
func write(t *testing.T, name string, from, to int) {
	w, err := writer.Open(url, kv.Append, writer.Shards(name, 0))
	require.NoError(t, err)
	for i := from; i < to; i++ {
		require.NoError(t, w.Put(fmt.Sprint(name, i), format.Sample{"n": tensor.Scalar(int64(i))}))
		if i%2 == 1 {
			require.NoError(t, w.Flush())
		}
	}
	require.NoError(t, w.Close())
}

func keysAt(t *testing.T, path string) (keys []string) {
	d, err := reader.Open(path)
	require.NoError(t, err)
	defer d.Close()
	for record, err := range d.Scan("") {
		require.NoError(t, err)
		keys = append(keys, record.Key)
	}
	return keys
}

func syncOnce(t *testing.T, folder string) mirror.Result {
	t.Helper()
	result, err := mirror.Sync(t.Context(), url, folder, mirror.Options{})
	require.NoError(t, err)
	return result
}

func TestMirrorFollowsEdits(t *testing.T) {
	rt.NewMock(t)
	folder := t.TempDir()
	write(t, "a", 0, 6)
	write(t, "b", 0, 4)
	syncOnce(t, folder)
	live, err := reader.Open(folder)
	require.NoError(t, err)
	defer live.Close()
	follows := func(_ edit.Result, err error) {
		t.Helper()
		require.NoError(t, err)
		before := live.Len()
		want := keysAt(t, url)

		// A reader of the mirror sees the old records or the new.
		done := make(chan struct{})
		go func() {
			defer close(done)
			_, err := mirror.Sync(t.Context(), url, folder, mirror.Options{})
			assert.NoError(t, err)
		}()
		for running := true; running; {
			select {
			case <-done:
				running = false
			default:
			}
			require.NoError(t, live.Refresh(t.Context()))
			require.Contains(t, []int{before, len(want)}, live.Len())
		}
		require.Equal(t, want, keysAt(t, folder))
		require.Zero(t, syncOnce(t, folder))
	}

	follows(edit.Delete(t.Context(), url, edit.Keys("a1", "b2")))
	write(t, "a", 6, 8) // which the mirror gets only within the output
	follows(edit.Compact(t.Context(), url))
	follows(edit.Delete(t.Context(), url, edit.Keys("a7")))
	require.Equal(t, 12, live.Produced())

	fresh := t.TempDir()
	syncOnce(t, fresh)
	require.Equal(t, keysAt(t, url), keysAt(t, fresh))
}

func TestEditedMirrorGetsNoRecordTwice(t *testing.T) {
	rt.NewMock(t)
	folder := t.TempDir()
	write(t, "a", 0, 6)
	syncOnce(t, folder)
	_, err := edit.Compact(t.Context(), folder)
	require.NoError(t, err)
	write(t, "a", 6, 8)
	require.Equal(t, 1, syncOnce(t, folder).Shards)

	_, err = edit.Compact(t.Context(), url)
	require.NoError(t, err)
	_, err = mirror.Sync(t.Context(), url, folder, mirror.Options{})
	require.ErrorContains(t, err, "an edit of the mirror")
	require.Equal(t, keysAt(t, url), keysAt(t, folder))
}
