package selfplay

import (
	"github.com/larderdb/larder/format/kzero"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/dataset/games"
	"github.com/larderdb/larder/writer"
)

// draft is the memory in which one goroutine turns a game into columns.
type draft struct {
	deriver
	header [games.HeaderSize]int64

	scalars, inputScalars, weights []float32
	movers                         []uint8
	moves                          []uint32
	moveEnds, headerEnds           []int
}

// columns checks a game and returns its positions. The first points at d.header.
func (d *draft) columns(game *Game) (writer.Columns, error) {
	positions, err := d.derive(game)
	if err != nil {
		return nil, err
	}
	n := len(positions)
	d.scalars, d.inputScalars, d.moves, d.weights = d.scalars[:0], d.inputScalars[:0], d.moves[:0], d.weights[:0]
	d.movers, d.moveEnds, d.headerEnds = resize(d.movers, n), resize(d.moveEnds, n+1), resize(d.headerEnds, n+1)
	for ply := range positions {
		p := &positions[ply]
		d.scalars = append(d.scalars, p.Scalars.Array()[:]...)
		d.inputScalars = append(d.inputScalars, p.InputScalars...)
		d.moves = append(d.moves, p.PolicyIndex...)
		d.weights = append(d.weights, p.PolicyValue...)
		d.moveEnds[ply+1], d.headerEnds[ply+1] = len(d.moves), games.HeaderSize
	}
	for ply := range game.Positions {
		d.movers[ply] = uint8(game.Positions[ply].Mover)
	}
	d.movers[n-1] = uint8(game.Final.Mover)
	return writer.Columns{
		games.ScalarsField:      {Values: tensor.New(d.scalars, n, kzero.NumScalars)},
		games.PlanesField:       {Values: tensor.New(d.planes, n, d.packedSize)},
		games.InputScalarsField: {Values: tensor.New(d.inputScalars, n, d.inputs)},
		games.MoverField:        {Values: tensor.New(d.movers)},
		games.PolicyIndexField:  {Values: tensor.New(d.moves), Offsets: d.moveEnds},
		games.PolicyValueField:  {Values: tensor.New(d.weights), Offsets: d.moveEnds},
		games.HeaderField:       {Values: tensor.New(d.header[:]), Offsets: d.headerEnds},
	}, nil
}
