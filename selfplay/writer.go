package selfplay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/internal/dataset/episodes"
	"github.com/larderdb/larder/internal/dataset/games"
	"github.com/larderdb/larder/internal/dataset/shards"
	"github.com/larderdb/larder/internal/dataset/timeline"
	"github.com/larderdb/larder/kv"
	"github.com/larderdb/larder/reader"
	"github.com/larderdb/larder/writer"
)

// ErrBadGame means that Append refused a game for what is in it.
var ErrBadGame = errors.New("bad game")

// Writer appends games to one store, or to its own shards in a folder.
type Writer struct {
	appender *timeline.Appender
	drafts   sync.Pool // of *draft
}

// OpenWriter opens the dataset at path for games of this kind. Workers that share a
// folder use [kv.Append] and [writer.Shards], each with its own name. A [writer.Schema]
// declares the game's own fields: see [Board].Fields. The context governs only the
// opening, so Close still flushes after it ends.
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
	var own format.Schema
	accept := func(w *writer.Writer) error {
		own, _ = description.OwnFields(w.Schema()) // the writer has required the others
		return cmp.Or(checkOwn(own), games.Agree(w.Metadata(), metadata))
	}
	options = slices.Concat([]writer.Option{writer.Schema(nil)}, options, []writer.Option{writer.Require(description.Schema()...)})
	appender, err := timeline.OpenAppender(ctx, path, mode, episodes.Games, metadata, accept, options)
	if err != nil {
		return nil, err
	}
	w := &Writer{appender: appender}
	w.drafts.New = func() any { return &draft{deriver: newDeriver(spec), own: own} }
	return w, nil
}

// batchNames are the entries that a batch has in Python, beside the stored fields.
var batchNames = []string{"movers", "moves", "policy", "dense_policy", "valid", "records", "choices"}

// checkOwn returns an error unless a Batch can hold these fields of a game.
func checkOwn(own format.Schema) error {
	for _, f := range own {
		ragged := slices.Index(f.Shape, format.Ragged)
		switch {
		case f.IsOpen() || ragged >= 0 && slices.Contains(f.Shape[ragged+1:], format.Ragged):
			return fmt.Errorf("a game's field needs a dtype, and one ragged axis at most, unlike %v", f)
		case slices.Contains(batchNames, f.Name):
			return fmt.Errorf("a game's field cannot have the name %q, which batches use", f.Name)
		}
	}
	return nil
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
		return "", fmt.Errorf("%s: %w %s: %w", w.appender.Path, ErrBadGame, name, err)
	}
	var at time.Time
	if d.copying && game.ID != "" {
		at = game.Time
	}
	return w.appender.Append(game.ID, at, episodes.Header{Steps: len(d.positions), Generation: game.Generation}, columns)
}

// Flush returns once all games appended so far would survive a power cut.
func (w *Writer) Flush() error { return w.appender.Flush() }

// Close flushes and releases the store. It is safe to call twice, and on the nil
// that a failed OpenWriter returns.
func (w *Writer) Close() error {
	if w == nil {
		return nil
	}
	return w.appender.Close()
}
