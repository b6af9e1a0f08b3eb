package s3

import (
	"context"
	"net/http"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/aws-sdk-go-v2/service/s3"
)

// makePortable leaves out of requests what only AWS is sure to understand.
func makePortable(o *s3.Options) {
	// Other servers seldom have a DNS name for each bucket.
	o.UsePathStyle = true
	// Over HTTPS a checksum would go in the trailer of an aws-chunked body, which Google
	// and Alibaba are reported to refuse. Uploads carry Content-MD5 in its place.
	o.RequestChecksumCalculation = aws.RequestChecksumCalculationWhenRequired
	o.ResponseChecksumValidation = aws.ResponseChecksumValidationWhenRequired
	o.HTTPSignerV4 = portableSigner{o.HTTPSignerV4}
}

// portableSigner sends Accept-Encoding without signing it, since Google's front end and
// other proxies rewrite it before the signature is checked.
type portableSigner struct{ s3.HTTPSignerV4 }

func (s portableSigner) SignHTTP(ctx context.Context, creds aws.Credentials, r *http.Request,
	payloadHash, service, region string, now time.Time, options ...func(*v4.SignerOptions),
) error {
	const unsigned = "Accept-Encoding"
	if value := r.Header.Get(unsigned); value != "" {
		r.Header.Del(unsigned)
		defer r.Header.Set(unsigned, value)
	}
	// The SDK names its operation in the query, which is no part of S3's protocol.
	if query := r.URL.Query(); query.Has("x-id") {
		query.Del("x-id")
		r.URL.RawQuery = query.Encode()
	}
	return s.HTTPSignerV4.SignHTTP(ctx, creds, r, payloadHash, service, region, now, options...)
}
