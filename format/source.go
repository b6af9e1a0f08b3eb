package format

import "github.com/larderdb/larder/format/tensor"

// Source is a stream of samples with one schema, such as the rows of a table.
// Packages of such formats open a file as a Source, and write a file from one.
// A Source is not safe for concurrent use.
type Source interface {
	// Schema returns the fields that every sample has.
	Schema() Schema
	// Metadata returns what the file says about itself as a whole.
	Metadata() map[string]string
	// Len returns the number of samples, or -1 if only reading them would tell.
	Len() int
	// Next returns the next sample and its key, which is empty if it has none.
	// The sample is valid until the next call. The error after the last is io.EOF.
	Next() (key string, sample Sample, err error)
	// Close releases the file.
	Close() error
}

// Array is a named tensor that may be too large to hold in memory. Packages of
// array formats open a file as an [Archive] of these, and write a file from
// them. An Array is not safe for concurrent use.
type Array interface {
	// Field returns the array's name, dtype and whole shape. The name is empty
	// if the file gives none. If a dimension after the first is [Ragged],
	// Rows takes one row at a time.
	Field() Field
	// Metadata returns what the file says about this array.
	Metadata() map[string]string
	// Rows returns entries from up to, but not including, to of the first axis.
	// For a scalar, Rows(0, 1) returns it with shape [1]. The tensor is valid
	// until the next call. Reading in order is fastest.
	Rows(from, to int) (tensor.Tensor, error)
}

// Archive is an open file of arrays.
type Archive interface {
	// Arrays returns the arrays in the file's order.
	Arrays() []Array
	// Metadata returns what the file says about itself as a whole.
	Metadata() map[string]string
	// Close releases the file.
	Close() error
}

// Notes returns what a [Source] or an [Archive] has guessed, skipped or changed so
// far: sentences, each with a count and the option that settles it. A clean file
// has none. One that may have notes has a method Notes() []string.
func Notes(file any) []string {
	if noted, ok := file.(interface{ Notes() []string }); ok {
		return noted.Notes()
	}
	return nil
}
