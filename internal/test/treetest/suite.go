package treetest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"testing"

	"github.com/larderdb/larder/internal/store"
	"github.com/larderdb/larder/internal/sys/vfs"
	"github.com/larderdb/larder/kv"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// Run runs the shared tests on a registered backend.
func Run(t *testing.T, backend string) {
	for _, test := range []struct {
		name string
		run  func(*testing.T, *Subject)
	}{
		{"Intact", testIntact},
		{"RepeatAfterRisingKeys", testRepeatAfterRisingKeys},
		{"DamagedValue", testDamagedValue},
		{"DamagedKey", testDamagedKey},
		{"CutUnderReader", testCutUnderReader},
		{"ReadOnlyFolder", testReadOnlyFolder},
		{"InterruptedCreation", testInterruptedCreation},
		{"OverwriteSparesOtherFiles", testOverwriteSparesOtherFiles},
		{"OverwriteUnderReader", testOverwriteUnderReader},
		{"OverwriteKeepsPermissions", testOverwriteKeepsPermissions},
		{"WorkingDirectory", testWorkingDirectory},
		{"OtherNames", testOtherNames},
		{"NotAStore", testNotAStore},
		{"LongKeylessLoad", testLongKeylessLoad},
	} {
		t.Run(test.name, func(t *testing.T) { test.run(t, New(t, backend, Records(300, 5000))) })
	}
}

// RequireIntact fails the test unless the checked store is all there.
func (s *Subject) RequireIntact() {
	s.T.Helper()
	out, err := s.Examine()
	require.NoError(s.T, err)
	require.Equal(s.T, Outcome{Salvaged: len(s.Records)}, out)
}

// Spoil changes the last byte of text, wherever the store's files have it.
func (s *Subject) Spoil(text []byte) {
	spoiled, found := bytes.Clone(text), false
	spoiled[len(text)-1] ^= 0x40
	for path, content := range s.Files() {
		found = found || bytes.Contains(content, text)
		require.NoError(s.T, os.WriteFile(path, bytes.ReplaceAll(content, text, spoiled), 0o666))
	}
	require.True(s.T, found)
}

func testIntact(t *testing.T, s *Subject) {
	w := s.Writer(true)
	reserved, err := w.Reserved()
	require.NoError(t, err)
	assert.Equal(t, s.Records[:1], reserved)
	assert.Equal(t, 300, w.Len())
	for key, want := range map[string]bool{"key-0200": true, "key-02": false, "z": false, "": false, kv.ReservedPrefix + "schema": true} {
		has, err := w.Has([]byte(key))
		require.NoError(t, err)
		assert.Equal(t, want, has, key)
	}
	require.NoError(t, w.Close())
	s.RequireIntact()

	stop := errors.New("stop")
	info, err := s.Walk(t.Context(), s.Path, kv.ReadOptions{}, func(store.Piece) error { return stop })
	assert.Same(t, stop, err)
	assert.Equal(t, w.Info().ID, info.ID)
	ctx, cancel := context.WithCancel(t.Context())
	_, err = s.Walk(ctx, s.Path, kv.ReadOptions{}, func(store.Piece) error { cancel(); return nil })
	assert.ErrorIs(t, err, context.Canceled)
}

// A writer keeps no filter while keys rise, and must still know each of them.
func testRepeatAfterRisingKeys(t *testing.T, s *Subject) {
	w, err := s.Write(true).OpenWriter(t.Context(), s.Path, kv.Append, kv.WriteOptions{})
	require.NoError(t, err)
	defer w.Close()
	require.NoError(t, errors.Join(w.Write([]byte("m"), nil), w.Flush(), w.Write([]byte("p"), nil)))
	require.NoError(t, errors.Join(w.Write([]byte("n"), nil), w.Write([]byte("l"), nil), w.Write([]byte("z"), nil)))
	for range 2 {
		for _, key := range []string{"key-0200", "l", "m", "n", "p", "z"} {
			assert.ErrorIs(t, w.Write([]byte(key), nil), kv.ErrKeyExists, key)
		}
		require.NoError(t, w.Flush())
	}
}

func testDamagedValue(t *testing.T, s *Subject) {
	victim := s.Write(true).Records[150]
	s.Spoil(victim.Value)
	r := s.Reader()
	_, err := r.Get(victim.Key)
	var damage *kv.CorruptError
	require.ErrorAs(t, err, &damage)
	assert.Equal(t, string(victim.Key), damage.Key)
	assert.Contains(t, damage.Path, s.Path)
	_, err = r.Get(s.Records[280].Key)
	assert.NoError(t, err)

	out, err := s.Examine()
	require.NoError(t, err)
	assert.Greater(t, out.Salvaged, len(s.Records)-40, "at most a block is lost")
}

func testDamagedKey(t *testing.T, s *Subject) {
	victim := s.Write(true).Records[150]
	if s.Name == store.Badger { // it stores only the end of a key
		s.Spoil(victim.Value)
	} else {
		s.Spoil(victim.Key)
	}
	r := s.Reader()
	_, err := r.Get(victim.Key)
	require.ErrorIs(t, err, kv.ErrCorrupt, "not ErrNotFound")
	require.NoError(t, r.Close())
	before := s.Files()
	_, err = s.OpenWriter(t.Context(), s.Path, kv.Append, kv.WriteOptions{})
	require.ErrorIs(t, err, kv.ErrCorrupt)
	assert.Equal(t, before, s.Files())
}

func testCutUnderReader(t *testing.T, s *Subject) {
	s.Records = Records(60, 1<<20+1)
	r := s.Write(true).Reader()
	_, err := r.At(0)
	require.NoError(t, err)
	for _, path := range slices.Backward(slices.Sorted(maps.Keys(s.Files()))) {
		if err := os.Truncate(path, 0); runtime.GOOS != "windows" {
			require.NoError(t, err)
		}
		_, err := s.ExamineReader(r)
		require.NoError(t, err, path)
	}
	_, err = r.At(30)
	assert.Equal(t, runtime.GOOS != "windows", errors.Is(err, kv.ErrCorrupt), "%v", err)
	assert.NoError(t, r.Close())
}

func testReadOnlyFolder(t *testing.T, s *Subject) {
	s = s.Write(true).Copy()
	list := func() (names []string) {
		require.NoError(t, filepath.Walk(filepath.Dir(s.Path), func(path string, info os.FileInfo, err error) error {
			if err != nil {
				return err
			}
			names = append(names, fmt.Sprint(path, info.Size(), info.ModTime()))
			t.Cleanup(func() { _ = os.Chmod(path, 0o755) })
			return os.Chmod(path, info.Mode()&^0o222)
		}))
		return names
	}
	before := list()
	s.RequireIntact()
	assert.Equal(t, before, list())
}

func testInterruptedCreation(t *testing.T, s *Subject) {
	require.NoError(t, os.Mkdir(s.Path+vfs.DraftSuffix, 0o777))
	require.NoError(t, os.WriteFile(filepath.Join(s.Path+vfs.DraftSuffix, "MANIFEST"), []byte("half"), 0o666))
	require.NoError(t, os.Mkdir(s.Path, 0o777))
	s.Write(true).RequireIntact()
	entries, err := os.ReadDir(filepath.Dir(s.Path))
	require.NoError(t, err)
	assert.Len(t, entries, 1)
}

func testOverwriteSparesOtherFiles(t *testing.T, s *Subject) {
	for _, names := range [][]string{{"data.mdb", "notes.txt"}, {"MANIFEST", "000001.sst/x"}, {"LOCK"}} {
		dir := t.TempDir()
		for _, name := range names {
			require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o777))
			require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte("x"), 0o666))
		}
		_, err := s.OpenWriter(t.Context(), dir, kv.Create, kv.WriteOptions{Overwrite: true})
		require.ErrorContains(t, err, "will not overwrite")
		for _, name := range names {
			assert.FileExists(t, filepath.Join(dir, name))
		}
	}
}

func (s *Subject) overwrite() error {
	w, err := s.OpenWriter(s.T.Context(), s.Path, kv.Create, kv.WriteOptions{Overwrite: true})
	if err != nil {
		return err
	}
	return w.Close()
}

func testOverwriteUnderReader(t *testing.T, s *Subject) {
	r := s.Write(true).Reader()
	if err := s.overwrite(); runtime.GOOS != "windows" { // which does not move open files
		require.NoError(t, err)
		assert.Zero(t, s.Reader().Len())
	}
	noticed, err := s.ExamineReader(r)
	require.NoError(t, err)
	assert.False(t, noticed, "the reader keeps the old store")
}

func testOverwriteKeepsPermissions(t *testing.T, s *Subject) {
	mode := func() os.FileMode {
		info, err := os.Stat(s.Path)
		require.NoError(t, err)
		return info.Mode()
	}
	s.Write(true)
	require.NoError(t, os.Chmod(s.Path, mode()&^0o077))
	private := mode()
	require.NoError(t, s.overwrite())
	assert.Equal(t, private, mode())
}

func testWorkingDirectory(t *testing.T, s *Subject) {
	t.Chdir(t.TempDir())
	_, err := s.OpenWriter(t.Context(), ".", kv.Create, kv.WriteOptions{})
	assert.ErrorContains(t, err, "working directory")
	s.Path = "inside"
	s.Write(true).RequireIntact()
}

func testOtherNames(t *testing.T, s *Subject) {
	w := s.Writer(true)
	names := []string{s.Path + string(filepath.Separator)}
	if link := s.Path + "-link"; os.Symlink(s.Path, link) == nil {
		names = append(names, link)
	}
	if s.Name == store.LMDB {
		names = append(names, filepath.Join(s.Path, "data.mdb"))
	}
	for _, name := range names {
		_, err := s.OpenWriter(t.Context(), name, kv.Create, kv.WriteOptions{Overwrite: true})
		assert.ErrorIs(t, err, kv.ErrLocked, name)
	}
	require.NoError(t, w.Close())
	s.RequireIntact()
	_, err := s.OpenWriter(t.Context(), "s3://bucket/store", kv.Create, kv.WriteOptions{})
	assert.ErrorContains(t, err, "local paths only")
}

func testNotAStore(t *testing.T, s *Subject) {
	content := bytes.Repeat([]byte("some other file\n"), 1000)
	require.NoError(t, os.WriteFile(s.Path, content, 0o666))
	for _, path := range []string{s.Path, filepath.Dir(s.Path)} {
		_, err := s.OpenReader(t.Context(), path, kv.ReadOptions{})
		assert.ErrorContains(t, err, path)
		_, err = s.OpenWriter(t.Context(), path, kv.Append, kv.WriteOptions{})
		assert.ErrorContains(t, err, path)
	}
	entries, err := os.ReadDir(filepath.Dir(s.Path))
	require.NoError(t, err)
	assert.Len(t, entries, 1)
	assert.Equal(t, content, s.Files()[s.Path])
}

// The reserved records sort after the keyless ones, and must not leave pages half full.
func testLongKeylessLoad(t *testing.T, s *Subject) {
	const n, size = 20_000, 780
	w, err := s.OpenWriter(t.Context(), s.Path, kv.Create, kv.WriteOptions{Checked: true, BufferSize: 2 << 20})
	require.NoError(t, err)
	defer w.Close()
	s.Records = s.Records[:1]
	for i := range n {
		s.Records = append(s.Records, kv.Record{Value: fmt.Appendf(nil, "%*d", size, i)})
	}
	for _, r := range s.Records {
		require.NoError(t, w.Write(r.Key, r.Value))
	}
	require.NoError(t, w.Close())
	s.RequireIntact()
	assert.Less(t, s.Reader().Info().Bytes, int64(n*size*135/100))
}

// Contents returns the values of a store's records, by key.
func Contents(t *testing.T, r kv.Reader) map[string]string {
	t.Helper()
	contents := map[string]string{}
	for record, err := range r.Scan(nil) {
		require.NoError(t, err)
		contents[string(record.Key)] = string(record.Value)
	}
	require.Len(t, contents, r.Len())
	return contents
}
