package crashtest

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/larderdb/larder/internal/test/simfs"
	"github.com/larderdb/larder/kv"
)

// effort chooses by the kind of run.
func effort(short, usual, long int) int {
	switch {
	case os.Getenv("LARDER_LONG") != "":
		return long
	case testing.Short():
		return short
	}
	return usual
}

// everyOperation runs the workload once for each of its I/O operations, with the
// fault at that one, and then calls after. It returns how many there were.
func everyOperation(s subject, fault simfs.Fault, seed int, prepare func(*simfs.FS), after func(*model) error) (int, error) {
	for n := 1; ; n++ {
		m := &model{subject: s, disk: simfs.New(uint64(seed<<20 + n))}
		if prepare != nil {
			prepare(m.disk)
		}
		m.disk.Inject(fault, n)
		err := m.workload()
		if !m.disk.Reached() {
			m.disk.Discard()
			return n - 1, err
		}
		if !errors.Is(err, errBroken) {
			err = after(m)
		}
		if m.disk.Discard(); err != nil {
			return n, fmt.Errorf("seed %d, operation %d: %w", seed, n, err)
		}
	}
}

// ending is what follows the death of the process.
type ending struct {
	name  string
	apply func(*simfs.FS)
}

var (
	kill     = ending{"kill", (*simfs.FS).Restart}
	powerCut = ending{"power cut", (*simfs.FS).PowerCut}
)

func (s subject) endings() []ending {
	if s.plain {
		return []ending{kill}
	}
	return []ending{kill, powerCut}
}

func (e ending) survive(m *model) error {
	e.apply(m.disk)
	if err := m.check(); err != nil {
		return fmt.Errorf("after a %s: %w", e.name, err)
	}
	return m.goOn()
}

func forEachSubject(t *testing.T, what string, test func(t *testing.T, s subject) int) {
	total := 0
	for _, s := range subjects() {
		t.Run(s.name, func(t *testing.T) {
			count := test(t, s)
			assert.Positive(t, count)
			total += count
		})
	}
	t.Logf("%d %s", total, what)
}

func TestCrashAtEveryOperation(t *testing.T) {
	forEachSubject(t, "crashes", func(t *testing.T, s subject) (count int) {
		for _, e := range s.endings() {
			for seed := range effort(1, 3, 50) {
				n, err := everyOperation(s, simfs.Halt, seed, nil, e.survive)
				require.NoError(t, err)
				count += n
			}
		}
		return count
	})
}

func TestACrashThatDropsTheLastChunk(t *testing.T) {
	for _, s := range subjects() {
		if !s.plain {
			n, err := everyOperation(s, simfs.Halt, 0, func(disk *simfs.FS) { disk.Chunks = true }, powerCut.survive)
			require.NoError(t, err, s.name)
			require.Positive(t, n)
		}
	}
}

func TestCrashAtEveryOperationOfRecovery(t *testing.T) {
	forEachSubject(t, "second crashes", func(t *testing.T, s subject) (count int) {
		for _, first := range s.endings() {
			for seed := range effort(1, 1, 2) {
				crashes := 0
				_, err := everyOperation(s, simfs.Halt, seed, nil, func(m *model) error {
					if crashes++; crashes%effort(61, 11, 1) != 0 {
						return nil
					}
					first.apply(m.disk)
					n, err := crashRecovery(m, uint64(seed<<20+crashes))
					count += n
					return err
				})
				require.NoError(t, err, "first a %s", first.name)
			}
		}
		return count
	})
}

// crashRecovery crashes the next writer of a crashed store at each operation.
func crashRecovery(crashed *model, seed uint64) (int, error) {
	// The reader gets a copy, so that the writer finds no index that it has made.
	seen := crashed.clone(seed)
	defer seen.disk.Discard()
	if err := seen.check(); err != nil {
		return 0, err
	}
	doubt := seen.replacing
	seen.settle()
	last := crashed.endings()[len(crashed.endings())-1]
	if doubt { // a power cut could still undo the overwrite that the reader saw
		last = kill
	}
	for n := 1; ; n++ {
		m := crashed.clone(seed<<10 + uint64(n))
		m.batches, m.flushed = slices.Clone(seen.batches), seen.flushed
		before := dataFiles(m.disk)
		m.disk.Inject(simfs.Halt, n)
		err := m.session(kv.Append, false, "2")
		if !m.disk.Reached() {
			m.disk.Discard()
			return n - 1, err
		}
		m.disk.Restart()
		err = cmp.Or(keptAll(before, m.disk), last.survive(m))
		if m.disk.Discard(); err != nil {
			return n, fmt.Errorf("then operation %d of recovery: %w", n, err)
		}
	}
}

func TestEveryOperationFails(t *testing.T) {
	forEachSubject(t, "injected errors", func(t *testing.T, s subject) (count int) {
		for _, fault := range []simfs.Fault{simfs.Error, simfs.Full} {
			for _, e := range s.endings() {
				for seed := range effort(1, 1, 20) {
					n, err := everyOperation(s, fault, seed, func(disk *simfs.FS) { disk.KeepOnFailedSync = s.plain }, e.survive)
					require.NoError(t, err, "fault %d", fault)
					count += n
				}
			}
		}
		return count
	})
}

func TestEveryOperationOfAReaderFails(t *testing.T) {
	forEachSubject(t, "errors injected into readers", func(t *testing.T, s subject) (count int) {
		whole := &model{subject: s, disk: simfs.New(1)}
		defer whole.disk.Discard()
		require.NoError(t, whole.workload())
		for _, indexed := range []bool{true, false} {
			for n, reached := 1, true; reached; n++ {
				m := whole.clone(1)
				for name := range m.disk.Files() {
					if !indexed {
						_ = m.disk.Remove(m.disk.Root + name + ".index")
					}
				}
				m.disk.Inject(simfs.Error, n)
				ids, err := m.read(m.disk.Root)
				if reached = m.disk.Reached(); err == nil || !reached {
					require.Equal(t, slices.Concat(m.batches...), ids, "operation %d: %v", n, err)
				}
				require.NotErrorIs(t, err, errMisread)
				require.NotErrorIs(t, err, kv.ErrNotFound)
				m.disk.Restart()
				require.NoError(t, m.check())
				m.disk.Discard()
				count++
			}
		}
		return count
	})
}

func TestARemovedSyncIsCaught(t *testing.T) {
	for name, prepare := range map[string]func(*simfs.FS){
		"file":      func(disk *simfs.FS) { disk.DropSync = true },
		"directory": func(disk *simfs.FS) { disk.DropSyncDir = true },
	} {
		_, err := everyOperation(subjects()[0], simfs.Halt, 0, prepare, powerCut.survive)
		assert.ErrorIs(t, err, errBroken, name)
		t.Logf("with no %s sync: %v", name, err)
	}
}
