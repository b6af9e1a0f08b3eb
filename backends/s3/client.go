package s3

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go/logging"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/larderdb/larder/backends/remote"
	"github.com/larderdb/larder/internal/store/netio"
)

// client is the process's connection to one service.
type client struct {
	api         *s3.Client
	timeout     time.Duration
	credentials *credentials // nil for public buckets
	regions     regions
	portable    bool // whether the endpoint is the user's, and so may not be AWS

	answered      atomic.Bool // the server has answered a request
	accepted      atomic.Bool // and has done what one asked
	unconditional atomic.Bool // it has refused If-None-Match on an upload
}

// clientKey is the settings that make a client.
type clientKey struct {
	environment           string
	timeout               time.Duration
	public, requesterPays bool
}

var clients sync.Map // clientKey → *client

func connect(ctx context.Context, bucket string, settings remote.Settings) (*client, error) {
	environment := slices.DeleteFunc(os.Environ(), func(v string) bool { return !strings.HasPrefix(v, "AWS_") })
	key := clientKey{
		environment:   strings.Join(environment, "\x00"),
		timeout:       settings.Timeout,
		public:        namesBucket(settings.PublicBuckets, bucket),
		requesterPays: namesBucket(settings.RequesterPaysBuckets, bucket),
	}
	if c, ok := clients.Load(key); ok {
		return c.(*client), nil
	}
	c, err := newClient(ctx, key)
	if err != nil {
		return nil, err
	}
	first, _ := clients.LoadOrStore(key, c)
	return first.(*client), nil
}

// namesBucket reports whether a list such as "a,b" or "*" has the bucket.
func namesBucket(list, bucket string) bool {
	names := strings.Fields(strings.ReplaceAll(list, ",", " "))
	return slices.Contains(names, bucket) || slices.Contains(names, "*")
}

func newClient(ctx context.Context, key clientKey) (*client, error) {
	transport := awshttp.NewBuildableClient().WithTransportOptions(func(t *http.Transport) {
		t.DialContext = netio.Dialer{Timeout: key.timeout, WritesExtendReads: true}.DialContext
		t.IdleConnTimeout = key.timeout / 2
	})
	load := func(ctx context.Context) (aws.Config, error) {
		conf, err := config.LoadDefaultConfig(ctx, config.WithHTTPClient(transport), config.WithLogger(logging.Nop{}))
		if err != nil {
			return conf, fmt.Errorf("reading the AWS configuration: %w", err)
		}
		return conf, nil
	}
	conf, err := load(ctx)
	if err != nil {
		return nil, err
	}

	c := &client{timeout: key.timeout}
	c.api = s3.NewFromConfig(conf, func(o *s3.Options) {
		o.Region = cmp.Or(o.Region, "us-east-1")
		o.EndpointResolverV2 = &c.regions
		// The SDK counts attempts, and its three would not outlast a restart.
		o.Retryer = aws.NopRetryer{}
		o.RetryMaxAttempts = 0
		o.Credentials = aws.AnonymousCredentials{}
		if !key.public {
			c.credentials = &credentials{load: load, provider: conf.Credentials}
			o.Credentials = c.credentials
		}
		if key.requesterPays {
			o.APIOptions = append(o.APIOptions, smithyhttp.SetHeaderValue("X-Amz-Request-Payer", "requester"))
		}
		if o.BaseEndpoint != nil {
			c.portable = true
			makePortable(o)
		}
	})
	return c, nil
}
