package hdfs

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/larderdb/larder/internal/store/netio"
)

const (
	// reportDelay is ample time for a DataNode that is not busy to report a block.
	reportDelay = 300 * time.Millisecond
	// probeSuffix ends the name of a file that lives for a moment. Listings pass over it.
	probeSuffix = ".tmp-probe"
)

// statReplicated describes a file or directory, unless it is erasure-coded.
func (c *cluster) statReplicated(name string) (fs.FileInfo, error) {
	info, err := c.hdfs.Stat(name)
	if err != nil {
		return nil, err
	}
	return info, checkReplicated(info)
}

// checkReplicated refuses erasure coding, whose stripes the client would take for replicas.
func checkReplicated(info fs.FileInfo) error {
	if fileStatus(info).GetEcPolicy() == nil {
		return nil
	}
	what, remedy := "it", `copy it with "hdfs dfs -cp" to`
	if info.IsDir() {
		what, remedy = "its directory", "write to"
	}
	return finalError{fmt.Errorf(`%s is erasure-coded, and only replicated files are supported: %s a directory that has had "hdfs ec -setPolicy -replicate"`,
		what, remedy)}
}

var errUnreported = errors.New("a replica has not been reported")

// awaitReplicas waits until the NameNode knows every replica of a closed file's last block.
//
// An append goes to the replicas that are known, and the client, unlike Hadoop's own, keeps
// the block's generation stamp. So a replica that is reported later would pass for a current
// one: readers would miss records, and a lease recovery would cut the others to its length.
func (c *cluster) awaitReplicas(name string, want int) error {
	await := func(limit time.Duration) error {
		return netio.Retry(context.Background(), limit, func(err error) bool { return errors.Is(err, errUnreported) }, func() error {
			known, err := c.lastReplicas(name)
			if err == nil && known < want {
				return errUnreported
			}
			return err
		})
	}
	err := await(reportDelay)
	if !errors.Is(err, errUnreported) {
		return err
	}
	// A small cluster has fewer DataNodes than the file asks for.
	if want, err = c.possibleReplicas(name+probeSuffix, want); err != nil {
		return err
	}
	if err := await(c.timeout); !errors.Is(err, errUnreported) {
		return err
	}
	return nil // by now the replica is lost, and not late
}

// lastReplicas counts the DataNodes that the NameNode lists for a file's last block.
func (c *cluster) lastReplicas(name string) (int, error) {
	counts, err := c.hdfs.BlockReplicaCounts(name)
	if len(counts) == 0 {
		return 0, err
	}
	return counts[len(counts)-1], nil
}

// possibleReplicas returns how many of the wanted replicas a new block gets, by making one.
func (c *cluster) possibleReplicas(probe string, want int) (int, error) {
	_ = c.hdfs.Remove(probe) // a killed writer's
	w, err := c.hdfs.CreateFile(probe, want, c.blockSize, 0o666&^c.umask)
	if err != nil {
		return 0, err
	}
	defer c.hdfs.Remove(probe) //nolint:errcheck // the next one removes it
	defer w.Close()
	if _, err := w.Write([]byte{0}); err != nil {
		return 0, err
	}
	if err := w.Hsync(); err != nil {
		return 0, err
	}
	return c.lastReplicas(probe)
}
