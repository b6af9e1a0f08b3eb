package webdataset

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io"
	"path"
	"regexp"
	"strings"

	"github.com/larderdb/larder/internal/files/records"
	"github.com/larderdb/larder/kv"
)

const blockSize = 512

// reader gathers the members of a tar file into samples.
type reader struct {
	file  *records.File
	tar   *tar.Reader
	about description

	columns  []*column
	bySuffix map[string]*column
	data     []byte  // of all the current sample's members
	next     *member // the one whose header has been read, but not its data
	ended    bool

	skipped      int
	firstSkipped string
}

// member is a file that belongs to a sample.
type member struct {
	name, key, suffix string
	size              int64
}

func newReader(file *records.File) *reader {
	return &reader{file: file, tar: tar.NewReader(file), bySuffix: map[string]*column{}}
}

// restart prepares to read the file again, once that has been rewound.
func (r *reader) restart() { r.tar, r.next, r.ended = tar.NewReader(r.file), nil, false }

// advance reads the next sample into the columns.
func (r *reader) advance() (key string, _ error) {
	r.data = r.data[:0]
	for _, c := range r.columns {
		c.present = false
	}
	for {
		if err := r.findMember(); err != nil {
			return "", fmt.Errorf("at byte %d: %w", r.file.Offset, explain(err))
		}
		switch {
		case r.ended && key == "":
			return "", io.EOF
		case r.ended, key != "" && r.next.key != key:
			return r.about.restoreKey(key), nil
		}
		if err := r.readMember(r.next); err != nil {
			return "", fmt.Errorf("%.200q: %w", r.next.name, explain(err))
		}
		key, r.next = r.next.key, nil
	}
}

func explain(err error) error {
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return errors.New("truncated: the file ends too soon")
	}
	return err
}

// column returns the column of a suffix, which it adds if that is new.
func (r *reader) column(suffix string) (*column, error) {
	if c := r.bySuffix[suffix]; c != nil {
		return c, nil
	}
	if len(r.columns) == maxFields {
		return nil, &kv.LimitError{What: "count of different extensions", Size: maxFields + 1, Limit: maxFields}
	}
	c := &column{suffix: suffix, encoding: encodingOf(suffix)}
	r.columns = append(r.columns, c)
	r.bySuffix[suffix] = c
	return c, nil
}

func (r *reader) readMember(m *member) error {
	c, err := r.column(m.suffix)
	switch {
	case err != nil:
		return err
	case m.size > maxSampleSize-int64(len(r.data)):
		return &kv.LimitError{What: "sample size", Size: max(m.size, m.size+int64(len(r.data))), Limit: maxSampleSize}
	case c.present:
		return errors.New("its sample has two files with this extension")
	}
	start := len(r.data)
	r.data, err = records.Append(r.data, r.tar, m.size)
	c.data, c.present = r.data[start:], true
	return err
}

// clutter matches what is not meant as data: WebDataset's own __NAME__ entries, and
// the hidden files that macOS and others add.
var clutter = regexp.MustCompile(`^__[^/]*__($|/)|(^|/)(\.[^/]*$|__MACOSX/)`)

// findMember reads headers until there is a next member, or the file has ended.
func (r *reader) findMember() error {
	for r.next == nil && !r.ended {
		before := r.file.Offset
		h, err := r.tar.Next()
		if err == io.EOF { //nolint:errorlint // a wrapped EOF is a failure
			r.ended = true
			return r.checkEnd(before)
		}
		// Names become keys, never paths, so any is safe.
		if err != nil && !errors.Is(err, tar.ErrInsecurePath) {
			return err
		}
		name := strings.TrimPrefix(h.Name, "./")
		folder, base := path.Split(name)
		stem, suffix, _ := strings.Cut(base, ".")
		isFile := h.Typeflag == tar.TypeReg || h.Typeflag == tar.TypeGNUSparse
		switch {
		case h.Typeflag == tar.TypeXGlobalHeader:
			if err := r.describe(h); err != nil {
				return err
			}
		case h.Typeflag == tar.TypeDir || clutter.MatchString(name):
		case isFile && suffix != "":
			r.next = &member{name: name, key: folder + stem, suffix: strings.ToLower(suffix), size: h.Size}
		default:
			if r.skipped == 0 {
				r.firstSkipped = name
			}
			r.skipped++
		}
		if r.next == nil {
			if _, err := io.Copy(io.Discard, r.tar); err != nil {
				return err
			}
		}
	}
	return nil
}

// checkEnd makes sure that zeros, and only zeros, follow the last member, whose data
// ended at that offset. Reading them all also checks gzip's checksum.
func (r *reader) checkEnd(dataEnd int64) error {
	if r.file.Offset-dataEnd < blockSize {
		return io.ErrUnexpectedEOF
	}
	for buf := make([]byte, 16*blockSize); ; {
		n, err := r.file.Read(buf)
		if len(bytes.TrimLeft(buf[:n], "\x00")) > 0 {
			return errors.New("more data follows the end of the archive; if several were joined with cat, name them one by one")
		}
		if err == io.EOF { //nolint:errorlint // a wrapped EOF is a failure
			return nil
		} else if err != nil {
			return err
		}
	}
}
