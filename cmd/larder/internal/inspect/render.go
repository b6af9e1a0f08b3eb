package inspect

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/dataset/episodes"
	"github.com/larderdb/larder/internal/files/tensorjson"
	"github.com/larderdb/larder/internal/sys/printable"
	"github.com/larderdb/larder/reader"
)

// RecordJSON returns a record as one line of JSON, with its fields in the order of
// names. A position's scalars also stand by their own names.
func (l *Legend) RecordJSON(record reader.Record, names []string) (out []byte, err error) {
	out = tensorjson.AppendString([]byte(`{"key":`), []byte(record.Key))
	if !utf8.ValidString(record.Key) {
		out = fmt.Appendf(out, `,"key_base64":%q`, base64.StdEncoding.EncodeToString([]byte(record.Key)))
	}
	out = append(out, `,"fields":{`...)
	for i, name := range names {
		if i > 0 {
			out = append(out, ',')
		}
		t := record.Sample[name]
		shape := strings.ReplaceAll(fmt.Sprint(t.Shape()), " ", ",")
		out = fmt.Appendf(tensorjson.AppendString(out, []byte(name)), `:{"dtype":"%v","shape":%s,"data":`, t.DType(), shape)
		if out, err = tensorjson.AppendData(out, t); err != nil {
			return nil, fmt.Errorf("field %q: %w", name, err)
		}
		out = append(out, '}')
	}
	out = append(out, '}')
	if l.Kind == episodes.Games {
		out = append(out, `,"scalars":{`...)
		for _, field := range names {
			for i, name := range l.Components(field) {
				if out[len(out)-1] != '{' {
					out = append(out, ',')
				}
				out = append(tensorjson.AppendString(out, []byte(name)), ':')
				out = tensorjson.AppendElement(out, tensor.Float32, record.Sample[field].Bytes()[4*i:])
			}
		}
		out = append(out, '}')
	}
	return append(out, '}'), nil
}

// TypeOf returns a field's dtype and shape, as in "uint8[28 28]".
func TypeOf(f format.Field) string {
	if f.IsOpen() {
		return "any"
	}
	return f.DType.String() + strings.TrimPrefix(fmt.Sprint(f.Shape), "[]")
}

// How much of a tensor Lines shows.
const (
	mostLines   = 32
	mostColumns = 32
	mostText    = 2000
)

// Lines returns a tensor's values for people to read: a line for each run along
// the last axis, with "..." where a large one is cut short.
func Lines(t tensor.Tensor) (lines []string) {
	if t.Len() == 0 {
		return nil
	}
	if t.DType() == tensor.Bytes && t.Len() == 1 && !utf8.Valid(t.Item(0)) {
		data := t.Item(0)
		lines = strings.Split(strings.TrimSpace(hex.Dump(data[:min(len(data), 16*mostLines)])), "\n")
		if len(data) > 16*mostLines {
			lines = append(lines, fmt.Sprintf("... %d bytes in all", len(data)))
		}
		return lines
	}
	columns, width := 1, 0
	if shape := t.Shape(); len(shape) > 0 {
		columns = shape[len(shape)-1]
	}
	rows := make([][]string, min(t.Len()/columns, mostLines))
	for r := range rows {
		for c := range min(columns, mostColumns) {
			cell := element(t, r*columns+c)
			if rows[r] = append(rows[r], cell); len(rows) > 1 && !t.DType().IsVariable() {
				width = max(width, len(cell))
			}
		}
	}
	for _, row := range rows {
		for c, cell := range row {
			row[c] = fmt.Sprintf("%*s", width, cell)
		}
		if columns > mostColumns {
			row = append(row, "...")
		}
		lines = append(lines, strings.Join(row, " "))
	}
	if len(rows) < t.Len()/columns {
		lines = append(lines, "...")
	}
	return lines
}

func element(t tensor.Tensor, i int) string {
	d := t.DType()
	if !d.IsVariable() {
		return string(tensorjson.AppendNumber(nil, d, t.Bytes()[i*d.Size():]))
	}
	item := t.Item(i)
	if len(item) > mostText {
		return strconv.Quote(string(item[:mostText])) + "..."
	}
	return strconv.Quote(string(item))
}

// JSON returns v as indented JSON that is safe for a terminal.
func JSON(v any) ([]byte, error) {
	var plain, out bytes.Buffer
	enc := json.NewEncoder(&plain)
	enc.SetEscapeHTML(false)
	enc.SetIndent("", "  ")
	if err := enc.Encode(v); err != nil {
		return nil, err
	}
	// The encoder leaves the C1 controls and the bidirectional overrides as they are.
	for _, r := range plain.String() {
		if r > '~' && printable.String(string(r)) != string(r) {
			fmt.Fprintf(&out, `\u%04x`, r)
		} else {
			out.WriteRune(r)
		}
	}
	return out.Bytes(), nil
}
