// Package jsonl reads and writes JSON Lines: one object, which is one sample, on
// each line.
//
// Members are fields, objects inside them give dotted names, and arrays are
// dimensions. Where plain JSON would lose a tensor's dtype or shape it is written
// as {"dtype":"uint8","shape":[2],"data":[1,2]}, with flat data. Integers keep
// all 64 bits, and "NaN", "Infinity" and "-Infinity" stand for those floats. A
// null or a missing member is an error.
//
// [Open] reads the whole file once to settle the schema. A source holds one line
// in memory. It is not safe for concurrent use, and each sample is valid until
// the next is asked for.
package jsonl

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/files/textfile"
	"github.com/larderdb/larder/kv"
)

const maxLineSize = 256 << 20

// ReadOptions say what to read. The zero value reads all.
type ReadOptions struct {
	// Fields names the fields to read. The others may hold anything, or be missing.
	Fields []string
	// DTypes gives the named fields a dtype instead of the one their values suggest.
	DTypes map[string]tensor.DType
}

// Sniff reports whether head starts like a line with a JSON object on it.
func Sniff(head []byte) bool {
	rest, ok := bytes.CutPrefix(bytes.TrimLeft(head, "\ufeff \t\r\n"), []byte("{"))
	return ok && bytes.HasPrefix(bytes.TrimLeft(rest, " \t"), []byte(`"`))
}

type source struct {
	file *textfile.File
	members
	schema format.Schema

	in     *bufio.Reader
	line   int
	read   int
	buf    []byte
	sample format.Sample
}

// Open opens a file, which may be gzipped.
func Open(path string, opts ReadOptions) (format.Source, error) {
	file, err := textfile.Open(path, "")
	if err != nil {
		return nil, err
	}
	s := &source{file: file, members: members{opts: opts, byName: map[string]*member{}}, sample: format.Sample{}}
	if err := s.survey(); err != nil {
		file.Close()
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return s, nil
}

// survey reads every line, to settle the schema.
func (s *source) survey() (err error) {
	if s.in, err = s.file.Text(); err != nil {
		return err
	}
	for {
		if err := s.nextLine(); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return err
		}
		for _, f := range s.fields {
			if err := f.observe(s.line); err != nil {
				return s.fieldError(f, err)
			}
		}
		s.rows++
	}
	if s.rows == 0 {
		return errors.New("the file is empty: it has no lines of JSON")
	}
	if err := s.choose(); err != nil {
		return err
	}
	for _, f := range s.fields {
		if err := f.settle(); err != nil {
			return err
		}
		s.schema = append(s.schema, f.Field)
	}
	if err := s.schema.Validate(); err != nil {
		return err
	}
	s.line = 0
	s.in, err = s.file.Text()
	return err
}

func (s *source) fieldError(f *field, err error) error {
	return fmt.Errorf("line %d: field %.80q: %w; correct it, or leave the field out with --fields", s.line, f.Name, err)
}

// nextLine parses the next line that is not blank into the fields' values.
func (s *source) nextLine() error {
	for {
		err := s.readLine()
		if errors.Is(err, io.EOF) {
			return err
		}
		// Files that were joined keep their byte-order marks.
		text := bytes.Trim(s.buf, "\ufeff \t\r\n")
		if err == nil && len(text) == 0 {
			continue
		}
		for _, f := range s.fields {
			f.value.present = false
		}
		if err == nil {
			err = (&parser{text: text, set: s.set, asText: s.asText}).line()
		}
		if err != nil {
			return fmt.Errorf("line %d: %w", s.line, err)
		}
		return nil
	}
}

// readLine reads up to LF, CR or CRLF.
func (s *source) readLine() error {
	s.buf = s.buf[:0]
	s.line++
	for {
		if _, err := s.in.Peek(1); errors.Is(err, io.EOF) && len(s.buf) > 0 {
			return nil
		} else if err != nil {
			return err
		}
		chunk, _ := s.in.Peek(s.in.Buffered())
		if end := bytes.IndexByte(chunk, '\n'); end >= 0 {
			chunk = chunk[:end+1]
		}
		if end := bytes.IndexByte(chunk, '\r'); end >= 0 {
			chunk = chunk[:end+1]
		}
		if size := len(s.buf) + len(chunk); size > maxLineSize {
			return &kv.LimitError{What: "line size", Size: int64(size), Limit: maxLineSize}
		}
		s.buf = append(s.buf, chunk...)
		_, _ = s.in.Discard(len(chunk))
		switch s.buf[len(s.buf)-1] {
		case '\r':
			if next, _ := s.in.Peek(1); string(next) == "\n" {
				_, _ = s.in.Discard(1)
			}
			return nil
		case '\n':
			return nil
		}
	}
}

func (s *source) Next() (string, format.Sample, error) {
	err := s.nextLine()
	if end := errors.Is(err, io.EOF); end && s.read == s.rows {
		return "", nil, io.EOF
	} else if end || err == nil && s.read == s.rows {
		err = errors.New("the file changed while it was read")
	}
	for i := 0; i < len(s.fields) && err == nil; i++ {
		f := s.fields[i]
		if s.sample[f.Name], err = f.tensor(); err != nil {
			err = s.fieldError(f, err)
		}
	}
	if err != nil {
		return "", nil, fmt.Errorf("%s: %w", s.file.Name(), err)
	}
	s.read++
	return "", s.sample, nil
}

func (s *source) Schema() format.Schema       { return s.schema }
func (s *source) Metadata() map[string]string { return nil }
func (s *source) Len() int                    { return s.rows }
func (s *source) Close() error                { return s.file.Close() }
