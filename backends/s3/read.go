package s3

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/larderdb/larder/internal/store"
	"github.com/larderdb/larder/internal/store/shardcache"
	"github.com/larderdb/larder/kv"
)

// objectState tells one content of an object from another.
type objectState struct {
	size int64
	etag string
}

// get writes the bytes from offset from, up to offset to or the object's end, to
// w. A transfer that breaks goes on from where it got to. If state has an ETag,
// the object must still have it; if not, get fills state in.
func (o object) get(ctx context.Context, w io.Writer, from, to int64, state *objectState) error {
	for {
		var broke error
		err := o.do(ctx, "read", func() error {
			n, err := o.getOnce(ctx, w, from, to, state)
			if from += n; err != nil && n > 0 && passing(err) {
				broke, err = err, nil // progress starts the time for retries afresh
			}
			return err
		})
		if err != nil || broke == nil || from == min(to, state.size) {
			return err
		}
	}
}

func (o object) getOnce(ctx context.Context, w io.Writer, from, to int64, state *objectState) (int64, error) {
	out, err := o.api.GetObject(ctx, &s3.GetObjectInput{Bucket: &o.bucket, Key: &o.key, Range: aws.String(fmt.Sprintf("bytes=%d-%d", from, to-1))})
	if status, _ := status(err); status == http.StatusRequestedRangeNotSatisfiable && from == 0 {
		return 0, nil // an empty object
	} else if err != nil {
		return 0, err
	}
	defer out.Body.Close()
	now := objectState{aws.ToInt64(out.ContentLength), aws.ToString(out.ETag)}
	if span := aws.ToString(out.ContentRange); span != "" || from > 0 {
		_, total, _ := strings.Cut(span, "/")
		if now.size, err = strconv.ParseInt(total, 10, 64); err != nil || now.size <= from || !strings.HasPrefix(span, fmt.Sprintf("bytes %d-", from)) {
			return 0, fmt.Errorf("asked for the bytes from %d on, the server sent the range %q", from, span)
		}
	}
	if state.etag != "" && *state != now {
		return 0, errors.New("the object has been replaced while it was being read")
	} else if state.etag == "" {
		*state = now
	}
	n, err := io.CopyN(w, out.Body, min(to, now.size)-from)
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	} else if err == nil {
		_, _ = out.Body.Read(make([]byte, 1)) // seeing the end keeps the connection open
	}
	return n, err
}

// copier returns a function that copies from the object while it is in that state.
func (o object) copier(state objectState) shardcache.CopyFunc {
	return func(ctx context.Context, w io.Writer, from, to int64) error {
		state := state
		err := o.get(ctx, w, from, to, &state)
		if err == nil && state.size < to {
			return &kv.CorruptError{Path: o.url(), Offset: state.size, Cause: fmt.Sprintf("it ends here, but was listed with %d bytes", to)}
		}
		return err
	}
}

// openReader makes no request for a shard whose name tells what it holds.
func openReader(ctx context.Context, shard store.Shard, opts kv.ReadOptions) (store.Reader, error) {
	o, err := resolve(ctx, shard.Path)
	if err != nil {
		return nil, err
	}
	binfile, err := store.Lookup(store.BinFile)
	if err != nil {
		return nil, err
	}
	if shard.ID == "" || shard.Size < 0 || opts.Bucket != "" {
		return binfile.OpenReader(ctx, shard.Path, opts)
	}
	return shardcache.NewReader(shardcache.Source{
		Info:    shardInfo(shard.Path, shard.ID, shard.Size),
		Records: shard.Records,
		Copy:    o.copier(objectState{}),
		OpenFar: func(ctx context.Context) (store.Reader, error) {
			far, err := binfile.OpenReader(context.WithValue(ctx, inPlace{}, o), shard.Path, opts)
			if err != nil {
				return nil, err
			}
			if err := shardcache.Match(far, shard.Path, shard.ID, shard.Records); err != nil {
				return nil, errors.Join(err, far.Close())
			}
			return far, nil
		},
	}, opts, o.settings), nil
}

func shardInfo(url, id string, size int64) kv.Info {
	return kv.Info{Backend: store.BinFile, Path: url, ID: id, Bytes: size, LiveReaders: true,
		MaxKeySize: kv.MaxKeySize, MaxValueSize: kv.MaxValueSize}
}
