package reader

import (
	"context"

	"github.com/larderdb/larder/internal/dataset/ledger"
	"github.com/larderdb/larder/internal/dataset/record"
	"github.com/larderdb/larder/internal/sys/vfs"
)

// summary is what a store held at one moment: all that a dataset needs of it until a
// record is read. It never changes. Its exported fields are saved in the folder's cache.
type summary struct {
	ID       string
	Records  int
	Bytes    int64
	KeyOrder bool
	// Clean is set if the file ended as a writer that closed it leaves it.
	Clean bool
	// Edited is set if an edit made the store.
	Edited   bool
	Previous ledger.Previous

	// description is nil for a shard in an object store that has not been asked.
	description *description
}

// reopenable reports whether the store can be closed and opened again unnoticed. Only an id
// can prove that it is the same, and only a log keeps its records' numbers.
func (s *summary) reopenable() bool { return s.ID != "" && !s.KeyOrder }

// description is what a store says of its records. Shards that agree share one.
type description struct {
	Metadata map[string]string
	// Level and Chains are those of the newest encoding.
	Level  int
	Chains []string

	schema *codebook // with no encodings; nil if there is no schema yet
}

// summariesName names the cache of summaries. A change of layout needs a new name.
const summariesName = "shards-1"

// savedSummaries is the content of that cache.
type savedSummaries struct {
	Schemas      [][]byte
	Descriptions []savedDescription
	Shards       []savedSummary
}

type savedDescription struct {
	Description description
	Schema      int // an index into Schemas
}

type savedSummary struct {
	File        fileVersion
	Summary     summary
	Description int // an index into Descriptions
}

// fileVersion names a file in one state. What is cached for it holds while that lasts.
type fileVersion struct {
	Name  string
	Stamp vfs.Stamp
}

// loadSummaries returns the summaries that are cached, if any are.
func (s *source) loadSummaries(ctx context.Context) map[fileVersion]*summary {
	var saved savedSummaries
	if !s.folder.ReadCache(ctx, summariesName, &saved) {
		return nil
	}
	schemas := make([]*codebook, len(saved.Schemas))
	for i, text := range saved.Schemas {
		schema, err := record.UnmarshalSchema(text)
		if err == nil {
			schemas[i], err = s.codebooks.root(schema)
		}
		if err != nil {
			return nil
		}
	}
	for i := range saved.Descriptions {
		d := &saved.Descriptions[i]
		if uint(d.Schema) >= uint(len(schemas)) || len(d.Description.Chains) != len(schemas[d.Schema].Schema()) {
			return nil
		}
		d.Description.schema = schemas[d.Schema]
	}
	summaries := make(map[fileVersion]*summary, len(saved.Shards))
	for i := range saved.Shards {
		e := &saved.Shards[i]
		if uint(e.Description) >= uint(len(saved.Descriptions)) || e.Summary.Records < 0 || int64(e.Summary.Records) > e.File.Stamp.Size {
			return nil
		}
		e.Summary.description = &saved.Descriptions[e.Description].Description
		summaries[e.File] = &e.Summary
	}
	return summaries
}

// saveSummaries caches the summaries of those of v's shards that can be opened later.
func (v *version) saveSummaries() {
	var saved savedSummaries
	schemas, descriptions := map[*codebook]int{}, map[*description]int{}
	for i := range v.parts {
		p := &v.parts[i]
		d := p.summary.description
		if !p.summary.reopenable() || d == nil || d.schema == nil {
			continue
		}
		if _, ok := schemas[d.schema]; !ok {
			text, _ := record.MarshalSchema(d.schema.Schema()) // it was parsed from such a text
			schemas[d.schema] = len(saved.Schemas)
			saved.Schemas = append(saved.Schemas, text)
		}
		if _, ok := descriptions[d]; !ok {
			descriptions[d] = len(saved.Descriptions)
			saved.Descriptions = append(saved.Descriptions, savedDescription{*d, schemas[d.schema]})
		}
		saved.Shards = append(saved.Shards, savedSummary{p.file(), *p.summary, descriptions[d]})
	}
	v.source.folder.WriteCache(summariesName, &saved, v.source.config.SkipSavingIndex)
}
