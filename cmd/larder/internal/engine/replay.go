package engine

import (
	"cmp"
	"context"
	"iter"
	"sync"
	"time"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/kv"
	"github.com/larderdb/larder/reader"
	"github.com/larderdb/larder/replay"
	"github.com/larderdb/larder/writer"
)

// This file has the writers and datasets of larder.replay. Its samplers are in samplers.go.

func init() {
	function("replay.writer", func(c *call, args actorSettings) (any, error) {
		w, err := replay.OpenWriter(c.ctx, string(args.Path), kv.Append, args.options()...)
		if err == nil {
			c.keep(w)
		}
		return nil, err
	})
	method("replay.append", appendEpisode)

	function("replay.open", func(c *call, args readerSettings) (any, error) {
		d, err := replay.Open(c.ctx, string(args.Path), args.options()...)
		if err == nil {
			c.keep(d)
		}
		return nil, err
	})
	method("replay.describe", func(_ *call, d *replay.Dataset, _ none) (any, error) {
		return description{Count: d.Len(), Schema: d.Schema(), Metadata: d.Metadata(), Produced: d.Produced()}, nil
	})
	method("replay.refresh", func(c *call, d *replay.Dataset, _ none) (any, error) {
		before := d.Produced()
		err := d.Refresh(c.ctx)
		return d.Produced() - before, err
	})
	method("replay.stats", func(c *call, d *replay.Dataset, _ none) (any, error) { return d.Stats(c.ctx) })
	method("replay.episode", func(c *call, d *replay.Dataset, args struct{ ID string }) (any, error) {
		e, err := d.Episode(args.ID)
		if err != nil {
			return nil, err
		}
		return c.sendEpisode(e, d.Schema()), nil
	})
	method("replay.episodes", func(c *call, d *replay.Dataset, _ none) (any, error) {
		c.keep(newCursor(d.Episodes(context.Background()), func(c *call, e replay.Episode) any { return c.sendEpisode(e, d.Schema()) }))
		return nil, nil
	})
	method("cursor.next", func(c *call, items *cursor, _ none) (any, error) { return items.next(c) })
}

// actorSettings are what the writers of episodes and of games take.
type actorSettings struct {
	writerSettings
	Path       filePath
	Name       *string
	ShardSize  int64   `json:"shard_size"`
	FlushEvery float64 `json:"flush_every"` // in seconds
}

func (s actorSettings) options() []writer.Option {
	options := append(s.writerSettings.options(), writer.FlushEvery(time.Duration(s.FlushEvery*float64(time.Second))))
	if s.Name != nil {
		options = append(options, writer.Shards(*s.Name, s.ShardSize))
	}
	return options
}

// readerSettings say how to open a dataset. Python's readers make no file beside the data.
type readerSettings struct {
	Path      filePath
	Checksums bool
}

func (s readerSettings) options() []reader.Option {
	if s.Checksums {
		return []reader.Option{reader.ReadOnly()}
	}
	return []reader.Option{reader.ReadOnly(), reader.SkipChecksums()}
}

// episodeFacts are what episodes and games have in common, beside their arrays.
type episodeFacts struct {
	ID         string `json:"id"`
	Time       *int64 `json:"time"` // in nanoseconds since 1970
	Generation int64  `json:"generation"`
}

func factsOf(id string, at time.Time, generation int64) episodeFacts {
	facts := episodeFacts{ID: id, Generation: generation}
	if !at.IsZero() {
		facts.Time = new(at.UnixNano())
	}
	return facts
}

func (f episodeFacts) time() time.Time {
	if f.Time == nil {
		return time.Time{}
	}
	return time.Unix(0, *f.Time)
}

type episodeHeader struct {
	episodeFacts
	Terminal bool `json:"terminal"`
}

func appendEpisode(c *call, w *replay.Writer, h episodeHeader) (any, error) {
	steps, err := c.columns(w.Schema())
	if err != nil {
		return nil, err
	}
	return w.Append(replay.Episode{ID: h.ID, Time: h.time(), Generation: h.Generation, Terminal: h.Terminal, Steps: steps})
}

func (c *call) sendEpisode(e replay.Episode, schema format.Schema) episodeHeader {
	for _, f := range schema {
		if column := e.Steps[f.Name]; column.Rows == nil {
			c.sendField(f.Name, column.Values)
		} else {
			c.sendRows(f, column.Rows)
		}
	}
	return episodeHeader{factsOf(e.ID, e.Time, e.Generation), e.Terminal}
}

// sendRows adds a field whose shape varies, given a tensor for each record.
func (c *call) sendRows(f format.Field, rows []tensor.Tensor) {
	if f.IsOpen() || f.DType.IsVariable() {
		c.send(f.Name, formRows, rows...)
		return
	}
	size, shapes := 0, make([]int, 0, len(rows)*len(f.Shape))
	for _, row := range rows {
		size, shapes = size+len(row.Bytes()), append(shapes, row.Shape()...)
	}
	data := c.reserve(size)[:0]
	for _, row := range rows {
		data = append(data, row.Bytes()...)
	}
	values, err := tensor.FromBytes(f.DType, data, size/f.DType.Size())
	c.sendErr = cmp.Or(c.sendErr, err)
	c.send(f.Name, formRagged, values, intTensor(shapes, len(rows), len(f.Shape)))
}

// A cursor sends the items of a sequence, one for each call, and then null.
type cursor struct {
	mu   sync.Mutex
	pull func(*call) (any, error)
	stop func()
}

func newCursor[T any](items iter.Seq2[T, error], send func(*call, T) any) *cursor {
	next, stop := iter.Pull2(items)
	return &cursor{stop: stop, pull: func(c *call) (any, error) {
		item, err, ok := next()
		if !ok || err != nil {
			return nil, err
		}
		return send(c, item), nil
	}}
}

func (items *cursor) next(c *call) (any, error) {
	items.mu.Lock()
	defer items.mu.Unlock()
	return items.pull(c)
}

func (items *cursor) Close() error {
	items.mu.Lock()
	defer items.mu.Unlock()
	items.stop()
	return nil
}
