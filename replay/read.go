package replay

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/dataset/episodes"
	"github.com/larderdb/larder/internal/dataset/games"
	"github.com/larderdb/larder/internal/dataset/timeline"
	"github.com/larderdb/larder/reader"
	"github.com/larderdb/larder/writer"
)

// Episode returns the episode with this id, or [kv.ErrNotFound]. If writers of
// different names used the same id, it returns the one in the first shard. A field
// whose shape varies comes as [writer.Column].Rows, and any other as Values.
func (d *Dataset) Episode(id string) (Episode, error) {
	v, err := d.ref()
	if err != nil {
		return Episode{}, err
	}
	defer v.Unref()
	schema := v.Schema()
	steps := reader.NewBatch(schema.Names(), nil)
	header, err := v.Finder().Lookup(steps, id)
	if err != nil {
		return Episode{}, err
	}
	if v.Kind == episodes.Games {
		ended, err := gameEnded(steps.Field(games.ScalarsField))
		if err != nil {
			return Episode{}, fmt.Errorf("%s: %w", d.path, err)
		}
		header.SetTerminal(ended)
	}
	return v.newEpisode(id, header, steps, schema), nil
}

// Episodes yields the episodes of the present snapshot, oldest first, with the named
// fields or else with all. It ends after the first error.
func (d *Dataset) Episodes(ctx context.Context, fields ...string) iter.Seq2[Episode, error] {
	return func(yield func(Episode, error) bool) {
		v, err := d.ref()
		if err == nil {
			defer v.Unref()
			err = v.readAll(ctx, fields, func(e Episode) bool { return yield(e, nil) })
		}
		if err != nil {
			yield(Episode{}, err)
		}
	}
}

func (v *view) readAll(ctx context.Context, fields []string, visit func(Episode) bool) error {
	schema := v.Schema()
	if len(fields) == 0 {
		fields = schema.Names()
	} else {
		schema = slices.DeleteFunc(schema, func(f format.Field) bool { return !slices.Contains(fields, f.Name) })
	}
	finder, ends := v.Finder(), endings{}
	return finder.ByAge(ctx, func(e timeline.Episode) (bool, error) {
		steps, found := reader.NewBatch(fields, nil), []timeline.Episode{e}
		id, err := finder.Read(steps, e)
		if err == nil {
			err = ends.mark(v, found)
		}
		return err == nil && visit(v.newEpisode(id, found[0].Header, steps, schema)), err
	})
}

// newEpisode returns an Episode that takes over the memory of its steps.
func (v *view) newEpisode(id string, h episodes.Header, steps *reader.Batch, schema format.Schema) Episode {
	e := Episode{ID: id, Generation: h.Generation, Terminal: h.IsTerminal(), Steps: make(writer.Columns, len(schema))}
	if v.Kind != episodes.Plain {
		e.Time = time.Unix(0, h.Time)
	}
	for _, f := range schema {
		if !f.IsOpen() && !f.IsRagged() {
			e.Steps[f.Name] = writer.Column{Values: steps.Field(f.Name)}
			continue
		}
		rows := make([]tensor.Tensor, steps.Len())
		for i := range rows {
			rows[i] = steps.Row(f.Name, i)
		}
		e.Steps[f.Name] = writer.Column{Rows: rows}
	}
	return e
}
