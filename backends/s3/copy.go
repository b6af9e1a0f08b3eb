package s3

import (
	"context"
	"errors"
	"fmt"
	"io/fs"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/aws/smithy-go/encoding/httpbinding"

	"github.com/larderdb/larder/internal/store/logindex"
)

// maxCopy is the most that one request copies. S3 allows 5 GiB, but a server says nothing
// while it copies, and must not be taken for dead. Tests lower it.
var maxCopy int64 = 128 << 20

// Copy implements shards.Copier. The index goes first, so that a listed shard has one.
func (driver) Copy(ctx context.Context, from, to string, size int64) error {
	source, err := resolve(ctx, from)
	if err != nil {
		return err
	}
	target, err := resolve(ctx, to)
	if err != nil {
		return err
	}
	if size > maxUnindexed {
		err := target.at(target.key+logindex.Suffix).copyWhole(ctx, source.at(source.key+logindex.Suffix))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	if size > maxCopy {
		return target.copyParts(ctx, source, size)
	}
	return target.copyWhole(ctx, source)
}

// copySource names the object in a request to copy it.
func (o object) copySource() *string {
	return aws.String(httpbinding.EscapePath(o.bucket+"/"+o.key, false))
}

func (o object) copyWhole(ctx context.Context, source object) error {
	return o.do(ctx, "copy", func() error {
		_, err := o.api.CopyObject(ctx, &s3.CopyObjectInput{Bucket: &o.bucket, Key: &o.key, CopySource: source.copySource()})
		return err
	})
}

func (o object) copyParts(ctx context.Context, source object, size int64) error {
	step := max(maxCopy, size/maxParts+1)
	err := o.inParts(ctx, s3.CreateMultipartUploadInput{}, size, step, func(ctx context.Context, p part) (done types.CompletedPart, err error) {
		err = o.do(ctx, "copy", func() error {
			out, err := o.api.UploadPartCopy(ctx, &s3.UploadPartCopyInput{Bucket: &o.bucket, Key: &o.key, UploadId: p.upload, PartNumber: &p.number,
				CopySource: source.copySource(), CopySourceRange: aws.String(fmt.Sprintf("bytes=%d-%d", p.from, p.from+p.size-1))})
			if err == nil && out.CopyPartResult != nil {
				done = types.CompletedPart{PartNumber: &p.number, ETag: out.CopyPartResult.ETag}
			}
			return err
		})
		return done, err
	})
	if err != nil {
		// The copy may be there, and only the answer lost. Nobody else has its name.
		if head, headErr := o.head(ctx); headErr == nil && aws.ToInt64(head.ContentLength) == size {
			return nil
		}
	}
	return err
}
