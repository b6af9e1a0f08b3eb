// Package textfile reads a text file as UTF-8 more than once, however it was
// saved: gzipped, with a byte-order mark, or in another encoding.
package textfile

import (
	"bufio"
	"bytes"
	"cmp"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"math"
	"os"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"

	"github.com/larderdb/larder/internal/files/filetype"
)

const bufferSize = 64 << 10

// File is an open text file.
type File struct {
	*os.File
	encoding encoding.Encoding
}

// Open opens a file whose encoding, unless its first bytes tell, is the named
// one or else UTF-8.
func Open(path, encodingName string) (*File, error) {
	enc, err := Encoding(encodingName)
	if err != nil {
		return nil, err
	}
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file, as it must be to be read twice", path)
	}
	f, err := os.Open(path)
	return &File{f, enc}, err
}

// Encoding returns the encoding of that name, or nil for no name.
func Encoding(name string) (encoding.Encoding, error) {
	switch name {
	case "":
		return nil, nil
	case "latin-1":
		name = "latin1"
	}
	enc, err := htmlindex.Get(name)
	if err != nil {
		return nil, fmt.Errorf("unknown encoding %q; some are utf-8, windows-1252, windows-1251, shift_jis and gbk", name)
	}
	return enc, nil
}

var marks = []struct {
	bytes    string
	encoding encoding.Encoding
}{
	{"\xef\xbb\xbf", unicode.UTF8},
	{"\xff\xfe\x00\x00", utf32.UTF32(utf32.LittleEndian, utf32.IgnoreBOM)},
	{"\x00\x00\xfe\xff", utf32.UTF32(utf32.BigEndian, utf32.IgnoreBOM)},
	{"\xff\xfe", unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)},
	{"\xfe\xff", unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)},
}

// Text returns a new reader at the start of the text. It passes on bytes that
// are not UTF-8, for the caller to refuse with their line.
func (f *File) Text() (*bufio.Reader, error) {
	return decode(io.NewSectionReader(f.File, 0, math.MaxInt64), f.encoding)
}

// Head returns the start, as UTF-8, of the text that a file's first bytes hold, or
// nil if they hold none. Any encoding of 8 bits passes for text.
func Head(head []byte) []byte {
	r, err := decode(bytes.NewReader(head), nil)
	if err != nil {
		return nil
	}
	text, _ := r.Peek(bufferSize) // the head ends early
	if bytes.ContainsFunc(text, func(r rune) bool { return r < '\t' || r > '\r' && r < 0x1A }) {
		return nil
	}
	return text
}

func decode(file io.Reader, enc encoding.Encoding) (*bufio.Reader, error) {
	r := bufio.NewReaderSize(file, bufferSize)
	if head, _ := r.Peek(2); string(head) == "\x1f\x8b" {
		unpacked, err := gzip.NewReader(r)
		if err != nil {
			return nil, explainCut(err)
		}
		r = bufio.NewReaderSize(gzipReader{unpacked}, bufferSize)
	}
	head, err := r.Peek(filetype.HeadSize)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	if bytes.HasPrefix(head, []byte("PK\x03\x04")) || bytes.HasPrefix(head, []byte("\xd0\xcf\x11\xe0")) {
		return nil, errors.New("this is a workbook or a zip archive, not text; save it as CSV or unpack it")
	}
	if err := cmp.Or(filetype.Download(head), filetype.Packed(head)); err != nil {
		return nil, err
	}
	if enc == nil {
		enc = unmarkedUTF16(head[:min(len(head), 64)])
	}
	for _, mark := range marks {
		if bytes.HasPrefix(head, []byte(mark.bytes)) {
			enc = mark.encoding
			_, _ = r.Discard(len(mark.bytes))
			break
		}
	}
	if enc != nil && enc != unicode.UTF8 {
		r = bufio.NewReaderSize(enc.NewDecoder().Reader(r), bufferSize)
	}
	if head, _ := r.Peek(3); string(head) == "\ufeff" { // a file saved with a mark twice
		_, _ = r.Discard(3)
	}
	return r, nil
}

// gzipReader says what an early end of its file means.
type gzipReader struct{ io.Reader }

func (r gzipReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	return n, explainCut(err)
}

func explainCut(err error) error {
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return fmt.Errorf("truncated: the gzip data ends early: %w", err)
	}
	return err
}

// unmarkedUTF16 knows UTF-16 by the zero half of each ASCII character.
func unmarkedUTF16(head []byte) encoding.Encoding {
	var zeros [2]int
	for i, b := range head {
		if b == 0 {
			zeros[i%2]++
		}
	}
	switch many := max(2, len(head)/4); {
	case zeros[1] >= many && zeros[0] == 0:
		return unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)
	case zeros[0] >= many && zeros[1] == 0:
		return unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)
	}
	return nil
}
