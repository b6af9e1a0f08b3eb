package zarr

import (
	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/files/arrayio"
)

// describeV2 returns the contents of an array's .zarray file.
func describeV2(f format.Field, chunk []int, level int) object {
	node := object{
		"shape": append([]int{}, f.Shape...), "chunks": chunk, "order": "C", "filters": nil, "compressor": nil,
		"fill_value": nil, // xarray would take any other for the mark of a missing value
	}
	switch {
	case f.DType == tensor.String:
		node["dtype"], node["filters"] = "|O", []object{{"id": "vlen-utf8"}}
	case f.DType == tensor.Bytes:
		node["dtype"], node["filters"] = "|O", []object{{"id": "vlen-bytes"}}
	case f.DType.Size() == 1:
		node["dtype"] = "|" + arrayio.NumPyCodes[f.DType]
	default:
		node["dtype"] = "<" + arrayio.NumPyCodes[f.DType]
	}
	if level > 0 {
		node["compressor"] = object{"id": "zstd", "level": level}
	}
	return node
}

// describeV3 returns the contents of an array's zarr.json file.
func describeV3(f format.Field, chunk []int, level int) object {
	named := func(name string, config object) object { return object{"name": name, "configuration": config} }
	node := object{
		"node_type": "array", "shape": append([]int{}, f.Shape...), "data_type": f.DType.String(), "fill_value": 0,
		"chunk_grid":         named("regular", object{"chunk_shape": chunk}),
		"chunk_key_encoding": named("default", object{"separator": "."}),
	}
	codecs := []object{named("bytes", object{"endian": "little"})}
	switch f.DType {
	case tensor.Bool:
		node["fill_value"] = false
	case tensor.String:
		node["fill_value"] = ""
		codecs[0] = named("vlen-utf8", object{})
	case tensor.Bytes:
		node["data_type"], node["fill_value"] = "variable_length_bytes", ""
		codecs[0] = named("vlen-bytes", object{})
	}
	if level > 0 {
		codecs = append(codecs, named("zstd", object{"level": level, "checksum": true}))
	}
	node["codecs"] = codecs
	return node
}
