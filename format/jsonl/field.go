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
	"github.com/larderdb/larder/internal/files/nested"
	"github.com/larderdb/larder/internal/files/tensorjson"
	"github.com/larderdb/larder/kv"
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

func (e *evidence) add(token []byte, line int) {
	note := func(t trait, has bool) {
		if has && e[t] == 0 {
			e[t] = line
		}
	}
	switch token[0] {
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

// field is one member of the lines.
type field struct {
	nested.Column
	outer   []string     // the names of the objects around it, innermost first
	asked   tensor.DType // by the caller
	certain bool         // it is sure to be read
	value   value        // on the current line
	cell    nested.Cell

	// What the survey has found.
	seen   evidence
	stated tensor.DType // by typed values
	most   int          // elements on one line
	deep   bool         // the rank is certain: there has been more than empty arrays and nulls
	open   bool
	opaque bool  // a tensor cannot hold it, so the caller gets its JSON text
	err    error // why it cannot be read
}

// observe widens the field to hold the value on a line.
func (f *field) observe(v value, line int) error {
	o, err := elements(v.text, func(token []byte) error {
		if v.dtype == 0 {
			f.seen.add(token, line)
		}
		return nil
	})
	if f.asked == tensor.String && (v.text[0] == '[' || v.text[0] == '{') && (err != nil || o.uneven || len(o.nulls) > 0) {
		f.opaque = true
	}
	if f.opaque && v.text[0] != 'n' {
		return nil
	} else if err != nil {
		return err
	}
	if v.dtype != 0 {
		if n, err := tensor.Count(v.shape); err != nil || n != o.values || len(o.nulls) > 0 {
			return fmt.Errorf("its %d elements do not fill the shape %v", o.values, v.shape)
		}
		f.open = f.open || f.stated != 0 && f.stated != v.dtype
		o.shape, f.stated = v.shape, v.dtype
	}
	for _, depth := range o.nulls {
		f.AddNulls(depth)
	}
	if len(o.nulls) > 0 {
		if f.NullRows++; f.NullRows == 1 {
			f.FirstNull = fmt.Sprintf("line %d", line)
		}
	}
	f.Uneven, f.most = f.Uneven || o.uneven && v.dtype == 0, max(f.most, o.values)
	return f.widen(o.shape, o.values > 0 || v.dtype != 0, v.dtype != 0)
}

func (f *field) widen(shape []int, deep, typed bool) error {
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

// settle gives the field its dtype and shape once every line has been observed.
func (f *field) settle() error {
	dtype, err := f.seen.dtype()
	switch {
	case f.opaque:
		f.DType, f.Shape, f.Uneven = tensor.String, nil, false
		f.Nulls = slices.DeleteFunc(slices.Clone(f.Nulls), func(depth int) bool { return depth > 0 })
	case f.open && !f.IsPlain():
		return fmt.Errorf("field %.80q has no one dtype and rank, so it can have no nulls or uneven arrays; leave it out with --fields", f.Name)
	case f.open:
		f.DType, f.Shape = 0, nil
	case f.asked != 0 || f.stated != 0:
		f.DType = cmp.Or(f.asked, f.stated)
	case err != nil:
		return fmt.Errorf("field %.80q: %w; correct it, choose a type with --dtype %.80q, or leave it out with --fields", f.Name, err, f.Name+"=string")
	default:
		f.DType, f.Vacant = cmp.Or(dtype, tensor.Float64), dtype == 0
	}
	for _, depth := range f.Nulls {
		if depth < len(f.Shape) {
			f.Shape[depth] = format.Ragged // a null is an empty array
		}
	}
	if size := int64(f.most) * int64(f.DType.Size()); size > maxLineSize {
		return fmt.Errorf("field %.80q: %w", f.Name, &kv.LimitError{What: "value size", Size: size, Limit: maxLineSize})
	}
	return nil
}

// put sets the field and its companions from a line's value.
func (f *field) put(v value, sample format.Sample) (err error) {
	f.cell.Reset(&f.Column)
	switch {
	case f.opaque && v.text[0] != 'n':
		f.cell.Data = append(f.cell.Data, v.text...)
		f.cell.EndItem()
	case f.IsPlain():
		sample[f.Name], err = f.tensor(v)
		return err
	case v.dtype != 0 && len(v.shape) == len(f.Shape):
		_, err = elements(v.text, func(token []byte) error { return f.append(f.DType, token) })
		f.cell.Lists(0, v.shape)
	default:
		err = f.gather(v.text)
	}
	if err = cmp.Or(err, f.cell.Finish()); err != nil {
		return err
	}
	return f.Put(&f.cell, sample)
}

// gather fills the cell from a value that may have nulls and uneven arrays.
func (f *field) gather(text []byte) error {
	return walk(text, func(depth, length int) error {
		if depth >= len(f.Shape) {
			return errDepth
		}
		f.cell.List(depth, length)
		return nil
	}, func(depth int, token []byte) error {
		switch {
		case token[0] == 'n' && depth <= len(f.Shape):
			f.cell.Null(depth)
			return nil
		case depth != len(f.Shape):
			return errDepth
		}
		return f.append(f.DType, token)
	})
}

// tensor returns the value of a field that has no companions.
func (f *field) tensor(v value) (tensor.Tensor, error) {
	dtype := cmp.Or(f.DType, f.asked, v.dtype)
	if dtype == 0 {
		return tensor.Tensor{}, errors.New("it states no dtype, as it must where those of other lines differ")
	}
	o, err := elements(v.text, func(token []byte) error { return f.append(dtype, token) })
	switch {
	case err != nil:
		return tensor.Tensor{}, err
	case v.dtype != 0:
		o.shape = v.shape
	case o.uneven:
		return tensor.Tensor{}, errUneven
	}
	for len(o.shape) < len(f.Shape) { // the arrays inside an empty one
		o.shape = append(o.shape, max(f.Shape[len(o.shape)], 0))
	}
	t, err := f.cell.Tensor(dtype, o.shape)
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
		f.cell.Data = append(f.cell.Data, token...)
	case tensor.Bytes:
		f.cell.Data, err = base64.StdEncoding.AppendDecode(f.cell.Data, token)
	default:
		f.cell.Data, err = tensorjson.ParseNumber(f.cell.Data, dtype, token)
		return err
	}
	f.cell.EndItem()
	return err
}
