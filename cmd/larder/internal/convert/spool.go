package convert

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/larderdb/larder/internal/sys/staging"
)

// spool holds copies of pipes, in a temporary folder, since most formats are
// read more than once or out of order.
type spool struct {
	stdin io.Reader
	dir   string
	names map[string]string // by the copy's path
}

func (s *spool) add(ctx context.Context, name string) (path string, err error) {
	if s.dir == "" {
		if s.dir, err = os.MkdirTemp("", "larder-"); err != nil {
			return "", err
		}
		s.names = map[string]string{}
	}
	base := filepath.Base(name)
	if name == Stdio {
		base = "stdin"
	}
	dir, err := os.MkdirTemp(s.dir, "")
	if err != nil {
		return "", err
	}
	f, err := os.Create(filepath.Join(dir, base))
	if err != nil {
		return "", err
	}
	if s.names[f.Name()] = name; name == Stdio {
		s.names[f.Name()] = base
	}
	_, err = interruptible(ctx, func() (int64, error) {
		if name == Stdio {
			return io.Copy(f, s.stdin)
		}
		pipe, err := os.Open(name)
		if err != nil {
			return 0, err
		}
		defer pipe.Close()
		return io.Copy(f, pipe)
	}, func(int64) {})
	return f.Name(), errors.Join(err, f.Close())
}

// tell returns a function that passes notes on with the pipes' names in place of their copies'.
func (s *spool) tell(note func(string)) func(string) {
	if note == nil {
		return nil
	}
	return func(message string) {
		for path, name := range s.names {
			message = strings.ReplaceAll(message, path, name)
		}
		note(message)
	}
}

// finish removes the copies, and returns err with the pipes' names in place of theirs.
func (s *spool) finish(err error) error {
	if s.dir != "" {
		_ = os.RemoveAll(s.dir)
	}
	for path, name := range s.names {
		err = staging.Rename(err, path, name)
	}
	return err
}
