package stats

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"unicode/utf8"

	"github.com/larderdb/larder/cmd/larder/internal/inspect"
	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/files/tensorjson"
)

// Class is one value of a field, and how many records have it.
type Class struct {
	// Value is a number, a bool or a string.
	Value json.RawMessage `json:"value"`
	Name  string          `json:"name,omitempty"`
	Count int             `json:"count"`
	// Label is the value as people read it.
	Label string `json:"-"`
}

// A field has classes only while it keeps within these bounds. The first has room for
// ImageNet-21k, and the second bounds the memory of a table with many columns.
const (
	mostClasses    = 1 << 15
	mostAllClasses = 1 << 22
	longestClass   = 200
	// fewClasses is how many values count as classes even if none is repeated.
	fewClasses = 20
)

// classCounts counts each value's records, by its bytes.
type classCounts struct {
	counts map[string]*int // nil if the field has no classes
	most   int
}

func newClassCounts(f format.Field, fields int) classCounts {
	if n, err := tensor.Count(f.Shape); err != nil || n != 1 || f.IsOpen() || f.DType.IsFloat() || f.DType == tensor.Bytes {
		return classCounts{}
	}
	return classCounts{map[string]*int{}, min(mostClasses, mostAllClasses/fields)}
}

func (c *classCounts) add(row tensor.Tensor) {
	if c.counts == nil {
		return
	}
	switch value := row.Bytes(); {
	case c.counts[string(value)] != nil:
		*c.counts[string(value)]++
	case len(c.counts) == c.most || len(value) > longestClass:
		c.counts = nil
	default:
		c.counts[string(value)] = new(1)
	}
}

// result returns the classes in the order of their values, or nil if most records
// have a value of their own, as ids and sentences do.
func (c *classCounts) result(f format.Field, legend *inspect.Legend) (classes []Class) {
	element := func(value string) tensor.Tensor {
		if f.DType == tensor.String {
			return tensor.Text(value)
		}
		t, _ := tensor.FromBytes(f.DType, append(make([]byte, 0, 8), value...)) // it came from one
		return t
	}
	values := slices.Sorted(maps.Keys(c.counts))
	if f.DType != tensor.String {
		slices.SortStableFunc(values, func(a, b string) int {
			return cmp.Compare(inspect.Floats(element(a))[0], inspect.Floats(element(b))[0])
		})
	}
	records, named := 0, false
	for _, value := range values {
		class := Class{Value: tensorjson.AppendElement(nil, f.DType, []byte(value)), Count: *c.counts[value]}
		class.Name, class.Label = legend.Class(f.Name, string(class.Value)), legend.Element(f.Name, element(value), 0)
		classes = append(classes, class)
		records += class.Count
		named = named || class.Name != ""
	}
	if !named && len(classes) > max(fewClasses, records/2) {
		return nil
	}
	return classes
}

// Commonest returns up to n classes: all in their order if they fit, and otherwise
// the largest, from the top.
func Commonest(classes []Class, n int) []Class {
	if len(classes) <= n {
		return classes
	}
	return slices.SortedStableFunc(slices.Values(classes), func(a, b Class) int { return b.Count - a.Count })[:n]
}

// Lengths sums up the sizes of a field's records. The percentiles are exact, and
// interpolate as NumPy's do.
type Lengths struct {
	// Unit is "characters" or "bytes" for one text or blob, "rows" along the one axis
	// that varies among several, and otherwise "elements".
	Unit string  `json:"unit"`
	Mean float64 `json:"mean"`
	Min  int     `json:"min"`
	P25  float64 `json:"p25"`
	P50  float64 `json:"p50"`
	P75  float64 `json:"p75"`
	P90  float64 `json:"p90"`
	P95  float64 `json:"p95"`
	P99  float64 `json:"p99"`
	Max  int     `json:"max"`
	// Counts has the records of each length.
	Counts map[int]int `json:"-"`
}

// lengthCounts counts the records of each length. So many lengths need so many bytes
// of records that it stays small.
type lengthCounts struct {
	counts  map[int]int // nil if the size is fixed
	unit    string
	measure func(tensor.Tensor) int
}

func newLengthCounts(f format.Field) lengthCounts {
	l := lengthCounts{counts: map[int]int{}, unit: "elements", measure: tensor.Tensor.Len}
	axis := slices.Index(f.Shape, format.Ragged)
	switch {
	case f.IsOpen():
	case axis >= 0 && len(f.Shape) > 1 && !slices.Contains(f.Shape[axis+1:], format.Ragged):
		l.unit, l.measure = "rows", func(t tensor.Tensor) int { return t.Shape()[axis] }
	case axis >= 0:
	case len(f.Shape) > 0 || !f.DType.IsVariable():
		return lengthCounts{}
	case f.DType == tensor.String:
		l.unit, l.measure = "characters", func(t tensor.Tensor) int { return utf8.RuneCount(t.Item(0)) }
	default:
		l.unit, l.measure = "bytes", func(t tensor.Tensor) int { return len(t.Item(0)) }
	}
	return l
}

func (l *lengthCounts) add(row tensor.Tensor) {
	if l.counts != nil {
		l.counts[l.measure(row)]++
	}
}

func (l *lengthCounts) result() *Lengths {
	if len(l.counts) == 0 {
		return nil
	}
	lengths := slices.Sorted(maps.Keys(l.counts))
	upTo, records, sum := make([]int, len(lengths)), 0, 0.0
	for i, length := range lengths {
		records += l.counts[length]
		upTo[i], sum = records, sum+float64(length)*float64(l.counts[length])
	}
	nth := func(n int) float64 {
		i, _ := slices.BinarySearch(upTo, min(n+1, records))
		return float64(lengths[i])
	}
	percentile := func(p float64) float64 {
		place := p / 100 * float64(records-1)
		below := int(place)
		return nth(below) + (place-float64(below))*(nth(below+1)-nth(below))
	}
	return &Lengths{
		Unit: l.unit, Mean: sum / float64(records), Min: lengths[0], Max: lengths[len(lengths)-1], Counts: l.counts,
		P25: percentile(25), P50: percentile(50), P75: percentile(75), P90: percentile(90), P95: percentile(95), P99: percentile(99),
	}
}
