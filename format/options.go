package format

import (
	"fmt"

	"github.com/larderdb/larder/format/tensor"
)

// MaxLevel is the compression level that gives the smallest output.
const MaxLevel = 9

// Options say how tensors are serialized, into a store or into a file. Each has
// an effect wherever the destination can hold it. The zero value is the preset
// "default".
type Options struct {
	// Level trades speed for size: 0 stores raw, 1-3 decode at gigabytes a
	// second, 4-6 balance, and 7-9 are smallest.
	Level int
	// Metadata is stored beside the data.
	Metadata map[string]string
	// ChunkSize is about how many bytes are gathered and written as one piece: a
	// write buffer, a row group or a chunk. Zero means the destination's default.
	ChunkSize int
	// SkipValidation leaves out the optional checks of values, such as that text
	// is UTF-8. Dtypes, shapes and checksums are always checked.
	SkipValidation bool
	// Precision narrows the named float fields to Float32, Float16 or BFloat16.
	// It is the only setting that loses information.
	Precision map[string]tensor.DType
	// Gradients keeps the fields named NAME + GradientSuffix, which are otherwise
	// left out when tensors are converted from one place to another.
	Gradients bool
	// History does the same for the fields named NAME + HistorySuffix.
	History bool
	// TensorLists writes a field of fixed shape to Arrow and Parquet as nested fixed-size
	// lists, and not with Arrow's tensor type, which Hugging Face's datasets cannot load.
	TensorLists bool
}

// A tensor's gradient and operation history are ordinary fields, named after it.
const (
	// GradientSuffix ends the name of a field that holds another's gradient.
	GradientSuffix = ".grad"
	// HistorySuffix ends the name of a field that holds another's operation history.
	HistorySuffix = ".history"
)

// Preset returns the options named "default", "fast", "compact" or "debug".
func Preset(name string) (Options, error) {
	switch name {
	case "default":
		return Options{}, nil
	case "fast":
		return Options{ChunkSize: 32 << 20, SkipValidation: true}, nil
	case "compact":
		return Options{Level: MaxLevel}, nil
	case "debug":
		return Options{Level: 1, Gradients: true, History: true}, nil
	}
	return Options{}, fmt.Errorf("unknown preset %q: the presets are default, fast, compact and debug", name)
}

// Validate returns an error if a setting is out of range.
func (o Options) Validate() error {
	if o.Level < 0 || o.Level > MaxLevel {
		return fmt.Errorf("level %d is not between 0 and %d", o.Level, MaxLevel)
	}
	if o.ChunkSize < 0 {
		return fmt.Errorf("chunk size %d is negative", o.ChunkSize)
	}
	for name, dtype := range o.Precision {
		if !dtype.IsFloat() || dtype == tensor.Float64 {
			return fmt.Errorf("field %q: precision %v is not float32, float16 or bfloat16", name, dtype)
		}
	}
	return nil
}
