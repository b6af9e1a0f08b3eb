package jsonl

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"

	"github.com/larderdb/larder/internal/files/textfile"
	"github.com/larderdb/larder/kv"
)

// Limits on one object.
const (
	maxLineSize = 256 << 20
	maxDepth    = 256
	// maxParts bounds its strings and arrays, each of which takes 8 bytes however empty it is.
	maxParts = 1 << 23
	// longLine is the most that is held before the whole file is known to be within these.
	longLine = 4 << 20
)

var arrayStart = regexp.MustCompile(`^[\s\x{feff}]*\[\s*\{`)

// splitter finds the objects of a file: one on each line, or the entries of one array.
type splitter struct {
	file  *textfile.File
	in    *bufio.Reader
	array bool
	line  int  // where the last object starts
	ended int  // how many lines have ended
	count int  // how many objects it has given
	dry   bool // it only checks the limits, and holds nothing
	safe  bool // the file is within the limits
	buf   []byte

	// The state inside an object.
	size, depth, parts int
	quoted, escaped    bool
	previous           byte
}

// rewind goes to the start of the file.
func (s *splitter) rewind() (err error) {
	*s = splitter{file: s.file, dry: s.dry, safe: s.safe, buf: s.buf}
	if s.in, err = s.file.Text(); err != nil {
		return err
	}
	head, _ := s.in.Peek(s.in.Size()) // reading reports a failure
	s.array = arrayStart.Match(head)
	return nil
}

// next returns the text of the next object, which is valid until the next call, and then io.EOF.
func (s *splitter) next() (text []byte, err error) {
	for err == nil && len(text) == 0 {
		s.line = s.ended + 1
		if s.array {
			err = s.toEntry()
		}
		if err == nil {
			err = s.read()
		}
		// Files that were joined keep their byte-order marks.
		text = bytes.Trim(s.buf, "\ufeff"+spaces)
	}
	if _, named := errors.AsType[limitError](err); err != nil && !errors.Is(err, io.EOF) && !named {
		err = fmt.Errorf("line %d: %w", s.line, err)
	}
	return text, err
}

// toEntry passes over what stands before an array's next entry, or after its last.
func (s *splitter) toEntry() error {
	var marks []byte
	for len(marks) < 2 {
		b, err := s.in.ReadByte()
		switch s.line = s.ended + 1; {
		case errors.Is(err, io.EOF) && string(marks) != "]":
			return errors.New("the array never ends, so the file may be cut short")
		case err != nil:
			return err
		case b == '{' && (string(marks) == "," || s.count == 0):
			return s.in.UnreadByte()
		case !isSpace(b) && (b < 0x80 || s.count > 0):
			marks = append(marks, b)
		}
		s.countLine(b)
	}
	if marks[0] == ']' {
		return errors.New("more follows the end of the array; a file holds one array of objects, or one object on each line")
	}
	return fmt.Errorf("the array needs a comma and an object, or its end, not %q", marks)
}

func (s *splitter) countLine(b byte) {
	if b == '\r' || b == '\n' && s.previous != '\r' {
		s.ended++
	}
	s.previous = b
}

// read takes a line, or in an array an object.
func (s *splitter) read() error {
	s.buf, s.size, s.depth, s.parts, s.quoted, s.escaped = s.buf[:0], 0, 0, 0, false, false
	s.count++
	for done := false; !done; {
		if _, err := s.in.Peek(1); errors.Is(err, io.EOF) && s.size > 0 {
			return nil
		} else if err != nil {
			return err
		}
		chunk, _ := s.in.Peek(s.in.Buffered())
		var n int
		n, done = s.scan(chunk)
		s.size += n
		if err := s.checkLimits(); err != nil {
			return err
		}
		if !s.dry {
			s.buf = append(s.buf, chunk[:n]...)
		}
		_, _ = s.in.Discard(n)
	}
	return nil
}

// scan returns how much of a chunk belongs to the object, and whether that ends it.
func (s *splitter) scan(chunk []byte) (n int, done bool) {
	for i, b := range chunk {
		if b > '"' && b < '[' || b > ']' && b < '{' {
			s.escaped, s.previous = false, b
			continue
		}
		s.countLine(b)
		switch {
		case (b == '\r' || b == '\n') && !s.array:
			return i + 1, true
		case s.escaped:
			s.escaped = false
		case s.quoted:
			s.quoted, s.escaped = b != '"', b == '\\'
		case b == '"':
			s.quoted = true
			s.parts++
		case b == '[' || b == '{':
			s.parts++
			if s.depth++; s.depth > maxDepth {
				return i + 1, false
			}
		case b == ']' || b == '}':
			if s.depth--; s.depth == 0 && s.array {
				return i + 1, true
			}
		}
	}
	return len(chunk), false
}

// limitError is the failure of a dry run, which names its own line.
type limitError struct{ error }

func (e limitError) Unwrap() error { return e.error }

func (s *splitter) checkLimits() error {
	switch {
	case s.depth > maxDepth:
		return &kv.LimitError{What: "nesting depth", Size: int64(s.depth), Limit: maxDepth}
	case s.parts > maxParts:
		return &kv.LimitError{What: "count of strings and arrays", Size: int64(s.parts), Limit: maxParts}
	case s.size > maxLineSize:
		return &kv.LimitError{What: "line size", Size: int64(s.size), Limit: maxLineSize}
	case s.size <= longLine || s.dry || s.safe:
		return nil
	}
	if start := bytes.TrimLeft(s.buf, "\ufeff"+spaces); len(start) > 0 && start[0] != '{' {
		return (&parser{text: start}).expected("{")
	}
	// Before memory is spent on a long line, run through the file without any.
	dry, longest := &splitter{file: s.file, dry: true}, 0
	err := dry.rewind()
	for err == nil {
		if dry.line = dry.ended + 1; dry.array && dry.toEntry() != nil {
			break // the end, or for the real run to report
		}
		err = dry.read()
		longest = max(longest, dry.size)
	}
	if errors.Is(err, kv.ErrTooLarge) {
		return limitError{fmt.Errorf("line %d: %w", dry.line, err)}
	}
	s.safe, s.buf = true, append(make([]byte, 0, longest), s.buf...)
	return nil
}
