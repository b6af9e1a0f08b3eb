package simd

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"math/bits"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func element(data []byte, i, width int) uint64 {
	if i < 0 {
		return 0
	}
	return loadPadded(data[i*width:(i+1)*width], 0)
}

// bitString packs codes one bit at a time.
type bitString struct {
	data []byte
	n    int
}

func (s *bitString) add(code uint64, bits int) {
	for i := range bits {
		if s.n%8 == 0 {
			s.data = append(s.data, 0)
		}
		s.data[s.n/8] |= byte(code>>i&1) << (s.n % 8)
		s.n++
	}
}

func agreeOnSums(t *testing.T, data []byte, width int, in, out place) {
	for _, lag := range []int{1, 2, 3, 4, 5, 8, 16, 17, 31, 32, 33} {
		var want []byte
		for i := range len(data) / width {
			want = binary.LittleEndian.AppendUint64(want, element(data, i, width)-element(data, i-lag, width))[:len(want)+width]
		}
		got := out(dirty(len(data)))
		Difference(got, in(data), width, lag)
		same(t, "Difference", want, got)
		RunningSum(got, width, lag)
		same(t, "RunningSum", data, got)
		if lag == 1 {
			got = out(dirty(len(data)))
			PrefixSum(got, in(want), width)
			prefixSumPlain(want, want, width, 0)
			same(t, "PrefixSum", data, got, want)
		} else if lag*width <= len(data) {
			runningSumPlain(want, width, lag*width)
			same(t, "runningSumPlain", data, want)
		}
	}
}

func agreeOnBlocks(t *testing.T, data []byte, width int, in, out place) {
	var codes, classes bitString
	for block := range slices.Chunk(data, blockLen*width) {
		// Take the first class in which every element fits.
		for class, size := range classBits[width] {
			var biased []uint64
			for i := range len(block) / width {
				biased = append(biased, (element(block, i, width)+bias(int(size)))&(1<<(8*width)-1))
			}
			if slices.Max(biased)>>size == 0 {
				classes.add(uint64(class), 4)
				for _, code := range biased {
					codes.add(code, int(size))
				}
				break
			}
		}
	}
	packed := append(codes.data, classes.data...)
	same(t, "PackBlocks", packed, PackBlocks([]byte{1}, in(data), width)[1:])

	got, plain := out(dirty(len(data))), dirty(len(data))
	require.True(t, UnpackBlocks(got, in(packed), width))
	require.True(t, unpackBlocksPlain(plain, packed, width, 0, 0))
	same(t, "UnpackBlocks", data, got, plain)
	require.False(t, UnpackBlocks(got, in(append([]byte{0}, packed...)), width))
	for cut := 1; cut <= len(packed); cut *= 3 {
		require.False(t, UnpackBlocks(got, in(packed[cut:]), width))
	}
	require.Equal(t, unpackBlocksPlain(plain, data, width, 0, 0), UnpackBlocks(got, in(data), width))
}

func agreeOnCodes(t *testing.T, data []byte, in, out place) {
	base := byte(len(data) * 37)
	for size := range 9 {
		var codes bitString
		want, outside := make([]byte, len(data)), len(data)
		for i, b := range slices.Backward(data) {
			if want[i] = (b-base)&(1<<size-1) + base; want[i] != b {
				outside = i
			}
		}
		for _, b := range data {
			codes.add(uint64(b-base), size)
		}
		same(t, "PackCodes", codes.data, PackCodes(nil, in(data), size, base))
		require.Equal(t, outside, IndexOutside(in(data), size, base))
		got, plain := out(dirty(len(data))), dirty(len(data))
		UnpackCodes(got, in(codes.data), size, base)
		unpackCodesPlain(plain, codes.data, size, base)
		same(t, "UnpackCodes", want, got, plain)
	}
}

func agreeOnPlanes(t *testing.T, data []byte, width int, in, out place) {
	for turn := range min(width, 2) {
		turned, want := bytes.Clone(data), make([]byte, len(data))
		for end := width; end <= len(data) && turn > 0; end += width {
			binary.LittleEndian.PutUint16(turned[end-2:], bits.RotateLeft16(binary.LittleEndian.Uint16(data[end-2:]), turn))
		}
		for i, b := range turned {
			want[i%width*(len(data)/width)+i/width] = b
		}
		var p Planes
		got := out(dirty(len(data)))
		p.Cut(got, width)
		p.Split(in(data), width, turn)
		same(t, "Split", want, got)

		got = out(dirty(len(data)))
		p.Cut(in(want), width)
		p.Join(got, width, turn)
		same(t, "Join", data, got)
		if width > 1 {
			plain, joined := dirty(len(data)), dirty(len(data))
			p.Cut(plain, width)
			p.splitPlain(data, width, turn, 0)
			p.joinPlain(joined, width, turn, 0)
			same(t, "splitPlain", want, plain)
			same(t, "joinPlain", data, joined)
		}
	}
}

func agreeOnList(t *testing.T, codes []byte, in, out place) {
	var list List
	for i := range list.Low {
		list.Low[i], list.High[i] = byte(i*7+3), byte(255-i)
	}
	var bitmap bitString
	var rest []byte
	n := len(codes)
	want := make([]byte, 2*n)
	for i, code := range codes {
		want[i], want[n+i] = list.Low[code], list.High[code]
		unlisted := codes[n-1-i] & 1
		if bitmap.add(uint64(unlisted), 1); unlisted == 1 {
			want[i], want[n+i], rest = code, byte(i), append(rest, byte(i))
		}
	}
	src, got, plain := slices.Concat(bitmap.data, rest, codes), out(dirty(2*n)), dirty(2*n)
	require.True(t, list.LookUp(got[:n], got[n:], in(src)))
	list.lookUpPlain(plain[:n], plain[n:], codes, bitmap.data, rest)
	same(t, "LookUp", want, got, plain)
	require.False(t, list.LookUp(got[:n], got[n:], in(append(src, 0))))
	require.Equal(t, n == 0, list.LookUp(got[:n], got[n:], in(src[:max(len(src)-1, 0)])))
}

// randomTables returns tables whose symbols have any frequencies and extra bits.
func randomTables(rng *rand.Rand, width int) *Tables {
	var classes [256]byte
	for i := range classes {
		classes[i] = byte(rng.IntN(MaxClasses))
	}
	tables, extraOneIn := make([][]Symbol, MaxClasses), []int{1, 3, 200}[rng.IntN(3)]
	for class := range tables {
		for left := 1 << rng.IntN(13); left > 0; {
			s := Symbol{Base: rng.Uint32() >> (32 - 8*width), Freq: uint16(1 + rng.IntN(left)>>rng.IntN(8))}
			if rng.IntN(extraOneIn) == 0 || s.Freq == 1<<12 {
				s.Bits = uint8(1 + rng.IntN(8*width))
				s.Shift = uint8(rng.IntN(8*width - int(s.Bits) + 1))
			}
			tables[class], left = append(tables[class], s), left-int(s.Freq)
		}
	}
	return NewTables(tables, width, &classes, rng.IntN(8*width))
}

// agreeOnLanes decodes arbitrary words, from arbitrary states, with both twins.
func agreeOnLanes(t *testing.T, data []byte) {
	rng := rand.New(rand.NewPCG(uint64(crc32.ChecksumIEEE(data)), 0))
	width, n := 1<<rng.IntN(3), 1+rng.IntN(MaxLanes)
	tables := randomTables(rng, width)
	var fast, plain Lanes
	fast.Reset()
	plain.Reset()
	for range n {
		x, words := rng.Uint64()>>rng.IntN(40), Words[uint32](data[rng.IntN(len(data)+1):])
		if len(words) > 0 {
			x |= 1 << 32
		}
		fast.Add(x, words)
		plain.Add(x, words)
	}
	var got, want [TileRows]Row
	for i := 2; i < TileRows; i++ {
		fast.Step(tables, 0, &got[i], &got[i-1], &got[i-2])
		plain.stepPlain(tables, 0, &want[i], &want[i-1], &want[i-2])
		if !slices.Equal(want[i][:n], got[i][:n]) {
			require.Equal(t, want[i][:n], got[i][:n], "row %d", i)
		}
	}
	for range n {
		x, left := fast.Retire()
		plainX, plainLeft := plain.Retire()
		require.Equal(t, plainX, x)
		require.Equal(t, plainLeft, left)
	}

	var tile, plainTile Tile
	first, rows := rng.IntN(MaxLanes/TileLanes)*TileLanes, 1+rng.IntN(TileRows)
	tile.Transpose(&got, first, rows, width)
	plainTile.transposePlain(&got, first, rows, width)
	for k := range tile {
		var lane []byte
		for i := range rows {
			lane = binary.LittleEndian.AppendUint32(lane, got[i][first+k])[:len(lane)+width]
		}
		same(t, "Transpose", lane, tile[k][:len(lane)], plainTile[k][:len(lane)])
	}
}

func TestLanesAgreeWithPlainGo(t *testing.T) {
	all := inputs()
	for i := 0; i < len(all); i += 3 {
		withEachKernel(func() { agreeOnLanes(t, all[i]) })
	}
}

func FuzzLanes(f *testing.F) {
	f.Add(dirty(400))
	f.Fuzz(func(t *testing.T, data []byte) { withEachKernel(func() { agreeOnLanes(t, data) }) })
}
