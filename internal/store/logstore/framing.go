// Package logstore is the engine under the log backends: a file of records that
// is only appended to, with crash recovery, a sidecar index and live readers. A
// backend supplies the [Framing], which is how one record looks in the file.
//
// A checked file starts with a header and a mark, and appears by a rename only
// once both are durable. Each Flush syncs the file and then appends a mark. So a
// mark that is intact proves that all before it was once on disk, and whatever
// fails to check out before one is damage. After the last mark a crash may have
// left anything: there the whole batches up to the first bad one count, and the
// rest is a torn tail.
//
// Readers check new bytes through ReadAt and only then use them through the
// mapping. Recovery cuts nothing that checks out, so it never cuts under a reader.
package logstore

import (
	"errors"
	"io"
)

// Frame is one record as it stands in the file.
type Frame struct {
	// Key and Value point into the parsed data or into Scratch. In a checked
	// store, Value ends with the checksum.
	Key, Value []byte
	// More is set if the record's batch goes on.
	More bool
	// Blank is set for bytes that hold no record, such as an empty line.
	Blank bool
	// Size is the number of bytes in the file.
	Size int
	// Scratch is the Framing's to reuse.
	Scratch []byte
}

// ErrShort is what Parse returns if the data ends inside a frame.
var ErrShort = errors.New("the file ends inside a record")

// Framing turns records into bytes and back. It is safe for concurrent use.
type Framing interface {
	// Append appends a frame to dst. Its value is payload followed by sum, which
	// is empty in a plain store.
	Append(dst, key, payload, sum []byte, more bool) []byte
	// Parse reads the frame that data starts with. last says that the file ends
	// where data does. With ErrShort, f.Size is the least size that the frame can
	// have. Any other error says why this is not a frame.
	Parse(f *Frame, data []byte, last bool) error
	// Next returns the first position above 0 in data at which a frame may start,
	// or -1. It needs at most Lookaround bytes to tell.
	Next(data []byte) int
}

// Lookaround is the most bytes that Framing.Next needs around a position.
const Lookaround = 8

// Format is a kind of log file.
type Format struct {
	// Backend is the backend's name.
	Backend string
	// Preamble and Framing make a new file.
	Preamble []byte
	Framing  Framing
	// Sniff returns the framing of a file that is not empty, and the offset of its
	// first frame. If it returns a framing and an error, the preamble is damaged.
	Sniff func(r io.ReaderAt, size int64) (f Framing, start int64, err error)
	// Lines is set if frames end with a line feed, which the last may lack.
	Lines bool
}
