// Package games is what self-play games have beyond other episodes: their fields and
// their metadata. docs/replay-format.md specifies the same for other readers.
package games

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/kzero"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/dataset/episodes"
	"github.com/larderdb/larder/kv"
)

// The fields of a position.
const (
	ScalarsField      = "scalars"
	PlanesField       = "planes"
	InputScalarsField = "input_scalars"
	PolicyIndexField  = "policy_index"
	PolicyValueField  = "policy_value"
	MoverField        = "mover"
	HeaderField       = "game"
	// ExtraField exists only if the Description names extra scalars.
	ExtraField = "extra_scalars"
)

// MetadataKey is the metadata entry that holds the Description, as JSON.
const MetadataKey = episodes.GamesKey

// NoGameStarts is the flag, in a game's header, for a kZero set that did not list its
// games. Each lower bit i is set if the set lacked scalar i.
const NoGameStarts = 1 << 32

// version numbers the layout in this package.
const version = 1

// Description says which game a dataset holds.
type Description struct {
	kzero.Spec
	// Extra names the scalars of imported files that kzero.Scalars has no place for.
	Extra []string `json:"extra_scalar_names,omitempty"`
}

type stored struct {
	Version int `json:"version"`
	Description
	ScalarNames []string `json:"scalar_names"`
}

// Is reports whether a dataset with this metadata holds games.
func Is(metadata map[string]string) bool {
	_, ok := metadata[MetadataKey]
	return ok
}

// Describe returns the Description in a dataset's metadata.
func Describe(metadata map[string]string) (Description, error) {
	var s stored
	err := json.Unmarshal([]byte(metadata[MetadataKey]), &s)
	switch {
	case s.Version > version:
		err = fmt.Errorf("%w: the games have layout version %d, and this Larder reads up to %d; upgrade Larder", kv.ErrVersion, s.Version, version)
	case err != nil:
	case s.Version != version:
		err = errors.New("it has no version")
	default:
		err = s.Validate()
	}
	if err != nil {
		return Description{}, fmt.Errorf("metadata %q: %w", MetadataKey, err)
	}
	return s.Description, nil
}

// Metadata is the inverse of Describe. Equal descriptions give equal text.
func (d Description) Metadata() map[string]string {
	text, _ := json.Marshal(stored{version, d, kzero.ScalarNames()}) // strings and integers cannot fail
	return map[string]string{MetadataKey: string(text)}
}

// Agree returns an error if both sets of metadata describe games, and not the same.
// Two games may well have one schema.
func Agree(stored, added map[string]string) error {
	if !Is(stored) || !Is(added) || stored[MetadataKey] == added[MetadataKey] {
		return nil
	}
	have, err := Describe(stored)
	if err != nil {
		return err
	}
	want, err := Describe(added)
	switch {
	case err != nil:
	case !have.Equal(want.Spec):
		err = fmt.Errorf("it holds %v, not %v", have.Spec, want.Spec)
	case !slices.Equal(have.Extra, want.Extra):
		err = fmt.Errorf("it has the extra scalars %.100q, not %.100q", have.Extra, want.Extra)
	}
	return err
}

// Schema returns the fields that every position has.
func (d Description) Schema() format.Schema {
	schema := format.Schema{
		{Name: ScalarsField, DType: tensor.Float32, Shape: []int{kzero.NumScalars}},
		{Name: PlanesField, DType: tensor.Uint8, Shape: []int{d.PackedSize()}},
		{Name: InputScalarsField, DType: tensor.Float32, Shape: []int{d.InputScalars}},
		{Name: PolicyIndexField, DType: tensor.Uint32, Shape: []int{format.Ragged}},
		{Name: PolicyValueField, DType: tensor.Float32, Shape: []int{format.Ragged}},
		{Name: MoverField, DType: tensor.Uint8},
		{Name: HeaderField, DType: tensor.Int64, Shape: []int{format.Ragged}},
	}
	if len(d.Extra) > 0 {
		schema = append(schema, format.Field{Name: ExtraField, DType: tensor.Float32, Shape: []int{len(d.Extra)}})
	}
	return schema
}

// OwnFields returns the fields of a dataset of games beyond those of Schema. It reports
// false if one of those is missing.
func (d Description) OwnFields(schema format.Schema) (own format.Schema, ok bool) {
	base := d.Schema()
	own = slices.DeleteFunc(slices.Clone(schema), func(f format.Field) bool { return slices.ContainsFunc(base, f.Equal) })
	return own, len(schema)-len(own) == len(base)
}

// Planes returns the bytes of a PlanesField as bools, in the game's plane shape.
func Planes(metadata map[string]string, packed []byte) (tensor.Tensor, error) {
	d, err := Describe(metadata)
	if err != nil {
		return tensor.Tensor{}, err
	}
	if len(packed) != d.PackedSize() {
		return tensor.Tensor{}, fmt.Errorf("planes of shape %v take %d bytes, not %d", d.PlaneShape, d.PackedSize(), len(packed))
	}
	planes := make([]bool, d.PlaneSize())
	Unpack(planes, packed)
	return tensor.New(planes, d.PlaneShape...), nil
}
