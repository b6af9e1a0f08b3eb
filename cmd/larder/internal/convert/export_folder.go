package convert

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/larderdb/larder/backends"
	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/caffe"
	"github.com/larderdb/larder/format/zarr"
	"github.com/larderdb/larder/internal/dataset/shards"
	"github.com/larderdb/larder/internal/files/saveopts"
	"github.com/larderdb/larder/internal/store"
	"github.com/larderdb/larder/internal/sys/staging"
	"github.com/larderdb/larder/internal/sys/vfs"
	"github.com/larderdb/larder/kv"
)

// staged has build make an output that may be a folder, and publish move it to its place.
func (e *export) staged(ctx context.Context, build func(path string) error, publish func(draft, dest string) error) error {
	if e.path == Stdio {
		return usagef("%s cannot be written to standard output", e.format.About)
	}
	if _, err := os.Stat(e.path); err == nil && !e.Force {
		return staging.ExistsError(e.path)
	}
	stage, err := staging.New(e.path)
	if err != nil {
		return err
	}
	defer stage.Remove()
	if err := cmp.Or(build(stage.Path), ctx.Err()); err != nil {
		return stage.Explain(e.explain(err))
	}
	err = publish(stage.Path, stage.Dest)
	if errors.Is(err, fs.ErrExist) {
		return staging.ExistsError(e.path)
	}
	return stage.Explain(err)
}

// zarrFolder writes a Zarr folder, which replaces only another, or an empty folder.
func (e *export) zarrFolder(ctx context.Context, build func(path string) error) error {
	if _, err := os.Stat(e.path); err == nil && !zarr.Detect(e.path) {
		if entries, err := os.ReadDir(e.path); err != nil || len(entries) > 0 {
			return fmt.Errorf("%s already exists, and is not a Zarr folder, so not even --force replaces it", e.path)
		}
	}
	return e.staged(ctx, build, func(draft, dest string) error {
		return vfs.Publish(vfs.OS, draft, dest, vfs.PublishOptions{Replace: e.Force})
	})
}

// datums writes a plain store of Caffe's records, with no header, marks or checksums.
func (e *export) datums(ctx context.Context, src format.Source, opts format.Options) error {
	var backend string
	switch name := strings.ToLower(filepath.Clean(e.path)); {
	case strings.HasSuffix(name, "lmdb"):
		backend = store.LMDB
	case strings.HasSuffix(name, ".bin"), strings.HasSuffix(name, ".dat"):
		backend = store.BinFile
	default:
		return usagef(`%s: end the name in "lmdb" for an LMDB, which Caffe and SINGA read, or in ".bin" for SINGA's BinFile`, e.path)
	}
	src, err := saveopts.Source(src, opts)
	if err != nil {
		return err
	}
	build := func(path string) error {
		w, err := backends.OpenWriter(ctx, path, kv.Create, backends.WriteOptions{Backend: backend})
		if err != nil {
			return err
		}
		return errors.Join(caffe.Write(w, src, caffe.WriteOptions{Channels: e.Channels, Note: e.Note}), w.Close())
	}
	return e.staged(ctx, build, func(draft, dest string) error { return shards.Publish(draft, dest, e.Force) })
}
