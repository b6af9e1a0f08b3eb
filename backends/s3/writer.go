package s3

import (
	"context"

	"github.com/larderdb/larder/internal/dataset/shards"
	"github.com/larderdb/larder/internal/store"
	"github.com/larderdb/larder/kv"
)

// These serve store.RegisterFolder, until its last users have moved to package shards.

func list(ctx context.Context, url string) ([]store.Shard, error) {
	list, _, err := shards.List(ctx, url, "")
	return list, err
}

func openWriter(ctx context.Context, url string, mode kv.Mode, opts kv.WriteOptions, sharding store.Sharding) (store.Writer, error) {
	return shards.OpenWriter(ctx, url, mode, shards.WriteOptions{WriteOptions: opts, Sharding: &sharding})
}

func remove(ctx context.Context, url string) error { return driver{}.Remove(ctx, url) }
