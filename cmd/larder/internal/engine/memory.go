package engine

import (
	"fmt"
	"os"
	"unsafe"
)

// alignment is what every array's place in the memory is a multiple of: a cache line.
const alignment = 64

// memory is a file with no name, which both processes map. Whichever has the turn
// may lengthen it.
type memory struct {
	file *os.File
	data []byte
	// outgrown are shorter mappings of the file. The tensors of the call under way may
	// still point into them.
	outgrown [][]byte
}

// grow makes data at least size bytes long.
func (m *memory) grow(size int) error {
	if size <= len(m.data) {
		return nil
	}
	info, err := m.file.Stat()
	if err != nil {
		return err
	}
	length := int(info.Size())
	if length < size {
		length = max(size, 2*length) // pages that are never touched cost nothing
		if err := m.file.Truncate(int64(length)); err != nil {
			return err
		}
	}
	data, err := mapShared(m.file, length)
	if err != nil {
		return fmt.Errorf("mapping %d bytes of shared memory: %w", length, err)
	}
	if m.data != nil {
		m.outgrown = append(m.outgrown, m.data)
	}
	m.data = data
	return nil
}

func (m *memory) dropOutgrown() {
	for _, data := range m.outgrown {
		unmap(data)
	}
	m.outgrown = nil
}

func (m *memory) close() {
	m.dropOutgrown()
	if m.data != nil {
		unmap(m.data)
	}
	_ = m.file.Close() // nothing in it outlasts the channel
}

// find returns where some bytes are in the file, if they are part of a mapping.
func (m *memory) find(part []byte) (at int, ok bool) {
	at, ok = offsetIn(m.data, part)
	for i := 0; !ok && i < len(m.outgrown); i++ {
		at, ok = offsetIn(m.outgrown[i], part)
	}
	return at, ok
}

func offsetIn(data, part []byte) (at int, ok bool) {
	offset := uintptr(unsafe.Pointer(unsafe.SliceData(part))) - uintptr(unsafe.Pointer(unsafe.SliceData(data)))
	return int(offset), offset < uintptr(len(data))
}
