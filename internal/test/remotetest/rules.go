package remotetest

import (
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// DirectoryBucket is the Mock's second bucket, which has the same objects. It wants a
// session, and lists only whole directories, in no order.
const DirectoryBucket = "bucket--use1-az4--x-s3"

// Rules say which requests a bucket refuses, as its service documents it. The zero
// value lets every signed request in.
type Rules struct {
	// Region is where the bucket is, if requests for any other are to be turned away.
	Region string
	// Prefix limits the caller's policy to the keys that start with it.
	Prefix string
	// Public lets anyone read.
	Public bool
	// RequesterPays refuses those who do not agree to pay.
	RequesterPays bool
	// Expiry returns when an access key expires, or zero if it is unknown.
	Expiry func(accessKey string) time.Time
	// Foreign refuses what Google Cloud Storage and others are reported to.
	Foreign bool
	// Unconditional refuses If-None-Match on uploads.
	Unconditional bool
}

var authorization = regexp.MustCompile(`Credential=([^/]*)/\d+/([^/]*)/.*SignedHeaders=([^,]*)`)

// Fault returns the rules as a Gate takes them.
func (rules Rules) Fault() Fault {
	return func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if status, code := rules.judge(w.Header(), r); status != 0 {
			Refuse(w, status, code)
		} else {
			next.ServeHTTP(w, r)
		}
	}
}

// judge returns the refusal of a request, or 0.
func (rules Rules) judge(answer http.Header, r *http.Request) (status int, code string) {
	reads := r.Method == http.MethodGet || r.Method == http.MethodHead
	signature := authorization.FindStringSubmatch(r.Header.Get("Authorization"))
	if signature == nil && rules.Public && reads {
		return 0, ""
	} else if signature == nil {
		return http.StatusForbidden, "AccessDenied"
	}
	accessKey, region, signedHeaders := signature[1], signature[2], signature[3]
	if rules.Expiry != nil {
		if expiry := rules.Expiry(accessKey); expiry.IsZero() {
			return http.StatusForbidden, "InvalidAccessKeyId"
		} else if time.Now().After(expiry) {
			return http.StatusBadRequest, "ExpiredToken"
		}
	}

	query := r.URL.Query()
	_, key, _ := strings.Cut(r.URL.Path[1:], "/")
	switch {
	case rules.Region != "" && region != rules.Region:
		answer.Set("X-Amz-Bucket-Region", rules.Region)
		return http.StatusMovedPermanently, "PermanentRedirect"
	case !strings.HasPrefix(key+query.Get("prefix"), rules.Prefix):
		return http.StatusForbidden, "AccessDenied" // also for a key that does not exist
	case rules.RequesterPays && !strings.Contains(signedHeaders, "x-amz-request-payer"):
		return http.StatusForbidden, "AccessDenied"
	case rules.Foreign && strings.Contains(signedHeaders, "accept-encoding"):
		return http.StatusForbidden, "SignatureDoesNotMatch"
	case rules.Foreign && (query.Has("x-id") || awsOnly.MatchString(fmt.Sprint(r.Header))):
		return http.StatusBadRequest, "InvalidArgument"
	case rules.Unconditional && !reads && r.Header.Get("If-None-Match") != "":
		return http.StatusNotImplemented, "NotImplemented"
	}
	return 0, ""
}

var awsOnly = regexp.MustCompile(`aws-chunked|STREAMING-|X-Amz-Trailer|X-Amz-(Sdk-)?Checksum`)

// UseTLS makes the test's endpoint an HTTPS address of the gate.
func (g *Gate) UseTLS(t testing.TB) {
	t.Helper()
	server := httptest.NewTLSServer(g)
	t.Cleanup(server.Close)
	bundle := filepath.Join(t.TempDir(), "ca.pem")
	require.NoError(t, os.WriteFile(bundle, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o666))
	t.Setenv("AWS_CA_BUNDLE", bundle)
	t.Setenv("AWS_ENDPOINT_URL", server.URL)
}
