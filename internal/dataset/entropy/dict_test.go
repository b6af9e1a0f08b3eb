package entropy

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestDictKernelAgreesWithPlainGo(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	random := func(n int) Array {
		a := Array{Width: 4, Row: 1}
		for range n {
			a.Data = appendWord(a.Data, rng.Uint64N(1<<rng.IntN(14)), 4)
		}
		return a
	}
	var scratch []byte
	for _, period := range []int{1, 3, 16, 26, MaxPeriod} {
		d := TrainDict([]Array{random(20_000)}, 4, period)
		plain := *d
		plain.vector = nil
		for _, n := range []int{1, 15, 16, 17, 26, 100, 3000} {
			a := random(n)
			src, got, want := d.Encode(nil, a), make([]byte, 4*n), make([]byte, 4*n)
			require.NoError(t, d.Decode(got, src, &scratch))
			require.Equal(t, a.Data, got)

			for range 30 {
				damaged := append(src[:len(src):len(src)], 0, 0, 0, 0)[:len(src)+4-rng.IntN(min(len(src), 8)+1)]
				damaged[rng.IntN(len(damaged))] ^= 1 << rng.IntN(8)
				err := plain.Decode(want, damaged, &scratch)
				require.Equal(t, err, d.Decode(got, damaged, &scratch))
				if err == nil {
					require.Equal(t, want, got)
				}
			}
		}
	}
}
