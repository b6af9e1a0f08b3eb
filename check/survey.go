package check

import (
	"bytes"
	"cmp"
	"slices"
	"strings"

	"github.com/larderdb/larder/internal/dataset/catalog"
	"github.com/larderdb/larder/internal/dataset/ledger"
	"github.com/larderdb/larder/internal/store"
	"github.com/larderdb/larder/internal/store/seal"
	"github.com/larderdb/larder/kv"
)

// survey is what a first walk found in a store.
type survey struct {
	store.Shard
	id      string // only its start, if the header is damaged
	records int
	damaged bool
	torn    bool
	// stub is set for what is left of a dataset's shard, if that is too little to tell that it was one.
	stub     bool
	reserved []kv.Record
	catalog  catalog.Catalog // of reserved, as far as that parses
}

// stretch is some of a store's intact records, reserved or not, counted in the order of a walk.
type stretch struct{ from, to int }

func (r *run) survey(shard store.Shard) (*survey, error) {
	s := &survey{Shard: shard}
	var reservedAt []int // where in the walk each was
	var unproven []stretch
	at := 0
	info, err := r.walk(shard, nil, func(p store.Piece) error {
		if p.Damage == nil {
			if seal.IsReserved(p.Key) {
				s.reserved, reservedAt = append(s.reserved, clone(p.Record)), append(reservedAt, at)
			}
			at++
			return nil
		}
		s.damaged = s.damaged || !p.Torn
		s.torn = s.torn || p.Torn
		if p.Retract > 0 {
			unproven = append(unproven, stretch{at - p.Retract, at})
			kept, _ := slices.BinarySearch(reservedAt, at-p.Retract)
			s.reserved, reservedAt = s.reserved[:kept], reservedAt[:kept]
			s.records -= p.Retract
		}
		return nil
	})
	s.id = info.ID
	s.records += at - len(s.reserved)
	r.unproven[shard.Path] = unproven
	for _, record := range s.reserved {
		_ = s.catalog.Add(shard.Path, record) // the second walk reports what does not parse
	}
	return s, err
}

// checked reports whether the store has, or had, checksums.
func (s *survey) checked() bool { return s.id != "" || s.stub || s.damaged && len(s.reserved) > 0 }

func (s *survey) find(key []byte) int {
	return slices.IndexFunc(s.reserved, func(own kv.Record) bool { return bytes.Equal(own.Key, key) })
}

// namesStoreID reports whether a reserved record is tied to a store's id, and so
// would be wrong in any other store.
func namesStoreID(r kv.Record) bool {
	return string(r.Key) == ledger.PreviousKey || string(r.Key) == ledger.LineageKey
}

// borrow makes up for reserved records that damage has taken from s, with those of
// other shards. A table that is not a store's own decodes to wrong values and no error,
// so a likely name is not enough: each record must be proven to be the one that is lost.
func (r *run) borrow(s *survey, all []*survey) error {
	var candidates []kv.Record
	seen := map[[2]string]bool{}
	for _, other := range all {
		inherited := (other.follows(s) || s.follows(other)) && s.agreesWith(other)
		for _, record := range other.reserved {
			if namesStoreID(record) || s.find(record.Key) >= 0 {
				continue
			}
			if inherited {
				s.reserved = append(s.reserved, record)
			} else if content := [2]string{string(record.Key), string(record.Value)}; !seen[content] {
				seen[content] = true
				candidates = append(candidates, record)
			}
		}
	}

	// Otherwise the proof must be in what is left of the damaged bytes.
	_, err := r.walk(s.Shard, nil, func(p store.Piece) error {
		for i := 0; p.Was != nil && i < len(candidates); i++ {
			if record := candidates[i]; s.find(record.Key) < 0 && p.Was(record) {
				s.reserved = append(s.reserved, record)
			}
		}
		return nil
	})

	// The catalog takes encodings and metadata in rising order.
	slices.SortFunc(s.reserved, func(a, b kv.Record) int {
		return cmp.Or(len(a.Key)-len(b.Key), bytes.Compare(a.Key, b.Key))
	})
	return err
}

// follows reports whether s says that its writer rolled on to it from the other. A
// writer starts a shard with all the reserved records of its last.
func (s *survey) follows(other *survey) bool {
	previous := s.catalog.Previous
	return other.id != "" && strings.HasPrefix(previous.ID, other.id) &&
		(other.records == previous.Records || other.damaged && other.records < previous.Records)
}

// agreesWith reports whether the reserved records that both stores have are equal.
func (s *survey) agreesWith(other *survey) bool {
	return !slices.ContainsFunc(other.reserved, func(r kv.Record) bool {
		i := s.find(r.Key)
		return i >= 0 && !namesStoreID(r) && !bytes.Equal(s.reserved[i].Value, r.Value)
	})
}
