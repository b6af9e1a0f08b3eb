//go:build !linux

package engine

import "os"

// pipe is one end of a channel.
type pipe struct{ *os.File }

func newPipe(fd uintptr, name string) pipe { return pipe{os.NewFile(fd, name)} }
