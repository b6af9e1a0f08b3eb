package engine

import (
	"cmp"
	"context"
	"fmt"
	"unsafe"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/kzero"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/kv"
	"github.com/larderdb/larder/reader"
	"github.com/larderdb/larder/selfplay"
)

// This file has the writers and datasets of larder.selfplay. Python's _game.py describes
// the arrays of a game.

func init() {
	raises("larder.SchemaError", selfplay.ErrNotGames)
	function("selfplay.writer", openGameWriter)
	method("selfplay.append", appendGame)

	function("selfplay.open", func(c *call, args readerSettings) (any, error) {
		d, err := selfplay.Open(c.ctx, string(args.Path), args.options()...)
		if err == nil {
			c.keep(d)
		}
		return nil, err
	})
	// Python's Games has a dataset of its own, which this one follows.
	method("selfplay.move", func(c *call, d *selfplay.Dataset, args struct{ Snapshot reader.Snapshot }) (any, error) {
		return nil, d.Replay().MoveTo(c.ctx, args.Snapshot)
	})
	method("selfplay.spec", func(_ *call, d *selfplay.Dataset, _ none) (any, error) { return d.Spec(), nil })
	method("selfplay.produced", func(_ *call, d *selfplay.Dataset, _ none) (any, error) { return d.Produced(), nil })
	method("selfplay.stats", func(c *call, d *selfplay.Dataset, _ none) (any, error) { return d.StatsByGeneration(c.ctx) })
	method("selfplay.game", func(c *call, d *selfplay.Dataset, args struct{ ID string }) (any, error) {
		g, err := d.Game(args.ID)
		if err != nil {
			return nil, err
		}
		return c.sendGame(d, g), nil
	})
	method("selfplay.games", func(c *call, d *selfplay.Dataset, _ none) (any, error) {
		c.keep(newCursor(d.Games(context.Background()), func(c *call, g selfplay.Game) any { return c.sendGame(d, g) }))
		return nil, nil
	})
}

// gameWriter is the object behind larder.selfplay.writer.
type gameWriter struct {
	*selfplay.Writer
	own format.Schema
}

func openGameWriter(c *call, args struct {
	actorSettings
	Spec selfplay.Spec
}) (any, error) {
	w, err := selfplay.OpenWriter(c.ctx, string(args.Path), kv.Append, args.Spec, args.options()...)
	if err == nil {
		c.keep(&gameWriter{w, args.Schema})
	}
	return nil, err
}

type gameHeader struct {
	episodeFacts
	Outcome selfplay.Outcome `json:"outcome"`
	Winner  int              `json:"winner"`
}

// gameArrays reads the arrays of a game, and keeps the first error.
type gameArrays struct {
	*call
	err error
}

// rowsOf returns the rows of a named array. One that is not there has none.
func rowsOf[T tensor.Element](a *gameArrays, name string) (rows [][]T) {
	t := a.array(name)
	if t.Err() != nil {
		return nil
	}
	t, err := t.Convert(tensor.DTypeOf[T]())
	if err != nil {
		a.err = cmp.Or(a.err, fmt.Errorf("%w: its %s: %w", selfplay.ErrBadGame, name, err))
		return nil
	}
	values, _ := tensor.Values[T](t) // it has just been converted
	rows = make([][]T, t.Shape()[0])
	for i := range rows {
		width := len(values) / len(rows)
		rows[i] = values[i*width : (i+1)*width]
	}
	return rows
}

// listsOf returns the parts of an array of one row, given where each ends.
func listsOf[T tensor.Element](a *gameArrays, name string) (lists [][]T) {
	all, ends := rowsOf[T](a, name), rowsOf[int64](a, name+"_ends")
	if len(all) == 0 {
		return nil
	}
	start := int64(0)
	for _, end := range ends[0] {
		lists, start = append(lists, all[0][start:end]), end
	}
	return lists
}

// appendGame relies on Python to have checked the number of rows in each array.
func appendGame(c *call, w *gameWriter, h gameHeader) (any, error) {
	a := &gameArrays{call: c}
	planes, inputs, movers := rowsOf[bool](a, "planes"), rowsOf[float32](a, "input_scalars"), rowsOf[int64](a, "movers")
	moves, policy, netPolicy := listsOf[uint32](a, "moves"), listsOf[float32](a, "policy"), listsOf[float32](a, "net_policy")
	played, visits, full := rowsOf[int64](a, "played"), rowsOf[int64](a, "visits"), rowsOf[bool](a, "full_search")
	search, net, scalars := rowsOf[float32](a, "search"), rowsOf[float32](a, "net"), rowsOf[float32](a, "scalars")
	own, err := c.columns(w.own)
	if err = cmp.Or(a.err, err); err != nil {
		return nil, err
	}

	boards := make([]selfplay.Board, len(played)+1)
	for ply := range planes {
		boards[ply] = selfplay.Board{Mover: int(movers[ply][0]), Planes: planes[ply], InputScalars: inputs[ply], Fields: format.Sample{}}
		for name, column := range own {
			if ply < len(column.Rows) {
				boards[ply].Fields[name] = column.Rows[ply]
			} else if column.Rows == nil && ply < column.Values.Shape()[0] {
				boards[ply].Fields[name] = column.Values.Row(ply)
			}
		}
	}
	g := selfplay.Game{ID: h.ID, Time: h.time(), Generation: h.Generation, Outcome: h.Outcome, Winner: h.Winner, Final: boards[len(played)]}
	for ply := range played {
		p := selfplay.Position{
			Board: boards[ply], Moves: moves[ply], Policy: policy[ply], Move: int(played[ply][0]),
			Visits: int(visits[ply][0]), FullSearch: full[ply][0], Search: valuesOf(search[ply]), Net: valuesOf(net[ply]),
		}
		if netPolicy != nil {
			p.NetPolicy = netPolicy[ply]
		}
		g.Positions = append(g.Positions, p)
	}
	g.Scalars = make([]selfplay.Scalars, len(scalars))
	for ply := range scalars {
		copy(g.Scalars[ply].Array()[:], scalars[ply])
	}
	return w.Append(g)
}

func valuesOf(v []float32) selfplay.Values {
	return selfplay.Values{Value: v[0], Win: v[1], Draw: v[2], Loss: v[3], MovesLeft: v[4]}
}

// sendGame leaves it to Python to take from the scalars all that is in them.
func (c *call) sendGame(d *selfplay.Dataset, g selfplay.Game) gameHeader {
	var (
		boards         []selfplay.Board
		planes         []bool
		inputs, policy []float32
		movers         []int
		moves          []uint32
	)
	for _, p := range g.Positions {
		boards, moves, policy = append(boards, p.Board), append(moves, p.Moves...), append(policy, p.Policy...)
	}
	boards = append(boards, g.Final)[:len(g.Scalars)]
	for _, b := range boards {
		planes, inputs, movers = append(planes, b.Planes...), append(inputs, b.InputScalars...), append(movers, b.Mover)
	}
	spec, n := d.Spec(), len(boards)
	c.sendArray("planes", tensor.New(planes, append([]int{n}, spec.PlaneShape...)...))
	c.sendArray("input_scalars", tensor.New(inputs, n, spec.InputScalars))
	c.sendArray("movers", intTensor(movers))
	c.sendArray("moves", tensor.New(moves))
	c.sendArray("policy", tensor.New(policy))
	c.sendArray("scalars", tensor.New(flatScalars(g.Scalars), n, kzero.NumScalars))
	for _, f := range d.Replay().Schema() {
		if _, own := boards[0].Fields[f.Name]; own {
			rows := make([]tensor.Tensor, n)
			for ply := range rows {
				rows[ply] = boards[ply].Fields[f.Name]
			}
			c.sendRows(f, rows)
		}
	}
	return gameHeader{factsOf(g.ID, g.Time, g.Generation), g.Outcome, g.Winner}
}

func flatScalars(scalars []selfplay.Scalars) []float32 {
	return unsafe.Slice((*float32)(unsafe.Pointer(unsafe.SliceData(scalars))), len(scalars)*kzero.NumScalars)
}
