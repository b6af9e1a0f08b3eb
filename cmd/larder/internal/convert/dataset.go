package convert

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/larderdb/larder/cmd/larder/internal/stream"
	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/internal/dataset/episodes"
	"github.com/larderdb/larder/internal/dataset/games"
	"github.com/larderdb/larder/internal/store"
	"github.com/larderdb/larder/writer"
)

// dataset is the records to write, as they are to be stored.
type dataset struct {
	format.Source
	place    func() string // of the last record
	metadata map[string]string
	kind     episodes.Kind
	settings []writer.Option
}

// checkEpisodes takes away the claim to be games or episodes from records that have lost
// their fields, their keys or some of their number.
func (d *dataset) checkEpisodes(inputs []*input, opts *ImportOptions) {
	keyless := opts.Key == "" && !opts.Episodes && slices.ContainsFunc(inputs, func(in *input) bool { return in.format != nil && in.sets == nil })
	whole := !keyless && len(opts.Where) == 0
	if description, err := games.Describe(d.metadata); err == nil {
		wanted := description.Schema()
		if whole && stream.Subset(d.Schema(), wanted.Names()).Equal(wanted) {
			d.kind = episodes.Games
			return
		}
		delete(d.metadata, episodes.GamesKey)
		opts.notef("without all their fields, keys and positions, these are an ordinary dataset and no longer games")
	} else if episodes.CheckVersion(d.metadata) == nil {
		if whole && episodes.KindOf(d.metadata, d.Schema()) == episodes.Steps {
			d.kind = episodes.Steps
			return
		}
		delete(d.metadata, episodes.StepsKey)
		opts.notef("without their field %q, their keys and all their steps, these are an ordinary dataset and no longer episodes", episodes.Steps.HeaderField().Name)
	}
}

// fit adapts the records to the dataset that they are appended to.
func (d *dataset) fit(all stream.Part, t *target) error {
	old := maps.Clone(t.metadata)
	meant := meanings{}
	if err := cmp.Or(meant.add(t.name, t.schema, old), meant.add(all.Name, d.Schema(), d.metadata)); err != nil {
		return err
	}
	if kind := episodes.KindOf(old, t.schema); kind != episodes.Plain && kind != d.kind {
		return fmt.Errorf("%s holds %ss, and %s does not", t.name, kind.Unit(), all.Name)
	}
	src, err := stream.Fit(all, t.schema, old)
	if err != nil {
		return fmt.Errorf("cannot append to %s: %w", t.name, err)
	}
	if d.Source = src; t.sharding != nil { // of remote shards, readers ask only the last
		maps.Copy(old, d.metadata)
		d.metadata = old
	}
	return nil
}

// chooseEncoding takes the level and the codecs from the options. If inherit is
// set and they give no level, it starts from those of the model, a store's shards.
func (d *dataset) chooseEncoding(ctx context.Context, model []store.Shard, inherit bool, opts *ImportOptions) error {
	codecs := map[string]string{}
	switch {
	case opts.HasLevel:
		d.settings = append(d.settings, writer.Level(opts.Level))
	case len(model) > 0 && (inherit || len(opts.Codecs) > 0):
		recipe, err := lastRecipe(ctx, model)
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
	_, records := w.Store()
	t.began(records)
	src := metered{d.Source, opts.meter(ctx, d.Len())}
	if d.kind != episodes.Plain {
		err = putEpisodes(w, src)
	} else {
		err = putRecords(w, src, d.place)
	}
	err = cmp.Or(err, w.Close())
	info, _ := w.Store()
	t.wrote = Result{Records: int(src.done), Bytes: info.Bytes}
	return err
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

// putEpisodes writes each game or episode as one batch.
func putEpisodes(w *writer.Writer, src format.Source) error {
	var game []writer.Record
	for {
		key, sample, err := src.Next()
		if ignoreEOF(err) != nil {
			return err
		}
		if len(game) > 0 && (err != nil || episodes.Starts(key)) {
			if err := w.PutBatch(game); err != nil {
				return err
			}
			game = game[:0]
		}
		if err != nil {
			return nil
		}
		if _, _, ok := episodes.ParseKey(key); !ok {
			return fmt.Errorf("%.200q is not the key of a step in a game or an episode", key)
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
