package mnist

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/larderdb/larder/internal/sys/vfs"
	"github.com/larderdb/larder/kv"
)

// maxFileSize bounds a file, packed or not. The largest real one has 47 MB.
const maxFileSize = 128 << 20

func tooLarge(size int64) error {
	return &kv.LimitError{What: "file size", Size: size, Limit: maxFileSize}
}

// DownloadOptions say where files come from. The zero value uses public mirrors.
type DownloadOptions struct {
	// BaseURL, if set, is the only place asked: the URL of a folder with the four
	// .gz files.
	BaseURL string
	// Client makes the requests. Nil means [http.DefaultClient].
	Client *http.Client
	// StallTimeout is how long a mirror may send nothing before the next is
	// tried. Zero means 30 seconds.
	StallTimeout time.Duration
	// Progress, if set, is called as a file arrives. Total is -1 if the server
	// does not say, and done starts again when another mirror is tried.
	Progress func(file string, done, total int64)
}

// Download fetches those of a dataset's four files that dir lacks, and creates
// dir if need be. It tries the mirrors in turn, and a file gets its name only
// once its checksum is right. A file that is already there is checked too; if it
// is wrong, that is an error and the file is left alone.
func Download(ctx context.Context, dataset Dataset, dir string, opts DownloadOptions) error {
	s, ok := sources[dataset]
	if !ok {
		return fmt.Errorf("unknown dataset %q: the datasets are %s and %s", dataset, Digits, Fashion)
	}
	if opts.BaseURL != "" {
		s.mirrors = []string{opts.BaseURL}
	}
	return s.download(ctx, dir, opts)
}

func (s source) download(ctx context.Context, dir string, opts DownloadOptions) error {
	mirrors := make([]*url.URL, len(s.mirrors))
	for i, mirror := range s.mirrors {
		u, err := url.Parse(mirror)
		if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
			return errors.New("the base URL must start with http:// or https:// and name a host")
		}
		mirrors[i] = u
	}
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	for i, name := range fileNames {
		if err := ctx.Err(); err != nil {
			return err
		}
		path, err := find(dir, name)
		switch {
		case errors.Is(err, fs.ErrNotExist), err == nil && s.packedSums && !strings.HasSuffix(path, ".gz"):
			err = s.fetchAny(ctx, mirrors, filepath.Join(dir, name+".gz"), i, opts)
		case err == nil:
			if err = s.check(path, i); err != nil {
				err = fmt.Errorf("%w; remove the file, or choose another folder", err)
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s source) fetchAny(ctx context.Context, mirrors []*url.URL, path string, i int, opts DownloadOptions) error {
	var failures []error
	for _, mirror := range mirrors {
		u := mirror.JoinPath(filepath.Base(path))
		err := s.fetch(ctx, u, path, i, opts)
		if err == nil {
			return nil
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		failures = append(failures, fmt.Errorf("%s: %w", u.Redacted(), err))
	}
	return fmt.Errorf("cannot download %s: %w", filepath.Base(path), errors.Join(failures...))
}

// fetch downloads file number i to a temporary file, checks it and renames it.
func (s source) fetch(ctx context.Context, u *url.URL, path string, i int, opts DownloadOptions) error {
	temporary := filepath.Join(filepath.Dir(path), "."+filepath.Base(path)+".tmp"+rand.Text()[:8])
	f, err := os.OpenFile(temporary, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	defer os.Remove(temporary)
	if err = get(ctx, u, f, filepath.Base(path), opts); err == nil {
		err = f.Sync()
	}
	if err = errors.Join(err, f.Close()); err != nil {
		return err
	}
	if err := s.check(temporary, i); err != nil {
		return errors.New(strings.TrimPrefix(err.Error(), temporary+": "))
	}
	return vfs.Publish(vfs.OS, temporary, path, vfs.PublishOptions{Replace: true})
}

func get(ctx context.Context, u *url.URL, w io.Writer, name string, opts DownloadOptions) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	patience := cmp.Or(opts.StallTimeout, 30*time.Second)
	stall := time.AfterFunc(patience, func() { cancel(fmt.Errorf("nothing arrived for %v", patience)) })
	defer stall.Stop()

	request, err := http.NewRequestWithContext(ctx, http.MethodGet, u.String(), nil)
	if err != nil {
		return err
	}
	// Otherwise the client unpacks a .gz file that is served with Content-Encoding.
	request.Header.Set("Accept-Encoding", "identity")
	response, err := cmp.Or(opts.Client, http.DefaultClient).Do(request)
	if err != nil {
		return cmp.Or(context.Cause(ctx), errors.Unwrap(err), err)
	}
	defer response.Body.Close()
	if code := response.StatusCode; code != http.StatusOK {
		return fmt.Errorf("the server answered %d %s", code, http.StatusText(code))
	}
	for done, buf := int64(0), make([]byte, 256<<10); ; {
		n, readErr := response.Body.Read(buf)
		if done += int64(n); max(done, response.ContentLength) > maxFileSize {
			return tooLarge(max(done, response.ContentLength))
		}
		stall.Stop()
		if _, err := w.Write(buf[:n]); err != nil {
			return err
		}
		if opts.Progress != nil && n > 0 {
			opts.Progress(name, done, response.ContentLength)
		}
		if errors.Is(readErr, io.EOF) {
			return nil
		} else if readErr != nil {
			return fmt.Errorf("truncated after %d bytes: %w", done, cmp.Or(context.Cause(ctx), readErr))
		}
		stall.Reset(patience)
	}
}
