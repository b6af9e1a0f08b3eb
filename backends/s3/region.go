package s3

import (
	"context"
	"net/http"
	"regexp"
	"sync"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	endpoints "github.com/aws/smithy-go/endpoints"
)

// regionHeader is where S3 names a bucket's region, also when it refuses a request.
const regionHeader = "X-Amz-Bucket-Region"

// regionName is strict, since the name becomes part of a host's.
var regionName = regexp.MustCompile(`^[A-Za-z0-9-]{1,63}$`)

// regions sends each request to its bucket's region, and has it signed for that one.
type regions struct {
	learned sync.Map // bucket → region, where that is not the configured one
}

// ResolveEndpoint implements s3.EndpointResolverV2.
func (r *regions) ResolveEndpoint(ctx context.Context, params s3.EndpointParameters) (endpoints.Endpoint, error) {
	if region, ok := r.learned.Load(aws.ToString(params.Bucket)); ok {
		params.Region = aws.String(region.(string))
	}
	return s3.NewDefaultEndpointResolverV2().ResolveEndpoint(ctx, params)
}

// follow reports whether err says that the bucket is in another region, and notes which.
func (r *regions) follow(ctx context.Context, api *s3.Client, bucket string, err error) bool {
	status, code := status(err)
	if status != http.StatusMovedPermanently && status != http.StatusBadRequest {
		return false
	}
	region := response(err).Header.Get(regionHeader)
	misdirected := status == http.StatusMovedPermanently || code == "AuthorizationHeaderMalformed" || code == "IllegalLocationConstraintException"
	if region == "" && misdirected {
		region = askRegion(ctx, api, bucket)
	}
	if !regionName.MatchString(region) {
		return false
	}
	r.learned.Store(bucket, region)
	return true
}

// askRegion returns a bucket's region, or "". It needs no permission.
func askRegion(ctx context.Context, api *s3.Client, bucket string) string {
	out, err := api.HeadBucket(ctx, &s3.HeadBucketInput{Bucket: &bucket})
	if err == nil {
		return aws.ToString(out.BucketRegion)
	} else if refusal := response(err); refusal != nil {
		return refusal.Header.Get(regionHeader)
	}
	return ""
}
