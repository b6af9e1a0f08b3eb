package ledger

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// modelStore has, for each record, the store and number that it was first given.
type modelStore struct {
	lineage Lineage
	records []string
}

func (s *modelStore) grow(n int) {
	for range n {
		s.records = append(s.records, fmt.Sprint(s.lineage.ID, "#", len(s.records)))
	}
}

func mergeAndDelete(random *rand.Rand, id string, inputs []modelStore) modelStore {
	var merged modelStore
	var sources []Source
	for _, input := range inputs {
		source := Source{Lineage: input.lineage, Records: len(input.records)}
		for i, record := range input.records {
			if random.IntN(12) == 0 {
				continue
			}
			merged.records = append(merged.records, record)
			if last := len(source.Kept) - 1; last >= 0 && source.Kept[last].end() == i {
				source.Kept[last].Records++
			} else {
				source.Kept = append(source.Kept, Run{i, 1})
			}
		}
		sources = append(sources, source)
	}
	merged.lineage = Derive(id, sources)
	return merged
}

func TestLineageFollowsRecordsThroughChainsOfEdits(t *testing.T) {
	for seed := range uint64(100) {
		random := rand.New(rand.NewPCG(seed, 0))
		stores, former, appended := make([]modelStore, 8), map[string][]string{}, 0
		for i := range stores {
			stores[i].lineage.ID = fmt.Sprint("first", i)
		}
		for edit := 0; len(stores) > 1; edit++ {
			from := random.IntN(len(stores))
			to := min(from+1+random.IntN(3), len(stores))
			for i := from; i < to; i++ {
				n := random.IntN(5)
				stores[i].grow(n)
				appended += n
				former[stores[i].lineage.ID] = stores[i].records
			}
			stores = slices.Replace(stores, from, to, mergeAndDelete(random, fmt.Sprint("edit", edit), stores[from:to]))
		}
		last := stores[0]
		value, err := last.lineage.Encode()
		require.NoError(t, err)
		l, err := DecodeLineage(value, last.lineage.ID)
		require.NoError(t, err)
		require.Equal(t, appended, l.Len()+l.Deleted)

		last.grow(2)
		var origins []string
		for _, p := range l.Pieces(len(last.records)) {
			require.Len(t, origins, p.At)
			for i := range p.Records {
				origins = append(origins, fmt.Sprint(p.ID, "#", p.Start+i))
			}
		}
		require.Equal(t, last.records, origins)

		for _, p := range l.Places() {
			had := former[p.ID]
			require.True(t, slices.Equal(had[:p.Records], last.records[p.At:p.At+p.Records]), "seed %d, %v", seed, p)
			if p.Records < len(had) {
				require.NotContains(t, last.records, had[p.Records])
			}
			delete(former, p.ID)
		}
		for id, records := range former {
			require.Empty(t, records, "%s has no place", id)
		}
	}
}

func TestDecodeLineage(t *testing.T) {
	l, err := DecodeLineage([]byte(`{"id":"a","origins":[{"id":"b","runs":[[0,5]]}]}`), "copy")
	require.NoError(t, err)
	assert.Equal(t, Lineage{ID: "copy"}, l)

	for _, value := range []string{
		`[`,
		`{"id":"a","origins":[{"runs":[[3,2],[4,1]]}]}`,
		`{"id":"a","origins":[{"runs":[[0,-1]]}]}`,
		`{"id":"a","origins":[{"runs":[[0,9223372036854775807]]}]}`,
		`{"id":"a","origins":[{"runs":[[0,2]]}],"parents":[{"at":1,"records":2}]}`,
	} {
		_, err := DecodeLineage([]byte(value), "a")
		assert.Error(t, err, value)
	}
}
