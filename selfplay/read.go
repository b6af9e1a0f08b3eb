package selfplay

import (
	"context"
	"errors"
	"iter"
	"slices"
	"time"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/internal/dataset/episodes"
	"github.com/larderdb/larder/internal/dataset/games"
	"github.com/larderdb/larder/internal/dataset/timeline"
	"github.com/larderdb/larder/reader"
)

// snapshot is the games of one moment.
type snapshot struct {
	*timeline.Finder
	*layout
}

// snapshot returns the present games. The caller must close their Records.
func (d *Dataset) snapshot(ctx context.Context) (*snapshot, error) {
	records, err := d.steps.Records(ctx)
	if err != nil {
		return nil, err
	}
	l, err := d.layout()
	if err != nil {
		return nil, errors.Join(err, records.Close())
	}
	return &snapshot{timeline.OfKind(d.path, records, episodes.Games).Finder(), l}, nil
}

// Game returns the game with this id, or [kv.ErrNotFound]. If writers of
// different names used the same id, it returns the one in the first shard.
func (d *Dataset) Game(id string) (Game, error) {
	v, err := d.snapshot(context.Background())
	if err != nil {
		return Game{}, err
	}
	defer v.Records.Close()
	batch, r := reader.NewBatch(nil, nil), rows{layout: v.layout}
	header, err := v.Lookup(batch, id)
	if err == nil {
		err = r.bind(v.Path, batch)
	}
	if err != nil {
		return Game{}, err
	}
	return r.game(id, header), nil
}

// Games yields the games of the present snapshot, oldest first. It ends after
// the first error.
func (d *Dataset) Games(ctx context.Context) iter.Seq2[Game, error] {
	return func(yield func(Game, error) bool) {
		v, err := d.snapshot(ctx)
		if err == nil {
			defer v.Records.Close()
			err = v.readAll(ctx, func(id string, h episodes.Header, r *rows) bool { return yield(r.game(id, h), nil) })
		}
		if err != nil {
			yield(Game{}, err)
		}
	}
}

// readAll decodes each game, oldest first, until visit returns false.
func (v *snapshot) readAll(ctx context.Context, visit func(id string, h episodes.Header, r *rows) bool) error {
	batch, r := reader.NewBatch(nil, nil), rows{layout: v.layout}
	return v.ByAge(ctx, func(e timeline.Episode) (bool, error) {
		id, err := v.Read(batch, e)
		if err == nil {
			err = r.bind(v.Path, batch)
		}
		return err == nil && visit(id, e.Header, &r), err
	})
}

// walk visits the first and last position of each game, in record order.
func (v *snapshot) walk(ctx context.Context, visit func(id string, h episodes.Header, first, last *Scalars) error) error {
	ends := reader.NewBatch([]string{games.ScalarsField}, nil)
	return v.Walk(ctx, v.All(), func(e timeline.Episode) error {
		var flat []float32
		err := v.Records.Gather(ends, []int{e.Start, e.End - 1})
		if err == nil {
			err = column(&flat, ends, games.ScalarsField)
		}
		if err != nil {
			return err
		}
		id, scalars := string(v.Kind.ID(ends.Key(0))), asScalars(flat)
		if string(ends.Key(1)) != episodes.Key(id, e.Steps-1) {
			return v.Broken(e.Start, ends.Key(0), "later positions of its game are missing")
		}
		return visit(id, e.Header, &scalars[0], &scalars[1])
	})
}

// game copies the rows, which are one game's.
func (r *rows) game(id string, h episodes.Header) Game {
	g := Game{ID: id, Generation: h.Generation, Time: time.Unix(0, h.Time), Scalars: slices.Clone(r.scalars)}
	g.Positions = make([]Position, 0, len(g.Scalars))
	planeSize := r.PlaneSize()
	planes, inputs := make([]bool, len(g.Scalars)*planeSize), slices.Clone(r.inputs)
	for ply := range g.Scalars {
		s := &g.Scalars[ply]
		board := Board{Mover: int(r.movers[ply]), Planes: rowOf(planes, ply, planeSize), InputScalars: rowOf(inputs, ply, r.InputScalars)}
		games.Unpack(board.Planes, rowOf(r.planes, ply, r.PackedSize()))
		if len(r.own) > 0 {
			board.Fields = make(format.Sample, len(r.own))
		}
		for _, f := range r.own {
			board.Fields[f.Name] = r.source.Row(f.Name, ply).Clone()
		}
		if s.IsFinal != 0 {
			g.Final = board
			continue
		}
		moves, weights := r.policy(ply)
		g.Positions = append(g.Positions, newPosition(board, s, slices.Clone(moves), slices.Clone(weights)))
	}
	g.Outcome, g.Winner = outcomeOf(g.Scalars, r.movers)
	return g
}

func newPosition(board Board, s *Scalars, moves []uint32, weights []float32) Position {
	return Position{
		Board: board, Moves: moves, Policy: weights, Move: int(s.Move),
		Visits: int(s.Visits), FullSearch: s.IsFullSearch != 0, Search: s.Search, Net: s.Net,
	}
}

// outcomeOf returns how a game with these scalars and movers ended, and who won. If the
// winner was never to move, it is the lowest number that no mover has.
func outcomeOf(scalars []Scalars, movers []uint8) (outcome Outcome, winner int) {
	last := &scalars[len(scalars)-1]
	switch result := withWDL(last.Result); {
	case result.Win == 1 || result.Loss == 1:
	case last.HitMoveLimit == 1:
		return CutShort, 0
	case last.IsTerminal == 1:
		return Drawn, 0
	default:
		return Unknown, 0
	}
	for ply := range scalars {
		if withWDL(scalars[ply].Result).Win == 1 {
			return Won, int(movers[ply])
		}
	}
	for winner < 255 && slices.Contains(movers, byte(winner)) {
		winner++
	}
	return Won, winner
}

// withWDL returns a result with the shares that its Value implies, if it has none.
// TrueZero's sets of 14 scalars give only the value.
func withWDL(result Values) Values {
	if v := result.Value; isNaN(result.Win) {
		result.Win, result.Draw, result.Loss = max(v, 0), 1-max(v, -v), max(-v, 0)
	}
	return result
}
