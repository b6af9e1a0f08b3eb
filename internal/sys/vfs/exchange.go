package vfs

import (
	"errors"
	"os"
)

// Exchange swaps two local names, either of which may be a directory. Where the
// system cannot do that in one step, a crash may leave b's old content at
// b+".tmp-old" and nothing at b.
func Exchange(a, b string) error {
	if exchangeAtomically(a, b) {
		return nil
	}
	old := b + ".tmp-old"
	if err := os.Rename(b, old); err != nil {
		return err
	}
	if err := os.Rename(a, b); err != nil {
		return errors.Join(err, os.Rename(old, b))
	}
	return os.Rename(old, a)
}
