package edit

import (
	"bytes"
	"fmt"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/internal/dataset/episodes"
	"github.com/larderdb/larder/internal/dataset/games"
)

// layout is what an edit must know of games and episodes to keep them whole.
type layout struct {
	// header names the field that describes an episode in its first record.
	header string
	game   *games.Description // nil unless they are games
}

// layoutOf returns nil for records that stand alone.
func layoutOf(path string, metadata map[string]string, schema format.Schema) (*layout, error) {
	kind := episodes.KindOf(metadata, schema)
	if kind == episodes.Plain {
		return nil, nil
	}
	l := &layout{header: kind.HeaderField().Name}
	var err error
	if kind == episodes.Games {
		l.game = new(games.Description)
		*l.game, err = games.Describe(metadata)
	} else {
		err = episodes.CheckVersion(metadata)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return l, nil
}

// sameLayout reports whether two shards agree on what their episodes are, as far as both say.
func sameLayout(a, b map[string]string) bool {
	for _, key := range []string{episodes.GamesKey, episodes.StepsKey} {
		if a[key] != "" && b[key] != "" && a[key] != b[key] {
			return false
		}
	}
	return true
}

// starts reports whether a key is that of an episode's first record.
func (*layout) starts(key []byte) bool { return episodes.Starts(string(key)) }

// id returns the id of the episode that has a key.
func (*layout) id(key []byte) []byte {
	id, _, _ := bytes.Cut(key, []byte("/"))
	return id
}

func (*layout) firstKey(id string) []byte { return episodes.AppendKey(nil, id, 0) }

// generation returns that of an episode, given its first record.
func (l *layout) generation(first format.Sample) (int64, error) {
	header, err := episodes.ParseHeader(first[l.header])
	return header.Generation, err
}

// revise returns an error unless a record can replace another and leave its episode sound.
// It fills in what follows from the changes.
func (l *layout) revise(old, revised format.Sample) error {
	if !revised[l.header].Equal(old[l.header]) {
		return fmt.Errorf("field %q holds the episode's length, time and generation, which cannot change", l.header)
	}
	if l.game != nil {
		return l.game.Revise(old, revised)
	}
	return nil
}
