//go:build unix

package engine

import (
	"encoding/binary"
	"errors"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// readOrder reads from a socket, which carries a new channel's files beside the order.
func readOrder(socket *os.File) (o order, err error) {
	data, rights := make([]byte, binary.Size(o)), make([]byte, unix.CmsgSpace(4*len(o.Files)))
	n, rightsSize, _, _, err := unix.Recvmsg(int(socket.Fd()), data, rights, unix.MSG_WAITALL)
	switch {
	case errors.Is(err, unix.EINTR):
		return readOrder(socket)
	case err != nil:
		return o, err
	case n == 0:
		return o, io.EOF
	}
	if _, err := binary.Decode(data[:n], binary.LittleEndian, &o); err != nil || o.Kind != openChannel {
		return o, err
	}

	var files []int
	if messages, _ := unix.ParseSocketControlMessage(rights[:rightsSize]); len(messages) == 1 {
		files, _ = unix.ParseUnixRights(&messages[0])
	}
	if len(files) != len(o.Files) {
		// The engine has too many files open. Python sees the pipes close, and only the
		// one call fails.
		for _, fd := range files {
			_ = unix.Close(fd)
		}
		return readOrder(socket)
	}
	for i, fd := range files {
		unix.CloseOnExec(fd)
		o.Files[i] = uint64(fd)
	}
	return o, nil
}

func mapShared(f *os.File, size int) ([]byte, error) {
	return unix.Mmap(int(f.Fd()), 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
}

func unmap(data []byte) { _ = unix.Munmap(data) }
