package caffe

import (
	"bytes"
	"image"
	"image/png"
	"iter"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/larderdb/larder/internal/test/tabletest"
	"github.com/larderdb/larder/kv"
)

// store is keys and values in turn.
type store []string

func (s store) Len() int                   { return len(s) / 2 }
func (s store) Get([]byte) ([]byte, error) { return nil, kv.ErrNotFound }
func (s store) Close() error               { return nil }

func (s store) At(i int) (kv.Record, error) {
	return kv.Record{Key: []byte(s[2*i]), Value: []byte(s[2*i+1])}, nil
}

func (s store) Scan([]byte) iter.Seq2[kv.Record, error] {
	return func(yield func(kv.Record, error) bool) {
		for i := 0; i < s.Len() && yield(s.At(i)); i++ {
		}
	}
}

const (
	shape1x1x2 = "\x08\x01\x10\x01\x18\x02"
	raw        = shape1x1x2 + "\x22\x02\x07\x08\x28\x03"
	narrow     = "\x08\x01\x10\x01\x18\x01\x22\x01\x09\x28\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01\x40\x05"
	floats     = shape1x1x2 + "\x35\x00\x00\x80\x3f\x35\x00\x00\x00\x40"
	packed     = shape1x1x2 + "\x32\x08\x00\x00\x80\x3f\x00\x00\x00\x40"
)

func encoded() (datum string, file []byte) {
	var out bytes.Buffer
	_ = png.Encode(&out, &image.RGBA{Pix: []byte{1, 2, 3, 255, 4, 5, 6, 255}, Stride: 8, Rect: image.Rect(0, 0, 2, 1)})
	return "\x22" + string(rune(out.Len())) + out.String() + "\x38\x01", out.Bytes()
}

func TestDatums(t *testing.T) {
	datum, file := encoded()
	for want, s := range map[string]store{
		`"image" uint8[1 1 -1] [[[7,8]]] [[[9]]]; "label" int32[] 3 -1`:           {"a", raw, "__len__", "\x80", "b", narrow, "__keys__", ""},
		`"image" float32[1 1 2] [[[1.0,2.0]]] [[[1.0,2.0]]]; "label" int32[] 0 0`: {"a", floats, "b", packed},
		`"image" uint8[3 1 2] [[[3,6]],[[2,5]],[[1,4]]]; "label" int32[] 0`:       {"a", datum},
	} {
		got, err := tabletest.Read(Open(s, ReadOptions{}))
		require.NoError(t, err)
		require.Equal(t, want, got.String())
	}
	got, err := tabletest.Read(Open(store{"a", datum}, ReadOptions{KeepEncoded: true}))
	require.NoError(t, err)
	require.Equal(t, file, got.Samples[0]["image"].Bytes())
}

func TestNumericKeys(t *testing.T) {
	got, err := tabletest.Read(Open(store{"1", raw, "10", raw, "2", narrow, "__len__", ""}, ReadOptions{NumericKeys: true}))
	require.NoError(t, err)
	require.Equal(t, []string{"1", "2", "10"}, got.Keys)
	require.Equal(t, []byte{9}, got.Samples[1]["image"].Bytes())
	_, err = Open(store{"cat", raw}, ReadOptions{NumericKeys: true})
	require.ErrorContains(t, err, `"cat": the key is not a number`)
}

func TestBadDatums(t *testing.T) {
	for value, want := range map[string]string{
		"":                          "neither data",
		raw[:9]:                     "not a Caffe Datum",
		"\x0a\x01x":                 "wire type",
		shape1x1x2 + "\x22\x01\x07": "holds 2 elements, not 1",
		raw + floats:                "both",
		"\x22\x01x\x38\x01":         "--keep-encoded",
	} {
		_, err := Open(store{"k", value}, ReadOptions{})
		require.ErrorContains(t, err, want)
		require.ErrorContains(t, err, `record "k"`)
	}
}

func FuzzDatum(f *testing.F) {
	datum, _ := encoded()
	for _, value := range []string{raw, narrow, floats, packed, datum} {
		f.Add(value)
	}
	f.Fuzz(func(t *testing.T, value string) {
		_, err := tabletest.Read(Open(store{"a", value, "b", raw}, ReadOptions{}))
		require.NotErrorIs(t, err, tabletest.ErrBroken)
	})
}
