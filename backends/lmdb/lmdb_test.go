//go:build lmdb && cgo

package lmdb_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/larderdb/larder/backends/lmdb"
	"github.com/larderdb/larder/backends/lmdb/internal/bare"
	"github.com/larderdb/larder/check"
	"github.com/larderdb/larder/internal/store"
	"github.com/larderdb/larder/internal/test/testenv"
	"github.com/larderdb/larder/internal/test/treetest"
	"github.com/larderdb/larder/kv"
	"github.com/larderdb/larder/kv/kvtest"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestConformance(t *testing.T) {
	kvtest.Run(t, kvtest.Backend{OpenReader: lmdb.OpenReader, OpenWriter: lmdb.OpenWriter})
}

func TestTree(t *testing.T) { treetest.Run(t, store.LMDB) }

func TestChangedBytes(t *testing.T) {
	treetest.New(t, store.LMDB, treetest.Records(60, 5000)).Write(true).ChangeBytes(1000)
}

func FuzzFile(f *testing.F) {
	treetest.Fuzz(f, treetest.New(f, store.LMDB, treetest.Records(60, 5000)).Write(true))
}

// A meta page has no checksum, and other values of these fields lead to states that were once valid.
func TestNoSilentRollback(t *testing.T) {
	const root, commit = 128, 144
	s := treetest.New(t, store.LMDB, treetest.Records(100, 5000)).Write(true)
	path := filepath.Join(s.Path, "data.mdb")
	intact := s.Files()[path]
	for _, at := range []int{root, commit, os.Getpagesize() + root, os.Getpagesize() + commit} {
		for value := range uint64(len(intact) / os.Getpagesize()) {
			changed := bytes.Clone(intact)
			binary.NativeEndian.PutUint64(changed[at:], value)
			treetest.Rewrite(t, path, changed)
			out, err := s.Examine()
			require.NoError(t, err, "%d at %d", value, at)
			require.Equal(t, len(s.Records), out.Salvaged)
		}
	}
}

func TestReadsSinga(t *testing.T) {
	content, err := os.ReadFile(testenv.Shared(t, "singa/lmdb/data.mdb"))
	require.NoError(t, err)
	want := map[string]string{}
	for i := range 100 {
		value := make([]byte, 1+i*37%300)
		for j := range value {
			value[j] = byte(i*7 + j*13)
		}
		want[fmt.Sprintf("%08d", i)] = string(value)
	}
	dir := t.TempDir()
	for _, name := range []string{"data.mdb", "single.mdb"} {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), content, 0o666))
	}
	for _, name := range []string{"", "data.mdb", "single.mdb"} {
		r, err := lmdb.OpenReader(filepath.Join(dir, name), kv.ReadOptions{})
		require.NoError(t, err)
		defer r.Close()
		assert.Equal(t, want, treetest.Contents(t, r))
	}
}

func run(t *testing.T, input, program string, args ...string) string {
	cmd := exec.Command(testenv.Program(t, program), args...)
	cmd.Stdin = strings.NewReader(input)
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", out)
	return string(out)
}

func TestToolsReadWhatItWrites(t *testing.T) {
	s := treetest.New(t, store.LMDB, treetest.Records(300, 5000)[101:]).Write(false)
	want := "HEADER=END\n"
	for _, r := range s.Records {
		want += fmt.Sprintf(" %x\n %x\n", r.Key, r.Value)
	}
	assert.Contains(t, run(t, "", "mdb_dump", s.Path), want+"DATA=END")

	s = treetest.New(t, store.LMDB, treetest.Records(300, 5000)).Write(true)
	compacted := t.TempDir()
	run(t, "", "mdb_copy", "-c", s.Path, compacted)
	s.Path = compacted
	s.RequireIntact()
}

func TestUnsupportedDatabases(t *testing.T) {
	for header, want := range map[string]string{"database=inner": "named database", "dupsort=1": "repeated keys"} {
		path := t.TempDir()
		run(t, "VERSION=3\nformat=print\ntype=btree\n"+header+"\nHEADER=END\n a\n 1\nDATA=END\n", "mdb_load", path)
		_, err := lmdb.OpenReader(path, kv.ReadOptions{})
		assert.ErrorIs(t, err, errors.ErrUnsupported)
		assert.ErrorContains(t, err, want)
	}
}

// grow adds 80 MB to a store, in several commits.
func grow(path string) error {
	w, err := lmdb.OpenWriter(path, kv.Append, kv.WriteOptions{})
	if err != nil {
		return err
	}
	for i := 0; err == nil && i < 80; i++ {
		err = w.Write(fmt.Appendf(nil, "more-%03d", i), bytes.Repeat([]byte{byte(i)}, 1e6))
	}
	return errors.Join(err, w.Close())
}

func TestMain(m *testing.M) {
	if path := os.Getenv("LARDER_TEST_GROW"); path == "" {
		m.Run()
	} else if err := grow(path); err != nil {
		fmt.Println(err)
		os.Exit(1)
	}
}

func TestReadersFollowGrowth(t *testing.T) {
	for name, grow := range map[string]func(string) error{
		"this process": grow,
		"another process": func(path string) error {
			cmd := exec.Command(os.Args[0])
			cmd.Env = append(os.Environ(), "LARDER_TEST_GROW="+path)
			return cmd.Run()
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := treetest.New(t, store.LMDB, treetest.Records(300, 5000)).Write(true)
			old := s.Reader()
			require.NoError(t, grow(s.Path))
			r := s.Reader()
			require.Equal(t, 380, r.Len())
			for i := range 80 {
				record, err := r.At(300 + i)
				require.NoError(t, err)
				require.Equal(t, int(1e6), bytes.Count(record.Value, []byte{byte(i)}))
			}
			noticed, err := s.ExamineReader(old)
			require.NoError(t, err)
			assert.False(t, noticed, "the old snapshot is whole")
		})
	}
}

func TestReaderWithoutLockNoticesWriter(t *testing.T) {
	s := treetest.New(t, store.LMDB, treetest.Records(300, 5000))
	w := s.Writer(true)
	require.NoError(t, os.Chmod(s.Path, 0o555))
	r := s.Reader()
	require.NoError(t, os.Chmod(s.Path, 0o755))
	for commit := range 2 {
		_, err := r.At(0)
		require.NoError(t, err, "after %d commits", commit)
		require.NoError(t, errors.Join(w.Write(nil, nil), w.Flush()))
	}
	_, err := r.At(0)
	assert.ErrorIs(t, err, kv.ErrLocked)
}

func BenchmarkAgainstBare(b *testing.B) {
	treetest.Benchmark(b, store.LMDB, treetest.Bare{Load: bare.Load, Open: bare.Open})
}

func TestALaterFormatIsUnsupportedAndNotDamaged(t *testing.T) {
	// Such a database starts with a page header of 24 bytes, the magic number and the format.
	path := filepath.Join(t.TempDir(), "data.mdb")
	data := make([]byte, 8192)
	copy(data[24:], "\xde\xc0\xef\xbe\x03")
	require.NoError(t, os.WriteFile(path, data, 0o666))
	refused := func(t *testing.T, path string) {
		_, err := lmdb.OpenReader(path, kv.ReadOptions{})
		require.ErrorIs(t, err, errors.ErrUnsupported)
		_, err = check.Repair(t.Context(), path, filepath.Join(t.TempDir(), "copy"), check.Options{})
		require.ErrorIs(t, err, errors.ErrUnsupported)
	}
	refused(t, path)
	t.Run("real", func(t *testing.T) { refused(t, testenv.Shared(t, "unusual/format3.lmdb")) })
}
