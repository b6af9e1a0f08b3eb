// Package episodes is how episodes lie in a dataset: a record for each step, with
// keys that name the episode, and a header on its first step. Self-play games are
// episodes too. docs/replay-format.md specifies the same for other readers.
package episodes

import (
	"encoding/json"
	"errors"
	"fmt"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/kv"
)

// A Kind is what a dataset's records are.
type Kind int

const (
	// Plain records stand alone.
	Plain Kind = iota
	// Steps are the steps of episodes with any fields.
	Steps
	// Games are the positions of board games, which package games describes.
	Games
)

// The metadata entries that mark a dataset of Steps and of Games.
const (
	StepsKey = "replay"
	GamesKey = "selfplay"
)

// version numbers the layout of Steps.
const version = 1

// Metadata returns the entry that marks a dataset of Steps.
func Metadata() map[string]string {
	return map[string]string{StepsKey: fmt.Sprintf(`{"version":%d}`, version)}
}

// KindOf says what a dataset holds. Steps need their header's field as well as
// their entry, since a plain dataset may have any metadata.
func KindOf(metadata map[string]string, schema format.Schema) Kind {
	if _, ok := metadata[GamesKey]; ok {
		return Games
	}
	if _, ok := metadata[StepsKey]; ok && schema.Index(Steps.HeaderField().Name) >= 0 {
		return Steps
	}
	return Plain
}

// CheckVersion returns an error unless this Larder knows the layout of some Steps.
func CheckVersion(metadata map[string]string) error {
	var entry struct{ Version int }
	err := json.Unmarshal([]byte(metadata[StepsKey]), &entry)
	switch {
	case entry.Version > version:
		err = fmt.Errorf("%w: the episodes have layout version %d, and this Larder reads up to %d; upgrade Larder", kv.ErrVersion, entry.Version, version)
	case err == nil && entry.Version != version:
		err = errors.New("it has no version")
	}
	if err != nil {
		return fmt.Errorf("metadata %q: %w", StepsKey, err)
	}
	return nil
}

// HeaderField returns the field that holds a [Header] in an episode's first step, and
// is empty in the others. Plain records have none.
func (k Kind) HeaderField() format.Field {
	name := "_episode"
	if k == Games {
		name = "game"
	}
	return format.Field{Name: name, DType: tensor.Int64, Shape: []int{format.Ragged}}
}

// Unit returns what messages call one episode.
func (k Kind) Unit() string {
	if k == Games {
		return "game"
	}
	return "episode"
}
