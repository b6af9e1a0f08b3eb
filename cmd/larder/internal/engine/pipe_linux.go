package engine

import (
	"os"
	"runtime"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// pipe is one end of a channel.
//
// On one core, Python runs while the engine is in a system call. Go's monitor thread takes
// each such call for a stall, and then wakes every 20 µs to watch for more, which costs as
// much as a small batch does. So there the calls that will not last long go past the runtime.
type pipe struct {
	*os.File
	fd      uintptr
	oneCore bool
}

// briefWait is how long a read keeps the engine's other goroutines waiting. A loop that
// does nothing else has sent its next request by then, and a slower one loses little.
const briefWait = 500 * time.Microsecond

// atomicWrite is the most bytes that an empty pipe is sure to take at once.
const atomicWrite = 4096

func newPipe(fd uintptr, name string) pipe {
	return pipe{os.NewFile(fd, name), fd, runtime.NumCPU() == 1}
}

func (p pipe) Read(data []byte) (int, error) {
	if p.oneCore && len(data) > 0 {
		runtime.Gosched()
		if n := p.readIfThere(data); n > 0 {
			return n, nil
		}
		wanted, limit := unix.PollFd{Fd: int32(p.fd), Events: unix.POLLIN}, unix.NsecToTimespec(int64(briefWait))
		ready, _, _ := unix.RawSyscall6(unix.SYS_PPOLL, uintptr(unsafe.Pointer(&wanted)), 1, uintptr(unsafe.Pointer(&limit)), 0, 0, 0)
		if ready == 1 && wanted.Revents == unix.POLLIN {
			if n, _, errno := unix.RawSyscall(unix.SYS_READ, p.fd, uintptr(unsafe.Pointer(&data[0])), uintptr(len(data))); errno == 0 && n > 0 {
				return int(n), nil
			}
		}
	}
	return p.File.Read(data)
}

// readIfThere saves a busy loop's calls the poll, since Python has run and asked again by
// the time that the engine reads. It returns 0 where the kernel cannot do that for a pipe.
func (p pipe) readIfThere(data []byte) int {
	const noOffset = ^uintptr(0)
	buffer := unix.Iovec{Base: &data[0]}
	buffer.SetLen(len(data))
	n, _, errno := unix.RawSyscall6(unix.SYS_PREADV2, p.fd, uintptr(unsafe.Pointer(&buffer)), 1, noOffset, noOffset, unix.RWF_NOWAIT)
	if errno != 0 {
		return 0
	}
	return int(n)
}

// Write sends a whole reply, for which the pipe is empty.
func (p pipe) Write(data []byte) (int, error) {
	if p.oneCore && len(data) > 0 && len(data) <= atomicWrite {
		if n, _, errno := unix.RawSyscall(unix.SYS_WRITE, p.fd, uintptr(unsafe.Pointer(&data[0])), uintptr(len(data))); errno == 0 {
			return int(n), nil
		}
	}
	return p.File.Write(data)
}
