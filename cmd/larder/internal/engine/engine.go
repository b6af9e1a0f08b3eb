// Package engine serves the Python package, which runs "larder engine" as a child
// process. The protocol is private: its other half is python/src/larder/_engine.
//
// The engine prints one line of greeting, and then obeys orders on its standard
// input: open a channel, cancel one, or release an object. It ends when that input
// does, or its parent.
//
// A channel is two pipes and a piece of shared memory, and carries one call at a
// time. Python opens as many as it has calls under way, so a call that waits holds
// up no other. A call names an operation and perhaps an object; its arguments and
// its result are JSON, and its arrays lie in the shared memory.
//
// Each file of operations registers them in init, with [function] or [method].
package engine

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"time"
)

// protocol changes with every change to the messages or the operations between two
// releases. Python has the same number in _engine/process.py.
const protocol = 2

const (
	// parentCheck is how often the engine looks whether its parent has gone. That is
	// for a parent whose forked children keep the engine's input open.
	parentCheck = 100 * time.Millisecond
	// closeTime is how long writers get to flush once nobody waits for them.
	closeTime = 10 * time.Second
)

// An order is one message on the engine's standard input.
type order struct {
	Kind   uint64
	Number uint64 // of a channel or an object
	// Files are a new channel's requests, replies and memory.
	Files [3]uint64
}

// The kinds of order.
const (
	openChannel = iota + 1
	cancelChannel
	releaseObject
)

// server is the state of one engine.
type server struct {
	// mu guards what follows. Cancelling a channel and keeping an object both hold it, so
	// that an object is never kept after Python has given up on the call that made it.
	mu       sync.Mutex
	objects  map[uint64]any
	channels map[uint64]context.CancelFunc
	// releases counts Python's orders to release, and closing the objects that are being
	// closed. changed is signalled when either moves.
	releases, closing int
	changed           sync.Cond
}

// Serve greets Python, and serves it until it has gone. Then it closes all objects.
func Serve(orders *os.File, greeting io.Writer, release string) error {
	parent := os.Getppid()
	hello := map[string]any{"release": release, "protocol": protocol}
	if err := json.NewEncoder(greeting).Encode(hello); err != nil {
		return err
	}
	s := &server{objects: map[uint64]any{}, channels: map[uint64]context.CancelFunc{}}
	s.changed.L = &s.mu
	defer s.shutDown()

	ended := make(chan error, 1)
	go func() { ended <- s.obey(orders) }()
	for os.Getppid() == parent {
		select {
		case err := <-ended:
			return err
		case <-time.After(parentCheck):
		}
	}
	return nil
}

// obey carries out orders until there are no more.
func (s *server) obey(orders *os.File) error {
	for {
		o, err := readOrder(orders)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return fmt.Errorf("only the Python package can run the engine: %w", err)
		}
		s.mu.Lock()
		switch o.Kind {
		case openChannel:
			ctx, cancel := context.WithCancel(context.Background())
			s.channels[o.Number] = cancel
			go newChannel(ctx, s, o.Files).serve()
		case cancelChannel:
			s.cancelLocked(o.Number)
		case releaseObject:
			s.releaseLocked(o.Number)
			s.releases++
			s.changed.Broadcast()
		}
		s.mu.Unlock()
	}
}

func (s *server) cancelLocked(channel uint64) {
	if cancel, ok := s.channels[channel]; ok {
		cancel()
		delete(s.channels, channel)
	}
}

// releaseLocked forgets an object, and closes it if it can be closed. Nobody is told
// of a failure: Python calls an operation to close what it must hear about.
func (s *server) releaseLocked(number uint64) {
	if closer, ok := s.objects[number].(io.Closer); ok {
		s.closing++
		go func() {
			_ = closer.Close()
			s.mu.Lock()
			defer s.mu.Unlock()
			s.closing--
			s.changed.Broadcast()
		}()
	}
	delete(s.objects, number)
}

// settle waits until that many of Python's releases have come, and all is closed. Then
// the stores that Python has let go of are no longer locked.
func (s *server) settle(releases int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.releases < releases || s.closing > 0 {
		s.changed.Wait()
	}
}

// shutDown cancels all calls and closes all objects.
func (s *server) shutDown() {
	s.mu.Lock()
	for number := range s.channels {
		s.cancelLocked(number)
	}
	for number := range s.objects {
		s.releaseLocked(number)
	}
	s.mu.Unlock()

	closed := make(chan struct{})
	go func() {
		s.settle(0)
		close(closed)
	}()
	select {
	case <-closed:
	case <-time.After(closeTime):
	}
}
