package golden

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/kv"
	"github.com/larderdb/larder/selfplay"
	"github.com/larderdb/larder/writer"
)

// content is what a golden dataset was written from. It must never change.
type content struct {
	schema  format.Schema
	records []writer.Record
}

var metadata = map[string]string{"title": "golden", "note": "ünïcode,\n\"quoted\""}

// noise returns a tensor of any bits, NaNs included, or with few, of mostly zeros
// and a few other values.
func noise(rng *rand.PCG, dtype tensor.DType, few bool, shape ...int) tensor.Tensor {
	n, _ := tensor.Count(shape)
	if dtype.IsVariable() {
		offsets, data := []int{0}, []byte{}
		for range n {
			data = append(data, []string{"", "cat", "猫", "=1+1\r\n", strings.Repeat("la", 30)}[rng.Uint64()%5]...)
			offsets = append(offsets, len(data))
		}
		t, _ := tensor.FromOffsets(dtype, data, offsets, shape...)
		return t
	}
	data := make([]byte, n*dtype.Size())
	for i := range data {
		switch x := rng.Uint64(); {
		case dtype == tensor.Bool:
			data[i] = byte(x & 1)
		case !few:
			data[i] = byte(x)
		case x%4 == 0 && i%dtype.Size() == 0:
			data[i] = byte(1 + x>>8%3)
		}
	}
	t, _ := tensor.FromBytes(dtype, data, shape...)
	return t
}

// everyDType has each dtype as a scalar, fixed, ragged and in an open field. Its
// keys rise, so that every backend has the same order.
func everyDType() (c content) {
	for d := tensor.Bool; d <= tensor.Bytes; d++ {
		c.schema = append(c.schema,
			format.Field{Name: d.String(), DType: d},
			format.Field{Name: d.String() + " fixed", DType: d, Shape: []int{2, 3}},
			format.Field{Name: d.String() + " ragged", DType: d, Shape: []int{format.Ragged, 2}})
	}
	c.schema = append(c.schema, format.Field{Name: "open"})
	rng := rand.NewPCG(1, 1)
	for i := range int(tensor.Bytes) {
		sample := writer.Sample{"open": noise(rng, tensor.DType(i+1), false, []int{3, 1, 2}[:i%4]...)}
		for _, f := range c.schema[:len(c.schema)-1] {
			sample[f.Name] = noise(rng, f.DType, false, concrete(f.Shape, i%3)...)
		}
		key := fmt.Sprintf("record/%02d", i)
		if i < 2 {
			key = ""
		}
		c.records = append(c.records, writer.Record{Key: key, Sample: sample})
	}
	return c
}

func concrete(shape []int, length int) []int {
	shape = slices.Clone(shape)
	if i := slices.Index(shape, format.Ragged); i >= 0 {
		shape[i] = length
	}
	return shape
}

var chains = []string{
	"delta", "rowdelta", "shuffle", "sparse", "dict", "entropy", "zstd",
	"delta+zstd", "delta+sparse", "delta+dict", "rowdelta+entropy", "rowdelta+shuffle+zstd", "sparse+zstd",
}

// everyCodec has a field for each chain and several widths, named "CHAIN DTYPE".
// The last record is unlike those that the codecs were trained on.
func everyCodec() (c content, options []writer.Option) {
	add := func(chain string, d tensor.DType, shape ...int) {
		name := chain + " " + d.String()
		c.schema, options = append(c.schema, format.Field{Name: name, DType: d, Shape: shape}), append(options, writer.Codec(name, chain))
	}
	for _, chain := range chains {
		add(chain, tensor.Uint8, 4, 5)
		add(chain, tensor.Int16, format.Ragged, 3)
		add(chain, tensor.Float32, 2, 2, 3)
		add(chain, tensor.Int64, 2, 2)
	}
	add("bitpack", tensor.Bool, 3, 7)
	add("bitpack+zstd", tensor.Bool, format.Ragged)
	for _, chain := range []string{"dict", "entropy", "zstd"} {
		add(chain, tensor.String, format.Ragged)
	}
	add("sparse", tensor.Float64, 600) // saves enough that no record is stored raw
	rng := rand.NewPCG(2, 2)
	for i := range 41 {
		sample := writer.Sample{}
		for _, f := range c.schema {
			sample[f.Name] = noise(rng, f.DType, i < 40 || f.Name == "sparse float64", concrete(f.Shape, i%5)...)
		}
		c.records = append(c.records, writer.Record{Sample: sample})
	}
	return c, options
}

// pictures is something for the levels to choose codecs for.
func pictures() (c content) {
	rng := rand.NewPCG(3, 3)
	for i := range 300 {
		pixels, wave := make([]uint8, 12*12), make([]float32, 8)
		for p := range pixels {
			if x, y := p%12-6, p/12-6; x*x+y*y < 4+i%20 {
				pixels[p] = uint8(200 - 3*x*x + int(rng.Uint64()%4))
			}
		}
		for j := range wave {
			wave[j] = float32((i+j*j)%7) / 4
		}
		c.records = append(c.records, writer.Record{Key: fmt.Sprintf("%03d", i), Sample: writer.Sample{
			"image": tensor.New(pixels, 12, 12), "label": tensor.Scalar(int64(i % 10)), "wave": tensor.New(wave),
		}})
	}
	c.schema, _ = format.SchemaOf(c.records[0].Sample)
	return c
}

var plainRecords = []kv.Record{
	{Key: []byte("a"), Value: []byte("text, with \"quotes\"")},
	{Key: []byte("b\x00\xff"), Value: []byte{0, 1, 2, 255}},
	{Key: []byte("c"), Value: []byte("=1+1")},
	{Key: []byte("d"), Value: []byte("two\r\nlines")},
	{Key: []byte("e"), Value: []byte{}},
}

var spec = selfplay.Spec{Name: "nim", PlaneShape: []int{1, 1, 11}, InputScalars: 1, PolicyShape: []int{3}}

// game is one of taking stones from a row.
func game(n int) selfplay.Game {
	board := func(ply, stones int) selfplay.Board {
		planes := make([]bool, 11)
		for i := range stones {
			planes[i] = true
		}
		return selfplay.Board{Mover: ply % 2, Planes: planes, InputScalars: []float32{float32(stones)}}
	}
	g := selfplay.Game{ID: fmt.Sprintf("game%d", n), Generation: int64(n / 2), Outcome: selfplay.Won}
	for stones := 6 + n; stones > 0; {
		ply := len(g.Positions)
		take := min(1+(ply+n)%3, stones)
		g.Positions = append(g.Positions, selfplay.Position{
			Board: board(ply, stones), Moves: []uint32{uint32(take - 1), uint32(take % 3)}, Policy: []float32{0.75, 0.25},
			Move: take - 1, Visits: 100 + ply, FullSearch: ply%3 != 2, Search: selfplay.Values{Value: float32(math.Ldexp(1, -ply))},
		})
		stones, g.Winner = stones-take, ply%2
	}
	g.Final = board(len(g.Positions), 0)
	return g
}

// digest is defined in testdata/golden/README.md.
func digest(schema format.Schema, records []writer.Record) string {
	h := sha256.New()
	for _, r := range records {
		fmt.Fprintf(h, "%d:%s", len(r.Key), r.Key)
		for _, f := range schema {
			t := r.Sample[f.Name]
			fmt.Fprintf(h, "%v%v", t.DType(), t.Shape())
			if !t.DType().IsVariable() {
				h.Write(t.Bytes())
				continue
			}
			for i := range t.Len() {
				fmt.Fprintf(h, "%d:%s", len(t.Item(i)), t.Item(i))
			}
		}
	}
	return hex.EncodeToString(h.Sum(nil))
}
