package s3

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/stretchr/testify/require"

	rt "github.com/larderdb/larder/internal/test/remotetest"
	"github.com/larderdb/larder/internal/test/testenv"
)

// issuer hands out the access keys 1, 2 and so on, of which only the last is valid.
type issuer struct {
	latest atomic.Int64
	// publish puts a key where the client looks for it.
	publish func(key int64)
}

// newIssuer makes a Mock that checks keys. With withdraws it forgets old ones, and without
// it calls them expired.
func newIssuer(t *testing.T, withdraws bool) (*issuer, *rt.Mock) {
	mock := rt.NewMock(t)
	t.Setenv("AWS_ACCESS_KEY_ID", "")
	t.Setenv("AWS_SECRET_ACCESS_KEY", "")
	i := new(issuer)
	mock.SetFault(rt.Rules{Expiry: func(key string) time.Time {
		if key == strconv.FormatInt(i.latest.Load(), 10) {
			return time.Now().Add(time.Hour)
		} else if withdraws {
			return time.Time{}
		}
		return time.Now().Add(-time.Second)
	}}.Fault())
	return i, mock
}

func (i *issuer) rotate() { i.publish(i.latest.Add(1)) }

func writeFile(t *testing.T, path, content string) {
	if err := errors.Join(os.WriteFile(path+".new", []byte(content), 0o600), os.Rename(path+".new", path)); err != nil {
		t.Error(err)
	}
}

// anHourFromNow is what the sources claim, so that each expiry takes the client by surprise.
func anHourFromNow() string { return time.Now().Add(time.Hour).UTC().Format(time.RFC3339) }

func viaFile(t *testing.T) func(int64) {
	path := filepath.Join(t.TempDir(), "credentials")
	t.Setenv("AWS_SHARED_CREDENTIALS_FILE", path)
	return func(key int64) {
		writeFile(t, path, fmt.Sprintf("[default]\naws_access_key_id=%d\naws_secret_access_key=secret\n", key))
	}
}

func viaProcess(t *testing.T) func(int64) {
	testenv.Program(t, "cat")
	config, output := filepath.Join(t.TempDir(), "config"), filepath.Join(t.TempDir(), "output")
	t.Setenv("AWS_CONFIG_FILE", config)
	writeFile(t, config, "[default]\ncredential_process=cat '"+output+"'\n")
	return func(key int64) {
		writeFile(t, output, fmt.Sprintf(`{"Version":1,"AccessKeyId":"%d","SecretAccessKey":"secret","Expiration":%q}`, key, anHourFromNow()))
	}
}

// viaRole serves a web identity's role, as on Kubernetes.
func viaRole(t *testing.T) func(int64) {
	var latest atomic.Int64
	sts := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, "<AssumeRoleWithWebIdentityResponse><AssumeRoleWithWebIdentityResult><Credentials><AccessKeyId>%d</AccessKeyId>"+
			"<SecretAccessKey>secret</SecretAccessKey><SessionToken>token</SessionToken><Expiration>%s</Expiration>"+
			"</Credentials></AssumeRoleWithWebIdentityResult></AssumeRoleWithWebIdentityResponse>", latest.Load(), anHourFromNow())
	}))
	t.Cleanup(sts.Close)
	token := filepath.Join(t.TempDir(), "token")
	writeFile(t, token, "identity")
	t.Setenv("AWS_REGION", "us-east-1")
	t.Setenv("AWS_ENDPOINT_URL_STS", sts.URL)
	t.Setenv("AWS_ROLE_ARN", "arn:aws:iam::123456789012:role/test")
	t.Setenv("AWS_WEB_IDENTITY_TOKEN_FILE", token)
	return latest.Store
}

func TestWriterOutlivesSeveralExpiries(t *testing.T) {
	for name, source := range map[string]func(*testing.T) func(int64){"file": viaFile, "process": viaProcess, "role": viaRole} {
		for _, withdraws := range []bool{false, true} {
			t.Run(fmt.Sprint(name, " withdrawn=", withdraws), func(t *testing.T) {
				keys, _ := newIssuer(t, withdraws)
				keys.publish = source(t)
				keys.rotate()
				w := rt.Writer(t, url, "w")
				for i := range 3 {
					keys.rotate()
					rt.Flush(t, w, 20*i, 20*i+20)
				}

				// The next key comes only after the last has expired.
				late := keys.latest.Add(1)
				time.AfterFunc(100*time.Millisecond, func() { keys.publish(late) })
				rt.Flush(t, w, 60, 80)

				// So does a reader, and a HEAD, whose refusal names no cause.
				r := rt.Readers(t, url)[3]
				keys.rotate()
				record, err := r.At(19)
				require.NoError(t, err)
				require.Equal(t, rt.Record(79), record)
				keys.rotate()
				_, err = driver{}.Stat(t.Context(), r.Info().Path)
				require.NoError(t, err)
				rt.Expect(t, url, 80)
			})
		}
	}
}

func TestFailuresOfCredentialsDoNotLast(t *testing.T) {
	keys, _ := newIssuer(t, false)
	keys.publish = viaFile(t)
	t.Setenv("LARDER_REMOTE_TIMEOUT", "300ms")
	require.ErrorContains(t, listError(t, url), "found no credentials")
	keys.rotate()
	rt.Flush(t, rt.Writer(t, url, "w"), 0, 1)

	keys.latest.Add(1)
	require.ErrorContains(t, listError(t, url), "credentials have expired")
	keys.rotate()
	rt.Expect(t, url, 1)
}

func TestMissingTokenIsNoMissingDataset(t *testing.T) {
	newIssuer(t, false)
	viaRole(t)
	require.NoError(t, os.Remove(os.Getenv("AWS_WEB_IDENTITY_TOKEN_FILE")))
	err := listError(t, url)
	require.ErrorContains(t, err, "found no credentials")
	require.NotErrorIs(t, err, fs.ErrNotExist)
}

func TestDenialIsNotWaitedOut(t *testing.T) {
	keys, mock := newIssuer(t, false)
	keys.publish = viaRole(t)
	keys.rotate()
	require.ErrorIs(t, listError(t, url), fs.ErrNotExist)
	mock.Take()
	mock.SetFault(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		keys.rotate() // a role gives new credentials each time
		rt.Refuse(w, http.StatusForbidden, "AccessDenied")
	})
	require.ErrorIs(t, listError(t, url), fs.ErrPermission)
	require.Equal(t, map[string]int{"LIST": 2}, mock.Take().Requests)
}

func TestCredentialsAreRenewedEarly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var failure error
		issued := 0
		source := aws.NewCredentialsCache(aws.CredentialsProviderFunc(func(context.Context) (aws.Credentials, error) {
			issued++
			return aws.Credentials{AccessKeyID: strings.Repeat("k", issued), SecretAccessKey: "secret", CanExpire: true, Expires: time.Now().Add(time.Hour)}, failure
		}))
		c := &credentials{load: func(context.Context) (aws.Config, error) { return aws.Config{Credentials: source}, nil }}
		left := func() time.Duration {
			current, err := c.Retrieve(t.Context())
			require.NoError(t, err)
			return time.Until(current.Expires)
		}
		for range 3 * 60 {
			require.GreaterOrEqual(t, left(), renewEarly)
			time.Sleep(time.Minute)
		}
		require.Equal(t, 4, issued)

		// While the source is down, the old ones serve to their end.
		failure = errors.New("down")
		time.Sleep(left() - time.Second)
		require.Equal(t, time.Second, left())
		time.Sleep(time.Second)
		_, err := c.Retrieve(t.Context())
		require.ErrorIs(t, err, failure)
		failure = nil
		require.Equal(t, time.Hour, left())
	})
}
