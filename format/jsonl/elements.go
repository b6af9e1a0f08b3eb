package jsonl

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/larderdb/larder/format"
)

// unquote returns the text of a string token.
func unquote(token []byte) ([]byte, error) {
	if bytes.IndexByte(token, '\\') < 0 {
		return token[1 : len(token)-1], nil
	}
	var text string
	if err := json.Unmarshal(token, &text); err != nil {
		return nil, err
	}
	// encoding/json puts U+FFFD for half of a surrogate pair, and says nothing.
	if n := bytes.Count([]byte(text), []byte("\ufffd")); n > 0 && n > bytes.Count(token, []byte("\ufffd"))+bytes.Count(bytes.ToLower(token), []byte(`\ufffd`)) {
		return nil, fmt.Errorf("the text %.40q has half of a surrogate pair, which UTF-8 cannot hold", text)
	}
	return []byte(text), nil
}

var (
	null      = []byte("null")
	errDepth  = errors.New("its arrays differ in depth, but a tensor's rows are alike")
	errUneven = errors.New("its arrays differ in length, but a tensor's rows are alike")
)

// walk calls scalar for each scalar of nested arrays, nulls too, and list at the end of
// each array. Their depth is the number of arrays around them.
func walk(text []byte, list func(depth, length int) error, scalar func(depth int, token []byte) error) error {
	p := parser{text: text}
	var level func(depth int) error
	level = func(depth int) error {
		if b := p.peek(); b == '{' {
			return errors.New("no tensor holds objects in such a place")
		} else if b != '[' {
			token, err := p.scalar()
			if err != nil {
				return err
			}
			return scalar(depth, token)
		}
		n := 0
		if err := p.list("[]", depth, func() error { n++; return level(depth + 1) }); err != nil {
			return err
		}
		return list(depth, n)
	}
	return level(0)
}

// outline is the form of one value.
type outline struct {
	shape  []int // the length of the arrays at each depth, or Ragged if they differ
	nulls  []int // the depths that have a null
	values int   // how many scalars are not null
	uneven bool  // the lengths differ, if a null is an empty array
}

// elements calls fn for each scalar of nested arrays that is not null, and returns their form.
func elements(text []byte, fn func(token []byte) error) (o outline, err error) {
	const unseen = -2
	rank := unseen
	err = walk(text, func(depth, length int) error {
		for len(o.shape) <= depth {
			o.shape = append(o.shape, unseen)
		}
		if o.shape[depth] != unseen && o.shape[depth] != length {
			length, o.uneven = format.Ragged, true
		}
		o.shape[depth] = length
		return nil
	}, func(depth int, token []byte) error {
		if token[0] == 'n' {
			if !slices.Contains(o.nulls, depth) {
				o.nulls = append(o.nulls, depth)
			}
			return nil
		}
		if rank != unseen && rank != depth {
			return errDepth
		}
		rank = depth
		o.values++
		return fn(token)
	})
	if err == nil && rank != unseen && rank != len(o.shape) {
		err = errDepth
	}
	for _, depth := range o.nulls {
		o.uneven = o.uneven || depth < len(o.shape) && o.shape[depth] != 0
	}
	return o, err
}

// isHollow reports whether a value has nothing but arrays and nulls.
func isHollow(text []byte) bool { return len(bytes.Trim(text, "[],nul"+spaces)) == 0 }
