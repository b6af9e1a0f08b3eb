package convert

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/larderdb/larder/cmd/larder/internal/inspect"
	"github.com/larderdb/larder/cmd/larder/internal/stream"
	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/internal/dataset/games"
	"github.com/larderdb/larder/writer"
)

// dataset is the records to write, as they are to be stored.
type dataset struct {
	format.Source
	place    func() string // of the last record
	metadata map[string]string
	games    bool
	settings []writer.Option
}

// checkGames takes away the claim to be self-play from records that have lost
// their fields or their keys.
func (d *dataset) checkGames(inputs []*input, opts *ImportOptions) {
	description, err := games.Describe(d.metadata)
	if err != nil {
		return
	}
	keyless := opts.Key == "" && slices.ContainsFunc(inputs, func(in *input) bool { return in.format != nil && in.sets == nil })
	if d.games = !keyless && d.Schema().Equal(description.Schema()); !d.games {
		delete(d.metadata, games.MetadataKey)
		opts.notef("without all their fields and their keys, these positions are an ordinary dataset and no longer games")
	}
}

// fit adapts the records to the dataset that they are appended to, if there is one.
func (d *dataset) fit(ctx context.Context, all stream.Part, t *target, opts *ImportOptions) (found bool, err error) {
	s, err := inspect.Open(ctx, t.name, inspect.Options{Note: opts.Note})
	if err != nil || s.Dataset == nil {
		return false, err
	}
	defer s.Close()
	old := s.Dataset.Metadata()
	meant := meanings{}
	if err := cmp.Or(meant.add(t.name, s.Dataset.Schema(), old), meant.add(all.Name, d.Schema(), d.metadata)); err != nil {
		return false, err
	}
	if games.Is(old) && !d.games {
		return false, fmt.Errorf("%s holds games, and %s does not", t.name, all.Name)
	}
	src, err := stream.Fit(all, s.Dataset.Schema())
	if err != nil {
		return false, fmt.Errorf("cannot append to %s: %w", t.name, err)
	}
	if d.Source = src; t.sharding != nil { // of remote shards, readers ask only the last
		maps.Copy(old, d.metadata)
		d.metadata = old
	}
	return true, nil
}

// chooseEncoding takes the level and the codecs from the options. If inherit is
// set and they give no level, it starts from those of the model, if that is a store.
func (d *dataset) chooseEncoding(ctx context.Context, model *input, inherit bool, opts *ImportOptions) error {
	codecs := map[string]string{}
	switch {
	case opts.HasLevel:
		d.settings = append(d.settings, writer.Level(opts.Level))
	case model.format == nil && (inherit || len(opts.Codecs) > 0):
		recipe, err := lastRecipe(ctx, model.path)
		if err != nil {
			return err
		}
		maps.Copy(codecs, recipe.Codecs)
		d.settings = append(d.settings, writer.Level(recipe.Level))
	}
	maps.Copy(codecs, opts.Codecs)
	for _, f := range d.Schema() {
		if chain, ok := codecs[f.Name]; ok {
			d.settings = append(d.settings, writer.Codec(f.Name, chain))
		}
	}
	return nil
}

func (d *dataset) write(ctx context.Context, t *target, opts *ImportOptions) error {
	settings := append(d.settings, writer.Schema(d.Schema()), writer.Backend(t.backend),
		writer.Format(format.Options{Metadata: d.metadata, ChunkSize: opts.ChunkSize, SkipValidation: opts.SkipValidation}))
	if t.sharding != nil {
		settings = append(settings, writer.Shards(t.sharding.Name, t.sharding.Size))
	}
	w, err := writer.OpenContext(ctx, t.path, t.mode, settings...)
	if err != nil {
		return err
	}
	t.opened = true
	src := metered{d.Source, opts.meter(ctx, d.Len())}
	if d.games {
		err = putGames(w, src)
	} else {
		err = putRecords(w, src, d.place)
	}
	return cmp.Or(err, w.Close())
}

func putRecords(w *writer.Writer, src format.Source, place func() string) error {
	for {
		key, sample, err := src.Next()
		if err != nil {
			return ignoreEOF(err)
		}
		if err := w.Put(key, sample); err != nil {
			return fmt.Errorf("%w (at %s)", err, place())
		}
	}
}

// putGames writes each game as one batch.
func putGames(w *writer.Writer, src format.Source) error {
	var game []writer.Record
	for {
		key, sample, err := src.Next()
		if ignoreEOF(err) != nil {
			return err
		}
		if len(game) > 0 && (err != nil || games.Starts(key)) {
			if err := w.PutBatch(game); err != nil {
				return err
			}
			game = game[:0]
		}
		if err != nil {
			return nil
		}
		if _, _, ok := games.ParseKey(key); !ok {
			return fmt.Errorf("%.200q is not the key of a position in a game", key)
		}
		game = append(game, writer.Record{Key: key, Sample: sample.Clone()})
	}
}

func ignoreEOF(err error) error {
	if err == io.EOF { //nolint:errorlint // a wrapped EOF is a failure
		return nil
	}
	return err
}
