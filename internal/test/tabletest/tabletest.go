// Package tabletest has sources and checks for the tests of formats made of rows.
package tabletest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/files/tensorjson"
)

// Table is a whole source in memory.
type Table struct {
	Schema   format.Schema
	Metadata map[string]string
	Keys     []string
	Samples  []format.Sample
}

type source struct {
	table Table
	next  int
}

// Source returns a new source of the table's samples.
func (t Table) Source() format.Source { return &source{table: t} }

func (s *source) Schema() format.Schema       { return s.table.Schema }
func (s *source) Metadata() map[string]string { return s.table.Metadata }
func (s *source) Len() int                    { return len(s.table.Samples) }
func (s *source) Close() error                { return nil }

func (s *source) Next() (string, format.Sample, error) {
	if s.next == s.Len() {
		return "", nil, io.EOF
	}
	s.next++
	return "", s.table.Samples[s.next-1], nil
}

// ErrBroken means that a source did not keep the contract of format.Source.
var ErrBroken = errors.New("the source breaks its contract")

// Read takes the results of an Open function, and reads and closes the source.
func Read(src format.Source, err error) (Table, error) {
	if err != nil {
		return Table{}, err
	}
	defer src.Close()
	t := Table{Schema: src.Schema(), Metadata: src.Metadata()}
	for {
		key, sample, err := src.Next()
		if err == io.EOF { //nolint:errorlint // the contract is the bare value
			break
		} else if err != nil {
			return t, err
		}
		if err := t.Schema.Check(sample); err != nil {
			return t, errors.Join(ErrBroken, err)
		}
		t.Keys, t.Samples = append(t.Keys, key), append(t.Samples, sample.Clone())
	}
	if src.Len() != -1 && src.Len() != len(t.Samples) {
		return t, fmt.Errorf("%w: Len is %d, with %d samples", ErrBroken, src.Len(), len(t.Samples))
	}
	return t, nil
}

// String gives each field and its values, as in `"a" int64[] 1 2; "b" string[] "x" "y"`.
func (t Table) String() string {
	var fields []string
	for _, f := range t.Schema {
		text := []byte(f.String())
		for _, sample := range t.Samples {
			text, _ = tensorjson.AppendNested(append(text, ' '), sample[f.Name])
		}
		fields = append(fields, string(text))
	}
	return strings.Join(fields, "; ")
}

// RequireEqual ends the test unless the schemas agree, and the samples do bit for bit.
func RequireEqual(t testing.TB, want, got Table) {
	t.Helper()
	require.Equal(t, fmt.Sprint(want.Schema), fmt.Sprint(got.Schema))
	require.Len(t, got.Samples, len(want.Samples))
	for i, sample := range want.Samples {
		for name, w := range sample {
			if g := got.Samples[i][name]; !w.Equal(g) {
				t.Fatalf("sample %d, field %q: want %v %.200q, got %v %.200q", i, name, w, w.Bytes(), g, g.Bytes())
			}
		}
	}
}

// File writes a file in a new temporary folder and returns its path.
func File[T string | []byte](t testing.TB, name string, content T) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// WriteFunc is a format's Write function.
type WriteFunc func(io.Writer, format.Source, format.Options) error

// Encode returns the file that write makes of the table.
func (t Table) Encode(tb testing.TB, write WriteFunc, opts format.Options) []byte {
	tb.Helper()
	var out bytes.Buffer
	require.NoError(tb, write(&out, t.Source(), opts))
	return out.Bytes()
}

// Texts are strings that text formats are apt to change.
var Texts = []string{
	"", "plain", "naïve, \"quoted\"", "=1+1", "'=1+1", "-5", "007", "12", "1,5", "NaN", "true", " padded ",
	"two\r\nlines", "\ttab", "a;b|c", "\x00\x1b", "\ufeff😀", "@SUM(A1)", "'", "n/a",
}

// Random returns a table with a field of every dtype in each of the shapes.
// Its first numbers are the extremes of their types.
func Random(seed uint64, rows int, shapes ...[]int) Table {
	random := rand.New(rand.NewPCG(seed, 0))
	t := Table{Samples: make([]format.Sample, rows)}
	for dtype := tensor.Bool; dtype <= tensor.Bytes; dtype++ {
		for i, shape := range shapes {
			t.Schema = append(t.Schema, format.Field{Name: fmt.Sprintf("%v_%d", dtype, i), DType: dtype, Shape: shape})
		}
	}
	for row := range t.Samples {
		t.Samples[row] = format.Sample{}
		for _, f := range t.Schema {
			shape := slices.Clone(f.Shape)
			for i, d := range shape {
				if d == format.Ragged {
					shape[i] = (row + i) % 3
					if i < len(shape)-1 && shape[i+1] == format.Ragged {
						shape[i]++
					}
				}
			}
			t.Samples[row][f.Name] = randomTensor(random, f.DType, shape, row)
		}
	}
	return t
}

func randomTensor(random *rand.Rand, dtype tensor.DType, shape []int, row int) tensor.Tensor {
	n, _ := tensor.Count(shape)
	data, offsets := []byte{}, []int{0}
	specials := []float64{math.Float64frombits(0x7ff8 << 48), math.Inf(1), math.Inf(-1), math.Copysign(0, -1), 0}
	for range n {
		switch size := dtype.Size(); {
		case dtype == tensor.Bool:
			data = append(data, byte(random.IntN(2)))
		case dtype.IsFloat():
			f := random.NormFloat64()
			if row < len(specials) {
				f = specials[row]
			}
			t, _ := tensor.Scalar(f).Convert(dtype)
			data = append(data, t.Bytes()...)
		case dtype == tensor.String:
			data = append(data, Texts[random.IntN(len(Texts))]...)
		case row < 3 && size > 0:
			data = append(append(data, bytes.Repeat([]byte{"\xff\x00\xff"[row]}, size-1)...), "\xff\x80\x7f"[row])
		default:
			if size == 0 {
				size = random.IntN(6)
			}
			for range size {
				data = append(data, byte(random.Uint32()))
			}
		}
		offsets = append(offsets, len(data))
	}
	t, err := tensor.FromBytes(dtype, data, shape...)
	if dtype.IsVariable() {
		t, err = tensor.FromOffsets(dtype, data, offsets, shape...)
	}
	if err != nil {
		return tensor.Invalid(err)
	}
	return t
}
