// Package ledger holds what edits record about a dataset, and the rules for
// reading it. It does no I/O. docs/ledger-format.md specifies both parts:
//
//   - A folder's [Ledger] says which of its shards count while an edit replaces
//     some, and how many records have been removed.
//   - The [Lineage] inside each shard that an edit made says where its records
//     were before.
package ledger

import (
	"fmt"
	"io/fs"
	"regexp"
	"slices"
	"time"
)

// Ledger is the state of a folder's edits. The zero value stands for a folder that
// has no ledger. A Ledger is never changed: each step of an edit returns the next.
//
// An edit calls Begin, publishes its outputs, calls Claim, makes sure that no writer
// has its inputs, calls Commit, removes the inputs and calls Finish. Whoever finds it
// dead removes the inputs if it has committed, and calls Finish in its place.
type Ledger struct {
	// Number is one more than that of the Ledger before.
	Number int `json:"number"`
	// Changes rises whenever a listing that is under way may be spoilt. A listing can
	// be trusted if Changes was the same before and after it.
	Changes int `json:"changes"`
	// Removed counts the records that have ever been pruned or deleted.
	Removed int `json:"removed"`
	// Serials has each writer's highest retired serial, the latest change last.
	Serials []Serial `json:"serials,omitempty"`
	// Edit is the edit that is under way, or nil.
	Edit *Edit `json:"edit,omitempty"`
	// Abandoned has the tokens of the latest edits that ended without committing. Their
	// outputs never count, even if a process that was taken for dead publishes more.
	Abandoned []string `json:"abandoned,omitempty"`
}

// Serial is the number in the name of one of a writer's shards.
type Serial struct {
	Writer string `json:"writer"`
	Serial int    `json:"serial"`
}

// Edit is an edit that has begun and not finished.
type Edit struct {
	// Token is random, and is in the name of each output.
	Token string `json:"token"`
	// Committed is set once the outputs count in place of the inputs.
	Committed bool `json:"committed,omitempty"`
	// Inputs are listed from the claim on, and Outputs from the commit on. An input's
	// successor is not among the Outputs.
	Inputs  []Input  `json:"inputs,omitempty"`
	Outputs []string `json:"outputs,omitempty"`
}

// Input is a shard that an edit retires. Its id and count prove that the file with
// its name is still the one that the edit read.
type Input struct {
	Name    string `json:"name"`
	ID      string `json:"id"`
	Records int    `json:"records"`
	// Successor, if set, is the output that will be renamed over this input, because a
	// user chose the name. Once the successor is gone, the file called Name is the output.
	Successor string `json:"successor,omitempty"`
}

const (
	// maxAbandoned is how many edits may fail while one that was taken for dead sleeps.
	maxAbandoned = 64
	// maxUnnamed bounds the serials that are kept of writers that seem to have been
	// given a random name. Each run of a program adds one, and few ever come back.
	maxUnnamed = 256
)

// An object store has no locks, so there an edit writes a ledger every RenewEvery, and
// another takes it for dead once it has written none for StaleAfter. That leaves room for a
// few renewals to be slow or to fail, as for a writer on HDFS. Only tests change them.
var (
	RenewEvery = 2 * time.Second
	StaleAfter = 10 * time.Second
)

var randomName = regexp.MustCompile(`^[0-9a-f]{12}$`)

// Visible returns those of a folder's shards that count, given the names of all.
// It is an error if an output of a committed edit is not among them.
func (l Ledger) Visible(names []string) ([]string, error) {
	if l.Edit == nil && len(l.Abandoned) == 0 {
		return names, nil
	}
	retired, err := l.Edit.retired(names)
	if err != nil {
		return nil, err
	}
	hidden := func(name string) bool { return retired[name] || l.Uncommitted(name) }
	return slices.DeleteFunc(slices.Clone(names), hidden), nil
}

// retired returns the names that no longer count. The edit may be nil.
func (e *Edit) retired(names []string) (map[string]bool, error) {
	if e == nil || !e.Committed {
		return nil, nil
	}
	listed := make(map[string]bool, len(e.Outputs))
	for _, name := range names {
		if IsOutput(name) {
			listed[name] = true
		}
	}
	for _, output := range e.Outputs {
		if !listed[output] {
			return nil, fmt.Errorf("shard %.300q, which an unfinished edit made, is missing: %w", output, fs.ErrNotExist)
		}
	}
	retired := make(map[string]bool, len(e.Inputs))
	for _, input := range e.Inputs {
		retired[input.Name] = input.Successor == "" || listed[input.Successor]
	}
	return retired, nil
}

// Claims reports whether an edit is retiring a shard, so that nothing may be appended
// to it. A writer must ask a ledger that it read while it had the shard's lock: then
// either it sees the claim, or the edit sees the lock or what was appended.
func (l Ledger) Claims(name string) bool {
	return l.Edit != nil && slices.ContainsFunc(l.Edit.Inputs, func(input Input) bool { return input.Name == name })
}

// Uncommitted reports whether a shard is the output of an edit that has not
// committed, or never will.
func (l Ledger) Uncommitted(name string) bool {
	_, token, ok := ParseOutput(name)
	if !ok {
		return false
	}
	if l.Edit != nil && l.Edit.Token == token {
		return !l.Edit.Committed
	}
	return slices.Contains(l.Abandoned, token)
}

// Serial returns the highest serial of a writer's retired shards, or 0. The writer
// must not append to a shard with that serial or a lower one, nor make one.
func (l Ledger) Serial(writer string) int {
	for _, s := range l.Serials {
		if s.Writer == writer {
			return s.Serial
		}
	}
	return 0
}

// Begin announces an edit. None may be under way.
func (l Ledger) Begin(token string) Ledger {
	l.Number++
	l.Edit = &Edit{Token: token}
	return l
}

// Renew changes nothing but the number, which shows that the edit is alive.
func (l Ledger) Renew() Ledger {
	l.Number++
	return l
}

// Claim closes the edit's inputs to writers that come later.
func (l Ledger) Claim(inputs []Input) Ledger {
	l.Number++
	l.Edit = &Edit{Token: l.Edit.Token, Inputs: inputs}
	return l
}

// Cancel ends an edit that has not tried to publish anything.
func (l Ledger) Cancel() Ledger {
	l.Number++
	l.Edit = nil
	return l
}

// Commit makes the edit's outputs count in place of its inputs, which have the
// given serials. The outputs have removed fewer records than the inputs.
func (l Ledger) Commit(inputs []Input, serials []Serial, outputs []string, removed int) Ledger {
	l.Number++
	l.Changes++
	l.Removed += removed
	l.Serials = raise(l.Serials, serials)
	l.Edit = &Edit{Token: l.Edit.Token, Committed: true, Inputs: inputs, Outputs: outputs}
	return l
}

// Finish ends the edit. If it has committed, its inputs must be gone. If not, it
// is abandoned.
func (l Ledger) Finish() Ledger {
	l.Number++
	if l.Edit.Committed {
		l.Changes++
	} else {
		latest := l.Abandoned[max(len(l.Abandoned)+1-maxAbandoned, 0):]
		l.Abandoned = append(slices.Clone(latest), l.Edit.Token)
	}
	l.Edit = nil
	return l
}

// raise returns the highest serial of each writer, in the order of last mention.
func raise(old, retired []Serial) []Serial {
	all := slices.Concat(old, retired)
	highest := make(map[string]int, len(old))
	for _, s := range all {
		highest[s.Writer] = max(highest[s.Writer], s.Serial)
	}
	var kept []Serial
	unnamed := 0
	for _, s := range slices.Backward(all) {
		serial, pending := highest[s.Writer]
		if !pending {
			continue
		}
		delete(highest, s.Writer)
		if randomName.MatchString(s.Writer) {
			unnamed++
			if unnamed > maxUnnamed {
				continue
			}
		}
		kept = append(kept, Serial{s.Writer, serial})
	}
	slices.Reverse(kept)
	return kept
}
