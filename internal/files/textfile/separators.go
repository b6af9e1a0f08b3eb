package textfile

import (
	"fmt"
	"strings"
	"unicode"
)

// CheckDelimiter returns an error unless d can part a table's cells, or is zero.
func CheckDelimiter(d rune) error {
	if d < 0 || d > unicode.MaxASCII || strings.ContainsRune("\"\r\n", d) {
		return fmt.Errorf("%q is not an ASCII character other than a quote or a line end", d)
	}
	return nil
}

// CheckDecimal returns an error unless d is a decimal mark, or zero.
func CheckDecimal(d rune) error {
	if d != 0 && d != '.' && d != ',' {
		return fmt.Errorf("%q is neither a point nor a comma", d)
	}
	return nil
}
