package golden

import (
	"crypto/sha256"
	"encoding/binary"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/test/testenv"
	"github.com/larderdb/larder/writer"
)

var writeCodecsTo = flag.String("write-codecs", "", "write the golden store of blocks and planes to this folder")

// fastFields has fields that between them use every part of blocks and planes.
// Each gives an element's bits from random ones and the number of its block.
var fastFields = []struct {
	chain, about string
	dtype        tensor.DType
	element      func(random uint64, block int) uint64
}{
	{"blocks", "every class", tensor.Int8, signedBits(8)},
	{"blocks", "every class", tensor.Int16, signedBits(16)},
	{"blocks", "every class", tensor.Int32, signedBits(32)},
	{"blocks", "every class", tensor.Int64, signedBits(64)},
	{"rowdelta+delta+blocks", "picture", tensor.Uint8, func(r uint64, block int) uint64 { return uint64(block) + r%5 }},
	{"delta+blocks+zstd", "signal", tensor.Int16, func(r uint64, block int) uint64 { return uint64(900*block) + r%50 }},
	{"planes", "weights", tensor.Float16, func(r uint64, _ int) uint64 { return uint64(tensor.ToF16(float32(int16(r)) / 999)) }},
	{"planes", "weights", tensor.Float32, func(r uint64, _ int) uint64 { return uint64(math.Float32bits(float32(int32(r)) / 999)) }},
	{"planes", "weights", tensor.Float64, func(r uint64, _ int) uint64 { return math.Float64bits(float64(int64(r))) }},
	{"planes", "tokens", tensor.Uint16, token},
	{"planes", "tokens", tensor.Int64, token},
	{"planes", "far patches", tensor.Uint8, func(r uint64, _ int) uint64 { return 255 + r%2 + 99*(1-min(r>>8%300, 1)) }},
}

func signedBits(most int) func(uint64, int) uint64 {
	return func(r uint64, block int) uint64 {
		return uint64(int64(r)>>(64-block%(most+1))) * uint64(min(block%(most+1), 1))
	}
}

func token(r uint64, _ int) uint64 { return (r>>8%100_000>>(r%24) + 1) * 7919 % 100_000 }

// fastCodecs returns the store's content, and the SHA-256 of each field's elements.
func fastCodecs() (r recipe, digests map[string]string) {
	random := rand.NewPCG(16, 16)
	r.records, digests = make([]writer.Record, 6), map[string]string{}
	for i := range r.records {
		r.records[i] = writer.Record{Key: fmt.Sprint(i), Sample: format.Sample{}}
	}
	for _, f := range fastFields {
		name := fmt.Sprintf("%s %v, %s", f.chain, f.dtype, f.about)
		r.schema = append(r.schema, format.Field{Name: name, DType: f.dtype, Shape: []int{format.Ragged, 35}})
		r.options = append(r.options, writer.Codec(name, f.chain))
		sum, done := sha256.New(), 0
		for i, rows := range []int{16, 1, 0, 11, 2, 3} {
			var data []byte
			for j := range rows * 35 {
				data = binary.LittleEndian.AppendUint64(data, f.element(random.Uint64(), done+j/16))[:len(data)+f.dtype.Size()]
			}
			done += rows * 35 / 16
			r.records[i].Sample[name], _ = tensor.FromBytes(f.dtype, data, rows, 35) // an invalid one is refused
			sum.Write(data)
		}
		digests[name] = fmt.Sprintf("%x", sum.Sum(nil))
	}
	return r, digests
}

func TestBlocksAndPlanes(t *testing.T) {
	want, digests := fastCodecs()
	dir := *writeCodecsTo
	if dir == "" {
		dir = t.TempDir()
		require.NoError(t, os.CopyFS(dir, os.DirFS(filepath.Join(testenv.Root(), "testdata", "golden", "v2", "codecs"))))
	} else {
		want.write(t, filepath.Join(dir, "codecs.bin"))
		writeJSON(t, filepath.Join(dir, "fields.json"), digests)
	}
	require.Equal(t, digest(want.schema, want.records), describe(t, filepath.Join(dir, "codecs.bin")).SHA256)
	var recorded map[string]string
	readJSON(t, filepath.Join(dir, "fields.json"), &recorded)
	require.Equal(t, digests, recorded)
}
