package ledger

import (
	"slices"
	"sort"
)

// Source is a store whose records an edit copies.
type Source struct {
	// Lineage is the store's own. If it has none, only the ID is set.
	Lineage Lineage
	// Records is how many it has.
	Records int
	// Writer, Serial and Time describe it as an [Origin].
	Writer string
	Serial int
	Time   int64
	// Kept are the records that are copied, in rising order. No two runs touch.
	Kept []Run
}

// Derive returns the lineage of the store with this id, which has the kept records of
// each source in turn.
func Derive(id string, sources []Source) Lineage {
	l := Lineage{ID: id, Origins: []Origin{}}
	at := 0
	for _, s := range sources {
		kept := newSelection(s.Kept)
		l.Origins = append(l.Origins, s.origins(kept)...)
		for _, p := range s.parents() {
			l.Parents = append(l.Parents, Place{ID: p.ID, At: at + kept.before(p.At), Records: min(p.Records, kept.unbroken(p.At))})
		}
		l.Deleted += s.Lineage.Deleted + s.Records - count(s.Kept)
		at += count(s.Kept)
	}
	return l
}

// origins returns the source's origins, with only the kept records.
func (s Source) origins(kept selection) []Origin {
	origins := slices.Clone(s.Lineage.Origins)
	if made := s.Lineage.Len(); made < s.Records {
		appended := []Run{{made, s.Records - made}}
		origins = append(origins, Origin{ID: s.Lineage.ID, Writer: s.Writer, Serial: s.Serial, Time: s.Time, Runs: appended})
	}
	at := 0
	for i, origin := range origins {
		left := []Run{}
		for _, run := range origin.Runs {
			for _, part := range kept.within(Run{at, run.Records}) {
				left = append(left, Run{run.Start + part.Start - at, part.Records})
			}
			at += run.Records
		}
		origins[i].Runs = left
	}
	return origins
}

// parents returns the source's parents, and the source itself if an edit made it.
func (s Source) parents() []Place {
	if len(s.Lineage.Origins) == 0 {
		return nil
	}
	return append(slices.Clone(s.Lineage.Parents), Place{ID: s.Lineage.ID, Records: s.Records})
}

// selection is a set of record numbers.
type selection struct {
	runs   []Run
	counts []int // counts[i] is the number of records in runs[:i]
}

func newSelection(runs []Run) selection {
	counts := make([]int, len(runs)+1)
	for i, run := range runs {
		counts[i+1] = counts[i] + run.Records
	}
	return selection{runs, counts}
}

// find returns the first run that ends after number.
func (s selection) find(number int) int {
	return sort.Search(len(s.runs), func(i int) bool { return s.runs[i].end() > number })
}

// before counts the members that are below number.
func (s selection) before(number int) int {
	i := s.find(number)
	if i == len(s.runs) {
		return s.counts[i]
	}
	return s.counts[i] + max(number-s.runs[i].Start, 0)
}

// unbroken counts the members from number on, up to the first gap.
func (s selection) unbroken(number int) int {
	i := s.find(number)
	if i == len(s.runs) || s.runs[i].Start > number {
		return 0
	}
	return s.runs[i].end() - number
}

// within returns the members that lie in r.
func (s selection) within(r Run) []Run {
	var parts []Run
	for _, run := range s.runs[s.find(r.Start):] {
		if run.Start >= r.end() {
			break
		}
		start := max(run.Start, r.Start)
		parts = append(parts, Run{start, min(run.end(), r.end()) - start})
	}
	return parts
}
