package npy

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/larderdb/larder/kv"
)

// A header is a Python literal. Its values are parsed to nil, bool, int, string,
// tuple, list or dict, and never evaluated.
type (
	tuple []any
	list  []any
	dict  map[string]any
)

type parser struct {
	text string
	pos  int
}

var numpyInteger = regexp.MustCompile(`^(np|numpy)\.u?(int|long)[0-9a-z]*\(`)

func parseLiteral(text string) (any, error) {
	p := parser{text: text}
	v, err := p.value(0)
	if p.skipSpace(); err == nil && p.pos < len(text) {
		err = p.unexpected()
	}
	return v, err
}

func (p *parser) unexpected() error {
	return fmt.Errorf("unexpected %.12q at character %d", p.text[p.pos:], p.pos)
}

func (p *parser) skipSpace() {
	p.pos = len(p.text) - len(strings.TrimLeft(p.text[p.pos:], " \t\r\n\x00"))
}

// take consumes a token if it comes next.
func (p *parser) take(token string) bool {
	p.skipSpace()
	found := strings.HasPrefix(p.text[p.pos:], token)
	if found {
		p.pos += len(token)
	}
	return found
}

func (p *parser) value(depth int) (any, error) {
	if depth > maxDepth {
		return nil, &kv.LimitError{What: "nesting depth", Size: int64(depth), Limit: maxDepth}
	}
	var items []any
	item := func() error {
		v, err := p.value(depth + 1)
		items = append(items, v)
		return err
	}
	switch {
	case p.take("True"):
		return true, nil
	case p.take("False"):
		return false, nil
	case p.take("None"):
		return nil, nil
	case p.take("'"), p.take("u'"), p.take("b'"), p.take(`"`), p.take(`u"`), p.take(`b"`):
		return p.quoted(p.text[p.pos-1])
	case p.take("("):
		err := p.sequence(")", item)
		return tuple(items), err
	case p.take("["):
		err := p.sequence("]", item)
		return list(items), err
	case p.take("{"):
		return p.dict(depth)
	}
	rest := p.text[p.pos:]
	// NumPy 2 writes the lengths of a shape that was given as its own scalars like this.
	if call := numpyInteger.FindString(rest); call != "" {
		p.pos += len(call)
		n, err := p.value(depth + 1)
		if err == nil && !p.take(")") {
			err = p.unexpected()
		}
		return n, err
	}
	digits := rest[:len(rest)-len(strings.TrimLeft(rest, "-0123456789"))]
	n, err := strconv.Atoi(digits)
	if err != nil {
		return nil, p.unexpected()
	}
	p.pos += len(digits)
	p.take("L") // Python 2's long
	return n, nil
}

func (p *parser) dict(depth int) (dict, error) {
	d := dict{}
	return d, p.sequence("}", func() error {
		key, err := p.value(depth + 1)
		if err != nil {
			return err
		}
		name, ok := key.(string)
		if !ok || !p.take(":") {
			return p.unexpected()
		}
		d[name], err = p.value(depth + 1)
		return err
	})
}

func (p *parser) sequence(end string, item func() error) error {
	for !p.take(end) {
		if err := item(); err != nil {
			return err
		}
		if p.take(end) {
			break
		}
		if !p.take(",") {
			return p.unexpected()
		}
	}
	return nil
}

func (p *parser) quoted(quote byte) (string, error) {
	var s []byte
	for rest := p.text[p.pos:]; ; p.pos = len(p.text) - len(rest) {
		if rest != "" && rest[0] == quote {
			p.pos++
			return string(s), nil
		}
		r, _, tail, err := strconv.UnquoteChar(rest, quote)
		if err != nil {
			return "", p.unexpected()
		}
		s, rest = utf8.AppendRune(s, r), tail
	}
}
