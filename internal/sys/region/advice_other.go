//go:build !linux

package region

import "math"

func memoryLimit() int64                { return math.MaxInt64 }
func adviseHuge([]byte, bool)           {}
func adviseNeeded([]byte, int64, int64) {}
