package region

import (
	"math"
	"sync"
	"sync/atomic"
)

// held is what all the regions of the process hold.
var held struct{ mappings, bytes, files atomic.Int64 }

// limits is the most mappings, bytes of address space and descriptors that the
// system gives the process.
type limits struct{ mappings, bytes, files int64 }

// usualLimits stand in where the system does not tell. They are Linux's defaults.
var usualLimits = limits{mappings: 65530, bytes: math.MaxInt, files: 1024}

var processLimits = sync.OnceValue(systemLimits)

// testLimit is the limit of SetLimit, or 0.
var testLimit atomic.Int64

// mayMap reports whether n more bytes may be mapped. A Go program dies if its heap
// cannot grow, so regions leave it most of the address space and some mappings.
func mayMap(n int64) bool {
	l := processLimits()
	return n <= l.bytes/4-held.bytes.Load() && held.mappings.Load() < l.mappings/4*3
}

// Crowded reports whether regions hold half of the process's mappings or
// descriptors, so that whoever has many stores open should close some.
func Crowded() bool {
	mappings, files := held.mappings.Load(), held.files.Load()
	if limit := testLimit.Load(); limit > 0 {
		return mappings+files > limit
	}
	l := processLimits()
	return mappings > l.mappings/2 || files > l.files/2
}

// SetLimit lets a test make the process [Crowded] at n more regions than it has now.
func SetLimit(n int) (restore func()) {
	old := testLimit.Swap(held.mappings.Load() + held.files.Load() + int64(n))
	return func() { testLimit.Store(old) }
}
