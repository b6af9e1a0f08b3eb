package reader

import (
	"fmt"
	"regexp"
	"strings"
)

// Condition tests a field that holds one value in each record: a number, a bool
// or a text. [Where] and [ParseCondition] make one, and a [Filter] applies it.
type Condition struct {
	// Field is the field's name.
	Field string `json:"field"`
	// Op is one of = != < <= > >=, which take one value, or "in" or "not in".
	Op string `json:"op"`
	// Values are read as the field's dtype, so "0.1" equals a float32's 0.1.
	Values []string `json:"values"`
}

// Where returns a condition, as in Where("label", ">=", 3) or
// Where("lang", "in", "en", "fr").
func Where[T any](field, op string, values ...T) Condition {
	c := Condition{Field: field, Op: op, Values: make([]string, len(values))}
	for i, value := range values {
		if raw, ok := any(value).([]byte); ok {
			c.Values[i] = string(raw)
		} else {
			c.Values[i] = fmt.Sprint(value)
		}
	}
	return c
}

// conditionSyntax is a name, an operator and a value. Either side may be in
// quotes, and a bare value cannot start like an operator, so that "a=>1" is refused.
var conditionSyntax = regexp.MustCompile(`(?s)^\s*("[^"]*"|'[^']*'|[^=!<>\s][^=!<>]*?)\s*(==?|!=|<=?|>=?)\s*([^=<>\s].*?)\s*$`)

// ParseCondition reads a condition such as "label>=3" or "lang = en". A name or
// a value that has an operator in it or spaces at its ends, or is empty, goes in
// single or double quotes.
func ParseCondition(text string) (Condition, error) {
	match := conditionSyntax.FindStringSubmatch(text)
	if match == nil {
		return Condition{}, fmt.Errorf("condition %.200q is not a field, one of = != < <= > >=, and a value, as in label>=3", text)
	}
	return Condition{Field: unquote(match[1]), Op: match[2], Values: []string{unquote(match[3])}}, nil
}

func unquote(s string) string {
	if len(s) >= 2 && s[0] == s[len(s)-1] && (s[0] == '"' || s[0] == '\'') {
		return s[1 : len(s)-1]
	}
	return s
}

// String returns the condition as in "label >= 3".
func (c Condition) String() string {
	return c.Field + " " + c.Op + " " + strings.Join(c.Values, ", ")
}
