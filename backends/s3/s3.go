// Package s3 lets a dataset's path be a URL of the form s3://BUCKET/PREFIX.
// Import it for its side effect:
//
//	import _ "github.com/larderdb/larder/backends/s3"
//
// A dataset on S3 is a prefix of immutable shards, each a BinFile. A Flush that
// has something to write seals one shard, under a name that no other writer can
// have, and returns once it is in the bucket. Credentials, region and endpoint
// come from where the AWS SDK looks for them, such as AWS_PROFILE and
// AWS_ENDPOINT_URL_S3.
//
// Readers look single records up by range requests, and fetch much-used shards
// into a local cache; see package remote for its settings and for timeouts.
// Concurrency and the lifetime of buffers are as package kv states.
package s3

import (
	"github.com/larderdb/larder/internal/sys/vfs"

	_ "github.com/larderdb/larder/backends/binfile" // the shards' format
)

func init() {
	vfs.Register("s3", openFS)
}
