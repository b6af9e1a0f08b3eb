package selfplay

import (
	"slices"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/kzero"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/dataset/episodes"
	"github.com/larderdb/larder/internal/dataset/games"
)

// sampleMaker turns one position after another into a sample, without allocating.
type sampleMaker struct {
	fields format.Sample
	shapes [6]int
	mover  []byte
}

// sample returns a sample over the memory of its arguments, valid until the next call.
func (m *sampleMaker) sample(p *kzero.Position, mover uint8) format.Sample {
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
	if len(p.Extra) > 0 {
		m.fields[games.ExtraField] = vector(p.Extra, m.shapes[5:6])
	}
	return m.fields
}

func vector[T tensor.Element](values []T, shape []int) tensor.Tensor {
	shape[0] = len(values)
	return tensor.New(values, shape...)
}

// floatSchema returns the fields of a step from a float layout with these scalars.
func floatSchema(scalars []string) format.Schema {
	var schema format.Schema
	for _, name := range scalars {
		schema = append(schema, format.Field{Name: name, DType: tensor.Float32})
	}
	return append(schema,
		format.Field{Name: games.PlanesField, DType: tensor.Float32, Shape: []int{kzero.FloatPlanes}},
		format.Field{Name: games.InputScalarsField, DType: tensor.Float32, Shape: []int{kzero.FloatInputScalars}},
		format.Field{Name: games.PolicyIndexField, DType: tensor.Uint32, Shape: []int{format.Ragged}},
		format.Field{Name: games.PolicyValueField, DType: tensor.Float32, Shape: []int{format.Ragged}},
		episodes.Steps.HeaderField(),
	)
}

// floatSample returns such a step, but for its header, over the memory of p.
func floatSample(p *kzero.Position, scalars []string) format.Sample {
	sample := format.Sample{
		games.PlanesField: tensor.New(p.FloatPlanes), games.InputScalarsField: tensor.New(p.InputScalars),
		games.PolicyIndexField: tensor.New(p.PolicyIndex), games.PolicyValueField: tensor.New(p.PolicyValue),
	}
	known := kzero.ScalarNames()
	for _, name := range scalars {
		sample[name] = tensor.Scalar(p.Scalars.Array()[slices.Index(known, name)])
	}
	return sample
}
