package caffe

import (
	"bytes"
	"errors"
	"fmt"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/files/imagefile"
	"github.com/larderdb/larder/internal/files/wire"
)

// The field numbers of Caffe's Datum message.
const (
	fieldChannels = iota + 1
	fieldHeight
	fieldWidth
	fieldData
	fieldLabel
	fieldFloats
	fieldEncoded
)

type datum struct {
	shape        [3]int
	data, floats []byte
	label        int32
	encoded      bool
}

func parseDatum(b []byte) (d datum, err error) {
	err = wire.Each(b, func(f wire.Field) error {
		switch varint := f.Type == protowire.VarintType; {
		case f.Number <= fieldWidth && varint:
			d.shape[f.Number-fieldChannels] = int(int32(f.Varint()))
		case f.IsBytes(fieldData):
			d.data = f.Value
		case f.Number == fieldLabel && varint:
			d.label = int32(f.Varint())
		case f.Number == fieldFloats && f.Type == protowire.Fixed32Type, f.IsBytes(fieldFloats) && len(f.Value)%4 == 0:
			d.floats = append(d.floats, f.Value...)
		case f.Number == fieldEncoded && varint:
			d.encoded = f.Varint() != 0
		case f.Number <= fieldEncoded:
			return fmt.Errorf("field %d has wire type %d", f.Number, f.Type)
		}
		return nil
	})
	switch {
	case err != nil:
		return d, fmt.Errorf("not a Caffe Datum: %w", err)
	case len(d.data) == 0 && len(d.floats) == 0:
		return d, errors.New("not a Caffe Datum, or one with neither data nor float_data")
	case len(d.data) > 0 && len(d.floats) > 0:
		return d, errors.New("the Datum has both data and float_data, and only one can be its image")
	}
	return d, nil
}

// layout returns the dtype and shape of image without decoding it.
func (d datum) layout(keepEncoded bool) (tensor.DType, []int, error) {
	if d.encoded && !keepEncoded {
		l, err := imagefile.Inspect(bytes.NewReader(d.data))
		return l.DType, []int{l.Channels, l.Height, l.Width}, undecodable(err)
	}
	t, err := d.image(keepEncoded)
	return t.DType(), t.Shape(), err
}

func (d datum) image(keepEncoded bool) (tensor.Tensor, error) {
	switch {
	case d.encoded && keepEncoded:
		return tensor.Blob(d.data), nil
	case d.encoded:
		t, err := imagefile.Decode(d.data)
		if err != nil {
			return t, undecodable(err)
		}
		swapRedAndBlue(t)
		return t.Transpose(2, 0, 1).Clone(), nil
	case len(d.floats) > 0:
		return tensor.FromBytes(tensor.Float32, d.floats, d.shape[:]...)
	}
	return tensor.FromBytes(tensor.Uint8, d.data, d.shape[:]...)
}

// swapRedAndBlue gives a decoded image the BGR order that Caffe gives it, and
// that raw Datums have.
func swapRedAndBlue(t tensor.Tensor) {
	channels, size, data := t.Shape()[2], t.DType().Size(), t.Bytes()
	for at := 0; channels >= 3 && at < len(data); at += channels * size {
		for i := at; i < at+size; i++ {
			data[i], data[i+2*size] = data[i+2*size], data[i]
		}
	}
}

func undecodable(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w; store the images as they are with --keep-encoded", err)
}
