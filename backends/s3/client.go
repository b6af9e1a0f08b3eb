package s3

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
	"unicode/utf8"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go"
	"github.com/aws/smithy-go/logging"

	"github.com/larderdb/larder/backends/remote"
	"github.com/larderdb/larder/internal/store/netio"
	"github.com/larderdb/larder/internal/sys/printable"
)

// client is the process's connection to one service.
type client struct {
	api      *s3.Client
	timeout  time.Duration
	answered atomic.Bool
}

var clients sync.Map // the settings that made it → *client

func connect(ctx context.Context, timeout time.Duration) (*client, error) {
	env := slices.DeleteFunc(os.Environ(), func(v string) bool { return !strings.HasPrefix(v, "AWS_") })
	key := fmt.Sprintf("%v %q", timeout, env)
	if c, ok := clients.Load(key); ok {
		return c.(*client), nil
	}
	transport := awshttp.NewBuildableClient().WithTransportOptions(func(t *http.Transport) {
		t.DialContext = netio.Dialer{Timeout: timeout, WritesExtendReads: true}.DialContext
		t.IdleConnTimeout = timeout / 2
	})
	conf, err := config.LoadDefaultConfig(ctx, config.WithHTTPClient(transport), config.WithLogger(logging.Nop{}))
	if err != nil {
		return nil, fmt.Errorf("reading the AWS configuration: %w", err)
	}
	api := s3.NewFromConfig(conf, func(o *s3.Options) {
		o.Region = cmp.Or(o.Region, "us-east-1")
		o.UsePathStyle = o.BaseEndpoint != nil // other servers seldom have a DNS name for each bucket
		// The SDK counts attempts, and its three would not outlast a restart.
		o.Retryer, o.RetryMaxAttempts = aws.NopRetryer{}, 0
	})
	c, _ := clients.LoadOrStore(key, &client{api: api, timeout: timeout})
	return c.(*client), nil
}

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
		o.client, err = connect(ctx, o.settings.Timeout)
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
	err := netio.Retry(ctx, o.timeout, func(err error) bool {
		return passing(err) && (o.answered.Load() || time.Since(began) < firstContact)
	}, func() error {
		err := request()
		if status, _ := status(err); err == nil || status != 0 {
			o.answered.Store(true)
		}
		return err
	})
	if err == nil {
		return nil
	}
	return &fs.PathError{Op: op, Path: o.url(), Err: o.explain(err)}
}

// status returns the HTTP status and S3 error code that err stems from, if any.
func status(err error) (status int, code string) {
	var response *awshttp.ResponseError
	if errors.As(err, &response) && response.Response != nil && response.Response.Response != nil {
		status = response.HTTPStatusCode()
	}
	var api smithy.APIError
	if errors.As(err, &api) {
		code = api.ErrorCode()
	}
	return status, code
}

// passing reports whether trying again may help.
func passing(err error) bool {
	var local *fs.PathError
	var network *net.OpError
	switch status, code := status(err); {
	case errors.As(err, &local):
		return false
	case status == http.StatusTooManyRequests, status == http.StatusConflict, code == "InternalError":
		return true
	case status == 0 && errors.As(err, &network), errors.Is(err, io.ErrUnexpectedEOF):
		var dns *net.DNSError
		return !errors.As(err, &dns) || !dns.IsNotFound
	}
	return retry.IsErrorRetryables(retry.DefaultRetryables).IsErrorRetryable(err).Bool()
}

// serverError is a server's refusal in plain words.
type serverError struct {
	text   string
	causes []error
}

func (e *serverError) Error() string   { return e.text }
func (e *serverError) Unwrap() []error { return e.causes }

func (o object) explain(err error) error {
	said := err.Error()
	var api smithy.APIError
	if errors.As(err, &api) {
		said = strings.TrimSuffix(api.ErrorCode()+": "+api.ErrorMessage(), ": ")
	}
	e := &serverError{text: printable.String(said), causes: []error{err}}
	var network *net.OpError
	switch status, code := status(err); {
	case strings.Contains(said, "get identity"):
		e.text = "found no credentials; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE (" + e.text + ")"
	case code == "NoSuchBucket":
		e.text = fmt.Sprintf("the bucket %q does not exist", o.bucket)
	case status == http.StatusNotFound && code != "NoSuchUpload":
		e.text, e.causes = "no such object", append(e.causes, fs.ErrNotExist)
	case status == http.StatusForbidden || status == http.StatusUnauthorized:
		e.text, e.causes = "the server refused the credentials, or denies them access ("+e.text+")", append(e.causes, fs.ErrPermission)
	case status == http.StatusMovedPermanently:
		e.text = "the bucket is in another region; set AWS_REGION (" + e.text + ")"
	case errors.As(err, &network):
		e.text = "no answer from the server: " + network.Error()
	case status >= http.StatusInternalServerError:
		e.text = "the server keeps failing (" + e.text + ")"
	}
	return e
}
