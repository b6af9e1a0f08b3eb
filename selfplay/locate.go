package selfplay

import (
	"strings"

	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/dataset/games"
	"github.com/larderdb/larder/reader"
)

// span is the records of a view from start up to, but not including, end.
type span struct{ start, end int }

func (s span) len() int { return s.end - s.start }

// entry is a game's header, and where the game lies.
type entry struct {
	games.Header
	span
}

// locator finds games by record number. It decodes two headers at most for each.
type locator struct {
	*view
	batch  *reader.Batch
	number [1]int
}

func (v *view) locator() *locator {
	return &locator{view: v, batch: reader.NewBatch([]string{games.HeaderField}, nil)}
}

// key reads record i into the batch.
func (l *locator) key(i int) (string, error) {
	l.number[0] = i
	if err := l.records.Gather(l.batch, l.number[:]); err != nil {
		return "", err
	}
	return string(l.batch.Key(0)), nil
}

// gameAt returns the game that has record i.
func (l *locator) gameAt(i int) (entry, error) {
	key, err := l.key(i)
	if err != nil {
		return entry{}, err
	}
	id, ply, ok := games.ParseKey(key)
	if !ok {
		return entry{}, l.broken(i, key, "its key is not a game's id and a ply")
	}
	if ply > 0 {
		first := ""
		if ply <= i {
			if first, err = l.key(i - ply); err != nil {
				return entry{}, err
			}
		}
		if rest, ok := strings.CutPrefix(first, id); !ok || rest != "/000" {
			return entry{}, l.broken(i, key, "earlier positions of its game are missing")
		}
	}
	values, err := tensor.Values[int64](l.batch.Field(games.HeaderField))
	if err != nil {
		return entry{}, err
	}
	header, err := games.HeaderOf(values)
	if err != nil {
		return entry{}, l.broken(i, key, "%v", err)
	}
	e := entry{header, span{i - ply, i - ply + header.Positions}}
	if e.end <= i || e.end > l.records.Len() {
		return entry{}, l.broken(i, key, "its game should have %d positions, and does not", header.Positions)
	}
	return e, nil
}

// broken returns the error for record i, which is not as a Writer leaves it.
func (v *view) broken(i int, key, cause string, args ...any) error {
	path := v.path
	for _, shard := range v.records.Shards() {
		if i >= shard.Start && i < shard.Start+shard.Records {
			path = shard.Path
		}
	}
	return games.Broken(path, key, cause, args...)
}
