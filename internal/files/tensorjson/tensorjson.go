// Package tensorjson writes tensors' elements as JSON, and reads numbers back
// from text. Integers keep all their digits, floats take the fewest digits that
// read back the same, the floats that JSON lacks are the strings "NaN",
// "Infinity" and "-Infinity", and bytes are base64.
package tensorjson

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"math"
	"strconv"
	"unicode"
	"unicode/utf8"

	"github.com/larderdb/larder/format/tensor"
)

// AppendData appends the elements as one flat array in C order. A String or
// Bytes scalar is the bare string.
func AppendData(dst []byte, t tensor.Tensor) ([]byte, error) {
	if err := t.Err(); err != nil {
		return dst, err
	}
	if t.DType().IsVariable() && len(t.Shape()) == 0 {
		return AppendElement(dst, t.DType(), t.Item(0)), nil
	}
	return AppendNested(dst, t.Reshape(t.Len()))
}

// AppendNested appends one level of arrays for each dimension.
func AppendNested(dst []byte, t tensor.Tensor) ([]byte, error) {
	if err := t.Err(); err != nil {
		return dst, err
	}
	data, size, next := t.Bytes(), t.DType().Size(), 0
	var level func(shape []int)
	level = func(shape []int) {
		if len(shape) == 0 {
			element := data[next*size:]
			if size == 0 {
				element = t.Item(next)
			}
			dst = AppendElement(dst, t.DType(), element)
			next++
			return
		}
		dst = append(dst, '[')
		for i := range shape[0] {
			if i > 0 {
				dst = append(dst, ',')
			}
			level(shape[1:])
		}
		dst = append(dst, ']')
	}
	level(t.Shape())
	return dst, nil
}

// AppendElement appends the element at the start of data, which for String and
// Bytes is all of it.
func AppendElement(dst []byte, dtype tensor.DType, data []byte) []byte {
	switch {
	case dtype == tensor.String:
		return AppendString(dst, data)
	case dtype == tensor.Bytes:
		return append(base64.StdEncoding.AppendEncode(append(dst, '"'), data), '"')
	case dtype.IsFloat():
		if f := float(dtype, data); math.IsNaN(f) || math.IsInf(f, 0) {
			return append(AppendNumber(append(dst, '"'), dtype, data), '"')
		}
	}
	return AppendNumber(dst, dtype, data)
}

// AppendNumber appends the numeric or bool element at the start of data, never
// in quotes. A finite float always has a point or an exponent. The 16-bit
// floats get the digits of the float32 that equals them.
func AppendNumber(dst []byte, dtype tensor.DType, data []byte) []byte {
	switch {
	case dtype == tensor.Bool:
		return strconv.AppendBool(dst, data[0] != 0)
	case dtype == tensor.Float64:
		return appendFloat(dst, float(dtype, data), 64)
	case dtype.IsFloat():
		return appendFloat(dst, float(dtype, data), 32)
	}
	var word [8]byte
	copy(word[:], data[:dtype.Size()])
	u := binary.LittleEndian.Uint64(word[:])
	if dtype >= tensor.Uint8 {
		return strconv.AppendUint(dst, u, 10)
	}
	shift := 64 - 8*dtype.Size()
	return strconv.AppendInt(dst, int64(u<<shift)>>shift, 10)
}

func float(dtype tensor.DType, data []byte) float64 {
	switch dtype {
	case tensor.Float16:
		return float64(tensor.F16(binary.LittleEndian.Uint16(data)).Float32())
	case tensor.BFloat16:
		return float64(tensor.BF16(binary.LittleEndian.Uint16(data)).Float32())
	case tensor.Float32:
		return float64(math.Float32frombits(binary.LittleEndian.Uint32(data)))
	}
	return math.Float64frombits(binary.LittleEndian.Uint64(data))
}

func appendFloat(dst []byte, f float64, bits int) []byte {
	switch abs := math.Abs(f); {
	case math.IsNaN(f):
		return append(dst, "NaN"...)
	case math.IsInf(f, 1):
		return append(dst, "Infinity"...)
	case math.IsInf(f, -1):
		return append(dst, "-Infinity"...)
	case abs != 0 && (abs < 1e-6 || abs >= 1e21):
		return strconv.AppendFloat(dst, f, 'e', -1, bits)
	}
	start := len(dst)
	if dst = strconv.AppendFloat(dst, f, 'f', -1, bits); bytes.IndexByte(dst[start:], '.') < 0 {
		dst = append(dst, ".0"...)
	}
	return dst
}

// AppendString appends text as a JSON string that is safe to show on a
// terminal. Bytes that are not UTF-8 become U+FFFD. Text that spells a float
// that JSON lacks has its first letter escaped, which tells the two apart.
func AppendString(dst, text []byte) []byte {
	dst = append(dst, '"')
	if IsNonFinite(text) {
		dst, text = fmt.Appendf(dst, `\u%04x`, text[0]), text[1:]
	}
	for len(text) > 0 {
		r, n := utf8.DecodeRune(text)
		switch {
		case r == '"' || r == '\\':
			dst = append(dst, '\\', byte(r))
		case r >= ' ' && r <= '~':
			dst = append(dst, byte(r))
		case r == '\n':
			dst = append(dst, `\n`...)
		case r == '\t':
			dst = append(dst, `\t`...)
		case unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp):
			dst = fmt.Appendf(dst, `\u%04x`, r)
		default:
			dst = utf8.AppendRune(dst, r)
		}
		text = text[n:]
	}
	return append(dst, '"')
}

// IsNonFinite reports whether text is NaN, Infinity or -Infinity.
func IsNonFinite(text []byte) bool {
	return string(text) == "NaN" || string(text) == "Infinity" || string(text) == "-Infinity"
}
