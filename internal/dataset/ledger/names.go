package ledger

import (
	"fmt"
	"strconv"
	"strings"
)

// Dir is the directory, in a folder of shards, that holds the ledger's files.
const Dir = ".ledger"

// FileName returns the name in Dir of the ledger with a number.
func FileName(number int) string { return fmt.Sprintf("%09d", number) }

// ParseFileName is the inverse of FileName.
func ParseFileName(name string) (number int, ok bool) {
	number, err := strconv.Atoi(name)
	return number, err == nil && number > 0 && name == FileName(number)
}

// Newest returns the highest number among the entries of Dir, or 0 if none is a ledger.
func Newest(names []string) int {
	newest := 0
	for _, name := range names {
		if number, ok := ParseFileName(name); ok {
			newest = max(newest, number)
		}
	}
	return newest
}

// TokenSize is the number of hexadecimal digits in an edit's token.
const TokenSize = 12

// tokenMark comes before the token in an output's name. It starts with a dot, as an
// extension does, so that the output sorts where the shard that it is named after did.
const tokenMark = ".e"

// mixedMark comes before the tokenMark if an output has records of several writers.
const mixedMark = ".mixed"

// OutputStem returns how the name of an edit's output starts. The stem is that of one
// of its inputs: WRITER-SERIAL, or else the name without its extension.
func OutputStem(stem, token string, mixed bool) string {
	if mixed {
		stem += mixedMark
	}
	return stem + tokenMark + token
}

// IsMixed reports whether a shard is named as an output that has records of several
// writers. Only its [Lineage] tells which are whose.
func IsMixed(name string) bool {
	_, token, ok := ParseOutput(name)
	return ok && strings.Contains(name, mixedMark+tokenMark+token)
}

// ParseOutput returns the stem and token of the OutputStem that a shard's name starts with.
func ParseOutput(name string) (stem, token string, ok bool) {
	i := strings.LastIndex(name, tokenMark)
	end := i + len(tokenMark) + TokenSize
	if i < 1 || end > len(name) {
		return "", "", false
	}
	token = name[i+len(tokenMark) : end]
	if !isToken(token) || end < len(name) && name[end] != '.' && name[end] != '-' {
		return "", "", false
	}
	return strings.TrimSuffix(name[:i], mixedMark), token, true
}

// IsOutput reports whether a shard is named as the output of an edit.
func IsOutput(name string) bool {
	_, _, ok := ParseOutput(name)
	return ok
}

func isToken(s string) bool {
	return len(s) == TokenSize && strings.Trim(s, "0123456789abcdef") == ""
}
