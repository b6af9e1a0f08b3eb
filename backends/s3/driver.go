package s3

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"golang.org/x/sync/errgroup"

	"github.com/larderdb/larder/internal/dataset/shards"
	"github.com/larderdb/larder/internal/store"
	"github.com/larderdb/larder/internal/store/logindex"
	"github.com/larderdb/larder/internal/sys/vfs"
	"github.com/larderdb/larder/kv"
)

// parallelRemoves is how many objects are deleted at once.
const parallelRemoves = 16

// driver is the shards.Driver of S3.
type driver struct{}

func init() { shards.RegisterObjectStore("s3", driver{}) }

func describe(name string, size *int64, modified *time.Time) shards.File {
	file := shards.File{Name: name, Stamp: vfs.Stamp{Size: aws.ToInt64(size)}}
	if modified != nil {
		file.Stamp.Modified = modified.UnixNano()
	}
	return file
}

func (driver) List(ctx context.Context, dir string, names shards.Range) iter.Seq2[shards.Page, error] {
	return func(yield func(shards.Page, error) bool) {
		o, err := resolve(ctx, dir)
		if err == nil {
			err = o.list(ctx, names, func(page shards.Page) bool { return yield(page, nil) })
		}
		if err != nil {
			yield(shards.Page{}, err)
		}
	}
}

// list calls visit with each page of the folder o, until it returns false.
func (o object) list(ctx context.Context, names shards.Range, visit func(shards.Page) bool) error {
	in := &s3.ListObjectsV2Input{Bucket: &o.bucket, Prefix: aws.String(o.dir()), Delimiter: aws.String("/")}
	// A directory bucket lists only whole directories, and in no order.
	ordered := !strings.HasSuffix(o.bucket, "--x-s3")
	if ordered {
		in.Prefix = aws.String(o.dir() + names.Prefix)
		if names.After != "" {
			in.StartAfter = aws.String(o.dir() + names.After)
		}
	}
	var files []shards.File
	for {
		var page *s3.ListObjectsV2Output
		err := o.do(ctx, "list", func() (err error) {
			page, err = o.api.ListObjectsV2(ctx, in)
			return err
		})
		if err != nil {
			return err
		}
		for _, entry := range page.Contents {
			// A key that is the folder's own stands for the folder, as consoles make it.
			name, ok := strings.CutPrefix(aws.ToString(entry.Key), o.dir())
			if name == "" {
				name = "."
			}
			if ok && !strings.Contains(name, "/") && names.Has(name) {
				files = append(files, describe(name, entry.Size, entry.LastModified))
			}
		}
		last := !aws.ToBool(page.IsTruncated)
		if ordered || last {
			slices.SortFunc(files, func(a, b shards.File) int { return strings.Compare(a.Name, b.Name) })
			if !visit(shards.Page{Files: files, More: !last}) || last {
				return nil
			}
			files = nil
		}
		if next := aws.ToString(page.NextContinuationToken); next == "" || next == aws.ToString(in.ContinuationToken) {
			return fmt.Errorf("%s: the server cut the listing short, and gave no way to go on", o.url())
		}
		in.ContinuationToken = page.NextContinuationToken
	}
}

func (o object) head(ctx context.Context) (out *s3.HeadObjectOutput, err error) {
	err = o.do(ctx, "stat", func() (err error) {
		out, err = o.api.HeadObject(ctx, &s3.HeadObjectInput{Bucket: &o.bucket, Key: &o.key})
		return err
	})
	return out, err
}

// Stat counts an empty object as missing, since some servers describe a folder so.
func (driver) Stat(ctx context.Context, url string) (shards.File, error) {
	o, err := resolve(ctx, url)
	if err != nil {
		return shards.File{}, err
	}
	head, err := o.head(ctx)
	if err != nil {
		return shards.File{}, err
	} else if aws.ToInt64(head.ContentLength) == 0 {
		return shards.File{}, &fs.PathError{Op: "stat", Path: url, Err: fs.ErrNotExist}
	}
	return describe(path.Base(o.key), head.ContentLength, head.LastModified), nil
}

func (driver) ReadFile(ctx context.Context, url string, limit int64) ([]byte, error) {
	o, err := resolve(ctx, url)
	if err != nil {
		return nil, err
	}
	var content bytes.Buffer
	err = o.get(ctx, &content, 0, limit, new(objectState))
	return content.Bytes(), err
}

func (d driver) CreateFile(ctx context.Context, url string, content []byte) error {
	stage, release, err := d.Stage(ctx, url)
	if err != nil {
		return err
	}
	defer release.Close()
	draft := filepath.Join(stage, "file")
	if err := os.WriteFile(draft, content, 0o600); err != nil {
		return err
	}
	return upload(ctx, draft, url)
}

// Remove deletes each object and then, if it is a shard, its index.
func (driver) Remove(ctx context.Context, urls ...string) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelRemoves)
	for _, url := range urls {
		group.Go(func() error {
			if err := removeObject(ctx, url); err != nil || path.Ext(url) == "" {
				return err
			}
			return removeObject(ctx, url+logindex.Suffix)
		})
	}
	return group.Wait()
}

func removeObject(ctx context.Context, url string) error {
	o, err := resolve(ctx, url)
	if err != nil {
		return err
	}
	err = o.do(ctx, "remove", func() error {
		_, err := o.api.DeleteObject(ctx, &s3.DeleteObjectInput{Bucket: &o.bucket, Key: &o.key})
		return err
	})
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

func (driver) Open(ctx context.Context, s store.Shard, opts kv.ReadOptions) (store.Reader, error) {
	return openReader(ctx, s, opts)
}

func (driver) Lock(context.Context, string) (io.Closer, error) { return shards.NoLock, nil }

func (driver) Stage(ctx context.Context, url string) (string, io.Closer, error) {
	o, err := resolve(ctx, url)
	if err != nil {
		return "", nil, err
	}
	s, err := newSpool(o.settings.CacheDir)
	if err != nil {
		return "", nil, fmt.Errorf("%s: cannot build shards in %s, which LARDER_CACHE_DIR can move: %w", url, o.settings.CacheDir, err)
	}
	return s.dir, s, nil
}

// Publish uploads the index first, so that a listed shard has one.
func (driver) Publish(ctx context.Context, draft, url string) error {
	info, err := os.Stat(draft)
	if err != nil {
		return err
	}
	if info.Size() > maxUnindexed {
		if err := upload(ctx, draft+logindex.Suffix, url+logindex.Suffix); err != nil {
			return err
		}
	}
	return upload(ctx, draft, url)
}

func upload(ctx context.Context, file, url string) error {
	o, err := resolve(ctx, url)
	if err != nil {
		return err
	}
	return o.upload(ctx, file)
}
