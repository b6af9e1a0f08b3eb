// Package staging builds an output under a hidden name beside its place, so that
// it appears whole or not at all.
package staging

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/larderdb/larder/internal/sys/vfs"
)

// Stage is a hidden directory that holds one output while it is made.
type Stage struct {
	// Path is where to build. It has the output's own base name.
	Path string
	// Dest is where the output belongs, past any symbolic link.
	Dest string
	name string // as the user gave it
}

// New makes a Stage for a local path. The caller must Remove it.
func New(path string) (*Stage, error) {
	dest := filepath.Clean(path)
	if target, err := filepath.EvalSymlinks(dest); err == nil {
		dest = target
	}
	parent := filepath.Dir(dest)
	dir, err := os.MkdirTemp(parent, ".larder-tmp-")
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s: the folder %s does not exist", path, parent)
	}
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, fmt.Errorf("%s: cannot write in the folder %s: %w", path, parent, pathErr.Err)
	}
	return &Stage{Path: filepath.Join(dir, filepath.Base(dest)), Dest: dest, name: path}, err
}

// Remove deletes the Stage and whatever is still in it.
func (s *Stage) Remove() { _ = os.RemoveAll(filepath.Dir(s.Path)) }

// Explain returns err with the output's name in place of the hidden one.
func (s *Stage) Explain(err error) error { return Rename(err, s.Path, s.name) }

// Rename returns err with one path in its message replaced by another.
func Rename(err error, hidden, shown string) error {
	if err == nil {
		return nil
	}
	return renamed{err, strings.ReplaceAll(err.Error(), hidden, shown)}
}

type renamed struct {
	error
	message string
}

func (e renamed) Error() string { return e.message }
func (e renamed) Unwrap() error { return e.error }

// ExistsError returns the error for an output that would replace something.
func ExistsError(path string) error {
	return renamed{fs.ErrExist, path + " already exists; --force replaces it"}
}

// File has build make a file at the path that it is given, and then moves that
// file to path. A device or a pipe at path is written to, not replaced.
func File(ctx context.Context, path string, overwrite bool, build func(path string) error) error {
	old, err := os.Stat(path)
	switch {
	case err != nil:
	case old.IsDir():
		return fmt.Errorf("%s is a folder; name a file", path)
	case !old.Mode().IsRegular():
		return create(path, os.O_WRONLY, func(w io.Writer) error { return Through(w, filepath.Base(path), build) })
	case !overwrite:
		return ExistsError(path)
	}
	s, err := New(path)
	if err != nil {
		return err
	}
	defer s.Remove()
	if old != nil {
		// The file may be a store, whose writer would lose all that it writes from now on.
		lock, err := vfs.OS.Lock(s.Dest)
		if err != nil {
			return err
		}
		defer lock.Close()
	}
	if err := build(s.Path); err != nil {
		return s.Explain(err)
	}
	if err := create(s.Path, os.O_WRONLY, func(w io.Writer) error { return w.(*os.File).Sync() }); err != nil {
		return s.Explain(err)
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	err = vfs.Publish(vfs.OS, s.Path, s.Dest, vfs.PublishOptions{Replace: overwrite})
	if errors.Is(err, fs.ErrExist) {
		return ExistsError(path)
	}
	return s.Explain(err)
}

// Stream is File for an output that can be written front to back.
func Stream(ctx context.Context, path string, overwrite bool, write func(io.Writer) error) error {
	if old, err := os.Stat(path); err == nil && !old.IsDir() && !old.Mode().IsRegular() {
		return create(path, os.O_WRONLY, write)
	}
	return File(ctx, path, overwrite, func(path string) error {
		return create(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, write)
	})
}

// Through has build make a temporary file with the given base name, and copies it to w.
func Through(w io.Writer, name string, build func(path string) error) error {
	dir, err := os.MkdirTemp("", "larder-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	path := filepath.Join(dir, name)
	if err := build(path); err != nil {
		return err
	}
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	_, err = io.Copy(w, f)
	return err
}

func create(path string, flag int, write func(io.Writer) error) error {
	f, err := os.OpenFile(path, flag, 0o666)
	if err != nil {
		return err
	}
	return errors.Join(write(f), f.Close())
}

// Within reports whether the local path is outer, by any name, or lies inside it.
// The path need not exist.
func Within(path, outer string) bool {
	if vfs.Scheme(path) != "" || vfs.Scheme(outer) != "" {
		return strings.HasPrefix(strings.TrimRight(path, "/")+"/", strings.TrimRight(outer, "/")+"/")
	}
	want, err := os.Stat(outer)
	if err != nil {
		return false
	}
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	path, _ = filepath.Abs(path) // on failure nothing below matches
	for {
		if info, err := os.Stat(path); err == nil && os.SameFile(info, want) {
			return true
		}
		parent := filepath.Dir(path)
		if parent == path {
			return false
		}
		path = parent
	}
}
