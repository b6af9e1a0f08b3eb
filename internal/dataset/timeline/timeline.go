// Package timeline finds the episodes of a dataset by record number and by age,
// and reads few headers to do so. It stands above package reader.
package timeline

import (
	"fmt"
	"slices"
	"sync"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/internal/dataset/episodes"
	"github.com/larderdb/larder/internal/dataset/shards"
	"github.com/larderdb/larder/internal/store"
	"github.com/larderdb/larder/reader"
)

// Span is the records from Start up to, but not including, End.
type Span struct{ Start, End int }

// Len returns the number of records.
func (s Span) Len() int { return s.End - s.Start }

func (s Span) shift(by int) Span { return Span{s.Start + by, s.End + by} }

// Episode is an episode's header, and where it lies.
type Episode struct {
	episodes.Header
	Span
}

// Timeline is the episodes of one snapshot. It is safe for concurrent use.
type Timeline struct {
	Path    string
	Records *reader.Dataset // not refreshed while the Timeline is in use
	Kind    episodes.Kind
	// Metadata is that of the shard that decided the Kind.
	Metadata map[string]string

	memory *memory
	runs   []Run // guarded by memory.mu, and nil until they are found
}

// memory is what the timelines of one dataset have found out about its shards, so
// that each need read only what is new. It counts records from the shard's start.
type memory struct {
	mu          sync.Mutex
	runs        map[shardName][]Run
	generations map[shardName][]stretch
}

type shardName struct{ id, path string }

// New returns the timeline of some records, which stay the caller's to close.
func New(path string, records *reader.Dataset) (*Timeline, error) {
	t := OfKind(path, records, episodes.Plain)
	var err error
	if t.Metadata, err = decidingMetadata(path, records); err != nil {
		return nil, err
	}
	if t.Kind = episodes.KindOf(t.Metadata, records.Schema()); t.Kind == episodes.Steps {
		if err := episodes.CheckVersion(t.Metadata); err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
	}
	return t, nil
}

// OfKind is New for records whose Kind is known. It leaves Metadata nil.
func OfKind(path string, records *reader.Dataset, kind episodes.Kind) *Timeline {
	return &Timeline{Path: path, Records: records, Kind: kind, memory: new(memory)}
}

// Next returns the timeline of a later snapshot. Once a dataset has had records, its
// Kind and Metadata are final.
func (t *Timeline) Next(records *reader.Dataset) *Timeline {
	return &Timeline{Path: t.Path, Records: records, Kind: t.Kind, Metadata: t.Metadata, memory: t.memory}
}

// decidingMetadata returns the entries that say what records are. A shard with no
// records has a say only if none has any, since a misconfigured worker leaves such a
// shard. In an object store only one shard is asked.
func decidingMetadata(path string, records *reader.Dataset) (map[string]string, error) {
	schema := records.Schema()
	for i, shard := range slices.Backward(records.Shards()) {
		if shard.Records == 0 {
			continue
		}
		metadata, err := records.ShardMetadata(i)
		if err != nil || episodes.KindOf(metadata, schema) != episodes.Plain || shards.IsObjectStore(path) {
			return metadata, err
		}
	}
	return records.Metadata(), nil
}

// Schema returns the steps' fields, without the header's.
func (t *Timeline) Schema() format.Schema {
	schema, header := t.Records.Schema(), t.Kind.HeaderField().Name
	if t.Kind == episodes.Plain {
		return schema
	}
	return slices.DeleteFunc(schema, func(f format.Field) bool { return f.Name == header })
}

// Broken returns the error for a record that is not as a writer of episodes leaves it.
func (t *Timeline) Broken(number int, key []byte, cause string, args ...any) error {
	path := t.Path
	for _, shard := range t.Records.Shards() {
		if number >= shard.Start && number < shard.Start+shard.Records {
			path = shard.Path
		}
	}
	return episodes.Broken(path, string(key), cause, args...)
}

// appendOnly reports whether a shard's records keep their numbers as it grows. The
// other backends keep records in key order, so an episode can land anywhere.
func appendOnly(shard reader.Shard) bool {
	return shard.Backend == store.BinFile || shard.Backend == store.CSV
}

// stillHolds reports whether what is known of a shard's first records is still true.
func stillHolds(shard reader.Shard, known int) bool {
	return known == shard.Records || known < shard.Records && appendOnly(shard)
}
