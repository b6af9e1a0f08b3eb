package s3

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/larderdb/larder/internal/store"
	"github.com/larderdb/larder/internal/store/logindex"
)

// shardName is what the name of a shard's object tells: WRITER-SERIAL-RECORDS-ID.bin.
// The random id keeps apart even the shards of two writers that share a name.
type shardName struct {
	writer          string
	serial, records int
	id              string
}

func (n shardName) String() string {
	return fmt.Sprintf("%s-%06d-%d-%s.bin", n.writer, n.serial, n.records, n.id)
}

var shardPattern = regexp.MustCompile(`^(.+)-([0-9]{6,9})-([0-9]{1,9})-([0-9a-f]{32})\.bin$`)

func parseShardName(name string) (n shardName, ok bool) {
	parts := shardPattern.FindStringSubmatch(name)
	if parts == nil {
		return n, false
	}
	n.writer, n.id = parts[1], parts[4]
	n.serial, _ = strconv.Atoi(parts[2])
	n.records, _ = strconv.Atoi(parts[3])
	return n, true
}

// shard describes the object o.
func (o object) shard(size *int64, modified *time.Time) store.Shard {
	n, _ := parseShardName(path.Base(o.key))
	s := store.Shard{Path: o.url(), Backend: store.BinFile, Size: aws.ToInt64(size), Closed: true, ID: n.id, Records: n.records}
	if modified != nil {
		s.Modified = modified.UnixNano()
	}
	return s
}

// shards lists the shards in the folder o whose names start with start, and
// reports whether any key does.
func (o object) shards(ctx context.Context, start string) (list []store.Shard, found bool, err error) {
	in := &s3.ListObjectsV2Input{Bucket: &o.bucket, Prefix: aws.String(o.dir() + start), Delimiter: aws.String("/")}
	for {
		var page *s3.ListObjectsV2Output
		err := o.do(ctx, "list", func() (err error) {
			page, err = o.api.ListObjectsV2(ctx, in)
			return err
		})
		if err != nil {
			return nil, false, err
		}
		for _, entry := range page.Contents {
			found = true
			name, ok := strings.CutPrefix(aws.ToString(entry.Key), o.dir())
			if ok && !strings.Contains(name, "/") && !strings.HasPrefix(name, ".") && (strings.HasSuffix(name, ".bin") || name == "shard.dat") {
				list = append(list, o.at(*entry.Key).shard(entry.Size, entry.LastModified))
			}
		}
		if !aws.ToBool(page.IsTruncated) {
			break
		}
		if next := aws.ToString(page.NextContinuationToken); next == "" || next == aws.ToString(in.ContinuationToken) {
			return nil, false, fmt.Errorf("%s: the server cut the listing short, and gave no way to go on", o.url())
		}
		in.ContinuationToken = page.NextContinuationToken
	}
	slices.SortFunc(list, func(a, b store.Shard) int { return strings.Compare(a.Path, b.Path) })
	return slices.Compact(list), found, nil
}

func (o object) head(ctx context.Context) (out *s3.HeadObjectOutput, err error) {
	err = o.do(ctx, "stat", func() (err error) {
		out, err = o.api.HeadObject(ctx, &s3.HeadObjectInput{Bucket: &o.bucket, Key: &o.key})
		return err
	})
	return out, err
}

// stat describes the object as a shard. An empty one counts as missing, since some
// servers describe a folder so.
func (o object) stat(ctx context.Context) (store.Shard, error) {
	head, err := o.head(ctx)
	if err != nil {
		return store.Shard{}, err
	} else if aws.ToInt64(head.ContentLength) == 0 {
		return store.Shard{}, fs.ErrNotExist
	}
	return o.shard(head.ContentLength, head.LastModified), nil
}

func list(ctx context.Context, url string) ([]store.Shard, error) {
	o, err := resolve(ctx, url)
	if err != nil {
		return nil, err
	}
	shards, found, err := o.shards(ctx, "")
	if err != nil || found || o.key == "" {
		return shards, err
	}
	one, err := o.stat(ctx)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s: no shard has this prefix: %w", url, fs.ErrNotExist)
	} else if err != nil {
		return nil, err
	}
	if one.ID == "" { // only its content can tell
		if backend, err := store.Detect(ctx, one.Path); err != nil {
			return nil, err
		} else if backend != store.BinFile {
			return nil, fmt.Errorf("%s: it is a %s store, and only BinFiles can be read from S3; download it first", url, backend)
		}
	}
	return []store.Shard{one}, nil
}

// remove deletes a shard, and then its index.
func remove(ctx context.Context, url string) error {
	o, err := resolve(ctx, url)
	if err != nil {
		return err
	}
	for _, key := range []string{o.key, o.key + logindex.Suffix} {
		err := o.at(key).do(ctx, "remove", func() error {
			_, err := o.api.DeleteObject(ctx, &s3.DeleteObjectInput{Bucket: &o.bucket, Key: &key})
			return err
		})
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}
