// Package treetest holds the tests and benchmarks that the tree backends share,
// beyond the conformance suite.
package treetest

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/larderdb/larder/internal/store"
	"github.com/larderdb/larder/kv"
	"github.com/stretchr/testify/require"
)

// Long reports whether the long form of the tests was asked for.
func Long() bool { return os.Getenv("LARDER_LONG") != "" }

// Records returns a reserved record and then n others, in key order. The first
// third have no keys. Every twentieth value has the large size.
func Records(n, large int) []kv.Record {
	rng := rand.NewChaCha8([32]byte{})
	records := []kv.Record{{Key: []byte(kv.ReservedPrefix + "schema"), Value: []byte("the schema")}}
	for i := range n {
		r := kv.Record{Value: make([]byte, 8+i*37%200)}
		if i%20 == 19 {
			r.Value = make([]byte, large)
		}
		if i >= n/3 {
			r.Key = fmt.Appendf(nil, "key-%04d", i)
		}
		_, _ = rng.Read(r.Value)
		records = append(records, r)
	}
	return records
}

// Subject is a store and what it should hold.
type Subject struct {
	store.Backend
	T       testing.TB
	Path    string
	Records []kv.Record
}

// New names a store in a temporary directory, and does not make it.
func New(t testing.TB, backend string, records []kv.Record) *Subject {
	b, err := store.Lookup(backend)
	require.NoError(t, err)
	return &Subject{Backend: b, T: t, Path: filepath.Join(t.TempDir(), "store"), Records: records}
}

// Writer writes the records, with a few flushes, and returns the open writer.
func (s *Subject) Writer(checked bool) store.Writer {
	w, err := s.OpenWriter(s.T.Context(), s.Path, kv.Create, kv.WriteOptions{Checked: checked})
	require.NoError(s.T, err)
	s.T.Cleanup(func() { _ = w.Close() })
	for i, r := range s.Records {
		require.NoError(s.T, w.Write(r.Key, r.Value))
		if i%(len(s.Records)/4+1) == 0 {
			require.NoError(s.T, w.Flush())
		}
	}
	require.NoError(s.T, w.Flush())
	return w
}

// Write makes the store and closes it.
func (s *Subject) Write(checked bool) *Subject {
	require.NoError(s.T, s.Writer(checked).Close())
	return s
}

// Reader opens the store until the test ends.
func (s *Subject) Reader() store.Reader {
	r, err := s.OpenReader(s.T.Context(), s.Path, kv.ReadOptions{})
	require.NoError(s.T, err)
	s.T.Cleanup(func() { _ = r.Close() })
	return r
}

// Files returns the content of each file in the store, by its path.
func (s *Subject) Files() map[string][]byte {
	files := map[string][]byte{}
	require.NoError(s.T, filepath.WalkDir(s.Path, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && entry.Name() != "lock.mdb" && entry.Name() != "DISCARD" {
			files[path], err = os.ReadFile(path)
		}
		return err
	}))
	return files
}

// Outcome is what became of reading a store that may be damaged.
type Outcome struct {
	// Noticed is set if a reader returned damage.
	Noticed bool
	// Salvaged is the number of records that a walk gave, and Damage what else it did.
	Salvaged int
	Damage   []*kv.CorruptError
}

// Examine reads a checked store in every way. Each answer must be right or be
// damage, and a walk must report any damage that a reader met.
func (s *Subject) Examine() (out Outcome, err error) {
	r, err := s.OpenReader(s.T.Context(), s.Path, kv.ReadOptions{})
	if err == nil {
		out.Noticed, err = s.ExamineReader(r)
		err = errors.Join(err, r.Close())
	} else if errors.Is(err, kv.ErrCorrupt) {
		out.Noticed, err = true, nil
	}
	if err != nil {
		return out, err
	}
	unseen := map[string][]byte{}
	for _, r := range s.Records {
		unseen[string(r.Value)] = r.Key
	}
	_, err = s.Walk(s.T.Context(), s.Path, kv.ReadOptions{}, func(p store.Piece) error {
		if p.Damage != nil {
			out.Damage = append(out.Damage, p.Damage)
			return nil
		}
		if key, ok := unseen[string(p.Value)]; !ok || !bytes.Equal(key, p.Key) {
			return fmt.Errorf("the walk gave a wrong or repeated record with key %q", p.Key)
		}
		delete(unseen, string(p.Value))
		out.Salvaged++
		return nil
	})
	if err == nil && len(out.Damage) == 0 && (out.Noticed || len(unseen) > 0) {
		err = fmt.Errorf("the walk reported no damage, and missed %d records", len(unseen))
	}
	return out, err
}

// ExamineReader is the part of Examine that uses a reader.
func (s *Subject) ExamineReader(r store.Reader) (noticed bool, failed error) {
	check := func(way string, want, got kv.Record, err error) {
		damage, damaged := errors.AsType[*kv.CorruptError](err)
		switch {
		case failed != nil:
		case damaged && damage.Path != "":
			noticed = true
		case err != nil:
			failed = fmt.Errorf("%s: %w", way, err)
		case !bytes.Equal(want.Key, got.Key) || !bytes.Equal(want.Value, got.Value):
			failed = fmt.Errorf("%s: a wrong record for key %q", way, want.Key)
		}
	}
	numbered := s.Records[1:]
	if r.Info().ID == "" || r.Len() != len(numbered) {
		return false, fmt.Errorf("opened with id %q and %d of %d records", r.Info().ID, r.Len(), len(numbered))
	}
	for _, want := range s.Records {
		if len(want.Key) > 0 {
			value, err := r.Get(want.Key)
			check("Get", want, kv.Record{Key: want.Key, Value: value}, err)
		}
	}
	for i, want := range numbered {
		got, err := r.At(i)
		check("At", want, got, err)
	}
	for _, prefix := range []string{"", "key-"} {
		want := map[string]kv.Record{}
		for _, r := range numbered {
			if bytes.HasPrefix(r.Key, []byte(prefix)) {
				want[string(r.Value)] = r
			}
		}
		var ended error
		for got, err := range r.Scan([]byte(prefix)) {
			check("Scan", want[string(got.Value)], got, err)
			delete(want, string(got.Value))
			ended = err
		}
		if ended == nil && len(want) > 0 {
			check("Scan", kv.Record{}, kv.Record{}, errors.New("it ended early, with no error"))
		}
	}
	return noticed, failed
}

// ChangeBytes changes one byte of a checked store at a time, and cuts each file
// at many lengths. It tries about so many places in each file, most of them at
// the starts of pages and the ends of files, or every place in the long form.
func (s *Subject) ChangeBytes(tries int) {
	rng := rand.New(rand.NewPCG(1, 1))
	changes, cuts, noticed := 0, 0, 0
	appendEvery := 20 // appending syncs
	if Long() {
		appendEvery = 3
	}
	files := s.Files()
	for _, path := range slices.Sorted(maps.Keys(files)) {
		intact := files[path]
		try := func(what string, content []byte, appending bool) {
			Rewrite(s.T, path, content)
			out, err := s.Examine()
			require.NoError(s.T, err, "%s of %s", what, path)
			if out.Noticed {
				noticed++
			}
			after, err := os.ReadFile(path)
			require.NoError(s.T, err)
			require.True(s.T, bytes.Equal(content, after), "reading changed %s", path)
			if appending {
				require.NoError(s.T, s.appendToCopy(out), "append after %s of %s", what, path)
			}
		}
		for at := range intact {
			odds := float64(tries) / 2 / float64(len(intact))
			if at%4096 < 160 || at > len(intact)-64 {
				odds *= 25
			}
			if !Long() && rng.Float64() >= odds {
				continue
			}
			changed := bytes.Clone(intact)
			changed[at] = []byte{intact[at] ^ 1<<rng.IntN(8), intact[at] - byte(1+rng.IntN(3)), ^intact[at], 0}[rng.IntN(4)]
			if changed[at] == intact[at] {
				changed[at]++
			}
			changes++
			try(fmt.Sprintf("byte %d from %#x to %#x", at, intact[at], changed[at]), changed, changes%appendEvery == 0)
			if changes%16 == 0 || at%4096 == 0 {
				cuts++
				try(fmt.Sprintf("cut at %d", at), intact[:at], at > 0 && cuts%appendEvery == 0)
			}
		}
		Rewrite(s.T, path, intact)
	}
	require.Positive(s.T, noticed)
	s.T.Logf("%d changed bytes and %d cuts: %d gave an error, the rest did no harm", changes, cuts, noticed)
}

// Rewrite changes a file in place. Emptying it first would make some file systems sync.
func Rewrite(t testing.TB, path string, content []byte) {
	f, err := os.OpenFile(path, os.O_WRONLY, 0)
	require.NoError(t, err)
	_, err = f.Write(content)
	require.NoError(t, errors.Join(err, f.Truncate(int64(len(content))), f.Close()))
}

// Copy returns a copy of a closed store.
func (s *Subject) Copy() *Subject {
	c := *s
	c.Path = filepath.Join(s.T.TempDir(), "store")
	for path, content := range s.Files() {
		path = c.Path + strings.TrimPrefix(path, s.Path)
		require.NoError(s.T, os.MkdirAll(filepath.Dir(path), 0o777))
		require.NoError(s.T, os.WriteFile(path, content, 0o666))
	}
	return &c
}

// appendToCopy checks that a writer refuses the damage, or adds to it no more.
func (s *Subject) appendToCopy(before Outcome) error {
	c := s.Copy()
	defer os.RemoveAll(filepath.Dir(c.Path))
	w, err := c.OpenWriter(s.T.Context(), c.Path, kv.Append, kv.WriteOptions{Checked: true})
	if errors.Is(err, kv.ErrCorrupt) {
		return nil
	} else if err != nil {
		return err
	}
	var added []kv.Record
	for i := range 20 {
		added = append(added, kv.Record{Key: fmt.Appendf(nil, "later-%02d", i), Value: bytes.Repeat([]byte{byte(i)}, 1000)})
	}
	if err := errors.Join(w.WriteBatch(added), w.Close()); err != nil {
		return err
	}
	c.Records = slices.Concat(s.Records, added)
	after, err := c.Examine()
	if err == nil && after.Salvaged != before.Salvaged+len(added) {
		err = fmt.Errorf("%d records were intact, and after %d more %d are", before.Salvaged, len(added), after.Salvaged)
	}
	return err
}
