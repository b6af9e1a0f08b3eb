package engine

import (
	"context"
	"fmt"

	"github.com/larderdb/larder/edit"
	"github.com/larderdb/larder/internal/dataset/shards"
	"github.com/larderdb/larder/kv"
	"github.com/larderdb/larder/reader"
)

// A job is many tasks that write one dataset, as on Spark. Each attempt at a task writes
// shards under a name of its own into the job's stage, a hidden folder in the dataset's.

func init() {
	function("job.commit", commitJob)
	function("job.discard", func(c *call, args struct{ Stage filePath }) (any, error) {
		stage, err := shards.OpenFolder(c.ctx, string(args.Stage))
		if err != nil {
			return nil, err
		}
		return nil, stage.Destroy(c.ctx)
	})
	method("job.keys", readKeys)
}

// attempt is one that succeeded, and whose records count.
type attempt struct {
	Writer  string
	Records int
}

// commitJob moves the attempts' shards into the dataset.
func commitJob(c *call, args struct {
	Path, Stage filePath
	Attempts    []attempt
	Replace     bool
}) (any, error) {
	stores, err := stagedStores(c.ctx, string(args.Stage), args.Attempts)
	if err != nil {
		return nil, fmt.Errorf("%w (the driver and every executor must see the same files at this path)", err)
	}
	var options []edit.Option
	if args.Replace {
		options = append(options, edit.Replace())
	}
	result, err := edit.Adopt(c.ctx, string(args.Path), stores, options...)
	if len(result.Made) > 0 {
		return nil, nil // the records are in, and a job that was told otherwise would be run again
	}
	return nil, err
}

// stagedStores returns the attempts' shards in order, if they have all of their records.
func stagedStores(ctx context.Context, stage string, attempts []attempt) (paths []string, err error) {
	folder, err := shards.OpenFolder(ctx, stage)
	if err != nil {
		return nil, err
	}
	listing, err := folder.List(ctx)
	if err != nil {
		return nil, err
	}
	byWriter := map[string][]shards.Entry{}
	for _, e := range listing.Shards {
		byWriter[e.Writer] = append(byWriter[e.Writer], e)
	}
	for _, a := range attempts {
		records := 0
		for _, e := range byWriter[a.Writer] {
			r, err := shards.Open(ctx, e.Shard, kv.ReadOptions{})
			if err != nil {
				return nil, err
			}
			records += r.Len()
			_ = r.Close() // it was only read
			paths = append(paths, e.Path)
		}
		if records != a.Records || len(byWriter[a.Writer]) == 0 {
			return nil, fmt.Errorf("%s: task %s wrote %d records, but its shards here have %d", stage, a.Writer, a.Records, records)
		}
	}
	return paths, nil
}

// readKeys returns the keys of a range of records, as bytes, which JSON leaves whole.
func readKeys(_ *call, source reader.Source, args struct{ Start, Stop int }) (any, error) {
	var keys [][]byte
	for i := args.Start; i < args.Stop; i++ {
		key, err := source.Key(i)
		if err != nil {
			return nil, err
		}
		keys = append(keys, []byte(key))
	}
	return keys, nil
}
