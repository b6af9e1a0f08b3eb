package treestore

import (
	"errors"
	"fmt"
	"io"
	"syscall"
	"testing"

	"github.com/larderdb/larder/kv"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// fakeEngine notes the size of each commit, and fails the next one on request.
type fakeEngine struct {
	commits []int
	fail    error
}

func (e *fakeEngine) Has([]byte) (bool, error) { return false, nil }
func (e *fakeEngine) Close() error             { return nil }

func (e *fakeEngine) Commit(txn *Txn) (err error) {
	e.commits = append(e.commits, len(txn.Spans))
	err, e.fail = e.fail, nil
	return err
}

func fakeWriter(bufferSize int) (*writer, *fakeEngine) {
	driver := &Driver{Info: kv.Info{MaxKeySize: 100, MaxValueSize: 1000}}
	w, engine := driver.newWriter("fake", kv.WriteOptions{BufferSize: bufferSize}), &fakeEngine{}
	w.engine, w.lock = engine, io.NopCloser(nil)
	return w, engine
}

func TestFailedCommitFailsWriterForGood(t *testing.T) {
	w, engine := fakeWriter(0)
	require.NoError(t, w.Write([]byte("a"), nil))
	engine.fail = syscall.ENOSPC
	for _, err := range []error{w.Flush(), w.Flush(), w.Write([]byte("b"), nil), w.Close()} {
		assert.ErrorIs(t, err, syscall.ENOSPC)
	}
	assert.Len(t, engine.commits, 1)
}

func TestBufferCommitsOnlyBetweenBatches(t *testing.T) {
	w, engine := fakeWriter(10 * (recordCost + 100))
	for n := range 5 {
		var batch []kv.Record
		for i := range 7 {
			batch = append(batch, kv.Record{Key: fmt.Appendf(nil, "%d%d", n, i), Value: make([]byte, 98)})
		}
		require.NoError(t, w.WriteBatch(batch))
	}
	require.NoError(t, errors.Join(w.Flush(), w.Flush(), w.Close()))
	assert.Equal(t, []int{14, 14, 7}, engine.commits)
}
