package lzf

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestDecode(t *testing.T) {
	for packed, want := range map[string]string{"": "", "\x02abc\x20\x02": "abcabc", "\x01ab\xe0\x02\x01\x00c": "ababababababac"} {
		out := make([]byte, len(want))
		n, err := Decode(out, []byte(packed))
		require.NoError(t, err)
		require.Equal(t, want, string(out[:n]))
	}
	for _, packed := range []string{"\x02ab", "\x00a\x20", "\x00a\xe0\x00", "\x00a\x20\x01"} {
		_, err := Decode(nil, []byte(packed))
		require.ErrorIs(t, err, errDamaged)
	}
}

func FuzzDecode(f *testing.F) {
	f.Add([]byte("\x01ab\xe0\x02\x01\x00c"))
	f.Fuzz(func(t *testing.T, packed []byte) {
		size, want := Decode(nil, packed)
		for _, room := range []int{size, size / 2, 40} {
			n, err := Decode(make([]byte, room), packed)
			require.Equal(t, want, err)
			require.Equal(t, size, n)
		}
	})
}
