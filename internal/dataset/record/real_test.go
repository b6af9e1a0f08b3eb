package record_test

import (
	"errors"
	"io"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/idx"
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
	definition := must(record.Train(d.schema, d.samples[:record.TrainSamples], level, nil))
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

func TestChessSizes(t *testing.T) {
	d := chess(t, 30111)
	d.check(t, 1, 200)
	if !testing.Short() {
		d.check(t, 9, 113)
	}
}
