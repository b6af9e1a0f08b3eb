package engine

import (
	"context"
	"errors"
	"io/fs"
	"net"
	"strings"
	"syscall"

	"github.com/aws/smithy-go"

	"github.com/larderdb/larder/kv"
	"github.com/larderdb/larder/reader"
)

// errProtocol means a bug in the engine or the Python package.
var errProtocol = errors.New("internal error")

// class is the Python exception, by its full name, for the errors that match one.
type class struct {
	name  string
	match error
}

// classes is tried in order.
var classes = []class{
	{"larder.EngineError", errProtocol},
	{"larder.CorruptError", kv.ErrCorrupt},
	{"larder.VersionError", kv.ErrVersion},
	{"larder.SchemaError", reader.ErrNoSchema},
	{"larder.SchemaError", reader.ErrSchemaMismatch},
	{"larder.SnapshotError", reader.ErrSnapshot},
	{"larder.KeyExistsError", kv.ErrKeyExists},
	{"larder.LockedError", kv.ErrLocked},
	{"builtins.KeyError", kv.ErrNotFound},
	{"builtins.TimeoutError", context.DeadlineExceeded},
	{"builtins.FileExistsError", fs.ErrExist},
	{"builtins.FileNotFoundError", fs.ErrNotExist},
	{"builtins.PermissionError", fs.ErrPermission},
}

// raises registers the exception, such as "larder.selfplay.EmptyError", for the
// errors that match a sentinel. It comes before those that are known already.
func raises(name string, match error) {
	classes = append([]class{{name, match}}, classes...)
}

// exception is a failed call, as Python gets it.
type exception struct {
	Class   string `json:"class"`
	Message string `json:"message"`
	// Attributes are set on the exception.
	Attributes map[string]any `json:"attributes"`
}

func exceptionFor(err error) exception {
	e := exception{Class: classOf(err), Message: err.Error(), Attributes: map[string]any{}}
	if e.Class == "larder.BackendError" {
		e.Message += "; for Python, install liblmdb's headers, pkg-config and Go, and then the larder package from source"
	}
	if damage, ok := errors.AsType[*kv.CorruptError](err); ok {
		e.Attributes["path"] = damage.Path
		if damage.Offset >= 0 {
			e.Attributes["offset"] = damage.Offset
		}
	}
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		e.Attributes["errno"] = int(errno)
	}
	return e
}

func classOf(err error) string {
	for _, c := range classes {
		if errors.Is(err, c.match) {
			return c.name
		}
	}
	if strings.Contains(err.Error(), "-tags lmdb") {
		return "larder.BackendError"
	}
	_, file := errors.AsType[*fs.PathError](err)
	_, system := errors.AsType[net.Error](err) // which a syscall.Errno is too
	_, bucket := errors.AsType[*smithy.OperationError](err)
	if file || system || bucket {
		return "builtins.OSError"
	}
	return "larder.InputError"
}
