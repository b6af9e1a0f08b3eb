package webdataset

import (
	"archive/tar"
	"cmp"
	"encoding/json"
	"fmt"
	"net/url"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/kv"
)

const (
	// commentKey is the PAX record that every reader of tar files ignores.
	commentKey = "comment"
	// maxDescriptionSize fits in the largest header that package tar takes.
	maxDescriptionSize = 1<<20 - blockSize
)

// description is what file names cannot say of an export. It is the JSON in the
// comment of a global header. In other programs' files it is the zero value.
type description struct {
	Fields   []describedField  `json:"larder_fields"`
	Metadata map[string]string `json:"larder_metadata,omitempty"`
	// Numbered is set if the first sample had no key. Then bare digits stand for none.
	Numbered bool `json:"larder_numbered,omitempty"`
}

// describedField is the field whose files have a suffix.
type describedField struct {
	format.Field
	// Suffix is in lower case.
	Suffix string `json:"suffix"`
	// Masked is set if the field had a mask, and so has no file where that was false.
	Masked bool `json:"masked,omitempty"`
}

func (d description) header() (*tar.Header, error) {
	text, err := json.Marshal(d)
	if err != nil {
		return nil, err
	}
	if len(text) > maxDescriptionSize {
		return nil, &kv.LimitError{What: "size of the schema and the metadata", Size: int64(len(text)), Limit: maxDescriptionSize}
	}
	return &tar.Header{Typeflag: tar.TypeXGlobalHeader, PAXRecords: map[string]string{commentKey: string(text)}}, nil
}

// describe takes the description from a header, unless the comment is another program's.
func (r *reader) describe(h *tar.Header) error {
	var about description
	if json.Unmarshal([]byte(h.PAXRecords[commentKey]), &about) != nil || about.Fields == nil {
		return nil //nolint:nilerr // a comment may be any text
	}
	r.about = about
	for _, f := range about.Fields {
		c, err := r.column(f.Suffix)
		if err := cmp.Or(err, format.Schema{f.Field}.Validate()); err != nil {
			return err
		}
		c.described = &f
	}
	return nil
}

const digits = "0123456789"

func isNumber(key string) bool { return strings.Trim(key, digits) == "" }

// stem returns what the names of the nth sample's files start with.
func (d description) stem(key string, n int) string {
	switch {
	case key == "":
		return fmt.Sprintf("%09d", n)
	case d.Numbered && isNumber(key):
		return escape(key, digits)
	}
	return escapeKey(key)
}

// restoreKey undoes stem.
func (d description) restoreKey(key string) string {
	if d.Numbered && isNumber(key) {
		return ""
	}
	if original, err := url.PathUnescape(key); err == nil && d.Fields != nil {
		return original
	}
	return key
}

// escapeKey makes a key a relative path that stays inside its folder, whose last part
// has no dot, and that readers do not skip as one of their own __NAME__ entries.
func escapeKey(key string) string {
	parts := strings.Split(key, "/")
	for _, part := range parts {
		if strings.Trim(part, ".") == "" || strings.HasPrefix(part, "__") {
			return escape(key, "./_")
		}
	}
	last := len(parts) - 1
	for i, part := range parts[:last] {
		parts[i] = escape(part, "")
	}
	parts[last] = escape(parts[last], ".")
	return strings.Join(parts, "/")
}

// escape spells as %XX the given characters, and those that are not safe in a path.
func escape(text, more string) string {
	var out strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		if r == utf8.RuneError || unicode.IsControl(r) || strings.ContainsRune(`%\:`, r) || strings.ContainsRune(more, r) {
			for _, b := range []byte(text[:size]) {
				fmt.Fprintf(&out, "%%%02X", b)
			}
		} else {
			out.WriteRune(r)
		}
		text = text[size:]
	}
	return out.String()
}
