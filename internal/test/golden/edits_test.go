package golden

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/larderdb/larder/edit"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/dataset/ledger"
	"github.com/larderdb/larder/internal/dataset/shards"
	"github.com/larderdb/larder/internal/test/simfs"
	"github.com/larderdb/larder/internal/test/testenv"
	"github.com/larderdb/larder/kv"
	"github.com/larderdb/larder/reader"
	"github.com/larderdb/larder/writer"
)

var writeEditsTo = flag.String("write-edits", "", "write the golden folders of the ledger and lineage to this folder")

// editedFolders has the field n of each folder's records. All began as 0 to 7, and were
// compacted. Then 5 and 6 were to be deleted.
var editedFolders = map[string][]uint8{
	"claimed":   {0, 1, 2, 3, 4, 5, 6, 7},
	"committed": {0, 1, 2, 3, 4, 7},
	"finished":  {0, 1, 2, 3, 4, 7},
}

func TestEditedFolders(t *testing.T) {
	if *writeEditsTo != "" {
		writeEditedFolders(t, *writeEditsTo)
	}
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS(filepath.Join(testenv.Root(), "testdata", "golden", "v2", "edits"))))
	var snapshot reader.Snapshot // from before the compaction
	readJSON(t, filepath.Join(dir, "snapshot.json"), &snapshot)

	for name, want := range editedFolders {
		for range 2 {
			d, err := reader.Open(filepath.Join(dir, name))
			require.NoError(t, err)
			require.Equal(t, want, numbersIn(t, d), name)
			require.Equal(t, 8, d.Produced(), name)
			pinned, err := d.Pin(t.Context(), reader.Snapshot{snapshot[4], snapshot[1]})
			require.NoError(t, err)
			require.Equal(t, []uint8{4, 1}, numbersIn(t, pinned), name)
			if _, err = d.Pin(t.Context(), snapshot); len(want) < 8 {
				require.ErrorIs(t, err, reader.ErrSnapshot, name)
			}
			require.NoError(t, d.Close())

			// The next edit finishes or undoes the one that died.
			_, err = edit.Compact(t.Context(), filepath.Join(dir, name))
			require.NoError(t, err)
		}
	}
}

func numbersIn(t *testing.T, d *reader.Dataset) (numbers []uint8) {
	for r, err := range d.Scan("") {
		require.NoError(t, err)
		numbers = append(numbers, r.Sample["n"].Bytes()[0])
	}
	return numbers
}

func writeEditedFolders(t *testing.T, dir string) {
	start := simfs.New(1)
	folder := start.Root + "/folder"
	for n, name := range strings.Fields("a a a b b b train.bin train.bin") {
		path, options := folder, []writer.Option{writer.Shards(name, 1)}
		if name == "train.bin" {
			path, options = folder+"/"+name, nil
		}
		w, err := writer.Open(path, kv.Append, options...)
		require.NoError(t, err)
		require.NoError(t, w.Put(fmt.Sprint(n), writer.Sample{"n": tensor.Scalar(uint8(n))}))
		require.NoError(t, w.Close())
	}
	d, err := reader.Open(folder)
	require.NoError(t, err)
	defer d.Close()
	require.NoError(t, os.MkdirAll(dir, 0o777))
	writeJSON(t, filepath.Join(dir, "snapshot.json"), d.Snapshot())
	_, err = edit.Compact(t.Context(), folder)
	require.NoError(t, err)

	// Each folder is what the first crash in that state of the ledger leaves.
	saved := map[string]bool{}
	for n := 1; !saved["finished"]; n++ {
		disk := start.Clone(1)
		disk.Inject(simfs.Halt, n)
		_, failure := edit.Delete(t.Context(), disk.Root+"/folder", edit.Keys("5", "6"))
		disk.Restart()
		f, err := shards.OpenFolder(t.Context(), disk.Root+"/folder")
		require.NoError(t, err)
		l, err := f.Ledger(t.Context())
		require.NoError(t, err)
		if name := stateOf(l, failure); name != "" && !saved[name] {
			saved[name] = true
			for file, data := range disk.Files() {
				if path := filepath.Join(dir, name, strings.TrimPrefix(file, "/folder")); !strings.HasSuffix(file, ".index") {
					require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o777))
					require.NoError(t, os.WriteFile(path, data, 0o666))
				}
			}
		}
	}
}

func stateOf(l ledger.Ledger, failure error) string {
	switch {
	case failure == nil:
		return "finished"
	case l.Edit == nil || l.Edit.Inputs == nil:
		return ""
	case l.Edit.Committed:
		return "committed"
	}
	return "claimed"
}
