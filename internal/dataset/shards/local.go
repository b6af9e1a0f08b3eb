package shards

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
)

// Each goroutine of a listing describes at least minStatShare entries, which takes far
// longer than starting it. They are several even on one core, for a network file system.
const (
	minStatShare  = 512
	parallelStats = 8
)

// listLocal lists a directory of the local disk. With thousands of shards, this is
// most of what opening and refreshing a dataset cost.
func listLocal(path string, wanted Range) ([]File, error) {
	dir, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	names, err := dir.Readdirnames(0)
	if err != nil {
		return nil, err
	}
	names = slices.DeleteFunc(names, func(name string) bool { return !wanted.Has(name) })
	slices.Sort(names)

	files := make([]File, len(names))
	describe := func(from, to int) {
		for i := from; i < min(to, len(names)); i++ {
			files[i] = describeLocal(dir, names[i])
		}
	}
	share := max(minStatShare, len(names)/parallelStats+1)
	var group sync.WaitGroup
	for from := share; from < len(names); from += share {
		group.Go(func() { describe(from, from+share) })
	}
	describe(0, share)
	group.Wait()
	return files, nil
}

func describeLocal(dir *os.File, name string) File {
	if isSidecar(name) {
		return File{Name: name}
	}
	file, err := statIn(dir, name)
	if err == nil {
		return file
	}
	// A link to nothing must not pass for a shard that has just been pruned.
	path := filepath.Join(dir.Name(), name)
	if target, linkErr := os.Readlink(path); linkErr == nil && errors.Is(err, fs.ErrNotExist) {
		err = fmt.Errorf("%s: it is a link to %q, which is missing", path, target)
	}
	return File{Name: name, Err: err}
}
