package s3

import (
	"context"
	"fmt"
	"io/fs"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/larderdb/larder/backends/remote"
	"github.com/larderdb/larder/internal/store/netio"
)

// object is a key, or a prefix, in a bucket.
type object struct {
	*client
	settings    remote.Settings
	bucket, key string
}

// resolve parses s3://BUCKET/KEY. The key is taken as it is written, with no
// percent-decoding.
func resolve(ctx context.Context, url string) (o object, err error) {
	rest, _ := strings.CutPrefix(url, "s3://")
	o.bucket, o.key, _ = strings.Cut(strings.TrimRight(rest, "/"), "/")
	if strings.Trim(o.bucket, ".") == "" || strings.ContainsFunc(o.bucket, func(r rune) bool { return !isNameRune(r) }) {
		return o, fmt.Errorf("%q is not a URL of the form s3://BUCKET/PREFIX; an endpoint goes in AWS_ENDPOINT_URL_S3", url)
	}
	// Some servers would clean such a key, and so reach another prefix or bucket.
	if o.key != "" && (o.key == "." || !fs.ValidPath(o.key) || !utf8.ValidString(o.key)) {
		return o, fmt.Errorf(`%q: the parts of a prefix must be UTF-8, and not empty, "." or ".."`, url)
	}
	if o.settings, err = remote.Current(); err == nil {
		o.client, err = connect(ctx, o.bucket, o.settings)
	}
	if err != nil {
		return o, fmt.Errorf("%s: %w", url, err)
	}
	return o, nil
}

func isNameRune(r rune) bool {
	return 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' || strings.ContainsRune("._-", r)
}

func (o object) url() string { return strings.TrimSuffix("s3://"+o.bucket+"/"+o.key, "/") }

// at returns the object with another key.
func (o object) at(key string) object {
	o.key = key
	return o
}

// dir returns the prefix of the keys in the folder o.
func (o object) dir() string { return strings.TrimPrefix(o.key+"/", "/") }

var firstContact = netio.FirstContact // tests shorten it

// do runs a request that is safe to repeat.
func (o object) do(ctx context.Context, op string, request func() error) error {
	began := time.Now()
	again := func(err error) bool {
		early := time.Since(began) < firstContact
		// Credentials that have worked are worth a wait: whatever renews them may be late.
		switch {
		case isExpired(err):
			return o.accepted.Load() || early
		case isUnknownKey(err), isWithoutCredentials(err):
			return o.accepted.Load()
		}
		return passing(err) && (o.answered.Load() || early)
	}
	err := netio.Retry(ctx, o.timeout, again, func() error { return o.attempt(ctx, request) })
	if err == nil {
		return nil
	}
	return &fs.PathError{Op: op, Path: o.url(), Err: o.explain(err)}
}

// attempt makes a request, and makes it again at once if the answer has led to another
// region or to new credentials.
func (o object) attempt(ctx context.Context, request func() error) error {
	sent := time.Now()
	err := request()
	if o.regions.follow(ctx, o.api, o.bucket, err) {
		err = request()
	}
	if isRefusal(err) && o.credentials != nil && o.credentials.replace(ctx, sent) {
		err = request()
	}
	if status, _ := status(err); err == nil || status != 0 {
		o.answered.Store(true)
	}
	if err == nil {
		o.accepted.Store(true)
	}
	return err
}
