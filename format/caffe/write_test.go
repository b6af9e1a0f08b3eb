package caffe

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/test/tabletest"
	"github.com/larderdb/larder/kv"
)

// sink gathers what is written.
type sink struct {
	kv.Writer
	store store
	notes []string
}

func (s *sink) Write(key, value []byte) error {
	s.store = append(s.store, string(key), string(value))
	return nil
}

func written(sample format.Sample, channels Channels) (*sink, error) {
	schema, _ := format.SchemaOf(sample)
	s, src := &sink{}, tabletest.Table{Schema: schema, Samples: []format.Sample{sample}}.Source()
	return s, Write(s, src, WriteOptions{Channels: channels, Note: func(message string) { s.notes = append(s.notes, message) }})
}

func TestWriteGivesCaffesBytes(t *testing.T) {
	for want, sample := range map[string]format.Sample{
		raw:                 {"x": tensor.New([]uint8{7, 8}, 1, 2), "y": tensor.Scalar(int64(3))},
		floats:              {"image": tensor.New([]float64{1, 2}, 1, 1, 2)},
		"\x22\x01a\x38\x01": {"png": tensor.Blob([]byte("a"))},
		"\x08\x02\x10\x01\x18\x01\x22\x02\x07\x08": {"vector": tensor.New([]uint8{7, 8})},
	} {
		got, err := written(sample, ChannelsGuessed)
		require.NoError(t, err)
		require.Equal(t, store{"00000000", want}, got.store)
		require.Empty(t, got.notes)
	}
}

func TestWriteMovesChannelsFirst(t *testing.T) {
	image := tensor.New([]uint8{1, 2, 3, 4, 5, 6, 7, 8, 9, 10}, 5, 1, 2)
	for channels, want := range map[Channels]tensor.Tensor{ChannelsGuessed: image.Transpose(2, 0, 1), ChannelsLast: image.Transpose(2, 0, 1), ChannelsFirst: image} {
		s, err := written(format.Sample{"image": image, "label": tensor.Scalar(int8(-1))}, channels)
		require.NoError(t, err)
		require.Equal(t, channels == ChannelsGuessed, len(s.notes) == 1)
		got, err := tabletest.Read(Open(s.store, ReadOptions{}))
		require.NoError(t, err)
		require.True(t, want.Equal(got.Samples[0]["image"]))
		require.True(t, tensor.Scalar(int32(-1)).Equal(got.Samples[0]["label"]))
	}
}

func TestWriteRefuses(t *testing.T) {
	image := tensor.New([]uint8{1})
	for words, sample := range map[string]format.Sample{
		"no place for":   {"a": image, "b": image},
		"needs an image": {"label": tensor.Scalar(int8(1))},
		"would change":   {"image": tensor.New([]float64{0.1})},
		"three axes":     {"image": image.Reshape(1, 1, 1, 1)},
		`field "label"`:  {"image": image, "label": tensor.Scalar(int64(1 << 40))},
	} {
		_, err := written(sample, ChannelsGuessed)
		require.ErrorContains(t, err, words)
	}
}
