package replay

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/internal/dataset/episodes"
	"github.com/larderdb/larder/internal/dataset/timeline"
	"github.com/larderdb/larder/kv"
	"github.com/larderdb/larder/writer"
)

// Writer appends episodes to one store, or to its own shards in a folder.
type Writer struct{ appender *timeline.Appender }

// OpenWriter opens the dataset at path for episodes. Actors that share a folder use
// [kv.Append] and [writer.Shards], each with its own name. The steps' fields are those
// of [writer.Schema], or else of the first episode, as for [writer.Writer.PutColumns].
// The context governs only the opening, so Close still flushes after it ends.
func OpenWriter(ctx context.Context, path string, mode kv.Mode, options ...writer.Option) (*Writer, error) {
	accept := func(w *writer.Writer) error {
		if metadata := w.Metadata(); metadata[episodes.GamesKey] != "" {
			return errors.New("it holds self-play games, which package selfplay appends")
		} else if metadata[episodes.StepsKey] != "" {
			return episodes.CheckVersion(metadata)
		}
		return nil
	}
	options = append(slices.Clip(options), writer.Require(episodes.Steps.HeaderField()))
	appender, err := timeline.OpenAppender(ctx, path, mode, episodes.Steps, episodes.Metadata(), accept, options)
	if err != nil {
		return nil, err
	}
	return &Writer{appender}, nil
}

// Append stores a whole episode or none of it, and returns its id. The episode is
// durable, and live readers are sure to see it, after the next Flush.
//
// An ID that this store, or a shard of this writer's name, already holds gives
// [kv.ErrKeyExists] along with the id: a retry is not stored twice. After that, or an
// episode that does not fit the schema, the Writer goes on.
func (w *Writer) Append(e Episode) (id string, err error) {
	steps, err := e.check()
	if err != nil {
		name := "with no id"
		if e.ID != "" {
			name = fmt.Sprintf("%.300q", e.ID)
		}
		return "", fmt.Errorf("%s: episode %s: %w", w.appender.Path, name, err)
	}
	header := episodes.Header{Steps: steps, Generation: e.Generation}
	header.SetTerminal(e.Terminal)
	return w.appender.Append(e.ID, e.Time, header, maps.Clone(e.Steps))
}

// check returns the number of steps, or an error if no dataset could hold the episode.
func (e *Episode) check() (steps int, err error) {
	if err := episodes.CheckID(e.ID); e.ID != "" && err != nil {
		return 0, err
	}
	header := episodes.Steps.HeaderField().Name
	if _, taken := e.Steps[header]; taken {
		return 0, fmt.Errorf("the field name %q is reserved", header)
	}
	switch steps, err = e.Steps.Len(); {
	case err != nil:
	case steps == 0:
		err = errors.New("it has no steps")
	case steps > MaxSteps:
		err = &kv.LimitError{What: "episode length", Size: int64(steps), Limit: MaxSteps}
	case !e.Time.IsZero() && !time.Unix(0, e.Time.UnixNano()).Equal(e.Time):
		err = fmt.Errorf("its time, %v, is not between the years 1678 and 2262", e.Time)
	}
	return steps, err
}

// Schema returns the steps' fields, or nil if there are none yet.
func (w *Writer) Schema() format.Schema {
	return slices.DeleteFunc(w.appender.Schema(), episodes.Steps.HeaderField().Equal)
}

// Flush returns once all episodes appended so far would survive a power cut.
func (w *Writer) Flush() error { return w.appender.Flush() }

// Close flushes and releases the store. It is safe to call twice, and on the nil
// that a failed OpenWriter returns.
func (w *Writer) Close() error {
	if w == nil {
		return nil
	}
	return w.appender.Close()
}
