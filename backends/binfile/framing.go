package binfile

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/larderdb/larder/internal/store/logstore"
	"github.com/larderdb/larder/internal/store/seal"
	"github.com/larderdb/larder/kv"
)

// framing is SINGA's record layout, by the number of bytes in a length:
//
//	's' 'g' has_key more  [key_len key]  value_len value
type framing int

const (
	narrow framing = 4
	wide   framing = 8
)

const (
	magic     = "sg"
	magicSize = 4
)

var errMagic = errors.New(`no record starts here: the bytes are not "sg" and two flags`)

func flag(set bool) byte {
	if set {
		return 1
	}
	return 0
}

func (w framing) Append(dst, key, payload, sum []byte, more bool) []byte {
	dst = append(dst, magic[0], magic[1], flag(len(key) > 0), flag(more))
	if len(key) > 0 {
		dst = append(w.appendLength(dst, len(key)), key...)
	}
	return append(append(w.appendLength(dst, len(payload)+len(sum)), payload...), sum...)
}

func (w framing) appendLength(dst []byte, n int) []byte {
	if w == narrow {
		return binary.LittleEndian.AppendUint32(dst, uint32(n))
	}
	return binary.LittleEndian.AppendUint64(dst, uint64(n))
}

func (w framing) length(b []byte) uint64 {
	if w == narrow {
		return uint64(binary.LittleEndian.Uint32(b))
	}
	return binary.LittleEndian.Uint64(b)
}

// startsRecord reports whether data, which may be short, can start a record.
func startsRecord(data []byte) bool {
	head := [magicSize]byte{magic[0], magic[1]}
	if len(data) >= magicSize {
		head = [magicSize]byte(data)
	} else {
		copy(head[:], data)
	}
	return head[0] == magic[0] && head[1] == magic[1] && head[2]|head[3] <= 1
}

func (w framing) Parse(f *logstore.Frame, data []byte, _ bool) error {
	if !startsRecord(data) {
		return errMagic
	}
	if f.Size = magicSize + int(w); f.Size > len(data) {
		return logstore.ErrShort
	}
	f.Key, f.More, f.Blank = nil, data[3] == 1, false
	if data[2] == 1 {
		at, n := f.Size, w.length(data[magicSize:])
		if n > kv.MaxKeySize {
			return tooLong("key", n, kv.MaxKeySize)
		}
		end := at + int(n)
		if f.Size = end + int(w); f.Size > len(data) {
			return logstore.ErrShort
		}
		f.Key = data[at:end:end]
	}
	at, n := f.Size, w.length(data[f.Size-int(w):])
	if n > kv.MaxValueSize+seal.Size {
		return tooLong("value", n, kv.MaxValueSize)
	}
	if f.Size += int(n); f.Size > len(data) {
		return logstore.ErrShort
	}
	f.Value = data[at:f.Size:f.Size]
	return nil
}

func tooLong(what string, n uint64, limit int) error {
	return fmt.Errorf("%s size %d is past the limit of %d", what, n, limit)
}

func (framing) Next(data []byte) int {
	for at := 1; at < len(data); at++ {
		i := bytes.Index(data[at:], []byte(magic))
		if i < 0 {
			break
		}
		if at += i; startsRecord(data[at:]) {
			return at
		}
	}
	return -1
}
