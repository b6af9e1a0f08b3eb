package check

import (
	"fmt"

	"github.com/larderdb/larder/internal/dataset/games"
	"github.com/larderdb/larder/kv"
)

// game is the self-play game whose positions are being read.
type game struct {
	id      string
	want    int // positions that its header announces, or 0 if that is lost
	have    int
	broken  bool
	records []kv.Record // held back until the game is whole
}

// position takes in a record of a dataset of games, which has just been decoded.
func (s *sieve) position(r kv.Record) error {
	id, ply, ok := games.ParseKey(string(r.Key))
	if !ok {
		s.dropGame()
		return s.pass(r)
	}
	g := &s.game
	if id != g.id || ply == 0 {
		s.dropGame()
		if g.id = id; ply == 0 {
			header, _ := games.ParseHeader(s.columns[s.header].Row(0)) // without one the game stays unfinished
			g.want = header.Positions
		}
	}
	g.broken = g.broken || ply != g.have
	if g.have++; s.keep != nil {
		g.records = append(g.records, clone(r))
	}
	if g.broken || g.have != g.want {
		return nil
	}
	s.run.report.Records += g.have
	for _, r := range g.records {
		if err := s.keep(r); err != nil {
			return err
		}
	}
	*g = game{records: g.records[:0]}
	return nil
}

// dropGame gives up the game in hand, if there is one.
func (s *sieve) dropGame() {
	g := &s.game
	if g.have == 0 {
		return
	}
	cause := fmt.Sprintf("the game is not whole: %d of its %d positions are left", g.have, g.want)
	if g.want == 0 {
		cause = fmt.Sprintf("the game is not whole: %d positions are left, but not its start", g.have)
	}
	s.run.report.Unusable += g.have
	s.run.problem(s.path, games.Key(g.id, 0), cause)
	*g = game{records: g.records[:0]}
}
