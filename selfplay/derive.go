package selfplay

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/larderdb/larder/format/kzero"
	"github.com/larderdb/larder/internal/dataset/episodes"
	"github.com/larderdb/larder/internal/dataset/games"
	"github.com/larderdb/larder/kv"
)

// deriver checks games and works out what is stored for each position. It
// reuses its buffers from game to game.
type deriver struct {
	planeSize, packedSize, inputs, policySize int

	copying   bool     // the game in hand is a copy
	listed    []uint16 // by move: the stamp of the last position that listed it
	stamp     uint16
	planes    []byte
	positions []kzero.Position
}

func newDeriver(spec Spec) deriver {
	return deriver{
		planeSize: spec.PlaneSize(), packedSize: spec.PackedSize(), inputs: spec.InputScalars, policySize: spec.PolicySize(),
		listed: make([]uint16, spec.PolicySize()),
	}
}

// derive returns the game's positions, the final one included. They point into g.
func (d *deriver) derive(g *Game) ([]kzero.Position, error) {
	d.copying = g.isCopy()
	if err := d.check(g); err != nil {
		return nil, err
	}
	n := len(g.Positions)
	d.planes = resize(d.planes, (n+1)*d.packedSize)
	d.positions = resize(d.positions, n+1)
	for ply := range g.Positions {
		p := &g.Positions[ply]
		out := d.board(ply, &p.Board)
		out.PolicyIndex, out.PolicyValue = p.Moves, p.Policy
		out.Scalars = Scalars{
			Ply: float32(ply), GameLength: float32(n),
			Visits: float32(p.Visits), IsFullSearch: flag(p.FullSearch),
			MoveCount: float32(len(p.Moves)), Move: float32(p.Move),
			Divergence: divergence(p.Policy, p.NetPolicy),
			Result:     g.result(p.Mover, n+1-ply), Search: p.Search, Net: p.Net,
		}
	}
	if d.hasFinal(g) {
		d.board(n, &g.Final).Scalars = g.finalScalars()
	}
	if d.copying {
		d.positions = d.positions[:len(g.Scalars)]
		for ply, s := range g.Scalars {
			d.positions[ply].Scalars = s
		}
	}
	return d.positions, nil
}

// hasFinal is false for a copy of a game from older kZero files.
func (d *deriver) hasFinal(g *Game) bool { return !d.copying || len(g.Scalars) > len(g.Positions) }

func (g *Game) finalScalars() Scalars {
	n, none := len(g.Positions), Values{Value: nan, Win: nan, Draw: nan, Loss: nan, MovesLeft: nan}
	return Scalars{
		Ply: float32(n), GameLength: float32(n),
		IsFinal: 1, IsTerminal: flag(g.Outcome != CutShort), HitMoveLimit: flag(g.Outcome == CutShort),
		Move: -1, Divergence: nan,
		Result: g.result(g.Final.Mover, 0), Search: none, Net: none,
	}
}

// isCopy reports whether the game has Scalars, and says nothing but what they say.
func (g *Game) isCopy() bool {
	n := len(g.Positions)
	if n == 0 || len(g.Scalars) != n && len(g.Scalars) != n+1 {
		return false
	}
	movers := make([]uint8, len(g.Scalars))
	for ply := range g.Scalars {
		s := &g.Scalars[ply]
		movers[ply] = uint8(g.board(ply).Mover)
		if s.Ply != float32(ply) || s.GameLength != float32(n) || ply < n && !g.Positions[ply].agrees(s) {
			return false
		}
	}
	outcome, winner := outcomeOf(g.Scalars, movers)
	return outcome == g.Outcome && (outcome != Won || winner == g.Winner)
}

// agrees reports whether the position could have been read with these scalars.
func (p *Position) agrees(s *Scalars) bool {
	return len(p.NetPolicy) == 0 && float32(len(p.Moves)) == s.MoveCount && p.Move == int(s.Move) &&
		p.Visits == int(s.Visits) && p.FullSearch == (s.IsFullSearch != 0) && sameValues(p.Search, s.Search) && sameValues(p.Net, s.Net)
}

// sameValues takes NaN for equal to NaN.
func sameValues(a, b Values) bool {
	return slices.Compare([]float32{a.Value, a.Win, a.Draw, a.Loss, a.MovesLeft}, []float32{b.Value, b.Win, b.Draw, b.Loss, b.MovesLeft}) == 0
}

// board returns the board at a ply, which is the final one after the last move.
func (g *Game) board(ply int) *Board {
	if ply < len(g.Positions) {
		return &g.Positions[ply].Board
	}
	return &g.Final
}

func (d *deriver) board(ply int, b *Board) *kzero.Position {
	out := &d.positions[ply]
	*out = kzero.Position{Planes: rowOf(d.planes, ply, d.packedSize), InputScalars: b.InputScalars}
	games.Pack(out.Planes, b.Planes)
	return out
}

// nan has the bits that kZero writes, so that one value serves both kinds of game.
var nan = math.Float32frombits(0x7fc00000)

func isNaN(x float32) bool { return math.IsNaN(float64(x)) }

func flag(set bool) float32 {
	if set {
		return 1
	}
	return 0
}

// result returns how the game ended for a player.
func (g *Game) result(player, movesLeft int) Values {
	switch left := float32(movesLeft); {
	case g.Outcome != Won:
		return Values{Draw: 1, MovesLeft: left}
	case g.Winner == player:
		return Values{Value: 1, Win: 1, MovesLeft: left}
	default:
		return Values{Value: -1, Loss: 1, MovesLeft: left}
	}
}

// divergence returns KL(search ‖ net), or NaN if there is no net.
func divergence(search, net []float32) float32 {
	if len(net) == 0 {
		return nan
	}
	sum := 0.0
	for i, p := range search {
		if p > 0 {
			sum += float64(p) * math.Log(float64(p)/math.Abs(float64(net[i])))
		}
	}
	return float32(sum)
}

func (d *deriver) check(g *Game) error {
	if err := episodes.CheckID(g.ID); g.ID != "" && err != nil {
		return err
	}
	n := len(g.Positions)
	switch {
	case n == 0:
		return errors.New("ply 0: the game has no moves")
	case n > kzero.MaxGameLength:
		return &kv.LimitError{What: "game length", Size: int64(n), Limit: kzero.MaxGameLength}
	}
	for ply := range g.Positions {
		if err := d.checkPosition(&g.Positions[ply]); err != nil {
			return fmt.Errorf("ply %d: %w", ply, err)
		}
	}
	if !d.hasFinal(g) {
		return nil
	}
	err := d.checkBoard(&g.Final)
	switch {
	case err != nil || d.copying:
	case g.Outcome == Won:
		err = checkPlayer("winner", g.Winner)
	case g.Outcome != Drawn && g.Outcome != CutShort:
		err = errors.New("the outcome must be Won, Drawn or CutShort")
	}
	if err != nil {
		return fmt.Errorf("ply %d, the final position: %w", n, err)
	}
	return nil
}

func checkPlayer(role string, player int) error {
	if player < 0 || player > math.MaxUint8 {
		return fmt.Errorf("the %s is player %d, but players are numbered from 0 to %d", role, player, math.MaxUint8)
	}
	return nil
}

func (d *deriver) checkBoard(b *Board) error {
	switch {
	case len(b.Planes) != d.planeSize:
		return fmt.Errorf("wrong board size: the planes have %d bools, not %d", len(b.Planes), d.planeSize)
	case len(b.InputScalars) != d.inputs:
		return fmt.Errorf("wrong board size: there are %d input scalars, not %d", len(b.InputScalars), d.inputs)
	}
	return checkPlayer("mover", b.Mover)
}

func (d *deriver) checkPosition(p *Position) error {
	if err := d.checkBoard(&p.Board); err != nil {
		return err
	}
	switch {
	case p.Move < -1 || p.Move >= d.policySize:
		return fmt.Errorf("the move played, %d, is out of range for a policy of %d", p.Move, d.policySize)
	case p.Visits < 0:
		return fmt.Errorf("the number of visits, %d, is negative", p.Visits)
	}
	if err := d.checkMoves(p.Moves); err != nil {
		return err
	}
	// kZero's files may have a policy that is empty or NaN, and any move played.
	if d.copying && len(p.Policy) == len(p.Moves) && (len(p.Policy) == 0 || slices.ContainsFunc(p.Policy, isNaN)) {
		return nil
	}
	if err := games.CheckPolicy("the policy", p.Policy, p.Moves); err != nil || d.copying {
		return err
	}
	if p.Move >= 0 && d.listed[p.Move] != d.stamp {
		return fmt.Errorf("the move played, %d, is not among the legal moves", p.Move)
	}
	if len(p.NetPolicy) == 0 {
		return nil
	}
	return games.CheckPolicy("the network's policy", p.NetPolicy, p.Moves)
}

func (d *deriver) checkMoves(moves []uint32) error {
	if d.stamp++; d.stamp == 0 {
		clear(d.listed)
		d.stamp++
	}
	listed, stamp := d.listed, d.stamp
	for _, move := range moves {
		if uint(move) >= uint(len(listed)) {
			return fmt.Errorf("move index %d is out of range for a policy of %d", move, len(listed))
		}
		if listed[move] == stamp {
			return fmt.Errorf("move index %d is listed twice", move)
		}
		listed[move] = stamp
	}
	return nil
}

// resize returns s with length n. It keeps the elements, also those past the old length.
func resize[T any](s []T, n int) []T {
	if n > cap(s) {
		s = slices.Grow(s[:cap(s)], n-cap(s))
	}
	return s[:n]
}

// rowOf returns row i of a flat matrix.
func rowOf[T any](matrix []T, i, width int) []T { return matrix[i*width : (i+1)*width : (i+1)*width] }
