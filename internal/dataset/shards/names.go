package shards

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strconv"
	"strings"

	"github.com/larderdb/larder/internal/dataset/ledger"
	"github.com/larderdb/larder/internal/store"
	"github.com/larderdb/larder/internal/store/logindex"
	"github.com/larderdb/larder/internal/store/seal"
	"github.com/larderdb/larder/internal/sys/vfs"
)

// A shard's name is a stem and its backend's extension. The stem is WRITER-SERIAL if a
// rolling writer made it, and a [ledger.OutputStem] if an edit did. In an object store
// -RECORDS-ID follows the stem, so that a listing tells what each shard holds, and even
// two writers that share a name keep their shards apart.

const (
	// serialDigits is the least number of digits in a serial.
	serialDigits = 6
	// draftPrefix starts the hidden name of a shard that is being made or removed.
	draftPrefix = ".draft-"
	// maxWriterName leaves room for a shard's sidecars within 255 bytes.
	maxWriterName = 128
)

// shardName is what a shard's name says.
type shardName struct {
	backend string // by its extension
	stem    string // of an edit's output, that of one of its inputs
	writer  string // empty unless a rolling writer made the shard
	serial  int
	output  bool // whether an edit made it

	id      string // empty unless it is named as in an object store
	records int
}

func writerStem(writer string, serial int) string {
	return fmt.Sprintf("%s-%0*d", writer, serialDigits, serial)
}

func objectName(stem string, records int, id string) string {
	return fmt.Sprintf("%s-%d-%s%s", stem, records, id, store.Extension(store.BinFile))
}

func parseName(entry string) shardName {
	backend := store.BinFile
	if !namedAsBinFile(entry) {
		backend = store.ByExtension(entry)
	}
	n := shardName{stem: strings.TrimSuffix(entry, path.Ext(entry))}
	if path.Ext(entry) == store.Extension(backend) {
		n = parseObjectStem(n.stem)
	}
	n.backend = backend
	return n
}

// parseObjectStem is parseStem for a stem that -RECORDS-ID may follow.
func parseObjectStem(stem string) shardName {
	if rest, id, ok := cutID(stem); ok {
		if rest, records, ok := cutNumber(rest, 1); ok {
			if n := parseStem(rest); n.writer != "" || n.output {
				n.id = id
				n.records = records
				return n
			}
		}
	}
	return parseStem(stem)
}

func parseStem(stem string) shardName {
	if first, token, ok := ledger.ParseOutput(stem); ok && strings.HasSuffix(stem, token) {
		return shardName{stem: first, output: true}
	}
	if writer, serial, ok := cutNumber(stem, serialDigits); ok {
		return shardName{stem: stem, writer: writer, serial: serial}
	}
	return shardName{stem: stem}
}

// cutNumber splits TEXT-NUMBER, where the number has at least that many digits.
func cutNumber(s string, digits int) (text string, number int, ok bool) {
	i := strings.LastIndexByte(s, '-')
	if i < 1 || len(s)-i-1 < digits {
		return "", 0, false
	}
	n, err := strconv.ParseUint(s[i+1:], 10, 31)
	return s[:i], int(n), err == nil
}

// cutID splits TEXT-ID.
func cutID(s string) (text, id string, ok bool) {
	i := len(s) - seal.IDSize - 1
	if i < 1 || s[i] != '-' {
		return "", "", false
	}
	return s[:i], s[i+1:], strings.Trim(s[i+1:], "0123456789abcdef") == ""
}

// writerOf returns the writer after whose shard a shard or its index is named, or "".
func writerOf(entry string) string {
	n := parseName(strings.TrimSuffix(entry, logindex.Suffix))
	if n.output {
		n = parseStem(n.stem)
	}
	return n.writer
}

// IsWritersFile reports whether a folder's entry is hidden, or one that a rolling writer makes.
func IsWritersFile(entry fs.DirEntry) bool {
	name := entry.Name()
	switch {
	case name[0] == '.':
		return true
	case path.Ext(name) == vfs.LockSuffix:
		// A writer's lock may have any name, but is empty, and goes when it is released.
		info, err := entry.Info()
		return errors.Is(err, fs.ErrNotExist) || err == nil && info.Size() == 0
	case isSidecar(name):
		name = strings.TrimSuffix(name, path.Ext(name))
	}
	return writerOf(name) != ""
}

// isSidecar reports whether an entry is hidden, or belongs to another.
func isSidecar(entry string) bool {
	ext := path.Ext(entry)
	return entry[0] == '.' || ext == logindex.Suffix || ext == vfs.LockSuffix ||
		strings.HasPrefix(ext, ".tmp") || strings.HasPrefix(ext, ".torn-")
}

func namedAsBinFile(entry string) bool {
	return entry == store.ShardDat || path.Ext(entry) == store.Extension(store.BinFile)
}

func namedAsStore(entry string) bool {
	return namedAsBinFile(entry) || store.ByExtension(entry) != store.BinFile
}

func checkSharding(folder string, s store.Sharding) error {
	if s.Size < 0 {
		return fmt.Errorf("%s: shard size %d is negative", folder, s.Size)
	}
	for i, c := range []byte(s.Name) {
		alphanumeric := c|0x20 >= 'a' && c|0x20 <= 'z' || c >= '0' && c <= '9'
		if i >= maxWriterName || !alphanumeric && (i == 0 || c != '-' && c != '_' && c != '.') {
			return fmt.Errorf("%s: writer name %.200q must be at most %d letters, digits, '-', '_' and '.', and start with a letter or digit",
				folder, s.Name, maxWriterName)
		}
	}
	return nil
}
