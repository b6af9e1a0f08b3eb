package convert

import (
	"encoding/json"
	"fmt"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/internal/dataset/episodes"
	"github.com/larderdb/larder/internal/files/arrowconv"
)

// meanings holds what the sources' metadata says that their values mean, by topic.
type meanings map[string]struct{ value, source string }

// add returns an error if the source would mean different things by the same
// values as one that was added before.
func (m meanings) add(source string, schema format.Schema, metadata map[string]string) error {
	for _, s := range statements(schema, metadata) {
		first, known := m[s.topic]
		switch {
		case s.value == "":
		case !known:
			first.value, first.source = s.value, source
			m[s.topic] = first
		case s.value != first.value:
			return fmt.Errorf("%s and %s cannot be in one dataset: their %s differs: %.300s and %.300s", first.source, source, s.topic, first.value, s.value)
		}
	}
	return nil
}

// noteReplaced tells of class names from --metadata that are not those of the sources,
// whose labels are kept as they are.
func (m meanings) noteReplaced(opts *ImportOptions) {
	var given []string
	if json.Unmarshal([]byte(opts.Metadata["classes"]), &given) != nil {
		return
	}
	for _, topic := range []string{`metadata "classes"`, `list of classes for "label"`} {
		if first := m[topic]; first.value != "" && first.value != fmt.Sprintf("%q", given) {
			opts.notef("%s: its labels count in the classes %.300s and are not changed, though --metadata classes names others", first.source, first.value)
		}
	}
}

type statement struct{ topic, value string }

func statements(schema format.Schema, metadata map[string]string) []statement {
	entry := func(key string) statement { return statement{fmt.Sprintf("metadata %q", key), metadata[key]} }
	list := []statement{entry("classes"), entry(episodes.GamesKey)}
	if names := []string(nil); json.Unmarshal([]byte(list[0].value), &names) == nil {
		list[0].value = fmt.Sprintf("%q", names) // however the JSON is spaced
	}
	hub := arrowconv.HubFeatures(metadata)
	for _, f := range schema {
		if !f.DType.IsInteger() {
			continue
		}
		list = append(list, entry(arrowconv.TypeKey(f.Name))) // a time's type holds its unit
		if names := hub[f.Name].Names; len(names) > 0 {
			list = append(list, statement{fmt.Sprintf("list of classes for %q", f.Name), fmt.Sprintf("%q", names)})
		}
	}
	return list
}
