package jsonl

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/files/table"
	"github.com/larderdb/larder/internal/files/tensorjson"
)

// trait is something about a JSON scalar that bears on the dtype.
type trait int

const (
	isBool trait = iota
	isText
	isSpelled // "NaN" and the like, which are floats unless they stand among text
	isInteger
	isFloat
	isNegative
	isUnsigned // past int64
	isHuge     // past 64 bits
	isInexact  // an integer that float64 would round
	traits
)

// evidence holds the first line on which each trait was seen, or 0.
type evidence [traits]int

func (e *evidence) add(token []byte, line int) error {
	note := func(t trait, has bool) {
		if has && e[t] == 0 {
			e[t] = line
		}
	}
	switch token[0] {
	case 'n':
		return errors.New("it holds a null, which no tensor can")
	case 't', 'f':
		note(isBool, true)
	case '"':
		spelled := tensorjson.IsNonFinite(token[1 : len(token)-1])
		note(isSpelled, spelled)
		note(isText, !spelled)
	default:
		if bytes.ContainsAny(token, ".eENI") {
			note(isFloat, true)
			break
		}
		note(isInteger, true)
		note(isNegative, token[0] == '-')
		if len(token) > 15 {
			_, signed := strconv.ParseInt(string(token), 10, 64)
			_, unsigned := strconv.ParseUint(string(token), 10, 64)
			f, _ := strconv.ParseFloat(string(token), 64)
			note(isUnsigned, signed != nil)
			note(isHuge, signed != nil && unsigned != nil)
			note(isInexact, strconv.FormatFloat(f, 'f', 0, 64) != string(token))
		}
	}
	return nil
}

// dtype returns the type that holds all that was seen, or 0 if nothing was.
func (e *evidence) dtype() (tensor.DType, error) {
	number := cmp.Or(e[isInteger], e[isFloat])
	if e[isFloat] != 0 {
		number = min(number, e[isFloat])
	}
	float := cmp.Or(e[isFloat], e[isSpelled])
	switch {
	case e[isText] != 0 && number != 0:
		return 0, fmt.Errorf("it has text on line %d and a number on line %d", e[isText], number)
	case e[isBool] != 0 && cmp.Or(number, e[isText], float) != 0:
		return 0, fmt.Errorf("it has true or false on line %d and something else on line %d", e[isBool], cmp.Or(number, e[isText], float))
	case e[isBool] != 0:
		return tensor.Bool, nil
	case e[isText] != 0:
		return tensor.String, nil
	case float != 0 && e[isInexact] != 0:
		return 0, fmt.Errorf("the integer on line %d would lose digits beside the float on line %d", e[isInexact], float)
	case float != 0:
		return tensor.Float64, nil
	case e[isHuge] != 0 || e[isUnsigned] != 0 && e[isNegative] != 0:
		return tensor.String, nil
	case e[isUnsigned] != 0:
		return tensor.Uint64, nil
	case number != 0:
		return tensor.Int64, nil
	}
	return 0, nil
}

// field is one member of every line.
type field struct {
	format.Field
	asked tensor.DType // by the caller
	value value
	buf   table.Buffer

	seen   evidence
	stated tensor.DType // by typed values
	lines  int
	deep   bool // the rank is certain: the shape is not only that of empty arrays
	open   bool
	opaque bool // a tensor cannot hold it, so the caller gets its JSON text
}

var errMissing = errors.New("it is missing")

// observe widens the field to hold the value on a line.
func (f *field) observe(line int) error {
	v := f.value
	if !v.present {
		return errMissing
	}
	count := 0
	shape, err := elements(v.text, func(token []byte) error {
		if count++; v.dtype != 0 && token[0] != 'n' {
			return nil
		}
		return f.seen.add(token, line)
	})
	if f.asked == tensor.String && err != nil && (v.text[0] == '[' || v.text[0] == '{') {
		f.opaque = true
	}
	if f.opaque && string(v.text) != "null" {
		return nil
	} else if err != nil {
		return err
	}
	if v.dtype != 0 {
		if n, err := tensor.Count(v.shape); err != nil || n != count {
			return fmt.Errorf("its %d elements do not fill the shape %v", count, v.shape)
		}
		shape, f.open = v.shape, f.open || f.stated != 0 && f.stated != v.dtype
		f.stated = v.dtype
	}
	return f.widen(shape, count > 0 || v.dtype != 0, v.dtype != 0)
}

func (f *field) widen(shape []int, deep, typed bool) error {
	if f.lines++; f.lines == 1 {
		f.Shape, f.deep = slices.Clone(shape), deep
		return nil
	}
	if len(shape) > len(f.Shape) && f.deep || len(shape) < len(f.Shape) && deep {
		if f.open = typed; !typed {
			return fmt.Errorf("its arrays are %d deep, but %d deep on earlier lines", len(shape), len(f.Shape))
		}
		return nil
	}
	f.deep = f.deep || deep
	for i, d := range shape {
		if i == len(f.Shape) {
			f.Shape = append(f.Shape, d)
		} else if f.Shape[i] != d {
			f.Shape[i] = format.Ragged
		}
	}
	return nil
}

func (f *field) settle() error {
	dtype, err := f.seen.dtype()
	switch {
	case f.opaque:
		f.DType, f.Shape = tensor.String, nil
	case f.open:
		f.DType, f.Shape = 0, nil
	case f.asked != 0 || f.stated != 0:
		f.DType = cmp.Or(f.asked, f.stated)
	case err != nil:
		return fmt.Errorf("field %.80q: %w; correct it, choose a type with --dtype %.80q, or leave it out with --fields", f.Name, err, f.Name+"=string")
	default:
		f.DType = cmp.Or(dtype, tensor.Float64)
	}
	return nil
}

// tensor returns the value on the current line.
func (f *field) tensor() (tensor.Tensor, error) {
	v := f.value
	if !v.present {
		return tensor.Tensor{}, errMissing
	} else if f.opaque {
		return tensor.Text(string(v.text)), nil
	}
	dtype := cmp.Or(f.DType, f.asked, v.dtype)
	if dtype == 0 {
		return tensor.Tensor{}, errors.New("it states no dtype, as it must where those of other lines differ")
	}
	f.buf.Reset()
	shape, err := elements(v.text, func(token []byte) error { return f.append(dtype, token) })
	if err != nil {
		return tensor.Tensor{}, err
	}
	if v.dtype != 0 {
		shape = v.shape
	}
	for len(shape) < len(f.Shape) { // the arrays inside an empty one
		shape = append(shape, max(f.Shape[len(shape)], 0))
	}
	t, err := f.buf.Tensor(dtype, shape)
	if err != nil {
		return t, err
	}
	return t, f.Check(t)
}

func (f *field) append(dtype tensor.DType, token []byte) (err error) {
	if token[0] == '"' {
		if token, err = unquote(token); err != nil {
			return err
		}
	}
	switch dtype {
	case tensor.String:
		f.buf.Data = append(f.buf.Data, token...)
	case tensor.Bytes:
		f.buf.Data, err = base64.StdEncoding.AppendDecode(f.buf.Data, token)
	default:
		f.buf.Data, err = tensorjson.ParseNumber(f.buf.Data, dtype, token)
		return err
	}
	f.buf.EndItem()
	return err
}
