package edittest

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"path"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	_ "github.com/larderdb/larder/backends/s3"
	"github.com/larderdb/larder/edit"
	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/dataset/ledger"
	"github.com/larderdb/larder/internal/dataset/shards"
	"github.com/larderdb/larder/internal/test/remotetest"
	"github.com/larderdb/larder/internal/test/simfs"
	"github.com/larderdb/larder/reader"
	"github.com/larderdb/larder/writer"
)

// subject is an edit that gives the same dataset however often it is made.
type subject struct {
	name string
	// single is set if the dataset is one store, and named if its folder has a user's file.
	single, named bool
	edit          func(ctx context.Context, path string) (edit.Result, error)
}

func compactAnew(ctx context.Context, path string) (edit.Result, error) {
	return edit.Compact(ctx, path, edit.Codec("values", "delta"))
}

func deleteSome(ctx context.Context, path string) (edit.Result, error) {
	return edit.Delete(ctx, path, edit.Keys("a1", "t1"))
}

var subjects = []subject{
	{name: "compact", edit: func(ctx context.Context, path string) (edit.Result, error) { return edit.Compact(ctx, path) }},
	{name: "compact anew", edit: compactAnew},
	{name: "delete", named: true, edit: deleteSome},
	{name: "update", named: true, edit: func(ctx context.Context, path string) (edit.Result, error) {
		relabel := func(format.Record) (format.Sample, error) {
			return format.Sample{"version": tensor.Scalar(uint8(1))}, nil
		}
		return edit.UpdateFunc(ctx, path, relabel, edit.Keys("a2", "t0"))
	}},
	{name: "prune", edit: func(ctx context.Context, path string) (edit.Result, error) {
		return edit.Prune(ctx, path, edit.Keep(0))
	}},
	{name: "compact one store anew", single: true, edit: compactAnew},
	{name: "delete in one store", single: true, edit: deleteSome},
}

// build makes the subject's dataset in a folder, and returns its path.
func (s subject) build(t *testing.T, dir string) string {
	if s.single {
		fill(t, dir+"/train.bin", []string{"t0", "t1", "t2"})
		return dir + "/train.bin"
	}
	dir += "/data"
	fill(t, dir, []string{"a0", "a1"}, writer.Shards("a", 0))
	if s.named && !shards.IsObjectStore(dir) {
		fill(t, dir+"/train.bin", []string{"t0", "t1"})
	} else {
		fill(t, dir, []string{"t0", "t1"}, writer.Shards("t", 0))
	}
	fill(t, dir, []string{"a2"}, writer.Shards("a", 1))
	return dir
}

// outcomes are the two datasets that an edit may leave.
type outcomes struct {
	subject
	old, edited []string
	snapshot    reader.Snapshot
}

// learn makes the edit without a fault.
func (s subject) learn(t *testing.T, path string) outcomes {
	o := outcomes{subject: s}
	d, err := reader.Open(path)
	require.NoError(t, err)
	o.old, o.snapshot = rows(t, d), d.Snapshot()
	require.NoError(t, d.Close())
	result, err := s.edit(t.Context(), path)
	require.NoError(t, err)
	require.NotEmpty(t, result.Retired)
	o.edited, _ = content(t, path)
	return o
}

// check requires the new dataset, or unless the edit has succeeded the old one.
func (o outcomes) check(t *testing.T, path string, succeeded bool, when string) {
	d, err := reader.Open(path)
	require.NoError(t, err, when)
	defer d.Close()
	got := rows(t, d)
	if succeeded || !slices.Equal(got, o.old) {
		require.Equal(t, o.edited, got, when)
	}
	require.Equal(t, len(o.old), d.Produced(), when)
	if len(got) == len(o.old) {
		pinned, err := d.Pin(t.Context(), o.snapshot)
		require.NoError(t, err, when)
		require.Equal(t, got, rows(t, pinned), when)
		require.NoError(t, pinned.Close())
	}
}

// checkRecovery requires that a writer can go on beside what a crash has left, and that the
// next edit completes the work and leaves no file but the shards'.
func (o outcomes) checkRecovery(t *testing.T, dir string, files func() []string, when string) {
	if !o.single && o.name != "prune" {
		fill(t, dir, []string{"a9"}, writer.Shards("a", 0))
	}
	_, err := o.edit(t.Context(), dir)
	require.NoError(t, err, when)
	d, err := reader.Open(dir)
	require.NoError(t, err, when)
	defer d.Close()
	got := rows(t, d)
	require.Equal(t, slices.Contains(got, "a9=0"), !o.single && o.name != "prune", when)
	require.ElementsMatch(t, o.edited, slices.DeleteFunc(got, func(row string) bool { return row == "a9=0" }), when)

	expected := map[string]bool{}
	for _, s := range d.Shards() {
		expected[path.Base(s.Path)] = true
	}
	for _, file := range files() {
		name, isIndex := strings.CutSuffix(path.Base(file), ".index")
		othersDraft := strings.Contains(name, ".bin.tmp") && name[0] != '.' // of a writer's shard, or a reader's index
		require.True(t, expected[name] || isIndex || othersDraft || strings.Contains(file, ledger.Dir+"/"), "%s: %s is left", when, file)
	}
}

func TestCrashAtEveryOperation(t *testing.T) {
	for _, s := range subjects {
		t.Run(s.name, func(t *testing.T) {
			t.Parallel()
			start := simfs.New(1)
			defer start.Discard()
			where := strings.TrimPrefix(s.build(t, start.Root), start.Root)
			clean := start.Clone(0)
			defer clean.Discard()
			o := s.learn(t, clean.Root+where)

			for n := 1; ; n++ {
				faults := []simfs.Fault{simfs.Halt, simfs.Error, simfs.Full}
				if !long {
					faults = faults[:1+max(n%5-2, 0)]
				}
				for _, fault := range faults {
					if !o.crashOnDisk(t, start, where, fault, n) {
						t.Logf("%d operations", n-1)
						return
					}
				}
			}
		})
	}
}

// crashOnDisk makes the edit with a fault at operation n, and reports whether it has so many.
func (o outcomes) crashOnDisk(t *testing.T, start *simfs.FS, where string, fault simfs.Fault, n int) bool {
	when := fmt.Sprintf("fault %d at operation %d", fault, n)
	disk := start.Clone(uint64(n))
	defer disk.Discard()
	path := disk.Root + where
	disk.Inject(fault, n)
	_, err := o.edit(t.Context(), path)
	reached := disk.Reached()
	require.True(t, reached || err == nil, "%s: %v", when, err)
	disk.Restart()
	o.check(t, path, err == nil, when)

	// The power goes at once, or in the middle of the next edit's recovery.
	if n%2 == 0 && err != nil {
		disk.Inject(simfs.Halt, 1+n*7%90)
		_, _ = o.edit(t.Context(), path)
	}
	disk.PowerCut()
	o.check(t, path, err == nil, when+", and a power cut")
	if long || n%3 == 0 {
		o.checkRecovery(t, path, func() []string { return slices.Collect(maps.Keys(disk.Files())) }, when)
	}
	return reached
}

// atChange sends request n among those that change the bucket, and what follows, to a fault.
func atChange(n int, fault remotetest.Fault) (_ remotetest.Fault, reached func() bool) {
	var changes atomic.Int64
	return func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		count := changes.Load()
		if r.Method != http.MethodGet && r.Method != http.MethodHead {
			count = changes.Add(1)
		}
		if count < int64(n) {
			next.ServeHTTP(w, r)
		} else {
			fault(w, r, next)
		}
	}, func() bool { return changes.Load() >= int64(n) }
}

func TestCrashAtEveryRequestToS3(t *testing.T) {
	// An edit that another meets here is dead or paused, so nobody need wait for its lease.
	defer func(renew, stale time.Duration) { ledger.RenewEvery, ledger.StaleAfter = renew, stale }(ledger.RenewEvery, ledger.StaleAfter)
	ledger.RenewEvery, ledger.StaleAfter = time.Hour, 0

	for _, s := range subjects {
		if s.single || !long && s.name != "compact" {
			continue
		}
		t.Run(s.name, func(t *testing.T) {
			// Each run copies the dataset to a prefix of its own.
			mock := remotetest.NewMock(t)
			s.build(t, "s3://bucket/start")
			start, runs := mock.Keys(), 0
			fresh := func() (prefix string) {
				runs++
				for _, key := range start {
					mock.Put(fmt.Sprint(runs, strings.TrimPrefix(key, "start")), mock.Object(key))
				}
				return fmt.Sprint(runs, "/data")
			}
			o := s.learn(t, "s3://bucket/"+fresh())
			for n := 1; o.crashOnS3(t, mock, fresh(), n); n++ {
				o.pauseOnS3(t, mock, fresh(), n)
			}
		})
	}
}

// crashOnS3 lets no request from change n on reach the bucket, and reports whether there are so many.
func (o outcomes) crashOnS3(t *testing.T, mock *remotetest.Mock, prefix string, n int) bool {
	url, when := "s3://bucket/"+prefix, fmt.Sprint("cut off at change ", n)
	fault, reached := atChange(n, func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		remotetest.Refuse(w, http.StatusForbidden, "AccessDenied")
	})
	mock.SetFault(fault)
	_, err := o.edit(t.Context(), url)
	mock.SetFault(nil)
	o.check(t, url, err == nil, when)
	o.checkRecovery(t, url, func() []string {
		return slices.DeleteFunc(mock.Keys(), func(key string) bool { return !strings.HasPrefix(key, prefix) })
	}, when)
	return reached()
}

// pauseOnS3 freezes the edit at change n, until another has taken it for dead and has
// updated records. Neither may then spoil the other's work.
func (o outcomes) pauseOnS3(t *testing.T, mock *remotetest.Mock, prefix string, n int) {
	url, when := "s3://bucket/"+prefix, fmt.Sprint("paused at change ", n)
	frozen, thawed := make(chan struct{}), make(chan struct{})
	var isFrozen atomic.Bool
	freeze := func() bool {
		first := !isFrozen.Swap(true)
		if first {
			close(frozen)
		}
		return first
	}
	fault, _ := atChange(n, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if freeze() {
			<-thawed
		}
		next.ServeHTTP(w, r)
	})
	mock.SetFault(fault)
	defer mock.SetFault(nil)
	ended := make(chan error)
	go func() {
		_, err := o.edit(t.Context(), url)
		freeze()
		ended <- err
	}()
	<-frozen
	updated, otherErr := edit.UpdateFunc(t.Context(), url, nextVersion, edit.Keys("a0"))
	close(thawed)
	err := <-ended
	require.NoError(t, otherErr, when)

	got, produced := content(t, url)
	require.Equal(t, len(o.old), produced, when)
	if len(got) > 0 {
		require.Equal(t, 1, updated.Records, when)
		require.Contains(t, got, "a0=1", when)
	}
	if err == nil || len(got) != len(o.old) {
		require.Len(t, got, len(o.edited), when)
	}
}
