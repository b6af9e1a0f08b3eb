package check

import (
	"fmt"

	"github.com/larderdb/larder/internal/dataset/episodes"
	"github.com/larderdb/larder/kv"
)

// episode is the episode or game whose records are being read.
type episode struct {
	id      string
	want    int // records that its header announces, or 0 if that is lost
	have    int
	broken  bool
	records []kv.Record // held back until it is whole
}

// step takes in a record of a dataset of episodes, which has just been decoded.
func (s *sieve) step(r kv.Record) error {
	id, step, ok := episodes.ParseKey(string(r.Key))
	if !ok {
		s.dropEpisode()
		return s.pass(r)
	}
	e := &s.episode
	if id != e.id || step == 0 {
		s.dropEpisode()
		if e.id = id; step == 0 {
			header, _ := episodes.ParseHeader(s.columns[s.header].Row(0)) // without one it stays unfinished
			e.want = header.Steps
		}
	}
	e.broken = e.broken || step != e.have
	if e.have++; s.keep != nil {
		e.records = append(e.records, clone(r))
	}
	if e.broken || e.have != e.want {
		return nil
	}
	s.run.report.Records += e.have
	for _, r := range e.records {
		if err := s.keep(r); err != nil {
			return err
		}
	}
	*e = episode{records: e.records[:0]}
	return nil
}

// dropEpisode gives up the episode in hand, if there is one.
func (s *sieve) dropEpisode() {
	e := &s.episode
	if e.have == 0 {
		return
	}
	steps := "steps"
	if s.kind == episodes.Games {
		steps = "positions"
	}
	cause := fmt.Sprintf("the %s is not whole: %d of its %d %s are left", s.kind.Unit(), e.have, e.want, steps)
	if e.want == 0 {
		cause = fmt.Sprintf("the %s is not whole: %d %s are left, but not its start", s.kind.Unit(), e.have, steps)
	}
	s.run.report.Unusable += e.have
	s.run.problem(s.path, episodes.Key(e.id, 0), cause)
	*e = episode{records: e.records[:0]}
}
