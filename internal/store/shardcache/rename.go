package shardcache

import (
	"strings"

	"github.com/larderdb/larder/kv"
)

// rename makes an error about a copy name the remote shard instead.
func rename(err error, path, url string) error {
	if damage, ok := err.(*kv.CorruptError); ok && damage.Path == path { //nolint:errorlint // a wrapped one is handled below
		return &kv.CorruptError{Path: url, Offset: damage.Offset, Key: damage.Key, Cause: damage.Cause}
	}
	if text := err.Error(); strings.Contains(text, path) {
		return renamedError{strings.ReplaceAll(text, path, url), err}
	}
	return err
}

type renamedError struct {
	text string
	err  error
}

func (e renamedError) Error() string { return e.text }
func (e renamedError) Unwrap() error { return e.err }
