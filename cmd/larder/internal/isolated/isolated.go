// Package isolated reads a file of arrays in a child process, so that the command
// survives a C library that crashes or hangs on a damaged file.
//
// The child is this same program. It opens one file, answers one request at a time
// over its standard streams, and ends when its parent does.
package isolated

import (
	"bufio"
	"cmp"
	"context"
	"encoding/gob"
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"
	"time"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/files/arrayio"
)

// How long a request may take before the library counts as hung. One request can
// have to go through most of a file, so the limit grows with the file's size.
const (
	leastTimeout  = 10 * time.Second
	timeoutPerMiB = time.Second
	mostTimeout   = 10 * time.Minute

	// timeoutVariable replaces that limit, for slow storage.
	timeoutVariable = "LARDER_HDF5_TIMEOUT"
	// Time is counted in ticks, so that a stopped job or a sleeping machine is no hang.
	tick = 50 * time.Millisecond
)

// Library is code that opens files, and may crash or hang.
type Library struct {
	// Name is what errors call it.
	Name string
	// OpenHere opens a file in the process that calls it.
	OpenHere func(path string) (format.Archive, error)
}

// Open opens a file in a new child process, which closing the archive ends.
func (l Library) Open(path string) (format.Archive, error) {
	c, err := l.start(path)
	if err != nil {
		return nil, err
	}
	archive := arrayio.NewArchive(path)
	archive.OnClose(c)
	if err := c.list(archive); err != nil {
		_ = archive.Close() // it was only read
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return archive, nil
}

// child is the parent's side of a child process. It is not safe for concurrent use.
type child struct {
	library  string
	timeout  time.Duration
	cmd      *exec.Cmd
	requests *gob.Encoder
	replies  *gob.Decoder
	// failure is set once the process has ended.
	failure error
}

func (l Library) start(path string) (*child, error) {
	timeout, err := timeoutFor(path)
	if err != nil {
		return nil, err
	}
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(self, path)
	cmd.Env = append(os.Environ(), childVariable+"="+l.Name)
	stdin, inErr := cmd.StdinPipe()
	stdout, outErr := cmd.StdoutPipe()
	if err = cmp.Or(inErr, outErr); err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return nil, fmt.Errorf("%s: cannot start the process that reads it: %w", path, err)
	}
	return &child{library: l.Name, timeout: timeout, cmd: cmd, requests: gob.NewEncoder(stdin), replies: gob.NewDecoder(bufio.NewReader(stdout))}, nil
}

func timeoutFor(path string) (time.Duration, error) {
	if text := os.Getenv(timeoutVariable); text != "" {
		timeout, err := time.ParseDuration(text)
		if err != nil || timeout <= 0 {
			return 0, fmt.Errorf("%s is %q, not a time such as 90s or 1h", timeoutVariable, text)
		}
		return timeout, nil
	}
	info, err := os.Stat(path)
	if err != nil {
		return 0, err
	}
	return min(leastTimeout+time.Duration(info.Size()>>20)*timeoutPerMiB, mostTimeout), nil
}

// list adds the arrays that the child reports once it has opened the file.
func (c *child) list(archive *arrayio.Archive) error {
	var contents reply
	if err := c.receive(&contents); err != nil {
		return err
	}
	if contents.Metadata != nil {
		archive.Meta = contents.Metadata
	}
	for i, a := range contents.Arrays {
		add := archive.Add
		if a.Info.IsRagged() {
			add, a.Info.Shape = archive.AddRagged, a.Info.Shape[:len(a.Info.Shape)-1]
		}
		if err := add(a.Info, a.Metadata, c.reader(i, arrayio.Len(a.Info.Shape))); err != nil {
			return err
		}
	}
	return nil
}

func (c *child) reader(array, rows int) arrayio.ReadFunc {
	var buf []byte
	return func(from, to int) (tensor.Tensor, error) {
		_ = c.requests.Encode(request{array, from, to}) // if the child is gone, receive says why
		slab := reply{Data: buf[:0]}
		if err := c.receive(&slab); err != nil {
			return tensor.Tensor{}, err
		}
		if buf = slab.Data; to == rows {
			buf = nil // or reading each array in turn would hold them all
		}
		return slab.tensor()
	}
}

// receive waits for a reply, and kills a child that takes too long over it.
func (c *child) receive(r *reply) error {
	if c.failure != nil {
		return c.failure
	}
	done := make(chan error, 1)
	go func() { done <- c.replies.Decode(r) }()
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	for waited := time.Duration(0); waited < c.timeout; waited += tick {
		select {
		case <-ticker.C:
		case err := <-done:
			if err != nil {
				return c.crashed()
			}
			return r.err()
		}
	}
	c.end(fmt.Errorf("%s hung on it for %v, so the file is probably damaged; if it is only slow, set %s, as in 1h", c.library, c.timeout, timeoutVariable))
	<-done
	return c.failure
}

// crashed explains why the child gave no reply.
func (c *child) crashed() error {
	c.end(io.ErrClosedPipe)
	status, _ := c.cmd.ProcessState.Sys().(syscall.WaitStatus)
	if signal := status.Signal(); signal == syscall.SIGINT || signal == syscall.SIGTERM || signal == syscall.SIGHUP {
		c.failure = context.Canceled // it was meant for the whole command
	} else {
		c.failure = fmt.Errorf("%s crashed on it (%v), so the file is probably damaged", c.library, c.cmd.ProcessState)
	}
	return c.failure
}

// end ends the process, if it still runs. It has written nothing that could be lost.
func (c *child) end(failure error) {
	if c.failure == nil {
		c.failure = failure
		_ = c.cmd.Process.Kill()
		_ = c.cmd.Wait()
	}
}

func (c *child) Close() error {
	c.end(os.ErrClosed)
	return nil
}
