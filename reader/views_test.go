package reader_test

import (
	"encoding/json"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/kv"
	"github.com/larderdb/larder/reader"
	"github.com/larderdb/larder/writer"
)

// made returns a function that checks the making of a view.
func made(t testing.TB) func(*reader.View, error) *reader.View {
	return func(v *reader.View, err error) *reader.View {
		t.Helper()
		require.NoError(t, err)
		t.Cleanup(func() { _ = v.Close() })
		return v
	}
}

// inOrder returns the ids of an epoch that is not shuffled.
func inOrder(t testing.TB, source reader.Source, number int) []int {
	t.Helper()
	return slices.Concat(epoch(t, source, reader.BatchOptions{Size: 7, Epoch: number})...)
}

// stored opens a new store with a record for each id.
func stored(t testing.TB, ids []int, record func(id int) (string, writer.Sample), options ...writer.Option) *reader.Dataset {
	t.Helper()
	path := filepath.Join(t.TempDir(), "other.bin")
	w, err := writer.Open(path, kv.Create, options...)
	require.NoError(t, err)
	for _, id := range ids {
		require.NoError(t, w.Put(record(id)))
	}
	require.NoError(t, w.Close())
	return open(t, path)
}

func squares(id int) (string, writer.Sample) {
	return key(id), writer.Sample{"square": tensor.Scalar(int64(id * id))}
}

func TestAViewReadsLikeADataset(t *testing.T) {
	ds := open(t, folder(t, 5, 5, 5))
	v := made(t)(reader.Subset(ds, []int{12, 3, 3, 7}))
	require.Equal(t, 4, v.Len())
	require.Equal(t, ds.Schema(), v.Schema())

	r, err := v.At(3)
	require.NoError(t, err)
	require.Equal(t, key(7), r.Key)
	requireSample(t, 7, r.Sample)
	got, err := v.Get(key(12))
	require.NoError(t, err)
	requireSample(t, 12, got)
	_, err = v.Get(key(4))
	require.ErrorIs(t, err, kv.ErrNotFound, "the dataset has it, but the view does not")

	b := reader.NewBatch(nil, nil)
	require.NoError(t, v.Lookup(b, []string{key(7), key(3)}))
	require.Equal(t, []int{7, 3}, ids(t, b))
	require.NoError(t, v.Gather(b, []int{3, 0}))
	require.Equal(t, []int{7, 12}, ids(t, b))
	require.Equal(t, []int{3, 0}, b.Numbers())
	require.ErrorIs(t, v.Gather(b, []int{4}), kv.ErrNotFound)
	require.Zero(t, b.Len())

	var keys []string
	for r, err := range v.Scan("1/") {
		require.NoError(t, err)
		keys = append(keys, r.Key)
	}
	require.Equal(t, []string{key(3), key(3), key(7)}, keys)
}

func TestClosingViews(t *testing.T) {
	ds := open(t, folder(t, 9))
	outer := made(t)(reader.Subset(ds, []int{1, 2, 3}))
	inner := made(t)(reader.Subset(outer, []int{2}))
	require.NoError(t, outer.Close())
	require.ErrorIs(t, failure(t, outer, reader.BatchOptions{Size: 1}), kv.ErrClosed)
	require.Equal(t, []int{3}, inOrder(t, inner, 0))
	require.NoError(t, ds.Close())
	_, err := inner.At(0)
	require.ErrorIs(t, err, kv.ErrClosed)
}

func TestARecordStaysOnItsSideOfASplit(t *testing.T) {
	dir := folder(t, 300, 200)
	ds := open(t, dir)
	rest, held, err := reader.Split(t.Context(), ds, 0.2, 1)
	require.NoError(t, err)
	require.InDelta(t, 100, held.Len(), 30)
	require.Equal(t, span(0, 500), sorted(inOrder(t, rest, 0), inOrder(t, held, 0)))

	write(t, dir, "0.bin", 500, 600) // it sorts first, so every number shifts
	require.NoError(t, ds.Refresh(t.Context()))
	_, grown, err := reader.Split(t.Context(), ds, 0.2, 1)
	require.NoError(t, err)
	old := slices.DeleteFunc(inOrder(t, grown, 0), func(id int) bool { return id >= 500 })
	require.Equal(t, inOrder(t, held, 0), old)
	require.Greater(t, grown.Len(), held.Len())
}

func TestMixRepeatsASmallSourceAndGoesThroughALargeOne(t *testing.T) {
	ds := open(t, folder(t, 60, 60, 3))
	large, small := made(t)(reader.Subset(ds, span(0, 120))), made(t)(reader.Subset(ds, span(120, 123)))
	mix := made(t)(reader.Mix([]reader.Source{large, small}, []float64{2, 1}, reader.MixOptions{Length: 45}))
	require.Equal(t, 45, mix.Len())
	var all []int
	for number := range 4 {
		got := sorted(epoch(t, mix, reader.BatchOptions{Size: 4, Shuffle: true, Epoch: number, Workers: 2})...)
		require.Equal(t, sorted(slices.Repeat(span(120, 123), 5)), got[30:])
		all = append(all, got[:30]...)
	}
	require.Equal(t, span(0, 120), sorted(all))

	whole := made(t)(reader.Mix([]reader.Source{large, small}, nil, reader.MixOptions{}))
	require.Equal(t, span(0, 123), sorted(inOrder(t, whole, 5)))
}

func TestMixKeepsEveryKindOfField(t *testing.T) {
	record := func(id int) (string, writer.Sample) {
		open := tensor.New(slices.Repeat([]float64{float64(id)}, id%3))
		if id%2 == 0 {
			open = tensor.Texts([]string{"a", fmt.Sprint(id)})
		}
		return "", writer.Sample{
			"id": tensor.Scalar(int64(id)), "open": open, "words": tensor.Texts(slices.Repeat([]string{fmt.Sprint(id)}, id%4)),
			"grid": tensor.New(make([]uint8, id%3*(id%5)), id%3, id%5),
		}
	}
	fields := writer.Schema(format.Schema{
		{Name: "id", DType: tensor.Int64}, {Name: "open"}, {Name: "words", DType: tensor.String, Shape: []int{format.Ragged}},
		{Name: "grid", DType: tensor.Uint8, Shape: []int{format.Ragged, format.Ragged}},
	})
	sources := []reader.Source{stored(t, span(0, 20), record, fields), stored(t, span(20, 31), record, fields)}
	seen := 0
	for b, err := range made(t)(reader.Mix(sources, nil, reader.MixOptions{})).Batches(t.Context(), reader.BatchOptions{Size: 9, Shuffle: true}) {
		require.NoError(t, err)
		for row := range b.Len() {
			id, err := tensor.Value[int64](b.Row("id", row))
			require.NoError(t, err)
			_, want := record(int(id))
			for name := range want {
				require.True(t, want[name].Equal(b.Row(name, row)), "%s of %d", name, id)
			}
			seen++
		}
	}
	require.Equal(t, 31, seen)
}

func TestBalance(t *testing.T) {
	ds := stored(t, span(0, 110), func(id int) (string, writer.Sample) {
		return "", writer.Sample{"label": tensor.Scalar(uint8(min(id/3, 2))), "label.valid": tensor.Scalar(id < 100)}
	})
	v := made(t)(reader.Balance(t.Context(), ds, "label", reader.MixOptions{}))
	counts := map[uint8]int{}
	for b, err := range v.Batches(t.Context(), reader.BatchOptions{Size: 16, Shuffle: true}) {
		require.NoError(t, err)
		require.NotContains(t, b.Field("label.valid").Bytes(), byte(0))
		for _, label := range b.Field("label").Bytes() {
			counts[label]++
		}
	}
	require.Equal(t, map[uint8]int{0: 34, 1: 33, 2: 33}, counts)
}

func TestJoin(t *testing.T) {
	ds := open(t, folder(t, 10, 10))
	reversed := span(0, 25)
	slices.Reverse(reversed)
	for by, right := range map[reader.JoinBy]*reader.Dataset{
		reader.ByKey: stored(t, reversed, squares), reader.ByPosition: stored(t, span(0, 20), squares),
	} {
		v := made(t)(reader.Join(t.Context(), ds, right, by))
		require.Equal(t, []string{"id", "image", "tokens", "square"}, v.Schema().Names())
		require.Equal(t, span(0, 20), inOrder(t, v, 0))

		b := reader.NewBatch([]string{"square", "tokens"}, map[string]reader.Conversion{"square": {DType: tensor.Uint8}, "tokens": {Pad: true}})
		require.NoError(t, v.Gather(b, []int{13, 2}))
		require.Equal(t, []byte{169, 4}, b.Field("square").Bytes())
		require.True(t, tensor.New([]int32{13, 0, 2, 2}, 2, 2).Equal(b.Field("tokens")))
		require.ErrorContains(t, v.Gather(b, []int{1, 19}), `record 19, key "1/000019"`)
	}
}

func TestSelectLetsUnlikeDatasetsMeet(t *testing.T) {
	ds := open(t, folder(t, 6))
	labels := stored(t, span(0, 6), func(id int) (string, writer.Sample) {
		return key(id), writer.Sample{"id": tensor.Scalar(int64(-id)), "label": tensor.Scalar(uint8(id))}
	})
	joined := made(t)(reader.Join(t.Context(), ds, made(t)(reader.Select(labels, "label")), reader.ByKey))
	require.Equal(t, span(0, 6), inOrder(t, joined, 0))

	mix := made(t)(reader.Mix([]reader.Source{made(t)(reader.Select(joined, "tokens", "id", "image")), ds}, nil, reader.MixOptions{Length: 4}))
	again := made(t)(reader.Select(mix, "id", "image", "tokens"))
	require.Equal(t, inOrder(t, mix, 1), inOrder(t, again, 1))
	require.NotEqual(t, inOrder(t, mix, 0), inOrder(t, again, 1))
}

func TestViewsThatCannotBeMade(t *testing.T) {
	ctx, ds := t.Context(), open(t, folder(t, 10))
	other := stored(t, span(0, 9), squares)
	keyless := stored(t, span(0, 2), func(int) (string, writer.Sample) { return "", writer.Sample{"x": tensor.Scalar(1.5)} })
	empty := open(t, t.TempDir())
	failed := func(_ *reader.View, err error) error { return err }
	mix := func(length int, weights []float64, sources ...reader.Source) error {
		return failed(reader.Mix(sources, weights, reader.MixOptions{Length: length}))
	}
	_, _, badShare := reader.Split(ctx, ds, math.NaN(), 0)
	for want, err := range map[string]error{
		"no number 10 among 10":           failed(reader.Subset(ds, []int{0, 10})),
		"no number -1 among 10":           failed(reader.Subset(ds, []int{-1})),
		"source 0 is nil":                 failed(reader.Subset((*reader.Dataset)(nil), nil)),
		`"label" is not in the schema`:    failed(reader.Matching(ctx, ds, reader.Where("label", "=", 1))),
		"is NaN, and must be from 0 to 1": badShare,
		`"x" is not in the schema`:        failed(reader.Select(ds, "x")),
		`selecting ["id" "id"]`:           failed(reader.Select(ds, "id", "id")),
		"at least one source":             mix(0, nil),
		"2 sources has 1 weights":         mix(0, []float64{1}, ds, ds),
		"has weight -1":                   mix(0, []float64{1, -1}, ds, ds),
		"a weight but no records":         mix(0, []float64{1, 1}, ds, empty),
		"nothing to mix":                  mix(0, nil, empty),
		"length is -1":                    mix(-1, nil, ds),
		"too short to have one from":      mix(10, []float64{1, 0.001}, ds, ds),
		"fields differ":                   mix(0, nil, ds, other),
		"holds floats":                    failed(reader.Balance(ctx, keyless, "x", reader.MixOptions{})),
		"does not hold one value":         failed(reader.Balance(ctx, ds, "image", reader.MixOptions{})),
		`other.bin: key "1/000009"`:       failed(reader.Join(ctx, ds, other, reader.ByKey)),
		"have 10 and 9 records":           failed(reader.Join(ctx, ds, other, reader.ByPosition)),
		"has no key":                      failed(reader.Join(ctx, keyless, ds, reader.ByKey)),
		`both have field "id"`:            failed(reader.Join(ctx, ds, ds, reader.ByKey)),
	} {
		require.ErrorContains(t, err, want)
	}
	require.Zero(t, made(t)(reader.Matching(ctx, empty, reader.Where("label", "=", 1))).Len())
}

func TestAStateNamesItsView(t *testing.T) {
	dir := folder(t, 20, 20)
	ds := open(t, dir)
	rest, held, err := reader.Split(t.Context(), ds, 0.5, 1)
	require.NoError(t, err)
	state, whole := stateAfterOne(t, rest), stateAfterOne(t, ds)
	reseeded, _, err := reader.Split(t.Context(), ds, 0.5, 2)
	require.NoError(t, err)
	for _, other := range []reader.Source{ds, held, reseeded, made(t)(reader.Subset(ds, span(0, rest.Len())))} {
		require.ErrorIs(t, failure(t, other, reader.BatchOptions{Resume: &state}), reader.ErrOtherView)
	}
	require.ErrorIs(t, failure(t, rest, reader.BatchOptions{Resume: &whole}), reader.ErrOtherView)

	require.NoError(t, os.Remove(ds.Shards()[0].Path))
	pruned, _, err := reader.Split(t.Context(), open(t, dir), 0.5, 1)
	require.NoError(t, err)
	require.ErrorIs(t, failure(t, pruned, reader.BatchOptions{Resume: &state}), reader.ErrSnapshot)
}

// Saved states hold these digests, so they may never change.
func TestViewStatesArePinned(t *testing.T) {
	ctx, ds := t.Context(), open(t, folder(t, 30))
	selected := made(t)(reader.Matching(ctx, ds, reader.Where("id", ">=", 4)))
	rest, _, err := reader.Split(ctx, selected, 0.3, 1)
	require.NoError(t, err)
	balanced := made(t)(reader.Balance(ctx, made(t)(reader.Subset(ds, []int{1, 1, 2})), "id", reader.MixOptions{Length: 6}))
	mix := made(t)(reader.Mix([]reader.Source{rest, balanced}, []float64{3, 1}, reader.MixOptions{Length: 12, Seed: 2}))
	v := made(t)(reader.Join(ctx, mix, stored(t, span(0, 30), squares), reader.ByKey))

	state := stateAfterOne(t, v)
	state.View.Snapshots = nil // they have the stores' random ids
	text, err := json.Marshal(state)
	require.NoError(t, err)
	require.JSONEq(t, `{"version":2,"snapshot":[],"view":{"snapshots":null,"digest":"e4ef534ff085ad6b3ae8ab769cdc0110",
		"name":"join(mix(split(where(dataset)), balance(subset(dataset))), dataset)"},
		"shuffle":true,"by_shard":false,"mix":1,"seed":1,"epoch":0,"ranks":1,"size":2,"last":"keep","batch":1}`, string(text))
	require.Equal(t, []int{1, 7, 12, 21, 2, 25, 26, 29, 2, 13, 22, 19}, inOrder(t, v, 0))
}

func TestViewsByShard(t *testing.T) {
	ds := open(t, folder(t, 10, 10, 10))
	options := reader.BatchOptions{Size: 3, Shuffle: true, ByShard: true, Seed: 3}
	got := epoch(t, made(t)(reader.Subset(ds, []int{0, 4, 9, 20, 21, 29})), options)
	require.ElementsMatch(t, [][]int{{0, 4, 9}, {20, 21, 29}}, [][]int{sorted(got[0]), sorted(got[1])})
	require.ErrorContains(t, failure(t, made(t)(reader.Subset(ds, []int{20, 0})), options), "do not come shard after shard")
}
