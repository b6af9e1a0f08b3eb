// Package remote holds the settings that the s3 and hdfs backends share. Most
// programs leave them to the environment and never import it.
//
// Settings are for the whole process, and apply to stores opened afterwards.
// The functions are safe for concurrent use.
package remote

import (
	"cmp"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"time"
)

// Settings say where remote shards are cached and how servers are asked.
// A zero field is taken from its environment variable, or else has its default.
type Settings struct {
	// CacheDir (LARDER_CACHE_DIR) is the local folder for shards, which processes
	// may share. The default is "larder" in [os.UserCacheDir].
	CacheDir string
	// CacheSize (LARDER_CACHE_SIZE, as in "500MB" or "2GiB") bounds the bytes in
	// the cache. The default is 10 GB.
	CacheSize int64
	// Timeout (LARDER_REMOTE_TIMEOUT, as in "90s") is how long a server may stay
	// silent, and how long a failing request is retried. The default is 30 s.
	Timeout time.Duration
	// PublicBuckets (LARDER_S3_PUBLIC_BUCKETS) names the buckets that are asked
	// without credentials, as in "mnist,open-games". A "*" stands for all.
	PublicBuckets string
	// RequesterPaysBuckets (LARDER_S3_REQUESTER_PAYS_BUCKETS) names, in the same way,
	// the buckets whose requests and transfers the caller agrees to pay for.
	RequesterPaysBuckets string
}

var configured atomic.Pointer[Settings]

// Configure sets the process's settings, in place of any from an earlier call.
func Configure(s Settings) error {
	if s.CacheSize < 0 || s.Timeout < 0 {
		return fmt.Errorf("cache size %d and timeout %v must not be negative", s.CacheSize, s.Timeout)
	}
	configured.Store(&s)
	return nil
}

// Current returns the settings in force, with the defaults filled in.
func Current() (Settings, error) {
	var s Settings
	if c := configured.Load(); c != nil {
		s = *c
	}
	s.PublicBuckets = cmp.Or(s.PublicBuckets, os.Getenv("LARDER_S3_PUBLIC_BUCKETS"))
	s.RequesterPaysBuckets = cmp.Or(s.RequesterPaysBuckets, os.Getenv("LARDER_S3_REQUESTER_PAYS_BUCKETS"))
	var err error
	if s.CacheSize == 0 {
		text := cmp.Or(os.Getenv("LARDER_CACHE_SIZE"), "10GB")
		if s.CacheSize = parseSize(text); s.CacheSize <= 0 {
			return Settings{}, fmt.Errorf("LARDER_CACHE_SIZE is %q, not a positive size such as 500MB or 2GiB", text)
		}
	}
	if s.Timeout == 0 {
		text := cmp.Or(os.Getenv("LARDER_REMOTE_TIMEOUT"), "30s")
		if s.Timeout, err = time.ParseDuration(text); err != nil || s.Timeout <= 0 {
			return Settings{}, fmt.Errorf("LARDER_REMOTE_TIMEOUT is %q, not a positive time such as 90s or 5m", text)
		}
	}
	if s.CacheDir = cmp.Or(s.CacheDir, os.Getenv("LARDER_CACHE_DIR")); s.CacheDir == "" {
		if base, err := os.UserCacheDir(); err == nil {
			s.CacheDir = filepath.Join(base, "larder")
		} else { // containers often have no home
			s.CacheDir = filepath.Join(os.TempDir(), "larder-"+strconv.Itoa(os.Getuid()))
		}
	}
	s.CacheDir, err = filepath.Abs(s.CacheDir)
	return s, err
}

// parseSize returns the bytes in a size such as "1.5GB", or 0 if it is not one.
func parseSize(text string) int64 {
	text = strings.ToLower(strings.TrimSpace(text))
	number := strings.TrimRight(text, "kmgtib ")
	size, err := strconv.ParseFloat(number, 64)
	unit := strings.TrimSuffix(strings.TrimSpace(text[len(number):]), "b")
	base := 1000.0
	if len(unit) == 2 && unit[1] == 'i' {
		base, unit = 1024, unit[:1]
	}
	if unit != "" {
		power := strings.Index("kmgt", unit) + 1
		if power == 0 || len(unit) > 1 {
			return 0
		}
		size *= math.Pow(base, float64(power))
	}
	if err == nil && size >= 1 && size <= 1<<60 {
		return int64(size)
	}
	return 0
}
