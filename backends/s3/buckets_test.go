package s3

import (
	"bytes"
	"io/fs"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/stretchr/testify/require"

	"github.com/larderdb/larder/internal/dataset/ledger"
	"github.com/larderdb/larder/internal/dataset/shards"
	rt "github.com/larderdb/larder/internal/test/remotetest"
)

// roundTrip makes every kind of request that writers and readers do.
func roundTrip(t *testing.T, url string) {
	t.Helper()
	w := rt.Writer(t, url, "w")
	for i := range 3 {
		rt.Flush(t, w, 20*i, 20*i+20)
	}
	require.NoError(t, w.Close())
	w = rt.Writer(t, url, "w")
	large := bytes.Repeat([]byte("0123456"), partSize/6)
	require.NoError(t, w.Write(nil, large))
	require.NoError(t, w.Close())
	last := rt.Readers(t, url)[3]
	record, err := last.At(0)
	require.NoError(t, err)
	require.True(t, bytes.Equal(large, record.Value))
	require.NoError(t, driver{}.Remove(t.Context(), last.Info().Path))
	rt.Expect(t, url, 60)
}

func listError(t *testing.T, url string) error {
	_, _, err := shards.List(t.Context(), url, "")
	return err
}

func TestDirectoryBucket(t *testing.T) {
	rt.NewMock(t)
	roundTrip(t, "s3://"+rt.DirectoryBucket+"/data")
}

func TestOtherProvidersOverTLS(t *testing.T) {
	mock := rt.NewMock(t)
	mock.UseTLS(t)
	rules := rt.Rules{Foreign: true}.Fault()
	var unguarded atomic.Int32
	mock.SetFault(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.TLS == nil || r.Method == http.MethodPut && r.Header.Get("Content-Md5") == "" {
			unguarded.Add(1)
		}
		rules(w, r, next)
	})
	roundTrip(t, url)
	require.Zero(t, unguarded.Load())
}

func TestServerWithoutConditionalUploads(t *testing.T) {
	mock := rt.NewMock(t)
	mock.SetFault(rt.Rules{Unconditional: true}.Fault())
	rt.Flush(t, rt.Writer(t, url, "w"), 0, 30)
	rt.Expect(t, url, 30)

	folder, err := shards.OpenFolder(t.Context(), url)
	require.NoError(t, err)
	require.ErrorContains(t, folder.WriteLedger(t.Context(), ledger.Ledger{Number: 1}), "which an edit needs")
	require.Len(t, mock.Keys(), 2)
}

func TestConflictStartsAnUploadAgain(t *testing.T) {
	mock := rt.NewMock(t)
	mock.Conflict(2)
	w := rt.Writer(t, url, "w")
	require.NoError(t, w.Write(nil, make([]byte, partSize)))
	require.NoError(t, w.Close())
	require.Equal(t, 3*2, mock.Take().Requests["POST"], "each upload is begun and completed once")
	require.Zero(t, mock.OpenUploads())
	require.Equal(t, 1, rt.Readers(t, url)[0].Len())
}

func TestBucketInAnotherRegion(t *testing.T) {
	rules := rt.Rules{Region: "eu-north-1"}.Fault()
	for name, fault := range map[string]rt.Fault{
		"named by the refusal": rules,
		"named only when asked": func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			if r.Method != http.MethodHead && !strings.Contains(r.Header.Get("Authorization"), "/eu-north-1/") {
				rt.Refuse(w, http.StatusBadRequest, "AuthorizationHeaderMalformed")
			} else {
				rules(w, r, next)
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			mock := rt.NewMock(t)
			mock.SetFault(fault)
			rt.Flush(t, rt.Writer(t, url, "w"), 0, 1)
			rt.Expect(t, url, 1)
			require.Equal(t, 1, mock.Take().Requests["PUT"], "the region is remembered")
		})
	}
}

func TestRegionChoosesTheHost(t *testing.T) {
	var r regions
	r.learned.Store("far", "eu-north-1")
	for bucket, host := range map[string]string{"far": "far.s3.eu-north-1.amazonaws.com", "near": "near.s3.us-west-2.amazonaws.com"} {
		endpoint, err := r.ResolveEndpoint(t.Context(), s3.EndpointParameters{Bucket: &bucket, Region: aws.String("us-west-2")})
		require.NoError(t, err)
		require.Equal(t, host, endpoint.URI.Host)
	}
}

func TestRegionMustBeAName(t *testing.T) {
	rt.NewMock(t).SetFault(rt.Rules{Region: "two words"}.Fault())
	require.ErrorContains(t, listError(t, url), "set AWS_REGION")
}

func TestPublicBucket(t *testing.T) {
	mock := rt.NewMock(t)
	rt.Flush(t, rt.Writer(t, url, "w"), 0, 30)
	mock.SetFault(rt.Rules{Public: true}.Fault())
	t.Setenv("AWS_ACCESS_KEY_ID", "")
	t.Setenv("LARDER_S3_PUBLIC_BUCKETS", "another")
	require.ErrorContains(t, listError(t, url), "LARDER_S3_PUBLIC_BUCKETS")
	for _, names := range []string{"another, bucket", "*"} {
		t.Setenv("LARDER_S3_PUBLIC_BUCKETS", names)
		rt.Expect(t, url, 30)
	}
	err := driver{}.Remove(t.Context(), url+"/any")
	require.ErrorIs(t, err, fs.ErrPermission)
	require.ErrorContains(t, err, "none were sent")
}

func TestRequesterPays(t *testing.T) {
	rt.NewMock(t).SetFault(rt.Rules{RequesterPays: true}.Fault())
	require.ErrorContains(t, listError(t, url), "LARDER_S3_REQUESTER_PAYS_BUCKETS")
	t.Setenv("LARDER_S3_REQUESTER_PAYS_BUCKETS", "bucket")
	roundTrip(t, url)
}

func TestCopyStaysOnTheServer(t *testing.T) {
	defer func(old int64) { maxCopy = old }(maxCopy)
	for _, maxCopy = range []int64{maxCopy, 30_000} {
		mock := rt.NewMock(t)
		const odd = "s3://bucket/a b/%41+?x=1&y#z/é"
		rt.Flush(t, rt.Writer(t, odd, "w"), 0, 100)
		list, _, err := shards.List(t.Context(), odd, "")
		require.NoError(t, err)
		folder, err := shards.OpenFolder(t.Context(), url)
		require.NoError(t, err)
		mock.Take()
		_, err = folder.Adopt(t.Context(), list[0], "w-000001")
		require.NoError(t, err)
		require.Zero(t, mock.Take().Bytes)
		require.Len(t, mock.Keys(), 4, "each shard and its index")
		rt.Expect(t, url, 100)
	}
}
