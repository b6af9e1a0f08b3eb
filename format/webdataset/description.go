package webdataset

import (
	"archive/tar"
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
	// Fields gives the field of each suffix, in lower case.
	Fields   map[string]format.Field `json:"larder_fields"`
	Metadata map[string]string       `json:"larder_metadata,omitempty"`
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

// parse takes the description from a header, unless the comment is another program's.
func (d *description) parse(h *tar.Header) {
	var found description
	if json.Unmarshal([]byte(h.PAXRecords[commentKey]), &found) == nil && found.Fields != nil {
		*d = found
	}
}

// restoreKey undoes escapeKey.
func (d description) restoreKey(key string) string {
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
