package engine

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"strings"
)

// call is one request from Python, and the reply that is being made for it.
type call struct {
	// ctx is cancelled if Python gives up on the call, as it does at Ctrl-C. It must not
	// govern an object that outlives the call.
	ctx    context.Context
	server *server
	memory *memory

	// target is the number of the object that is called, and result the number that
	// Python has set aside for a new one.
	target, result uint64
	// received and sent describe the arrays in the memory.
	received []entry
	sent     replyLayout
	// used is how many bytes of the memory those take.
	used int
	// sendErr is the first failure to send an array. It fails the call.
	sendErr error
}

// An operation gives the result of a call, which goes to Python as JSON.
type operation func(c *call, args []byte) (any, error)

var operations = map[string]operation{}

// none is the arguments of an operation that takes none.
type none struct{}

// function registers an operation whose JSON arguments are an A.
func function[A any](name string, run func(c *call, args A) (any, error)) {
	operations[name] = func(c *call, text []byte) (any, error) {
		var args A
		if len(text) > 0 {
			if err := json.Unmarshal(text, &args); err != nil {
				return nil, fmt.Errorf("%s: %w", name, err)
			}
		}
		return run(c, args)
	}
}

// method registers an operation on an object that is a T. Python's threads may call
// it at the same time, and the object may be closed meanwhile.
func method[T, A any](name string, run func(c *call, target T, args A) (any, error)) {
	function(name, func(c *call, args A) (any, error) {
		target, err := object[T](c, c.target)
		if err != nil {
			return nil, err
		}
		return run(c, target, args)
	})
}

// object returns the object that has a number. A Handle among a call's arguments
// arrives as such a number.
func object[T any](c *call, number uint64) (T, error) {
	c.server.mu.Lock()
	defer c.server.mu.Unlock()
	found, ok := c.server.objects[number].(T)
	if !ok {
		return found, fmt.Errorf("%w: object %d is %T, not %T", errProtocol, number, c.server.objects[number], found)
	}
	return found, nil
}

// keep makes an object the one that the caller's new Handle stands for. If it is an
// io.Closer, it is closed when Python lets go of it or ends, in no set order.
func (c *call) keep(object any) {
	s := c.server
	s.mu.Lock()
	defer s.mu.Unlock()
	s.objects[c.result] = object
	if c.ctx.Err() != nil {
		s.releaseLocked(c.result)
	}
}

// filePath is a path or a URL among a call's arguments, from Python's file_path. It
// comes as base64, since JSON would change the bytes of a name that is not UTF-8.
type filePath []byte

func init() {
	// Credentials and endpoints may be set after the engine has started.
	function("engine.environment", func(c *call, _ none) (any, error) {
		wanted := map[string]string{}
		for _, entry := range c.texts("entries") {
			name, value, _ := strings.Cut(entry, "=")
			wanted[name] = value
			_ = os.Setenv(name, value) // Python has set the same
		}
		for _, entry := range os.Environ() {
			name, _, _ := strings.Cut(entry, "=")
			if _, ok := wanted[name]; !ok {
				_ = os.Unsetenv(name)
			}
		}
		return nil, nil
	})
	// This shows leaks.
	function("engine.objects", func(c *call, _ none) (any, error) {
		c.server.mu.Lock()
		defer c.server.mu.Unlock()
		return len(c.server.objects), nil
	})
}
