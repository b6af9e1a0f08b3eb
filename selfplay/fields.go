package selfplay

import (
	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/kzero"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/dataset/games"
)

// sampleMaker turns one position after another into a sample, without allocating.
type sampleMaker struct {
	fields format.Sample
	shapes [7]int
	mover  []byte
}

// sample returns a sample over the memory of its arguments, valid until the next call.
func (m *sampleMaker) sample(p *kzero.Position, mover uint8, header []int64) format.Sample {
	if m.fields == nil {
		m.fields = make(format.Sample, 8)
		scalar := tensor.Scalar(mover)
		m.fields[games.MoverField], m.mover = scalar, scalar.Bytes()
	}
	m.mover[0] = mover
	m.fields[games.ScalarsField] = vector(p.Scalars.Array()[:], m.shapes[0:1])
	m.fields[games.PlanesField] = vector(p.Planes, m.shapes[1:2])
	m.fields[games.InputScalarsField] = vector(p.InputScalars, m.shapes[2:3])
	m.fields[games.PolicyIndexField] = vector(p.PolicyIndex, m.shapes[3:4])
	m.fields[games.PolicyValueField] = vector(p.PolicyValue, m.shapes[4:5])
	m.fields[games.HeaderField] = vector(header, m.shapes[5:6])
	if len(p.Extra) > 0 {
		m.fields[games.ExtraField] = vector(p.Extra, m.shapes[6:7])
	}
	return m.fields
}

func vector[T tensor.Element](values []T, shape []int) tensor.Tensor {
	shape[0] = len(values)
	return tensor.New(values, shape...)
}
