package selfplay

import (
	"fmt"
	"slices"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/kzero"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/dataset/cast"
	"github.com/larderdb/larder/internal/dataset/games"
	"github.com/larderdb/larder/writer"
)

// draft is the memory in which one goroutine turns a game into columns.
type draft struct {
	deriver
	own format.Schema

	scalars, inputScalars, weights []float32
	movers                         []uint8
	moves                          []uint32
	moveEnds                       []int
}

// columns checks a game and returns its positions.
func (d *draft) columns(game *Game) (writer.Columns, error) {
	positions, err := d.derive(game)
	if err != nil {
		return nil, err
	}
	n := len(positions)
	d.scalars, d.inputScalars, d.moves, d.weights = d.scalars[:0], d.inputScalars[:0], d.moves[:0], d.weights[:0]
	d.movers, d.moveEnds = resize(d.movers, n), resize(d.moveEnds, n+1)
	for ply := range positions {
		p := &positions[ply]
		d.scalars = append(d.scalars, p.Scalars.Array()[:]...)
		d.inputScalars = append(d.inputScalars, p.InputScalars...)
		d.moves = append(d.moves, p.PolicyIndex...)
		d.weights = append(d.weights, p.PolicyValue...)
		d.moveEnds[ply+1], d.movers[ply] = len(d.moves), uint8(game.board(ply).Mover)
	}
	columns := writer.Columns{
		games.ScalarsField:      {Values: tensor.New(d.scalars, n, kzero.NumScalars)},
		games.PlanesField:       {Values: tensor.New(d.planes[:n*d.packedSize], n, d.packedSize)},
		games.InputScalarsField: {Values: tensor.New(d.inputScalars, n, d.inputs)},
		games.MoverField:        {Values: tensor.New(d.movers)},
		games.PolicyIndexField:  {Values: tensor.New(d.moves), Offsets: d.moveEnds},
		games.PolicyValueField:  {Values: tensor.New(d.weights), Offsets: d.moveEnds},
	}
	return columns, d.addOwn(columns, game, n)
}

// addOwn adds the game's own fields, for its first n boards.
func (d *draft) addOwn(columns writer.Columns, game *Game, n int) error {
	for _, f := range d.own {
		columns[f.Name] = writer.Column{Rows: make([]tensor.Tensor, n)}
	}
	for ply := range n {
		given := game.board(ply).Fields
		for name := range given {
			if d.own.Index(name) < 0 {
				return fmt.Errorf("ply %d: field %q is not one of the game's own, %q; declare it in the writer's schema", ply, name, d.own.Names())
			}
		}
		for _, f := range d.own {
			value, ok := given[f.Name]
			switch {
			case !ok && ply < len(game.Positions):
				return fmt.Errorf("ply %d: field %q is missing", ply, f.Name)
			case !ok:
				value = zeros(f)
			}
			// The writer's options may narrow a float. If they do not, the writer refuses it.
			if value.DType().IsFloat() && f.DType.IsFloat() {
				f.DType = value.DType()
			}
			if err := f.Check(value); err != nil {
				return fmt.Errorf("ply %d: %w", ply, err)
			}
			columns[f.Name].Rows[ply] = value
		}
	}
	return nil
}

// zeros returns a value of a field that is all zeros, and empty where its shape varies.
func zeros(f format.Field) tensor.Tensor {
	shape := slices.Clone(f.Shape)
	for axis, length := range shape {
		shape[axis] = max(length, 0)
	}
	count, _ := tensor.Count(shape) // the schema is valid
	var t tensor.Tensor
	if f.DType.IsVariable() {
		t, _ = tensor.FromOffsets(f.DType, nil, make([]int, count+1), shape...)
	} else {
		t, _ = tensor.FromBytes(f.DType, cast.Resize(nil, count*f.DType.Size()), shape...)
		clear(t.Bytes())
	}
	return t
}
