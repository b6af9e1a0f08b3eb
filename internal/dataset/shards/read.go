package shards

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/larderdb/larder/internal/dataset/ledger"
	"github.com/larderdb/larder/internal/store"
	"github.com/larderdb/larder/internal/sys/vfs"
	"github.com/larderdb/larder/kv"
)

// Open opens one shard of a listing. One that is Closed must be whole.
func Open(ctx context.Context, s store.Shard, opts kv.ReadOptions) (store.Reader, error) {
	r, err := driverFor(s.Path).Open(ctx, s, opts)
	if err != nil || !s.Closed || IsObjectStore(s.Path) {
		return r, err
	}
	if EndsCleanly(r) {
		err = checkCount(ctx, s, r)
	} else {
		err = CheckUnclean(ctx, s)
	}
	if err != nil {
		return nil, errors.Join(err, r.Close())
	}
	return r, nil
}

// checkCount returns an error if the next shard of s's writer says that r had more
// records. A shard that is cut where it was once flushed shows no other sign.
func checkCount(ctx context.Context, s store.Shard, r store.Reader) error {
	dir, name := vfs.Split(s.Path)
	n := parseName(name)
	if n.writer == "" || !store.IsLog(s.Backend) {
		return nil
	}
	s.Path = vfs.Join(dir, writerStem(n.writer, n.serial+1)+store.Extension(s.Backend))
	next, err := fileDriver{}.Open(ctx, s, kv.ReadOptions{SkipSavingIndex: true})
	if err != nil {
		return nil // whatever is wrong with that one is reported for it
	}
	defer next.Close()
	var closed ledger.Previous
	if value, err := next.Get([]byte(ledger.PreviousKey)); err == nil {
		_ = json.Unmarshal(value, &closed)
	}
	if info := r.Info(); closed.ID == info.ID && closed.Records > r.Len() {
		return CutError(info.Path, info.Bytes, closed.Records, r.Len())
	}
	return nil
}

// CutError returns the error for a shard of that size which has fewer records than it had.
func CutError(path string, size int64, had, has int) error {
	return &kv.CorruptError{Path: path, Offset: size, Cause: fmt.Sprintf("it is cut short: it had %d records, and has %d %s", had, has, cutAdvice)}
}

const cutAdvice = `(if it is being copied, wait for the rest; if not, "larder repair" saves what is left)`

// EndsCleanly reports whether a store ends as a writer that closed it leaves it.
func EndsCleanly(r store.Reader) bool {
	file, ok := r.(store.FileStater)
	return !ok || file.FileState().Clean
}

// CheckUnclean returns an error if a shard that does not end cleanly must be cut short,
// because no writer can be at work on it or have crashed.
func CheckUnclean(ctx context.Context, s store.Shard) error {
	if !s.Closed || IsObjectStore(s.Path) {
		return nil
	}
	// Its name may only look like a rolling writer's, and a writer may have come since
	// the listing. That writer's lock is beside the file, not beside a link to it.
	path := s.Path
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	var d fileDriver
	if _, err := d.Stat(ctx, path+vfs.LockSuffix); err == nil {
		return nil
	}
	if now, err := d.Stat(ctx, path); err != nil || now.Stamp.Size != s.Size {
		return err
	}
	return &kv.CorruptError{Path: s.Path, Offset: s.Size, Cause: "it is cut short: it was closed, but does not end as a closed shard does " + cutAdvice}
}

// Walk visits one shard of a listing as store.Backend.Walk does. In one that is Closed,
// an unfinished end is damage.
func Walk(ctx context.Context, s store.Shard, opts kv.ReadOptions, visit func(store.Piece) error) (kv.Info, error) {
	b, err := lookup(s.Path, s.Backend)
	if err != nil {
		return kv.Info{}, err
	}
	damaged := false
	info, err := b.Walk(ctx, s.Path, opts, func(piece store.Piece) error {
		if piece.Torn && errors.As(CheckUnclean(ctx, s), &piece.Damage) {
			piece.Torn = false
		}
		damaged = damaged || piece.Damage != nil
		return visit(piece)
	})
	if err != nil || damaged || !s.Closed || IsObjectStore(s.Path) || !store.IsLog(s.Backend) {
		return info, err
	}
	// A cut between two records leaves nothing for the walk to stumble on.
	opts.SkipSavingIndex = true
	r, err := Open(ctx, s, opts)
	if err == nil {
		return info, r.Close()
	} else if damage, ok := errors.AsType[*kv.CorruptError](err); ok {
		return info, visit(store.Piece{Damage: damage})
	}
	return info, nil // it has been pruned since
}

func lookup(name, backend string) (store.Backend, error) {
	b, err := store.Lookup(backend)
	if err != nil {
		return b, fmt.Errorf("%s: %w", name, err)
	}
	return b, nil
}

// Has reports whether a store has a key.
func Has(r store.Reader, key []byte) (bool, error) {
	if finder, ok := r.(store.KeyFinder); ok {
		return finder.Has(key)
	}
	_, err := r.Get(key)
	if errors.Is(err, kv.ErrNotFound) {
		return false, nil
	}
	return err == nil, err
}
