package bench

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	_ "github.com/larderdb/larder/backends/badger"
	_ "github.com/larderdb/larder/backends/bolt"
	_ "github.com/larderdb/larder/backends/csvfile"
	_ "github.com/larderdb/larder/backends/lmdb"
	"github.com/larderdb/larder/bench/internal/peer"
	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/internal/store/logindex"
	"github.com/larderdb/larder/kv"
	"github.com/larderdb/larder/reader"
	"github.com/larderdb/larder/writer"
)

// Names that targets and the chart look for.
const (
	lmdb = "LMDB"
	flat = "flat file"
)

// store is a way to keep a dataset: in a peer, or else in Larder.
type store struct {
	peer    *peer.Peer
	backend string
	level   int
	keyless bool
	shards  int
}

func bare(p peer.Peer) store    { return store{peer: &p} }
func level(n int) store         { return store{level: n} }
func keyless(n int) store       { return store{level: n, keyless: true} }
func backend(name string) store { return store{backend: name} }

// everyBackend has each backend but BinFile after the engine that it wraps.
var everyBackend = []store{
	bare(peer.LMDB), backend("lmdb"), bare(peer.Bolt), backend("bolt"),
	bare(peer.Badger), bare(peer.PlainBadger), backend("badger"), backend("csv"),
}

func (s store) String() string {
	switch {
	case s.peer != nil:
		return s.peer.Name
	case s.backend != "":
		return "backend " + s.backend
	case s.shards > 0:
		return fmt.Sprint(s.shards, " shards")
	case s.keyless:
		return fmt.Sprintf("level %d, no keys", s.level)
	}
	return fmt.Sprint("level ", s.level)
}

// linked reports whether the build has what the store needs.
func (s store) linked() bool {
	return peer.LMDB.Load != nil || s.backend != "lmdb" && !strings.HasPrefix(s.String(), lmdb)
}

// each makes a contender of each store.
func each(enter func(store) *runner, stores ...store) (list []contender) {
	for _, s := range stores {
		if s.linked() {
			list = append(list, contender{s.String(), func() *runner { return enter(s) }})
		}
	}
	return list
}

// every returns the multiples of step below n, and then n.
func every(step, n int) (list []int) {
	for i := step; i < n; i += step {
		list = append(list, i)
	}
	return append(list, n)
}

// load makes a store in an empty folder, and makes it durable after each of commits.
func (l *lab) load(dir string, s store, d *dataset, commits []int) {
	if s.peer != nil {
		l.check(s.peer.Load(storeIn(dir), &d.Table, commits))
		return
	}
	options := []writer.Option{writer.Backend(s.backend), writer.Level(s.level), writer.Schema(d.schema), writer.Metadata(d.metadata)}
	if s.shards > 0 {
		options = append(options, writer.Shards("w", int64(d.Len()*(len(d.Value(0))+17)/s.shards)))
	}
	w, err := writer.Open(storeIn(dir), kv.Create, options...)
	l.check(err)
	sample, i := format.Sample{}, 0
	for _, end := range commits {
		for ; i < end; i++ {
			key := d.key(i)
			if s.keyless {
				key = ""
			}
			l.check(w.Put(key, d.fill(sample, i)))
		}
		if end < d.Len() {
			l.check(w.Flush())
		}
	}
	l.check(w.Close())
}

func storeIn(dir string) string { return filepath.Join(dir, "store") }

// folder returns one of the session's folders, which fill makes the first time.
func (l *lab) folder(name string, fill func(dir string)) string {
	dir := filepath.Join(l.dir, nonWords.ReplaceAllString(name, "-"))
	if _, err := os.Stat(dir); err != nil {
		partial := dir + ".partial"
		l.check(os.RemoveAll(partial))
		l.check(os.MkdirAll(partial, 0o777))
		fill(partial)
		l.check(os.Rename(partial, dir))
	}
	return dir
}

// stored returns the folder of a store of the dataset.
func (l *lab) stored(s store, d *dataset) string {
	return l.folder(fmt.Sprint(d, " ", s), func(dir string) { l.load(dir, s, d, every(100_000, d.Len())) })
}

// open opens a dataset until the race ends.
func (l *lab) open(path string) *reader.Dataset {
	ds, err := reader.Open(path)
	l.check(err)
	l.Cleanup(func() { l.check(ds.Close()) })
	return ds
}

func (l *lab) eachFile(dir string, visit func(path string, size int64)) {
	l.check(filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		info, err := entry.Info()
		if err == nil {
			visit(path, diskSize(info))
		}
		return err
	}))
}

// weigh sets a runner's sizes from the folder of a store of n records.
func (l *lab) weigh(r *runner, dir string, n int) *runner {
	r.size, r.data = 0, 0
	l.eachFile(dir, func(path string, size int64) {
		if r.size += float64(size) / float64(n); !strings.HasSuffix(path, logindex.Suffix) {
			r.data += float64(size) / float64(n)
		}
	})
	return r
}
