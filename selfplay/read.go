package selfplay

import (
	"container/heap"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/larderdb/larder/internal/dataset/games"
	"github.com/larderdb/larder/kv"
)

// Game returns the game with this id, or [kv.ErrNotFound]. If writers of
// different names used the same id, it returns the one in the first shard.
func (d *Dataset) Game(id string) (Game, error) {
	v, err := d.acquire()
	if err != nil {
		return Game{}, err
	}
	defer v.release()
	l, err := v.locator(), kv.ErrNotFound
	if games.CheckID(id) == nil && v.records.Len() > 0 {
		err = v.records.Lookup(l.batch, []string{games.Key(id, 0)})
	}
	if errors.Is(err, kv.ErrNotFound) {
		return Game{}, fmt.Errorf("%s: game %.300q: %w", d.path, id, kv.ErrNotFound)
	} else if err != nil {
		return Game{}, err
	}
	header, err := games.ParseHeader(l.batch.Field(games.HeaderField))
	if err != nil {
		return Game{}, games.Broken(d.path, games.Key(id, 0), "%v", err)
	}
	keys := games.Keys(id, header.Positions)
	r := newRows(v.Description)
	if err := r.lookup(v, keys); errors.Is(err, kv.ErrNotFound) {
		return Game{}, games.Broken(d.path, keys[0], "later positions of its game are missing")
	} else if err != nil {
		return Game{}, err
	}
	return r.game(id, header), nil
}

// Games yields the games of the present snapshot, oldest first. It ends after
// the first error.
func (d *Dataset) Games(ctx context.Context) iter.Seq2[Game, error] {
	return func(yield func(Game, error) bool) {
		v, err := d.acquire()
		if err == nil {
			defer v.release()
			err = d.readAll(ctx, v, func(id string, h games.Header, r *rows) bool { return yield(r.game(id, h), nil) })
		}
		if err != nil {
			yield(Game{}, err)
		}
	}
}

// readAll decodes each game of v, oldest first, until visit returns false.
func (d *Dataset) readAll(ctx context.Context, v *view, visit func(id string, h games.Header, r *rows) bool) error {
	runs, err := d.timeline.runs(ctx, v)
	if err != nil {
		return err
	}
	l, r := v.locator(), newRows(v.Description)
	next := make(cursors, len(runs))
	for i, run := range runs {
		if next[i].entry, err = l.gameAt(run.start); err != nil {
			return err
		}
		next[i].limit = run.end
	}
	for heap.Init(&next); len(next) > 0; {
		if err := ctx.Err(); err != nil {
			return err
		}
		c := &next[0]
		if err := r.readSpan(v, c.span); err != nil {
			return err
		}
		id, err := r.checkGame()
		if err != nil || !visit(id, c.Header, r) {
			return err
		}
		if c.end >= c.limit {
			heap.Pop(&next)
			continue
		}
		if c.entry, err = l.gameAt(c.end); err != nil {
			return err
		}
		heap.Fix(&next, 0)
	}
	return nil
}

// cursors is a heap of each run's next game.
type cursors []cursor

type cursor struct {
	entry
	limit int // where the run ends
}

func (c cursors) Len() int           { return len(c) }
func (c cursors) Less(i, j int) bool { return c[i].olderThan(c[j].entry) }
func (c cursors) Swap(i, j int)      { c[i], c[j] = c[j], c[i] }
func (c *cursors) Push(x any)        { *c = append(*c, x.(cursor)) }
func (c *cursors) Pop() any {
	last := (*c)[len(*c)-1]
	*c = (*c)[:len(*c)-1]
	return last
}

// game copies the rows, which are one game's.
func (r *rows) game(id string, h games.Header) Game {
	g := Game{ID: id, Generation: h.Generation, Time: time.Unix(0, h.Time), Scalars: slices.Clone(r.scalars)}
	g.Positions = make([]Position, 0, len(g.Scalars))
	planeSize := r.view.PlaneSize()
	planes, inputs := make([]bool, len(g.Scalars)*planeSize), slices.Clone(r.inputs)
	for ply := range g.Scalars {
		s := &g.Scalars[ply]
		board := Board{int(r.movers[ply]), rowOf(planes, ply, planeSize), rowOf(inputs, ply, r.inputScalars)}
		games.Unpack(board.Planes, rowOf(r.planes, ply, r.packedSize))
		if s.IsFinal != 0 {
			g.Final = board
			continue
		}
		moves, weights := r.policy(ply)
		g.Positions = append(g.Positions, newPosition(board, s, slices.Clone(moves), slices.Clone(weights)))
	}
	switch last := &g.Scalars[len(g.Scalars)-1]; {
	case last.Result.Win == 1 || last.Result.Loss == 1:
		g.Outcome, g.Winner = Won, r.winner()
	case last.HitMoveLimit == 1:
		g.Outcome = CutShort
	case last.IsTerminal == 1:
		g.Outcome = Drawn
	}
	return g
}

func newPosition(board Board, s *Scalars, moves []uint32, weights []float32) Position {
	return Position{
		Board: board, Moves: moves, Policy: weights, Move: int(s.Move),
		Visits: int(s.Visits), FullSearch: s.IsFullSearch != 0, Search: s.Search, Net: s.Net,
	}
}

// winner returns the player whose result is a win. If that player was never to
// move, it returns the lowest number that no mover has.
func (r *rows) winner() (player int) {
	for ply := range r.scalars {
		if r.scalars[ply].Result.Win == 1 {
			return int(r.movers[ply])
		}
	}
	for player < 255 && slices.Contains(r.movers, byte(player)) {
		player++
	}
	return player
}
