package reader

import (
	"fmt"
	"unsafe"
)

// DecodeInto empties the Batch, and has later fills decode a field straight into
// memory, such as some that is shared with another process or pinned for a GPU. That
// saves a copy. If the records do not fit, or memory is nil, the Batch goes back to
// memory of its own.
//
// The Batch must have been filled before, if only with no records. The field must be
// numeric or bool and of a fixed shape, and memory aligned to 8 bytes. It receives the
// values as they are stored, before any conversion. While [Dataset.Batches] has
// several workers, do not call this on the batches that it yields.
func (b *Batch) DecodeInto(field string, memory []byte) error {
	k := b.column(field)
	if k < 0 {
		return b.missing(field).Err()
	}
	if uintptr(unsafe.Pointer(unsafe.SliceData(memory)))%8 != 0 {
		return fmt.Errorf("the memory for field %q is not aligned to 8 bytes", field)
	}
	b.reset()
	if !b.columns[k].SetMemory(memory) {
		return fmt.Errorf("field %v varies in size, so it cannot be decoded into given memory", b.columns[k].Field())
	}
	return nil
}
