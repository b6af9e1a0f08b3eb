// Package jsonl reads and writes JSON Lines: one object, which is one sample, on
// each line. It also reads a file that is one JSON array of objects.
//
// Members are fields, objects inside them give dotted names, and arrays are
// dimensions. Where plain JSON would lose a tensor's dtype or shape it is written
// as {"dtype":"uint8","shape":[2],"data":[1,2]}, with flat data. Integers keep
// all 64 bits, and "NaN", "Infinity" and "-Infinity" stand for those floats.
// Nulls, missing members and arrays of unequal arrays get companion fields, FIELD.valid
// and FIELD.lengths, which [Write] turns back; [format.Notes] tells of them.
//
// [Open] reads the whole file once to settle the schema. A source holds one line
// in memory. It is not safe for concurrent use, and each sample is valid until
// the next is asked for.
package jsonl

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/files/nested"
	"github.com/larderdb/larder/internal/files/textfile"
)

// ReadOptions say what to read. The zero value reads all.
type ReadOptions struct {
	// Fields names the fields to read. The others may hold anything. An object's name
	// stands for its members.
	Fields []string
	// DTypes gives the named fields a dtype instead of the one their values suggest.
	DTypes map[string]tensor.DType
	// MaskNulls lets integers and bools be null or missing too.
	MaskNulls bool
}

// Sniff reports whether head starts like a line with a JSON object on it, or like
// an array of objects.
func Sniff(head []byte) bool {
	rest, ok := bytes.CutPrefix(bytes.TrimLeft(head, "\ufeff \t\r\n"), []byte("{"))
	return ok && bytes.HasPrefix(bytes.TrimLeft(rest, " \t"), []byte(`"`)) || arrayStart.Match(head)
}

type source struct {
	members
	in       splitter
	columns  []*nested.Column
	schema   format.Schema
	metadata map[string]string
	read     int
	sample   format.Sample
}

// Open opens a file, which may be gzipped.
func Open(path string, opts ReadOptions) (format.Source, error) {
	file, err := textfile.Open(path, "")
	if err != nil {
		return nil, err
	}
	s := &source{in: splitter{file: file}, members: members{opts: opts, byName: map[string]*field{}}, sample: format.Sample{}}
	if err = s.survey(); err == nil {
		err = s.settle()
	}
	if err != nil {
		file.Close()
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return s, nil
}

// survey has the fields observe every line.
func (s *source) survey() error {
	if err := s.in.rewind(); err != nil {
		return err
	}
	for {
		if err := s.nextLine(); errors.Is(err, io.EOF) {
			return s.in.rewind()
		} else if err != nil {
			return err
		}
		for _, f := range s.fields {
			if err := f.observe(s.valueOf(f), s.in.line); err != nil && f.certain {
				return s.fieldError(f, err)
			} else if err != nil && f.err == nil {
				f.err = s.fieldError(f, err)
			}
		}
		if s.rows++; s.rows == 1 {
			s.first = s.in.line
		}
		if err := s.checkDensity(); err != nil {
			return fmt.Errorf("line %d: %w", s.in.line, err)
		}
	}
}

// settle makes the schema of what the survey found.
func (s *source) settle() error {
	if s.rows == 0 {
		return errors.New("the file is empty: it has no lines of JSON")
	}
	if err := s.choose(); err != nil {
		return err
	}
	for _, f := range s.chosen {
		if f.err != nil {
			return f.err
		}
		if err := f.settle(); err != nil {
			return err
		}
		if err := f.CheckNulls(s.opts.MaskNulls); err != nil {
			return err
		}
		s.columns = append(s.columns, &f.Column)
	}
	s.schema, s.metadata = nested.Schema(s.columns), map[string]string{}
	nested.Describe(s.metadata, s.columns)
	return s.schema.Validate()
}

func (s *source) fieldError(f *field, err error) error {
	return fmt.Errorf("line %d: field %.80q: %w; correct it, or leave the field out with --fields", s.in.line, f.Name, err)
}

// nextLine parses the next object into the fields' values.
func (s *source) nextLine() error {
	text, err := s.in.next()
	if err != nil {
		return err
	}
	for _, f := range s.fields {
		f.value.present = false
	}
	if err := (&parser{text: text, set: s.set, asText: s.asText}).line(); err != nil {
		return fmt.Errorf("line %d: %w", s.in.line, err)
	}
	return nil
}

func (s *source) Next() (string, format.Sample, error) {
	err := s.nextLine()
	if end := errors.Is(err, io.EOF); end && s.read == s.rows {
		return "", nil, io.EOF
	} else if end || err == nil && s.read == s.rows {
		err = errors.New("the file changed while it was read")
	}
	for i := 0; i < len(s.chosen) && err == nil; i++ {
		f := s.chosen[i]
		if err = f.put(s.valueOf(f), s.sample); err != nil {
			err = s.fieldError(f, err)
		}
	}
	if err != nil {
		return "", nil, fmt.Errorf("%s: %w", s.in.file.Name(), err)
	}
	s.read++
	return "", s.sample, nil
}

func (s *source) Notes() []string {
	notes := nested.Notes(s.columns)
	if name := strings.ToLower(s.in.file.Name()); s.rows == 1 && !s.in.array && strings.HasSuffix(strings.TrimSuffix(name, ".gz"), ".json") {
		notes = append(notes, `the file is one JSON object, so it is 1 record; for rows save an array of objects, as pandas' orient="records" does`)
	}
	return notes
}

func (s *source) Columns() []*nested.Column   { return s.columns }
func (s *source) Schema() format.Schema       { return s.schema }
func (s *source) Metadata() map[string]string { return s.metadata }
func (s *source) Len() int                    { return s.rows }
func (s *source) Close() error                { return s.in.file.Close() }
