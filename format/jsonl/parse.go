package jsonl

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"unicode/utf8"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/kv"
)

// spaces is JSON's white space.
const spaces = " \t\r\n"

func isSpace(b byte) bool { return b == ' ' || b == '\t' || b == '\r' || b == '\n' }

// step is an object around a member.
type step struct {
	end  int  // where the object's name ends in the member's
	list bool // it is one of an array
}

// value is what one line holds for a field. It points into the line.
type value struct {
	present bool
	text    []byte       // a scalar, or arrays of them
	dtype   tensor.DType // if the line states it, and then the shape too
	shape   []int
}

// parser walks one line. It is JSON, but for the bare NaN and Infinity that
// Python writes and encoding/json refuses.
type parser struct {
	text   []byte
	at     int
	name   []byte
	steps  []step
	set    func(name []byte, steps []step, v value) error
	asText func(name []byte) bool // whether the caller wants a member's JSON as it is
}

func (p *parser) line() error {
	switch {
	case !utf8.Valid(p.text):
		return errors.New("the text is not UTF-8, as JSON must be")
	case string(p.text) == "{" || p.text[0] == '[':
		return errors.New("the file must have one whole JSON object on each line, or be one array of objects; `jq -c` converts other documents")
	case bytes.HasPrefix(p.text, []byte("```")):
		return errors.New("remove the Markdown code fence around the lines")
	}
	if err := p.fields(0); err != nil {
		return err
	}
	if p.peek(); p.at < len(p.text) {
		return p.expected("the end of the line")
	}
	return nil
}

func (p *parser) expected(what string) error {
	if p.at >= len(p.text) {
		return fmt.Errorf("the line ends where JSON needs %s, so it may be cut short", what)
	}
	return fmt.Errorf("JSON needs %s at byte %d, not %.20q", what, p.at+1, p.text[p.at:min(p.at+80, len(p.text))])
}

// peek returns the next byte after white space, or 0.
func (p *parser) peek() byte {
	for ; p.at < len(p.text); p.at++ {
		if b := p.text[p.at]; !isSpace(b) {
			return b
		}
	}
	return 0
}

func (p *parser) take(b byte) bool {
	if p.peek() != b {
		return false
	}
	p.at++
	return true
}

// list calls item for each entry between a pair of brackets.
func (p *parser) list(brackets string, depth int, item func() error) error {
	if depth > maxDepth {
		return &kv.LimitError{What: "nesting depth", Size: int64(depth), Limit: maxDepth}
	}
	if !p.take(brackets[0]) {
		return p.expected(brackets[:1])
	}
	for first := true; !p.take(brackets[1]); first = false {
		if !first && !p.take(',') {
			return p.expected("a comma or " + brackets[1:])
		}
		if err := item(); err != nil {
			return err
		}
	}
	return nil
}

// object calls member, which must read the value, for each key.
func (p *parser) object(depth int, member func(key []byte) error) error {
	return p.list("{}", depth, func() error {
		if p.peek() != '"' {
			return p.expected("a name in quotes")
		}
		token, err := p.scalar()
		if err != nil {
			return err
		}
		key, err := unquote(token)
		if err != nil {
			return err
		}
		if !p.take(':') {
			return p.expected("a colon")
		}
		return member(key)
	})
}

// fields gives each member of an object to its field.
func (p *parser) fields(depth int) error {
	prefix, around := len(p.name), len(p.steps)
	return p.object(depth, func(key []byte) (err error) {
		p.name, p.steps = append(p.name[:prefix], key...), p.steps[:around]
		if len(p.name) > format.MaxNameSize {
			return &kv.LimitError{What: "field name size", Size: int64(len(p.name)), Limit: format.MaxNameSize}
		}
		var v value
		if p.peek() == '{' {
			if v, err = p.typed(depth + 1); err != nil {
				return err
			}
		}
		if v.dtype == 0 && (p.peek() != '{' || p.asText(p.name)) {
			v.text, err = p.skip(depth + 1)
		} else if v.dtype == 0 {
			p.steps = append(p.steps, step{end: len(p.name)})
			p.name = append(p.name, '.')
			return p.fields(depth + 1)
		}
		if err != nil {
			return err
		}
		if v.dtype == 0 && isObjects(v.text) && !p.asText(p.name) {
			return p.columns(v.text, depth+1)
		}
		return p.set(p.name, p.steps, v)
	})
}

var errUntyped = errors.New("not a typed tensor")

// typed reads an object with just a dtype, a shape and data. It leaves any other unread.
func (p *parser) typed(depth int) (v value, err error) {
	start, keys := p.at, []string{"dtype", "shape", "data"}
	var parts [3][]byte
	err = p.object(depth, func(key []byte) (err error) {
		i := slices.Index(keys, string(key))
		if i < 0 || parts[i] != nil || p.peek() == '{' {
			return errUntyped
		}
		parts[i], err = p.skip(depth + 1)
		return err
	})
	if err != nil && !errors.Is(err, errUntyped) {
		return v, err
	}
	if err == nil && parts[1] != nil && parts[2] != nil {
		v.dtype, _ = tensor.ParseDType(string(bytes.Trim(parts[0], `"`)))
	}
	if v.dtype == 0 {
		p.at = start
		return value{}, nil
	}
	v.text = parts[2]
	_, err = elements(parts[1], func(token []byte) error {
		d, err := strconv.Atoi(string(token))
		if v.shape = append(v.shape, d); err != nil || d < 0 || len(v.shape) > tensor.MaxRank {
			return fmt.Errorf("field %.80q: %.80s is no shape", p.name, parts[1])
		}
		return nil
	})
	return v, err
}

// skip returns the text of the next value.
func (p *parser) skip(depth int) (text []byte, err error) {
	inner := func() error {
		_, err := p.skip(depth + 1)
		return err
	}
	b := p.peek()
	start := p.at
	switch b {
	case '{':
		err = p.object(depth, func([]byte) error { return inner() })
	case '[':
		err = p.list("[]", depth, inner)
	default:
		_, err = p.scalar()
	}
	return p.text[start:p.at], err
}

// scalar returns the text of a string with its quotes, a number or a word.
func (p *parser) scalar() ([]byte, error) {
	quoted := p.take('"')
	start := p.at
	if quoted {
		for ; p.at < len(p.text); p.at++ {
			if b := p.text[p.at]; b == '"' {
				p.at++
				return p.text[start-1 : p.at], nil
			} else if b == '\\' {
				p.at++
			}
		}
		p.at = len(p.text)
		return nil, p.expected("a closing quote")
	}
	for p.at < len(p.text) && !endsToken[p.text[p.at]] {
		p.at++
	}
	switch token := p.text[start:p.at]; string(token) {
	case "true", "false", "null", "NaN", "Infinity", "-Infinity":
		return token, nil
	default:
		if isNumber(token) {
			return token, nil
		}
	}
	p.at = start
	return nil, p.expected("a value")
}

var endsToken = [256]bool{',': true, ']': true, '}': true, ' ': true, '\t': true, '\r': true, '\n': true}

func isNumber(s []byte) bool {
	digits := func() int {
		n := 0
		for n < len(s) && s[n]-'0' <= 9 {
			n++
		}
		s = s[n:]
		return n
	}
	take := func(a, b byte) bool {
		ok := len(s) > 0 && (s[0] == a || s[0] == b)
		if ok {
			s = s[1:]
		}
		return ok
	}
	take('-', '-')
	if !take('0', '0') && digits() == 0 || take('.', '.') && digits() == 0 {
		return false
	}
	if take('e', 'E') {
		if take('+', '-'); digits() == 0 {
			return false
		}
	}
	return len(s) == 0
}
