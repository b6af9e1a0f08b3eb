package tensorjson

import (
	"encoding/binary"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/larderdb/larder/format/tensor"
)

// ParseNumber is the inverse of AppendNumber: it appends the element's bytes.
// Floats round to the nearest. A value that dtype cannot hold is an error.
func ParseNumber(dst []byte, dtype tensor.DType, text []byte) ([]byte, error) {
	bits, ok := parseBits(dtype, text)
	if !ok {
		return dst, fmt.Errorf("%.60q does not fit %v", string(text), dtype)
	}
	return binary.LittleEndian.AppendUint64(dst, bits)[:len(dst)+dtype.Size()], nil
}

func parseBits(dtype tensor.DType, text []byte) (bits uint64, ok bool) {
	s, width := string(text), 8*dtype.Size()
	if dtype.IsInteger() {
		if whole, fraction, found := strings.Cut(s, "."); found && strings.Trim(fraction, "0") == "" {
			s = whole
		}
	}
	switch {
	case dtype == tensor.Bool:
		if s == "1" || strings.EqualFold(s, "true") {
			return 1, true
		}
		return 0, s == "0" || strings.EqualFold(s, "false")
	case dtype >= tensor.Int8 && dtype <= tensor.Int64:
		if v, err := strconv.ParseInt(s, 10, width); err == nil {
			return uint64(v), true
		}
	case dtype.IsInteger():
		if v, err := strconv.ParseUint(strings.TrimPrefix(s, "+"), 10, width); err == nil {
			return v, true
		}
	}
	f, err := strconv.ParseFloat(s, max(width, 32))
	if dtype.IsInteger() || width == 16 {
		f, err = strconv.ParseFloat(s, 64)
	}
	if math.IsNaN(f) {
		f = math.Float64frombits(0x7ff8 << 48) // the NaN of NumPy and C, which Go's is not
	}
	switch {
	case err != nil || dtype.IsInteger() && math.Abs(f) >= 1<<53:
		return 0, false
	case dtype == tensor.Float64:
		return math.Float64bits(f), true
	case dtype == tensor.Float32:
		return uint64(math.Float32bits(float32(f))), true
	}
	t, err := tensor.Scalar(f).Convert(dtype)
	var word [8]byte
	copy(word[:], t.Bytes())
	return binary.LittleEndian.Uint64(word[:]), err == nil
}
