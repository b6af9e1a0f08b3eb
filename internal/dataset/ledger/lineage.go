package ledger

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/larderdb/larder/kv"
)

// LineageKey is the key of the reserved record that holds a store's Lineage.
const LineageKey = kv.ReservedPrefix + "lineage"

// maxRecords is more than any dataset has, and low enough that sums cannot overflow.
const maxRecords = 1 << 53

// Lineage says where the records of a store that an edit made were before. It
// reaches back through all earlier edits, and so needs no other store's.
//
// Edits neither split a store nor reorder it, so what is left of each earlier store
// lies side by side.
type Lineage struct {
	// ID is the id of the store that this describes.
	ID string `json:"id"`
	// Origins are the stores to which the records were first appended, in record order.
	Origins []Origin `json:"origins"`
	// Parents are the stores, made by earlier edits, that they have been in since.
	Parents []Place `json:"parents,omitempty"`
	// Deleted counts the origins' records that are no longer here.
	Deleted int `json:"deleted,omitempty"`
	// Recoded is set if a compaction encoded all the records anew, and says how.
	Recoded *Recoding `json:"recoded,omitempty"`
}

// Recoding is a level, and the chains of codecs that were given for single fields.
type Recoding struct {
	Level  int               `json:"level"`
	Codecs map[string]string `json:"codecs,omitempty"`
}

// Origin is a store to which records were first appended.
type Origin struct {
	ID string `json:"id"`
	// Writer and Serial are from its name, if a rolling writer made it.
	Writer string `json:"writer,omitempty"`
	Serial int    `json:"serial,omitempty"`
	// Time is when it was last written, in Unix nanoseconds.
	Time int64 `json:"time"`
	// Runs are the records that are left, by their numbers there, in rising order.
	Runs []Run `json:"runs"`
}

// Run is a range of record numbers.
type Run struct{ Start, Records int }

// MarshalJSON writes a pair, since a deletion can leave millions of runs.
func (r Run) MarshalJSON() ([]byte, error) {
	return fmt.Appendf(nil, "[%d,%d]", r.Start, r.Records), nil
}

// UnmarshalJSON is the inverse of MarshalJSON.
func (r *Run) UnmarshalJSON(data []byte) error {
	var pair [2]int
	err := json.Unmarshal(data, &pair)
	*r = Run{pair[0], pair[1]}
	return err
}

func (r Run) end() int { return r.Start + r.Records }

// Place says that the first Records records of an earlier store are here, from number
// At on. If that store had more, the next one has been deleted.
type Place struct {
	ID      string `json:"id"`
	At      int    `json:"at"`
	Records int    `json:"records"`
}

// Piece says that Records records, from number At on, were first appended to the
// store ID, from number Start on. The other fields are that [Origin]'s.
type Piece struct {
	At, Records int
	ID          string
	Start       int
	Writer      string
	Serial      int
	Time        int64
}

// Len returns the number of records that the store was made with.
func (l Lineage) Len() int {
	n := 0
	for _, origin := range l.Origins {
		n += count(origin.Runs)
	}
	return n
}

func count(runs []Run) int {
	n := 0
	for _, run := range runs {
		n += run.Records
	}
	return n
}

// Pieces returns the origins of the store's first records, in order. Those that were
// appended after it was made are a piece with its own id, and no writer or time.
func (l Lineage) Pieces(records int) []Piece {
	var pieces []Piece
	at := 0
	for _, o := range l.Origins {
		for _, run := range o.Runs {
			if n := min(run.Records, records-at); n > 0 {
				pieces = append(pieces, Piece{At: at, Records: n, ID: o.ID, Start: run.Start, Writer: o.Writer, Serial: o.Serial, Time: o.Time})
				at += n
			}
		}
	}
	if at < records {
		pieces = append(pieces, Piece{At: at, Records: records - at, ID: l.ID, Start: at})
	}
	return pieces
}

// Places returns where each earlier store is, which is what a snapshot from before the
// edits needs. Copies of one store have the same id, and come in record order.
func (l Lineage) Places() []Place {
	places := slices.Clone(l.Parents)
	parents := make(map[string]bool, len(places))
	for _, parent := range places {
		parents[parent.ID] = true
	}
	at := 0
	for _, o := range l.Origins {
		// A store that an edit made, and that was then appended to, is both.
		if !parents[o.ID] {
			place := Place{ID: o.ID, At: at}
			if len(o.Runs) > 0 && o.Runs[0].Start == 0 {
				place.Records = o.Runs[0].Records
			}
			places = append(places, place)
		}
		at += count(o.Runs)
	}
	return places
}

// Encode returns the value of the lineage's record.
func (l Lineage) Encode() ([]byte, error) {
	value, err := json.Marshal(l)
	if err == nil && len(value) > MaxSize {
		err = &kv.LimitError{What: "lineage size", Size: int64(len(value)), Limit: MaxSize}
	}
	return value, err
}

// DecodeLineage is the inverse of Encode, for the store that has an id. If the record
// was copied from another store it says nothing of this one, and the result is empty.
func DecodeLineage(value []byte, storeID string) (Lineage, error) {
	if len(value) > MaxSize {
		return Lineage{}, &kv.LimitError{What: "lineage size", Size: int64(len(value)), Limit: MaxSize}
	}
	var l Lineage
	if err := json.Unmarshal(value, &l); err != nil {
		return Lineage{}, fmt.Errorf("the lineage is malformed: %w", err)
	}
	if l.ID != storeID {
		return Lineage{ID: storeID}, nil
	}
	if !l.valid() {
		return Lineage{}, errors.New("the lineage's record numbers are out of order or out of range")
	}
	return l, nil
}

func (l Lineage) valid() bool {
	total := 0
	for _, origin := range l.Origins {
		end := 0
		for _, run := range origin.Runs {
			if run.Start < end || run.Records < 1 || run.Start > maxRecords || run.Records > maxRecords-total {
				return false
			}
			end = run.end()
			total += run.Records
		}
	}
	for _, p := range l.Parents {
		if p.At < 0 || p.Records < 0 || p.Records > total-p.At {
			return false
		}
	}
	return l.Deleted >= 0 && l.Deleted <= maxRecords
}
