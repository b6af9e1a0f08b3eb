package selfplay

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/larderdb/larder/internal/dataset/games"
	"github.com/larderdb/larder/internal/dataset/shards"
	"github.com/larderdb/larder/internal/store"
	"github.com/larderdb/larder/internal/sys/vfs"
	"github.com/larderdb/larder/kv"
	"github.com/larderdb/larder/reader"
	"github.com/larderdb/larder/writer"
)

// ErrBadGame means that Append refused a game for what is in it.
var ErrBadGame = errors.New("bad game")

// Writer appends games to one store, or to its own shards in a folder.
type Writer struct {
	path    string
	records *writer.Writer
	drafts  sync.Pool // of *draft
	now     func() time.Time

	// mu is held from stamping a game until it is stored, so that times rise in
	// the order of the records.
	mu    sync.Mutex
	clock games.Clock
	ids   games.IDs
}

// OpenWriter opens the dataset at path for games of this kind. Workers that
// share a folder use [kv.Append] and [writer.Shards], each with its own name.
// The context governs only the opening, so Close still flushes after it ends.
func OpenWriter(ctx context.Context, path string, mode kv.Mode, spec Spec, options ...writer.Option) (*Writer, error) {
	if err := spec.Validate(); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	spec.PlaneShape, spec.PolicyShape = slices.Clone(spec.PlaneShape), slices.Clone(spec.PolicyShape)
	description := games.Description{Spec: spec}
	metadata := description.Metadata()
	if mode == kv.Append {
		if err := checkFolder(ctx, path, metadata); err != nil {
			return nil, err
		}
	}
	records, err := writer.OpenContext(ctx, path, mode, append(slices.Clip(options), writer.Schema(description.Schema()))...)
	if err != nil {
		return nil, err
	}
	info, stored := records.Store()
	if err = games.Agree(records.Metadata(), metadata); err != nil {
		err = fmt.Errorf("%s: %w", path, err)
		if stored == 0 && vfs.Scheme(path) == "" {
			err = fmt.Errorf("%w; %s has no records, so remove it to start afresh", err, info.Path)
		}
	} else if !records.Schema().Equal(description.Schema()) {
		err = fmt.Errorf("%s: games cannot be stored at a lower precision", path)
	} else {
		err = records.AddMetadata(metadata)
	}
	if err != nil {
		return nil, errors.Join(err, records.Close())
	}
	w := &Writer{path: path, records: records, now: time.Now, ids: games.NewIDs()}
	w.drafts.New = func() any { return &draft{deriver: newDeriver(spec)} }
	if info.Backend == store.BinFile && !inObjectStore(path) && stored > 0 {
		w.resume(ctx, info.Path)
	}
	return w, nil
}

// maxClockStep is the most by which a restarted Writer's times run ahead of its
// clock. Without a bound, a clock that was once wrong would keep this worker's
// games newer than all others for ever.
const maxClockStep = time.Hour

// resume goes on from the last game of the store being written. Times then rise
// across a restart even if the clock has gone back, and so do made-up ids, which
// spares the search of earlier shards for each new key. Nothing else depends on
// it, so it passes over errors.
func (w *Writer) resume(ctx context.Context, path string) {
	records, err := reader.OpenContext(ctx, path)
	if err != nil {
		return
	}
	defer records.Close()
	l := (&view{path: path, records: records}).locator()
	if last, err := l.gameAt(records.Len() - 1); err == nil {
		id, _, _ := games.ParseKey(string(l.batch.Key(0)))
		if last.Time <= w.now().Add(maxClockStep).UnixNano() {
			w.clock.Last = last.Time
		}
		w.ids.Follow(id)
	}
}

// checkFolder saves a misconfigured worker from spoiling a folder of another
// game. Readers check every shard, so it asks only the first of a few that has
// games, and passes over errors.
func checkFolder(ctx context.Context, path string, metadata map[string]string) error {
	const tries = 8
	list, folder, _ := shards.List(ctx, path, "")
	if !folder {
		return nil
	}
	for _, s := range list[:min(len(list), tries)] {
		shard, err := reader.OpenContext(ctx, s.Path)
		if err != nil {
			continue
		}
		n, stored := shard.Len(), shard.Metadata()
		_ = shard.Close()
		if n == 0 {
			continue
		}
		if err := games.Agree(stored, metadata); err != nil {
			return fmt.Errorf("%s: %w", s.Path, err)
		}
		break
	}
	return nil
}

// Append stores a whole game or none of it, and returns its id. The game is
// durable, and live readers are sure to see it, after the next Flush.
//
// A game that breaks a rule of [Game] or [Position] gives [ErrBadGame], with the
// ply and the cause. An ID that this store, or a shard of this writer's name,
// already holds gives [kv.ErrKeyExists] along with the id: a retry is not stored
// twice. After either the Writer goes on.
func (w *Writer) Append(game Game) (id string, err error) {
	d := w.drafts.Get().(*draft)
	defer w.drafts.Put(d)
	columns, err := d.columns(&game)
	if err != nil {
		name := "with no id"
		if game.ID != "" {
			name = fmt.Sprintf("%.300q", game.ID)
		}
		return "", fmt.Errorf("%s: %w %s: %w", w.path, ErrBadGame, name, err)
	}

	w.mu.Lock()
	defer w.mu.Unlock()
	if id = game.ID; id == "" {
		id = w.ids.Next()
	}
	header := games.Header{Positions: len(d.positions), Generation: game.Generation}
	w.clock.Stamp(&header, w.now().UnixNano())
	d.header = header.Values()
	switch err = w.records.PutColumns(games.Keys(id, header.Positions), columns); {
	case errors.Is(err, kv.ErrKeyExists):
		return id, fmt.Errorf("%s: game %q is already stored: %w", w.path, id, kv.ErrKeyExists)
	case err != nil:
		return "", fmt.Errorf("game %q: %w", id, err)
	}
	w.clock.Advance(header)
	return id, nil
}

// Flush returns once all games appended so far would survive a power cut.
func (w *Writer) Flush() error { return w.records.Flush() }

// Close flushes and releases the store. It is safe to call twice, and on the nil
// that a failed OpenWriter returns.
func (w *Writer) Close() error {
	if w == nil {
		return nil
	}
	return w.records.Close()
}
