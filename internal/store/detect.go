package store

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"path"
	"strings"

	"github.com/larderdb/larder/internal/store/seal"
	"github.com/larderdb/larder/internal/sys/vfs"
)

// ErrNotStore means that a file or directory is not a store of any backend.
var ErrNotStore = errors.New("not a store")

// ShardDat is the BinFile that a directory stands for, as in SINGA.
const ShardDat = "shard.dat"

// CSVHeader is the first line of a CSV store.
const CSVHeader = "larder key,larder value,crc32,batch"

// Extension returns the file name extension of a backend's stores.
func Extension(backend string) string {
	switch backend {
	case BinFile:
		return ".bin"
	case SingaText:
		return ".txt"
	}
	return "." + backend
}

// ByExtension returns the backend for a new store with this name.
func ByExtension(name string) string {
	ext := strings.ToLower(path.Ext(strings.TrimRight(name, `/\`)))
	for _, backend := range []string{CSV, Bolt, Badger, LMDB} {
		if ext == Extension(backend) {
			return backend
		}
	}
	return BinFile
}

// NamedLikeAFile reports whether other programs would take name for a file of their own format.
func NamedLikeAFile(name string) bool {
	return IsFileExtension(strings.ToLower(path.Ext(name)))
}

// Detect recognises one store by its content, whether or not its backend is
// linked. A folder of shards is not one store. A store that is damaged is still
// recognised if any sure sign of it is left.
func Detect(ctx context.Context, name string) (backend string, err error) {
	fsys, err := vfs.Resolve(ctx, name)
	if err != nil {
		return "", err
	}
	stat, err := fsys.Stat(name)
	switch {
	case err != nil:
		return "", err
	case stat.IsDir():
		backend = detectDir(fsys, name)
	case !stat.Mode().IsRegular(), stat.Size() == 0 && NamedLikeAFile(name):
	case stat.Size() == 0:
		backend = ByExtension(name)
	default:
		if backend, err = detectFile(fsys, name, stat.Size()); err != nil {
			return "", err
		}
	}
	if backend == "" {
		return "", fmt.Errorf("%s: %w", name, ErrNotStore)
	}
	return backend, nil
}

func detectDir(fsys vfs.FS, dir string) string {
	has := func(entry string) bool {
		_, err := fsys.Stat(vfs.Join(dir, entry))
		return err == nil
	}
	switch {
	case has("data.mdb"):
		return LMDB
	case has("KEYREGISTRY"), has("MANIFEST") && has("DISCARD"):
		return Badger
	}
	return ""
}

// The numbers in the engines' meta pages.
const boltMagic, lmdbMagic = 0xED0CDAED, 0xBEEFC0DE

func detectFile(fsys vfs.FS, name string, size int64) (string, error) {
	f, err := fsys.Open(name)
	if err != nil {
		return "", err
	}
	defer f.Close()
	read := func(off, n int64) []byte {
		buf := make([]byte, max(min(n, size-off), 0))
		got, readErr := f.ReadAt(buf, off)
		if got < len(buf) && !errors.Is(readErr, io.EOF) {
			err = readErr
		}
		return buf[:got]
	}
	head := read(0, 128)
	if backend := detectLog(head); backend != "" {
		return backend, nil
	}
	// Both trees start with two meta pages, of the page size of the machine that made them.
	for _, page := range []int64{0, 4 << 10, 16 << 10, 64 << 10} {
		if magic := read(page+16, 4); len(magic) == 4 {
			switch binary.LittleEndian.Uint32(magic) {
			case boltMagic:
				return Bolt, nil
			case lmdbMagic:
				return LMDB, nil
			}
		}
	}
	// The pages of LMDB 1.0 have longer headers. Its backend says that it cannot read them.
	if magic := read(24, 4); len(magic) == 4 && binary.LittleEndian.Uint32(magic) == lmdbMagic {
		return LMDB, nil
	}
	// A closed log whose start is destroyed still ends with a mark, which zeros may pad.
	tail := bytes.ReplaceAll(read(max(size-640, 0), 640), []byte("00"), nil)
	if _, after, ok := bytes.Cut(tail[max(len(tail)-96, 0):], []byte(seal.MarkKey)); ok {
		if bytes.HasPrefix(after, []byte(",")) {
			return CSV, nil
		}
		return BinFile, nil
	}
	return "", err
}

func detectLog(head []byte) string {
	flags := head[min(2, len(head)):min(4, len(head))]
	switch at := bytes.Index(head, []byte(seal.HeaderKey)); {
	case at == 8 || at == 12:
		return BinFile
	case at > 0 && bytes.HasPrefix(head[at+len(seal.HeaderKey):], []byte(",larder ")):
		return CSV
	case strings.HasPrefix("sg", string(head[:min(2, len(head))])) && len(bytes.Trim(flags, "\x00\x01")) == 0:
		return BinFile
	}
	if line, _, _ := bytes.Cut(head, []byte("\n")); IsCSVHeader(line) {
		return CSV
	}
	return ""
}

// IsCSVHeader reports whether a file's first line is CSVHeader, as an editor or
// a spreadsheet may have saved it.
func IsCSVHeader(line []byte) bool {
	return strings.ReplaceAll(strings.Trim(string(line), "\uFEFF\r\n"), `"`, "") == CSVHeader
}
