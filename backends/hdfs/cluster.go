package hdfs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"strings"
	"sync"
	"syscall"
	"time"
	"unicode/utf8"

	"github.com/colinmarc/hdfs/v2"
	"golang.org/x/sync/singleflight"

	"github.com/larderdb/larder/backends/remote"
	"github.com/larderdb/larder/internal/store/netio"
	"github.com/larderdb/larder/internal/sys/printable"
	"github.com/larderdb/larder/kv"
)

// cluster is the process's connection to one HDFS.
type cluster struct {
	config
	hdfs    *hdfs.Client
	timeout time.Duration
	locks   sync.Map // a store's path → *lock
	writing sync.Map // path → *writeFile
}

var (
	clusters   sync.Map // host and settings → *cluster
	connecting singleflight.Group
)

// splitURL returns the host and path of hdfs://HOST/PATH. The path is taken as
// it is written, with no percent-decoding.
func splitURL(url string) (host, name string, err error) {
	rest, ok := strings.CutPrefix(url, "hdfs://")
	host, name, _ = strings.Cut(rest, "/")
	if !ok || strings.Contains(name, ":") || !utf8.ValidString(rest) {
		return "", "", fmt.Errorf("%q is not a URL of the form hdfs://NAMENODE/PATH, with no colon in PATH", url)
	}
	return host, path.Clean("/" + name), nil
}

func connect(ctx context.Context, url string) (*cluster, error) {
	host, _, err := splitURL(url)
	if err := cmp.Or(err, context.Cause(ctx)); err != nil {
		return nil, err
	}
	settings, err := remote.Current()
	if err != nil {
		return nil, err
	}
	key := fmt.Sprintf("%q %v", host, settings.Timeout)
	for _, name := range configVariables {
		key += "\x00" + os.Getenv(name)
	}
	done := connecting.DoChan(key, func() (any, error) {
		if c, ok := clusters.Load(key); ok {
			return c, nil
		}
		c, err := dial(host, settings.Timeout)
		if err == nil {
			clusters.Store(key, c)
		}
		return c, err
	})
	select {
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	case result := <-done:
		if result.Err != nil {
			return nil, fmt.Errorf("%s: %w", url, result.Err)
		}
		return result.Val.(*cluster), nil
	}
}

func dial(host string, timeout time.Duration) (*cluster, error) {
	conf, err := loadConfig(host)
	if err != nil {
		return nil, err
	}
	dialer := netio.Dialer{Timeout: timeout}
	conf.client.NamenodeDialFunc, conf.client.DatanodeDialFunc = dialer.DialContext, dialer.DialContext
	c := &cluster{config: conf, timeout: timeout}
	began := time.Now()
	again := func(err error) bool { return passing(err) && time.Since(began) < netio.FirstContact }
	err = netio.Retry(context.Background(), timeout, again, func() (err error) {
		if c.hdfs, err = hdfs.NewClient(conf.client); err != nil {
			return err
		}
		defaults, err := c.hdfs.ServerDefaults() // the first request that needs an answer
		if err != nil {
			go c.hdfs.Close() //nolint:errcheck // it waits for a lease renewal, which may be stalled too
			return err
		}
		c.replication, c.blockSize = cmp.Or(c.replication, defaults.Replication), cmp.Or(c.blockSize, defaults.BlockSize)
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("cannot reach the NameNode at %s: %w", strings.Join(conf.client.Addresses, " or "), brief(err))
	}
	return c, nil
}

// errPending means that the NameNode has begun the work and must be asked again.
var errPending = errors.New("the NameNode has not finished recovering the file's last block")

// finalError is an error of this package's own that trying again cannot mend.
type finalError struct{ error }

func (e finalError) Unwrap() error { return e.error }

// passing reports whether trying again may help.
func passing(err error) bool {
	if errors.As(err, new(finalError)) {
		return false
	}
	var java hdfs.Error
	if errors.As(err, &java) {
		switch path.Ext(java.Exception()) {
		case ".SafeModeException", ".RetriableException", ".StandbyException", ".NotReplicatedYetException",
			".RecoveryInProgressException", ".ReplicaNotFoundException":
			return true
		}
		return false
	}
	// The client passes on many network errors as bare text, so list the others.
	for _, final := range []error{fs.ErrNotExist, fs.ErrExist, fs.ErrPermission, fs.ErrInvalid, syscall.ENOTEMPTY, syscall.ENOTDIR, errReplaced, kv.ErrLocked} {
		if errors.Is(err, final) {
			return false
		}
	}
	return true
}

// brief drops the Java stack trace from an error's text.
func brief(err error) error {
	var inner *fs.PathError
	if errors.As(err, &inner) && error(inner) == err { //nolint:errorlint // only the outermost is replaced
		err = inner.Err
	}
	var java hdfs.Error
	if errors.As(err, &java) {
		line, _, _ := strings.Cut(java.Message(), "\n")
		return fmt.Errorf("%s: %s", strings.TrimPrefix(path.Ext(java.Exception()), "."), printable.String(line))
	}
	return err
}

// do runs a request that is safe to repeat, on the path of a URL.
func (c *cluster) do(op, url string, request func(name string) error) error {
	return c.doContext(context.Background(), op, url, request)
}

// doContext is do, but stops trying again once ctx ends.
func (c *cluster) doContext(ctx context.Context, op, url string, request func(name string) error) error {
	_, name, err := splitURL(url)
	if err != nil {
		return err
	}
	return pathError(op, url, netio.Retry(ctx, c.timeout, passing, func() error { return request(name) }))
}

func pathError(op, url string, err error) error {
	if err == nil {
		return nil
	}
	return &fs.PathError{Op: op, Path: url, Err: brief(err)}
}
