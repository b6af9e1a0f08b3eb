package kvtest

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"

	"github.com/larderdb/larder/internal/store/seal"
	"github.com/larderdb/larder/kv"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func testRepeatedKeys(f *fixture) {
	w := f.writer(kv.Create)
	refuses := func(keys ...string) {
		f.Helper()
		for _, key := range keys {
			err := w.Write([]byte(key), []byte("again"))
			require.ErrorIs(f, err, kv.ErrKeyExists)
			require.ErrorContains(f, err, key)
		}
	}
	want := []kv.Record{rec("key-b", "1"), rec("key-a", ""), rec("key-c", "3")}
	require.NoError(f, w.WriteBatch(want))
	refuses("key-a", "key-b", "key-c")
	require.NoError(f, w.Flush())
	refuses("key-a", "key-b", "key-c")
	require.NoError(f, w.Close())
	w = f.writer(kv.Append)
	refuses("key-a", "key-b", "key-c")
	require.NoError(f, w.Write([]byte("key-"), []byte("4")))
	require.NoError(f, w.Close())
	f.expect(append(want, rec("key-", "4"))...)
}

func testBinaryRecords(f *fixture) {
	records := []kv.Record{rec("empty", ""), {Key: []byte("nil")}, {}}
	var all []byte
	for b := range 256 {
		all = append(all, byte(b))
		records = append(records, kv.Record{Key: []byte{byte(b)}, Value: []byte{byte(b)}})
	}
	for _, text := range []string{
		string(all), "\r\n", "a\r\nb", `"quoted", twice ""`, "=1+1", "'=1+1", " padded ", "\ufeffbom", `\x00`, `\\`,
		"\x00\x00", "\xff\xff\xff", "naïve 日本語", "!larder", "!larder0", "!badger!head", "base64:AAAA",
	} {
		records = append(records, rec(text, text))
	}
	w := f.writer(kv.Create)
	var accepted []kv.Record
	for _, r := range records {
		// Badger keeps a prefix for itself. A backend may refuse it, but never lose it.
		if err := w.Write(r.Key, r.Value); err == nil || !bytes.HasPrefix(r.Key, []byte("!badger!")) {
			require.NoError(f, err)
			accepted = append(accepted, r)
		}
	}
	require.NoError(f, w.Close())
	f.expect(accepted...)
}

func testLargeValue(f *fixture) {
	large := make([]byte, 64<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(large)
	records := []kv.Record{rec("a", "before"), {Key: []byte("b"), Value: large}, rec("c", "after")}
	f.write(kv.Create, records...)
	f.expect(records...)
}

func testKeylessRecords(f *fixture) {
	var records []kv.Record
	for i := range 600 {
		records = append(records, rec("", fmt.Sprint(i%500)))
	}
	f.write(kv.Create, records[:255]...)
	f.write(kv.Append, records[255:]...)
	f.expect(records...)

	more := []kv.Record{rec("z", "1"), rec("", "2"), rec(" ", "3"), rec("", "")}
	f.write(kv.Append, more...)
	f.write(kv.Append, rec("", "last"))
	f.expect(append(append(records, more...), rec("", "last"))...)
	f.same(nil, f.scan(f.reader(), []byte("!")))
}

func testReservedRecords(f *fixture) {
	records := []kv.Record{
		rec(kv.ReservedPrefix+"schema", "s"), rec("a", "1"), rec("!", "2"), rec("", "3"), rec(kv.ReservedPrefix+"meta/x", ""),
	}
	f.write(kv.Create, records...)
	w := f.writer(kv.Append)
	require.ErrorIs(f, w.Write(records[0].Key, nil), kv.ErrKeyExists)
	require.Error(f, w.Write([]byte(seal.HeaderKey), nil), "the backend's own keys are refused")
	require.Error(f, w.Write([]byte(seal.OwnPrefix+"x"), nil), "the backend's own keys are refused")
	require.NoError(f, w.Close())
	f.expect(records...)

	r := f.reader()
	assert.Equal(f, 3, r.Len())
	f.same(records[2:3], f.scan(r, []byte("!")))
	f.same(records[4:], f.scan(r, []byte(kv.ReservedPrefix+"meta/")))
	f.same(nil, f.scan(r, []byte(seal.OwnPrefix)))
	_, err := r.Get([]byte(seal.HeaderKey))
	assert.ErrorIs(f, err, kv.ErrNotFound)
}

func testAllOrNone(f *fixture) {
	w := f.writer(kv.Create)
	require.NoError(f, w.WriteBatch(nil))
	require.NoError(f, w.Write([]byte("old"), []byte("1")))
	long := kv.Record{Key: bytes.Repeat([]byte("k"), f.info(w).MaxKeySize+1)}
	for _, bad := range []struct {
		last kv.Record
		err  error
	}{{rec("old", ""), kv.ErrKeyExists}, {rec("x", "twice"), kv.ErrKeyExists}, {long, kv.ErrTooLarge}} {
		batch := []kv.Record{rec("x", "lost"), rec("", "lost"), rec(kv.ReservedPrefix+"r", "lost"), rec("z", "lost"), bad.last}
		require.ErrorIs(f, w.WriteBatch(batch), bad.err)
	}
	good := []kv.Record{rec("x", "2"), rec("", "3"), rec("z", "4")}
	require.NoError(f, w.WriteBatch(good))
	require.NoError(f, w.Close())
	f.expect(append([]kv.Record{rec("old", "1")}, good...)...)
}

func testReusedBuffers(f *fixture) {
	records := numbered(200)
	w := f.writer(kv.Create)
	batch := make([]kv.Record, 1)
	buf := &batch[0]
	for i, r := range records {
		buf.Key, buf.Value = append(buf.Key[:0], r.Key...), append(buf.Value[:0], r.Value...)
		if i%2 == 0 {
			require.NoError(f, w.Write(buf.Key, buf.Value))
		} else {
			require.NoError(f, w.WriteBatch(batch))
		}
		require.True(f, equal(r, *buf), "the writer changed its input")
		clear(buf.Key)
		clear(buf.Value)
	}
	require.NoError(f, w.Close())

	r := f.reader()
	scanned := f.scan(r, nil)
	for i, record := range scanned {
		require.True(f, equal(records[i], record), "spoiling one record spoiled the next")
		byNumber, err := r.At(i)
		require.NoError(f, err)
		byKey, err := r.Get(record.Key)
		require.NoError(f, err)
		for _, owned := range [][]byte{record.Key, record.Value, byNumber.Key, byNumber.Value, byKey} {
			clear(owned[:cap(owned)])
		}
	}
	f.expectIn(r, records)
}

func testLimits(f *fixture) {
	w := f.writer(kv.Create)
	info := f.info(w)
	require.True(f, 0 < info.MaxKeySize && info.MaxKeySize <= kv.MaxKeySize)
	require.True(f, 0 < info.MaxValueSize && info.MaxValueSize <= kv.MaxValueSize)
	refused := func(err error, limit int) {
		f.Helper()
		var past *kv.LimitError
		require.ErrorAs(f, err, &past)
		require.ErrorIs(f, err, kv.ErrTooLarge)
		require.EqualValues(f, limit, past.Limit)
	}
	long := bytes.Repeat([]byte("k"), info.MaxKeySize+1)
	refused(w.Write(long, nil), info.MaxKeySize)
	refused(w.Write([]byte("huge"), zeros(f.T, info.MaxValueSize+1)), info.MaxValueSize)
	want := []kv.Record{{Key: long[1:], Value: []byte("longest key")}}
	require.NoError(f, w.WriteBatch(want))
	if info.MaxBatchSize > 0 {
		const pieces = 64
		value := make([]byte, info.MaxBatchSize/pieces-1)
		var full []kv.Record
		for i := range pieces {
			full = append(full, kv.Record{Key: []byte{'0' + byte(i)}, Value: value})
		}
		refused(w.WriteBatch(append([]kv.Record{{Value: make([]byte, pieces)}}, full...)), info.MaxBatchSize)
		require.NoError(f, w.WriteBatch(full))
		want = append(want, full...)
	}
	require.NoError(f, w.Close())
	f.expect(want...)
	_, err := f.reader().Get(long)
	require.ErrorIs(f, err, kv.ErrNotFound)
}

func testScan(f *fixture) {
	var records model
	for _, key := range []string{"cat/2", "dog/1", "cat", "", "cat/1", "ca", "cau", "\xff", "\xff\xff"} {
		records = append(records, rec(key, "of "+key))
	}
	f.write(kv.Create, records...)
	r := f.reader()
	for _, prefix := range []string{"", "cat", "cat/", "cat/1", "cat/10", "b", "e", "\xff", string(make([]byte, 70_000))} {
		f.same(records.scan([]byte(prefix), f.info(r).KeyOrder), f.scan(r, []byte(prefix)))
	}
	cats := r.Scan([]byte("cat"))
	for range 2 {
		n := 0
		for record, err := range cats {
			require.NoError(f, err)
			_, err = r.Get(record.Key)
			require.NoError(f, err, "reading inside a scan")
			if n++; n == 2 {
				break
			}
		}
		require.Equal(f, 2, n, "a scan can be stopped and run again")
	}
}

func testLend(f *fixture) {
	records := append(numbered(100), rec("", "keyless"), rec("empty", ""))
	f.write(kv.Create, records...)
	r := f.reader()
	lender, ok := r.(kv.Lender)
	if !ok {
		f.Log("the reader is not a kv.Lender")
		return
	}
	ordered := model(records).scan(nil, f.info(r).KeyOrder)
	numbers := append(rand.New(rand.NewPCG(1, 2)).Perm(len(ordered)), 7, 7)
	var want, wantKeyed, got []kv.Record
	var keys [][]byte
	for _, n := range numbers {
		want = append(want, ordered[n])
		if key := ordered[n].Key; len(key) > 0 {
			keys, wantKeyed = append(keys, key), append(wantKeyed, ordered[n])
		}
	}
	collect := func(i int, key, value []byte) error {
		require.Len(f, got, i)
		got = append(got, kv.Record{Key: bytes.Clone(key), Value: bytes.Clone(value)})
		return nil
	}
	require.NoError(f, lender.Lend(numbers, collect))
	f.same(want, got)
	got = nil
	require.NoError(f, lender.LendKeys(keys, func(i int, value []byte) error { return collect(i, keys[i], value) }))
	f.same(wantKeyed, got)

	stop, calls := errors.New("stop"), 0
	assert.Same(f, stop, lender.Lend(numbers, func(int, []byte, []byte) error { calls++; return stop }))
	assert.Same(f, stop, lender.LendKeys(keys, func(int, []byte) error { calls++; return stop }))
	assert.Equal(f, 2, calls)
	assert.NoError(f, lender.Lend(nil, func(int, []byte, []byte) error { return stop }))
	for _, n := range []int{-1, len(ordered)} {
		assert.ErrorIs(f, lender.Lend([]int{0, n}, func(int, []byte, []byte) error { return nil }), kv.ErrNotFound)
	}
	for _, key := range []string{"missing", "", seal.HeaderKey} {
		assert.ErrorIs(f, lender.LendKeys([][]byte{keys[0], []byte(key)}, func(int, []byte) error { return nil }), kv.ErrNotFound)
	}
	assert.PanicsWithValue(f, "the caller's", func() {
		_ = lender.Lend(numbers, func(int, []byte, []byte) error { panic("the caller's") })
	}, "a panic in the callback is not the store's to hide")
	f.expectIn(r, records)
}
