//go:build !(amd64 || arm64) || purego

package prefetch

func lines(*byte, int) {}
func pair(_, _ *byte)  {}
