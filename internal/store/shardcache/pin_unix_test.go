//go:build unix

package shardcache

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// NFS turns flock into a lock on the file's bytes, which needs the matching kind of access.
func TestPinsCanBeLockedOnNFS(t *testing.T) {
	for exclusive, kind := range map[bool]int16{false: unix.F_RDLCK, true: unix.F_WRLCK} {
		f, err := openPin(filepath.Join(t.TempDir(), "entry"+pinSuffix), exclusive)
		require.NoError(t, err)
		require.NoError(t, unix.FcntlFlock(f.Fd(), unix.F_SETLK, &unix.Flock_t{Type: kind}))
		require.NoError(t, f.Close())
	}
}
