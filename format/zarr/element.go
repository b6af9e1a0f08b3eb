package zarr

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/files/arrayio"
)

// element says how one value lies in a decoded chunk.
type element struct {
	dtype tensor.DType
	// size is 0 if each value has its own length.
	size int
	// kind is NumPy's letter: 'U' is UTF-32, and 'U' and 'S' are padded with zeros.
	kind      byte
	bigEndian bool
	// timeType is NumPy's name for a time that is read as an int64.
	timeType string
	caveat   string
}

// wordSize returns the size of the units that have a byte order.
func (e element) wordSize() int {
	if e.kind == 'U' {
		return 4
	}
	return e.dtype.Size()
}

var numPyType = regexp.MustCompile(`^([<>|])([a-zA-Z])(\d{0,8})(\[\w+\])?$`)

// parseNumPyType parses a dtype of Zarr 2, such as "<f4" or "<M8[ns]".
func parseNumPyType(text string) (element, error) {
	parts := numPyType.FindStringSubmatch(text)
	if parts == nil {
		return element{}, unknownType(text)
	}
	e := element{kind: parts[2][0], bigEndian: parts[1] == ">"}
	e.size, _ = strconv.Atoi(parts[3])
	e.dtype, _ = arrayio.NumPyDType(parts[2] + parts[3])
	switch {
	case e.dtype != 0:
	case e.kind == 'O':
		e.size = 0 // its filter tells the dtype
	case e.kind == 'U' && e.size > 0:
		e.dtype, e.size = tensor.String, 4*e.size
	case (e.kind == 'S' || e.kind == 'V') && e.size > 0:
		e.dtype = tensor.Bytes
	case (e.kind == 'M' || e.kind == 'm') && e.size == 8:
		e.dtype, e.timeType = tensor.Int64, "datetime64"+parts[4]
		if e.kind == 'm' {
			e.timeType = "timedelta64" + parts[4]
		}
		e.caveat = "holds " + e.timeType + ", which is read as int64 counts of that unit"
	default:
		return e, unknownType(text)
	}
	return e, nil
}

// parseDataType parses a data_type of Zarr 3.
func parseDataType(t extension) (element, error) {
	var config struct {
		Length int `json:"length_bytes"`
		Scale  int `json:"scale_factor"`
		Unit   string
	}
	if err := t.settings(&config); err != nil {
		return element{}, err
	}
	if config.Scale > 1 {
		config.Unit = strconv.Itoa(config.Scale) + config.Unit
	}
	switch t.name {
	case "variable_length_bytes":
		return element{dtype: tensor.Bytes}, nil
	case "fixed_length_utf32":
		return parseNumPyType(fmt.Sprintf("<U%d", config.Length/4))
	case "null_terminated_bytes":
		return parseNumPyType(fmt.Sprintf("|S%d", config.Length))
	case "raw_bytes":
		return parseNumPyType(fmt.Sprintf("|V%d", config.Length))
	case "numpy.datetime64":
		return parseNumPyType("<M8[" + config.Unit + "]")
	case "numpy.timedelta64":
		return parseNumPyType("<m8[" + config.Unit + "]")
	}
	dtype, err := tensor.ParseDType(t.name)
	if err != nil || !dtype.Valid() {
		return element{}, unknownType(t.name)
	}
	return element{dtype: dtype, size: dtype.Size()}, nil
}

func unknownType(name string) error {
	return fmt.Errorf("its dtype, %.60q, is not one that Larder holds; save complex and structured values as an array for each part", name)
}

// parseFill returns the little-endian bytes of a fill value. Those of text and
// bytes are not padded, and none stands for zeros.
func (e element) parseFill(value json.RawMessage) ([]byte, error) {
	if isNull(value) || string(value) == "0" {
		return nil, nil
	}
	fill, err := e.parseValue(attributeText(value))
	if err != nil || e.size > 0 && len(fill) > e.size {
		return nil, fmt.Errorf("its fill_value, %.60s, does not fit %v", value, e.dtype)
	}
	return fill, nil
}

func (e element) parseValue(text string) ([]byte, error) {
	var value tensor.Tensor
	var err error
	switch {
	case e.kind == 'U':
		return binary.Append(nil, binary.LittleEndian, []rune(text))
	case e.dtype == tensor.String:
		return []byte(text), nil
	case e.dtype == tensor.Bytes:
		return base64.StdEncoding.DecodeString(text)
	case e.dtype == tensor.Bool:
		var b bool
		b, err = strconv.ParseBool(text)
		value = tensor.Scalar(b)
	case text == "NaT" && e.timeType != "":
		value = tensor.Scalar(int64(-1 << 63))
	case text == "NaN" && e.dtype == tensor.Float64:
		text = "0x7ff8000000000000" // Go's own NaN has another payload
		fallthrough
	case strings.HasPrefix(text, "0x"): // the bits of a float
		bits, err := strconv.ParseUint(text[2:], 16, 8*e.size)
		return binary.LittleEndian.AppendUint64(nil, bits)[:e.size], err
	default:
		value, err = parseNumber(text)
	}
	if err == nil {
		value, err = value.Convert(e.dtype)
	}
	return value.Bytes(), err
}

// parseNumber returns a scalar of a dtype that holds the number exactly.
func parseNumber(text string) (tensor.Tensor, error) {
	if n, err := strconv.ParseInt(text, 10, 64); err == nil {
		return tensor.Scalar(n), nil
	}
	if n, err := strconv.ParseUint(text, 10, 64); err == nil {
		return tensor.Scalar(n), nil
	}
	f, err := strconv.ParseFloat(text, 64)
	return tensor.Scalar(f), err
}

// fromFixed returns the vector that values of a fixed size make.
func (e element) fromFixed(data []byte) (tensor.Tensor, error) {
	if !e.dtype.IsVariable() {
		return tensor.FromBytes(e.dtype, data, len(data)/e.size)
	}
	var items []byte
	offsets := []int{0}
	for item := range slices.Chunk(data, e.size) {
		switch e.kind {
		case 'U':
			for i, end := 0, len(bytes.TrimRight(item, "\x00")); i < end; i += 4 {
				code := binary.LittleEndian.Uint32(item[i:])
				if !utf8.ValidRune(rune(code)) {
					return tensor.Tensor{}, fmt.Errorf("a string holds U+%04X, which UTF-8 cannot encode", code)
				}
				items = utf8.AppendRune(items, rune(code))
			}
		case 'S':
			items = append(items, bytes.TrimRight(item, "\x00")...)
		default:
			items = append(items, item...)
		}
		offsets = append(offsets, len(items))
	}
	return tensor.FromOffsets(e.dtype, items, offsets, len(offsets)-1)
}

// fromVariable returns the vector that values of their own lengths make.
func (e element) fromVariable(values []string) (tensor.Tensor, error) {
	offsets := make([]int, len(values)+1)
	for i, value := range values {
		offsets[i+1] = offsets[i] + len(value)
	}
	size := offsets[len(values)]
	if size > maxChunkSize { // a long fill value is held only once until now
		return tensor.Tensor{}, tooLarge("size of the strings in one read", size, maxChunkSize)
	}
	items := make([]byte, 0, size)
	for _, value := range values {
		items = append(items, value...)
	}
	return tensor.FromOffsets(e.dtype, items, offsets, len(values))
}

// splitValues parses a chunk of count values that have their own lengths: the
// count, and then each one's length and bytes.
func splitValues(chunk []byte, count int) ([]string, error) {
	if len(chunk)/4 <= count || int(binary.LittleEndian.Uint32(chunk)) != count {
		return nil, fmt.Errorf("it does not hold %d strings", count)
	}
	values, text, at := make([]string, count), string(chunk), 4
	for i := range values {
		if at > len(chunk)-4 || int(binary.LittleEndian.Uint32(chunk[at:])) > len(chunk)-at-4 {
			return nil, fmt.Errorf("it ends within string %d", i)
		}
		values[i] = text[at+4:][:binary.LittleEndian.Uint32(chunk[at:])]
		at += 4 + len(values[i])
	}
	if at < len(chunk) {
		return nil, fmt.Errorf("%d bytes follow its last string", len(chunk)-at)
	}
	return values, nil
}
