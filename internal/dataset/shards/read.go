package shards

import (
	"context"
	"errors"
	"fmt"

	"github.com/larderdb/larder/internal/store"
	"github.com/larderdb/larder/kv"
)

// Open opens one shard of a listing.
func Open(ctx context.Context, s store.Shard, opts kv.ReadOptions) (store.Reader, error) {
	return driverFor(s.Path).Open(ctx, s, opts)
}

// Walk visits one shard of a listing as store.Backend.Walk does.
func Walk(ctx context.Context, s store.Shard, opts kv.ReadOptions, visit func(store.Piece) error) (kv.Info, error) {
	b, err := lookup(s.Path, s.Backend)
	if err != nil {
		return kv.Info{}, err
	}
	return b.Walk(ctx, s.Path, opts, visit)
}

func lookup(name, backend string) (store.Backend, error) {
	b, err := store.Lookup(backend)
	if err != nil {
		return b, fmt.Errorf("%s: %w", name, err)
	}
	return b, nil
}

// Has reports whether a store has a key.
func Has(r store.Reader, key []byte) (bool, error) {
	if finder, ok := r.(store.KeyFinder); ok {
		return finder.Has(key)
	}
	_, err := r.Get(key)
	if errors.Is(err, kv.ErrNotFound) {
		return false, nil
	}
	return err == nil, err
}
