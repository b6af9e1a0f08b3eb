package record_test

import (
	"errors"
	"io"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/idx"
	"github.com/larderdb/larder/format/npy"
	"github.com/larderdb/larder/format/safetensors"
	"github.com/larderdb/larder/internal/dataset/record"
	"github.com/larderdb/larder/internal/test/testenv"
	"github.com/larderdb/larder/selfplay"
)

type dataset struct {
	schema  format.Schema
	samples []format.Sample
}

// fashion is the first n training images of Fashion-MNIST, with their labels.
func fashion(t testing.TB, n int) dataset {
	samples := make([]format.Sample, n)
	for i := range samples {
		samples[i] = format.Sample{}
	}
	for name, file := range map[string]string{"image": "train-images-idx3-ubyte.gz", "label": "train-labels-idx1-ubyte.gz"} {
		archive := must(idx.Open(testenv.FashionMNIST(t, file), idx.ReadOptions{}))
		rows := must(archive.Arrays()[0].Rows(0, n)).Clone()
		require.NoError(t, archive.Close())
		for i, s := range samples {
			s[name] = rows.Row(i)
		}
	}
	return dataset{must(format.SchemaOf(samples[0])), samples}
}

// chess is the first n positions of some games of Stockfish against itself.
func chess(t testing.TB, n int) dataset {
	source := must(selfplay.OpenKZero(testenv.Shared(t, filepath.Join("selfplay", "chess.json"))))
	defer source.Close()
	d := dataset{schema: source.Schema()}
	for len(d.samples) < n {
		_, s, err := source.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		require.NoError(t, err)
		d.samples = append(d.samples, s.Clone())
	}
	return d
}

// encode returns the payloads at a level, and their mean size with a share of the definition.
func (d dataset) encode(t testing.TB, level int) (book *record.Codebook, payloads [][]byte, mean float64) {
	definition := must(record.Train(d.schema, d.samples[:min(len(d.samples), record.TrainSamples)], level, nil))
	book, number := must(record.NewCodebook(d.schema)), min(len(definition), 1)
	if number == 1 {
		book = must(book.With(1, definition))
	}
	encoder, total := must(book.NewEncoder(number)), len(definition)
	for _, s := range d.samples {
		payloads = append(payloads, must(encoder.Append(nil, s)))
		total += len(payloads[len(payloads)-1])
	}
	t.Logf("level %d: %v, definition of %d bytes", level, book.Chains(number), len(definition))
	return book, payloads, float64(total) / float64(len(payloads))
}

func (d dataset) check(t *testing.T, level int, most float64) {
	book, payloads, mean := d.encode(t, level)
	require.LessOrEqual(t, mean, most, "level %d", level)
	decoder := must(book.NewDecoder(nil))
	for i, payload := range payloads {
		for name, got := range must(decoder.Sample(payload)) {
			if !got.Equal(d.samples[i][name]) {
				t.Fatalf("level %d changed %s of sample %d", level, name, i)
			}
		}
	}
}

func TestFashionMNISTSizes(t *testing.T) {
	d := fashion(t, 12000)
	d.check(t, 1, 495)
	if !testing.Short() {
		d.check(t, 9, 385)
	}
}

// rowsOf has a sample for each row of a file's one array.
func rowsOf(t testing.TB, path string) (d dataset) {
	open := npy.Open
	if filepath.Ext(path) == ".safetensors" {
		open = safetensors.Open
	}
	archive := must(open(path))
	defer archive.Close()
	array := archive.Arrays()[0]
	rows := must(array.Rows(0, array.Field().Shape[0])).Clone()
	for i := range rows.Shape()[0] {
		d.samples = append(d.samples, format.Sample{"x": rows.Row(i)})
	}
	d.schema = must(format.SchemaOf(d.samples[0]))
	return d
}

func TestCorpusSizes(t *testing.T) {
	for file, share := range map[string]struct{ fast, small float64 }{
		"photos.npy": {0.64, 0.525}, "speech.npy": {0.705, 0.69}, "embeddings.npy": {0.865, 0.852},
		"weights.safetensors": {0.71, 0.672}, "tokens.npy": {0.77, 0.65},
	} {
		t.Run(file, func(t *testing.T) {
			d := rowsOf(t, testenv.Shared(t, filepath.Join("corpus", file)))
			raw := float64(len(d.samples[0]["x"].Bytes()))
			d.check(t, 1, share.fast*raw)
			d.check(t, 3, share.fast*raw)
			if !testing.Short() {
				d.check(t, 9, share.small*raw)
			}
		})
	}
}

func TestChessSizes(t *testing.T) {
	d := chess(t, 30111)
	d.check(t, 1, 200)
	if !testing.Short() {
		d.check(t, 9, 113)
	}
}
