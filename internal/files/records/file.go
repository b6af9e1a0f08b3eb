package records

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"os"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zlib"

	"github.com/larderdb/larder/internal/files/arrayio"
	"github.com/larderdb/larder/internal/files/filetype"
)

// bufferSize makes system calls rare beside the work on small records.
const bufferSize = 256 << 10

// Kind is a format whose files may be compressed with gzip or zlib.
type Kind struct {
	// Name is what errors call a file, as in "a tar file".
	Name string
	// Starts reports whether an uncompressed file starts with head.
	Starts func(head []byte) bool
}

// Sniff reports whether a file that starts with head is of the kind.
func (k Kind) Sniff(head []byte) bool {
	_, err := k.unpack(bytes.NewReader(head))
	return err == nil
}

// unpack returns the uncompressed bytes of a file of the kind.
func (k Kind) unpack(file io.Reader) (*bufio.Reader, error) {
	r := bufio.NewReaderSize(file, bufferSize)
	head, _ := r.Peek(filetype.HeadSize) // a short file has a short head
	if k.Starts(head) {
		return r, nil
	}
	var (
		unpacked io.Reader
		err      error
	)
	switch {
	case bytes.HasPrefix(head, []byte("\x1f\x8b")):
		unpacked, err = gzip.NewReader(r)
	case bytes.HasPrefix(head, []byte("\x78")):
		unpacked, err = zlib.NewReader(r)
	}
	if unpacked == nil || err != nil {
		return nil, filetype.NotA(k.Name, head)
	}
	r = bufio.NewReaderSize(unpacked, bufferSize)
	head, err = r.Peek(filetype.HeadSize)
	switch {
	case k.Starts(head):
		return r, nil
	case err != nil && err != io.EOF: //nolint:errorlint // only the plain end is no failure
		return nil, fmt.Errorf("its compressed data is cut short or damaged: %w", err)
	}
	return nil, fmt.Errorf("once unpacked, it is %w", filetype.NotA(k.Name, head))
}

// File reads a file's uncompressed bytes, and counts them.
type File struct {
	// Path is the file's name.
	Path string
	// Offset is the number of bytes read since the start.
	Offset int64

	kind Kind
	file *os.File
	r    *bufio.Reader
}

// Open opens a file of the kind.
func (k Kind) Open(path string) (*File, error) {
	file, _, err := arrayio.OpenRegular(path)
	if err != nil {
		return nil, err
	}
	f := &File{Path: path, kind: k, file: file}
	if err := f.Rewind(); err != nil {
		_ = file.Close() // it was only read
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return f, nil
}

// Rewind goes back to the start.
func (f *File) Rewind() (err error) {
	if _, err := f.file.Seek(0, io.SeekStart); err != nil {
		return err
	}
	f.Offset = 0
	f.r, err = f.kind.unpack(f.file)
	return err
}

func (f *File) Read(p []byte) (int, error) {
	n, err := f.r.Read(p)
	f.Offset += int64(n)
	return n, err
}

// Close releases the file.
func (f *File) Close() error { return f.file.Close() }

// Append appends the next n bytes of r to dst. It allocates only for bytes that
// are there, and if some are not, the error is io.ErrUnexpectedEOF.
func Append(dst []byte, r io.Reader, n int64) ([]byte, error) {
	buf := bytes.NewBuffer(dst)
	got, err := buf.ReadFrom(io.LimitReader(r, n))
	if err == nil && got < n {
		err = io.ErrUnexpectedEOF
	}
	return buf.Bytes(), err
}
