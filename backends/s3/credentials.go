package s3

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
)

const (
	// renewEarly is how long before their end credentials are renewed. EC2 has a role's
	// next ones ready by then, and it is more than clocks commonly differ by.
	renewEarly = 5 * time.Minute
	// renewalPause spares a source that is failing, or has nothing newer to give.
	renewalPause = 200 * time.Millisecond
)

// credentials is an aws.CredentialsProvider that outlives what it provides. The SDK's own
// reads a file only once, and uses most temporary credentials to their last moment.
type credentials struct {
	// load reads the environment and the files afresh.
	load func(context.Context) (aws.Config, error)

	mu       sync.Mutex              // held during a renewal, so that there is one at a time
	provider aws.CredentialsProvider // nil if it must be loaded again
	current  aws.Credentials
	since    time.Time // when current took the place of others
	asked    time.Time // when the last renewal ended
	renewAt  time.Time // if current can expire
}

// credentialsError means that a request was not sent, for want of credentials.
type credentialsError struct{ cause error }

func (e credentialsError) Error() string { return e.cause.Error() }
func (e credentialsError) Unwrap() error { return e.cause }

// Retrieve implements aws.CredentialsProvider.
func (c *credentials) Retrieve(ctx context.Context) (aws.Credentials, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.usable() && (!c.current.CanExpire || time.Now().Before(c.renewAt)) {
		return c.current, nil
	}
	// An early renewal may fail: the old credentials still serve.
	if err := c.renew(ctx); err != nil && !c.usable() {
		return aws.Credentials{}, credentialsError{err}
	}
	return c.current, nil
}

// replace looks for credentials other than those with which a request, sent at that
// time, was refused. It reports whether there are any.
func (c *credentials) replace(ctx context.Context, sent time.Time) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.asked.Before(sent) { // else another request has just looked
		c.provider = nil
		_ = c.renew(ctx) // the refusal is the better error
	}
	return c.since.After(sent)
}

// usable needs mu held.
func (c *credentials) usable() bool { return c.current.HasKeys() && !c.current.Expired() }

// renew asks the source for its latest credentials. It needs mu held.
func (c *credentials) renew(ctx context.Context) error {
	fresh, err := c.ask(ctx)
	c.asked = time.Now()
	if err != nil {
		c.provider = nil // the files may be mended by the next time
	} else {
		old := c.current
		if old.HasKeys() && (fresh.AccessKeyID != old.AccessKeyID || fresh.SecretAccessKey != old.SecretAccessKey || fresh.SessionToken != old.SessionToken) {
			c.since = c.asked
		}
		c.current = fresh
	}
	// Credentials with little time left are renewed half-way through it.
	left := time.Until(c.current.Expires)
	c.renewAt = c.asked.Add(max(left-renewEarly, left/2, renewalPause))
	return err
}

// ask needs mu held.
func (c *credentials) ask(ctx context.Context) (aws.Credentials, error) {
	if c.provider == nil {
		conf, err := c.load(ctx)
		if err != nil {
			return aws.Credentials{}, err
		} else if conf.Credentials == nil {
			return aws.Credentials{}, errors.New("the AWS configuration names no source")
		}
		c.provider = conf.Credentials
	}
	if cache, ok := c.provider.(*aws.CredentialsCache); ok {
		cache.Invalidate()
	}
	return c.provider.Retrieve(ctx)
}
