package episodes

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/larderdb/larder/kv"
)

// MaxIDSize is the most bytes in an episode's id. Keys then fit every backend.
const MaxIDSize = 255

// CheckID returns an error unless id can name an episode.
func CheckID(id string) error {
	switch {
	case len(id) > MaxIDSize:
		return &kv.LimitError{What: "id size", Size: int64(len(id)), Limit: MaxIDSize}
	case id == "" || !utf8.ValidString(id) || strings.ContainsFunc(id, unicode.IsControl):
		return errors.New("an id must be UTF-8 text without control characters")
	case strings.Contains(id, "/"):
		// In key order, the episode "a/001" would come between the steps of the episode "a".
		return errors.New(`an id must not contain "/"`)
	case id+"/" == kv.ReservedPrefix:
		return errors.New("that id is reserved")
	}
	return nil
}

// AppendKey appends the key of a step to dst. Its number has three digits. From
// 1000 on, a letter before it says how many more it has, so that keys still sort.
func AppendKey(dst []byte, id string, step int) []byte {
	dst = append(append(dst, id...), '/')
	if step < 1000 {
		return append(dst, byte('0'+step/100), byte('0'+step/10%10), byte('0'+step%10))
	}
	digits := strconv.Itoa(step)
	return append(append(dst, byte('a'+len(digits)-4)), digits...)
}

// Key returns the key of a step.
func Key(id string, step int) string { return string(AppendKey(nil, id, step)) }

// Keys returns the keys of an episode of n steps. They share one string.
func Keys(id string, n int) []string {
	var all strings.Builder
	key := AppendKey(nil, id, n)
	all.Grow(n * len(key))
	keys := make([]string, n)
	for step := range keys {
		key = AppendKey(key[:0], id, step)
		all.Write(key)
		keys[step] = all.String()[all.Len()-len(key):]
	}
	return keys
}

// ParseKey is the inverse of Key.
func ParseKey(key string) (id string, step int, ok bool) {
	id, digits, _ := strings.Cut(key, "/")
	long := len(digits) > 4 && int(digits[0]) == 'a'+len(digits)-5 && digits[1] != '0'
	if long {
		digits = digits[1:]
	}
	n, err := strconv.ParseUint(digits, 10, 31)
	if id == "" || err != nil || !long && len(digits) != 3 {
		return "", 0, false
	}
	return id, int(n), true
}

// StepOf returns the number in a step's key. It is faster than ParseKey, and may not
// notice that the id is bad.
func StepOf(key []byte) (step int, ok bool) {
	if n := len(key) - len("/000"); n > 0 && key[n] == '/' {
		hundreds, tens, ones := key[n+1]-'0', key[n+2]-'0', key[n+3]-'0'
		return 100*int(hundreds) + 10*int(tens) + int(ones), max(hundreds, tens, ones) <= 9
	}
	_, step, ok = ParseKey(string(key))
	return step, ok
}

// ID returns the id in a step's key. A plain record's id is all of its key.
func (k Kind) ID(key []byte) []byte {
	if end := bytes.LastIndexByte(key, '/'); end >= 0 && k != Plain {
		return key[:end]
	}
	return key
}

// Starts reports whether key is that of an episode's first step.
func Starts(key string) bool { return strings.HasSuffix(key, "/000") }

const (
	idDigits = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
	idSize   = 10
	idCount  = 839299365868340224 // 62 to the power of 10
)

// IDs makes up ids that sort in the order made. It counts up from a random
// start, so two sequences collide only if their ranges overlap: the chance is
// about the number of sequences times the number of episodes, over 8e17.
type IDs struct{ next uint64 }

// NewIDs starts a sequence.
func NewIDs() IDs { return IDs{rand.Uint64N(idCount - 1<<40)} }

// Follow moves the sequence to somewhat past id, if Next could have made that.
// The gap is random and wide, since later ids may have been given out and lost.
func (ids *IDs) Follow(id string) {
	n := uint64(0)
	for i := range len(id) {
		digit := strings.IndexByte(idDigits, id[i])
		if digit < 0 {
			return
		}
		n = n*62 + uint64(digit)
	}
	if len(id) == idSize && n < idCount-1<<42 {
		ids.next = n + 1<<32 + rand.Uint64N(1<<40)
	}
}

// Next returns a new id.
func (ids *IDs) Next() string {
	var id [idSize]byte
	for i, n := idSize-1, ids.next; i >= 0; i, n = i-1, n/62 {
		id[i] = idDigits[n%62]
	}
	ids.next++
	return string(id[:])
}

// Broken returns the error for an episode that is not stored as it should be.
func Broken(path, key, cause string, args ...any) error {
	return &kv.CorruptError{Path: path, Offset: -1, Key: key, Cause: fmt.Sprintf(cause, args...)}
}
