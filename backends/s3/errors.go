package s3

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws/retry"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/smithy-go"

	"github.com/larderdb/larder/internal/sys/printable"
)

// response returns the answer of S3's that err stems from, or nil.
func response(err error) *http.Response {
	var failure *awshttp.ResponseError
	if isWithoutCredentials(err) || !errors.As(err, &failure) || failure.Response == nil {
		return nil // what a source of credentials answered says nothing of the object
	}
	return failure.Response.Response
}

// status returns the HTTP status and S3 error code that err stems from, if any.
func status(err error) (status int, code string) {
	answer := response(err)
	if answer == nil {
		return 0, ""
	}
	var api smithy.APIError
	if errors.As(err, &api) {
		code = api.ErrorCode()
	}
	return answer.StatusCode, code
}

func isWithoutCredentials(err error) bool { return errors.As(err, new(credentialsError)) }

func isExpired(err error) bool {
	switch status, code := status(err); code {
	case "ExpiredToken", "ExpiredTokenException", "TokenRefreshRequired", "InvalidToken", "InvalidTokenId", "SecurityTokenExpired":
		return true
	default:
		// The answer to a HEAD has no body to name the cause in, so the SDK names the status.
		return status == http.StatusBadRequest && code == "BadRequest"
	}
}

// isUnknownKey reports whether the server does not know the key: it is mistyped or
// withdrawn, or too new to have spread.
func isUnknownKey(err error) bool {
	_, code := status(err)
	return code == "InvalidAccessKeyId"
}

// isRefusal reports whether other credentials might be let in.
func isRefusal(err error) bool {
	status, _ := status(err)
	return status == http.StatusForbidden || status == http.StatusUnauthorized || isExpired(err)
}

// passing reports whether the same request may succeed later.
func passing(err error) bool {
	var local *fs.PathError
	var network *net.OpError
	switch status, code := status(err); {
	case errors.As(err, &local), errors.Is(err, errStartAgain):
		return false
	case status == http.StatusTooManyRequests, status == http.StatusConflict, code == "InternalError", code == "BadDigest":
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
	// A missing token file must not pass for a missing object, so this cause is only text.
	if missing := (credentialsError{}); errors.As(err, &missing) {
		advice := "found no credentials; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE, or name a public bucket in LARDER_S3_PUBLIC_BUCKETS"
		if o.accepted.Load() {
			advice = "the credentials have expired, and could not be renewed"
		}
		return fmt.Errorf("%s (%s)", advice, printable.String(missing.Error()))
	}

	said := err.Error()
	var api smithy.APIError
	if errors.As(err, &api) {
		said = strings.TrimSuffix(api.ErrorCode()+": "+api.ErrorMessage(), ": ")
	}
	said = printable.String(said)
	e := &serverError{text: said, causes: []error{err}}
	var network *net.OpError
	switch status, code := status(err); {
	case code == "NoSuchBucket":
		e.text = fmt.Sprintf("the bucket %q does not exist", o.bucket)
	case status == http.StatusNotFound && code != "NoSuchUpload":
		e.text = "no such object"
		e.causes = append(e.causes, fs.ErrNotExist)
	case isExpired(err):
		e.text = "the server refused the request, as it does when credentials have expired, and no newer ones were found (" + said + ")"
		if status != http.StatusBadRequest {
			e.causes = append(e.causes, fs.ErrPermission)
		}
	case isRefusal(err):
		e.text = "the server refused the credentials, or denies them access (" + said + ")" + o.accessHint(code)
		e.causes = append(e.causes, fs.ErrPermission)
	case status == http.StatusMovedPermanently:
		e.text = "the bucket is in another region, which the server does not name; set AWS_REGION (" + said + ")"
	case code == "NotImplemented" && o.unconditional.Load():
		e.text = "the server cannot make an object only if it is absent (If-None-Match), which an edit needs (" + said + ")"
	case errors.As(err, &network):
		e.text = "no answer from the server: " + network.Error()
	case status >= http.StatusInternalServerError:
		e.text = "the server keeps failing (" + said + ")"
	}
	return e
}

// accessHint names the setting that may lie behind a refusal, since S3 does not.
func (o object) accessHint(code string) string {
	switch {
	case o.credentials == nil:
		return "; none were sent, since the bucket is in LARDER_S3_PUBLIC_BUCKETS"
	case code == "AccessDenied" && !o.accepted.Load():
		return "; a bucket that charges its readers must be in LARDER_S3_REQUESTER_PAYS_BUCKETS"
	}
	return ""
}
