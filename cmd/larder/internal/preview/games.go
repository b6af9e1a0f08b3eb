package preview

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"time"

	"github.com/larderdb/larder/cmd/larder/internal/inspect"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/dataset/episodes"
	"github.com/larderdb/larder/internal/dataset/games"
)

// How much of the games a page has.
const (
	defaultGames = 8
	mostMoves    = 10
	// positionSize is about the bytes of a position's JSON, without its planes.
	positionSize = 300
	// drawsPerGame bounds the search for distinct games among few long ones.
	drawsPerGame = 500
)

// gameSet goes to the page's script as JSON.
type gameSet struct {
	// Planes, Height and Width are the shape of a position's bits.
	Planes int    `json:"planes"`
	Height int    `json:"height"`
	Width  int    `json:"width"`
	Chess  bool   `json:"chess"`
	Games  []game `json:"games"`
}

type game struct {
	Title  string `json:"title"`
	Result string `json:"result"`
	// First is the position to open at.
	First     int        `json:"first"`
	Positions []position `json:"positions"`
}

type position struct {
	Planes []byte `json:"planes"`
	Mover  int    `json:"mover"`
	Final  bool   `json:"final"`
	Move   int    `json:"move"`
	Visits int    `json:"visits"`
	// Search and Net are values for the player to move, or nil.
	Search *float64     `json:"search"`
	Net    *float64     `json:"net"`
	Legal  int          `json:"legal"`
	Policy [][2]float64 `json:"policy"`
}

// readGames takes the games that the chosen positions are in.
func (p *Page) readGames(ctx context.Context) error {
	set := newGameSet(p.legend.Game)
	defer func() {
		if p.Sample = p.describeChoice(len(set.Games), "game"); len(set.Games) > 0 {
			p.Games = set
		}
	}()
	choice, wanted, seen := p.opts.Choice, cmp.Or(p.opts.Limit, defaultGames), map[string]bool{}
	choice.Limit = wanted * drawsPerGame
	for b, err := range choice.Batches(ctx, p.ds, []string{}) {
		if err != nil {
			return err
		}
		for i := range b.Len() {
			id, ply, ok := episodes.ParseKey(string(b.Key(i)))
			if !ok || seen[id] {
				continue
			}
			seen[id] = true
			e, err := p.legend.Episode(p.ds, id)
			if err = cmp.Or(err, ctx.Err()); err != nil {
				return err
			}
			g := p.newGame(e)
			if len(choice.Where) > 0 {
				g.First = min(ply, max(0, len(g.Positions)-1))
			}
			if len(g.Positions) > 0 {
				set.Games = append(set.Games, g)
			}
			if len(g.Positions) < len(e.Steps) {
				p.note("The games stop at move %d of game %q, to keep the page small.", len(g.Positions), id)
			}
			if len(set.Games) == wanted || len(g.Positions) < len(e.Steps) {
				return nil
			}
		}
	}
	return nil
}

func newGameSet(d games.Description) *gameSet {
	set := &gameSet{Planes: 1, Height: 1, Width: d.PlaneSize()}
	if rank := len(d.PlaneShape); rank >= 2 && d.PlaneSize() > 0 {
		set.Height, set.Width = d.PlaneShape[rank-2], d.PlaneShape[rank-1]
		set.Planes = d.PlaneSize() / (set.Height * set.Width)
	}
	set.Chess = d.Name == "chess" && set.Planes == 13 && set.Height == 8 && set.Width == 8
	return set
}

// newGame returns as much of a game as the page has room for.
func (p *Page) newGame(e inspect.Episode) game {
	g := game{
		Title:  fmt.Sprintf("%s, generation %d", inspect.Shorten(e.ID, mostName), e.Generation),
		Result: fmt.Sprintf("%s; stored %s UTC", e.Result, e.Time.Format(time.DateTime)),
	}
	value := func(x float32) *float64 {
		if !(x >= -1 && x <= 1) {
			return nil
		}
		return new(math.Round(1000*float64(x)) / 1000)
	}
	for _, step := range e.Steps {
		s, planes := inspect.Scalars(step.Sample), step.Sample[games.PlanesField].Bytes()
		if p.room -= positionSize + len(planes)*4/3; p.room < 0 {
			break
		}
		mover, _ := tensor.Value[uint8](step.Sample[games.MoverField]) // the Legend has checked the schema
		at := position{
			Planes: planes, Mover: int(mover), Final: s.IsFinal == 1, Move: int(finite(float64(s.Move))), Visits: int(finite(float64(s.Visits))),
			Search: value(s.Search.Value), Net: value(s.Net.Value), Legal: step.Sample[games.PolicyIndexField].Len(), Policy: [][2]float64{},
		}
		if at.Final {
			at.Search = value(s.Result.Value)
		}
		for _, m := range inspect.BestMoves(step.Sample, mostMoves) {
			at.Policy = append(at.Policy, [2]float64{float64(m.Move), math.Round(1000*finite(float64(m.Weight))) / 1000})
		}
		g.Positions = append(g.Positions, at)
	}
	return g
}
