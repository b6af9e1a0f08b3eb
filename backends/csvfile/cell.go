package csvfile

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/larderdb/larder/internal/sys/printable"
)

// A cell is the bytes themselves, unless it starts with one of these.
const (
	literalPrefix = "'"        // text that would otherwise be misread or run
	escapedPrefix = "escaped:" // text with \n, \r, \t and \\ written so
	base64Prefix  = "base64:"  // anything else
)

var (
	strictBase64 = base64.StdEncoding.Strict()
	escaper      = strings.NewReplacer("\n", `\n`, "\r", `\r`, "\t", `\t`, `\`, `\\`)
)

// appendCell appends b as one CSV cell with no control character in it.
func appendCell(dst, b []byte) []byte {
	text, breaks := classify(b)
	if !text {
		return strictBase64.AppendEncode(append(dst, base64Prefix...), b)
	}
	cell := string(b)
	if breaks {
		cell = escapedPrefix + escaper.Replace(cell)
	} else if hasPrefix(b) || printable.IsFormula(cell) {
		cell = literalPrefix + cell
	}
	// Editors trim spaces, and in some locales spreadsheets split at semicolons.
	if !strings.ContainsAny(cell, `",;`) && strings.TrimSpace(cell) == cell {
		return append(dst, cell...)
	}
	return append(append(append(dst, '"'), strings.ReplaceAll(cell, `"`, `""`)...), '"')
}

// classify reports whether b is text that is safe to show, and whether it has
// line breaks or tabs.
func classify(b []byte) (text, breaks bool) {
	for len(b) > 0 {
		r, n := utf8.DecodeRune(b)
		switch {
		case r == '\n' || r == '\r' || r == '\t':
			breaks = true
		case r >= ' ' && r <= '~':
		case r == utf8.RuneError && n == 1 || printable.IsControl(r):
			return false, false
		}
		b = b[n:]
	}
	return true, breaks
}

func hasPrefix(b []byte) bool {
	return bytes.HasPrefix(b, []byte(literalPrefix)) || bytes.HasPrefix(b, []byte(escapedPrefix)) || bytes.HasPrefix(b, []byte(base64Prefix))
}

// appendDecoded appends the bytes that a cell stands for.
func appendDecoded(dst, cell []byte) ([]byte, error) {
	if rest, ok := bytes.CutPrefix(cell, []byte(base64Prefix)); ok {
		return strictBase64.AppendDecode(dst, rest)
	}
	rest, ok := bytes.CutPrefix(cell, []byte(escapedPrefix))
	if !ok {
		return append(dst, bytes.TrimPrefix(cell, []byte(literalPrefix))...), nil
	}
	for {
		before, after, found := bytes.Cut(rest, []byte(`\`))
		if dst = append(dst, before...); !found {
			return dst, nil
		}
		if len(after) == 0 {
			return dst, errors.New("it ends with a lone backslash")
		}
		i := strings.IndexByte(`nrt\`, after[0])
		if i < 0 {
			return dst, fmt.Errorf("unknown escape %q", []byte{'\\', after[0]})
		}
		dst, rest = append(dst, "\n\r\t\\"[i]), after[1:]
	}
}

// cutCell splits the first cell off a line, and takes off its quotes. rest is nil
// after the last cell.
func cutCell(line []byte) (cell, rest []byte, err error) {
	if len(line) == 0 || line[0] != '"' {
		cell, rest, _ = bytes.Cut(line, []byte(","))
		return cell, rest, nil
	}
	for at, doubled := 1, false; ; at, doubled = at+1, true {
		i := bytes.IndexByte(line[at:], '"')
		if i < 0 {
			return nil, nil, errors.New("a quote is not closed on its line")
		}
		if at += i + 1; at < len(line) && line[at] == '"' {
			continue
		}
		if cell = line[1 : at-1]; doubled {
			cell = bytes.ReplaceAll(cell, []byte(`""`), []byte(`"`))
		}
		switch {
		case at == len(line):
			return cell, nil, nil
		case line[at] == ',':
			return cell, line[at+1:], nil
		}
		return nil, nil, errors.New("text follows a closing quote")
	}
}
