// Pypeer is the Go side of the Python package's tests. It writes what they tell
// it to, and says what Go reads, so that they can compare.
//
// It reads JSON requests from standard input and answers each with one line,
// {"result": ...} or {"error": "..."}. Writers stay open between requests.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/larderdb/larder/selfplay"
	"github.com/larderdb/larder/writer"
)

type request struct {
	Op   string
	Path string
	// Shard is the writer's name in a folder, or empty if Path is one store.
	Shard string
	Args  json.RawMessage
}

type writerName struct{ path, shard string }

type peer struct {
	writers     map[writerName]*writer.Writer
	gameWriters map[writerName]*selfplay.Writer
}

func main() {
	if err := serve(context.Background(), os.Stdin, os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, "pypeer:", err)
		os.Exit(1)
	}
}

func serve(ctx context.Context, in io.Reader, out io.Writer) error {
	p := peer{map[writerName]*writer.Writer{}, map[writerName]*selfplay.Writer{}}
	requests, answers := json.NewDecoder(in), json.NewEncoder(out)
	for {
		var r request
		if err := requests.Decode(&r); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		result, err := p.do(ctx, r)
		answer := map[string]any{"result": result}
		if err != nil {
			answer = map[string]any{"error": err.Error()}
		}
		if err := answers.Encode(answer); err != nil {
			return err
		}
	}
}

func (p *peer) do(ctx context.Context, r request) (any, error) {
	name := writerName{r.Path, r.Shard}
	switch r.Op {
	case "open":
		return withArgs(r, func(a openArgs) (any, error) { return nil, p.open(ctx, name, a) })
	case "put":
		return withArgs(r, func(a putArgs) (any, error) { return nil, p.put(name, a) })
	case "play":
		return withArgs(r, func(a playArgs) (any, error) { return nil, p.play(name, a) })
	case "close":
		return nil, p.close(name)
	case "codecs":
		return codecs(r.Path)
	case "epoch":
		return withArgs(r, func(a epochArgs) (any, error) { return epoch(ctx, r.Path, a) })
	case "sample":
		return withArgs(r, func(a sampleArgs) (any, error) { return sample(ctx, r.Path, a) })
	}
	return nil, fmt.Errorf("unknown request %q", r.Op)
}

func withArgs[A any](r request, do func(A) (any, error)) (any, error) {
	var args A
	if err := json.Unmarshal(r.Args, &args); err != nil {
		return nil, err
	}
	return do(args)
}
