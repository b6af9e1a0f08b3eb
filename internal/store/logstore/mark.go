package logstore

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"

	"github.com/larderdb/larder/internal/store/seal"
)

// markIDSize is how many characters of the store id a mark repeats.
const markIDSize = 16

// tally counts the records before some point of a file.
type tally struct{ records, reserved int }

// mark says that all before it was synced, and how many records that is.
type mark struct {
	id string
	tally
}

// frame returns the mark as it stands in a file, made longer by padding bytes. It
// ends with a random word, so that the same place in two copies of a store differs
// once they have grown apart. An index relies on that.
func (m mark) frame(framing Framing, padding int) []byte {
	payload := fmt.Appendf(nil, "%s %d %d %0*x", m.id[:markIDSize], m.records, m.reserved, 8+padding, rand.Uint32())
	return appendOwn(nil, framing, seal.MarkKey, payload)
}

// parseMark returns the mark that a frame holds, if it is an intact one.
func parseMark(f *Frame) (m mark, ok bool) {
	if string(f.Key) != seal.MarkKey || f.More {
		return m, false
	}
	payload, ok := seal.Open(f.Key, f.Value, false)
	words := strings.SplitN(string(payload), " ", 4)
	if !ok || len(words) != 4 || len(words[0]) != markIDSize {
		return m, false
	}
	records, err1 := strconv.ParseUint(words[1], 10, strconv.IntSize-1)
	reserved, err2 := strconv.ParseUint(words[2], 10, strconv.IntSize-1)
	return mark{words[0], tally{int(records), int(reserved)}}, err1 == nil && err2 == nil
}

// appendOwn appends the frame of a header or a mark.
func appendOwn(dst []byte, framing Framing, key string, payload []byte) []byte {
	sum := binary.LittleEndian.AppendUint32(nil, seal.Sum([]byte(key), payload, false))
	return framing.Append(dst, []byte(key), payload, sum, false)
}
