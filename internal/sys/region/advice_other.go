//go:build !linux

package region

import "math"

// Other systems get no advice.

func availableMemory() int64       { return math.MaxInt64 }
func blocksRead() int64            { return 0 }
func adviseMapping([]byte, int32)  {}
func (*Region) fetch(int64, int64) {}
