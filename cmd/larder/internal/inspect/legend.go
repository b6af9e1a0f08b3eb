package inspect

import (
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/kzero"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/dataset/episodes"
	"github.com/larderdb/larder/internal/dataset/games"
	"github.com/larderdb/larder/internal/files/arrowconv"
	"github.com/larderdb/larder/internal/files/table"
	"github.com/larderdb/larder/internal/sys/printable"
	"github.com/larderdb/larder/reader"
)

// Legend says what a dataset's values mean to people: class names, times, nulls,
// and the names of a position's scalars. It takes them from the metadata.
type Legend struct {
	Schema format.Schema
	Kind   episodes.Kind
	// Game is set if the Kind is Games.
	Game games.Description

	metadata map[string]string
	classes  map[string][]string
	masks    map[string]string // by field, the field that is false for its nulls
}

// NewLegend returns a dataset's Legend. Metadata that it cannot read is passed over.
func NewLegend(ds reader.Source) *Legend {
	l := &Legend{Schema: ds.Schema(), metadata: ds.Metadata(), classes: map[string][]string{}, masks: map[string]string{}}
	if l.Kind = episodes.KindOf(l.metadata, l.Schema); l.Kind == episodes.Games {
		var err error
		l.Game, err = games.Describe(l.metadata)
		if _, whole := l.Game.OwnFields(l.Schema); err != nil || !whole {
			l.Kind = episodes.Plain
		}
	}
	for name, feature := range arrowconv.HubFeatures(l.metadata) {
		l.classes[name] = feature.Names
	}
	var listed []string
	if json.Unmarshal([]byte(l.metadata["classes"]), &listed) == nil {
		l.classes["label"] = listed
	}
	for _, f := range l.Schema {
		if masked, ok := strings.CutSuffix(f.Name, table.MaskSuffix); ok && f.DType == tensor.Bool && len(f.Shape) == 0 {
			l.masks[masked] = f.Name
		}
	}
	return l
}

// Metadata returns an entry of the dataset's metadata, or "".
func (l *Legend) Metadata(name string) string { return l.metadata[name] }

// Mask returns the field that is false where a field is null, or "".
func (l *Legend) Mask(field string) string { return l.masks[field] }

// IsNull reports whether a field of a sample is null.
func (l *Legend) IsNull(sample reader.Sample, field string) bool {
	mask := sample[l.masks[field]]
	return l.masks[field] != "" && mask.Len() == 1 && mask.Bytes()[0] == 0
}

// Shown returns the fields that people want to see: not the masks, which show as
// nulls, nor an episode's header.
func (l *Legend) Shown() (names []string) {
	has := map[string]bool{}
	for _, f := range l.Schema {
		has[f.Name] = true
	}
	for _, f := range l.Schema {
		masked := strings.TrimSuffix(f.Name, table.MaskSuffix)
		isMask := l.masks[masked] == f.Name && has[masked]
		if !isMask && (l.Kind == episodes.Plain || f.Name != l.Kind.HeaderField().Name) {
			names = append(names, f.Name)
		}
	}
	return names
}

// OrDefault returns the fields that were asked for, or else all for a program and the
// Shown ones for people.
func (l *Legend) OrDefault(asked []string, forProgram bool) []string {
	switch {
	case asked != nil:
		return asked
	case forProgram:
		return l.Schema.Names()
	}
	return l.Shown()
}

// WithMasks returns the fields, and the masks that those have.
func (l *Legend) WithMasks(fields []string) []string {
	all := slices.Clone(fields)
	for _, name := range fields {
		if mask := l.masks[name]; mask != "" && !slices.Contains(fields, mask) {
			all = append(all, mask)
		}
	}
	return all
}

// Components returns the names of a vector's elements, or nil if they have none.
func (l *Legend) Components(field string) []string {
	switch {
	case l.Kind != episodes.Games:
	case field == games.ScalarsField:
		return kzero.ScalarNames()
	case field == games.ExtraField:
		return l.Game.Extra
	}
	return nil
}

// Class returns the name of a field's value, which is given as digits, or "".
func (l *Legend) Class(field, value string) string {
	if class, err := strconv.Atoi(value); err == nil && class >= 0 && class < len(l.classes[field]) {
		return l.classes[field][class]
	}
	return ""
}

// timeType matches the Arrow types that count time, such as "timestamp[ms, tz=UTC]".
var timeType = regexp.MustCompile(`^(date32|date64|timestamp|time32|time64|duration)(?:\[(s|ms|us|ns)(, tz=)?)?`)

// Time returns a field's value, which is given as digits, as a date or a time, or "".
func (l *Legend) Time(field, value string) string {
	match := timeType.FindStringSubmatch(l.metadata[arrowconv.TypeKey(field)])
	n, err := strconv.ParseInt(value, 10, 64)
	if match == nil || err != nil {
		return ""
	}
	perSecond := map[string]int64{"s": 1, "ms": 1e3, "": 1e3, "us": 1e6, "ns": 1e9}[match[2]]
	at := time.Unix(n/perSecond, n%perSecond*(1e9/perSecond)).UTC()
	switch kind := match[1]; {
	case kind == "date32":
		return time.Unix(0, 0).UTC().AddDate(0, 0, int(n)).Format(time.DateOnly)
	case kind == "date64":
		return at.Format(time.DateOnly)
	case kind == "duration":
		return value + " " + match[2]
	case kind != "timestamp":
		return at.Format("15:04:05.999999999")
	case match[3] != "":
		return at.Format("2006-01-02 15:04:05.999999999 UTC")
	}
	return at.Format("2006-01-02 15:04:05.999999999")
}

// How much of a tensor Brief shows.
const (
	briefElements = 8
	briefText     = 400
)

// Brief returns a field of a sample in one line. It is not yet safe for a terminal.
func (l *Legend) Brief(sample reader.Sample, field string) string {
	t := sample[field]
	switch rank := len(t.Shape()); {
	case l.IsNull(sample, field):
		return "null"
	case l.Kind == episodes.Games && field == games.ScalarsField:
		return DescribePosition(Scalars(sample))
	case l.Kind == episodes.Games && field == games.PlanesField:
		return fmt.Sprintf("bool%v", l.Game.PlaneShape)
	case rank == 0:
		return l.Element(field, t, 0)
	case t.Len() == 0 || rank > 1 && t.Len() > briefElements:
		return t.String()
	}
	words := []string{t.String()}
	for i := range min(t.Len(), briefElements) {
		word := l.Element(field, t, i)
		if t.DType() == tensor.String {
			word = strconv.Quote(word)
		}
		words = append(words, word)
	}
	if t.Len() > briefElements {
		words = append(words, "…")
	}
	return strings.Join(words, " ")
}

// Element returns element i of a field's tensor in a few words.
func (l *Legend) Element(field string, t tensor.Tensor, i int) string {
	switch d := t.DType(); {
	case d == tensor.String:
		return Shorten(string(t.Item(i)), briefText)
	case d == tensor.Bytes:
		return describeBytes(t.Item(i))
	case d.IsFloat():
		return Number(Floats(t.Reshape(t.Len()).Rows(i, i+1))[0])
	}
	digits := element(t, i)
	if class := l.Class(field, digits); class != "" {
		return Shorten(class, briefText) + " (" + digits + ")"
	}
	if at := l.Time(field, digits); at != "" {
		return at
	}
	return digits
}

// describeBytes returns short text as it is, and of anything else the kind and size.
func describeBytes(data []byte) string {
	kind, _, _ := strings.Cut(http.DetectContentType(data), ";")
	if strings.HasPrefix(kind, "text/") && utf8.Valid(data) {
		return Shorten(string(data), briefText)
	}
	return strings.TrimPrefix(kind+", ", "application/octet-stream, ") + printable.Size(int64(len(data)))
}

// Shorten cuts text to a number of characters, and marks the cut.
func Shorten(text string, most int) string {
	if short := fmt.Sprintf("%.*s", most, text); len(short) < len(text) {
		return short + "…"
	}
	return text
}

// Number returns a float with as many digits as people read.
func Number(x float64) string {
	if x >= 1e5 && x < 1e15 || x <= -1e5 && x > -1e15 {
		return strconv.FormatFloat(x, 'f', 0, 64)
	}
	return strconv.FormatFloat(x, 'g', 5, 64)
}

// Floats returns a numeric tensor's elements, which must not be changed.
func Floats(t tensor.Tensor) []float64 {
	wide, _ := t.Convert(tensor.Float64) // only text has none
	values, _ := tensor.Values[float64](wide)
	return values
}

// Scalars returns the scalars of a game's position.
func Scalars(position reader.Sample) (s kzero.Scalars) {
	values, _ := tensor.Values[float32](position[games.ScalarsField]) // the Legend has checked the schema
	copy(s.Array()[:], values)
	return s
}

// DescribePosition returns a position's move, and the result for the player to move.
func DescribePosition(s kzero.Scalars) string {
	move := "plays " + Number(float64(s.Move))
	if s.IsFinal == 1 {
		move = "final"
	} else if s.Move < 0 {
		move = "move unknown"
	}
	switch result := s.Result.Value; {
	case result > 0:
		return move + ", mover wins"
	case result < 0:
		return move + ", mover loses"
	case result == 0:
		return move + ", draw"
	}
	return move
}
