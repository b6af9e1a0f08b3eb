package format

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/sys/printable"
)

// Metadata keys for what frameworks record about a tensor. They are plain
// metadata, so every store and every format that has metadata keeps them.
const (
	// DeviceKey says where the tensor lived: "cpu", or a kind and an index, as in "cuda:0".
	DeviceKey = "device"
	// RequiresGradKey is "true" if gradients were tracked for the tensor.
	RequiresGradKey = "requires_grad"
)

// Info is what is known of an [Array] without reading its data. What the file
// does not say is left zero.
type Info struct {
	// Field is the name, the dtype and the whole shape.
	Field
	// Device is where the tensor lived. See [DeviceKey].
	Device string `json:"device,omitempty"`
	// RequiresGrad reports whether gradients were tracked for the tensor.
	RequiresGrad bool `json:"requires_grad,omitempty"`
	// Writer is the program or the version that wrote the file.
	Writer string `json:"writer,omitempty"`
	// Time is when the array was written.
	Time time.Time `json:"time,omitzero"`
	// StoredSize is the bytes that the data takes in the file.
	StoredSize int64 `json:"stored_size,omitempty"`
	// Compression names the method, such as "zstd".
	Compression string `json:"compression,omitempty"`
	// Checksum is the method and, if there is just one, the value, as in "crc32:1c291ca3".
	Checksum string `json:"checksum,omitempty"`
}

// InfoOf describes an array without reading its data. An Array that knows more
// than its field and its metadata tell has a method Info() Info.
func InfoOf(a Array) Info {
	var info Info
	if described, ok := a.(interface{ Info() Info }); ok {
		info = described.Info()
	}
	info.Field = a.Field()
	metadata := a.Metadata()
	if device, ok := metadata[DeviceKey]; ok {
		info.Device = device
	}
	if tracked, err := strconv.ParseBool(metadata[RequiresGradKey]); err == nil {
		info.RequiresGrad = tracked
	}
	return info
}

// Validate returns an error if the description cannot be that of a tensor.
func (i Info) Validate() error {
	if err := i.validate(); err != nil {
		return fmt.Errorf("array %.200q: %w", i.Name, err)
	}
	return nil
}

func (i Info) validate() error {
	if i.IsOpen() {
		return errors.New("it has no dtype that Larder holds")
	}
	field := i.Field
	if field.Name == "" {
		field.Name = "array"
	}
	if err := field.validate(); err != nil {
		return err
	}
	if i.StoredSize < 0 {
		return fmt.Errorf("its size, %d, is negative", i.StoredSize)
	}
	if kind, index, indexed := strings.Cut(i.Device, ":"); indexed {
		if _, err := strconv.ParseUint(index, 10, 32); err != nil || kind == "" {
			return fmt.Errorf("device %.40q is not a kind and an index, as in \"cuda:0\"", i.Device)
		}
	}
	return nil
}

// Memory estimates the bytes that the whole array takes once it is read. It is
// exact for dtypes of fixed size. A ragged dimension counts as 1, strings count
// as their stored size, and an invalid description gives 0.
func (i Info) Memory() int64 {
	shape := slices.Clone(i.Shape)
	for axis, d := range shape {
		if d == Ragged {
			shape[axis] = 1
		}
	}
	n, err := tensor.Count(shape)
	if err != nil {
		return 0
	}
	if i.DType.IsVariable() {
		offsets := int64(n) * (strconv.IntSize / 8)
		return offsets + min(max(i.StoredSize, 0), math.MaxInt64-offsets)
	}
	return int64(n) * int64(i.DType.Size())
}

// ReadableSize returns [Info.Memory] for people to read, as in "47.0 MB".
func (i Info) ReadableSize() string { return printable.Size(i.Memory()) }

// String describes the array on one line that is safe to print.
func (i Info) String() string {
	parts := []string{i.Field.String(), i.ReadableSize()}
	if i.Compression != "" {
		parts = append(parts, printable.Size(i.StoredSize)+" in "+i.Compression)
	}
	if i.Device != "" {
		parts = append(parts, "on "+i.Device)
	}
	if i.RequiresGrad {
		parts = append(parts, "requires grad")
	}
	return printable.String(strings.Join(parts, ", "))
}
