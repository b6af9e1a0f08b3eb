package catalog

import (
	"fmt"
	"slices"

	"github.com/larderdb/larder/format"
)

// CloneSchema returns a copy that shares no memory with s.
func CloneSchema(s format.Schema) format.Schema {
	s = slices.Clone(s)
	for i := range s {
		s[i].Shape = append([]int(nil), s[i].Shape...)
	}
	return s
}

// Difference names the first field in which two unequal schemas differ. The
// names say whose each schema is.
func Difference(aName string, a format.Schema, bName string, b format.Schema) string {
	for _, f := range a {
		if i := b.Index(f.Name); i < 0 {
			return fmt.Sprintf("%s has field %v, but %s does not", aName, f, bName)
		} else if !f.Equal(b[i]) {
			return fmt.Sprintf("%s has field %v, but %s has %v", aName, f, bName, b[i])
		}
	}
	for _, f := range b {
		if a.Index(f.Name) < 0 {
			return fmt.Sprintf("%s lacks field %v, which %s has", aName, f, bName)
		}
	}
	return "the schemas are equal"
}
