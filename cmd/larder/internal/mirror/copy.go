package mirror

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/larderdb/larder/internal/dataset/shards"
	"github.com/larderdb/larder/internal/store"
	"github.com/larderdb/larder/internal/store/logindex"
	"github.com/larderdb/larder/internal/store/shardcache"
	"github.com/larderdb/larder/internal/sys/vfs"
	"github.com/larderdb/larder/kv"
)

// progress is how far one shard has been mirrored.
type progress struct {
	bytes  int64
	final  bool
	reader store.Reader // of a shard that may grow, to be refreshed rather than scanned again
}

func (p *progress) close() {
	if p.reader != nil {
		_ = p.reader.Close() // it was only read
		p.reader = nil
	}
}

// copy brings one shard up to date, and returns the bytes that it added.
func (m *mirror) copy(ctx context.Context, shard shards.Entry) (added int64, err error) {
	name := shard.Name
	if !filepath.IsLocal(name) || filepath.Base(name) != name {
		return 0, fmt.Errorf("%q cannot be the name of a local file: %w", shard.Path, fs.ErrInvalid)
	}
	p, path := m.seen[shard.Path], filepath.Join(m.folder, name)
	defer func() {
		if p.final = shard.Closed && (err == nil || errors.Is(err, kv.ErrCorrupt)); p.final || err != nil {
			p.close()
		}
	}()
	have, err := os.Stat(path)
	if err == nil && shard.ID != "" && have.Size() == shard.Size {
		return 0, nil // the name holds the id
	} else if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return 0, err
	}
	if live, ok := p.reader.(kv.Refresher); ok {
		err = live.Refresh(ctx)
	} else {
		p.bytes = -1
		p.reader, err = shards.Open(ctx, shard.Shard, kv.ReadOptions{})
	}
	if err != nil {
		return 0, err
	}
	remote, ok := p.reader.(*shardcache.Reader)
	if !ok {
		return 0, fmt.Errorf("%s: this kind of store cannot be mirrored", shard.Path)
	}
	src := remote.Source()
	switch {
	case src.Info.Bytes == p.bytes:
	case have == nil && m.outputs.holds[src.Info.ID]:
		// It is here under another name, or within another shard.
	case have == nil:
		added, err = m.add(ctx, shard, src, false)
	default:
		added, err = extend(ctx, src, path)
		if errors.Is(err, kv.ErrExists) && isMadeFrom(ctx, remote, path) {
			added, err = m.add(ctx, shard, src, true) // an edit keeps a name that a user chose
		} else if err == nil && shard.Closed && added > 0 {
			_ = os.Remove(path + logindex.Suffix) // for one that covers all of it
			err = src.Verify(ctx, path)
		}
	}
	p.bytes = src.Info.Bytes
	return added, err
}

// add downloads a shard, and checks and indexes it by opening it. Then it moves it into the
// folder, unless it has to wait for swapIn.
func (m *mirror) add(ctx context.Context, shard shards.Entry, src shardcache.Source, replace bool) (added int64, err error) {
	tmp, waits := filepath.Join(m.folder, workDir, shard.Name), false
	defer func() {
		if !waits {
			discard(tmp)
		}
	}()
	if err := shardcache.Download(ctx, src.Copy, tmp, 0, src.Info.Bytes); err != nil {
		return 0, err
	}
	if err := src.Verify(ctx, tmp); err != nil {
		return 0, err
	}
	if shard.Output {
		if waits, err = m.awaitSwap(ctx, arrival{shard, tmp}); waits || err != nil {
			return 0, err
		}
	}
	return src.Info.Bytes, shards.Publish(tmp, filepath.Join(m.folder, shard.Name), replace)
}

func discard(path string) {
	_ = os.Remove(path)
	_ = os.Remove(path + logindex.Suffix)
}

// extend appends to the copy at path as a writer would, so that those who have
// it open see whole batches when they refresh.
func extend(ctx context.Context, src shardcache.Source, path string) (int64, error) {
	lock, err := vfs.OS.Lock(path)
	if err != nil {
		return 0, err
	}
	defer lock.Close()
	local, err := shards.Open(ctx, store.Shard{Path: path, Backend: src.Info.Backend}, kv.ReadOptions{})
	if err != nil {
		return 0, err
	}
	have := local.Info()
	_ = local.Close()
	same := have.ID == src.Info.ID && have.Bytes <= src.Info.Bytes
	if same {
		if same, err = endsAlike(ctx, src, path, have.Bytes); err != nil {
			return 0, err
		}
	}
	if !same {
		return 0, fmt.Errorf("%s: %w, and is not the start of %s; move it away to mirror that", path, kv.ErrExists, src.Info.Path)
	}
	if have.Bytes == src.Info.Bytes {
		return 0, nil
	}
	if err := os.Truncate(path, have.Bytes); err != nil { // the part of a batch that an interrupted pass left
		return 0, err
	}
	return src.Info.Bytes - have.Bytes, shardcache.Download(ctx, src.Copy, path, have.Bytes, src.Info.Bytes)
}

// endsAlike reports whether the local and the remote file agree just before end.
func endsAlike(ctx context.Context, src shardcache.Source, path string, end int64) (bool, error) {
	from := max(0, end-4096)
	if from == end {
		return true, nil
	}
	var theirs bytes.Buffer
	if err := src.Copy(ctx, &theirs, from, end); err != nil {
		return false, err
	}
	f, err := os.Open(path)
	if err != nil {
		return false, err
	}
	defer f.Close()
	ours, err := io.ReadAll(io.NewSectionReader(f, from, end-from))
	return bytes.Equal(ours, theirs.Bytes()), err
}
