package torsh

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/files/arrayio"
	"github.com/larderdb/larder/internal/files/tensorjson"
	"github.com/larderdb/larder/kv"
)

const maxNumberSize = 2048

var (
	objectStart = regexp.MustCompile(`^\s*\{`)
	tensorStart = regexp.MustCompile(`^\s*\{\s*"metadata"\s*:\s*\{\s*"shape"\s*:\s*\{\s*"dims"`)
)

// asUTF8 undoes the byte order marks and the UTF-16 that Windows' tools save.
func asUTF8(r io.Reader) io.Reader { return transform.NewReader(r, unicode.BOMOverride(transform.Nop)) }

func headText(head []byte) []byte {
	text, _ := io.ReadAll(asUTF8(bytes.NewReader(head))) // a character may be cut in two
	return text
}

func startsObject(head []byte) bool { return objectStart.Match(headText(head)) }

// SniffJSON reports whether a file that starts with head is a tensor in JSON as
// ToRSh writes it. [Open] also reads one whose members were put in another order.
func SniffJSON(head []byte) bool { return tensorStart.Match(headText(head)) }

func addJSON(archive *arrayio.Archive, file arrayio.File) error {
	s := newScanner(file)
	if err := s.seek("metadata"); err != nil {
		return err
	}
	var m metadata
	text := &io.LimitedReader{R: s.r, N: maxMetadataSize}
	if err := json.NewDecoder(text).Decode(&m); text.N == 0 {
		return &kv.LimitError{What: "metadata size", Size: maxMetadataSize + 1, Limit: maxMetadataSize}
	} else if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return errCut
	} else if err != nil {
		return fmt.Errorf("bad metadata: %w", err)
	}
	if m.Shape.Dims == nil {
		return errors.New("not a ToRSh file: its metadata has no shape")
	}
	info, size, err := m.info()
	if err != nil {
		return err
	}
	info.StoredSize = file.Size()
	count := size / int64(info.DType.Size())
	if count > file.Size() {
		return arrayio.Truncated(fmt.Sprintf("shape %v", info.Shape), 2*count, file.Size())
	}
	return m.add(archive, info, &arrayio.Stream{Size: size, Start: func() (io.Reader, error) {
		s := newScanner(file)
		if err := s.seek("data"); err != nil {
			return nil, err
		}
		return &elements{scanner: s, dtype: info.DType, count: count}, s.expect("[")
	}})
}

var errCut = errors.New("truncated: the JSON does not end")

// scanner splits JSON into tokens in constant memory, which encoding/json cannot
// do for a value that is skipped.
type scanner struct {
	r     *bufio.Reader
	line  int
	token []byte // cut short past maxNumberSize
}

func newScanner(file arrayio.File) *scanner {
	return &scanner{r: bufio.NewReaderSize(asUTF8(file.Reader()), 64<<10), line: 1}
}

// next reads a punctuation mark, a string with its quotes, or a bare word.
func (s *scanner) next() error {
	s.token = s.token[:0]
	for quoted, escaped := false, false; ; {
		c, err := s.r.ReadByte()
		if errors.Is(err, io.EOF) {
			return errCut
		} else if err != nil {
			return err
		}
		space := c == ' ' || c == '\n' || c == '\r' || c == '\t'
		mark := c == ',' || c == ':' || c == '[' || c == ']' || c == '{' || c == '}'
		if !quoted && (space || mark) && len(s.token) > 0 {
			return s.r.UnreadByte()
		}
		if c == '\n' {
			s.line++
		}
		if (quoted || !space) && len(s.token) <= maxNumberSize {
			s.token = append(s.token, c)
		}
		if !quoted && mark || quoted && !escaped && c == '"' {
			return nil
		}
		quoted, escaped = quoted || c == '"', !escaped && c == '\\'
	}
}

func (s *scanner) is(token string) bool { return string(s.token) == token }

func (s *scanner) expect(token string) error {
	err := s.next()
	if err == nil && !s.is(token) {
		err = fmt.Errorf("line %d: found %.20q where %q should be", s.line, s.token, token)
	}
	return err
}

// seek moves to the value of a member of the outermost object.
func (s *scanner) seek(name string) error {
	if err := s.expect("{"); err != nil {
		return err
	}
	key := `"` + name + `"`
	for depth, isKey := 1, true; depth > 0; isKey = depth == 1 && s.is(",") {
		switch err := s.next(); {
		case err != nil:
			return err
		case isKey && s.is(key):
			return s.expect(":")
		case s.is("{"), s.is("["):
			depth++
		case s.is("}"), s.is("]"):
			depth--
		}
	}
	return fmt.Errorf("not a ToRSh file: the JSON has no %s", key)
}

// elements reads the array "data" as little-endian elements.
type elements struct {
	*scanner
	dtype        tensor.DType
	index, count int64
	buf, pending []byte
}

func (e *elements) Read(p []byte) (n int, _ error) {
	for n < len(p) {
		if len(e.pending) == 0 {
			if e.index == e.count {
				return n, e.finish()
			}
			if err := e.parse(); err != nil {
				return n, fmt.Errorf("line %d, element %d: %w", e.line, e.index, err)
			}
			e.pending, e.index = e.buf, e.index+1
		}
		copied := copy(p[n:], e.pending)
		n, e.pending = n+copied, e.pending[copied:]
	}
	return n, nil
}

func (e *elements) parse() (err error) {
	if err = e.next(); err == nil && e.index > 0 && !e.is("]") {
		if !e.is(",") {
			return fmt.Errorf("found %.20q where a comma should be", e.token)
		}
		err = e.next()
	}
	switch {
	case err != nil:
	case e.is("]"):
		err = fmt.Errorf("the data ends, but the shape holds %d elements", e.count)
	case e.is("null"):
		err = errors.New("it is null, which ToRSh writes for NaN and both infinities alike; save the tensor as .trsh")
	case len(e.token) > maxNumberSize:
		err = &kv.LimitError{What: "number size", Size: int64(len(e.token)), Limit: maxNumberSize}
	default:
		e.buf, err = tensorjson.ParseNumber(e.buf[:0], spelled(e.dtype), e.token)
	}
	return err
}

// finish returns io.EOF if the data ends here, and the file after the object.
func (e *elements) finish() error {
	if err := e.next(); err != nil {
		return err
	}
	if !e.is("]") {
		return fmt.Errorf("line %d: the data goes on past the %d elements that the shape holds", e.line, e.count)
	}
	for depth := 1; depth > 0; {
		if err := e.next(); err != nil {
			return err
		}
		if e.is("{") {
			depth++
		} else if e.is("}") {
			depth--
		}
	}
	if err := e.next(); !errors.Is(err, errCut) || len(e.token) > 0 {
		return fmt.Errorf("line %d: more follows the tensor", e.line)
	}
	return io.EOF
}

// spelled returns the dtype that elements are written as. A half is its bits.
func spelled(dtype tensor.DType) tensor.DType {
	if dtype == tensor.Float16 || dtype == tensor.BFloat16 {
		return tensor.Uint16
	}
	return dtype
}

// WriteJSON writes one array as JSON: indented at level 0 and on one line above
// it, as ToRSh does. A float32 or float64 that is not finite is an error.
// Metadata is as for [Write].
func WriteJSON(w io.Writer, arrays []format.Array, opts format.Options) error {
	array, m, err := describe(arrays, opts)
	if err != nil {
		return err
	}
	m.Format = "Json"
	head, before, tail := "{\n  \"metadata\": %s,\n  \"data\": [", "\n    ", "\n  ]\n}\n"
	encoded, err := json.MarshalIndent(m, "  ", "  ")
	if opts.Level > 0 {
		head, before, tail = strings.Join(strings.Fields(head), ""), "", "]}\n"
		encoded, err = json.Marshal(m)
	}
	if err != nil {
		return err
	}
	buf, field, index := fmt.Appendf(nil, head, encoded), array.Field(), 0
	err = arrayio.Slabs(array, opts, func(_ int, t tensor.Tensor) error {
		for data := t.Bytes(); len(data) > 0; data, index = data[field.DType.Size():], index+1 {
			if index > 0 {
				buf = append(buf, ',')
			}
			start := len(buf) + len(before)
			if buf = tensorjson.AppendNumber(append(buf, before...), spelled(field.DType), data); tensorjson.IsNonFinite(buf[start:]) {
				return fmt.Errorf("field %q, element %d: ToRSh's JSON cannot hold %s; export to .trsh", field.Name, index, buf[start:])
			}
			if len(buf) >= arrayio.SlabSize(opts) {
				if _, err := w.Write(buf); err != nil {
					return err
				}
				buf = buf[:0]
			}
		}
		return nil
	})
	if err == nil {
		_, err = w.Write(append(buf, tail...))
	}
	return err
}
