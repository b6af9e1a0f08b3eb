//go:build !linux

package bench

import "io/fs"

func diskSize(info fs.FileInfo) int64 { return info.Size() }

func evict(string, int64) (bool, error) { return false, nil }

func diskTraffic() (read, written int64) { return 0, 0 }
