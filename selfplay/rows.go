package selfplay

import (
	"bytes"
	"errors"
	"slices"
	"unsafe"

	"github.com/larderdb/larder/format/kzero"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/dataset/games"
	"github.com/larderdb/larder/reader"
)

// rows holds decoded positions. What it returns is valid until the next read.
type rows struct {
	batch   *reader.Batch
	whole   bool // unset if only the keys and scalars are read
	view    *view
	numbers []int

	scalars                 []Scalars
	planes, movers          []byte
	inputs, weights, extra  []float32
	moves                   []uint32
	moveEnds, weightEnds    []int
	packedSize, policySize  int
	inputScalars, extraSize int
}

func newScalarRows() *rows { return &rows{batch: reader.NewBatch([]string{games.ScalarsField}, nil)} }

func newRows(d games.Description) *rows {
	fields := slices.DeleteFunc(d.Schema().Names(), func(name string) bool { return name == games.HeaderField })
	return &rows{
		batch: reader.NewBatch(fields, nil), whole: true,
		packedSize: d.PackedSize(), policySize: d.PolicySize(), inputScalars: d.InputScalars, extraSize: len(d.Extra),
	}
}

// read decodes the records with these numbers.
func (r *rows) read(v *view, numbers []int) error {
	r.view = v
	if err := v.records.Gather(r.batch, numbers); err != nil {
		return err
	}
	return r.bind()
}

// lookup decodes the records with these keys.
func (r *rows) lookup(v *view, keys []string) error {
	r.view = v
	if err := v.records.Lookup(r.batch, keys); err != nil {
		return err
	}
	return r.bind()
}

// readSpan decodes consecutive records.
func (r *rows) readSpan(v *view, s span) error {
	r.numbers = resize(r.numbers, s.len())
	for i := range r.numbers {
		r.numbers[i] = s.start + i
	}
	return r.read(v, r.numbers)
}

// bind points the slices at what the batch now holds.
func (r *rows) bind() error {
	var flat []float32
	if err := column(&flat, r.batch, games.ScalarsField); err != nil {
		return err
	}
	r.scalars = unsafe.Slice((*Scalars)(unsafe.Pointer(unsafe.SliceData(flat))), len(flat)/kzero.NumScalars)
	if !r.whole {
		return nil
	}
	err := errors.Join(
		column(&r.planes, r.batch, games.PlanesField),
		column(&r.inputs, r.batch, games.InputScalarsField),
		column(&r.moves, r.batch, games.PolicyIndexField),
		column(&r.weights, r.batch, games.PolicyValueField),
		column(&r.movers, r.batch, games.MoverField),
	)
	if err == nil && r.extraSize > 0 {
		err = column(&r.extra, r.batch, games.ExtraField)
	}
	if err != nil {
		return err
	}
	r.moveEnds, r.weightEnds = r.batch.Offsets(games.PolicyIndexField), r.batch.Offsets(games.PolicyValueField)
	for i := range r.scalars {
		if r.moveEnds[i+1] != r.weightEnds[i+1] {
			return r.broken(i, "its policy's indices and values differ in number")
		}
	}
	return nil
}

func column[T tensor.Element](dst *[]T, b *reader.Batch, field string) (err error) {
	*dst, err = tensor.Values[T](b.Field(field))
	return err
}

func (r *rows) broken(i int, cause string, args ...any) error {
	number := -1
	if numbers := r.batch.Numbers(); i < len(numbers) {
		number = numbers[i]
	}
	return r.view.broken(number, string(r.batch.Key(i)), cause, args...)
}

// id returns the id of row i's game.
func (r *rows) id(i int) []byte {
	id, _, _ := bytes.Cut(r.batch.Key(i), []byte("/"))
	return id
}

func (r *rows) policy(i int) (moves []uint32, weights []float32) {
	from, to := r.moveEnds[i], r.moveEnds[i+1]
	return r.moves[from:to:to], r.weights[from:to:to]
}

func (r *rows) position(i int) kzero.Position {
	p := kzero.Position{
		Scalars: r.scalars[i], Extra: rowOf(r.extra, i, r.extraSize),
		Planes: rowOf(r.planes, i, r.packedSize), InputScalars: rowOf(r.inputs, i, r.inputScalars),
	}
	p.PolicyIndex, p.PolicyValue = r.policy(i)
	return p
}

// checkGame returns the id of the game that the rows hold, if they hold just one, in order.
func (r *rows) checkGame() (id string, err error) {
	id = string(r.id(0))
	var want []byte
	for ply := range r.scalars {
		if want = games.AppendKey(want[:0], id, ply); !bytes.Equal(r.batch.Key(ply), want) {
			return "", r.broken(ply, "it lies where %q should", want)
		}
	}
	return id, nil
}
