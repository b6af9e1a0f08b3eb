package arrowconv

import (
	"fmt"

	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/larderdb/larder/kv"
)

// Recover turns a panic of the Arrow library into *err. It must be deferred.
func Recover(err *error) {
	switch cause := recover().(type) {
	case nil:
	case error:
		*err = fmt.Errorf("the data is damaged or not supported: %w", cause)
	default:
		*err = fmt.Errorf("the data is damaged or not supported: %v", cause)
	}
}

// Limit is the most bytes that one buffer, page or value of a file may unpack
// to. As an allocator it panics past that, for [Recover] to report.
type Limit int

// LimitFor returns the limit for a file of the given size.
func LimitFor(size int64) Limit {
	return Limit(min(256<<20+min(size, 1<<40)*1024, max(size, 16<<30)))
}

// Allocate implements memory.Allocator.
func (l Limit) Allocate(size int) []byte { return l.Reallocate(size, nil) }

// Reallocate implements memory.Allocator.
func (l Limit) Reallocate(size int, b []byte) []byte {
	if size > int(l) {
		panic(&kv.LimitError{What: "unpacked buffer size", Size: int64(size), Limit: int64(l)})
	}
	if b == nil {
		return memory.NewGoAllocator().Allocate(size)
	}
	return memory.NewGoAllocator().Reallocate(size, b)
}

// Free implements memory.Allocator.
func (Limit) Free([]byte) {}
