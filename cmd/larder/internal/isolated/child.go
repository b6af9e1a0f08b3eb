package isolated

import (
	"encoding/gob"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/tensor"
)

// childVariable names the library in a child's environment. Its one argument is the file.
const childVariable = "LARDER_ISOLATED_LIBRARY"

// request asks for some rows of an array.
type request struct{ Array, From, To int }

// reply is an error, or else first the file's contents, and then each request's rows.
type reply struct {
	Error string

	Metadata map[string]string
	Arrays   []array

	DType   tensor.DType
	Shape   []int
	Data    []byte
	Offsets []int // of strings and bytes
}

type array struct {
	Info     format.Info
	Metadata map[string]string
}

func (r reply) err() error {
	if r.Error == "" {
		return nil
	}
	return errors.New(r.Error)
}

func (r reply) tensor() (tensor.Tensor, error) {
	if r.DType.IsVariable() {
		return tensor.FromOffsets(r.DType, r.Data, r.Offsets, r.Shape...)
	}
	return tensor.FromBytes(r.DType, r.Data, r.Shape...)
}

// ServeIfChild returns at once, unless [Library.Open] started this process. Then it
// serves the file and exits. Call it from an init function, so that a test binary
// can be the child too.
func (l Library) ServeIfChild() {
	if os.Getenv(childVariable) != l.Name || len(os.Args) != 2 {
		return
	}
	// Requests are read apart from the work, so that the parent's end is seen in a hang too.
	requests := make(chan request)
	go func() {
		for in := gob.NewDecoder(os.Stdin); ; {
			var r request
			if in.Decode(&r) != nil {
				os.Exit(0)
			}
			requests <- r
		}
	}()
	out, path := gob.NewEncoder(os.Stdout), os.Args[1]
	arrays, next := l.contents(path)
	for out.Encode(next) == nil {
		r := <-requests
		next = rows(path, arrays[r.Array], r)
	}
	os.Exit(1)
}

func (l Library) contents(path string) ([]format.Array, reply) {
	archive, err := l.OpenHere(path)
	if err != nil {
		return nil, failed(err, path+": ")
	}
	r := reply{Metadata: archive.Metadata()}
	for _, a := range archive.Arrays() {
		r.Arrays = append(r.Arrays, array{format.InfoOf(a), a.Metadata()})
	}
	return archive.Arrays(), r
}

func rows(path string, a format.Array, asked request) reply {
	t, err := a.Rows(asked.From, asked.To)
	if err != nil {
		return failed(err, fmt.Sprintf("%s: array %.200q: ", path, a.Field().Name))
	}
	r := reply{DType: t.DType(), Shape: t.Shape(), Data: t.Bytes()}
	if t.DType().IsVariable() {
		r.Offsets = make([]int, t.Len()+1)
		for i := range t.Len() {
			r.Offsets[i+1] = r.Offsets[i] + len(t.Item(i))
		}
	}
	return r
}

// failed reports an error without the place, which the parent's archive adds again.
func failed(err error, place string) reply {
	return reply{Error: strings.TrimPrefix(err.Error(), place)}
}
