package selfplay

import (
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/larderdb/larder/internal/dataset/episodes"
	"github.com/larderdb/larder/kv"
	"github.com/larderdb/larder/reader"
	"github.com/larderdb/larder/writer"
)

// toy has planes that do not fill their last byte.
var toy = Spec{Name: "toy", PlaneShape: []int{2, 3, 7}, InputScalars: 2, PolicyShape: []int{4, 5}}

// toyGame returns a game of n moves that depends only on its id and n. Every third
// search is a fast one.
func toyGame(id string, n int) Game {
	random := rand.New(rand.NewPCG(uint64(crc32.ChecksumIEEE([]byte(id))), 1))
	board := func(ply int) Board {
		b := Board{Mover: random.IntN(2), Planes: make([]bool, toy.PlaneSize()), InputScalars: []float32{float32(ply), random.Float32()}}
		for i := range b.Planes {
			b.Planes[i] = random.IntN(3) == 0
		}
		return b
	}
	g := Game{ID: id, Generation: int64(len(id)), Outcome: Won + Outcome(random.IntN(3))}
	for ply := range n {
		p := Position{Board: board(ply), Visits: 100 + ply, FullSearch: ply%3 != 2}
		p.Search, p.Net = Values{Value: random.Float32(), MovesLeft: 3}, Values{Win: random.Float32()}
		moves := 1 + random.IntN(6)
		for i, move := range random.Perm(toy.PolicySize())[:moves] {
			p.Moves, p.Policy = append(p.Moves, uint32(move)), append(p.Policy, float32(2*(i+1))/float32(moves*(moves+1)))
		}
		p.Move = int(p.Moves[0])
		g.Positions = append(g.Positions, p)
	}
	if g.Final = board(n); g.Outcome == Won {
		g.Winner = g.Positions[n-1].Mover
	}
	return g
}

// given returns a game that was read as it was given to Append.
func given(g Game) Game {
	g.Time, g.Scalars = time.Time{}, nil
	return g
}

func openWriter(t testing.TB, path string, options ...writer.Option) *Writer {
	w, err := OpenWriter(t.Context(), path, kv.Append, toy, options...)
	require.NoError(t, err)
	t.Cleanup(func() { _ = w.Close() })
	return w
}

func open(t testing.TB, path string) *Dataset {
	d, err := Open(t.Context(), path)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, d.Close()) })
	return d
}

func add(t testing.TB, w *Writer, g Game) string {
	id, err := w.Append(g)
	require.NoError(t, err)
	return id
}

// addAt appends a game while the writer's clock shows a given time.
func addAt(t testing.TB, w *Writer, g Game, now int) {
	w.appender.Now = func() time.Time { return time.Unix(0, int64(now)) }
	add(t, w, g)
}

// toyFolder returns a folder in which two writers took turns to append games
// g0, g1, ... with these lengths.
func toyFolder(t testing.TB, shardSize int64, lengths ...int) string {
	dir := t.TempDir()
	writers := []*Writer{openWriter(t, dir, writer.Shards("b", shardSize)), openWriter(t, dir, writer.Shards("a", shardSize))}
	for i, n := range lengths {
		addAt(t, writers[i%2], toyGame(fmt.Sprint("g", i), n), 1000+i)
	}
	for _, w := range writers {
		require.NoError(t, w.Close())
	}
	return dir
}

func allGames(t testing.TB, d *Dataset) (all []Game) {
	for g, err := range d.Games(t.Context()) {
		require.NoError(t, err)
		all = append(all, g)
	}
	return all
}

func gameIDs(t testing.TB, d *Dataset) (ids []string) {
	for _, g := range allGames(t, d) {
		ids = append(ids, g.ID)
	}
	return ids
}

func recordsOf(t testing.TB, d *Dataset) *reader.Dataset {
	records, err := d.steps.Records(t.Context())
	require.NoError(t, err)
	t.Cleanup(func() { _ = records.Close() })
	return records
}

func keyOf(t testing.TB, d *Dataset, record int) string {
	records, err := d.steps.Records(t.Context())
	require.NoError(t, err)
	defer records.Close()
	key, err := records.Key(record)
	require.NoError(t, err)
	return key
}

func newSampler(t testing.TB, d *Dataset, options SamplerOptions) *Sampler {
	s, err := d.NewSampler(options)
	require.NoError(t, err)
	return s
}

func next(t testing.TB, s *Sampler) *Batch {
	b, err := s.Next(t.Context())
	require.NoError(t, err)
	return b
}

// importSets stores kZero sets, a game to a batch.
func importSets(t testing.TB, path string, sets []string, options ...writer.Option) {
	source, err := OpenKZero(sets...)
	require.NoError(t, err)
	defer source.Close()
	w, err := writer.Open(path, kv.Append, append(options, writer.Schema(source.Schema()), writer.Metadata(source.Metadata()))...)
	require.NoError(t, err)
	var batch []writer.Record
	for range source.Len() {
		key, sample, err := source.Next()
		require.NoError(t, err)
		if episodes.Starts(key) && len(batch) > 0 {
			require.NoError(t, w.PutBatch(batch))
			batch = nil
		}
		batch = append(batch, writer.Record{Key: key, Sample: sample.Clone()})
	}
	_, _, err = source.Next()
	require.EqualError(t, err, "EOF")
	require.NoError(t, w.PutBatch(batch))
	require.NoError(t, w.Close())
}

// copyRecords copies a dataset's records, but for those whose keys start with a
// prefix in without, as a tool that knows nothing of games would.
func copyRecords(t testing.TB, from, to string, without ...string) {
	source, err := reader.Open(from)
	require.NoError(t, err)
	defer source.Close()
	w, err := writer.Open(to, kv.Append, writer.Schema(source.Schema()), writer.Metadata(source.Metadata()))
	require.NoError(t, err)
records:
	for record, err := range source.Scan("") {
		require.NoError(t, err)
		for _, prefix := range without {
			if strings.HasPrefix(record.Key, prefix) {
				continue records
			}
		}
		require.NoError(t, w.Put(record.Key, record.Sample))
	}
	require.NoError(t, w.Close())
}
