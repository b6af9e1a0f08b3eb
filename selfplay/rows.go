package selfplay

import (
	"errors"
	"fmt"
	"unsafe"

	"github.com/larderdb/larder/format/kzero"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/dataset/episodes"
	"github.com/larderdb/larder/internal/dataset/games"
)

// source holds decoded records. It is a reader.Batch or a replay.Batch.
type source interface {
	Field(name string) tensor.Tensor
	Offsets(name string) []int
	Row(name string, row int) tensor.Tensor
	Key(row int) []byte
}

// rows are the positions in a source, over its memory.
type rows struct {
	*layout
	source source

	scalars                []Scalars
	planes, movers         []byte
	inputs, weights, extra []float32
	moves                  []uint32
	moveEnds               []int
}

// bind points the slices at what a source of the dataset at path now holds.
func (r *rows) bind(path string, s source) error {
	var flat []float32
	err := errors.Join(
		column(&flat, s, games.ScalarsField),
		column(&r.planes, s, games.PlanesField),
		column(&r.inputs, s, games.InputScalarsField),
		column(&r.moves, s, games.PolicyIndexField),
		column(&r.weights, s, games.PolicyValueField),
		column(&r.movers, s, games.MoverField),
	)
	if err == nil && len(r.Extra) > 0 {
		err = column(&r.extra, s, games.ExtraField)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	r.source, r.scalars, r.moveEnds = s, asScalars(flat), s.Offsets(games.PolicyIndexField)
	for i, end := range s.Offsets(games.PolicyValueField)[1:] {
		if end != r.moveEnds[i+1] {
			return episodes.Broken(path, string(s.Key(i)), "its policy's indices and values differ in number")
		}
	}
	return nil
}

func column[T tensor.Element](dst *[]T, s source, field string) (err error) {
	*dst, err = tensor.Values[T](s.Field(field))
	return err
}

// asScalars returns the same memory as positions' scalars.
func asScalars(flat []float32) []Scalars {
	return unsafe.Slice((*Scalars)(unsafe.Pointer(unsafe.SliceData(flat))), len(flat)/kzero.NumScalars)
}

func (r *rows) policy(i int) (moves []uint32, weights []float32) {
	from, to := r.moveEnds[i], r.moveEnds[i+1]
	return r.moves[from:to:to], r.weights[from:to:to]
}

func (r *rows) position(i int) kzero.Position {
	p := kzero.Position{
		Scalars: r.scalars[i], Extra: rowOf(r.extra, i, len(r.Extra)),
		Planes: rowOf(r.planes, i, r.PackedSize()), InputScalars: rowOf(r.inputs, i, r.InputScalars),
	}
	p.PolicyIndex, p.PolicyValue = r.policy(i)
	return p
}
