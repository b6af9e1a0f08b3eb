package engine

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"runtime/debug"
	"slices"
)

// A request is seven little-endian words: its target, its result, the bytes of memory
// that it uses, the sizes of the operation's name, the arguments and the layout, which
// follow, and how many releases must be done first. A reply is four: whether it is a
// failure, the bytes of memory that are used by now, and the sizes of the result and
// the layout, which follow.
const requestWords = 7

// channel serves the calls that come down one pipe, one after another.
type channel struct {
	requests, replies pipe
	in                *bufio.Reader
	call              call

	request, reply []byte
	// layout is the text that call.received was parsed from. A writer's is the same
	// call after call.
	layout []byte
}

func newChannel(ctx context.Context, s *server, files [3]uint64) *channel {
	ch := &channel{
		requests: newPipe(uintptr(files[0]), "requests"),
		replies:  newPipe(uintptr(files[1]), "replies"),
		call:     call{ctx: ctx, server: s, memory: &memory{file: os.NewFile(uintptr(files[2]), "shared memory")}},
	}
	ch.in = bufio.NewReader(ch.requests)
	return ch
}

// serve answers calls until Python closes its ends of the pipes.
func (ch *channel) serve() {
	defer ch.requests.Close()
	defer ch.replies.Close()
	defer ch.call.memory.close()
	for {
		name, args, layout, err := ch.read()
		if err != nil {
			return
		}
		result, err := ch.run(name, args, layout)
		if ch.write(result, err) != nil {
			return
		}
		ch.call.memory.dropOutgrown()
	}
}

// read starts the next call. What it returns is valid until the one after.
func (ch *channel) read() (name, args, layout []byte, err error) {
	header, err := ch.in.Peek(8 * requestWords)
	if err != nil {
		return nil, nil, nil, err
	}
	var words [requestWords]int
	for i := range words {
		words[i] = int(binary.LittleEndian.Uint64(header[8*i:]))
	}
	c := &ch.call
	c.target, c.result, c.used = uint64(words[0]), uint64(words[1]), words[2]
	c.sent, c.sendErr = c.sent[:0], nil

	if releases := words[6]; releases > 0 {
		c.server.settle(releases)
	}

	argsAt := len(header) + words[3]
	layoutAt := argsAt + words[4]
	end := layoutAt + words[5]
	ch.request = slices.Grow(ch.request[:0], end)[:end]
	_, err = io.ReadFull(ch.in, ch.request)
	return ch.request[len(header):argsAt], ch.request[argsAt:layoutAt], ch.request[layoutAt:], err
}

// run carries out a call, and returns its result as JSON, or nil if there is none.
func (ch *channel) run(name, args, layout []byte) (result []byte, err error) {
	defer func() {
		// One call's bug must not cost other threads their writers.
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%w: %s: %v\n%s", errProtocol, name, cause, debug.Stack())
		}
	}()
	operation, ok := operations[string(name)]
	if !ok {
		return nil, fmt.Errorf("%w: there is no operation %q", errProtocol, name)
	}
	c := &ch.call
	if err := c.memory.grow(c.used); err != nil {
		return nil, err
	}
	if !bytes.Equal(layout, ch.layout) {
		c.received, ch.layout = nil, ch.layout[:0]
		if len(layout) > 0 {
			if err := json.Unmarshal(layout, &c.received); err != nil {
				return nil, err
			}
		}
		ch.layout = append(ch.layout, layout...)
	}

	value, err := operation(c, args)
	if err == nil {
		err = c.sendErr
	}
	if err != nil || value == nil {
		return nil, err
	}
	return json.Marshal(value)
}

// write ends a call with its result or its failure.
func (ch *channel) write(result []byte, failure error) (err error) {
	var layout []byte
	failed := 0
	if failure != nil {
		failed = 1
		result, err = json.Marshal(exceptionFor(failure))
		if err != nil {
			return err
		}
	} else {
		layout = ch.call.sent.closed()
	}
	ch.reply = ch.reply[:0]
	for _, word := range []int{failed, ch.call.used, len(result), len(layout)} {
		ch.reply = binary.LittleEndian.AppendUint64(ch.reply, uint64(word))
	}
	ch.reply = append(append(ch.reply, result...), layout...)
	_, err = ch.replies.Write(ch.reply)
	return err
}
