package bench

import (
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"

	"github.com/stretchr/testify/require"

	"github.com/larderdb/larder/bench/internal/peer"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/dataset/games"
	"github.com/larderdb/larder/internal/test/testenv"
	"github.com/larderdb/larder/kv"
	"github.com/larderdb/larder/selfplay"
	"github.com/larderdb/larder/writer"
)

// games returns a store of games of Stockfish against itself, or else of made-up ones.
func (l *lab) games() (path string, isReal bool) {
	set := filepath.Join(testenv.SharedDir(), "selfplay", "chess.json")
	if !l.has(set) {
		return storeIn(l.folder("generated games", l.makeUpGames)), false
	}
	return storeIn(l.folder("chess games", func(dir string) {
		source, err := selfplay.OpenKZero(set)
		l.check(err)
		defer source.Close()
		w, err := writer.Open(storeIn(dir), kv.Create, writer.Schema(source.Schema()), writer.Metadata(source.Metadata()))
		l.check(err)
		for key, sample, err := source.Next(); !errors.Is(err, io.EOF); key, sample, err = source.Next() {
			l.check(err)
			l.check(w.Put(key, sample))
		}
		l.check(w.Close())
	})), true
}

// makeUpGames stores random positions with the shapes of chess.
func (l *lab) makeUpGames(dir string) {
	spec := selfplay.Spec{Name: "generated", PlaneShape: []int{13, 8, 8}, InputScalars: 8, PolicyShape: []int{1880}}
	random, even := newRandom(), selfplay.Values{Win: 0.25, Draw: 0.5, Loss: 0.25}
	board := func(ply int) selfplay.Board {
		b := selfplay.Board{Mover: ply % 2, Planes: make([]bool, spec.PlaneSize()), InputScalars: make([]float32, spec.InputScalars)}
		for range 24 {
			b.Planes[random.IntN(len(b.Planes))] = true
		}
		return b
	}
	list := make([]selfplay.Game, l.pick(254, 4))
	for i := range list {
		game, plies := selfplay.Game{Outcome: selfplay.Drawn}, l.pick(118, 7)
		for ply := range plies {
			p := selfplay.Position{Board: board(ply), Visits: 600, FullSearch: true, Search: even, Net: even}
			for n, move := 10+random.IntN(30), 0; len(p.Moves) < n; {
				move += 1 + random.IntN(40)
				p.Moves, p.Policy, p.Move = append(p.Moves, uint32(move)), append(p.Policy, 1/float32(n)), move
			}
			game.Positions = append(game.Positions, p)
		}
		game.Final = board(plies)
		list[i] = game
	}
	l.appendGames(dir, spec, list, len(list))
}

func (l *lab) appendGames(dir string, spec selfplay.Spec, list []selfplay.Game, perFlush int) {
	w, err := selfplay.OpenWriter(l.Context(), storeIn(dir), kv.Create, spec)
	l.check(err)
	for i, game := range list {
		_, err := w.Append(game)
		if l.check(err); (i+1)%perFlush == 0 {
			l.check(w.Flush())
		}
	}
	l.check(w.Close())
}

func (l *lab) openGames(path string) *selfplay.Dataset {
	ds, err := selfplay.Open(l.Context(), path)
	l.check(err)
	l.Cleanup(func() { l.check(ds.Close()) })
	return ds
}

// readGames returns the games without their ids and scalars, as a worker has them.
func (l *lab) readGames() (spec selfplay.Spec, list []selfplay.Game) {
	path, _ := l.games()
	ds := l.openGames(path)
	for game, err := range ds.Games(l.Context()) {
		l.check(err)
		game.ID, game.Scalars = "", nil
		list = append(list, game)
	}
	return ds.Spec(), list
}

// ingest has Larder check, derive, pack and checksum each game. bbolt gets finished records.
func ingest(l *lab, perFlush int) race {
	d := l.chess().once()
	spec, list := l.readGames()
	var commits []int
	positions := 0
	for group := range slices.Chunk(list, perFlush) {
		for _, game := range group {
			positions += len(game.Positions) + 1
		}
		commits = append(commits, positions)
	}
	require.Equal(l, d.Len(), positions)
	ours := contender{"selfplay", func() *runner {
		return l.loading(positions, func(dir string) { l.appendGames(dir, spec, list, perFlush) }, func(dir string) {
			ds, err := selfplay.Open(l.Context(), storeIn(dir))
			l.check(err)
			defer ds.Close()
			require.Equal(l, positions, ds.Len())
		})
	}}
	// The disk's limit. Values that vary in size cannot be found again in a flat file.
	limit := contender{peer.Flat.Name, func() *runner {
		return l.loading(positions, func(dir string) { l.load(dir, bare(peer.Flat), d, commits) }, func(dir string) {
			require.FileExists(l, storeIn(dir))
		})
	}}
	return race{fmt.Sprintf("appending games of %v, with a flush after every %d", d, perFlush), "positions",
		append(each(l.loads(d, commits), bare(peer.Bolt)), limit, ours)}
}

// sampling has Larder check each record and lay out its fields. bbolt only copies the value.
func sampling(l *lab) race {
	d := l.chess()
	sampler := func(name string, options selfplay.SamplerOptions) contender {
		return contender{name, func() *runner {
			dir := l.folder(fmt.Sprint(d, " appended"), func(dir string) {
				spec, list := l.readGames()
				l.appendGames(dir, spec, slices.Repeat(list, d.Len()/d.distinct()), len(list))
			})
			options.Size = d.batch
			s, err := l.openGames(storeIn(dir)).NewSampler(options)
			l.check(err)
			next := func() *selfplay.Batch {
				batch, err := s.Next(l.Context())
				l.check(err)
				return batch
			}
			for range l.pick(200, 2) {
				l.checkPlanes(d, next())
			}
			return &runner{step: func() int { return next().Size }}
		}}
	}
	return race{fmt.Sprintf("sampling batches of %d from %v", d.batch, d), "positions", append(each(l.batches(d, shuffled), bare(peer.Bolt)),
		sampler("packed", selfplay.SamplerOptions{Packed: true}), sampler("unpacked", selfplay.SamplerOptions{}))}
}

// checkPlanes fails unless each row of a batch has the planes of its record.
func (l *lab) checkPlanes(d *dataset, batch *selfplay.Batch) {
	var want []byte
	sample := writer.Sample{}
	for _, n := range batch.Records {
		want = append(want, d.fill(sample, n)[games.PlanesField].Bytes()...)
	}
	got := batch.PackedPlanes
	if got == nil {
		planes := make([]bool, 8*len(want))
		games.Unpack(planes, want)
		want, got = tensor.New(planes).Bytes(), tensor.New(batch.Planes).Bytes()
	}
	require.Equal(l, want, got)
}
