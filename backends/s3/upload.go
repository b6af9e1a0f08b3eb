package s3

import (
	"context"
	"crypto/md5" //nolint:gosec // it guards against damage, as S3's Content-MD5 does
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"golang.org/x/sync/errgroup"

	"github.com/larderdb/larder/internal/dataset/ledger"
	"github.com/larderdb/larder/kv"
)

const (
	// A file of more than partSize goes up in parts.
	partSize      = 16 << 20
	maxParts      = 10000
	parallelParts = 4
	// maxStarts is how often an upload that the server has lost or spoilt is begun.
	maxStarts = 5
	// digestKey names the metadata by which an upload knows its own bytes.
	digestKey = "larder-sha256"
)

// errStartAgain means that an upload in parts met a conflict, after which S3 never completes it.
var errStartAgain = errors.New("the upload must start again")

// upload puts a local file at o, unless another file is there. The object
// appears whole or not at all.
func (o object) upload(ctx context.Context, path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	hash := sha256.New()
	size, err := io.Copy(hash, f)
	if err != nil {
		return err
	}
	metadata := map[string]string{digestKey: hex.EncodeToString(hash.Sum(nil))}
	send := o.uploadWhole
	if size > partSize {
		send = o.uploadParts
	}
	for range maxStarts {
		err = send(ctx, io.NewSectionReader(f, 0, size), metadata)
		status, code := status(err)
		if code == "NotImplemented" {
			o.unconditional.Store(true)
			continue
		}
		if status != http.StatusPreconditionFailed && code != "NoSuchUpload" && !errors.Is(err, errStartAgain) {
			return err
		}
		// Each of these can mean that an earlier try got through, and its answer was lost.
		if head, err := o.head(ctx); err == nil {
			if aws.ToInt64(head.ContentLength) != size || head.Metadata[digestKey] != metadata[digestKey] {
				return fmt.Errorf("%s: another object has this name: %w", o.url(), kv.ErrExists)
			}
			return nil
		}
	}
	return err
}

// ifAbsent returns an upload's If-None-Match. A shard has a name of its own, and can do
// without on a server that refuses it. Edits race for a ledger's name, and cannot.
func (o object) ifAbsent() *string {
	if o.unconditional.Load() && path.Base(path.Dir(o.key)) != ledger.Dir {
		return nil
	}
	return aws.String("*")
}

func (o object) isDirectoryBucket() bool { return strings.HasSuffix(o.bucket, "--x-s3") }

// contentMD5 returns the header that guards a body where the SDK sends no checksum.
func (o object) contentMD5(body *io.SectionReader) (header *string, err error) {
	if o.portable && !o.isDirectoryBucket() {
		hash := md5.New() //nolint:gosec // see the import
		_, err = io.Copy(hash, rewound(body))
		header = aws.String(base64.StdEncoding.EncodeToString(hash.Sum(nil)))
	}
	return header, err
}

func rewound(body *io.SectionReader) *io.SectionReader {
	return io.NewSectionReader(body, 0, body.Size())
}

func (o object) uploadWhole(ctx context.Context, body *io.SectionReader, metadata map[string]string) error {
	sum, err := o.contentMD5(body)
	if err != nil {
		return err
	}
	return o.do(ctx, "upload", func() error {
		_, err := o.api.PutObject(ctx, &s3.PutObjectInput{Bucket: &o.bucket, Key: &o.key, IfNoneMatch: o.ifAbsent(),
			Body: rewound(body), ContentLength: aws.Int64(body.Size()), ContentMD5: sum, Metadata: metadata})
		return err
	})
}

func (o object) uploadParts(ctx context.Context, body *io.SectionReader, metadata map[string]string) error {
	in := s3.CreateMultipartUploadInput{Metadata: metadata}
	if o.api.Options().RequestChecksumCalculation != aws.RequestChecksumCalculationWhenRequired {
		in.ChecksumAlgorithm = types.ChecksumAlgorithmCrc32
	}
	step := max(partSize, body.Size()/maxParts+1)
	return o.inParts(ctx, in, body.Size(), step, func(ctx context.Context, p part) (done types.CompletedPart, err error) {
		section := io.NewSectionReader(body, p.from, p.size)
		sum, err := o.contentMD5(section)
		if err != nil {
			return done, err
		}
		err = o.do(ctx, "upload", func() error {
			out, err := o.api.UploadPart(ctx, &s3.UploadPartInput{Bucket: &o.bucket, Key: &o.key, UploadId: p.upload, PartNumber: &p.number,
				Body: rewound(section), ContentLength: &p.size, ContentMD5: sum, ChecksumAlgorithm: in.ChecksumAlgorithm})
			if err == nil {
				done = types.CompletedPart{PartNumber: &p.number, ETag: out.ETag, ChecksumCRC32: out.ChecksumCRC32}
			}
			return err
		})
		return done, err
	})
}

// part is a range of an object's bytes, within an upload.
type part struct {
	upload     *string
	number     int32
	from, size int64
}

// inParts makes an object of size bytes, of which each call of send supplies step.
func (o object) inParts(ctx context.Context, in s3.CreateMultipartUploadInput, size, step int64,
	send func(context.Context, part) (types.CompletedPart, error),
) (err error) {
	in.Bucket = &o.bucket
	in.Key = &o.key
	var id *string
	err = o.do(ctx, "upload", func() error {
		out, err := o.api.CreateMultipartUpload(ctx, &in)
		if err == nil {
			id = out.UploadId
		}
		return err
	})
	if err != nil {
		return err
	}
	defer func() {
		if err != nil { // one try: parts that stay cost storage, but no reader sees them
			_, _ = o.api.AbortMultipartUpload(context.WithoutCancel(ctx), &s3.AbortMultipartUploadInput{Bucket: &o.bucket, Key: &o.key, UploadId: id})
		}
	}()

	parts := make([]types.CompletedPart, (size+step-1)/step)
	group, partCtx := errgroup.WithContext(ctx)
	group.SetLimit(parallelParts)
	for i := range parts {
		group.Go(func() (err error) {
			from := int64(i) * step
			parts[i], err = send(partCtx, part{upload: id, number: int32(i + 1), from: from, size: min(step, size-from)})
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}

	return o.do(ctx, "upload", func() error {
		_, err := o.api.CompleteMultipartUpload(ctx, &s3.CompleteMultipartUploadInput{Bucket: &o.bucket, Key: &o.key, UploadId: id,
			IfNoneMatch: o.ifAbsent(), MultipartUpload: &types.CompletedMultipartUpload{Parts: parts}})
		if status, _ := status(err); status == http.StatusConflict {
			return errors.Join(errStartAgain, err)
		}
		return err
	})
}
