package inspect

import (
	"cmp"
	"context"
	"maps"
	"math"
	"strings"

	"github.com/larderdb/larder/cmd/larder/internal/stream"
	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/internal/dataset/episodes"
	"github.com/larderdb/larder/internal/sys/vfs"
	"github.com/larderdb/larder/replay"
	"github.com/larderdb/larder/selfplay"
)

// Summary is what the info command shows.
type Summary struct {
	Backend string `json:"backend"`
	// Shards is zero unless the path is a folder of them.
	Shards  int `json:"shards,omitempty"`
	Records int `json:"records"`
	// Produced counts all records ever appended, with those that were pruned or deleted.
	Produced int `json:"produced"`
	// Bytes leaves out any sidecar index.
	Bytes int64 `json:"bytes"`
	// TensorBytes is the size of the decoded tensors, and Ratio that over Bytes.
	// Estimated is set if they come from a sample of the records.
	TensorBytes int64             `json:"tensor_bytes,omitempty"`
	Ratio       float64           `json:"ratio,omitempty"`
	Estimated   bool              `json:"ratio_estimated,omitempty"`
	Fields      []Field           `json:"fields"`
	Metadata    map[string]string `json:"metadata"`
	Games       *selfplay.Stats   `json:"selfplay,omitempty"`
	// Generations is for games, and Episodes for other episodes. Each has an entry for
	// each generation.
	Generations []selfplay.GenerationStats `json:"generations,omitempty"`
	Episodes    []replay.Stats             `json:"episodes,omitempty"`
}

// Field is a field of the schema, and the codec chains that it is stored with.
type Field struct {
	format.Field
	Codec string `json:"codec"`
}

// Summarize describes the store. It decodes only a bounded sample of the records.
// Summing up games touches every shard, so at a URL that is done only if download is set.
func (s *Store) Summarize(ctx context.Context, download bool) (Summary, error) {
	sum := Summary{Fields: []Field{}, Metadata: map[string]string{}}
	if s.Folder {
		sum.Shards = len(s.Shards)
	}
	ds := s.Dataset
	if ds == nil {
		for r, err := range s.Readers(ctx) {
			if err != nil {
				return sum, err
			}
			sum.Backend, sum.Records, sum.Bytes = r.Info().Backend, sum.Records+r.Len(), sum.Bytes+r.Info().Bytes
		}
		sum.Produced = sum.Records
		return sum, nil
	}
	info := ds.Info()
	sum.Backend, sum.Records, sum.Produced, sum.Bytes = info.Backend, ds.Len(), ds.Produced(), info.Bytes
	maps.Copy(sum.Metadata, ds.Metadata())
	for _, f := range ds.Schema() {
		f.Shape = append([]int{}, f.Shape...)
		sum.Fields = append(sum.Fields, Field{f, cmp.Or(strings.Join(info.Codecs[f.Name], ", "), "raw")})
	}
	if err := s.weigh(ctx, &sum); err != nil {
		return sum, err
	}
	kind := episodes.KindOf(sum.Metadata, ds.Schema())
	if kind == episodes.Plain {
		return sum, nil
	}
	if vfs.Scheme(s.Path) != "" && !download {
		if s.opts.Note != nil {
			s.opts.Note("--games adds a summary of the " + kind.Unit() + "s, for which it downloads the dataset")
		}
		return sum, nil
	}
	sumUp := s.sumUpEpisodes
	if kind == episodes.Games {
		sumUp = s.sumUpGames
	}
	err := sumUp(ctx, &sum)
	return sum, err
}

func (s *Store) sumUpGames(ctx context.Context, sum *Summary) error {
	played, err := selfplay.Open(ctx, s.Path)
	if err != nil {
		return err
	}
	defer played.Close()
	if sum.Generations, err = played.StatsByGeneration(ctx); err != nil {
		return err
	}

	// The whole follows from the generations, which saves a second pass.
	all := new(selfplay.Stats)
	for i, g := range sum.Generations {
		if i == 0 {
			all.Shortest = g.Shortest
		}
		all.Games += g.Games
		all.Positions += g.Positions
		all.Shortest, all.Longest = min(all.Shortest, g.Shortest), max(all.Longest, g.Longest)
		blend := func(mean *float64, part float64) { *mean += (part - *mean) * (float64(g.Games) / float64(all.Games)) }
		blend(&all.Mean, g.Mean)
		blend(&all.CutShort, g.CutShort)
		for k, share := range g.RootWDL {
			blend(&all.RootWDL[k], share)
		}
	}
	sum.Games = all
	return nil
}

func (s *Store) sumUpEpisodes(ctx context.Context, sum *Summary) error {
	stored, err := replay.Open(ctx, s.Path)
	if err != nil {
		return err
	}
	defer stored.Close()
	sum.Episodes, err = stored.Stats(ctx)
	return err
}

// weigh fills in the size of the tensors. Where records vary in size it samples
// them, unless that would mean a request to a server for each.
func (s *Store) weigh(ctx context.Context, sum *Summary) error {
	const mostRecords, mostBytes = 2000, 256 << 20
	size, fixed := stream.RecordSize(s.Dataset.Schema())
	sum.TensorBytes = size * int64(sum.Records)
	if !fixed && sum.Records > 0 && vfs.Scheme(s.Path) == "" {
		seen, bytes := 0, 0
		for ; seen < min(sum.Records, mostRecords) && bytes < mostBytes; seen++ {
			at := seen
			if sum.Records > mostRecords { // steps of the golden ratio spread out, and match no period
				at = int(math.Mod(float64(seen)*math.Phi, 1) * float64(sum.Records))
			}
			record, err := s.Dataset.At(at)
			if err = cmp.Or(err, ctx.Err()); err != nil {
				return err
			}
			bytes += stream.SampleSize(record.Sample)
		}
		sum.TensorBytes, sum.Estimated = int64(math.Round(float64(bytes)/float64(seen)*float64(sum.Records))), seen < sum.Records
	}
	if sum.Bytes > 0 {
		sum.Ratio = float64(sum.TensorBytes) / float64(sum.Bytes)
	}
	return nil
}
