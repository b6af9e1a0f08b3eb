package caffe

import (
	"errors"
	"fmt"
	"io"
	"math"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/kv"
)

// Channels says which axis of an image of three holds its channels.
type Channels int

// A Datum has its channels first, so the others are transposed.
const (
	// ChannelsGuessed means last if that axis is at most 4 long and the first is
	// longer, and otherwise first.
	ChannelsGuessed Channels = iota
	// ChannelsFirst is channels x height x width, as in a Datum.
	ChannelsFirst
	// ChannelsLast is height x width x channels, as in a folder of images.
	ChannelsLast
)

// mostChannels is the number in a colour image with transparency.
const mostChannels = 4

// WriteOptions say how to write the records. The zero value is the default.
type WriteOptions struct {
	// Channels says how the images are laid out.
	Channels Channels
	// Note, if set, is told when a guess transposes the images.
	Note func(message string)
}

// Write writes a Datum for each sample, and leaves the store open. For Caffe or
// SINGA to read it, the store must not be a checked one.
//
// The samples have an image and perhaps a label, which is an integer scalar, under
// any names. An image of uint8 becomes data, other numbers float_data if float32
// holds them exactly, and bytes an encoded image. A matrix has one channel, and a
// vector one pixel. A sample with no key gets its number, as in "00000042".
func Write(store kv.Writer, src format.Source, opts WriteOptions) error {
	e, err := newEncoder(src.Schema(), opts)
	if err != nil {
		return err
	}
	for n := 0; ; n++ {
		key, sample, err := src.Next()
		if err == io.EOF { //nolint:errorlint // a wrapped EOF is a failure
			return nil
		} else if err != nil {
			return err
		}
		if key == "" {
			key = fmt.Sprintf("%0*d", max(8, len(fmt.Sprint(src.Len()))), n)
		}
		if err = src.Schema().Check(sample); err == nil {
			err = e.encode(sample)
		}
		if err == nil {
			err = store.Write([]byte(key), e.message)
		}
		if err != nil {
			return fmt.Errorf("record %d: %w", n, err)
		}
	}
}

type encoder struct {
	image, label string
	channelsLast bool
	message      []byte
}

func newEncoder(schema format.Schema, opts WriteOptions) (*encoder, error) {
	e := &encoder{channelsLast: opts.Channels == ChannelsLast}
	var image format.Field
	for _, f := range schema {
		isLabel := len(f.Shape) == 0 && (f.DType.IsInteger() || f.DType == tensor.Bool)
		switch {
		case isLabel && e.label == "":
			e.label = f.Name
		case !isLabel && e.image == "":
			e.image, image = f.Name, f
		default:
			return nil, fmt.Errorf("a Datum holds one image and one integer label, and has no place for %v; choose those with --fields", f)
		}
	}
	if e.image == "" {
		return nil, errors.New("a Datum needs an image, and no field can be one")
	}
	few := func(d int) bool { return d >= 1 && d <= mostChannels }
	if opts.Channels != ChannelsGuessed || len(image.Shape) != 3 && !image.IsOpen() {
		return e, nil
	}
	switch {
	case image.IsOpen() || image.Shape[0] == format.Ragged && image.Shape[2] == format.Ragged:
		return nil, fmt.Errorf("field %v: its shape does not tell where the channels are; say --channels first or last", image)
	case few(image.Shape[2]) && !few(image.Shape[0]):
		e.channelsLast = true
		if opts.Note != nil {
			opts.Note(fmt.Sprintf("field %v was taken for height x width x channels and transposed, which --channels settles; the channels keep their order, though Caffe's own tools write BGR", image))
		}
	}
	return e, nil
}

func (e *encoder) encode(sample format.Sample) error {
	e.message = e.message[:0]
	if err := e.addImage(sample[e.image]); err != nil {
		return fmt.Errorf("field %q: %w", e.image, err)
	}
	if e.label == "" {
		return nil
	}
	t, err := sample[e.label].Convert(tensor.Int32)
	if err != nil {
		return fmt.Errorf("field %q: %w", e.label, err)
	}
	label, err := tensor.Value[int32](t)
	e.addInteger(fieldLabel, int(label))
	return err
}

func (e *encoder) addImage(t tensor.Tensor) error {
	rank := len(t.Shape())
	switch {
	case len(t.Bytes()) == 0:
		return errors.New("it is empty, and a Datum needs an image")
	case t.DType() == tensor.Bytes && rank == 0:
		e.addBytes(fieldData, t.Bytes())
		e.addInteger(fieldEncoded, 1)
		return nil
	case t.DType().IsVariable() || rank > 3 || t.Len() > math.MaxInt32:
		return fmt.Errorf("a Datum holds numbers on up to three axes, or an encoded image, not %v%v", t.DType(), t.Shape())
	case rank < 2:
		t = t.Reshape(t.Len(), 1, 1)
	case rank == 2:
		t = t.Reshape(slices.Concat([]int{1}, t.Shape())...)
	case e.channelsLast:
		t = t.Transpose(2, 0, 1).Clone()
	}
	for axis, d := range t.Shape() {
		e.addInteger(protowire.Number(fieldChannels+axis), d)
	}
	if t.DType() == tensor.Uint8 {
		e.addBytes(fieldData, t.Bytes())
		return nil
	}
	floats, err := exactFloats(t)
	if err != nil {
		return err
	}
	// caffe.proto does not declare these packed, so this is how Caffe writes them.
	for value := range slices.Chunk(floats.Bytes(), tensor.Float32.Size()) {
		e.message = protowire.AppendTag(e.message, fieldFloats, protowire.Fixed32Type)
		e.message = append(e.message, value...)
	}
	return nil
}

// exactFloats converts numbers to float32, unless that would change one.
func exactFloats(t tensor.Tensor) (tensor.Tensor, error) {
	floats, err := t.Convert(tensor.Float32)
	if err != nil || t.DType().Size() < 4 || t.DType() == tensor.Float32 {
		return floats, err
	}
	if back, err := floats.Convert(t.DType()); err != nil || !back.Equal(t) {
		return floats, fmt.Errorf("a Datum holds uint8 or float32, which would change these %v values; --precision rounds floats to float32", t.DType())
	}
	return floats, nil
}

func (e *encoder) addInteger(number protowire.Number, value int) {
	e.message = protowire.AppendTag(e.message, number, protowire.VarintType)
	e.message = protowire.AppendVarint(e.message, uint64(value))
}

func (e *encoder) addBytes(number protowire.Number, value []byte) {
	e.message = protowire.AppendTag(e.message, number, protowire.BytesType)
	e.message = protowire.AppendBytes(e.message, value)
}
