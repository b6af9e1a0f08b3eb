// Package netio is what the remote backends share on the wire: connections that
// fail when they stall, retries that stop on time, and reading ahead.
package netio

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"time"
)

// Dialer makes connections on which a read or write fails once it has made no
// progress for Timeout. A long transfer that keeps moving never times out.
type Dialer struct {
	Timeout time.Duration
	// WritesExtendReads is for protocols, such as HTTP, whose clients already wait
	// for the answer while they still send the request.
	WritesExtendReads bool
}

// DialContext is like that of [net.Dialer].
func (d Dialer) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	c, err := (&net.Dialer{Timeout: d.Timeout}).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	return &conn{c, d}, nil
}

type conn struct {
	net.Conn
	dialer Dialer
}

func (c *conn) Read(p []byte) (int, error) {
	_ = c.SetReadDeadline(time.Now().Add(c.dialer.Timeout)) // Read reports a closed connection
	return c.Conn.Read(p)
}

func (c *conn) Write(p []byte) (int, error) {
	deadline := time.Now().Add(c.dialer.Timeout)
	_ = c.SetWriteDeadline(deadline)
	if c.dialer.WritesExtendReads {
		_ = c.SetReadDeadline(deadline)
	}
	return c.Conn.Write(p)
}

// SetDeadline does nothing, so that a library cannot lift the bound.
func (c *conn) SetDeadline(time.Time) error { return nil }

// FirstContact is how long to retry a server that has never answered. A wrong
// address is likelier than a restart, and should be reported soon.
const FirstContact = 3 * time.Second

// Retry calls try until it succeeds, fails in a way that is not passing, or has
// been failing for the length of patience.
func Retry(ctx context.Context, patience time.Duration, passing func(error) bool, try func() error) error {
	began, pause := time.Now(), 50*time.Millisecond
	for attempt := 1; ; attempt++ {
		err := try()
		switch {
		case err == nil:
			return nil
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case !passing(err):
			return err
		case attempt > 1 && time.Since(began) >= patience:
			return fmt.Errorf("gave up after %d attempts: %w", attempt, err)
		case attempt == 1: // a long transfer must not use up the time for retries
			began = time.Now()
		}
		if err := Sleep(ctx, min(pause/2+rand.N(pause), patience)); err != nil {
			return err
		}
		pause = min(2*pause, time.Second)
	}
}

// Sleep waits for d, unless ctx ends first.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(d):
		return nil
	}
}
