package edittest

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/larderdb/larder/check"
	"github.com/larderdb/larder/edit"
	"github.com/larderdb/larder/kv"
	"github.com/larderdb/larder/reader"
	"github.com/larderdb/larder/writer"
)

// world is a folder to which random things happen, and what must be true of it.
type world struct {
	*testing.T
	rng     *rand.Rand
	dir     string
	history []string

	writers map[string]*writer.Writer // nil for one that is not running
	written int
	live    *reader.Dataset   // is refreshed at each step
	stale   []*reader.Dataset // are not

	// owed has the lowest version of each flushed record that has not been pruned, deleted,
	// thrown away with its file, or reported lost.
	owed map[string]byte
	// deleted are the keys that must not come back.
	deleted map[string]bool
	// reported is set while reading the folder gives an error.
	reported bool
}

var seeds = flag.Int("seeds", 8, "how many runs of random accidents to make")

var writerNames = []string{"a", "b", "c"}

func TestAccidentsGiveNoWrongValueAndNoSilentLoss(t *testing.T) {
	for seed := range *seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			w := &world{T: t, rng: rand.New(rand.NewPCG(uint64(seed), 14)), dir: t.TempDir()}
			w.writers, w.owed, w.deleted = map[string]*writer.Writer{}, map[string]byte{}, map[string]bool{}
			defer w.end()
			for range 40 {
				w.step()
				w.check()
			}
		})
	}
}

func (w *world) end() {
	if w.Failed() {
		w.Log("\n" + strings.Join(w.history, "\n"))
	}
	w.stopWriters()
	for _, d := range append(w.stale, w.live) {
		_ = d.Close()
	}
}

func (w *world) did(format string, args ...any) {
	w.history = append(w.history, strings.ReplaceAll(fmt.Sprintf(format, args...), w.dir, ""))
}

func pick[T any](rng *rand.Rand, list []T) T { return list[rng.IntN(len(list))] }

func (w *world) step() {
	files, _ := filepath.Glob(filepath.Join(w.dir, "*.bin"))
	switch roll := w.rng.IntN(10); {
	case w.reported && roll < 6:
		w.repair()
	case len(files) < 3 || roll < 4:
		w.append(pick(w.rng, writerNames))
	case roll < 7:
		pick(w.rng, []func(){w.restart, w.prune, w.compact, w.compact, w.delete, w.update, w.openStale})()
	default:
		accident := pick(w.rng, []func(a, b string){w.copy, w.overwrite, w.cut, w.splice, w.concatenate, w.swap, w.rename, w.remove, w.flip})
		order := w.rng.Perm(len(files))
		accident(files[order[0]], files[order[1]])
	}
}

// append writes and flushes some records. A writer that fails is stopped, as a worker would be.
func (w *world) append(name string) {
	var err error
	if w.writers[name] == nil {
		w.writers[name], err = writer.Open(w.dir, kv.Append, writer.Shards(name, 1200), writer.Codec("values", "dict"))
	}
	keys := make([]string, 1+w.rng.IntN(30))
	for i := 0; i < len(keys) && err == nil; i++ {
		w.written++
		keys[i] = fmt.Sprintf("%s%04d", name, w.written)
		err = w.writers[name].Put(keys[i], sampleOf(keys[i]))
	}
	if err == nil {
		err = w.writers[name].Flush()
	}
	w.did("append %s to %s: %v", keys[0], keys[len(keys)-1], err)
	if err != nil {
		w.stop(name)
		return
	}
	for _, key := range keys {
		w.owed[key] = 0
	}
}

func (w *world) stop(name string) {
	_ = w.writers[name].Close() // all that counts has been flushed
	w.writers[name] = nil
}

func (w *world) stopWriters() {
	for _, name := range writerNames {
		w.stop(name)
	}
}

func (w *world) restart() {
	name := pick(w.rng, writerNames)
	w.did("stop %s", name)
	w.stop(name)
}

func (w *world) openStale() {
	w.did("open a reader")
	if d, err := reader.Open(w.dir); err == nil {
		w.stale = append(w.stale, d)
	}
}

// edited notes an edit. Only damage that reading reports, or a writer's hold, may fail one.
func (w *world) edited(what string, result edit.Result, err error) {
	w.did("%s: retired %v, made %v: %v", what, result.Retired, result.Made, err)
	if !w.reported && !errors.Is(err, kv.ErrLocked) {
		require.NoError(w, err)
	}
}

func (w *world) prune() {
	keep, holdings := w.rng.IntN(len(w.owed)+1), map[string][]string{}
	files, _ := filepath.Glob(filepath.Join(w.dir, "*.bin"))
	for _, file := range files {
		holdings[file] = w.keysIn(file)
	}
	result, err := edit.Prune(w.Context(), w.dir, edit.Keep(keep), edit.Force())
	w.edited(fmt.Sprint("prune to ", keep), result, err)
	for _, file := range result.Retired {
		w.excuse(holdings[file])
	}
}

func (w *world) compact() {
	options := []edit.Option{edit.ShardSize(int64(2000 << w.rng.IntN(5))), edit.Force(), edit.Level(w.rng.IntN(2))}
	result, err := edit.Compact(w.Context(), w.dir, options[:1+w.rng.IntN(3)]...)
	w.edited("compact", result, err)
}

func (w *world) someKeys() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(w.owed)), func(string) bool { return w.rng.IntN(len(w.owed)) > 2 })
}

func (w *world) delete() {
	keys := w.someKeys()
	result, err := edit.Delete(w.Context(), w.dir, edit.Keys(keys...))
	w.edited(fmt.Sprint("delete ", keys), result, err)
	w.excuse(keys)
	for _, key := range keys {
		w.deleted[key] = err == nil && !w.reported
	}
}

func (w *world) update() {
	keys := w.someKeys()
	result, err := edit.UpdateFunc(w.Context(), w.dir, nextVersion, edit.Keys(keys...))
	w.edited(fmt.Sprint("update ", keys), result, err)
	for _, key := range keys {
		if err == nil {
			w.owed[key]++
		}
	}
}

// repair moves the run to a repaired copy. What that lacks must have been reported.
func (w *world) repair() {
	w.stopWriters()
	repaired := filepath.Join(w.TempDir(), "repaired")
	report, err := check.Repair(w.Context(), w.dir, repaired, check.Options{})
	w.did("repair: %+v, %v", report, err)
	require.NoError(w, err)
	require.NotEmpty(w, report.Problems, "reading failed, and repair finds nothing wrong")
	w.dir = repaired
	w.stale, w.live = append(w.stale, w.live), nil
	got, err := w.readAll()
	require.NoError(w, err, "a repaired folder reads whole")
	maps.DeleteFunc(w.owed, func(key string, _ byte) bool { return got[key] == nil })
	clear(w.deleted) // a damaged shard could have kept one from the edit
}

func (w *world) read(file string) []byte {
	data, err := os.ReadFile(file)
	require.NoError(w, err)
	return data
}

// write changes a file in place, as cp does.
func (w *world) write(file string, data []byte) { require.NoError(w, os.WriteFile(file, data, 0o666)) }

// keysIn returns the owed keys that a file seems to have, however damaged it is.
func (w *world) keysIn(file string) []string {
	data := w.read(file)
	framed := func(key string) bool { return bytes.Contains(data, []byte("\x05\x00\x00\x00\x00\x00\x00\x00"+key)) }
	return slices.DeleteFunc(slices.Collect(maps.Keys(w.owed)), func(key string) bool { return !framed(key) })
}

func (w *world) excuse(keys []string) {
	for _, key := range keys {
		delete(w.owed, key)
	}
}

func (w *world) freeName() string {
	return filepath.Join(w.dir, fmt.Sprintf("file%d.bin", len(w.history)))
}

func (w *world) copy(a, _ string) {
	w.did("copy %s to %s", a, w.freeName())
	w.write(w.freeName(), w.read(a))
}

// overwrite throws a's records away, as removing it would.
func (w *world) overwrite(a, b string) {
	w.did("copy %s over %s", b, a)
	w.excuse(w.keysIn(a))
	w.write(a, w.read(b))
}

// cut shortens a shard. Unless its writer has rolled past it, or an edit has made it,
// nothing but its index can show that it was longer; a crash leaves the same.
func (w *world) cut(a, _ string) {
	data := w.read(a)
	size, dropIndex := w.rng.IntN(len(data)+1), w.rng.IntN(2) == 0
	w.did("cut %s from %d to %d, and drop its index: %v", a, len(data), size, dropIndex)
	if !w.isClosed(a) {
		w.excuse(w.keysIn(a))
	}
	if dropIndex {
		_ = os.Remove(a + ".index")
	}
	require.NoError(w, os.Truncate(a, int64(size)))
}

// isClosed reports whether the folder says that a shard is complete, under the name that it was made with.
func (w *world) isClosed(file string) bool {
	moved := func(line string) bool {
		verb, _, _ := strings.Cut(line, " ")
		return (verb == "swap" || verb == "copy") && strings.Contains(line, filepath.Base(file))
	}
	if w.live == nil || w.reported || slices.ContainsFunc(w.history, moved) {
		return false
	}
	return slices.ContainsFunc(w.live.Shards(), func(s reader.Shard) bool { return s.Path == file && s.Closed })
}

// splice leaves the start of a and the rest of b, as a resumed download of a changed file does.
func (w *world) splice(a, b string) {
	first, second := w.read(a), w.read(b)
	at := w.rng.IntN(min(len(first), len(second)) + 1)
	w.did("splice %s at %d with %s", a, at, b)
	if at < 200 || at > len(second)-100 { // a is now all but b, or all but cut
		w.excuse(w.keysIn(a))
	}
	w.write(a, append(first[:at], second[at:]...))
}

func (w *world) concatenate(a, b string) {
	w.did("add %s to the end of %s", b, a)
	w.write(a, append(w.read(a), w.read(b)...))
}

func (w *world) swap(a, b string) {
	w.did("swap %s and %s", a, b)
	require.NoError(w, errors.Join(os.Rename(a, a+".tmp"), os.Rename(b, a), os.Rename(a+".tmp", b)))
}

func (w *world) rename(a, _ string) {
	w.did("rename %s to %s", a, w.freeName())
	require.NoError(w, os.Rename(a, w.freeName()))
}

func (w *world) remove(a, _ string) {
	w.did("remove %s", a)
	w.excuse(w.keysIn(a))
	require.NoError(w, os.Remove(a))
}

func (w *world) flip(a, _ string) {
	data := w.read(a)
	if len(data) == 0 {
		return
	}
	at := w.rng.IntN(len(data))
	w.did("flip a bit of %s at %d of %d", a, at, len(data))
	data[at] ^= 1 << w.rng.IntN(8)
	w.write(a, data)
}

// scan reads a dataset up to its first error, requires that the values are their keys', and
// returns the versions of each key.
func (w *world) scan(d *reader.Dataset) (map[string][]byte, error) {
	versions := map[string][]byte{}
	for r, err := range d.Scan("") {
		if err == nil {
			_, wrong := row(r)
			require.NoError(w, wrong)
			versions[r.Key] = append(versions[r.Key], r.Sample["version"].Bytes()[0])
		} else {
			return versions, err
		}
	}
	return versions, nil
}

func (w *world) readAll() (map[string][]byte, error) {
	d, err := reader.Open(w.dir)
	if err != nil {
		return nil, err
	}
	defer d.Close()
	return w.scan(d)
}

// sample reads here and there, which goes on past damage that would end a scan.
func (w *world) sample(d *reader.Dataset) {
	for i := 0; i < 10 && d.Len() > 0; i++ {
		r, err := d.At(w.rng.IntN(d.Len()))
		if i%2 == 0 {
			r.Key = fmt.Sprintf("%s%04d", pick(w.rng, writerNames), 1+w.rng.IntN(w.written))
			r.Sample, err = d.Get(r.Key)
		}
		if err == nil {
			_, wrong := row(r)
			require.NoError(w, wrong)
		}
	}
}

func (w *world) check() {
	for _, d := range append(w.stale[max(len(w.stale)-3, 0):len(w.stale):len(w.stale)], w.live) {
		if d != nil {
			w.sample(d)
		}
	}
	got, err := w.readAll()
	if w.reported = err != nil; w.reported {
		w.did("  reported: %v", err)
		w.excuseDamaged()
		return
	}
	w.checkComplete(got, "a new reader")

	// A reader that refreshes sees what a new one does, or says why it cannot.
	if w.live != nil {
		if err = w.live.Refresh(w.Context()); err == nil {
			var followed map[string][]byte
			if followed, err = w.scan(w.live); err == nil {
				require.Equal(w, got, followed, "the reader that follows")
				return
			}
		}
		w.did("  the reader that follows reports: %v", err)
		w.stale = append(w.stale, w.live)
	}
	w.live, err = reader.Open(w.dir)
	require.NoError(w, err)
}

// excuseDamaged gives up the records that no file has any more, since their loss has been
// reported. A later accident may hide it again.
func (w *world) excuseDamaged() {
	intact := map[string]bool{}
	files, _ := filepath.Glob(filepath.Join(w.dir, "*.bin"))
	for _, file := range files {
		if d, err := reader.Open(file, reader.ReadOnly()); err == nil {
			versions, _ := w.scan(d)
			for key := range versions {
				intact[key] = true
			}
			require.NoError(w, d.Close())
		}
	}
	maps.DeleteFunc(w.owed, func(key string, _ byte) bool { return !intact[key] })
}

func (w *world) checkComplete(got map[string][]byte, who string) {
	for _, key := range slices.Sorted(maps.Keys(w.owed)) {
		require.NotEmpty(w, got[key], "%s misses %s, and reports nothing", who, key)
		require.GreaterOrEqual(w, slices.Max(got[key]), w.owed[key], "%s has %s from before its update", who, key)
	}
	for key := range got {
		require.False(w, w.deleted[key], "%s has %s, which was deleted", who, key)
	}
}
