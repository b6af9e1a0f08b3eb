package torsh

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/files/arrayio"
)

// typeNames are Rust's. ToRSh has no uint16.
var typeNames = map[tensor.DType]string{
	tensor.Bool: "bool",
	tensor.Int8: "i8", tensor.Int16: "i16", tensor.Int32: "i32", tensor.Int64: "i64",
	tensor.Uint8: "u8", tensor.Uint32: "u32", tensor.Uint64: "u64",
	tensor.Float16: "half::binary16::f16", tensor.BFloat16: "half::bfloat::bf16",
	tensor.Float32: "f32", tensor.Float64: "f64",
}

// metadata is ToRSh's TensorMetadata, with the fields in its order.
type metadata struct {
	Shape struct {
		Dims arrayio.Shape `json:"dims"`
	} `json:"shape"`
	Device       device           `json:"device"`
	RequiresGrad bool             `json:"requires_grad"`
	DTypeName    string           `json:"dtype_name"`
	Version      string           `json:"version"`
	Timestamp    uint64           `json:"timestamp"`
	Custom       arrayio.Metadata `json:"custom_metadata"`
	Format       string           `json:"format"`
	DataSize     uint64           `json:"data_size"`
	Compressed   bool             `json:"compressed"`
	Checksum     *string          `json:"checksum"`
}

// info returns the tensor's description, and the bytes in its elements.
func (m *metadata) info() (format.Info, int64, error) {
	info := format.Info{
		Field:  format.Field{Shape: m.Shape.Dims},
		Device: m.Device.String(), RequiresGrad: m.RequiresGrad, Writer: m.Version,
	}
	const year10000 = 253402300800
	if m.Timestamp > 0 && m.Timestamp < year10000 {
		info.Time = time.Unix(int64(m.Timestamp), 0).UTC()
	}
	if m.Checksum != nil {
		info.Checksum = *m.Checksum
	}
	// A Rust type's path is no promise, so only its last part is compared.
	last := func(path string) string { return path[strings.LastIndex(path, ":")+1:] }
	for dtype, name := range typeNames {
		if last(name) == last(m.DTypeName) {
			info.DType = dtype
		}
	}
	if info.IsOpen() {
		return info, 0, fmt.Errorf("its dtype, %.80q, is not one that Larder holds", m.DTypeName)
	}
	size, err := arrayio.ByteSize(info.Shape, info.DType.Size())
	return info, size, err
}

// add adds the tensor to an archive. The device and requires_grad join the
// metadata where they differ from what Write assumes.
func (m *metadata) add(archive *arrayio.Archive, info format.Info, data arrayio.Data) error {
	maps.Copy(archive.Meta, m.Custom)
	if m.Device.kind != 0 {
		archive.Meta[format.DeviceKey] = m.Device.String()
	}
	if m.RequiresGrad {
		archive.Meta[format.RequiresGradKey] = "true"
	}
	return archive.Add(info, nil, arrayio.Dense(data, info.Field, false))
}

// describe checks that there is one array that ToRSh can load, and returns it
// and its metadata.
func describe(arrays []format.Array, opts format.Options) (format.Array, *metadata, error) {
	target := arrayio.Target{Name: "ToRSh", Single: true, Unnamed: true, Holds: func(d tensor.DType) bool { return typeNames[d] != "" }}
	arrays, err := target.Prepare(arrays, opts)
	if err != nil {
		return nil, nil, err
	}
	info := format.InfoOf(arrays[0])
	if info.Memory() == 0 {
		return nil, nil, fmt.Errorf("field %v: ToRSh cannot load a tensor with no elements; export to .npy or safetensors", info.Field)
	}
	m := &metadata{
		RequiresGrad: info.RequiresGrad, DTypeName: typeNames[info.DType], Version: writtenVersion,
		Timestamp: uint64(time.Now().Unix()), Custom: map[string]string{}, DataSize: uint64(info.Memory()),
	}
	m.Shape.Dims = append([]int{}, info.Shape...)
	m.Device, _ = parseDevice(info.Device)
	maps.Copy(m.Custom, arrays[0].Metadata())
	maps.Copy(m.Custom, opts.Metadata)
	// A value that ToRSh has no word for stays in the custom metadata.
	if d, ok := parseDevice(m.Custom[format.DeviceKey]); ok {
		m.Device = d
		delete(m.Custom, format.DeviceKey)
	}
	if tracked, err := strconv.ParseBool(m.Custom[format.RequiresGradKey]); err == nil {
		m.RequiresGrad = tracked
		delete(m.Custom, format.RequiresGradKey)
	}
	return arrays[0], m, arrayio.CheckMetadata(m.Custom)
}

// deviceKinds are the variants of ToRSh's DeviceType. All but Cpu have an index.
var deviceKinds = []string{"Cpu", "Cuda", "Metal", "Wgpu"}

type device struct {
	kind  int
	index uint64
}

func parseDevice(text string) (d device, ok bool) {
	kind, index, _ := strings.Cut(text, ":")
	d.kind = slices.IndexFunc(deviceKinds, func(k string) bool { return strings.EqualFold(k, kind) })
	var err error
	if d.index, err = strconv.ParseUint(cmp.Or(index, "0"), 10, 64); err != nil || d.kind < 0 {
		return device{}, false
	}
	return d, true
}

func (d device) String() string {
	if d.kind == 0 {
		return "cpu"
	}
	return fmt.Sprintf("%s:%d", strings.ToLower(deviceKinds[d.kind]), d.index)
}

func (d device) MarshalJSON() ([]byte, error) {
	if d.kind == 0 {
		return json.Marshal(deviceKinds[0])
	}
	return json.Marshal(map[string]uint64{deviceKinds[d.kind]: d.index})
}

func (d *device) UnmarshalJSON(text []byte) error {
	const longest = 1 << 10 // however it is indented
	var indexed map[string]uint64
	if len(text) <= longest && json.Unmarshal(text, &indexed) == nil && len(indexed) == 1 {
		for kind, index := range indexed {
			*d = device{slices.Index(deviceKinds, kind), index}
		}
	}
	if d.kind <= 0 && string(text) != `"Cpu"` {
		return errors.New("the device is not Cpu, Cuda, Metal or Wgpu")
	}
	return nil
}
